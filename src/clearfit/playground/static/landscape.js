// The contours of the loss over two weights, the paths of descent on them, and all the weights.

import { ARROWS, byId, element, figure, freshContext, setText, sharesOf, showAxis } from "./dom.js";
import { colour, paintDot, paintLine, paintLines } from "./paint.js";

// How far an arrow key moves the weights, as a share of the side.
const NUDGE = 0.05;
const DESCENTS = [["stochastic", "Stochastic descent", "class-0", 1.2], ["batch", "Batch descent", "class-1", 1.6]];
const lowered = (number) => [...String(number)].map((digit) => "₀₁₂₃₄₅₆₇₈₉"[digit]).join("");

export class Landscape {
  canvas = byId("landscape");

  /** `place(weights)` starts descent afresh from there. */
  constructor(place) {
    const placeAt = ([across, down]) => {
      const { weights, landscape } = this.frame;
      const pair = landscape.axes.map(({ low, high }, axis) => low + (high - low) * (axis ? 1 - down : across));
      place([...pair, ...weights.slice(2)]);
    };
    this.canvas.addEventListener("click", (event) => placeAt(sharesOf(event, this.canvas)));
    this.canvas.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const here = this.frame.landscape.paths[this.scene.settings.descent].at(-1);
      placeAt(here.map((share, axis) => share + NUDGE * ARROWS[event.key][axis]));
    });
  }

  show(scene, frame) {
    Object.assign(this, { scene, frame });
    const { axes, ball, diverged } = frame.landscape;
    axes.forEach((axis, index) => showAxis(`weight-axis-${index + 1}`, axis));
    for (const [name, title] of DESCENTS) setText(`${name}-key`, title + (diverged.includes(name) ? ": diverged" : ""));
    byId("ball-key").hidden = !ball.length;
    setText("landscape-note", note(scene));
    showWeights(scene.names, frame.weights);
    this.#draw();
  }

  #draw() {
    const { contours, touching, ball, origin, minimum, paths } = this.frame.landscape;
    const context = freshContext(this.canvas);
    const pixels = (shares) => shares.map((share) => share * this.canvas.clientWidth);
    paintLines(context, [[[origin[0], 0], [origin[0], 1]], [[0, origin[1]], [1, origin[1]]]], "faint", 0.6);
    paintLines(context, contours, "track", 1.2);
    paintLines(context, touching, "faint", 1.4);
    for (const line of ball) {
      paintLines(context, [line], "class-2", 2);
      context.fillStyle = `${colour("class-2")}22`;
      context.fill();
    }
    for (const [name, , tone, width] of DESCENTS) {
      // A wild stochastic path would hide everything else.
      context.globalAlpha = name === "batch" || name === this.scene.settings.descent ? 1 : 0.35;
      paintLines(context, [paths[name]], tone, width);
      context.globalAlpha = 1;
      if (name === "batch") for (const shares of paths[name].slice(0, 60)) paintDot(context, ...pixels(shares), 2.2, tone);
      paintDot(context, ...pixels(paths[name].at(-1)), 5, tone);
    }
    if (!minimum) return;
    const [x, y] = pixels(minimum);
    for (const turn of [-5, 5]) paintLine(context, [[x - 5, y - turn], [x + 5, y + turn]], "ink", 1.8);
  }
}

function note({ minimum, kind, names }) {
  const goal = minimum
    ? "× is the minimum."
    : kind === "perceptron"
      ? "The perceptron stops at any weights that make no mistake."
      : "There is no minimum: larger weights always do better.";
  const others = names.length > 1 ? ` The contours hold the other weights ${minimum ? "at the minimum" : "where they stand"}.` : "";
  return `${goal}${others} Click to start from another place.`;
}

function showWeights(names, weights) {
  const row = (value, index) => {
    const [symbol, feature] = index < names.length ? [`w${lowered(index + 1)}`, names[index]] : ["b", "bias"];
    const cells = [symbol, feature, figure(value, 4)].map((text) => element("td", {}, text));
    return element("tr", { class: value ? "" : "zero" }, ...cells);
  };
  byId("weights").replaceChildren(...weights.map(row));
}
