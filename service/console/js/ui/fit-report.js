// What a fit counted and chose, each value with its meaning.

import { h } from "../dom.js";
import { card } from "./blocks.js";
import { isFromSlots, sampleOf } from "./findings.js";
import { factEntries } from "./result.js";

const MEANINGS = {
  estimator: "A convolutional network, in place of the Gaussian mixture.",
  samples: "Distinct channels. Of slots a fit takes single symbols, and of a very wide band, windows.",
  duplicate_samples: "Copies of another sample, which were left out.",
  links: "The layers of all those slots. Each is one link.",
  held_out_samples: "Kept apart while the design was chosen and the NMSE was measured.",
  refitted_with_held_out:
    "Whether the chosen design was then fitted again, with the held-out samples too. The held-out NMSE is that of the fit before.",
  fitted_samples: "Those that the final model learned from: after a refit, the held-out ones too. A large dataset is thinned evenly.",
  gain_db: "How much lower the NMSE on held-out pilots is than that of the model from which the fit started.",
  kept_starting_mixture: "Whether the mixture over the antennas stayed as it was, since no other was clearly better on held-out slots.",
  path_loss_removed: "Whether the samples' powers differed so much that each was scaled to unit power.",
  noise_variance: "σ² of the noise in the training data, as it was given.",
  components: "K, the number of Gaussians in the mixture over the antennas.",
  covariance: "The structure of their covariances.",
  zero_mean: "Whether the means are zero. A static link with a phase reference has a mean.",
  forward_backward: "Whether the covariances have the mirror symmetry of a calibrated uniform array.",
  spatial_mixture_of:
    "What the mixture over the antennas learned from: the channels' frequency modes, or their subcarriers. Pooled is one Gaussian.",
  subband_components: "K of the baseline subband-gmm.",
  frequency_components: "The covariances over the subcarriers, of which each link takes one.",
  frequency_covariance:
    "Toeplitz is a delay profile. Full also fits uneven subcarriers or a filter's ripple. Pooled is one for the whole site.",
  adaptation: "How far that covariance is fitted to each observed link, from 0 (not at all) to 1.",
  white_share: "The power without any structure, such as a sounder's own noise.",
  whole_vector_components:
    "K of a second mixture over all antennas and subcarriers together, which only a small static link gets.",
  converged: "Whether EM, which fits the mixture, had stopped gaining.",
  stopped_by: "Why EM ended.",
  iterations: "Of EM, for the final mixture.",
};
const MEANINGS_FOR_SLOTS = {
  samples: "The received slots that were read.",
  noise_variance: "σ² as it was given: a floor under the noise that was found in each slot.",
};

/** `record` in two: what `fitCard` explains, and the rest. */
export function splitByMeaning(record) {
  const entries = Object.entries(record);
  return [true, false].map((isExplained) =>
    Object.fromEntries(entries.filter(([name]) => Object.hasOwn(MEANINGS, name) === isExplained)),
  );
}

export function fitCard(report, model) {
  const entries = Object.entries({ ...MEANINGS, ...(isFromSlots(report) && MEANINGS_FOR_SLOTS) })
    .filter(([name]) => name in report)
    .flatMap(([name, meaning]) =>
      factEntries({ [name]: report[name] }).map(([term, value]) =>
        h("div", h("dt", term), h("dd", value), h("dd.note", meaning)),
      ),
    );
  const note = sampleOf(report, model) === "single symbol" && "The samples are single symbols taken from the slots, not whole slots.";
  return card("How it was fitted", { note }, h("dl.facts.explained", entries));
}

/** The `notes` of `resultCards`, for a fit's report. */
export function fitNotes(report, model) {
  const observed = model?.subcarriers > 1 ? " Every subcarrier was observed." : "";
  const slots = model?.symbols > 1 ? " A sweep with DMRS measures what a receiver gets on a whole slot." : "";
  const columns = model?.subcarriers
    ? " Frequency is the frequency covariance, and Space is what the spatial mixture learned from."
    : "";
  return {
    held_out: isFromSlots(report)
      ? "On the pilots of slots kept out of the fit. No true channel is known, so each NMSE is an estimate. The SNR is what is left once a link's pilots are combined, and so lies above that of one pilot."
      : `On ${sampleOf(report, model)}s kept out of the fit, with the same noise for every method.${observed}${slots}`,
    candidates: `The designs that were tried, each with its held-out NMSE averaged over several SNRs. A costlier one must win by a margin.${columns}`,
    regularisation:
      "Each covariance is shrunk toward the pooled one, as if by so many samples. The floor is a least white power. Debiasing undoes the spread that few samples give to eigenvalues.",
  };
}
