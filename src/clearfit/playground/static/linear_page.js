// The linear view: joins its panels to the shell.

import { hashOf } from "./address.js";
import { bytesOf } from "./connection.js";
import { Degrees } from "./degrees.js";
import { byId, element, figure, freshContext, setText, whole } from "./dom.js";
import { Landscape } from "./landscape.js";
import { OutputMap } from "./output.js";
import { paintLines } from "./paint.js";
import { Shell, catalogue } from "./shell.js";
import { Stepper } from "./stepper.js";

const page = {
  showScene() {
    const { classes, minimum, network, best_fit, is_graph } = shell.scene;
    byId("next-mistake").hidden = !classes;
    byId("go-to-minimum").hidden = !minimum;
    byId("best-key").hidden = !best_fit.length;
    byId("surface").hidden = is_graph;
    Object.assign(byId("to-network"), { hidden: !network, href: `/${hashOf(network ?? {})}` });
  },

  showView: () => output.showScene(shell.scene, shell.view.test_points),

  draw() {
    const { scene, frame, report } = shell;
    if (frame.output_map) output.showMap(bytesOf(frame.output_map), "Output", false);
    const context = freshContext(byId("curves"));
    paintLines(context, frame.fit, "ink", 2);
    paintLines(context, scene.best_fit, "class-2", 2, [6, 4]);
    landscape.show(scene, frame);
    degrees.show(scene, report?.by_degree);
    setText("rate", `= ${figure(frame.rate)} at update t = ${whole(frame.updates)}`);
  },

  beforePlay: () => stepper.show(null),

  /** The working on show is that of the latest update, until anything else happens. */
  afterUpdate: (type) => type !== "trace" && stepper.trace && stepper.show(null),

  extras({ code }) {
    if (code !== "underfitting" || !shell.scene.network) return [];
    return [element("a", { href: byId("to-network").href }, "Or go on to a network")];
  },
};

const shell = new Shell(page, {});
const place = (weights) => shell.update("place", { weights });
const output = new OutputMap({ onMove: move });
const landscape = new Landscape(place);
const degrees = new Degrees((degree) => shell.change({ degree }));
const stepper = new Stepper(() => output.mark(stepper.trace?.point ?? null));

function move(point, [across, down], continuing) {
  const coordinate = (share) => Number(((2 * Math.min(1, Math.max(0, share)) - 1) * catalogue.reach).toFixed(2));
  const others = shell.scene.settings.moved.filter(([other]) => other !== point);
  shell.change({ moved: [...others, [point, coordinate(across), coordinate(1 - down)]] }, continuing);
}

async function trace(to_mistake) {
  shell.player.pause();
  const reply = await shell.update("trace", { to_mistake });
  stepper.show(reply.trace, !stepper.trace);
  byId("trace-card").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

byId("go-to-minimum").onclick = () => place(shell.scene.minimum);
byId("start-trace").onclick = () => trace(false);
byId("next-mistake").onclick = () => trace(true);
new ResizeObserver(() => shell.drawSoon()).observe(document.querySelector("main"));
shell.start();
