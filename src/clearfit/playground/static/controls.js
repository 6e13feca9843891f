// The controls that stand for settings: each has a data-setting attribute.

import { byId, element, freshContext, rebuild } from "./dom.js";
import { paintPoint } from "./paint.js";

const THUMBNAIL = 76;
const controls = [...document.querySelectorAll("[data-setting]")];
const control = (name) => controls.find((each) => each.dataset.setting === name);
const options = (values) => values.map((value) => element("option", { value }, value));

/** `change(settings, continuing)` is told whether a slider is still in the drag of its last call. */
export function watchControls(change, { sample_size }) {
  let held = null;
  for (const each of controls) {
    if (each.dataset.numbers) each.append(...options(each.dataset.numbers.split(" ")));
    each.addEventListener("input", () => {
      change({ [each.dataset.setting]: each.value }, held === each);
      held = each;
    });
    each.addEventListener("change", () => (held = null));
  }
  byId("datasets").addEventListener("change", ({ target }) => change({ dataset: target.value, sample_size, moved: [] }));
}

export function showColumns({ settings, table, notes }) {
  byId("columns").hidden = settings.dataset !== "file";
  if (table) {
    const axes = table.numbers.filter((name) => name !== settings.target);
    for (const name of ["x1", "x2"]) control(name).replaceChildren(...options(axes));
    control("target").replaceChildren(...options(table.targets));
  }
  byId("notes").textContent = notes.join(" ");
  byId("notes").hidden = !notes.length;
}

export function showControls({ settings, table, visitor, unused, classes, metric }, datasets) {
  for (const caption of document.querySelectorAll(".metric")) caption.textContent = metric;
  for (const each of controls) {
    const name = each.dataset.setting;
    const value = name === "loss" && !classes ? "squared_error" : String(settings[name] ?? "");
    // A URL may carry a number that the menu does not list.
    if (each.dataset.numbers && ![...each.options].some((option) => option.value === value)) {
      each.append(...options([value]));
    }
    each.value = value;
    each.disabled = unused.includes(name);
    const readout = each.parentElement.querySelector(".value");
    if (readout) readout.textContent = value + (each.dataset.unit ?? "");
  }
  const choices = [...datasets, visitor, table?.preview].filter(Boolean);
  rebuild(byId("datasets"), choices.map((choice) => thumbnail(choice, choice.name === settings.dataset)));
}

function thumbnail({ name, title, points, classified }, chosen) {
  const canvas = element("canvas");
  const context = freshContext(canvas, THUMBNAIL, THUMBNAIL);
  for (const [across, down, target] of points) {
    paintPoint(context, across * THUMBNAIL, down * THUMBNAIL, classified || points.length < 200 ? 1.6 : 2.6, target, { classified, edged: false });
  }
  const radio = element("input", { type: "radio", name: "dataset", value: name, id: `dataset-${name}` });
  radio.checked = chosen;
  return element("label", { title }, radio, canvas, element("span", {}, title));
}
