"""A broad last component, for channels from where the training data never went.

Learned components are narrow, and would cut such a channel down to their own subspaces: at high SNR, far
worse than doing nothing. This one takes the channel over and passes it nearly as it was observed.
"""

import numpy as np

from chanest.estimation.gmm.em import Family
from chanest.estimation.gmm.mixture import Mixture
from chanest.estimation.gmm.moments import Moments
from chanest.estimation.settings import FitSettings

WEIGHT = 1e-3
WHITE_POWER = 0.6
"""Added in every direction to the covariance of all channels. A Wiener filter that expects at least half of
a channel's power is never worse than no filter."""
MIN_EXPLICIT_COMPONENTS = 16
"""A smaller K that the user asked for cannot spare a component."""


def learned_components(components: int) -> int:
    """How many of an explicit K components EM learns."""
    return components - 1 if components >= MIN_EXPLICIT_COMPONENTS else components


def with_fallback(mixture: Mixture, moments: Moments, family: Family, settings: FitSettings) -> Mixture:
    """`mixture`, which was made from `moments`, and the fallback if it has room and need for one."""
    is_broad = mixture.components == 1 and mixture.eigenvalues.min() > WHITE_POWER / 2
    if settings.components == mixture.components or (settings.components == "auto" and is_broad):
        return mixture
    covariance = moments.scatters.sum(axis=0, keepdims=True) / moments.counts.sum()
    broad = family.structure.fit(covariance, family.noise_variance, np.array([WHITE_POWER]))
    covariances = {
        name: np.concatenate([getattr(mixture, name), extra]) if extra is not None else None
        for name, extra in broad._asdict().items()
    }
    weights = np.append(mixture.weights * (1 - WEIGHT), WEIGHT)
    means = None if mixture.means is None else np.vstack([mixture.means, np.zeros(mixture.means.shape[1])])
    return Mixture(mixture.basis, weights, means, has_fallback=True, **covariances)  # type: ignore[arg-type]
