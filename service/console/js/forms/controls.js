// The control that suits a JSON schema. Each is { element, read, write, showDefault, readBack, isGroup,
// isWide }, where read() is undefined while the user has left the choice to the server.

import { h, newId } from "../dom.js";
import { counted, plain } from "../format.js";
import { elementAt, field, grid, readFields } from "./fields.js";
import { asTyped, typedJson, typedList, typedNumber, typedRows } from "./typed.js";

const MAX_READ_BACK = 12;

/** The schema's alternatives, without null. */
function alternatives(schema) {
  return (schema.anyOf ?? [schema])
    .filter((each) => each.type !== "null")
    .map((each) => ({ format: schema.format, ...each }));
}

/** The format that names something stored, such as "dataset:paths", if the schema has one. */
export function storedFormat(schema) {
  const [{ format, items }] = alternatives(schema);
  return /^(model|dataset:)/.test(format) ? format : items && storedFormat(items);
}

/** `stored` maps such formats to the names on offer. */
export function controlFor(schema, { value, isRequired, stored }) {
  const [first, ...others] = alternatives(schema);
  const namesOf = (each) => (storedFormat(each) ? stored[storedFormat(each)] : each.enum);
  if (first.type === "array" && !others.length) {
    const items = first.items ?? first.prefixItems[0];
    if (namesOf(items)) return checks(namesOf(items), value ?? schema.default ?? [], schema.default);
    if (items.type === "array")
      return typed(h("textarea", { rows: 4, placeholder: "One row on each line" }), value, typedRows);
    return items.type === "object"
      ? typed(h("textarea", { rows: 4 }), value, typedJson)
      : withReadBack(typed(h("input"), value, (text) => typedList(text, items.type === "integer")));
  }
  if (!others.length && (namesOf(first) || first.type === "boolean"))
    return choice(namesOf(first) ?? [true, false], value, isRequired);
  if (first.type === "object")
    return first.properties ? record(first, value, isRequired) : typed(h("textarea", { rows: 3 }), value, typedJson);
  if (first.type === "string" && !others.length) return typed(h("input"), value, String);
  const hasLists = [first, ...others].some((each) => each.type === "array");
  const control = typed(h("input"), value, (text) =>
    text === "null" ? null : hasLists && /[\s,;:]|\d[-–]\d/.test(text) ? typedList(text) : typedNumber(text),
  );
  return hasLists ? withReadBack(control) : control;
}

/** Shows, under a list, the values that it was read as. */
function withReadBack(control) {
  const readBack = h("p.hint.read-back");
  const show = () => {
    try {
      const values = control.read();
      const shown =
        values?.length > MAX_READ_BACK ? [...values.slice(0, MAX_READ_BACK - 2), "…", values.at(-1)] : values;
      readBack.textContent = Array.isArray(values)
        ? `${counted(values.length, "value")}: ${asTyped(shown)}`
        : "";
    } catch (error) {
      readBack.textContent = error.message;
    }
  };
  control.element.addEventListener("input", show);
  show();
  return { ...control, readBack };
}

/** An object, such as the DMRS: its own fields, under a box to tick unless it is required. */
function record({ properties }, value, isRequired) {
  const fields = Object.entries(properties).map(([name, property]) => {
    const control = controlFor(property, { value: value?.[name] ?? undefined });
    return field(name, control, { hint: property.description });
  });
  const showDefault = (fallback) =>
    fields.forEach(({ name, control }) => control.showDefault?.(fallback?.[name] ?? properties[name].default));
  showDefault();
  const [isUsed, parts] = [h("input", { type: "checkbox", checked: Boolean(value || isRequired) }), grid(fields)];
  const show = () => (parts.hidden = !isUsed.checked);
  isUsed.addEventListener("input", show);
  show();
  return {
    element: h("div.record", !isRequired && h("div.checks", h("label", isUsed, "Use")), parts),
    read: () => (isUsed.checked ? readFields(fields) : undefined),
    write: (chosen) => {
      isUsed.checked = Boolean(chosen);
      for (const { name, control } of fields) control.write(asTyped(chosen?.[name]));
      show();
    },
    showDefault,
    partAt: (steps) => elementAt(fields, steps),
    isGroup: true,
    isWide: true,
  };
}

function typed(element, value, parse) {
  const { placeholder } = element;
  Object.assign(element, { value: asTyped(value), spellcheck: false, autocomplete: "off" });
  return {
    element,
    read: () => (element.value.trim() ? parse(element.value.trim()) : undefined),
    write: (text) => (element.value = text),
    showDefault: (fallback) =>
      (element.placeholder = fallback?.length === 0 ? placeholder : asTyped(fallback ?? placeholder)),
  };
}

export function choice(offered, value, isRequired) {
  const values =
    value === undefined || value === null || offered.includes(value) ? offered : [value, ...offered];
  const blank = h("option", { value: "" }, values.length ? "Choose…" : "None stored yet");
  const options = values.map((each) =>
    h("option", { value: String(each), selected: each === value }, plain(each)),
  );
  const element = h("select", (!isRequired || !values.includes(value)) && blank, options);
  return {
    element,
    read: () => values.find((each) => String(each) === element.value),
    write: (text) => (element.value = text),
    showDefault: (fallback) => {
      if (!isRequired)
        blank.textContent =
          fallback === null || fallback === undefined ? "Left out" : `${plain(fallback)} (default)`;
    },
  };
}

function checks(offered, chosen, fallback = []) {
  const values = [...new Set([...offered, ...chosen])]; // one that is no longer stored is not dropped unseen
  const boxes = values.map((each) => h("input", { type: "checkbox", checked: chosen.includes(each) }));
  const labels = values.map((each, index) => h("label", boxes[index], plain(each)));
  const read = () => {
    const ticked = values.filter((_, index) => boxes[index].checked);
    return String(ticked) === String(fallback ?? []) ? undefined : ticked;
  };
  return {
    element: h("div.checks", values.length ? labels : h("span.note", "None stored yet")),
    read,
    isGroup: true,
    isWide: true,
  };
}

/** Radio buttons that each explain themselves. `options` are { value, text, note }. */
export function cards(options, value) {
  const name = newId();
  const radios = options.map((option) =>
    h("input", { type: "radio", name, checked: option.value === value }),
  );
  const labels = options.map(({ text, note }, index) =>
    h("label", radios[index], text, h("span.note", note)),
  );
  return {
    element: h(options.length === 3 ? "div.options.three" : "div.options", labels),
    read: () => options[radios.findIndex((radio) => radio.checked)]?.value,
    write: (chosen) => radios.forEach((radio, index) => (radio.checked = options[index].value === chosen)),
    textOf: (chosen) => `“${options.find((option) => option.value === chosen).text}”`,
    isGroup: true,
    isWide: true,
  };
}
