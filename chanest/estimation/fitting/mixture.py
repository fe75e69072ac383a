"""Learns a mixture of vectors: choose its design on held-out data, run EM, then learn from every row."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from chanest.array_library import moved_to, on_host
from chanest.checkpoint import NO_CHECKPOINT, Checkpoint
from chanest.errors import InvalidInputError, Suggestion
from chanest.estimation.fitting.selection import Search, Validation
from chanest.estimation.fitting.subspace import SignalSubspace
from chanest.estimation.fitting.training import TrainingData
from chanest.estimation.mixture.backend import Backend, Moments
from chanest.estimation.mixture.basis import BASES
from chanest.estimation.mixture.em import EmState, Family, e_step, iterate, m_step
from chanest.estimation.mixture.mixture import FALLBACK_WEIGHT, Mixture
from chanest.estimation.mixture.seeding import first_responsibilities
from chanest.estimation.mixture.structures import STRUCTURES
from chanest.estimation.settings import FitSettings
from chanest.estimation.vectors.plain import PlainMixture
from chanest.geometry import Geometry
from chanest.threads import row_blocks
from chanest.types import Array, Channels, Progress

SELECTION_SNRS_DB = (0, 10, 20, 30)
POOLED_SAMPLES = (0.2, 1.0, 5.0, 25.0, 125.0, 625.0, 3125.0)
FLOORS = (1e-6, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3)
COMPONENTS_MARGIN_DB, ASYMMETRY_MARGIN_DB = 0.01, 0.03
"""What more components, and what giving up the mirror symmetry, must gain to be worth their cost."""
MEANS_MARGIN_DB = 0.3
"""Means gain up to this much by knowing a terminal's amplitude, which the default measures anyway."""

MIN_ROWS_PER_COMPONENT, MIN_AUTO_ROWS_PER_COMPONENT = 2, 16
MAX_AUTO_COMPONENTS = 128
MAX_AUTO_ENTRIES = 2**23
"""Of all covariances together, which bounds the cost of an estimate on a large array."""
PROBE_COMPONENTS = 8
TRIAL_ROWS_PER_DIMENSION = 12
"""For each component. More would not change which trial wins."""
TRIAL_ITERATIONS, LARGE_ARRAY_TRIAL_ITERATIONS, LARGE_ARRAY = 8, 3, 256
"""On a large array a vector finds its component at once, and each iteration is dear. One Gaussian then
decides on the symmetry and the means."""

# EM iterates on a random share of a large dataset, within these bounds. Only its last steps read every row.
MAX_WORKING_ROWS = 2**17
MAX_WORKING_ENTRIES = 2**24
MAX_RESPONSIBILITIES = 2**25

FALLBACK_WHITE_POWER = 0.6
"""The fallback component is the pooled covariance plus this white power. A Wiener filter that expects half of
a channel's power is never worse than no filter."""
MIN_COMPONENTS_WITH_FALLBACK = 16
"""A smaller K that the user asked for cannot spare a component."""


@dataclass(frozen=True)
class MixtureDesign:
    """One candidate. `components` does not count the fallback. `em.Family` and `em.m_step` give the rest."""

    components: int
    basis: str
    zero_mean: bool
    pooled_samples: float = 1.0
    floor: float = 1e-6
    debias: bool = False


@dataclass(frozen=True, eq=False)
class LearnedMixture:
    """`mixture` has learned from every row, and `without_held_out` has not. Both are at unit power."""

    mixture: Mixture
    without_held_out: Mixture
    design: MixtureDesign
    report: dict[str, Any]


