// Labelled fields, and the form that sends them and shows the server's refusal.

import { fill, h, newId } from "../dom.js";
import { prose } from "../kinds.js";
import { label } from "../labels.js";
import { callout } from "../ui/blocks.js";

/** The control under its label, beside the API's name for it, which refusals use. */
export function field(name, control, { text = label(name).text, hint, isRequired } = {}) {
  const [id, hintId, { unit }] = [newId(), newId(), label(name)];
  const words = [text, unit ? h("span.unit", ` (${unit})`) : null];
  const apiName = name !== text.toLowerCase() && h("code", name);
  const note = hint ? h("p.hint", { id: hintId }, prose(hint)) : null;
  const look = control.isWide ? ".field.wide" : ".field";
  const element = control.isGroup
    ? h(`fieldset${look}`, h("legend.label", words), control.element, note)
    : h(`div${look}`, h("div.label", h("label", { for: id }, words), apiName), control.element, note);
  if (!control.isGroup) Object.assign(control.element, { id, required: Boolean(isRequired) });
  if (hint) (control.isGroup ? element : control.element).setAttribute("aria-describedby", hintId);
  return { name, control, element };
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

/** What the user has set. A field that cannot be read throws, or with `isLenient` is left out. */
export function readFields(fields, { isLenient } = {}) {
  const values = {};
  for (const { name, control } of fields.filter((each) => !each.element.hidden)) {
    try {
      const value = control.read();
      if (value !== undefined) values[name] = value;
    } catch (error) {
      if (!isLenient) throw new Error(`${name}: ${error.message}`);
    }
  }
  return values;
}

/** Runs `act` on submission, once at a time. What it throws is shown above the button. */
export function form({ content, fields, action, act, beside }) {
  const [refusal, submit] = [h("div.stack"), h("button.primary", action)];
  const onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = true;
    showRefusal("");
    try {
      await act();
    } catch (error) {
      if (error.name !== "AbortError") showRefusal(error.message);
    }
    submit.ariaDisabled = null;
  };
  const showRefusal = (message) => {
    fill(refusal, message ? callout("error", message) : null);
    for (const { name, control, element } of fields) {
      const isNamed = new RegExp(`(^|[.\\s])${name}([.[]\\S*)?:|^${name} |\\b${name}=`).test(message);
      control.element.ariaInvalid = isNamed || null;
      if (isNamed) element.closest("details")?.setAttribute("open", "");
    }
    if (message) refusal.scrollIntoView({ block: "nearest" });
  };
  return h("form.card", { onsubmit }, content, h("footer.stack", refusal, beside, h("div.row", submit)));
}
