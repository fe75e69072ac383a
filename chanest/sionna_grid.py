"""Sionna's resource grids, received tensors and noise variances as a call of a model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from sionna.phy.ofdm import ResourceGrid

from chanest.errors import InvalidInputError
from chanest.estimation.api import generic_model
from chanest.estimation.model import Model
from chanest.estimation.options import Estimate, Options
from chanest.estimation.receiver.plan import BLOCK
from chanest.types import Array


class GridEstimator:
    """Calls a model on the FFT bins from the first effective subcarrier to the last, without copying y.

    A DC null among them is passed on as a subcarrier with no pilot and no data. It is cut out only for a
    model that was fitted to the effective subcarriers without that null.
    """

    def __init__(
        self, grid: ResourceGrid, model: Model | None, modulation: str | Sequence[str] | None
    ) -> None:
        if model is not None and len(model.channel_shape) == 1:
            raise InvalidInputError(
                "The model is narrowband. Leave it out, or fit a wideband one, as chanest.sionna.fit does."
            )
        self._pattern, self._fft_size, self._model = grid.pilot_pattern, grid.fft_size, model
        effective, band = as_numpy(grid.effective_subcarrier_ind), model.channel_shape[-1] if model else 0
        first, self._width = int(effective[0]), int(np.ptp(effective)) + 1
        self._bins: slice | list[int] = slice(first, first + self._width)
        self._places = effective - first
        if band == len(effective) < self._width:
            self._bins, self._places, self._width = effective.tolist(), np.arange(band), band
        self._options = Options(
            first_subcarrier=first if band == grid.fft_size else None,
            subcarrier_spacing_hz=float(grid.subcarrier_spacing),
            symbol_interval_s=float(grid.ofdm_symbol_duration),
            modulation=modulation,
        )

    def estimate(self, y: torch.Tensor, no: torch.Tensor | float, include: str) -> Estimate:
        """Estimate the channels. Each receiver of each batch becomes a sample, and each stream a layer."""
        antennas = self._model.channel_shape[0] if self._model else y.shape[2] if y.ndim == 5 else "antenna"
        if tuple(y.shape[2:]) != (antennas, self._pattern.num_ofdm_symbols, self._fft_size):
            raise InvalidInputError(
                f"y has shape {tuple(y.shape)}, but the model and the resource grid need "
                f"(batch, rx, {antennas}, {self._pattern.num_ofdm_symbols}, {self._fft_size})."
            )
        model = self._model or _generic(y.shape[2], str(y.device))
        options = self._options | self._sent() | self._noise(as_numpy(no), tuple(y.shape))
        return model.estimate_in_full(y.detach().flatten(0, 1)[..., self._bins], include=include, **options)

    def by_stream(self, values: Any, y: torch.Tensor, subcarrier_axis: int) -> torch.Tensor:
        """An answer's (sample, layer, …) as (batch, rx, tx, stream, …), on the effective subcarriers."""
        tensor = torch.as_tensor(values, device=y.device)
        if len(self._places) < self._width:
            tensor = tensor.index_select(subcarrier_axis, torch.as_tensor(self._places, device=y.device))
        return tensor.reshape(*y.shape[:2], *self._pattern.mask.shape[:2], *tensor.shape[2:])

    def _sent(self) -> Options:
        """The pilots and the data mask.

        They are read at each call, since a program may change Sionna's pilots.
        """
        mask = as_numpy(self._pattern.mask).astype(bool)
        mask = mask.reshape(-1, *mask.shape[2:])
        is_reserved, has_data = np.zeros((2, *mask.shape[:2], self._width), bool)
        is_reserved[..., self._places], has_data[..., self._places] = mask, ~mask
        pilots = np.zeros(has_data.shape, np.complex128)
        pilots[is_reserved] = as_numpy(self._pattern.pilots).ravel()
        return Options(pilots=pilots, data=has_data if self._options["modulation"] else None)

    def _noise(self, no: Array, shape: tuple[int, ...]) -> Options:
        """Turn Sionna's `no` into options for y of `shape`. Antennas with unequal noise need a covariance."""
        if no.ndim > 5 or any(size not in (1, own) for size, own in zip(no.shape, shape, strict=False)):
            raise InvalidInputError(f"no has shape {no.shape}, but must have the first axes of y, {shape}.")
        levels = no.reshape(*no.shape, *[1] * (5 - no.ndim)).mean(axis=3, dtype=np.float64)
        levels = levels[..., self._bins] if levels.shape[-1] > 1 else levels
        levels = np.broadcast_to(levels, (*shape[:3], levels.shape[-1])).reshape(
            -1, shape[2], levels.shape[-1]
        )
        if not np.ptp(levels, axis=1).any():
            return {"noise_variance": levels[:, 0]}
        blocks = np.split(levels, range(BLOCK, levels.shape[-1], BLOCK), axis=-1)
        diagonals = np.stack([block.mean(axis=-1) for block in blocks], axis=1)
        covariances = diagonals[..., None] * np.eye(shape[2], dtype=complex)
        return {"noise_covariance": covariances if len(blocks) > 1 else covariances[:, 0]}


@lru_cache(maxsize=4)
def _generic(antennas: int, device: str) -> Model:
    return generic_model(antennas=antennas, device=device)


def as_numpy(values: Any) -> Array:
    return np.asarray(values.numpy(force=True) if isinstance(values, torch.Tensor) else values)
