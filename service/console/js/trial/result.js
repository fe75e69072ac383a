// What a trial found: curves and errors, and for a slot its pictures, constellation and measurements.

import { h } from "../dom.js";
import { counted, number, plain, quantity } from "../format.js";
import { label, title } from "../labels.js";
import { linePlot } from "../plots/lines.js";
import { callout } from "../ui/blocks.js";
import { table } from "../ui/table.js";
import { slotPictures, slotFindings } from "./slot.js";

const PHASES = { range: [-180, 180], ticks: [-180, -90, 0, 90, 180], isCircular: true };

/** `part` is "gain_db" or "phase_deg", and `method` is the one that is drawn. */
export function trialResult({ result, part, method }) {
  const drawn = result.estimates.find((each) => each.method === method);
  return [
    h(
      "div.split.lopsided",
      h("div.stack", curves(result, drawn, part), h("p.note", whatIsDrawn(result))),
      h("div.stack", result.truth && errorsTable(result.estimates), conditions(result), caveats(result)),
    ),
    drawn.picture && slotPictures(result, drawn, part),
    slotFindings(result),
  ];
}

function curves({ axis, truth, observation }, drawn, part) {
  const x = drawn[part].map((_, index) => index);
  const series = [
    { name: drawn.method, x, y: drawn[part] },
    truth && { name: "true channel", x, y: truth[part], colour: "var(--text)" },
    {
      name: axis === "antenna" ? "observation" : "least squares at the pilots",
      x: observation.index,
      y: observation[part],
      colour: "var(--series-1)",
      hasLine: false,
      hasMarkers: true,
    },
  ];
  const look = part === "gain_db" ? { y: label(part), depth: 40 } : { y: { ...label(part), ...PHASES } };
  return linePlot(series.filter(Boolean), { x: { text: title(axis), isWhole: true }, ...look });
}

/** Which part of the stored channel is drawn, and which part the errors cover. */
function whatIsDrawn({ axis, symbol, symbols, subcarrier, subcarriers, layer, layers, truth }) {
  if (axis === "antenna") {
    const only = `The model is narrowband, so the plot and the NMSEs are of subcarrier ${subcarrier} alone, in the first symbol that is not empty.`;
    return subcarrier === undefined ? "The plot shows every antenna." : only;
  }
  const whose = layers > 1 ? ` of layer ${layer}` : "";
  const when = axis === "subcarrier" && symbols > 1 ? ` in symbol ${symbol}` : "";
  const covered = [layers > 1 && counted(layers, "layer"), symbols > 1 && counted(symbols, "symbol")];
  const errors = ` The NMSEs cover every antenna on ${[...covered, counted(subcarriers, "subcarrier")].filter(Boolean).join(" × ")}.`;
  return `The plot shows antenna 0${whose}${when}.${truth ? errors : ""}`;
}

function errorsTable(estimates) {
  const best = Math.min(...estimates.map((each) => each.nmse_db)).toFixed(2);
  const cell = ({ nmse_db: value }) => h(value.toFixed(2) === best ? "strong.best" : "span", number(value, 2));
  const method = { text: "Method", cell: (each) => each.method };
  return table("Error on this channel", [method, { ...label("nmse_db"), look: ".number", cell }], estimates);
}

function conditions({ axis, pilots, truth, snr_refers_to: reference, channel_snr_db: snrDb }) {
  if (!truth)
    return h("p.note", "This slot was received, so its true channel is unknown, and no error can be measured.");
  return h(
    "p.note",
    axis !== "antenna" && `Pilots: ${pilots}. `,
    reference === "training"
      ? `The SNR refers to the training data's mean power. This channel's own is ${quantity(snrDb, "dB")}.`
      : "The SNR refers to this channel's own mean power.",
  );
}

function caveats({ unexplained_share: unexplained, is_training_data: isTraining, empty_symbols: empty, truth }) {
  return [
    empty?.length > 0 &&
      `The stored channel is empty in symbol${empty.length > 1 ? "s" : ""} ${plain(empty)}, which the errors leave out.`,
    unexplained > 0 &&
      "The model did not explain this channel, so its own estimate fell back toward least squares. If that is so for many rows, the model does not suit this dataset.",
    truth && isTraining && "The model was fitted on this dataset, which flatters it.",
  ]
    .filter(Boolean)
    .map((text) => callout("warning", text));
}
