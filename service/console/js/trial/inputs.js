// The fields of a trial. Those of the pilots, the data and the interference are a sweep's own.

import { h } from "../dom.js";
import { quantity } from "../format.js";
import { choice, controlFor } from "../forms/controls.js";
import { field, grid, readFields } from "../forms/fields.js";
import { usualPilots } from "../next-steps.js";

export const FIRST_SNR_DB = 10;
const [DMRS, LISTS] = ["NR's DMRS", "Chosen symbols and subcarriers"];
const HINTS = {
  dmrs: "Each port is one layer. The first has the row's channel, and the others have those of the next rows.",
  modulation: "Of the data, which the default method then uses too.",
  interference: "A neighbour's terminal, of which no method is told.",
  observed_symbols: "Those with pilots, counted from 0, such as 2, 11. Left empty: all.",
  observed_subcarriers: "Those with pilots, counted from 0, such as 0:4:47. Left empty: all.",
};

/**
 * { element, fields, dataset(), read() }, where `read` gives the trial's query or throws a refusal. `schemas` are
 * those of a sweep's fields, and `first` is the name of the dataset to start with.
 */
export function trialInputs(datasets, first, isWideband, schemas) {
  const names = datasets.map((each) => each.name);
  const chooser = choice(names, first, true);
  const row = h("input", { type: "number", min: 0, value: 0 });
  const snr = h("input", { type: "range", min: -20, max: 40, value: FIRST_SNR_DB });
  const layout = choice([DMRS, LISTS], DMRS, true);
  const ofSweep = (name) => {
    const control = controlFor(schemas[name], { isRequired: name === "dmrs" });
    control.showDefault?.();
    return field(name, control, { hint: HINTS[name] });
  };
  const fields = [
    field("dataset", chooser),
    field("row", { element: row, read: () => row.value || 0 }),
    field("snr_db", { element: snr, read: () => snr.valueAsNumber }),
    field("pilots", { element: layout.element, read: () => undefined }),
    ...["observed_symbols", "observed_subcarriers", "modulation", "dmrs", "interference"].map(ofSweep),
  ];
  const named = (name) => fields.find((each) => each.name === name);
  const snrText = h("output");
  named("snr_db").element.querySelector("code").replaceWith(snrText);

  const dataset = () => datasets[names.indexOf(chooser.read())];
  const follow = () => {
    const { kind, shape } = dataset();
    const isMade = kind === "channels";
    const [hasBand, hasSymbols] = [2, 3].map((axes) => isMade && isWideband && shape.length > axes);
    const takesDmrs = hasSymbols && Boolean(usualPilots(shape[2], shape[3]));
    const hasDmrs = takesDmrs && layout.read() === DMRS;
    const shown = {
      snr_db: isMade,
      pilots: takesDmrs,
      observed_symbols: hasSymbols && !hasDmrs,
      observed_subcarriers: hasBand && !hasDmrs,
      modulation: hasDmrs || !isMade,
      dmrs: hasDmrs,
      interference: hasDmrs,
    };
    for (const [name, isShown] of Object.entries(shown)) named(name).element.hidden = !isShown;
    if (hasDmrs) named("dmrs").control.showDefault(usualPilots(shape[2], shape[3]));
    row.max = shape[0] - 1;
    snrText.textContent = quantity(snr.valueAsNumber, "dB");
  };
  follow();
  const read = () => {
    const values = readFields(fields);
    const [, , symbols, subcarriers] = dataset().shape;
    return values.dmrs ? { ...values, dmrs: { ...usualPilots(symbols, subcarriers), ...values.dmrs } } : values;
  };
  return { element: h("div.trial-fields", { oninput: follow }, grid(fields)), fields, dataset, read };
}
