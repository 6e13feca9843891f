// Joins the panels to the server. All training happens there; this page only draws.

import { readAddress, writeAddress } from "./address.js";
import { Backprop } from "./backprop.js";
import { ask, bytesOf, latestOnly } from "./connection.js";
import { showControls, watchControls } from "./controls.js";
import { byId, showMessage } from "./dom.js";
import { download, upload } from "./files.js";
import { showFindings } from "./findings.js";
import { Inspector } from "./inspector.js";
import { NetworkView } from "./network.js";
import { OutputMap } from "./output.js";
import { forgetColours } from "./paint.js";
import { Player, SPEEDS } from "./player.js";
import { Timeline } from "./timeline.js";

const DEFAULT_VIEW = { speed: "30", links: "weights", test_points: false, sharp: false };
const SHORTCUTS = { p: "play", s: "step", r: "reset" };

addEventListener("unhandledrejection", (event) => {
  showMessage(event.reason.message);
  event.preventDefault();
});

const catalogue = await (await fetch("catalogue")).json();
let view = DEFAULT_VIEW;
// The data and settings; the network as it stands; a neuron's map to show in place of the output.
let scene, frame, previewed;
let unsent = {};
let rewinding = false;
let drawPending = false;

const player = new Player(train);
const output = new OutputMap(trace);
const inspector = new Inspector((weight) => update("edit", weight));
const backprop = new Backprop(() => {
  output.mark(backprop.trace?.point ?? null);
  network.showStage(backprop.stage);
  drawSoon();
});
const network = new NetworkView(catalogue, {
  change,
  preview: (tile) => ((previewed = tile), drawSoon()),
  inspect: (layer, neuron, source) => inspector.open(network.tiles, layer, neuron, source, frame),
});
const timeline = new Timeline(
  latestOnly(async (position) => {
    player.pause();
    rewinding = true;
    await update("rewind", { position });
  }),
);

function drawSoon() {
  if (drawPending || !frame) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    timeline.showFrame(frame, !rewinding || document.activeElement !== byId("rewind"));
    network.showMaps(bytesOf(frame.neuron_maps));
    if (previewed) output.showMap(previewed.mapOf(), previewed.title, false);
    else output.showMap(bytesOf(frame.output_map), "Output", view.sharp);
    if (backprop.stage?.direction === "backward") network.showLinks(backprop.trace.weight_gradients, "gradients");
    else if (view.links === "gradients" && !backprop.stage) network.showLinks(frame.weight_gradients, "gradients");
    else network.showLinks(frame.weights, "weights");
    inspector.showFrame(frame);
    showFindings(frame);
  });
}

function showScene() {
  previewed = null;
  inspector.close();
  showControls(scene, catalogue.datasets);
  network.showScene(scene);
  backprop.show(null);
  showView();
}

function showView(changes = {}) {
  view = { ...view, ...changes };
  if (!SPEEDS.includes(view.speed)) view.speed = DEFAULT_VIEW.speed;
  player.speed = view.speed;
  const speed = view.speed === "max" ? "flat out" : `${view.speed}/s`;
  Object.assign(byId("speed"), { max: SPEEDS.length - 1, value: SPEEDS.indexOf(view.speed), ariaValueText: speed });
  byId("speed-value").textContent = speed;
  for (const name of ["test_points", "sharp"]) byId(name).checked = view[name];
  for (const radio of document.getElementsByName("links")) radio.checked = radio.value === view.links;
  output.showScene(scene, view.test_points);
  writeAddress({ ...scene.settings, ...view }, { ...catalogue.defaults, ...DEFAULT_VIEW });
  drawSoon();
}

function receive(reply) {
  frame = reply.frame;
  if (reply.scene) {
    scene = reply.scene;
    showScene();
  }
  if (reply.warning) player.pause();
  if (reply.warning || reply.scene) showMessage(reply.warning);
  drawSoon();
  return reply;
}

/** Change the network, and bring an open trace up to date with it. */
async function update(type, fields) {
  const reply = receive(await ask(type, fields));
  const open = backprop.trace;
  const fresh = open && (await ask("trace", { point: open.point }));
  if (fresh && backprop.trace?.point === open.point) backprop.show(fresh, false);
  return reply;
}

async function train(epochs) {
  if (epochs) rewinding = false;
  return (await update("train", { epochs })).trained;
}

async function trace(point) {
  player.pause();
  backprop.show(await ask("trace", { point }));
  byId("backprop-card").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

const sendSettings = latestOnly(async () => {
  const settings = { ...scene.settings, ...unsent };
  unsent = {};
  try {
    receive(await ask("configure", { settings }));
  } catch (error) {
    showControls(scene, catalogue.datasets);
    showMessage(error.message);
  }
});

function change(settings) {
  Object.assign(unsent, settings);
  sendSettings();
}

async function openAddress() {
  view = readAddress(DEFAULT_VIEW);
  const settings = readAddress(catalogue.defaults);
  try {
    receive(await ask("configure", { settings }));
  } catch (error) {
    receive(await ask("configure", { settings: catalogue.defaults }));
    showMessage(`The address was set aside. ${error.message}`);
  }
}

async function openFile(file, header = "") {
  if (!file) return;
  byId("first-row").hidden = false;
  Object.assign(byId("header"), { value: header, onchange: ({ target }) => openFile(file, target.value) });
  receive(await upload(file, header || null, catalogue.max_file_bytes));
}

function watchPage() {
  const freshSeed = () => Math.floor(Math.random() * 100_000);
  const clicks = {
    play: () => (player.playing ? player.pause() : (showMessage(null), backprop.show(null), player.play())),
    step: () => (player.pause(), train(1)),
    reset: () => (player.pause(), showMessage(null), (rewinding = false), update("reset")),
    dismiss: () => showMessage(null),
    "new-data": () => change({ data_seed: freshSeed() }),
    "new-weights": () => change({ seed: freshSeed() }),
    "trace-worst": () => trace(null),
    "choose-file": () => byId("file").click(),
    "export-python": () => download("python"),
    "export-model": () => download("model"),
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
  watchControls(change);
  byId("speed").oninput = ({ target }) => showView({ speed: SPEEDS[target.value] });
  for (const name of ["test_points", "sharp"]) byId(name).onchange = ({ target }) => showView({ [name]: target.checked });
  for (const radio of document.getElementsByName("links")) radio.onchange = () => showView({ links: radio.value });
  byId("file").onchange = ({ target }) => openFile(target.files[0]).finally(() => (target.value = ""));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => (event.preventDefault(), openFile(event.dataTransfer.files[0])));
  addEventListener("hashchange", openAddress);
  addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
    const typing = target.matches("select, [type=number]");
    if (key in SHORTCUTS && !(typing || ctrlKey || metaKey || altKey)) byId(SHORTCUTS[key]).click();
  });
  matchMedia("(prefers-color-scheme: dark)").onchange = () => (forgetColours(), showScene());
}

await openAddress();
watchPage();
document.body.dataset.ready = true;
