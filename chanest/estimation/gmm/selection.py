"""Chooses K, the means, the symmetry and the regularisation by the NMSE of held-out channels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chanest.estimation.gmm.em import Assigner, EmState, Family, Regularisation, iterate, maximise
from chanest.estimation.gmm.estimator import MixtureEstimator
from chanest.estimation.gmm.mixture import Mixture
from chanest.estimation.gmm.moments import Moments
from chanest.estimation.gmm.seeding import first_responsibilities
from chanest.estimation.gmm.structures import Structure
from chanest.estimation.settings import FitSettings
from chanest.estimation.training import Validation
from chanest.types import Channels, Progress

SELECTION_SNRS_DB = (0, 10, 20, 30)
POOLED_SAMPLES = (0.2, 1.0, 5.0, 25.0, 125.0, 625.0, 3125.0)
FLOORS = (1e-6, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3)

MAX_AUTO_COMPONENTS = 128
MAX_AUTO_ENTRIES = 2**23
"""Of all covariances together, which bounds the cost of an estimate on a large array."""
MIN_SAMPLES_PER_COMPONENT = 16
PROBE_COMPONENTS = 8
TRIAL_ITERATIONS = 8
LARGE_ARRAY = 256
LARGE_ARRAY_TRIAL_ITERATIONS = 3
"""There a sample finds its component at once, and each iteration is dear."""
TRIAL_SAMPLES_PER_DIMENSION = 12
"""For each component. More would not change which trial wins."""

# What a costlier model must gain to be preferred, in dB.
COMPONENTS_MARGIN_DB = 0.01
FAMILY_MARGIN_DB = 0.03
REGULARISATION_MARGIN_DB = 0.001
CHANCE_DB = 1.0
"""Over the root of the number of held-out values: about what a model can gain there by chance."""


@dataclass(frozen=True, eq=False)
class Candidate:
    family: Family
    regularisation: Regularisation
    mixture: Mixture
    nmse_db: float
    """Held out, averaged over `SELECTION_SNRS_DB`."""


class Selection:
    """`samples` are training channels of unit power, shuffled so that the first few are a fair share."""

    def __init__(
        self,
        samples: Channels,
        validation: Validation,
        structure: Structure,
        settings: FitSettings,
        tick: Callable[[], None],
    ) -> None:
        self.samples, self.validation, self.structure = samples, validation, structure
        self.settings, self.tick = settings, tick
        self.chance_db: float = CHANCE_DB / validation.channels.size**0.5
        self.tried: list[dict[str, Any]] = []

    def choose(self, progress: Progress) -> Candidate:
        """The best of short runs of EM. With an explicit K, only the family and regularisation count."""
        ladder = self._ladder()
        affordable = max(3, MAX_AUTO_ENTRIES // 4 // self.samples.shape[1] ** 2)
        probe = max(count for count in ladder if count <= min(PROBE_COMPONENTS, affordable))
        trials = self._best_family(probe, progress)
        if self.settings.components != "auto":
            return trials[probe]
        best, misses = trials[1], 0
        for rung, components in enumerate(ladder[1:], 1):
            if components not in trials:
                previous = trials[ladder[rung - 1]]
                trials[components] = self._trial(previous.family, components, previous.regularisation)
            if trials[components].nmse_db < best.nmse_db - COMPONENTS_MARGIN_DB - self.chance_db / 2:
                best, misses = trials[components], 0
            elif (misses := misses + 1) >= 2 and components >= probe:
                break
            progress(0.2 + 0.8 * components / ladder[-1])
        return best

    def _ladder(self) -> list[int]:
        """Numbers of learned components that the data and the array's size allow.

        With the fallback, each makes a power of two.
        """
        size = self.samples.shape[1]
        most = min(MAX_AUTO_COMPONENTS, len(self.samples) // MIN_SAMPLES_PER_COMPONENT)
        if not self.structure.is_diagonal:
            most = min(most, MAX_AUTO_ENTRIES // size**2)
        ladder = [2**power - 1 for power in range(1, max(most, 2).bit_length())]
        if self.settings.components == "auto":
            return ladder
        return sorted({min(count, self.settings.components) for count in ladder})

    def _best_family(self, probe: int, progress: Progress) -> dict[int, Candidate]:
        """Trials of the best family at K = 1 and `probe`. The symmetry is settled first, then the means."""

        def trials_of(family: Family) -> dict[int, Candidate]:
            trials = {1: self._trial(family, 1, Regularisation(debias=self.structure.is_free))}
            if probe > 1:
                trials[probe] = self._trial(family, probe, trials[1].regularisation)
            progress(min(0.2, len(self.tried) / 30))
            return trials

        def wins(challenger: dict[int, Candidate], holder: dict[int, Candidate]) -> bool:
            lowest = [min(trial.nmse_db for trial in trials.values()) for trials in (challenger, holder)]
            return lowest[0] < lowest[1] - FAMILY_MARGIN_DB - 3 * self.chance_db

        def challenge(holder: dict[int, Candidate], family: Family) -> dict[int, Candidate]:
            challenger = trials_of(family)
            if probe > 1 and wins(challenger, holder):
                # It may only have had the luckier start, so the holder gets to go on from its clusters.
                held = holder[probe]
                again = self._trial(held.family, probe, held.regularisation, challenger[probe].mixture)
                holder[probe] = min(held, again, key=lambda trial: trial.nmse_db)
            return challenger if wins(challenger, holder) else holder

        first, *other_bases = self.structure.bases(self.settings.forward_backward)
        zero_mean = self.settings.zero_mean is not False
        family = Family(self.structure, first, zero_mean, self.validation.own_variance)
        best = trials_of(family)
        for basis in other_bases:
            best = challenge(best, replace(family, basis=basis))
        if self.settings.zero_mean is None:
            best = challenge(best, replace(best[1].family, zero_mean=False))
        return best

    def _trial(
        self, family: Family, components: int, regularisation: Regularisation, origin: Mixture | None = None
    ) -> Candidate:
        """A few iterations on a share of the samples, from fresh seeds or from the clusters of `origin`."""
        rows = TRIAL_SAMPLES_PER_DIMENSION * self.samples.shape[1] * max(components, PROBE_COMPONENTS)
        samples = self.samples[: max(rows, 256 * max(components, 16))]
        z = family.basis.forward(samples)
        state = self.start(z, family, components) if origin is None else self.go_on(samples, origin)
        if components > 1:
            most = TRIAL_ITERATIONS if z.shape[1] <= LARGE_ARRAY else LARGE_ARRAY_TRIAL_ITERATIONS
            iterations = min(most, self.settings.max_iterations)
            for later in iterate(z, state, family, regularisation, iterations, self.tick):
                state = later
        moments = Moments.of(z, state.responsibilities, family.basis)
        candidate = self.tune(moments, family, regularisation, thorough=components == 1)
        self.tried.append(
            {
                "learned_components": components,
                "zero_mean": family.zero_mean,
                "forward_backward": family.forward_backward,
                "nmse_db": round(candidate.nmse_db, 3),
            }
        )
        return candidate

    def go_on(self, samples: Channels, mixture: Mixture) -> EmState:
        assign = Assigner(mixture, self.validation.own_variance)
        return EmState(assign(mixture.basis.forward(samples), tick=self.tick)[0])

    def start(self, z: Channels, family: Family, components: int) -> EmState:
        rng = np.random.default_rng([self.settings.seed, components])
        return EmState(first_responsibilities(z, components, family.zero_mean, rng))

    def tune(self, moments: Moments, family: Family, start: Regularisation, thorough: bool) -> Candidate:
        """The best regularisation near `start`, changing one thing at a time."""

        def refit(regularisation: Regularisation) -> Candidate:
            return self._evaluate(family, regularisation, maximise(moments, family, regularisation))

        def refloor(regularisation: Regularisation) -> Candidate:
            mixture = best.mixture.plus_white(regularisation.floor - best.regularisation.floor)
            return self._evaluate(family, regularisation, mixture)

        best = refit(start)
        if len(moments.counts) > 1:
            best = self._climb(best, "pooled_samples", POOLED_SAMPLES, refit)
        if thorough:
            best = self._climb(best, "floor", FLOORS, refloor)
            if self.structure.is_free:
                best = self._climb(best, "debias", (False, True), refit)
        return best

    def _climb(
        self,
        start: Candidate,
        field: str,
        values: Sequence[Any],
        attempt: Callable[[Regularisation], Candidate],
    ) -> Candidate:
        """Step one field up through `values` while that helps, or else down."""
        best, margin_db = start, REGULARISATION_MARGIN_DB + self.chance_db / 2
        origin = values.index(getattr(start.regularisation, field))
        for direction in (values[origin + 1 :], values[:origin][::-1]):
            for value in direction:
                other = attempt(replace(start.regularisation, **{field: value}))
                if other.nmse_db < best.nmse_db - margin_db:
                    best = other
                # The lowest floors are too weak to tell apart, so a tie there does not end the climb.
                elif field != "floor" or other.nmse_db > best.nmse_db + margin_db:
                    break
            if best is not start:
                break
        return best

    def _evaluate(self, family: Family, regularisation: Regularisation, mixture: Mixture) -> Candidate:
        denoise = MixtureEstimator(mixture).denoise
        variances, errors = self.validation.variances(SELECTION_SNRS_DB), []
        # Many held-out channels are shared out among the SNRs, which hardly blurs a comparison.
        stride = max(1, min(len(variances), self.validation.channels.size // 2**16))
        for index, variance in enumerate(variances):
            errors.append(self.validation.nmse_db(denoise, variance, slice(index % stride, None, stride)))
            self.tick()
        return Candidate(family, regularisation, mixture, float(np.mean(errors)))
