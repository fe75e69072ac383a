// The editor of a sweep's estimators: one line for each, with a model, a method and a label.

import { fill, h } from "../dom.js";
import { button } from "../ui/blocks.js";
import { choice } from "./controls.js";

const MODEL_FREE_METHODS = ["ls", "omp", "omp-noise-stopped"];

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
  const entries = new Set();
  const changed = () => list.dispatchEvent(new Event("input", { bubbles: true }));
  const add = (estimator) => {
    const entry = estimatorEntry(estimator, models, () => {
      entries.delete(entry);
      entry.element.remove();
      more.focus();
      changed();
    });
    entries.add(entry);
    return list.appendChild(entry.element);
  };
  const more = button(
    "Add an estimator",
    () => {
      const used = [...entries].map((entry) => models.get(entry.read().model));
      add({ model: [...models.keys()].find((ref) => !used.includes(models.get(ref))) })
        .querySelector("select")
        .focus();
      changed();
    },
    ".small",
  );
  value.forEach(add);
  return {
    element: h("div", list, more),
    read: () => [...entries].map((entry) => entry.read()),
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
  const ownMethods = () => models.get(model.read())?.methods ?? [];
  const offerMethods = (chosen) => {
    const names = new Set([...ownMethods(), ...MODEL_FREE_METHODS]);
    fill(
      method,
      [...names].map((name) => h("option", { selected: name === chosen }, name)),
    );
  };
  offerMethods(estimator.method);
  model.element.addEventListener("input", () => offerMethods());
  const remove = h(
    "button.quiet",
    { type: "button", "aria-label": "Remove this estimator", onclick: onRemove },
    "×",
  );
  const read = () => {
    const fields = {
      model: model.read(),
      method: method.value !== ownMethods()[0] && method.value,
      label: label.value.trim(),
      estimate_noise: isBlind.checked,
    };
    return Object.fromEntries(Object.entries(fields).filter(([, given]) => given));
  };
  return {
    element: h(
      "div.entry",
      model.element,
      method,
      label,
      h("label", isBlind, h("span.note", "Blind to σ²")),
      remove,
    ),
    read,
  };
}
