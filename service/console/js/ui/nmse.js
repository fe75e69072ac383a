// Rows of NMSE against SNR, as curves and as a table with one line for each estimator.

import { fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import { label } from "../labels.js";
import { linePlot } from "../plots/lines.js";
import { segments } from "./blocks.js";
import { numberStyle, table } from "./table.js";

// What can be shown for each estimator and SNR, and which end of it is best.
const MEASURES = { nmse_db: Math.min, spectral_efficiency: Math.max };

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

export function nmsePlot(curves, height) {
  const series = [...curves].map(([name, rows]) => {
    const x = [...rows.keys()].sort((a, b) => a - b);
    return { name, x, y: x.map((snrDb) => rows.get(snrDb).nmse_db), hasMarkers: true };
  });
  return linePlot(series, { x: { text: "SNR", unit: "dB" }, y: { text: "NMSE", unit: "dB" }, height });
}

export function nmseTable(curves) {
  const rows = [...curves.values()].flatMap((bySnr) => [...bySnr.values()]);
  const snrsDb = [...new Set(rows.map((row) => row.snr_db))].sort((a, b) => a - b);
  const measures = Object.keys(MEASURES).filter((measure) => measure in rows[0]);
  const [caption, place] = [h("p.note"), h("div")];
  const show = (measure) => {
    const { text, unit } = label(measure);
    const style = numberStyle(
      rows.map((row) => row[measure]),
      unit,
    );
    const columns = snrsDb.map((snrDb) => {
      const best = style.write(
        MEASURES[measure](...rows.filter((row) => row.snr_db === snrDb).map((row) => row[measure])),
      );
      const cell = ([, bySnr]) => {
        const value = style.write(bySnr.get(snrDb)?.[measure]);
        return value === best && curves.size > 1 ? h("strong.best", value) : value;
      };
      return { text: `${number(snrDb)}\u00a0dB`, look: ".number", cell };
    });
    fill(caption, `${text} in ${unit} at each SNR. The best is in bold.`);
    fill(place, table(text, [{ text: "Estimator", cell: ([name]) => name }, ...columns], [...curves]));
  };
  show("nmse_db");
  const choice =
    measures.length > 1 &&
    segments(
      "Measure",
      measures.map((name) => [name, label(name).text]),
      "nmse_db",
      show,
    );
  return h("div.stack", h("div.row", choice, caption), place);
}
