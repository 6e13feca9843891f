// The losses, their chart, and the slider that rewinds along it.

import { byId, figure, freshContext, lossFigure, setText, whole } from "./dom.js";
import { SIDES, colour, paintDot, paintLine } from "./paint.js";

const MARGIN = { side: 8, top: 14, bottom: 18 };

export class Timeline {
  canvas = byId("chart");
  slider = byId("rewind");
  font = `10px ${getComputedStyle(this.canvas).fontFamily}`;
  frame = null;

  constructor(rewind) {
    this.slider.addEventListener("input", () => rewind(this.slider.valueAsNumber));
    const scrub = ({ offsetX, pointerId }) => {
      const share = (offsetX - MARGIN.side) / (this.canvas.clientWidth - 2 * MARGIN.side);
      if (this.canvas.hasPointerCapture(pointerId)) rewind(Math.round(Math.min(1, Math.max(0, share)) * this.slider.max));
    };
    // Only a drag of the main button that began here rewinds. On a Mac, Ctrl-click opens the menu.
    this.canvas.addEventListener("pointerdown", (event) => {
      if (event.pointerType !== "mouse" || event.button !== 0 || event.ctrlKey) return;
      this.canvas.setPointerCapture(event.pointerId);
      scrub(event);
    });
    this.canvas.addEventListener("pointermove", (event) => event.pointerType === "mouse" && scrub(event));
    new ResizeObserver(([{ contentRect }]) => {
      this.size = [contentRect.width, contentRect.height];
      if (this.frame) this.#drawChart();
    }).observe(this.canvas);
  }

  showFrame(frame, followSlider) {
    this.frame = frame;
    const { history, position, accuracy } = frame;
    const epoch = whole(history.epoch[position]);
    setText("epoch", epoch);
    for (const part of ["train", "test"]) {
      setText(`${part}-loss`, lossFigure(history[part][position]));
      setText(`${part}-accuracy`, accuracy ? `${Math.floor(100 * accuracy[part] + 1e-9)}% right` : "");
    }
    this.slider.max = history.epoch.length - 1;
    if (followSlider) this.slider.value = position;
    this.slider.setAttribute("aria-valuetext", `epoch ${epoch}`);
    if (this.size) this.#drawChart();
  }

  // Checkpoints are spaced evenly. They thin out as epochs grow, so the axis becomes logarithmic.
  #drawChart() {
    const { history, position } = this.frame;
    const [width, height] = this.size;
    const context = freshContext(this.canvas, width, height);
    const last = Math.max(1, history.epoch.length - 1);
    const highest = Math.max(...history.train, ...history.test) || 1;
    const x = (index) => MARGIN.side + (index / last) * (width - 2 * MARGIN.side);
    const y = (loss) => MARGIN.top + (1 - loss / highest) * (height - MARGIN.top - MARGIN.bottom);

    Object.assign(context, { font: this.font, fillStyle: colour("faint"), textAlign: "right" });
    for (const loss of [0, highest / 2, highest]) {
      paintLine(context, [[x(0), y(loss)], [x(last), y(loss)]], "rule", 1);
      if (loss) context.fillText(figure(loss, 2), x(last), y(loss) - 3);
    }
    for (const index of new Set([0, 1, 2, 3, 4].map((quarter) => Math.round((quarter * last) / 4)))) {
      context.textAlign = index === 0 ? "left" : index === last ? "right" : "center";
      if (index in history.epoch) context.fillText(whole(history.epoch[index]), x(index), height - 4);
    }
    if (position < last) paintLine(context, [[x(position), y(0)], [x(position), y(highest)]], "accent", 1.5);
    for (const [part, tone, dashes] of SIDES) {
      paintLine(context, history[part].map((loss, index) => [x(index), y(loss)]), tone, 1.7, dashes);
      paintDot(context, x(position), y(history[part][position]), 3, tone);
    }
  }
}
