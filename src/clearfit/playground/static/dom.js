// Small helpers for building the page. Text is always set as text.

export const byId = (id) => document.getElementById(id);

const SVG_TAGS = ["g", "path"];

export function element(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** Replace a node's children, and keep the keyboard on the control that had it. */
export function rebuild(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...children);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

/** A cleared 2-D context that draws in CSS pixels at the screen's full resolution. */
export function freshContext(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

export function figure(value, digits = 3) {
  const size = Math.abs(value);
  const plain = size === 0 || (size >= 1e-4 && size < 1e7);
  return (plain ? String(Number(value.toPrecision(digits))) : value.toExponential(Math.max(1, digits - 2))).replaceAll("-", "−");
}

/** A quantity at some share of its range, with the digits that tell it from its neighbours. */
export function between({ low, high }, share) {
  const offset = Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low));
  return figure(low + (high - low) * share, Math.min(15, 3 + Math.max(0, Math.round(offset))));
}

export const lossFigure = (loss) => (loss >= 0.001 && loss < 100 ? loss.toFixed(3) : figure(loss, 2));

/** Write an axis's name and its two ends. */
export function showAxis(id, axis, title = axis.name) {
  const end = (share) => element("span", {}, between(axis, share));
  byId(id).replaceChildren(end(0), element("b", {}, title), end(1));
}

/** Where a pointer is, as shares of the way across and down an element. */
export function sharesOf({ clientX, clientY }, node) {
  const { left, top, width, height } = node.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const whole = (value) => Math.round(value).toLocaleString("en-US");

/** Set an element's text. Setting the same text again would still lay the page out afresh. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function showMessage(text) {
  byId("message-text").textContent = text ?? "";
  byId("message").hidden = !text;
}
