// A neuron's incoming weights and bias, to read and edit.

import { byId, element, figure } from "./dom.js";

const panel = byId("inspector");

export class Inspector {
  place = null;
  // The field whose text the user has changed and not yet confirmed.
  typed = null;

  constructor(edit) {
    this.edit = edit;
    byId("close-inspector").onclick = () => this.close(true);
    panel.addEventListener("input", ({ target }) => (this.typed = target));
    panel.addEventListener("change", () => this.#confirm());
    panel.addEventListener("focusout", () => this.#confirm());
    panel.addEventListener("keydown", ({ key }) => {
      if (key === "Enter") this.#confirm();
      if (key !== "Escape") return;
      this.typed = null;
      this.close(true);
    });
    document.addEventListener("pointerdown", ({ target }) => {
      if (!target.closest("#inspector, .transport")) this.close();
    });
  }

  open(tiles, layer, neuron, source, frame) {
    this.close();
    const tile = tiles[layer + 1][neuron];
    this.place = { tile, layer, neuron };
    const names = tiles[layer].map((from, index) => from.querySelector(".name")?.textContent ?? `neuron ${index + 1}`);
    const rows = [...names, "bias"].map((name, index) => {
      const label = index < names.length ? `Weight from ${name}` : "Bias";
      const input = element("input", { type: "number", step: "any", "aria-label": label });
      input.source = index < names.length ? index : null;
      return element("tr", {}, element("td", {}, name), element("td", {}, input), element("td"));
    });
    byId("inspector-title").textContent = tile.getAttribute("aria-label");
    byId("inspector-rows").replaceChildren(...rows);
    tile.setAttribute("aria-expanded", true);
    panel.hidden = false;
    placeBeside(tile);
    this.showFrame(frame);
    rows[source].querySelector("input").select();
  }

  close(refocus = false) {
    if (!this.place) return;
    this.#confirm();
    const { tile } = this.place;
    this.place = null;
    panel.hidden = true;
    tile.removeAttribute("aria-expanded");
    if (refocus) tile.focus();
  }

  /** Whatever becomes of the number, the field then shows the weight as it is. */
  async #confirm() {
    const input = this.typed;
    if (!input || !this.place) return;
    this.typed = null;
    const { layer, neuron } = this.place;
    try {
      if (input.value) await this.edit({ layer, neuron, source: input.source, value: input.valueAsNumber });
    } finally {
      this.showFrame(this.frame);
    }
  }

  showFrame(frame) {
    this.frame = frame;
    if (!this.place) return;
    const { weights, biases, weight_gradients, bias_gradients } = frame;
    const { layer, neuron } = this.place;
    const values = [...weights[layer][neuron], biases[layer][neuron]];
    const gradients = [...weight_gradients[layer][neuron], bias_gradients[layer][neuron]];
    [...byId("inspector-rows").children].forEach((row, index) => {
      const input = row.querySelector("input");
      const value = String(Number(values[index].toPrecision(4)));
      if (input !== this.typed && input.value !== value) {
        input.value = value;
        // So that typing replaces a number that keeps changing.
        if (input === document.activeElement) input.select();
      }
      row.lastChild.textContent = figure(gradients[index]);
    });
  }
}

function placeBeside(tile) {
  const [card, box] = [byId("network-card"), tile].map((node) => node.getBoundingClientRect());
  const [width, gap] = [panel.offsetWidth, 12];
  const fitsRight = box.right + gap + width < card.right;
  const left = fitsRight ? box.right + gap : box.left - gap - width;
  const top = left < card.left ? box.bottom + gap : box.top - 2 * gap;
  panel.style.left = `${Math.max(gap, left - card.left)}px`;
  panel.style.top = `${top - card.top}px`;
}
