// Tables.

import { h } from "../dom.js";
import { number, plain, scaled } from "../format.js";
import { label } from "../labels.js";
import { scrolling } from "./blocks.js";

const MAX_ROWS = 500;
const isProse = (value) => typeof value === "string" && value.length > 50;

/** A column is { text, unit, cell(row), look }. A ".number" aligns right, and a ".minor" hides on a phone. */
export function table(name, columns, rows) {
  const head = ({ text, unit, look = "" }) =>
    h(`th${look}`, { scope: "col" }, text, unit ? h("span.unit", ` (${unit})`) : null);
  return scrolling(
    name,
    h(
      "table",
      h("thead", h("tr", columns.map(head))),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            columns.map(({ cell, look = "" }) =>
              h(`td${look}`, look.includes("number") ? cell(row) : textCell(cell(row))),
            ),
          ),
        ),
      ),
    ),
  );
}

/** Text in a table. Only one with a long word may break within words. */
export function textCell(...content) {
  const cell = h("div.cell", content);
  cell.classList.toggle("long", /\S{17}/.test(cell.textContent));
  return cell;
}

/** Records as the API gives them, one column for each of their names. */
export function recordsTable(name, records) {
  const shown = records.slice(0, MAX_ROWS);
  const columns = [...new Set(shown.flatMap(Object.keys))].map((key) => {
    const values = shown
      .map((record) => record[key])
      .filter((value) => value !== null && value !== undefined);
    const { text, unit } = label(key);
    if (!values.every((value) => typeof value === "number"))
      return { text, look: values.some(isProse) ? ".prose" : "", cell: (record) => plain(record[key], unit) };
    const style = numberStyle(values, unit);
    return { text, unit: style.unit, look: ".number", cell: (record) => style.write(record[key]) };
  });
  const cut =
    records.length > MAX_ROWS && h("p.note", `The first ${MAX_ROWS} of ${number(records.length)} rows.`);
  return [table(name, columns, shown), cut];
}

/** One prefix and one count of decimals for a whole column. */
export function numberStyle(values, baseUnit) {
  const largest = Math.max(0, ...values.map(Math.abs));
  const [factor, unit] = scaled(largest, baseUnit);
  const size = largest / factor;
  const decimals =
    factor === 1 && values.every(Number.isInteger)
      ? 0
      : unit === "dB"
        ? 2
        : size >= 0.01
          ? Math.min(Math.max(3 - Math.floor(Math.log10(size)), 0), 3)
          : undefined;
  return { unit, write: (value) => (typeof value === "number" ? number(value / factor, decimals) : "–") };
}
