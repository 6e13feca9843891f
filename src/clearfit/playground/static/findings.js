// What the diagnosis says about the run as it stands.

import { byId, element, lossFigure, rebuild } from "./dom.js";

const list = byId("findings");
const LOOKING = { findings: [], verdict: "Looking for faults…" };

let shown = null;
// A button that is replaced between the press and the release would not be clicked.
let pressed = false;
list.addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(() => (pressed = false)));

/** `apply(change)` carries a remedy out. `extras(finding)` gives more to offer with it. */
export function showFindings(report, apply, extras = () => []) {
  const { findings, verdict, epoch } = report ?? LOOKING;
  const content = JSON.stringify([findings, verdict, findings.map((finding) => extras(finding).map(String))]);
  if (content === shown || pressed) return;
  shown = content;
  const item = (finding) => {
    const { code, message, remedy, tried, change } = finding;
    const title = element("b", {}, code.replaceAll("_", " "));
    const parts = [title, message, element("p", { id: `remedy-${code}` }, remedy)];
    if (tried) {
      const gain = `In a trial, the ${tried.metric} went from ${lossFigure(tried.before)} to ${lossFigure(tried.after)}.`;
      const button = { id: `apply-${code}`, class: "primary", "aria-describedby": `remedy-${code}`, onclick: () => apply(change) };
      parts.push(element("p", { class: "hint" }, gain), element("button", button, "Apply and start again"));
    }
    return element("li", { "data-code": code, title: `Found at epoch ${epoch}` }, ...parts, ...extras(finding));
  };
  rebuild(list, findings.length ? findings.map(item) : [element("li", { class: "clear" }, verdict)]);
}
