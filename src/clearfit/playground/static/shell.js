// What both views do alike: talk to the server, play, rewind, undo, and keep the address.
// All training happens on the server; the page only draws.

import { hashOf, readAddress, writeAddress } from "./address.js";
import { ask, connect, latestOnly } from "./connection.js";
import { showControls, watchControls } from "./controls.js";
import { byId, showMessage } from "./dom.js";
import { download } from "./files.js";
import { showFindings } from "./findings.js";
import { recall, remember } from "./memory.js";
import { forgetColours } from "./paint.js";
import { Player, SPEEDS } from "./player.js";
import { Timeline } from "./timeline.js";

const SHORTCUTS = { p: "play", s: "step", r: "reset" };
// How often to ask for findings that were not ready.
const POLL_MILLISECONDS = 40;
const { root } = document.body.dataset;

addEventListener("unhandledrejection", (event) => {
  showMessage(event.reason.message);
  event.preventDefault();
});

export const catalogue = await (await fetch(`${root}/catalogue`)).json();
export const freshSeed = () => Math.floor(Math.random() * 100_000);

export class Shell {
  // The data and settings; the model as it stands; the findings; what was done since the start.
  scene = null;
  frame = null;
  report = null;
  #journal = [];
  #unsent = null;
  #rewinding = false;
  #drawPending = false;

