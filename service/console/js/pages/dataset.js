// One dataset: what was understood of it, and pictures of it.

import { mayVisit } from "../access.js";
import { get, path, send } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, moment, number, quantity, scaled, shortId } from "../format.js";
import { label, title } from "../labels.js";
import { go, jobUrl } from "../links.js";
import { stepsFromDataset } from "../next-steps.js";
import { extent } from "../plots/frame.js";
import { histogram, linePlot } from "../plots/lines.js";
import { heatmap, scatter, spectrumPlot } from "../plots/pictures.js";
import {
  badge,
  callout,
  card,
  deferred,
  download,
  facts,
  heading,
  link,
  segments,
  storedLink,
  toast,
} from "../ui/blocks.js";
import { confirmButton } from "../ui/confirm.js";
import { delayPlot } from "../ui/delays.js";
import { namedAxes } from "../ui/listings.js";
import { pathsCard } from "../ui/paths.js";
import { factEntries } from "../ui/result.js";
import { recordsTable } from "../ui/table.js";

const PICTURES = {
  channels: channelPictures,
  slots: channelPictures,
  paths: pathPictures,
  responses: responsePictures,
  pattern: patternPicture,
};

export async function datasetPage({ name, signal }) {
  const url = path`/v1/datasets/${name}`;
  const dataset = await get(url, signal);
  const remove = confirmButton("Delete", {
    question: `Delete the dataset ${name}?`,
    consequence: "This cannot be undone. Models that were fitted on it stay.",
    look: ".small",
    act: async () => {
      await send("DELETE", `${url}?sha256=${dataset.sha256}`);
      toast(`Deleted ${name}.`);
      go("#/datasets");
    },
  });
  const actions = [
    download(dataset.kind === "paths" ? "Download CSV" : "Download .npy", `${url}/data`, ".small"),
    remove,
  ];
  return [
    heading(name, {
      up: ["Datasets", "#/datasets"],
      badges: badge(dataset.kind),
      lead: dataset.description,
      actions: await stepsFromDataset(dataset),
    }),
    leftOut(dataset),
    unassigned(dataset),
    card("What was understood", { actions }, understood(dataset)),
    account(dataset),
    dataset.snapshots === 0
      ? callout("info", "No snapshot holds a path, so there is nothing to draw or to track.")
      : [
          deferred(async () => PICTURES[dataset.kind](await get(`${url}/preview`, signal), dataset)),
          dataset.kind === "paths" && pathsCard(dataset, signal),
        ],
  ];
}

function leftOut({ dropped_zero_rows: zero, dropped_nan_rows: nan }) {
  const causes = [
    zero && `${counted(zero, "row")} of zeros`,
    nan && `${counted(nan, "row")} with NaN`,
  ].filter(Boolean);
  return causes.length > 0 && callout("warning", `Left out of the file: ${causes.join(" and ")}.`);
}

function unassigned({ name, choices, ignored_columns: ignored }) {
  const address = path`#/upload?kind=paths&assign=${name}`;
  return (
    choices &&
    mayVisit(address) &&
    callout(
      "warning",
      `Not all of the file's columns were read. Left out: ${ignored.join(", ")}. `,
      link("Assign columns", address),
      ", if you need more.",
    )
  );
}

/** How the file's columns were read, and what of it was left out. */
function account({ used_columns: used = [], left_out: parts = [] }) {
  const cards = Object.entries({ "Columns read": used, "Left out": parts })
    .filter(([, records]) => records.length)
    .map(([text, records]) => card(text, {}, recordsTable(text, records)));
  return cards.length > 1 ? h("div.pair", cards) : cards;
}

function understood(dataset) {
  const {
    name,
    kind,
    description,
    shape,
    sha256,
    job,
    deleted,
    array,
    rows,
    stored_axes: storedAxes,
    subcarrier_indices: places,
    azimuth_deg: azimuths,
    elevation_deg: elevations,
    antenna_indices: antennas,
    choices,
    ignored_columns: ignored,
    size_bytes: size,
    created_at: created,
    ...details
  } = dataset;
  return facts([
    ...namedAxes(dataset).map(([length, axis]) => [`${title(axis)}s`, number(length)]),
    ...factEntries({ array, ignored_columns: dataset.left_out ? [] : ignored, ...details }, deleted),
    ["Size", quantity(size, "B")],
    [job ? "Made" : "Uploaded", moment(created)],
    ["By the job", job && storedLink(job, jobUrl, deleted, shortId(job))],
  ]);
}

