// The training and test error of the best fit of each degree.

import { byId, figure, freshContext, setText } from "./dom.js";
import { SIDES, colour, paintDot, paintLine } from "./paint.js";

const MARGIN = { left: 26, top: 14, bottom: 18 };
// A wild polynomial's test loss would flatten all the rest, so the axis stops at this many times the first.
const HEADROOM = 2.5;

export class Degrees {
  canvas = byId("degrees");
  errors = null;

  constructor(choose) {
    this.canvas.addEventListener("click", (event) => {
      const share = (event.offsetX - MARGIN.left) / (this.canvas.clientWidth - MARGIN.left);
      if (this.errors && share >= 0 && share < 1) choose(1 + Math.floor(share * this.errors.length));
    });
  }

  /** `errors` are a pair for each degree. Until new ones are ready, the last stay. */
  show({ settings, classes, kind }, errors = this.errors) {
    this.errors = errors;
    if (!errors) return;
    const metric = classes ? "share wrong" : "loss";
    setText("degrees-note", kind === "perceptron" ? `${metric}, logistic` : metric);
    const spoken = errors.map(([train, test], index) => `degree ${index + 1}: ${figure(train, 2)} and ${figure(test, 2)}`);
    this.canvas.setAttribute("aria-label", `Training and test ${metric} at ${spoken.join("; ")}`);

    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = freshContext(this.canvas);
    const highest = Math.min(Math.max(...errors.flat()), classes ? 1 : HEADROOM * Math.max(...errors[0])) || 1;
    const x = (index) => MARGIN.left + ((index + 0.5) / errors.length) * (width - MARGIN.left);
    const y = (error) => MARGIN.top + (1 - Math.min(error / highest, 100)) * (height - MARGIN.top - MARGIN.bottom);
    Object.assign(context, { font: `10px ${getComputedStyle(this.canvas).fontFamily}`, fillStyle: colour("faint") });
    for (const error of [0, highest / 2, highest]) {
      paintLine(context, [[0, y(error)], [width, y(error)]], "rule", 1);
      context.textAlign = "left";
      if (error) context.fillText(figure(error, 2), 0, y(error) - 3);
    }
    context.textAlign = "center";
    errors.forEach((_, index) => context.fillText(index + 1, x(index), height - 4));
    const chosen = x(settings.degree - 1);
    paintLine(context, [[chosen, y(0)], [chosen, y(highest)]], "accent", 1.5);
    SIDES.forEach(([, tone, dashes], side) => {
      const points = errors.map((pair, index) => [x(index), y(pair[side])]);
      paintLine(context, points, tone, 1.7, dashes);
      for (const point of points) paintDot(context, ...point, 2.6, tone);
    });
  }
}
