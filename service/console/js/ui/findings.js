// What a job's result comes to, in a sentence or two, and what a reader of it must know.

import { counted, interval, number, percent, quantity } from "../format.js";
import { title } from "../labels.js";
import { newJobUrl } from "../links.js";
import { callout, link } from "./blocks.js";

const USUAL_SNR_DB = 10;
const FEW_HELD_OUT = 10;
const NEARLY_AS_GOOD_DB = 0.1;
const FINDINGS = new Map(
  Object.entries({
    fit,
    sweep,
    study,
    mismatch,
    track,
    simulate: madeChannels,
    "path-channels": madeChannels,
    "extract-paths": extraction,
    "fit-gbdt": trees,
  }),
);

const decibels = (value) => `${number(value, 1)}\u00a0dB`;
const say = (...content) => callout("info", content);

/** `model` is the one that the job made, while it is stored. */
export const findings = (job, model) => FINDINGS.get(job.kind)?.(job.result, { ...job, model });

/** Whether a fit's report is of received slots. */
export const isFromSlots = (report) => "gain_db" in report;

/** What a fit's counts and held-out NMSE are of. Of channels, its report alone does not tell. */
export function sampleOf(report, model) {
  if (isFromSlots(report)) return "slot";
  return !model ? "sample" : model.symbols > 1 ? "single symbol" : "channel";
}

/** A model's rows of NMSE. If no channel could be kept out of the fit, any that it has mean nothing. */
export const heldOutRows = (report) => (report.held_out_samples === 0 ? [] : (report.held_out ?? []));

/** What limits a fitted model, or the figures of its report. */
export function fitCaveats(report, model) {
  const {
    held_out_samples: heldOut,
    converged,
    stopped_by: cause,
    iterations,
    noise_variance: noise,
  } = report;
  return [
    heldOut === 0 &&
      `The dataset has one distinct ${isFromSlots(report) ? "slot" : "channel"}, so none could be kept out of the fit, and the model's error is unknown. Fit it on more.`,
    heldOut > 0 &&
      heldOut < FEW_HELD_OUT &&
      `Only ${counted(heldOut, sampleOf(report, model))} could be kept out of the fit, so its held-out NMSE is rough.`,
    report.kept_starting_mixture &&
      "The fit kept the mixture that it started from, since no other was clearly better on held-out slots. It learned only which speeds are common. More slots may help.",
    converged === false &&
      (cause === "objective fell"
        ? `The fit did not converge: EM stopped after ${counted(iterations, "iteration")}, when its objective fell. Fewer components may do better.`
        : `The fit did not converge within ${counted(iterations, "iteration")}. Raising Max iterations may give a better model.`),
    noise &&
      !isFromSlots(report) &&
      `The model was trained on noisy data, with σ² = ${number(noise)}. Without the true channels its held-out NMSE is itself an estimate, which is too good if that σ² is too high.`,
  ]
    .filter(Boolean)
    .map((text) => callout("warning", text));
}

/** The rows at the SNR nearest to the usual one, and that SNR as text. */
function atUsualSnr(rows) {
  const gap = (row) => Math.abs(row.snr_db - USUAL_SNR_DB);
  const { snr_db: snrDb } = rows.reduce((best, row) => (gap(row) < gap(best) ? row : best));
  return [rows.filter((row) => row.snr_db === snrDb), `At ${number(snrDb)}\u00a0dB SNR`];
}

const bestFirst = (rows) => [...rows].sort((a, b) => a.nmse_db - b.nmse_db);

function compared(ownDb, otherDb) {
  const gapDb = otherDb - ownDb;
  return Math.abs(gapDb) < 0.05
    ? "the same as"
    : `${decibels(Math.abs(gapDb))} ${gapDb > 0 ? "better" : "worse"} than`;
}

function fit(report, { model }) {
  if (!heldOutRows(report).length) return null;
  if (isFromSlots(report)) {
    const start = report.start_from ?? "the generic model";
    return say(`On the pilots of held-out slots, the model's NMSE is ${compared(0, report.gain_db)} that of ${start}, from which it started.`);
  }
  const [[own, ...others], at] = atUsualSnr(report.held_out);
  const [rival] = bestFirst(others);
  const lacksJoint = model?.methods.includes("joint-lmmse") && !others.some((row) => row.method === "joint-lmmse");
  return say(
    `${at}, the model's NMSE on held-out ${sampleOf(report, model)}s is ${report.noise_variance ? "estimated at " : ""}${decibels(own.nmse_db)}: `,
    `${compared(own.nmse_db, rival.nmse_db)} ${rival.method}, the best of the ${counted(others.length, "baseline")} that the fit measured.`,
    lacksJoint && " It did not measure joint-lmmse, which may be better. A sweep does.",
  );
}

