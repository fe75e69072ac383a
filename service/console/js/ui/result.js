// Any job's result or model's report, laid out by the shape of its values.

import { h } from "../dom.js";
import { percent, plain, power } from "../format.js";
import { label, title, withUnit } from "../labels.js";
import { datasetUrl, modelUrl } from "../links.js";
import { callout, card, facts, storedLink } from "./blocks.js";
import { fitCaveats, heldOutRows } from "./findings.js";
import { methodNotes } from "./methods.js";
import { nmseComparison, nmseCurves, suitsPlot } from "./nmse.js";
import { recordsTable } from "./table.js";
import { TRACK_PARTS } from "./tracks.js";

const MAX_LISTED = 16;
const WARNINGS = ["warnings", "notes"];
const IN_THE_FINDING = ["conditions"];
const FOLDED = ["candidates", "timings", "responsibilities", "sections", "regularisation", "without_filter"];
const QUANTITY_LISTS = ["measured", "fields", "quantities"];
const QUANTITY = /\b(delay_s|[ae]o[ad]_deg)\b/g;
const SPLITS_AND_PREDICTORS =
  "A blocked split holds out whole stretches of the route, as a new drive would be. A random split holds out " +
  "single snapshots, whose neighbours in the training data flatter every predictor. gbdt is the trees, nearest " +
  "answers as the most similar training response, and mean always answers the training mean.";
const NOTES = { rmse: SPLITS_AND_PREDICTORS, first_cluster_rmse: "The same, for the strongest cluster alone." };
const LEVELS = new Map(["rmse", "first_cluster_rmse"].map((name) => [name, ["split", "predictor"]]));

const isRecord = (value) => value?.constructor === Object;
const isRecords = (value) => Array.isArray(value) && value.length > 0 && value.every(isRecord);
const isFact = (value) => !isRecord(value) && !isRecords(value);

/** A record's simple values, as entries for `facts`. What it names is linked, unless that is among `deleted`. */
export function factEntries(record, deleted = []) {
  const isShown = ([name, value]) => isFact(value) && (value ?? "").length !== 0 && !WARNINGS.includes(name);
  return Object.entries(record)
    .filter(isShown)
    .map(([name, value]) => {
      const { text, unit } = label(name);
      if (/_share$|^outlier_threshold$/.test(name)) return [text, percent(value, 2)];
      if (name === "shape") return [text, value.map((size) => plain(size)).join(" × ")];
      if (name === "axes") return [text, value.split(",").join(", ")];
      if (QUANTITY_LISTS.includes(name) && Array.isArray(value))
        return [text, value.map((each) => withUnit(label(each))).join(", ")];
      if (name === "array") return [text, value.replace("x", " × ")];
      if (/^(mean_)?power$/.test(name) && value > 0) return [text, power(value)];
      if (["model", "start_from"].includes(name) && /@/.test(value)) return [text, storedLink(value, modelUrl, deleted)];
      if (/(^|_)dataset$|^made_from$/.test(name)) return [text, storedLink(value, datasetUrl, deleted)];
      return [
        text,
        Array.isArray(value) && value.length > MAX_LISTED
          ? `${plain(value.slice(0, MAX_LISTED), unit)}, …`
          : plain(value, unit),
      ];
    });
}

export function resultCallouts(result, model) {
  const warnings = WARNINGS.flatMap((name) => result[name] ?? []);
  return [fitCaveats(result, model), warnings.map((text) => callout("warning", text.replace(QUANTITY, title)))];
}

/**
 * The result's plots, whatever comes `afterPlots`, a card for each table, a tile for each group of values, and
 * then what is folded away. `notes` explain parts of the result, by their names.
 */
export function resultCards(result, { afterPlots, notes = {} } = {}) {
  const [plots, tables, tiles, folds] = [[], [], [], []];
  const shown = { ...result, ...(result.held_out && { held_out: heldOutRows(result) }) };
  for (const [name, value] of Object.entries(shown).filter(([name, each]) => !isFact(each) && !IN_THE_FINDING.includes(name))) {
    const [{ text, note = notes[name] ?? NOTES[name], content, isTable }, curves] = [part(name, value), nmseCurves(value)];
    if (FOLDED.includes(name))
      folds.push(h("details.card", h("summary", text), h("div.stack", note && h("p.note", note), content())));
    else if (curves) (suitsPlot(curves) ? plots : tables).push(nmseCard(name, value, curves, note, result.kept_starting_mixture));
    else (isTable ? tables : tiles).push(card(text, { note }, content()));
  }
  return [plots, afterPlots, tables, tiles.length > 0 && h("div.tiles.groups", tiles), folds];
}

function nmseCard(name, rows, curves, note, isKept) {
  const more =
    Object.keys(rows[0]).length > 3 &&
    h("details", h("summary", "All columns"), recordsTable(title(name), rows));
  return card(
    name === "held_out" ? "Held-out NMSE" : "Estimators compared",
    { note },
    nmseComparison(curves),
    methodNotes(
      rows.map((row) => row.method),
      { isSweep: name !== "held_out", isKept },
    ),
    more,
  );
}

/** How a record, or a list of records, is shown: { text, note, content(), isTable }. */
function part(name, value) {
  const { text = withUnit(label(name)), note, content, isTable } = TRACK_PARTS.get(name) ?? {};
  const records = Array.isArray(value) ? value : tableRows(value, LEVELS.get(name) ?? []);
  const plainly = () => (records ? recordsTable(text, records) : group(value));
  return { text, note, content: content ? () => content(value) : plainly, isTable: isTable ?? Boolean(records) };
}

function group(record) {
  const parts = Object.entries(record)
    .filter(([, value]) => !isFact(value))
    .map(([name, value]) => part(name, value))
    .map(({ text, content }) => [h("h3", text), content()]);
  return [facts(factEntries(record)), parts];
}

/** Records within records, such as rmse[split][predictor], as rows with a column for each of `levels`. */
function tableRows(record, [level, ...deeper]) {
  if (!level) return null;
  return Object.entries(record).flatMap(([key, part]) =>
    (tableRows(part, deeper) ?? [part]).map((row) => ({ [level]: key, ...row })),
  );
}
