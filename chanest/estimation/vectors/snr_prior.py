"""The prior over a vector's SNR, which a faint batch learns from itself, and the SNR that its power shows."""

import numpy as np

from chanest.array_library import library_of, like, moved_to, on_host, single, softmax
from chanest.estimation.vectors.tables import SNRS, SNRS_DB, level_of
from chanest.types import Reals, evenly

MOST_POOLED, FAINT_SNR, FAINT_SCALAR_SNR = 256, 1.1, 1000.0
"""So many vectors teach a batch its prior over the SNR, if most lie under the first of these SNRs, or
under the second divided by N⁴."""
_ANY_SNR = np.where(SNRS_DB >= -12, 30.0, 1.0) / np.where(SNRS_DB >= -12, 30.0, 1.0).sum()
"""A lone sample may have any SNR from −12 dB up. Lower ones are 30 times less likely."""
_MEDIANS_DB = np.arange(SNRS_DB[0], 33, 1.5)[:, None]
_BATCH_LAWS = np.vstack(
    [*(softmax(-0.5 * ((SNRS_DB - _MEDIANS_DB) / each) ** 2) for each in (1.5, 3, 6)), _ANY_SNR]
)
_BATCH_LAWS = 0.99 * _BATCH_LAWS + 0.01 * _ANY_SNR  # for the odd one out
_LAW_PRIORS = np.log(np.r_[np.full(len(_BATCH_LAWS) - 1, 0.01 / len(_BATCH_LAWS)), 1])
_LOG_ANY_SNR = single(np.log(_ANY_SNR)[None])
_LOG_TOTALS = single(np.log1p(SNRS))


def snr_priors(powers: Reals, size: int) -> tuple[Reals, Reals]:
    """For vectors of `size` values, whose mean power over that of their noise is `powers`.

    Returns:
        The logarithm of the batch's prior over the levels of ρ, (1, level), and the level that suits each
        vector. That is nearest to the posterior mean of log(1 + ρ), as a filter is linear in a low SNR.
    """
    xp, scores, log_priors = library_of(powers), _scores(powers, size), _LOG_ANY_SNR
    if len(powers) > 1:
        law = _law(scores)
        # A vector that stands out needs no help, unless it has too few values to tell a fade from a gain.
        faintness = max(1.5 * law[max(FAINT_SNR, FAINT_SCALAR_SNR / size**4) >= SNRS].sum() - 0.5, 0)
        log_priors = single(log_priors + faintness * (np.log(law) - log_priors))
    log_priors = moved_to(xp, log_priors)
    expected = xp.exp(softmax(scores + log_priors) @ like(_LOG_TOTALS, scores)) - 1
    return log_priors, moved_to(xp, SNRS)[level_of(expected)]


def batch_prior(powers: Reals, size: int) -> Reals:
    """The logarithm of the law of ρ that the vectors show together, faint or not, (level,)."""
    return single(np.log(_law(_scores(powers, size))))


def _scores(powers: Reals, size: int) -> Reals:
    """The log-likelihoods, (vector, level), as if the channel were white."""
    xp, powers = library_of(powers), single(powers.clip(max=SNRS[-1]))
    log_totals = like(_LOG_TOTALS, powers)
    # The vectors lie side by side in memory, which speeds sums over the levels.
    return ((-size * xp.exp(-log_totals))[:, None] * powers - size * log_totals[:, None]).T  # type: ignore[no-any-return]


def _law(scores: Reals) -> Reals:
    """By empirical Bayes: log-normal laws, weighed by the log-likelihoods `scores` (vector, level).

    A vector's own evidence is left out on average, so a small batch keeps the broad prior.
    """
    xp = library_of(scores)
    likelihoods = softmax(scores[moved_to(xp, evenly(len(scores), MOST_POOLED))])
    evidence = on_host(xp.log(likelihoods @ like(_BATCH_LAWS.T, scores)).sum(axis=0)) * (1 - 1 / len(scores))
    return softmax(evidence + _LAW_PRIORS) @ _BATCH_LAWS
