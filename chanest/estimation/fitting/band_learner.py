"""Learns any candidate for a wideband prior from one set of channels, fitting each part only once."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from chanest.checkpoint import Checkpoint
from chanest.estimation.fitting.covariances import sample_gaussian
from chanest.estimation.fitting.delays import delay_profiles
from chanest.estimation.fitting.mixture import MIN_ROWS_PER_COMPONENT, MixtureDesign, MixtureFit
from chanest.estimation.fitting.mode_vectors import Seen, refined_mixture
from chanest.estimation.fitting.training import TrainingData, held_out_mask
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import Observation
from chanest.estimation.settings import FitSettings
from chanest.estimation.wideband.estimator import WidebandEstimator
from chanest.estimation.wideband.prior import BandPrior
from chanest.geometry import ArrayLayout, Geometry
from chanest.metrics import sample_powers
from chanest.threads import row_blocks
from chanest.types import Channels, Progress, evenly

MAX_VECTORS, MAX_VECTOR_ENTRIES = 2**16, 2**24
"""Of subcarriers or modes, for a spatial mixture."""
SUBCARRIERS_PER_ANTENNA, MIN_SUBCARRIERS = 2**11, 2**14
"""A small array needs fewer: these give each of 128 components 16 vectors for each antenna."""
MAX_JOINT_ENTRIES = 1024
"""Antennas times subcarriers, for a covariance over the whole vector."""
MODE_NOISE = 0.03
"""Relative to each channel's power. Clean channels are split into modes as if they held this much noise."""


@dataclass(frozen=True)
class BandDesign:
    """One candidate. `BandPrior` explains the fields."""

    has_ripple: bool = False
    white_power: float = 0.0
    space: str = "pooled"
    """One Gaussian, or a mixture fitted to the channels' "subcarriers" or to their frequency "modes"."""
    whole_vector: bool = False


class VectorMixtures:
    """The mixtures of vectors in a wideband fit. They take most of its time, so a checkpoint keeps them."""

    def __init__(self, backend: Backend, checkpoint: Checkpoint) -> None:
        self._backend, self._checkpoint = backend, checkpoint
        self._saved = dict(checkpoint.load() or {})

    def fit(
        self,
        name: str,
        data: TrainingData,
        settings: FitSettings,
        progress: Progress,
        like: str | None = None,
    ) -> Mixture:
        """At the power of `data`. It takes the design of the mixture named `like`, if there is one."""

        def advance(share: float) -> None:
            progress(share)
            if self._saved:
                self._checkpoint.offer(lambda: self._saved)

        if name not in self._saved:
            design = MixtureDesign(**self.report(like)["design"]) if like and like in self._saved else None
            learned = MixtureFit(data, settings, self._backend, advance).run(design=design)
            self._saved |= learned.mixture.scaled(data.power).to_arrays(f"{name}.")
            self._saved[name] = np.array(json.dumps(learned.report | {"design": asdict(learned.design)}))
            advance(1.0)
        return Mixture.from_arrays(self._saved, data.layout, f"{name}.")

    def report(self, name: str) -> dict[str, Any]:
        return dict(json.loads(self._saved[name].item()))


