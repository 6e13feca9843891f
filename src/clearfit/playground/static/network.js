// The network: a tile with a map for each neuron, and a link for each weight.

import { bytesOf } from "./connection.js";
import { byId, element, figure, rebuild, setText } from "./dom.js";
import { paintMap } from "./paint.js";

const NEW_LAYER = 4;
const STRENGTHS = 30;
// With more hidden layers than this, everything is drawn smaller.
const ROOMY_LAYERS = 3;

export class NetworkView {
  // tiles[0] are the inputs in use; links[layer][neuron][source] matches the weights.
  tiles = [];
  links = [];

  constructor(catalogue, { change, preview, inspect }) {
    Object.assign(this, { catalogue, change, preview, inspect });
    new ResizeObserver(() => this.#routeLinks()).observe(byId("network"));
  }

  showScene({ settings, classes }) {
    const { layers, features } = settings;
    const outputs = classes?.length > 2 ? classes.length : 1;
    const inputs = this.catalogue.features.map((feature) => this.#input(feature, features));
    let mapIndex = 0;
    const later = [...layers, outputs].map((size, layer) =>
      Array.from({ length: size }, (_, neuron) => this.#neuron(layer, neuron, mapIndex++, layers.length)),
    );
    this.tiles = [features.map((name) => inputs.find((tile) => tile.id === `feature-${name}`)), ...later];

    const caption = (text) => element("span", { class: "caption" }, text);
    const heads = [caption("Inputs"), ...layers.map((_, layer) => this.#stepper(layers, layer)), caption("Output")];
    const column = (tiles, index) =>
      element("div", { class: "layer" }, heads[index], element("div", { class: "neurons" }, ...tiles));
    byId("network").classList.toggle("deep", layers.length > ROOMY_LAYERS);
    rebuild(byId("layers"), [inputs, ...later].map(column));

    byId("layer-count").textContent = `${layers.length} hidden layer${layers.length === 1 ? "" : "s"}`;
    this.#offer(byId("fewer-layers"), layers.length > 0 && layers.slice(0, -1));
    this.#offer(byId("more-layers"), layers.length < this.catalogue.max_layers && [...layers, NEW_LAYER]);
    this.#buildLinks();
  }

  showMaps(codes) {
    const tiles = this.tiles.slice(1).flat();
    const size = codes.length / tiles.length;
    this.maps = tiles.map((_, index) => codes.subarray(index * size, (index + 1) * size));
    tiles.forEach((tile, index) => paintMap(tile.firstChild, this.maps[index], "numbers"));
  }

  /** Draw `values` on the links. Gradients span many powers of ten, so they are drawn against the largest. */
  showLinks(values, kind) {
    this.shown = { values, kind };
    const largest = Math.max(...values.flat(2).map(Math.abs));
    const strengthOf = (size) => (kind === "weights" ? Math.tanh(size / 2.5) : Math.sqrt(size / (largest || 1)));
    this.#eachLink(({ firstChild: wire }, layer, neuron, source) => {
      const value = values[layer][neuron][source];
      const strength = strengthOf(Math.abs(value));
      // Repainting links is most of a frame's cost, so one that would look the same is left alone.
      const look = Math.sign(value) * (1 + Math.round(STRENGTHS * strength));
      if (wire.look === look) return;
      wire.look = look;
      wire.setAttribute("stroke-width", 0.7 + 5 * strength);
      wire.setAttribute("stroke-opacity", value ? 0.35 + 0.55 * strength : 0.06);
      wire.classList.toggle("negative", value < 0);
    });
    this.note = kind === "weights" ? "Click a link or neuron to edit it" : `Largest gradient: ${figure(largest)}`;
    this.#showNote();
  }

  /** Label the neurons and light one layer of links for a stage of a trace; null puts them back. */
  showStage(stage) {
    [...byId("links").children].forEach((group, layer) => {
      group.setAttribute("class", stage ? (stage.layers.includes(layer) ? stage.direction : "resting") : "");
    });
    this.tiles.forEach((tiles, column) =>
      tiles.forEach(({ lastChild: badge }, neuron) => {
        const delta = stage?.deltas[column]?.[neuron];
        const value = delta ?? stage?.values[column]?.[neuron];
        badge.textContent = value === undefined ? "" : (delta === undefined ? "" : "δ ") + figure(value, 2);
        badge.classList.toggle("backward", delta !== undefined);
      }),
    );
  }

  #tile(attributes, mapOf, ...labels) {
    const title = attributes["aria-label"];
    const [onpointerenter, onpointerleave] = [{ title, mapOf }, null].map((shown) => ({ pointerType }) => {
      if (pointerType === "mouse") this.preview(shown);
    });
    const badge = element("span", { class: "badge" });
    return element("button", { class: "neuron", onpointerenter, onpointerleave, ...attributes }, element("canvas"), ...labels, badge);
  }

  #input({ name, title, map }, chosen) {
    const used = chosen.includes(name);
    const features = used ? chosen.filter((other) => other !== name) : [...chosen, name];
    const codes = bytesOf(map);
    const attributes = { id: `feature-${name}`, "aria-label": `Input ${title}`, "aria-pressed": used, onclick: () => this.change({ features }) };
    const tile = this.#tile(attributes, () => codes, element("span", { class: "name" }, title));
    paintMap(tile.firstChild, codes, "numbers");
    return tile;
  }

  #neuron(layer, neuron, mapIndex, hiddenLayers) {
    const name = layer < hiddenLayers ? `Layer ${layer + 1}, neuron ${neuron + 1}` : `Output ${neuron + 1}`;
    const onclick = () => this.inspect(layer, neuron, 0);
    const attributes = { id: `neuron-${layer}-${neuron}`, "aria-label": name, "aria-haspopup": "dialog", onclick };
    return this.#tile(attributes, () => this.maps[mapIndex]);
  }

