// What the diagnosis says about the network as it stands.

import { byId, element } from "./dom.js";

let shown = null;

export function showFindings({ findings, verdict }) {
  const content = JSON.stringify([findings, verdict]);
  if (content === shown) return;
  shown = content;
  const item = ({ code, message, remedy }) =>
    element(
      "li",
      { "data-code": code },
      element("b", {}, code.replaceAll("_", " ")),
      message,
      element("p", { class: "hint" }, remedy),
    );
  const items = findings.length ? findings.map(item) : [element("li", { class: "clear" }, verdict)];
  byId("findings").replaceChildren(...items);
}
