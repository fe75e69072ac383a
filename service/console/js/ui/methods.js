// What each method of estimating does, in one sentence.

import { h } from "../dom.js";

const STOPPED_OMP = "Orthogonal matching pursuit: a few plane waves, added until only noise is left.";
const METHODS = new Map(
  Object.entries({
    gmm: "The learned Gaussian mixture, adapted to each observation's gain, timing and unexplained power.",
    "plain-gmm": "The paper's formula on the same mixture. It assumes the training data's gain and site.",
    "subband-gmm": "The paper's mixture on each subcarrier alone, with straight lines between the pilots.",
    cnn: "A small convolutional network for each SNR, which learns a filter over the antennas.",
    "sample-lmmse": "The best linear filter over the antennas, from the training data's covariance.",
    "separable-lmmse":
      "A linear filter from one covariance for each axis: antennas, subcarriers and symbols.",
    "joint-lmmse": "The best linear filter over all antennas and subcarriers together.",
    generic: "The default method with the generic model, which has learned nothing of the site.",
    smoother: "Least squares, averaged over a few neighbouring pilots. It needs no model.",
    "starting-model": "The model that this fit went on from: the generic one, unless another was chosen.",
    omp: STOPPED_OMP,
    "omp-noise-stopped": STOPPED_OMP,
    ls: "Least squares: the observation itself, with straight lines between the pilots. It needs no model.",
  }),
);
const KEPT_GMM = "The Gaussian mixture that the fit started from and kept, with the speeds that it learned.";
const GENIE_OMP =
  "Orthogonal matching pursuit that is told the best number of plane waves, as no receiver is.";

/** In a sweep, omp is genie-aided. With `isGeneric`, gmm is that of the generic model, and with `isKept` that of a fit's start. */
export function methodNotes(names, { isSweep, isGeneric, isKept } = {}) {
  const known = [...new Set(names)].filter((name) => METHODS.has(name));
  const own = { omp: isSweep && GENIE_OMP, gmm: isGeneric ? METHODS.get("generic") : isKept && KEPT_GMM };
  const text = (name) => own[name] || METHODS.get(name);
  return h(
    "dl.methods",
    known.map((name) => h("div", h("dt", name), h("dd", text(name)))),
  );
}
