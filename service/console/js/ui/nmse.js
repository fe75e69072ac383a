// Rows of NMSE against SNR, as curves and as a table with one line for each estimator.

import { fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import { label } from "../labels.js";
import { linePlot } from "../plots/lines.js";
import { segments } from "./blocks.js";
import { numberStyle, table } from "./table.js";

// What can be shown for each estimator and SNR, and which end of it is best.
const MEASURES = { nmse_db: Math.min, spectral_efficiency: Math.max, bit_information: Math.max };
const MAX_CURVES = 12;

/** The rows by estimator and then SNR, or null if they are not such a grid. */
export function nmseCurves(rows) {
  if (
    !Array.isArray(rows) ||
    !rows.length ||
    !rows.every((row) => typeof row?.snr_db === "number" && "nmse_db" in row)
  )
    return null;
  const curves = new Map();
  for (const row of rows) {
    const name = estimatorName(row);
    if (!curves.has(name)) curves.set(name, new Map());
    if (curves.get(name).has(row.snr_db)) return null;
    curves.get(name).set(row.snr_db, row);
  }
  return curves;
}

function estimatorName({ label: given, model, method, covariance, components, training_size: samples }) {
  const size = [components && `K = ${components}`, samples && counted(samples, "sample")];
  return given ?? [model, method, covariance, ...size].filter(Boolean).join(" · ");
}

const rowsOf = (curves) => [...curves.values()].flatMap((bySnr) => [...bySnr.values()]);
const snrsOf = (rows) => [...new Set(rows.map((row) => row.snr_db))].sort((a, b) => a - b);

export const suitsPlot = (curves) => curves.size <= MAX_CURVES && snrsOf(rowsOf(curves)).length > 1;

/** A table beside any plot, of the measure that the user chooses. */
export function nmseComparison(curves) {
  const place = h("div.comparison");
  const show = (measure) =>
    fill(place, suitsPlot(curves) && measurePlot(curves, measure), measureTable(curves, measure));
  show("nmse_db");
  const choices = Object.keys(MEASURES)
    .filter((measure) => measure in rowsOf(curves)[0])
    .map((measure) => [measure, label(measure).text]);
  return [choices.length > 1 && h("div", segments("Measure", choices, "nmse_db", show)), place];
}

export function measurePlot(curves, measure, height) {
  const series = [...curves].map(([name, bySnr]) => {
    const x = snrsOf([...bySnr.values()]);
    return { name, x, y: x.map((snrDb) => bySnr.get(snrDb)[measure]), hasMarkers: true };
  });
  return linePlot(series, { x: label("snr_db"), y: label(measure), height });
}

function measureTable(curves, measure) {
  const [rows, { text, unit }] = [rowsOf(curves), label(measure)];
  const valuesOf = (some) => some.map((row) => row[measure]);
  const style = numberStyle(valuesOf(rows), unit);
  const columns = snrsOf(rows).map((snrDb) => {
    const best = style.write(MEASURES[measure](...valuesOf(rows.filter((row) => row.snr_db === snrDb))));
    const cell = ([, bySnr]) => {
      const value = style.write(bySnr.get(snrDb)?.[measure]);
      return value === best && curves.size > 1 ? h("strong.best", value) : value;
    };
    return { text: `${number(snrDb)}\u00a0dB`, look: ".number", cell };
  });
  return h(
    "div.stack",
    h("p.note", `${text} in ${unit} at each SNR. The best is in bold.`),
    table(text, [{ text: "Estimator", cell: ([name]) => name }, ...columns], [...curves]),
  );
}
