// What a refused upload offers: a button for each complete suggestion, and lists for what the file leaves open.

import { fill, h } from "../dom.js";
import { button } from "../ui/blocks.js";
import { axisLists } from "./axis-lists.js";
import { columnLists } from "./path-columns.js";

/** `offer(error)` also rewords the error to suit what it offers, and `follow()` keeps the lists true to `fields`. */
export function waysOut(fields) {
  const [buttons, lists] = [h("div.row.offers"), h("div.stack")];
  const fieldNamed = (name) => fields.find((each) => each.name === name);
  const former = new Map(); // what each control held before an offer for the present file changed it
  const remember = ({ control }) => former.has(control) || former.set(control, control.element.value ?? control.read());
  const offer = (error) => {
    const suggestions = (error.suggestions ?? []).filter((each) => fieldNamed(each.field));
    const complete = suggestions.filter((each) => !each.blanks);
    fill(
      buttons,
      complete.map((each) => suggestionButton(fieldNamed(each.field), each, remember)),
    );
    error.suggestions &&= error.suggestions.map((each) => ({
      ...each,
      value: fieldNamed(each.field)?.control.textOf?.(each.value) ?? each.value,
    }));
    const offerLists = (element, what) => {
      fill(lists, element);
      if (suggestions.length)
        Object.assign(error, { message: `${error.message} Say below what each ${what} holds.`, suggestions: [] });
    };
    for (const name of ["columns", "axes"]) if (error.choices?.[name]) remember(fieldNamed(name));
    if (error.choices?.columns) {
      const drafts = complete.length ? [] : suggestions.map((each) => each.value);
      offerLists(columnLists(error.choices, fieldNamed("columns").control.element, drafts), "column");
    } else if (error.choices?.axes) {
      const element = axisLists(error.choices, fieldNamed("axes").control.element);
      if (complete.length) fill(lists, element);
      else offerLists(element, "axis");
    }
  };
  return {
    elements: [buttons, lists],
    offer,
    follow: () => lists.firstChild?.show(),
    clearButtons: () => fill(buttons),
    clear: (keepsValues) => {
      [buttons, lists].forEach((place) => fill(place));
      if (keepsValues) return;
      for (const [control, value] of former) control.write(value);
      former.clear();
    },
  };
}

/** It fills in the field, and sends the form again. */
function suggestionButton(field, { value, note }, remember) {
  const { text, control } = field;
  const follow = ({ target: { form } }) => {
    remember(field);
    control.write(value);
    control.element.dispatchEvent(new Event("input", { bubbles: true }));
    form.requestSubmit();
  };
  if (control.textOf) return button(`Choose ${control.textOf(value)}`, follow, ".small");
  return button(note.startsWith("if ") ? `Read it as ${note}` : `Set ${text} to ${value}`, follow, ".small");
}
