// The parts of a track job's result whose names alone would not explain them.

import { h } from "../dom.js";
import { interval, number, plain } from "../format.js";
import { facts } from "./blocks.js";
import { siteParameters } from "./site-parameters.js";
import { table } from "./table.js";

const POWERS = ["", " n", " n²", " n³"];

/** By the part's name: { text, note, content(value), isTable }. */
export const TRACK_PARTS = new Map([
  ["births", counts("Births", "A birth is a track's first snapshot.")],
  ["deaths", counts("Deaths", "A death follows a track's last snapshot.")],
  ["lifetime_snapshots", lifetimes("snapshots")],
  ["lifetime_m", lifetimes("m")],
  [
    "mcd_scales",
    { note: "The differences that count alike in the distance (MCD) by which paths are clustered." },
  ],
  ["spreads", { note: "Percentiles of the RMS spreads: within one cluster, and over a whole snapshot." }],
  [
    "parameters",
    { note: "In the form of TR 38.901, as a simulation takes them.", content: siteParameters, isTable: true },
  ],
  ["scores", { note: "Against the true clusters that the paths name." }],
  ["routes", { text: "The other routes", note: "Their median lifetimes allow for censored tracks." }],
  ["without_filter", { text: "Without the Kalman filter" }],
]);

function counts(text, note) {
  const content = ({ mean, snapshots, polynomial, per_m: perMetre, per_m_ci: perMetreCi }) => [
    facts([
      ["Mean per snapshot", number(mean)],
      ["Per metre (95 % interval)", perMetreCi && `${number(perMetre)} (${interval(perMetreCi)})`],
      [`Fitted share of snapshots with n ${text.toLowerCase()}`, polynomial && formula(polynomial)],
    ]),
    table(
      text,
      [
        { text: `${text} in a snapshot`, cell: ([count]) => number(count) },
        { text: "Snapshots", look: ".number", cell: ([, seen]) => number(seen) },
      ],
      [...snapshots.entries()].filter(([, seen]) => seen > 0),
    ),
  ];
  return { text, note, content };
}

function formula(coefficients) {
  return coefficients
    .map(
      (value, power) =>
        `${value < 0 ? "−" : "+"} ${number(Math.abs(value))}${POWERS[power] ?? ` n^${power}`}`,
    )
    .join(" ")
    .replace(/^\+ /, "");
}

function lifetimes(unit) {
  const content = ({ median, mean, log_normal: fitted, ...law }) => [
    table(
      `Lifetimes in ${unit}`,
      [
        { text: "Lifetime", cell: ([text]) => text },
        { text: "Value", unit, look: ".number", cell: ([, value]) => plain(value) },
        { text: "95 % interval", look: ".number", cell: ([, , ends]) => interval(ends) },
      ],
      [
        [
          "Median, allowing for censoring (Kaplan–Meier)",
          law.kaplan_meier_median,
          law.kaplan_meier_median_ci,
        ],
        ["Median of the log-normal fit", fitted?.median, fitted?.median_ci],
        ["Median as seen", median],
        ["Mean as seen", mean],
      ].filter(([, value]) => value !== undefined),
    ),
    h(
      "p.note",
      fitted && `In the fit, ln(lifetime) has μ = ${number(fitted.mu)} and σ = ${number(fitted.sigma)}. `,
      !fitted && "These tracks support no log-normal fit. ",
      law.kaplan_meier_median === null &&
        "Too few end within the route for a median that allows for censoring.",
    ),
  ];
  const note =
    "A track that reaches an end of the route is censored: it lived longer than was seen. So the values as seen are too short.";
  return { text: `Lifetimes (${unit})`, note, content };
}
