// Playing: asks for as many epochs as the chosen speed owes, once for each frame drawn.

import { byId, whole } from "./dom.js";

export const SPEEDS = ["1", "3", "10", "30", "100", "300", "1000", "max"];
// The server cuts a request short when its time is up, so this many means "all you can".
const FLAT_OUT = 100_000;

const nextPaint = () => new Promise(requestAnimationFrame);

export class Player {
  speed = SPEEDS[0];
  #turn = null;

  /** `train(epochs)` resolves to the number of epochs that were trained. */
  constructor(train, onStop) {
    Object.assign(this, { train, onStop });
  }

  get playing() {
    return this.#turn !== null;
  }

  pause() {
    this.#turn = null;
    this.#showState();
  }

  // A hidden tab gets no paints, so it stops training by itself.
  async play() {
    const turn = (this.#turn = {});
    this.#showState();
    let [owed, before] = [1, performance.now()];
    let tally = { since: before, epochs: 0, frames: 0 };
    try {
      while (this.#turn === turn) {
        const painted = nextPaint();
        const epochs = this.speed === "max" ? FLAT_OUT : Math.floor(owed);
        if (epochs) {
          tally.epochs += await this.train(epochs);
          tally.frames += 1;
        }
        await painted;
        const now = performance.now();
        owed = (owed % 1) + (Number(this.speed) || 0) * Math.min(0.25, (now - before) / 1000);
        before = now;
        if (now - tally.since > 1000 && this.#turn === turn) {
          const rate = (count) => whole((1000 * count) / (now - tally.since));
          byId("pace").textContent = `${rate(tally.epochs)} epochs and ${rate(tally.frames)} frames a second`;
          tally = { since: now, epochs: 0, frames: 0 };
        }
      }
    } finally {
      if (this.#turn === turn) this.pause();
      this.onStop();
    }
  }

  #showState() {
    byId("play").setAttribute("aria-label", this.playing ? "Pause" : "Play");
    byId("play").querySelector("use").setAttribute("href", this.playing ? "#icon-pause" : "#icon-play");
    byId("pace").textContent = "";
  }
}