  #stepper(layers, layer) {
    const button = (sign, verb, size) => {
      const node = element("button", { id: `${verb.toLowerCase()}-${layer}`, "aria-label": `${verb} a neuron in layer ${layer + 1}` }, sign);
      this.#offer(node, size >= 1 && size <= this.catalogue.max_neurons && layers.with(layer, size));
      return node;
    };
    const size = layers[layer];
    return element("div", { class: "stepper" }, button("−", "Remove", size - 1), element("span", {}, size), button("+", "Add", size + 1));
  }

  // A disabled button would drop the keyboard's focus, so one that cannot act is only marked.
  #offer(button, layers) {
    button.setAttribute("aria-disabled", !layers);
    button.onclick = () => layers && this.change({ layers });
  }

  #buildLinks() {
    const link = (layer, neuron, source) => {
      const point = (hovered) => () => {
        this.hovered = hovered;
        this.#showNote();
      };
      const handlers = {
        onclick: () => this.inspect(layer, neuron, source),
        onpointerenter: point([layer, neuron, source]),
        onpointerleave: point(null),
      };
      return element("g", handlers, element("path", { class: "wire" }), element("path", { class: "reach" }));
    };
    this.hovered = null;
    this.links = this.tiles.slice(1).map((tiles, layer) =>
      tiles.map((_, neuron) => this.tiles[layer].map((_, source) => link(layer, neuron, source))),
    );
    byId("links").replaceChildren(...this.links.map((layer) => element("g", {}, ...layer.flat())));
    this.#routeLinks();
  }

  #routeLinks() {
    const boxes = this.tiles.map((tiles) =>
      tiles.map(({ offsetLeft: left, offsetTop, offsetWidth: side }) => ({ left, side, middle: offsetTop + side / 2 })),
    );
    this.#eachLink((link, layer, neuron, source) => {
      const [from, to] = [boxes[layer][source], boxes[layer + 1][neuron]];
      // Links fan out along the side of the tile that they enter, so that each can be picked.
      const y = to.middle + ((source + 0.5) / boxes[layer].length - 0.5) * to.side * 0.6;
      const bend = (from.left + from.side + to.left) / 2;
      const route = `M${from.left + from.side} ${from.middle}C${bend} ${from.middle} ${bend} ${y} ${to.left} ${y}`;
      for (const path of link.children) path.setAttribute("d", route);
    });
  }

  #showNote() {
    const [layer, neuron, source] = this.hovered ?? [];
    const { values, kind } = this.shown;
    const hovered = this.hovered && `This link's ${kind.slice(0, -1)}: ${figure(values[layer][neuron][source], 4)}`;
    setText("link-note", hovered ?? this.note);
  }

  #eachLink(visit) {
    this.links.forEach((neurons, layer) =>
      neurons.forEach((links, neuron) => links.forEach((link, source) => visit(link, layer, neuron, source))),
    );
  }
}
