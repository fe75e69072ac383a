// Any job's result or model's report, laid out by the shape of its values.

import { h } from "../dom.js";
import { plain, power } from "../format.js";
import { label, title } from "../labels.js";
import { datasetUrl, modelUrl } from "../links.js";
import { badge, callout, card, facts, link } from "./blocks.js";
import { nmseCurves, nmsePlot, nmseTable } from "./nmse.js";
import { recordsTable } from "./table.js";

const MAX_LISTED = 16;
const MAX_OPEN_ROWS = 24;
const WARNINGS = ["warnings", "notes"];
const FOLDED = ["candidates", "timings", "responsibilities", "sections", "regularisation"];

const isRecord = (value) => value?.constructor === Object;
const isRecords = (value) => Array.isArray(value) && value.length > 0 && value.every(isRecord);
const isFact = (value) => !isRecord(value) && !isRecords(value);

/** A record's simple values, as entries for `facts`. */
export function factEntries(record) {
  const isShown = ([name, value]) => isFact(value) && (value ?? "").length !== 0 && !WARNINGS.includes(name);
  return Object.entries(record).filter(isShown).map(([name, value]) => {
    const { text, unit } = label(name);
    if (name === "verdict") return [text, badge(value, value === "match" ? "succeeded" : "failed")];
    if (name === "shape") return [text, value.map((size) => plain(size)).join(" × ")];
    if (name === "array") return [text, value.replace("x", " × ")];
    if (/^(mean_)?power$/.test(name) && value > 0) return [text, power(value)];
    if (name === "model" && /@/.test(value)) return [text, link(value, modelUrl(value))];
    if (/(^|_)dataset$/.test(name)) return [text, link(value, datasetUrl(value))];
    return [text, Array.isArray(value) && value.length > MAX_LISTED ? `${plain(value.slice(0, MAX_LISTED), unit)}, …` : plain(value, unit)];
  });
}

export function resultCallouts(result) {
  return WARNINGS.flatMap((name) => result[name] ?? []).map((text) => callout("warning", text));
}

/** A card for each of the result's tables and groups of values. */
export function resultCards(result, { withPlots = true } = {}) {
  const cards = Object.entries(result).filter(([, value]) => !isFact(value)).map(([name, value]) => {
    const curves = !FOLDED.includes(name) && nmseCurves(value);
    if (curves) return nmseCard(name, value, curves, withPlots);
    const isFolded = FOLDED.includes(name) || value.length > MAX_OPEN_ROWS;
    return isFolded ? h("details.card", h("summary", title(name)), group(name, value)) : card(title(name), {}, group(name, value));
  });
  return cards.sort((a, b) => a.matches("details") - b.matches("details"));
}

function nmseCard(name, rows, curves, withPlot) {
  const [text, note] = name === "held_out"
    ? ["Held-out NMSE", "On channels of the dataset that were kept out of the fit, with the same noise for every method."]
    : ["Estimators compared"];
  const more = Object.keys(rows[0]).length > 3 && h("details", h("summary", "All columns"), recordsTable(title(name), rows));
  return card(text, { note }, withPlot ? h("div.pair", nmsePlot(curves), nmseTable(curves)) : nmseTable(curves), more);
}

function group(name, value) {
  if (Array.isArray(value)) return recordsTable(title(name), value);
  const records = flattened(value);
  if (records) return recordsTable(title(name), records);
  const parts = Object.entries(value).filter(([, part]) => !isFact(part));
  return [facts(factEntries(value)), parts.map(([key, part]) => [h("h3", title(key)), group(key, part)])];
}

/** Records within records that all have the same names, such as rmse[split][predictor], as a table's rows. */
function flattened(record, column = " ") {
  const parts = Object.entries(record);
  const names = (part) => Object.keys(part).join();
  if (!parts.length || !parts.every(([, part]) => isRecord(part) && names(part) === names(parts[0][1]))) return null;
  const rows = parts.map(([key, part]) => {
    const inner = Object.values(part).every(isFact) ? [part] : flattened(part, `${column} `);
    return inner?.map((row) => ({ [column]: key, ...row }));
  });
  return rows.every(Boolean) ? rows.flat() : null;
}
