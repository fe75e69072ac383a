// A trial's slot: the channel over time and frequency, the constellation, the noise and the measurements.

import { h } from "../dom.js";
import { number } from "../format.js";
import { constellationPlot } from "../plots/constellation.js";
import { extent } from "../plots/frame.js";
import { linePlot } from "../plots/lines.js";
import { heatmap, levels, phaseMap } from "../plots/pictures.js";
import { recordsTable } from "../ui/table.js";

const HEIGHT = 240;
const [ERROR_DEPTH_DB, NOISE_MARGIN_DB] = [50, 3];

/** Whether the trial knew the subcarrier spacing, without which an estimate request gives no measurements. */
export const hasAllMeasurements = ({ measurements }) => "delay_spread_s" in (measurements?.[0] ?? {});

const panel = (text, note, content) => h("section.panel", h("h3", text), content, note && h("p.note", note));

/** The first antenna's true channel, its estimate and the error. Each scale is the same for all methods. */
export function slotPictures({ truth, estimates, symbols, subcarriers }, drawn, part) {
  const axes = {
    x: { text: "Subcarrier", range: [-0.5, subcarriers - 0.5], isWhole: true },
    y: { text: "Symbol", range: [-0.5, symbols - 0.5], isWhole: true },
    height: HEIGHT,
    isSharp: true,
  };
  const gains = levels((truth ?? estimates[0]).picture.gain_db.flat());
  const show = ({ picture }) =>
    part === "gain_db"
      ? heatmap(picture.gain_db, { ...axes, text: "Gain", range: gains })
      : phaseMap(picture.phase_deg, axes);
  const errors = { ...axes, text: "Squared error", range: [gains[1] - ERROR_DEPTH_DB, gains[1]] };
  return h(
    "div.panels",
    truth && panel("True channel", null, show(truth)),
    panel(`Estimate by ${drawn.method}`, null, show(drawn)),
    truth && panel("Error of the estimate", null, heatmap(drawn.picture.error_db, errors)),
  );
}

export function slotFindings({ alphabet, noise_db: noiseDb, noise_variance: noise, measurements, estimates: [own] }) {
  return [
    noiseDb && !alphabet && h("p.note", "Choose a modulation to see the constellation of the data symbols."),
    noiseDb &&
      h(
        "div.panels",
        alphabet &&
          panel(
            "Constellation",
            [
              `The data symbols after a linear MMSE equaliser, which has the estimate by ${own.method} and rejects the interference that it found. The baselines find none, and get no constellation. Crosses mark the modulation's points.`,
              "evm_percent" in own &&
                ` The EVM, which is the RMS distance from the symbols that were sent, is ${number(own.evm_percent, 1)}\u00a0%.`,
            ],
            constellationPlot(own.constellation, alphabet),
          ),
        panel(
          "Noise and interference",
          [
            "What the default method found at one antenna, in the data's own units.",
            noise > 0 && " It is told the level of the noise that was added, and takes that as a floor.",
          ],
          noisePlot(noiseDb, noise),
        ),
      ),
    measurements &&
      panel(
        "Measurements",
        [
          "By the default method. RSRP is the mean of |ĥ|², in the data's own units, and SINR is that over the noise and interference at one antenna. ",
          hasAllMeasurements({ measurements })
            ? "The offsets are the mean delay and Doppler shift, and the spreads are their standard deviations."
            : "The offsets and spreads need the subcarrier spacing, which neither the model nor the dataset has. Give it under Geometry when you upload.",
        ],
        recordsTable("Measurements", measurements.map((row, layer) => ({ layer, ...row }))),
      ),
  ];
}

function noisePlot(foundDb, noiseVariance) {
  const x = foundDb.map((_, block) => block);
  const added = noiseVariance && { name: "noise that was added", x, y: x.map(() => 10 * Math.log10(noiseVariance)) };
  const [least, most] = extent([...foundDb, ...(added?.y ?? [])]);
  return linePlot([{ name: "found", x, y: foundDb, hasMarkers: true }, added].filter(Boolean), {
    x: { text: "Resource block", isWhole: true },
    y: { text: "Power", unit: "dB", range: [least - NOISE_MARGIN_DB, most + NOISE_MARGIN_DB] },
    height: 300,
  });
}
