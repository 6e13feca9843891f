// The output map, with the data on it.

import { ARROWS, between, byId, element, freshContext, setText, sharesOf, showAxis } from "./dom.js";
import { colour, paintMap, paintPoint } from "./paint.js";

// How near, as a share of the map's side, the pointer must be to a point.
const REACH = 0.05;
// How far Shift and an arrow key move a point.
const NUDGE = 0.025;

export class OutputMap {
  canvas = byId("points");
  scene = null;
  withTest = false;
  cursor = null;
  traced = null;

  /** `onPick(point)` is for a click; `onMove(point, shares, continuing)` lets points be dragged. */
  constructor({ onPick, onMove }) {
    const { canvas } = this;
    const pick = () => this.cursor !== null && onPick?.(this.cursor);
    const follow = (event) => {
      const [x, y] = sharesOf(event, canvas);
      this.#moveCursor(this.#nearest(([across, down]) => Math.hypot(across - x, down - y), REACH));
    };
    let drag = null;
    canvas.addEventListener("pointermove", (event) => {
      if (!drag) return follow(event);
      const shares = sharesOf(event, canvas).map((share, axis) => share + drag.grip[axis]);
      onMove(drag.point, shares, drag.moves++ > 0);
    });
    canvas.addEventListener("pointerdown", (event) => {
      follow(event);
      if (!onMove || this.cursor === null || event.button !== 0) return;
      const grip = sharesOf(event, canvas).map((share, axis) => this.scene.points[this.cursor][axis] - share);
      drag = { point: this.cursor, grip, moves: 0 };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("lostpointercapture", () => (drag = null));
    // A finger on a point drags it. Anywhere else it scrolls the page.
    canvas.addEventListener("touchstart", (event) => drag && event.preventDefault(), { passive: false });
    canvas.addEventListener("click", (event) => (follow(event), pick()));
    for (const leaving of ["pointerleave", "blur"]) canvas.addEventListener(leaving, () => this.#moveCursor(null));
    canvas.addEventListener("keydown", (event) => {
      const towards = ARROWS[event.key];
      if (towards && event.shiftKey && onMove && this.cursor !== null) {
        onMove(this.cursor, towards.map((step, axis) => this.scene.points[this.cursor][axis] + NUDGE * step), event.repeat);
      } else if (towards) this.#walk(...towards);
      else if (event.key === "Enter" || event.key === " ") pick();
      else return;
      event.preventDefault();
    });
    new ResizeObserver(() => this.#drawPoints()).observe(canvas);
  }

  showScene(scene, withTest) {
    Object.assign(this, { scene, withTest });
    if (!(this.cursor in this.#visible)) this.cursor = null;
    const isNamed = scene.settings.dataset === "file" || scene.is_graph;
    scene.axes.forEach((axis, index) => showAxis(`axis-${index + 1}`, axis, isNamed ? axis.name : ["x₁", "x₂"][index]));
    byId("legend").replaceChildren(...legend(scene));
    this.#drawPoints();
  }

  showMap(codes, title, sharp) {
    setText("output-title", title);
    paintMap(byId("surface"), codes, sharp ? "sharp" : this.scene.classes ? "classes" : "numbers");
  }

  mark(point) {
    this.traced = point;
    this.#drawPoints();
  }

  get #visible() {
    const { points = [], training = 0 } = this.scene ?? {};
    return this.withTest ? points : points.slice(0, training);
  }

  #nearest(distanceOf, limit) {
    let best = null;
    this.#visible.forEach((point, index) => {
      const distance = distanceOf(point);
      if (distance < limit) [best, limit] = [index, distance];
    });
    return best;
  }

  #walk(towardsX, towardsY) {
    const [x, y] = this.scene.points[this.cursor] ?? [0.5, 0.5];
    const effort = ([across, down]) => {
      const ahead = (across - x) * towardsX + (down - y) * towardsY;
      const aside = Math.abs((across - x) * towardsY + (down - y) * towardsX);
      return ahead > 0 ? ahead + 2 * aside : Infinity;
    };
    this.#moveCursor(this.#nearest(effort, Infinity) ?? this.cursor);
  }

  #moveCursor(index) {
    if (index === this.cursor) return;
    this.cursor = index;
    this.#drawPoints();
  }

  #drawPoints() {
    if (!this.scene) return;
    setText("point-note", this.cursor === null ? "" : describe(this.scene, this.cursor));
    const context = freshContext(this.canvas);
    const side = this.canvas.clientWidth;
    const radius = this.scene.points.length > 800 ? 2.6 : this.scene.points.length > 200 ? 3.4 : 4.8;
    const classified = Boolean(this.scene.classes);
    this.#visible.forEach(([across, down, target], index) => {
      const hollow = index >= this.scene.training;
      paintPoint(context, across * side, down * side, radius, target, { classified, hollow });
    });
    for (const point of [this.scene.points[this.cursor], this.scene.points[this.traced]]) {
      if (!point) continue;
      context.beginPath();
      context.arc(point[0] * side, point[1] * side, 9, 0, 2 * Math.PI);
      Object.assign(context, { strokeStyle: colour("ink"), lineWidth: 2.2 });
      context.stroke();
    }
  }
}

function describe({ points, axes, classes, range, training, is_graph }, index) {
  const [across, down, target] = points[index];
  const label = classes ? `class ${classes[target]}` : between(range, (target + 1) / 2);
  return `(${between(axes[0], across)}, ${between(axes[1], 1 - down)})${is_graph ? "" : `: ${label}`}${index < training ? "" : ", test"}`;
}

function legend({ classes, range, is_graph }) {
  if (is_graph) return [];
  if (!classes) return [between(range, 0), element("i", { class: "ramp" }), between(range, 1)];
  return classes.map((name, index) => {
    const canvas = element("canvas");
    paintPoint(freshContext(canvas, 14, 14), 7, 7, 4.3, index, { classified: true, edged: false });
    return element("span", {}, canvas, name);
  });
}