function channelPictures(
  { rows_used: rows, angular_spectrum: spectrum, power_histogram: powers, delay_profile: profile },
  dataset,
) {
  const symbol = dataset.shape.length === 4 ? "one symbol of " : "";
  const from = `${symbol}${rows < dataset.shape[0] ? "" : "all "}${counted(rows, "sample")}`;
  const panels = dataset.polarizations * dataset.terminal_antennas;
  const ofPanels = panels > 1 ? ` and their ${panels} panels` : "";
  const axes = {
    x: { text: "Mean power per entry", unit: "dB" },
    y: { text: "Samples", unit: "%" },
    height: 306,
  };
  return h(
    "div.pair",
    dataset.shape[1] > panels &&
      card(
        "Angular spectrum",
        {
          note: `Mean over ${counted(spectrum.vectors, "channel vector")}${ofPanels}. Spatial frequency is (d/\u2060λ)\u00a0sin\u00a0θ, positive towards the first row and the last column.`,
        },
        spectrumPlot(spectrum, spectrum.power_db),
      ),
    card(
      "Power of the samples",
      { note: `Over ${from}, in the data's own units.` },
      histogram(
        powers.edges_db,
        powers.share.map((share) => 100 * share),
        axes,
      ),
    ),
    profile && card("Delay profile", { note: `Mean over ${from} and all antennas.` }, delayPlot(profile)),
  );
}

function pathPictures({ rows_used: rows, paths }) {
  const column = (name) => {
    const { text, unit } = label(name);
    const [factor, shown] = scaled(extent(paths[name].map(Math.abs))[1], unit);
    return [paths[name].map((value) => value / factor), { text, unit: shown, isWhole: name === "snapshot" }];
  };
  const chooser = (text, across, names) => {
    const place = h("div");
    const show = (name) => {
      const [[xs, x], [ys, y]] = [column(across), column(name)];
      fill(place, scatter(xs, ys, paths.power_db, { x, y, height: 340 }));
    };
    show(names[0]);
    const actions =
      names.length > 1 &&
      segments(
        `${text}: vertical axis`,
        names.map((name) => [name, title(name)]),
        names[0],
        show,
      );
    return card(text, { note: `${counted(rows, "path")} drawn.`, actions }, place);
  };
  const angles = Object.keys(paths).filter((name) => name.endsWith("_deg"));
  return h(
    "div.pair",
    chooser("Along the route", "snapshot", ["delay_s", ...angles]),
    chooser("Against delay", "delay_s", angles.length ? angles : ["power_db"]),
  );
}

function patternPicture({ pattern }) {
  const lines = pattern.antenna.map((antenna, index) => ({
    x: pattern.azimuth_deg,
    y: pattern.gain_db[index],
    name: `Antenna ${antenna}`,
  }));
  const axes = { x: { text: "Azimuth", unit: "°" }, y: { text: "Gain", unit: "dB" }, height: 366, depth: 50 };
  return card("Pattern", { note: `At an elevation of ${pattern.elevation_deg}°.` }, linePlot(lines, axes));
}

function responsePictures({ rows_used: rows, responses }, { shape }) {
  const note = `${counted(rows, "snapshot")}${shape.length > 2 ? " of the first antenna" : ""}, in the data's own units.`;
  const tap = { text: "Delay", unit: "taps", isWhole: true };
  const axes = {
    x: { ...tap, range: [-0.5, shape.at(-1) - 0.5] },
    y: { text: "Snapshot", range: [-0.5, shape[0] - 0.5], isWhole: true },
  };
  return h(
    "div.pair",
    card(
      "Impulse responses",
      { note },
      heatmap(responses.power_db, { ...axes, height: 340, text: "Power", depthDb: 45 }),
    ),
    card(
      "Mean delay profile",
      { note },
      linePlot([{ x: responses.tap, y: responses.mean_power_db }], {
        x: tap,
        y: { text: "Power", unit: "dB" },
        height: 366,
        depth: 60,
      }),
    ),
  );
}
