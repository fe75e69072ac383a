"""The fitted trees: impulse responses in, and the strongest clusters' delay and direction out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from chanest.errors import InvalidInputError
from chanest.paths import path_set
from chanest.tracking.gbdt.features import features, landmarks
from chanest.tracking.gbdt.inputs import prediction_inputs
from chanest.tracking.gbdt.responses import Profiles, TapGrid
from chanest.tracking.route import Route
from chanest.types import Array, Mask, Reals

AZIMUTHS = ("aod_deg", "aoa_deg")
"""Each is predicted through its cosine and its sine."""
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class GbdtModel:
    """One LightGBM regressor for each output: by quantity, then cluster, then cosine and sine.

    An output is `scale` × the trees' sum + a line in the response's landmarks. The line lets a delay follow
    its peak, and an angle its phase step, beyond the range seen in training, which trees alone cannot.
    """

    kind: ClassVar[str] = "gbdt"

    quantities: tuple[str, ...]
    clusters: int
    taps: int
    grid: TapGrid | None
    """The taps on which the responses were rebuilt from paths. None if they were uploaded."""
    basis: Reals | None
    """(tap, component) of the summary; None if the trees see raw taps."""
    lines: Reals
    """(output, 1 + landmark): the constant, then the slopes."""
    scales: Reals
    """(output,)"""
    trees: tuple[str, ...]
    """(output,): LightGBM's text format."""
    pairs: Mask | None = None
    """(lag, antenna) of the phase steps; None if the trees see only powers."""

    def predict(
        self,
        responses: ArrayLike | None = None,
        *,
        delay_s: ArrayLike | None = None,
        power_db: ArrayLike | None = None,
    ) -> dict[str, Reals]:
        """Predict the strongest clusters, from impulse responses or from paths.

        Args:
            responses: Amplitudes, real or complex: (tap,), (snapshot, tap) or (snapshot, antenna, tap).
                A further last axis of 2 is (real, imaginary).
            delay_s: Instead, the paths' delays, (path,) or (snapshot, path). A delay of −1 is padding.
            power_db: Their powers, in the same shape.

        Returns:
            Each of `quantities` as (snapshot, cluster), or as (cluster,) for one snapshot. The strongest
            cluster comes first: in that snapshot or, after a fit with order="track", over the route.
        """
        given = prediction_inputs(responses, delay_s, power_db)
        return self._from_responses(given["responses"] if "responses" in given else self._rebuilt(**given))

    def _from_responses(self, responses: Array) -> dict[str, Reals]:
        if responses.shape[-2:] == (self.taps, 2) and responses.dtype.kind in "iuf" and self.taps != 2:
            responses = responses[..., 0] + 1j * responses[..., 1]
        elif responses.shape == (self.taps, 1):  # MATLAB's vector
            responses = responses.T
        if responses.dtype.kind not in "iufc" or not 1 <= responses.ndim <= 3 or not responses.size:
            raise InvalidInputError(
                f"responses has shape {responses.shape}. It must hold numbers as (tap,), (snapshot, tap) or "
                "(snapshot, antenna, tap).",
                fields=["responses"],
            )
        if responses.shape[-1] != self.taps:
            raise InvalidInputError(
                f"responses has {responses.shape[-1]} taps on its last axis, "
                f"and the model takes {self.taps}. Cut or pad it to the taps of the training responses.",
                fields=["responses"],
            )
        if self.pairs is not None and (
            responses.shape[1:-1] != self.pairs.shape[1:] or responses.dtype.kind != "c"
        ):
            raise InvalidInputError(
                f"This model takes directions from complex responses of {self.pairs.shape[1]} antennas, as "
                "(snapshot, antenna, tap). Send those, or fit a model with directions=false.",
                fields=["directions"],
            )
        predicted = self.predict_profiles(Profiles.of(np.atleast_2d(responses), self.pairs))
        return {name: values[0] if responses.ndim == 1 else values for name, values in predicted.items()}

    def _rebuilt(self, delay_s: Reals, power_db: Reals) -> Array:
        """The impulse responses of these paths, (tap,) or (snapshot, tap)."""
        if self.grid is None:
            raise InvalidInputError(
                "This model learned from uploaded responses, so send responses, not paths."
            )
        if delay_s.shape != power_db.shape or delay_s.ndim not in (1, 2) or not delay_s.size:
            raise InvalidInputError(
                f"delay_s has shape {delay_s.shape} and power_db {power_db.shape}. Both must be (snapshot, "
                "path)."
            )
        delays_s, levels_db = np.atleast_2d(delay_s, np.where(delay_s == -1, -np.inf, power_db))
        if not (np.all(np.abs(delays_s) <= 1) and np.isfinite(levels_db.max(axis=1)).all()):
            raise InvalidInputError(
                "delay_s must be in seconds and power_db finite, with at least one path in each snapshot."
            )
        paths = path_set(snapshot=np.arange(len(delays_s))[:, None], delay_s=delays_s, power_db=levels_db)
        responses: Array = self.grid.rebuild(Route.of(paths))
        return responses[0] if delay_s.ndim == 1 else responses

    def predict_profiles(self, profiles: Profiles) -> dict[str, Reals]:
        starts = range(0, len(profiles), _BLOCK_ROWS)
        blocks = [self._predict_block(profiles[start : start + _BLOCK_ROWS]) for start in starts]
        return {name: np.concatenate([block[name] for block in blocks]) for name in self.quantities}

    def _predict_block(self, profiles: Profiles) -> dict[str, Reals]:
        inputs = features(profiles, self.basis)
        sums = np.column_stack([booster.predict(inputs, num_threads=1) for booster in self._boosters])
        outputs = self.scales * sums + self.lines[:, 0]
        outputs += landmarks(inputs, profiles, self.basis) @ self.lines[:, 1:].T
        predicted = {}
        for name in self.quantities:
            own, outputs = np.split(outputs, [self.clusters * (2 if name in AZIMUTHS else 1)], axis=1)
            if name in AZIMUTHS:
                own = np.degrees(np.arctan2(own[:, 1::2], own[:, ::2]))
            predicted[name] = np.ascontiguousarray(
                own if name in (*AZIMUTHS, "delay_s") else own.clip(-90, 90)
            )
        return predicted

    @cached_property
    def _boosters(self) -> list[Any]:
        import lightgbm

        return [lightgbm.Booster(model_str=text) for text in self.trees]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], device: str = "cpu") -> Self:
        """Trees predict on the processor, whatever the `device`."""
        taps = int(arrays["taps"])
        grid = None
        if "bandwidth_hz" in arrays:
            grid = TapGrid(float(arrays["bandwidth_hz"]), float(arrays["first_delay_s"]), taps)
        return cls(
            quantities=tuple(arrays["quantities"].tolist()),
            clusters=int(arrays["clusters"]),
            taps=taps,
            grid=grid,
            basis=arrays.get("basis"),
            lines=arrays["lines"],
            scales=arrays["scales"],
            trees=tuple(text.decode() for text in arrays["trees"].tolist()),
            pairs=arrays.get("pairs"),
        )

    def to_arrays(self) -> dict[str, Array]:
        arrays = {name: np.array(value) for name, value in self.describe().items() if name != "features"}
        arrays |= {"lines": self.lines, "scales": self.scales, "trees": np.array(self.trees, np.bytes_)}
        optional = {"basis": self.basis, "pairs": self.pairs}
        return arrays | {name: values for name, values in optional.items() if values is not None}

    def parameters(self) -> dict[str, Array]:
        return self.to_arrays()

    def describe(self) -> dict[str, Any]:
        facts = {"quantities": list(self.quantities), "clusters": self.clusters, "taps": self.taps}
        if self.grid is not None:
            facts |= {"bandwidth_hz": self.grid.bandwidth_hz, "first_delay_s": self.grid.first_delay_s}
        if self.pairs is not None:
            facts["antennas"] = self.pairs.shape[1]
        return facts | {"features": "taps" if self.basis is None else "summary"}

    def warm(self) -> None:
        self.predict(np.ones((1, 1 if self.pairs is None else self.pairs.shape[1], self.taps), complex))

    @property
    def memory_bytes(self) -> int:
        return 3 * sum(map(len, self.trees)) + (0 if self.basis is None else self.basis.nbytes)
