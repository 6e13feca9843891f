// The output map, with the data on it.

import { byId, element, figure, freshContext, setText } from "./dom.js";
import { colour, paintMap, paintPoint } from "./paint.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// How near, as a share of the map's side, the pointer must be to a point.
const REACH = 0.05;

export class OutputMap {
  canvas = byId("points");
  scene = null;
  withTest = false;
  cursor = null;
  traced = null;

  constructor(onPick) {
    const pick = () => this.cursor !== null && onPick(this.cursor);
    const follow = ({ offsetX, offsetY }) => {
      const [x, y] = [offsetX, offsetY].map((offset) => offset / this.canvas.clientWidth);
      this.#moveCursor(this.#nearest(([across, down]) => Math.hypot(across - x, down - y), REACH));
    };
    this.canvas.addEventListener("pointermove", follow);
    this.canvas.addEventListener("click", (event) => (follow(event), pick()));
    for (const leaving of ["pointerleave", "blur"]) {
      this.canvas.addEventListener(leaving, () => this.#moveCursor(null));
    }
    this.canvas.addEventListener("keydown", (event) => {
      if (event.key in ARROWS) this.#walk(...ARROWS[event.key]);
      else if (event.key === "Enter" || event.key === " ") pick();
      else return;
      event.preventDefault();
    });
    new ResizeObserver(() => this.#drawPoints()).observe(this.canvas);
  }

  showScene(scene, withTest) {
    Object.assign(this, { scene, withTest, cursor: null });
    scene.axes.forEach(({ name, low, high }, index) => {
      const title = scene.settings.dataset === "file" ? name : ["x₁", "x₂"][index];
      const end = (value) => element("span", {}, figure(value));
      byId(`axis-${index + 1}`).replaceChildren(end(low), element("b", {}, title), end(high));
    });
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
    byId("point-note").textContent = index === null ? "" : describe(this.scene, index);
    this.#drawPoints();
  }

  #drawPoints() {
    if (!this.scene) return;
    const context = freshContext(this.canvas);
    const side = this.canvas.clientWidth;
    const radius = this.scene.points.length > 800 ? 2.6 : 3.4;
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

const between = ({ low, high }, share) => figure(low + (high - low) * share);

function describe({ points, axes, classes, range, training }, index) {
  const [across, down, target] = points[index];
  const label = classes ? `class ${classes[target]}` : between(range, (target + 1) / 2);
  return `(${between(axes[0], across)}, ${between(axes[1], 1 - down)}): ${label}${index < training ? "" : ", test"}`;
}

function legend({ classes, range }) {
  if (!classes) return [figure(range.low), element("i", { class: "ramp" }), figure(range.high)];
  return classes.map((name, index) => {
    const canvas = element("canvas");
    paintPoint(freshContext(canvas, 14, 14), 7, 7, 4.3, index, { classified: true, edged: false });
    return element("span", {}, canvas, name);
  });
}