function sweep({ rows, samples, conditions }) {
  const [level, at] = atUsualSnr(rows);
  const [best, next] = bestFirst(level);
  return say(
    `${at}, ${best.label} has an NMSE of ${decibels(best.nmse_db)} on ${counted(samples, "test channel")}`,
    next ? `: ${compared(best.nmse_db, next.nmse_db)} the next best, ${next.label}.` : ".",
    Object.entries(conditions ?? {}).map(([name, words]) => ` ${title(name)}: ${words}.`),
  );
}

function study({ rows }) {
  const [level, at] = atUsualSnr(rows);
  const [best] = bestFirst(level);
  const [smallest] = level
    .filter((row) => row.nmse_db <= best.nmse_db + NEARLY_AS_GOOD_DB)
    .sort((a, b) => a.components - b.components || a.training_size - b.training_size);
  const design = (row) =>
    `K = ${row.components} with ${row.covariance} covariances and ${counted(row.training_size, "sample")}`;
  const unfinished = level.filter((row) => row.converged === false).length;
  return [
    say(
      `${at}, the best fit is ${design(best)}, at an NMSE of ${decibels(best.nmse_db)}.`,
      smallest !== best && ` ${design(smallest)} comes within ${NEARLY_AS_GOOD_DB}\u00a0dB of it.`,
    ),
    unfinished > 0 &&
      callout(
        "warning",
        `Of the ${counted(level.length, "fit")}, ${unfinished} did not converge. Raise Max iterations.`,
      ),
  ];
}

function mismatch(
  { verdict, model, samples, snr_db: snrDb, nmse_db: ownDb, held_out_nmse_db: siteDb },
  { spec: { dataset, ...spec }, deleted },
) {
  const cost =
    ownDb === null
      ? "The data are noisy, so the model's error on them cannot be measured."
      : `At ${number(snrDb, 0)}\u00a0dB SNR its NMSE on them is ${decibels(ownDb)}` +
        (siteDb === null ? "." : `: ${compared(ownDb, siteDb)} on its own held-out channels.`);
  if (verdict === "match")
    return callout(
      "success",
      `Match: the channels of ${dataset} look like the site that ${model} learned. ${cost}`,
    );
  if (verdict !== "mismatch")
    return callout(
      "warning",
      `No verdict: ${counted(samples, "sample")}, beside those that ${model} held out, are too few to tell. Check more channels, or fit on more. ${cost}`,
    );
  const refit = { dataset, name: model.split("@")[0], noise_variance: spec.noise_variance ?? undefined };
  return callout(
    "danger",
    `Mismatch: the channels of ${dataset} do not look like the site that ${model} learned. ${cost} `,
    "Check their units and antenna order. If the site has changed, ",
    deleted.includes(dataset)
      ? "fit a new version"
      : link(`fit a new version on ${dataset}`, newJobUrl("fit", refit)),
    ".",
  );
}

function track({ tracks, snapshots, censored_tracks: censored, clusters_per_snapshot: clusters, ...result }) {
  const [law, unit] = result.lifetime_m ? [result.lifetime_m, "m"] : [result.lifetime_snapshots, "snapshots"];
  const within = law.kaplan_meier_median_ci
    ? ` (95 % interval: ${interval(law.kaplan_meier_median_ci)})`
    : "";
  return say(
    `The route has ${counted(tracks, "track")} in ${counted(snapshots, "snapshot")}, with ${number(clusters, 1)} clusters at a time. `,
    law.kaplan_meier_median === undefined
      ? `The median lifetime as seen is ${quantity(law.median, unit)}.` // a result of version 0.1
      : law.kaplan_meier_median
        ? `The median lifetime is ${quantity(law.kaplan_meier_median, unit)}${within}.`
        : `They give no median lifetime: ${number(tracks - censored)} of them are seen from birth to death. A longer route may give one.`,
  );
}

function madeChannels({ dataset, shape: [count, ...sizes] }) {
  const axes = sizes.length === 3 ? ["antenna", "symbol", "subcarrier"] : ["antenna", "subcarrier"];
  return say(
    `Made ${dataset}: ${counted(count, "channel")} of ${sizes.map((size, axis) => counted(size, axes[axis])).join(" × ")}.`,
  );
}

function extraction({ paths, snapshots, explained_share: mean, least_explained_share: least }) {
  if (!paths) return say(`Found no path in ${counted(snapshots, "snapshot")}.`);
  return say(
    `Found ${counted(paths, "path")} in ${counted(snapshots, "snapshot")}. `,
    `They explain ${percent(mean, 1)} of a snapshot's power on average, and ${percent(least, 1)} at the least.`,
  );
}

function trees({ rmse: { blocked } }) {
  const delay = (predictor) => quantity(blocked[predictor].delay_s, "s");
  return say(
    `On stretches of the route that they did not see, the trees predict a cluster's delay with an RMS error of ${delay("gbdt")}. `,
    `Always answering the training mean gives ${delay("mean")}.`,
  );
}