  /**
   * `page` has `showScene()`, `showView()`, `draw()`, `beforePlay()` and `afterUpdate(type)`. It may
   * have `beforeRecovery()`, and `extras(finding)`. `toggles` are its own choices of what to show.
   */
  constructor(page, toggles) {
    this.page = page;
    this.view = this.defaultView = { speed: "30", test_points: false, ...toggles };
    // Findings lag a little behind while training plays, and catch up when it stops.
    this.player = new Player(async (epochs) => (await this.#train(epochs)).trained ?? 0, this.#catchUp);
    this.timeline = new Timeline(
      latestOnly(async (position) => {
        this.player.pause();
        this.#rewinding = true;
        await this.update("rewind", { position });
      }),
    );
  }

  start() {
    this.#watch();
    const lost = (message) => (this.player.pause(), showMessage(message));
    connect(`${root}/session`, () => this.#begin(), lost);
  }

  /** Make a request that changes the run, and show what comes of it. */
  async update(type, fields) {
    const reply = this.receive(await ask(type, fields));
    await this.page.afterUpdate(type);
    return reply;
  }

  receive(reply) {
    this.report = reply.report;
    if (reply.frame) {
      this.frame = reply.frame;
      this.#journal.splice(reply.journal.kept, Infinity, ...reply.journal.added);
      for (const [name, can] of Object.entries(reply.can)) byId(name).setAttribute("aria-disabled", !can);
    }
    if (reply.scene) {
      this.scene = reply.scene;
      this.#showScene();
    }
    if (reply.warning) this.player.pause();
    if (reply.warning || reply.scene) showMessage(reply.warning);
    byId("findings").setAttribute("aria-busy", reply.busy);
    if (reply.busy && !this.player.playing) this.#catchUp();
    this.drawSoon();
    return reply;
  }

  /** Change some settings. `continuing` says that this is a later step of one drag. */
  change(settings, continuing = false) {
    const earlier = this.#unsent ?? { settings: {}, continuing };
    this.#unsent = { settings: { ...earlier.settings, ...settings }, continuing: earlier.continuing && continuing };
    this.#sendSettings();
  }

  showView(changes = {}) {
    const view = (this.view = { ...this.view, ...changes });
    if (!SPEEDS.includes(view.speed)) view.speed = this.defaultView.speed;
    this.player.speed = view.speed;
    const speed = view.speed === "max" ? "flat out" : `${view.speed}/s`;
    Object.assign(byId("speed"), { max: SPEEDS.length - 1, value: SPEEDS.indexOf(view.speed), ariaValueText: speed });
    byId("speed-value").textContent = speed;
    for (const box of document.querySelectorAll(".toggles input")) box.checked = view[box.id];
    this.page.showView();
    writeAddress(hashOf({ ...this.scene.settings, ...view }, { ...catalogue.defaults, ...this.defaultView }));
    this.drawSoon();
  }

  drawSoon() {
    if (this.#drawPending || !this.scene) return;
    this.#drawPending = true;
    requestAnimationFrame(() => {
      this.#drawPending = false;
      this.timeline.showFrame(this.frame, !this.#rewinding || document.activeElement !== byId("rewind"));
      this.page.draw();
      showFindings(this.report, (change) => this.#apply(change), this.page.extras);
    });
  }

  #showScene() {
    this.page.showScene();
    showControls(this.scene, catalogue.datasets);
    this.showView();
  }

  #train(epochs) {
    this.#rewinding = false;
    return this.update("train", { epochs });
  }

  #play() {
    showMessage(null);
    this.page.beforePlay();
    return this.player.play();
  }

  /** Stop, and do something that puts another run in this one's place. */
  #switchRun(type, fields) {
    this.player.pause();
    showMessage(null);
    this.#rewinding = false;
    return this.update(type, fields);
  }

  async #apply(change) {
    // The button is about to go, and the keyboard should not be left nowhere.
    byId("play").focus({ preventScroll: true });
    await this.#switchRun("open", { settings: { ...this.scene.settings, ...change } });
    await this.#play();
  }

  #catchUp = latestOnly(async () => {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    this.receive(await ask("continue"));
  });

  #sendSettings = latestOnly(async () => {
    const { settings, continuing } = this.#unsent;
    this.#unsent = null;
    try {
      await this.update("configure", { settings: { ...this.scene.settings, ...settings }, continuing });
    } catch (error) {
      showControls(this.scene, catalogue.datasets);
      showMessage(error.message);
    }
  });

  /** All that it takes to bring the run back on a server that knows nothing of it. */
  get #record() {
    const { first_settings: settings, table } = this.scene;
    return { settings, journal: [...this.#journal], view: this.view, table, hash: location.hash };
  }

  /** On a new line: bring back this tab's run if it has one, and then follow a link if one led here. */
  async #begin() {
    const record = this.scene ? this.#record : JSON.parse(recall("run"));
    const isNavigation = performance.getEntriesByType("navigation")[0]?.type === "navigate";
    const isLink = !this.scene && (isNavigation ? location.hash : location.hash !== record?.hash);
    const address = this.#readAddress();
    const recovered = record && (await this.#recover(record).catch(() => false));
    if (!recovered || isLink) await this.#open(address, recovered ? null : []);
    document.body.dataset.ready = true;
  }

  async #recover({ settings, journal, view, table }) {
    await this.page.beforeRecovery?.(table);
    this.view = view;
    return this.update("open", { settings, journal });
  }

  #readAddress() {
    return { view: readAddress(this.defaultView), settings: readAddress(catalogue.defaults) };
  }

  async #open({ view, settings }, journal = null) {
    this.view = view;
    try {
      await this.#switchRun("open", { settings, journal });
    } catch (error) {
      if (this.scene) this.showView();
      else await this.#switchRun("open", { settings: catalogue.defaults, journal });
      showMessage(`The address was set aside. ${error.message}`);
    }
  }

  #watch() {
    const { player } = this;
    const clicks = {
      play: () => (player.playing ? player.pause() : this.#play()),
      step: () => (player.pause(), this.#train(1)),
      reset: () => this.#switchRun("reset"),
      undo: () => this.#switchRun("undo"),
      redo: () => this.#switchRun("redo"),
      dismiss: () => showMessage(null),
      "new-data": () => this.change({ data_seed: freshSeed(), moved: [] }),
      "export-python": () => download("python"),
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
    watchControls((settings, continuing) => this.change(settings, continuing), catalogue.defaults);
    byId("speed").oninput = ({ target }) => this.showView({ speed: SPEEDS[target.value] });
    for (const box of document.querySelectorAll(".toggles input")) box.onchange = () => this.showView({ [box.id]: box.checked });
    addEventListener("hashchange", () => this.#open(this.#readAddress()));
    addEventListener("pagehide", () => this.scene && remember("run", JSON.stringify(this.#record)));
    addEventListener("keydown", (event) => {
      const id = shortcutOf(event);
      if (!id || event.target.matches("[type=number]")) return;
      // A menu would otherwise jump to the option that starts with this letter.
      event.preventDefault();
      byId(id).click();
    });
    matchMedia("(prefers-color-scheme: dark)").onchange = () => (forgetColours(), this.#showScene());
  }
}

function shortcutOf({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  const letter = key.toLowerCase();
  if (altKey) return null;
  if (ctrlKey || metaKey) return letter === "z" && (shiftKey ? "redo" : "undo");
  return SHORTCUTS[letter];
}
