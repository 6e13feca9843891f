// Colours, heat maps, lines and point markers.

// A map's byte is its hue times LEVELS plus its strength. Hue 0 is also "negative", 1 "positive".
export const LEVELS = 32;
const HUES = 8;
const STRONGEST = { classes: 0.45, sharp: 0.35, numbers: 0.85 };

let colours = new Map();
let palettes = new Map();

/** Call when the colour scheme changes. */
export function forgetColours() {
  colours = new Map();
  palettes = new Map();
}

export function colour(name) {
  if (!colours.has(name)) {
    colours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  }
  return colours.get(name);
}

function blend(hue, strength) {
  const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const full = channels(colour(`class-${hue}`));
  return channels(colour("neutral")).map((base, i) => base + (full[i] - base) * strength);
}

function palette(kind) {
  if (!palettes.has(kind)) {
    const bytes = new Uint8ClampedArray(HUES * LEVELS * 4);
    for (let code = 0; code < HUES * LEVELS; code++) {
      const strength = kind === "sharp" ? 1 : (code % LEVELS) / (LEVELS - 1);
      bytes.set([...blend(Math.floor(code / LEVELS), strength * STRONGEST[kind]), 255], code * 4);
    }
    palettes.set(kind, new Uint32Array(bytes.buffer));
  }
  return palettes.get(kind);
}

/** Fill a canvas with a square map. The browser scales it smoothly to the size on the page. */
export function paintMap(canvas, codes, kind) {
  const side = Math.sqrt(codes.length);
  if (canvas.width !== side || canvas.height !== side) canvas.width = canvas.height = side;
  const image = new ImageData(side, side);
  const pixels = new Uint32Array(image.data.buffer);
  const table = palette(kind);
  for (let i = 0; i < codes.length; i++) pixels[i] = table[codes[i]];
  canvas.getContext("2d").putImageData(image, 0, 0);
}

export function paintLine(context, points, tone, lineWidth, dashes = []) {
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  Object.assign(context, { strokeStyle: colour(tone), lineWidth, lineJoin: "round" });
  context.setLineDash(dashes);
  context.stroke();
}

export function paintDot(context, x, y, radius, tone) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour(tone);
  context.fill();
}

/** Draw lines that are given in shares of a square canvas. */
export function paintLines(context, lines, ...style) {
  const side = context.canvas.clientWidth;
  for (const line of lines) paintLine(context, line.map(([across, down]) => [across * side, down * side]), ...style);
}

/** How the charts tell training from test: the key, the tone and the dashes. */
export const SIDES = [["train", "ink", []], ["test", "class-5", [5, 3]]];

// Each class has its own outline as well as its own colour: [corners, turn, size, notch].
const SHAPES = [[24, 0, 1], [4, 0.5, 1.25], [3, 0, 1.45], [4, 0, 1.3], [3, 0.5, 1.45], [10, 0, 1.55, 0.5], [8, 0.5, 1.55, 0.45], [5, 0, 1.15]];

/** Draw one point: a class index if `classified`, or else a number from −1 to 1. */
export function paintPoint(context, x, y, radius, target, { classified, hollow = false, edged = true }) {
  const [corners, turn, size, notch = 1] = SHAPES[classified ? target : 0];
  context.beginPath();
  for (let corner = 0; corner < corners; corner++) {
    const angle = (2 * Math.PI * (corner + turn)) / corners;
    const reach = radius * size * (corner % 2 ? notch : 1);
    context.lineTo(x + reach * Math.sin(angle), y - reach * Math.cos(angle));
  }
  context.closePath();
  const tint = classified
    ? colour(`class-${target}`)
    : `rgb(${blend(target > 0 ? 1 : 0, Math.min(1, Math.abs(target)))})`;
  context.fillStyle = hollow ? colour("card") : tint;
  context.strokeStyle = hollow ? tint : colour(classified ? "card" : "faint");
  context.lineWidth = hollow ? 1.7 : classified ? 1 : 0.6;
  context.fill();
  if (edged) context.stroke();
}
