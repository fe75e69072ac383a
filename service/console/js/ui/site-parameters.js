// A route's statistics in the form of TR 38.901, each in words beside the name that a simulation takes.

import { h } from "../dom.js";
import { interval, plain } from "../format.js";
import { label, title, withUnit } from "../labels.js";
import { table } from "./table.js";

const WORDS = new Map(
  Object.entries({
    line_of_sight: "Line of sight",
    k_mean_db: "Mean of K (dB)",
    k_std_db: "Standard deviation of K (dB)",
    path_loss_1m_db: "Path loss at 1 m (dB)",
    shadowing_db: "Standard deviation of SF (dB)",
    distance_m: "Correlation distances",
    clusters: "Number of clusters",
  }),
);
const SYMBOLS =
  "DS is the delay spread. ASD and ASA are the azimuth spreads of departure and arrival, and ZSD and ZSA the zenith " +
  "spreads. K is the Ricean K factor, SF is the shadow fading, and lg is the common logarithm.";

function inWords(name) {
  let parts;
  if ((parts = name.match(/^lg_(\w+)_(mean|std)$/))) {
    const statistic = parts[2] === "mean" ? "Mean" : "Standard deviation";
    return `${statistic} of lg(${parts[1].toUpperCase()} / 1${parts[1] === "ds" ? " s" : "°"})`;
  }
  if ((parts = name.match(/^cluster_(\w+)_(ns|deg)$/)))
    return withUnit({ text: `${parts[1].toUpperCase()} within a cluster`, unit: label(name).unit });
  if ((parts = name.match(/^correlation\.(\w+)-(\w+)$/))) return `Correlation of ${parts[1]} and ${parts[2]}`;
  if ((parts = name.match(/^distance_m\.(\w+)$/))) return `Correlation distance of ${parts[1]} (m)`;
  return WORDS.get(name) ?? withUnit(label(name));
}

export function siteParameters({ intervals, left_out: leftOut, ...values }) {
  const rows = Object.entries(values).flatMap(([name, value]) =>
    typeof value === "object"
      ? Object.entries(value).map(([key, each]) => [`${name}.${key}`, each, intervals[name][key]])
      : [[name, value, intervals[name]]],
  );
  const lacking = (reason) => {
    const names = Object.keys(leftOut).filter((name) => leftOut[name] === reason);
    return h("p.note", `Left out: ${names.map(inWords).join("; ")}. ${reason.replace(/\w+_\w+/g, title)}`);
  };
  return [
    table(
      "Parameters",
      [
        { text: "Parameter", cell: ([name]) => inWords(name) },
        { text: "Name in a simulation", look: ".minor", cell: ([name]) => h("code", name) },
        { text: "Value", look: ".number", cell: ([, value]) => plain(value) },
        { text: "95 % interval", look: ".number", cell: ([, , ends]) => interval(ends) },
      ],
      rows,
    ),
    h("p.note", SYMBOLS),
    [...new Set(Object.values(leftOut))].map(lacking),
  ];
}
