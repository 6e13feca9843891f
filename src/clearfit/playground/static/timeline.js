// The losses, their chart, and the slider that rewinds along it.

import { byId, figure, freshContext, setText, whole } from "./dom.js";
import { colour } from "./paint.js";

const MARGIN = { side: 8, top: 14, bottom: 18 };

export class Timeline {
  canvas = byId("chart");
  slider = byId("rewind");
  font = `10px ${getComputedStyle(this.canvas).fontFamily}`;
  frame = null;

  constructor(rewind) {
    this.slider.addEventListener("input", () => rewind(this.slider.valueAsNumber));
    const scrub = ({ buttons, offsetX }) => {
      const share = (offsetX - MARGIN.side) / (this.canvas.clientWidth - 2 * MARGIN.side);
      if (buttons) rewind(Math.round(Math.min(1, Math.max(0, share)) * this.slider.max));
    };
    this.canvas.addEventListener("pointerdown", (event) => event.pointerType === "mouse" && scrub(event));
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
      const loss = history[part][position];
      setText(`${part}-loss`, loss >= 0.001 && loss < 100 ? loss.toFixed(3) : figure(loss, 2));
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
    const stroke = (points, tone, lineWidth, dashes = []) => {
      context.beginPath();
      for (const point of points) context.lineTo(...point);
      Object.assign(context, { strokeStyle: colour(tone), lineWidth, lineJoin: "round" });
      context.setLineDash(dashes);
      context.stroke();
    };

    Object.assign(context, { font: this.font, fillStyle: colour("faint"), textAlign: "right" });
    for (const loss of [0, highest / 2, highest]) {
      stroke([[x(0), y(loss)], [x(last), y(loss)]], "rule", 1);
      if (loss) context.fillText(figure(loss, 2), x(last), y(loss) - 3);
    }
    for (const index of new Set([0, 1, 2, 3, 4].map((quarter) => Math.round((quarter * last) / 4)))) {
      context.textAlign = index === 0 ? "left" : index === last ? "right" : "center";
      if (index in history.epoch) context.fillText(whole(history.epoch[index]), x(index), height - 4);
    }
    if (position < last) stroke([[x(position), y(0)], [x(position), y(highest)]], "accent", 1.5);
    for (const [part, tone, dashes] of [["train", "ink", []], ["test", "class-5", [5, 3]]]) {
      stroke(history[part].map((loss, index) => [x(index), y(loss)]), tone, 1.7, dashes);
      context.beginPath();
      context.arc(x(position), y(history[part][position]), 3, 0, 2 * Math.PI);
      context.fillStyle = colour(tone);
      context.fill();
    }
  }
}
