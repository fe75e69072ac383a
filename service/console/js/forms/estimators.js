// The editor of a sweep's estimators: one line for each, with a model, a method and a label.

import { fill, h } from "../dom.js";
import { button } from "../ui/blocks.js";
import { methodNotes } from "../ui/methods.js";
import { choice } from "./controls.js";

const MODEL_FREE_METHODS = ["ls", "omp", "omp-noise-stopped", "generic", "smoother"];

/** `models` maps each reference on offer to its model. */
export function estimatorsControl(value, models) {
  const list = h(
    "div.entries",
    h(
      "div.entry.titles",
      { "aria-hidden": "true" },
      ["Model", "Method", "Label", "Blind to σ²"].map((text) => h("span", text)),
    ),
  );
  let entries = [];
  const notes = h("div");
  const explain = () =>
    fill(
      notes,
      methodNotes(
        entries.map((entry) => entry.method()),
        { isSweep: true },
      ),
    );
  const changed = () => list.dispatchEvent(new Event("input", { bubbles: true }));
  const remove = (entry) => {
    entries = entries.filter((each) => each !== entry);
    entry.element.remove();
  };
  const add = (estimator) => {
    const entry = estimatorEntry(estimator, models, () => {
      remove(entry);
      more.focus();
      changed();
    });
    entries.push(entry);
    return list.appendChild(entry.element);
  };
  const more = button(
    "Add an estimator",
    () => {
      const used = entries.map((entry) => models.get(entry.read().model));
      add({ model: [...models.keys()].find((ref) => !used.includes(models.get(ref))) })
        .querySelector("select")
        .focus();
      changed();
    },
    ".small",
  );
  const restore = (estimators) => {
    entries.forEach(remove);
    estimators.forEach(add);
    explain();
  };
  restore(value);
  list.addEventListener("input", explain);
  const read = () => entries.map((entry) => entry.read());
  return {
    element: h("div", list, more, notes),
    read,
    state: read,
    restore,
    partAt: ([index, name]) => entries[index]?.parts[name] ?? entries[index]?.element,
    isGroup: true,
    isWide: true,
  };
}

function estimatorEntry(estimator, models, onRemove) {
  const model = choice([...models.keys()], estimator.model ?? undefined);
  model.element.options[0].textContent = "None";
  model.element.ariaLabel = "Model";
  const method = h("select", { "aria-label": "Method" });
  const label = h("input", { "aria-label": "Label", placeholder: "automatic label", value: estimator.label });
  const isBlind = h("input", {
    type: "checkbox",
    checked: estimator.estimate_noise,
    "aria-label": "Blind to σ²: estimate the noise level",
  });
  const lack = h("p.note.lack", { role: "status" });
  const ownMethods = () => models.get(model.read())?.methods ?? [];
  let ownDefault;
  // A chosen method stays, and says so if the model lacks it. Only a model's default follows the model.
  const offerMethods = (chosen) => {
    const offered = [...ownMethods(), ...MODEL_FREE_METHODS];
    const names = [...new Set([...offered, chosen ?? offered[0]])];
    fill(
      method,
      names.map((name) => h("option", { selected: name === chosen }, name)),
    );
    const cause = model.read() ? `${model.read()} has no method ${chosen}.` : `${chosen} needs a model.`;
    fill(lack, !offered.includes(method.value) && cause);
    [ownDefault] = ownMethods();
  };
  offerMethods(estimator.method);
  method.addEventListener("input", () => offerMethods(method.value));
  model.element.addEventListener("input", () =>
    offerMethods(method.value === ownDefault && model.read() ? undefined : method.value),
  );
  const remove = h(
    "button.quiet",
    { type: "button", "aria-label": "Remove this estimator", onclick: onRemove },
    "×",
  );
  const read = () => {
    const fields = {
      model: model.read(),
      method: method.value !== ownDefault && method.value,
      label: label.value.trim(),
      estimate_noise: isBlind.checked,
    };
    return Object.fromEntries(Object.entries(fields).filter(([, given]) => given));
  };
  return {
    element: h(
      "div.entry",
      [model.element, method, label].map((part) => [
        h("span.note", { "aria-hidden": "true" }, part.ariaLabel),
        part,
      ]),
      h("label", isBlind, h("span.note", "Blind to σ²")),
      remove,
      lack,
    ),
    parts: { model: model.element, method, label },
    method: () => method.value,
    read,
  };
}
