// Stepping through the working of one point, stage by stage.

import { byId, element, rebuild } from "./dom.js";

export class Stepper {
  trace = null;
  index = 0;

  constructor(onStage) {
    this.onStage = onStage;
    byId("previous-stage").onclick = () => this.#goTo(this.index - 1);
    byId("next-stage").onclick = () => this.#goTo(this.index + 1);
    byId("close-trace").onclick = () => (this.show(null), byId("start-trace").focus());
  }

  get stage() {
    return this.trace?.stages[this.index] ?? null;
  }

  show(trace, fromStart = true) {
    this.trace = trace;
    byId("trace").hidden = byId("paging").hidden = !trace;
    byId("trace-hint").hidden = Boolean(trace);
    if (trace) this.#goTo(fromStart ? 0 : this.index, fromStart);
    else this.onStage();
  }

  #goTo(index, toTop = true) {
    const { stages } = this.trace;
    if (!(index in stages)) return;
    this.index = index;
    const chip = ({ title }, position) => {
      const current = position === index && "step";
      const attributes = { id: `stage-${position}`, "aria-current": current, onclick: () => this.#goTo(position) };
      return element("li", {}, element("button", attributes, title));
    };
    rebuild(byId("stages"), stages.map(chip));
    byId("previous-stage").setAttribute("aria-disabled", index === 0);
    byId("next-stage").setAttribute("aria-disabled", index === stages.length - 1);
    // The server's own formulas and numbers: no text from a file or a URL is in them.
    byId("working").innerHTML = this.stage.html;
    if (toTop) byId("working").scrollTo(0, 0);
    this.onStage();
  }
}