def check_mixture_settings(settings: FitSettings, rows: int, what: str) -> None:
    """Refuse settings that `rows` vectors, described as `what`, cannot serve."""
    most = max(rows // MIN_ROWS_PER_COMPONENT, 1)
    if settings.components != "auto" and settings.components > most:
        raise InvalidInputError(
            f"components is {settings.components}, but the dataset's {rows:,} {what} can carry at most "
            f"{most:,}. Ask for fewer.",
            suggestions=[Suggestion("components", "auto", "to let the fit choose")],
        )
    if settings.forward_backward is False and settings.covariance != "full":
        raise InvalidInputError(
            f"forward_backward cannot be false for {settings.covariance} covariances, which all have that "
            "symmetry. Leave it out, or fit full covariances.",
            fields=["forward_backward"],
        )


def check_array(settings: FitSettings, geometry: Geometry) -> None:
    """Refuse a structure that an array with dropped antennas does not have."""
    if geometry.antenna_indices is None:
        return
    gaps = f"The data lack {geometry.array.antennas - geometry.layout.antennas} of the array's antennas"
    if settings.covariance != "full":
        raise InvalidInputError(
            f"{gaps}, and {settings.covariance} covariances need them all.",
            suggestions=[Suggestion("covariance", "full", "for an array with gaps")],
        )
    kept = np.array(geometry.antenna_indices)
    if settings.forward_backward and (kept + kept[::-1] != geometry.array.antennas - 1).any():
        raise InvalidInputError(
            f"{gaps}, so the rest have no mirror symmetry.",
            suggestions=[Suggestion("forward_backward", "false", "for an array with gaps")],
        )


class MixtureFit:
    """For `data` of one subcarrier. `progress` must ignore a share below one that it was told before."""

    def __init__(
        self, data: TrainingData, settings: FitSettings, backend: Backend, progress: Progress
    ) -> None:
        check_mixture_settings(settings, len(data.distinct), "distinct rows")
        self._tick = partial(progress, 0.0)
        self._subspace = SignalSubspace(data, backend, settings.covariance == "full", self._tick)
        self._antennas, data = data.entries, self._subspace.data
        self._data, self._settings, self._backend, self._progress = data, settings, backend, progress
        self._structure = STRUCTURES[settings.covariance](data.layout, settings.oversampling)
        explicit = 1 if settings.components == "auto" else settings.components
        rows = min(MAX_WORKING_ROWS, MAX_WORKING_ENTRIES // data.entries, MAX_RESPONSIBILITIES // explicit)
        shuffled = np.random.default_rng(settings.seed).permutation(data.fitted)
        self._vectors = moved_to(backend.xp, data.load(shuffled[:rows])[:, :, 0])
        self._validation = Validation(data, settings.seed)
        self._candidates: dict[MixtureDesign, tuple[float, Mixture]] = {}

    def run(
        self, checkpoint: Checkpoint = NO_CHECKPOINT, design: MixtureDesign | None = None
    ) -> LearnedMixture:
        """Fit `design`, or else the one that does best on the held-out rows."""
        if (saved := checkpoint.load()) is not None:
            design, state, candidates = _resumed(saved)
        else:
            design = design or self._choose()
            state, candidates = self._start(design, self._vectors), self._listed_candidates()
        family = self._family(design)
        z = family.basis.forward(self._vectors)
        checkpoint.offer(partial(_snapshot, design, state, candidates))
        for later in iterate(z, state, family, self._backend, self._settings.max_iterations, self._tick):
            state = later
            checkpoint.offer(partial(_snapshot, design, state, candidates))
            self._progress(
                0.4 + 0.5 * max(state.iterations / self._settings.max_iterations, 1 - 0.94**state.iterations)
            )
        moments = self._backend.moments(z, state.responsibilities, family.basis)
        design, _, mixture = self._regularised(design, moments, is_thorough=True)
        final = self._learn_from_every_row(mixture, design)
        report = {
            "components": final.components,
            "covariance": self._structure.name,
            "zero_mean": design.zero_mean,
            "forward_backward": self._is_forward_backward(design),
            "regularisation": {name: getattr(design, name) for name in ("pooled_samples", "floor", "debias")},
            "converged": state.outcome == "converged",
            "stopped_by": "max_iterations" if state.outcome == "running" else state.outcome,
            "iterations": state.iterations,
            "candidates": candidates,
        }
        return LearnedMixture(final, self._with_fallback(mixture, moments), design, report)

    def _choose(self) -> MixtureDesign:
        """By short runs of EM: the symmetry first, then the means, then K."""
        ladder, asked = self._ladder(), self._settings.components
        affordable = PROBE_COMPONENTS if self._antennas <= LARGE_ARRAY else 1
        probe = max(count for count in ladder if count <= affordable)

        def trials(basis: str, zero_mean: bool) -> list[MixtureDesign]:
            single = self._trial(MixtureDesign(1, basis, zero_mean, debias=self._structure.is_unconstrained))
            return [single, self._trial(replace(single, components=probe))] if probe > 1 else [single]

        def better(
            held: list[MixtureDesign], other: list[MixtureDesign], margin_db: float
        ) -> list[MixtureDesign]:
            held_db, other_db = (
                min(self._candidates[design][0] for design in each) for each in (held, other)
            )
            return other if other_db < held_db - margin_db - 3 * self._validation.chance_db else held

        first, *other_bases = (basis.name for basis in self._structure.bases(self._settings.forward_backward))
        family = trials(first, self._settings.zero_mean is not False)
        for basis in other_bases:
            family = better(family, trials(basis, family[0].zero_mean), ASYMMETRY_MARGIN_DB)
        if self._settings.zero_mean is None:
            family = better(family, trials(family[0].basis, zero_mean=False), MEANS_MARGIN_DB)
        if asked != "auto":
            return replace(family[-1], components=asked - (asked >= MIN_COMPONENTS_WITH_FALLBACK))
        best, latest, misses = family[0], family[0], 0
        for components in ladder[1:]:
            latest = (
                family[-1] if components == probe else self._trial(replace(latest, components=components))
            )
            gain_db = self._candidates[best][0] - self._candidates[latest][0]
            if gain_db > COMPONENTS_MARGIN_DB + self._validation.chance_db / 2:
                best, misses = latest, 0
            elif (misses := misses + 1) >= 2 and components >= PROBE_COMPONENTS - 1:
                break
            self._progress(0.1 + 0.3 * components / ladder[-1])
        return best

    def _ladder(self) -> list[int]:
        """The learned components that data and array allow. With the fallback, they are powers of two."""
        most = min(MAX_AUTO_COMPONENTS, len(self._vectors) // MIN_AUTO_ROWS_PER_COMPONENT)
        if not self._structure.bases(None)[0].is_diagonal:
            most = min(most, MAX_AUTO_ENTRIES // self._antennas**2)
        ladder = [2**power - 1 for power in range(1, max(most, 2).bit_length())]
        asked = self._settings.components
        return ladder if asked == "auto" else sorted({min(count, asked) for count in ladder})

    def _trial(self, design: MixtureDesign) -> MixtureDesign:
        """A few iterations on some of the vectors. Gives `design` with the regularisation that suits it."""
        family, size = self._family(design), self._data.entries
        rows = max(
            TRIAL_ROWS_PER_DIMENSION * size * max(design.components, PROBE_COMPONENTS),
            256 * max(design.components, 16),
        )
        z, state = family.basis.forward(self._vectors[:rows]), self._start(design, self._vectors[:rows])
        most = TRIAL_ITERATIONS if self._antennas <= LARGE_ARRAY else LARGE_ARRAY_TRIAL_ITERATIONS
        iterations = min(most, self._settings.max_iterations) if design.components > 1 else 0
        for later in iterate(z, state, family, self._backend, iterations, self._tick):
            state = later
        moments = self._backend.moments(z, state.responsibilities, family.basis)
        design, nmse_db, mixture = self._regularised(design, moments, is_thorough=design.components == 1)
        self._candidates[design] = nmse_db, mixture
        return design

    def _start(self, design: MixtureDesign, vectors: Channels) -> EmState:
        """From where the design's trial ended, or else from fresh seeds."""
        family = self._family(design)
        z = family.basis.forward(vectors)
        if design in self._candidates:
            return EmState(e_step(z, self._candidates[design][1], family, self._backend)[0])
        rng = np.random.default_rng([self._settings.seed, design.components])
        return EmState(first_responsibilities(z, design.components, design.zero_mean, rng))

    def _regularised(
        self, design: MixtureDesign, moments: Moments, is_thorough: bool
    ) -> tuple[MixtureDesign, float, Mixture]:
        """The best regularisation near that of `design` for these `moments`, its NMSE and its mixture."""

        @lru_cache(maxsize=2)
        def without_floor(design: MixtureDesign) -> Mixture:
            return m_step(moments, self._family(design), design.debias)

        def mixture_of(design: MixtureDesign) -> Mixture:
            return without_floor(replace(design, floor=0.0)).plus_white(design.floor)

        tests = self._validation.tests(SELECTION_SNRS_DB)
        search: Search[MixtureDesign] = Search(
            self._validation,
            tests,
            lambda each: PlainMixture(mixture_of(each), 1.0, self._backend),
            self._tick,
        )
        if design.components > 1:
            design = search.climb(design, "pooled_samples", POOLED_SAMPLES)
        if is_thorough:
            design = search.climb(design, "floor", FLOORS)
        if is_thorough and self._structure.is_unconstrained:
            design = search.climb(design, "debias", (False, True))
        return design, search.cost_db(design), mixture_of(design)

    def _learn_from_every_row(self, mixture: Mixture, design: MixtureDesign) -> Mixture:
        """An EM step over the whole dataset, held-out rows included; two if EM saw under half of it."""
        family, rows = self._family(design), self._data.distinct
        steps = 2 if len(rows) > 2 * len(self._vectors) and design.components > 1 else 1
        parts = row_blocks(len(rows), min(self._data.block_rows, MAX_RESPONSIBILITIES // design.components))
        for step in range(steps):
            total = Moments.empty()
            for part in parts:
                z = family.basis.forward(moved_to(self._backend.xp, self._data.load(rows[part])[:, :, 0]))
                total += self._backend.moments(z, e_step(z, mixture, family, self._backend)[0], family.basis)
                self._progress(0.92 + 0.08 * (step + part.stop / len(rows)) / steps)
            mixture = m_step(total, family, design.debias)
        return self._with_fallback(mixture, total)

    def _with_fallback(self, mixture: Mixture, moments: Moments) -> Mixture:
        """`mixture`, which was made from `moments`, and the fallback if it has room and need for one."""
        small, mixture = mixture, self._subspace.on_whole_array(mixture, FLOORS[0])
        is_broad = mixture.components == 1 and mixture.eigenvalues.min() > FALLBACK_WHITE_POWER / 2
        asked = self._settings.components
        if asked == mixture.components or (asked == "auto" and is_broad):
            return mixture
        pooled = moments.scatters.sum(axis=0, keepdims=True) / moments.counts.sum()
        broad = self._structure.fit(pooled, self._data.noise_variance, np.array([FALLBACK_WHITE_POWER]))
        means = None if small.means is None else np.zeros_like(small.means[:1])
        fallback = Mixture(small.basis, np.ones(1), means, *broad)
        fallback = self._subspace.on_whole_array(fallback, FALLBACK_WHITE_POWER)
        return Mixture.joined([mixture, fallback], [1 - FALLBACK_WEIGHT, FALLBACK_WEIGHT])

    def _family(self, design: MixtureDesign) -> Family:
        basis = BASES[design.basis](self._data.layout)
        return Family(
            self._structure,
            basis,
            design.zero_mean,
            self._data.noise_variance,
            design.pooled_samples,
            design.floor,
        )

    def _is_forward_backward(self, design: MixtureDesign) -> bool:
        return BASES[design.basis].is_real or not self._structure.is_unconstrained

    def _listed_candidates(self) -> list[dict[str, Any]]:
        return [
            {
                "learned_components": design.components,
                "zero_mean": design.zero_mean,
                "forward_backward": self._is_forward_backward(design),
                "nmse_db": round(nmse_db, 3),
            }
            for design, (nmse_db, _) in self._candidates.items()
        ]


def _snapshot(design: MixtureDesign, state: EmState, candidates: list[dict[str, Any]]) -> dict[str, Array]:
    progress = {name: value for name, value in vars(state).items() if name != "responsibilities"}
    return {
        "choices": np.array(json.dumps([asdict(design), progress, candidates])),
        "responsibilities": on_host(state.responsibilities),
    }


def _resumed(saved: Mapping[str, Array]) -> tuple[MixtureDesign, EmState, list[dict[str, Any]]]:
    design, progress, candidates = json.loads(saved["choices"].item())
    return MixtureDesign(**design), EmState(saved["responsibilities"], **progress), candidates
