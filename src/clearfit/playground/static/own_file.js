// The user's own files. The page keeps each one's text, so that it outlasts the server.

import { byId } from "./dom.js";
import { upload } from "./files.js";
import { recall, remember } from "./memory.js";

// The menus that settle how a file is read.
const OPTIONS = ["header", "decimal"];

export class OwnFile {
  // By the number that the server knows each under. Undo can bring back an earlier one.
  #accepted = new Map();
  // What the menus apply to: the file that was just refused, or else the one in use.
  #latest = null;
  #inUse = null;

  constructor(maxBytes, onReply) {
    Object.assign(this, { maxBytes, onReply });
    const kept = JSON.parse(recall("file"));
    const text = recall("text");
    if (kept && text) this.#accepted.set(kept.options.number, { ...kept, text });
    byId("choose-file").onclick = () => byId("file").click();
    byId("file").onchange = ({ target }) => this.#open(target.files[0]).finally(() => (target.value = ""));
    for (const name of OPTIONS) {
      byId(name).onchange = () => this.#open(this.#latest, Object.fromEntries(OPTIONS.map((id) => [id, byId(id).value || null])));
    }
    addEventListener("dragover", (event) => event.preventDefault());
    addEventListener("drop", (event) => (event.preventDefault(), this.#open(event.dataTransfer.files[0])));
  }

  showScene({ table }) {
    const kept = this.#accepted.get(table?.number);
    if (kept === this.#inUse) return;
    this.#inUse = kept;
    remember("file", kept && JSON.stringify({ name: kept.name, options: kept.options }));
    remember("text", kept?.text);
    this.#offer(kept && fileOf(kept), kept?.options);
  }

  /** Give a new server the file that the run had. */
  async sendAgain(table) {
    const kept = this.#accepted.get(table?.number);
    if (kept) await upload(fileOf(kept), kept.options, this.maxBytes);
  }

  #offer(file, options = {}) {
    this.#latest = file;
    byId("reading").hidden = !file;
    for (const name of OPTIONS) byId(name).value = options[name] ?? "";
  }

  async #open(file, chosen = {}) {
    if (!file) return;
    this.#offer(file, chosen);
    const options = { ...chosen, number: Math.max(0, ...this.#accepted.keys()) + 1 };
    const text = file.size <= this.maxBytes && (await file.text());
    const reply = await upload(file, options, this.maxBytes);
    this.#accepted.set(options.number, { name: file.name, options, text });
    this.onReply(reply);
  }
}

const fileOf = ({ name, text }) => new File([text], name);
