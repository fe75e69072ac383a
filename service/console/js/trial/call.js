// The call that estimates the user's own observations, kept like the trial's request, which can be downloaded.

import { fill, h } from "../dom.js";
import { estimateCalls, requestCalls } from "../snippets.js";
import { download } from "../ui/blocks.js";
import { codeCard } from "../ui/code.js";
import { FIRST_SNR_DB } from "./inputs.js";
import { hasAllMeasurements } from "./slot.js";

const SLOT = { arrays: { y: null, pilots: null }, options: {} };
const SLOT_AXES =
  "y is the received grid, (sample, antenna, symbol, subcarrier). pilots is what each layer sent, (layer, symbol, " +
  "subcarrier), and zero where it sent no pilot. The answer's h is (sample, layer, antenna, symbol, subcarrier).";
const LISTED_AXES = "y is (sample, antenna[, symbol], subcarrier), and holds only what was observed.";

/** Its `follow(result, snrDb, urlOf)` shows a trial's request. Without arguments it shows the model's usual call. */
export function ownCallCard({ record, ref = null, meaning = "" }) {
  const takesSlots = !record || record.symbols > 1 || record.subcarriers === null;
  const [note, sample] = [h("span"), h("span.row")];
  const card = Object.assign(codeCard("Estimate your own", estimateCalls(ref, FIRST_SNR_DB), [note, meaning], sample), {
    follow: (result, snrDb = FIRST_SNR_DB, urlOf) => {
      const request = result?.request ?? (takesSlots ? SLOT : null);
      const names = Object.keys({ ...request?.arrays, ...request?.options });
      const isBare = !request || (result?.snr_refers_to === "training" && String(names) === "y,noise_variance");
      if (isBare) {
        const shape = ["samples", record.antennas, record.subcarriers].filter(Boolean).join(" × ");
        card.show(estimateCalls(ref, snrDb));
        fill(
          note,
          `y.npy holds complex observations, ${shape}. Leave out snr_db to have the noise level estimated. `,
          "The answer's header Chanest-Unexplained-Share is the share of samples that the model did not explain.",
        );
      } else {
        const include = [result && hasAllMeasurements(result) && "measurements", result?.modulation && "llr"].filter(Boolean);
        card.show(requestCalls(ref, request, include));
        fill(
          note,
          `request.npz holds these values: ${names.join(", ")}. `,
          "pilots" in request.arrays ? SLOT_AXES : LISTED_AXES,
          "noise_variance" in request.options && " Leave out noise_variance to have the noise measured.",
        );
      }
      const file = isBare ? "y.npy" : "request.npz";
      fill(sample, urlOf && download(`Download this ${file}`, urlOf(file), ".small"));
    },
  });
  card.follow();
  return card;
}