class BandLearner:
    """Learns from `band` (sample, antenna, subcarrier), which has unit power and the noise of `data`.

    Its mixtures of vectors are kept in `mixtures` under `name`, and take the designs of the learner `like`.
    """

    def __init__(
        self,
        band: Channels,
        data: TrainingData,
        has_mean: bool,
        settings: FitSettings,
        mixtures: VectorMixtures,
        backend: Backend,
        name: str,
        like: str | None = None,
    ) -> None:
        self.band, self.layout, self.noise_variance, self.backend = (
            band,
            data.layout,
            data.noise_variance,
            backend,
        )
        self._settings, self._mixtures, self._name, self._like = settings, mixtures, name, like
        self._most_vectors = min(MAX_VECTORS, MAX_VECTOR_ENTRIES // data.layout.antennas)
        self.fitted: dict[str, Mixture] = {}
        """The mixtures of "subcarriers", "modes" and the "whole" vector, once they are fitted."""
        self.space, pooled = space, frequency = self._covariances(band, 1.0)
        self._noisy_report: dict[str, Any] = {}
        self._centred, mean, power = band, None, 1.0
        if has_mean:
            mean = band.mean(axis=0, dtype=np.complex128)
            self._centred = band - mean.astype(band.dtype)
            observed = float(sample_powers(self._centred).mean())
            power = max(observed - self.noise_variance, 0.01 * observed, 1e-9)
            space, frequency = self._covariances(self._centred * np.float32(power**-0.5), power)
        self._prior = BandPrior(
            space,
            pooled_frequency=pooled,
            mean=mean,
            centred_power=power,
            frequency=delay_profiles(self._centred, frequency, self.noise_variance, backend),
            pooled_space=space,
            power_spread=data.power_spread,
        )

    def _covariances(self, band: Channels, power: float) -> tuple[Mixture, Mixture]:
        """Over antennas and over subcarriers, of `band`, which was divided by the root of `power`."""
        noise, in_a_row = self.noise_variance / power, ArrayLayout(1, band.shape[2])
        return sample_gaussian(band.mT, self.layout, noise, self.backend), sample_gaussian(
            band, in_a_row, noise, self.backend
        )

    @cached_property
    def joint(self) -> Mixture | None:
        flat = self.band.reshape(len(self.band), -1)
        if flat.shape[1] > MAX_JOINT_ENTRIES:
            return None
        return sample_gaussian(flat, ArrayLayout(1, flat.shape[1]), self.noise_variance, self.backend)

    def prior(self, design: BandDesign) -> BandPrior:
        """Its mixtures of vectors must have been fitted."""
        return replace(
            self._prior,
            space=self.fitted.get(design.space, self._prior.space),
            joint=self.joint,
            has_ripple=design.has_ripple,
            white_power=design.white_power,
            whole=self.fitted["whole"] if design.whole_vector else None,
        )

    def site_fields(self, design: BandDesign) -> dict[str, Any]:
        return {
            "gaussian": self.space,
            "mixture": self.fitted["subcarriers"],
            "band": self.prior(design),
        }

    def em_report(self, design: BandDesign) -> dict[str, Any]:
        """How EM ended for the design's main mixture."""
        part = "whole" if design.whole_vector else design.space
        single_step = {"converged": True, "stopped_by": "converged", "iterations": 1}
        if part == "modes" and self.noise_variance > 0:
            return self._noisy_report
        report = single_step if part == "pooled" else self._mixtures.report(f"{self._name} {part}")
        return {name: report[name] for name in single_step}

    def fit_subcarriers(self, progress: Progress) -> None:
        """The paper's mixture, from subcarriers that are spread evenly over the band and the channels."""
        samples, antennas, subcarriers = self.band.shape
        wanted = max(SUBCARRIERS_PER_ANTENNA * antennas, MIN_SUBCARRIERS)
        each = int(np.clip(min(wanted, self._most_vectors) // samples, 1, subcarriers))
        starts = np.random.default_rng(self._settings.seed).integers(subcarriers, size=(samples, 1))
        chosen = (starts + np.arange(each) * subcarriers // each) % subcarriers
        vectors = self.band[np.arange(samples)[:, None], :, chosen].reshape(samples * each, -1)
        self._fit("subcarriers", vectors, self.noise_variance, self._settings, progress)

    def fit_whole(self, progress: Progress) -> None:
        settings = self._settings.model_copy(update={"forward_backward": False})
        self._fit("whole", self.band.reshape(len(self.band), -1), self.noise_variance, settings, progress)

    def fit_modes(self, design: BandDesign, progress: Progress) -> None:
        """A mixture of the vectors into which the receiver splits the channels, if there are enough."""
        estimator = WidebandEstimator(
            self.prior(BandDesign(design.has_ripple)), Geometry(self.layout), 1.0, self.backend
        )
        parts: list[Seen] = []
        for rows in row_blocks(len(self.band), max(2**21 // self.band[0].size, 1)):
            band = self._centred[rows]
            observation = Observation.of(band, self.noise_variance or MODE_NOISE * sample_powers(band))
            parts.append(Seen.of(estimator, observation, np.arange(rows.start, rows.stop)))
            progress(0.0)
        seen, asked = Seen.joined(parts), self._settings.components
        # In their channels' order, so that blocks can be held out.
        seen = seen.vectors(np.argsort(seen.samples, kind="stable")[evenly(len(seen.y), self._most_vectors)])
        settings = self._settings.model_copy(update={"zero_mean": True})  # a mode's sign is arbitrary
        if self.noise_variance > 0:
            is_held_out = held_out_mask(len(self.band), len(self.band))[seen.samples]
            refined = refined_mixture(
                self.fitted["subcarriers"], seen, is_held_out, settings, self.backend, progress
            )
            self.fitted["modes"], self._noisy_report = refined.mixture, refined.report
        elif len(seen.y) >= MIN_ROWS_PER_COMPONENT * (1 if asked == "auto" else asked) and seen.y.any():
            self._fit("modes", seen.y * seen.snrs[:, None] ** -0.5, 0.0, settings, progress)

    def _fit(
        self, part: str, vectors: Channels, noise_variance: float, settings: FitSettings, progress: Progress
    ) -> Mixture:
        layout = self.layout if part != "whole" else ArrayLayout(1, vectors.shape[1])
        data = TrainingData(vectors, layout, noise_variance, may_have_path_loss=False)
        like = self._like and f"{self._like} {part}"
        self.fitted[part] = self._mixtures.fit(f"{self._name} {part}", data, settings, progress, like)
        return self.fitted[part]
