// Labelled fields, and the form that sends them and shows the server's refusal.

import { fill, h, newId } from "../dom.js";
import { prose } from "../kinds.js";
import { label } from "../labels.js";
import { button } from "../ui/blocks.js";
import { dropDraft, restoreDraft, saveDraft } from "./drafts.js";
import { refusalCallout, stepsOf } from "./refusal.js";

/** The control under its label, beside the API's name for it, which the manual and the calls use. */
export function field(name, control, { text = label(name).text, hint, isRequired } = {}) {
  const [id, hintId, { unit }] = [newId(), newId(), label(name)];
  const words = [text, unit ? h("span.unit", ` (${unit})`) : null];
  const apiName = name !== text.toLowerCase() && h("code", name);
  const below = [control.readBack, hint ? h("p.hint", { id: hintId }, prose(hint)) : null];
  const look = control.isWide ? ".field.wide" : ".field";
  const element = control.isGroup
    ? h(`fieldset${look}`, h("legend.label", words), control.element, below)
    : h(`div${look}`, h("div.label", h("label", { for: id }, words), apiName), control.element, below);
  if (!control.isGroup) Object.assign(control.element, { id, required: Boolean(isRequired) });
  if (hint) (control.isGroup ? element : control.element).setAttribute("aria-describedby", hintId);
  if (control.element.type === "text")
    control.element.addEventListener("change", () => dropOwnName(name, control));
  return { name, text, control, element };
}

/** The manual and the API's advice write axes=antenna,sample, and people copy all of it. */
function dropOwnName(name, { element }) {
  const value = element.value.replace(new RegExp(`^\\s*${name}\\s*=\\s*`), "");
  if (value === element.value) return;
  element.value = value;
  element.dispatchEvent(new Event("input", { bubbles: true }));
}

export const grid = (fields) =>
  h(
    "div.fields",
    fields.map((each) => each.element),
  );

/** Fields folded away, unless one of them already has a value. */
export function fold(text, fields) {
  return (
    fields.length > 0 &&
    h(
      "details",
      { open: fields.some((each) => each.control.read() !== undefined) },
      h("summary", text),
      grid(fields),
    )
  );
}

/** What the user has set. A field that cannot be read throws a refusal, or with `isLenient` is left out. */
export function readFields(fields, { isLenient } = {}) {
  const values = {};
  for (const { name, control } of fields.filter((each) => !each.element.hidden)) {
    try {
      const value = control.read();
      if (value !== undefined) values[name] = value;
    } catch (error) {
      if (isLenient) continue;
      const [inner] = error.fields ?? [];
      const message = inner ? `${name}.${error.message}` : `${name}: ${error.message}`;
      throw Object.assign(new Error(message), { fields: [inner ? `${name}.${inner}` : name] });
    }
  }
  return values;
}

/** The element that holds the value at a path's `steps`. A control of several parts has `partAt(steps)`. */
export function elementAt(fields, [name, ...steps]) {
  const { control } = fields.find((each) => each.name === name && !each.element.hidden) ?? {};
  return control && ((steps.length && control.partAt?.(steps)) || control.element);
}

/** Where a refusal is shown. Its `show(error)` also marks and unfolds the `fields` that it concerns. */
export function refusalPlace(fields) {
  const element = h("div.stack");
  let marked = [];
  const reveal = (part) => part.closest("details")?.setAttribute("open", "");
  const labelOf = (steps) => {
    const part = elementAt(fields, steps);
    const goThere = () => {
      reveal(part);
      (part.querySelector("input, select, textarea") ?? part).focus();
    };
    return part && button(fields.find((each) => each.name === steps[0]).text, goThere, ".mention");
  };
  const clear = () => {
    fill(element);
    for (const part of marked) part.ariaInvalid = null;
  };
  const show = (error) => {
    clear();
    fill(element, refusalCallout(error, labelOf));
    marked = (error.fields ?? []).map((path) => elementAt(fields, stepsOf(path))).filter(Boolean);
    for (const part of marked) {
      part.ariaInvalid = true;
      reveal(part);
    }
  };
  return { element, show, clear };
}

/** Runs `act` on submission, once at a time. What it throws is shown above the button, and marks its fields. */
export function form({ content, fields, action, act, beside }) {
  const [refusal, submit] = [refusalPlace(fields), h("button.primary", action)];
  const footer = h("footer.stack", refusal.element, beside, h("div.row", submit));
  const onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = true;
    refusal.clear();
    try {
      await act();
      if (element.isConnected) dropDraft();
    } catch (error) {
      if (error.name !== "AbortError") {
        refusal.show(error);
        footer.scrollIntoView({ block: "nearest" }); // with the ways out that stand under the refusal
      }
    }
    submit.ariaDisabled = null;
  };
  const element = h("form.card", { onsubmit }, content, footer);
  restoreDraft(fields);
  element.addEventListener("input", () => saveDraft(fields));
  return element;
}
