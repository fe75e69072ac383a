// The console's own addresses.

import { path } from "./api.js";

export const datasetUrl = (name) => path`#/datasets/${name}`;
export const modelUrl = (ref) => path`#/models/${ref}`;
export const genericUrl = (dataset) => (dataset ? path`#/generic?dataset=${dataset}` : "#/generic");
export const jobUrl = (id) => path`#/jobs/${id}`;
export const newJobUrl = (kind, spec) =>
  path`#/new/${kind}` + (spec ? path`?spec=${JSON.stringify(spec)}` : "");

export function go(url) {
  location.hash = url;
}

/** Draws the present page anew. */
export function refresh() {
  dispatchEvent(new Event("hashchange"));
}
