// The network view: joins its panels to the shell.

import { ask, bytesOf } from "./connection.js";
import { showColumns } from "./controls.js";
import { byId } from "./dom.js";
import { download } from "./files.js";
import { Inspector } from "./inspector.js";
import { NetworkView } from "./network.js";
import { OutputMap } from "./output.js";
import { OwnFile } from "./own_file.js";
import { Shell, catalogue, freshSeed } from "./shell.js";
import { Stepper } from "./stepper.js";

// A neuron's map to show in place of the output.
let previewed = null;

const page = {
  showScene() {
    previewed = null;
    inspector.close();
    ownFile.showScene(shell.scene);
    showColumns(shell.scene);
    network.showScene(shell.scene);
    stepper.show(null);
  },

  showView() {
    for (const radio of document.getElementsByName("links")) radio.checked = radio.value === shell.view.links;
    output.showScene(shell.scene, shell.view.test_points);
  },

  draw() {
    const { frame, view } = shell;
    network.showMaps(bytesOf(frame.neuron_maps));
    if (previewed) output.showMap(previewed.mapOf(), previewed.title, false);
    else output.showMap(bytesOf(frame.output_map), "Output", view.sharp);
    if (stepper.stage?.direction === "backward") network.showLinks(stepper.trace.weight_gradients, "gradients");
    else if (view.links === "gradients" && !stepper.stage) network.showLinks(frame.weight_gradients, "gradients");
    else network.showLinks(frame.weights, "weights");
    inspector.showFrame(frame);
  },

  beforePlay: () => stepper.show(null),
  beforeRecovery: (table) => ownFile.sendAgain(table),

  /** Bring an open trace up to date with the network. */
  async afterUpdate() {
    const open = stepper.trace;
    const fresh = open && (await ask("trace", { point: open.point }));
    if (fresh && stepper.trace?.point === open.point) stepper.show(fresh, false);
  },
};

const shell = new Shell(page, { links: "weights", sharp: false });
const output = new OutputMap({ onPick: trace });
const ownFile = new OwnFile(catalogue.max_file_bytes, (reply) => shell.receive(reply));
const inspector = new Inspector(async (weight) => inspector.showFrame((await shell.update("edit", weight)).frame));
const stepper = new Stepper(() => {
  output.mark(stepper.trace?.point ?? null);
  network.showStage(stepper.stage);
  shell.drawSoon();
});
const network = new NetworkView(catalogue, {
  change: (settings) => shell.change(settings),
  preview: (tile) => ((previewed = tile), shell.drawSoon()),
  inspect: (layer, neuron, source) => inspector.open(network.tiles, layer, neuron, source, shell.frame),
});

async function trace(point) {
  shell.player.pause();
  stepper.show(await ask("trace", { point }));
  byId("trace-card").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

byId("new-weights").onclick = () => shell.change({ seed: freshSeed() });
byId("start-trace").onclick = () => trace(null);
byId("export-model").onclick = () => download("model");
for (const radio of document.getElementsByName("links")) radio.onchange = () => shell.showView({ links: radio.value });
shell.start();
