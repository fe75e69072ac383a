// Tables of datasets, models and jobs.

import { fill, h } from "../dom.js";
import { counted, duration, moment, number, percent, quantity, shortId } from "../format.js";
import { kindTitle } from "../kinds.js";
import { title } from "../labels.js";
import { datasetUrl, jobUrl, modelUrl } from "../links.js";
import { badge, link, storedLink } from "./blocks.js";
import { heldOutRows, isFromSlots } from "./findings.js";
import { table, textCell } from "./table.js";

const AXES = {
  channels: ["sample", "antenna", "subcarrier"],
  paths: ["row"],
  pattern: ["antenna", "elevation", "azimuth", "polarisation"],
  responses: ["snapshot", "antenna", "tap"],
};
const created = { text: "Created", look: ".minor", cell: (item) => moment(item.created_at) };
const description = {
  text: "Description",
  look: ".minor",
  cell: (item) => h("span.clipped", item.description),
};

export const isActive = (job) => job.state === "queued" || job.state === "running";
export const aliasBadges = (model) => model.aliases.map((alias) => badge(alias, "alias"));

/** A job's state and, for a check that ran to its end, what it found. */
export function stateBadges({ state, result }) {
  const tone = { match: "succeeded", mismatch: "failed" }[result?.verdict] ?? "queued";
  return result?.verdict
    ? [badge("done"), badge(result.verdict.replaceAll("-", " "), tone)]
    : badge(state, state);
}

/** [size, axis] for each of the dataset's axes. */
export function namedAxes({ kind, shape, stored_axes: storedAxes }) {
  const usual = kind === "responses" && shape.length === 2 ? ["snapshot", "tap"] : AXES[kind];
  const names = storedAxes?.split(",") ?? usual;
  return shape.map((size, index) => [size, names[index]]);
}

export function datasetsTable(datasets, { isBrief } = {}) {
  return table(
    "Datasets",
    [
      { text: "Name", cell: ({ name }) => link(name, datasetUrl(name)) },
      { text: "Holds", cell: ({ kind }) => (kind === "slots" ? "received slots" : kind) },
      {
        text: "Shape",
        cell: ({ shape }) =>
          shape.length > 1 ? shape.map((size) => number(size)).join(" × ") : counted(shape[0], "row"),
      },
      ...(isBrief
        ? []
        : [
            { text: "Array", look: ".minor", cell: ({ array }) => array?.replace("x", " × ") ?? "–" },
            { text: "Size", look: ".number.minor", cell: (dataset) => quantity(dataset.size_bytes, "B") },
            description,
            created,
          ]),
    ],
    datasets,
  );
}

/** The model's own method on the channels held out of its dataset, which is named since they differ. */
export function heldOutColumn(snrDb) {
  const cell = ({ report, methods, symbols, dataset, deleted }) => {
    if (!dataset) return ["–", textCell(h("span.note", "uploaded"))];
    if (isFromSlots(report)) {
      const gain = ["gained ", quantity(report.gain_db, "dB"), " on ", storedLink(dataset, datasetUrl, deleted)];
      return ["–", textCell(h("span.note", gain))];
    }
    const row = heldOutRows(report).find((each) => each.snr_db === snrDb && each.method === methods[0]);
    const limits = [
      symbols > 1 && ", single symbols",
      report.noise_variance && ", noisy data",
      report.converged === false && ", not converged",
    ];
    const on = h("span.note", row ? "on " : "fitted on ", storedLink(dataset, datasetUrl, deleted), limits);
    return [row ? number(row.nmse_db, 2) : "–", textCell(on)];
  };
  return { text: `Held-out NMSE at ${snrDb} dB SNR`, unit: "dB", look: ".number", cell };
}

export function modelSummary({ kind, covariance, components }) {
  return [title(kind), covariance, components && counted(components, "component")].filter(Boolean).join(", ");
}

export function modelsTable(models, { isBrief } = {}) {
  return table(
    "Models",
    [
      {
        text: "Newest version",
        cell: (model) => [
          h("div.row", link(model.ref, modelUrl(model.ref)), aliasBadges(model)),
          Object.entries(model.other_aliases).map(([alias, version]) =>
            h(
              "div.row.note.unbroken",
              badge(alias, "alias"),
              link(`is version ${version}`, modelUrl(`${model.name}@${alias}`)),
            ),
          ),
        ],
      },
      {
        text: "Estimator",
        look: ".minor",
        cell: (model) => (isBrief ? title(model.kind) : modelSummary(model)),
      },
      heldOutColumn(10),
      ...(isBrief ? [] : [description, created]),
    ],
    models,
  );
}

export function jobSubject({ spec }) {
  if (spec.name) return [...new Set([spec.dataset ?? spec.preset, spec.name])].filter(Boolean).join(" → ");
  const models = new Set([spec.model, ...(spec.estimators ?? []).map((each) => each.model)].filter(Boolean));
  return [[...models].join(", "), spec.dataset].filter(Boolean).join(" on ");
}

export function jobDuration({ started_at: start, finished_at: end }) {
  return start && end ? duration((new Date(end) - new Date(start)) / 1000) : undefined;
}

/** Its `update(jobs)` keeps the links in place while it can, so that neither focus nor a click is lost. */
export function jobsTable(jobs, subject = jobSubject) {
  const place = h("div");
  let shown, statuses;
  const update = (now) => {
    const states = now.map((job) => job.id + job.state).join();
    if (states !== shown) {
      const focused = place.contains(document.activeElement) && document.activeElement.href;
      [shown, statuses] = [states, new Map(now.map((job) => [job.id, h("div.row")]))];
      fill(
        place,
        table(
          "Jobs",
          [
            {
              text: "Job",
              cell: (job) => [
                link(kindTitle(job.kind), jobUrl(job.id)),
                " ",
                h("code.unit", shortId(job.id)),
                h("div.note.if-narrow", subject(job)),
              ],
            },
            { text: "On", look: ".minor", cell: subject },
            { text: "State", cell: (job) => statuses.get(job.id) },
            { text: "Took", look: ".number.minor", cell: (job) => jobDuration(job) ?? "–" },
            created,
          ],
          now,
        ),
      );
      [...place.querySelectorAll("a")].find((each) => each.href === focused)?.focus();
    }
    for (const { id, state, progress, result } of now) {
      const meter = state === "running" && [
        h("progress", { value: progress, "aria-label": "Progress" }),
        h("span.note", percent(progress)),
      ];
      fill(statuses.get(id), stateBadges({ state, result }), meter);
    }
  };
  update(jobs);
  return Object.assign(place, { update });
}
