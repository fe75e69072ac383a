"""Finds the samples that cannot be channels, and any dead antenna or subcarrier that spoils them."""

from array import array

import numpy as np

from chanest.errors import InvalidInputError, Suggestion
from chanest.formats.band import refuse_fft_order
from chanest.formats.channel_fields import Arrangement, ChannelFields
from chanest.formats.fill_values import is_fill_value
from chanest.formats.indices import as_ranges
from chanest.formats.left_out import LeftOut, first_few
from chanest.types import Array, Channels

DEAD_SHARE = 0.25
"""An antenna or subcarrier that is NaN or infinite in more of the samples than this is refused as dead."""
LEAST_DEAD_SAMPLES = 5


class Faults:
    """Counts faulty values over blocks of (sample, antenna[[, symbol], subcarrier])."""

    def __init__(self, arrangement: Arrangement) -> None:
        self._arrangement = arrangement
        self._samples_with_values = self._seen = 0
        self.lost = {cause: array("q") for cause in ("zero", "nan", "infinite")}
        """The numbers of the samples that are left out, from 0. Those with infinity also count as NaN."""
        self._nan_counts = {axis: np.zeros(len(kept), int) for axis, kept in arrangement.kept.items()}
        self._is_live = {axis: np.zeros(len(kept), bool) for axis, kept in arrangement.kept.items()}

    def usable(self, block: Channels) -> Array:
        """(sample,): False where a sample is all zero, or holds a NaN or a fill value."""
        grid = block.reshape(len(block), block.shape[1], -1, len(self._is_live["subcarrier"]))
        is_nan, is_nonzero = ~np.isfinite(grid) | is_fill_value(grid), grid != 0
        has_nan, is_zero = is_nan.any(axis=(1, 2, 3)), ~is_nonzero.any(axis=(1, 2, 3))
        partly = is_nan[has_nan][~is_nan[has_nan].all(axis=(1, 2, 3))]
        self._nan_counts["antenna"] += partly.all(axis=(2, 3)).sum(axis=0)
        self._nan_counts["subcarrier"] += partly.all(axis=(1, 2)).sum(axis=0)
        usable: Array = ~(has_nan | is_zero)
        is_live = (is_nonzero if usable.all() else is_nonzero[usable]).any(axis=0)
        self._is_live["antenna"] |= is_live.any(axis=(1, 2))
        self._is_live["subcarrier"] |= is_live.any(axis=(0, 1))
        for numbers, is_lost in zip(
            self.lost.values(), (is_zero, has_nan, np.isinf(grid).any(axis=(1, 2, 3))), strict=True
        ):
            numbers.extend((self._seen + np.flatnonzero(is_lost)).tolist())
        self._seen += len(block)
        self._samples_with_values += int(usable.sum()) + len(partly)
        return usable

    def check(self, fields: ChannelFields) -> None:
        """Refuse dead antennas and subcarriers, and an FFT order that was not declared.

        A user who lists what to keep accepts these as they are.
        """
        self._refuse_dead(fields)
        kept, is_live = self._arrangement.kept["subcarrier"], self._is_live["subcarrier"]
        if fields.subcarrier_order == "rising" and not fields.keep_subcarriers and is_live.any():
            refuse_fft_order(kept, kept[is_live], self._arrangement.axes.size("subcarrier"))

    def refuse_infinity(self, fields: ChannelFields) -> None:
        """Refuse an infinity outside a dead antenna or subcarrier.

        It is an overflow, which the user should know of.
        """
        if (infinite := self.lost["infinite"]) and not (fields.keep_antennas or fields.keep_subcarriers):
            raise InvalidInputError(
                f"Sample {infinite[0] + 1:,} (counting from 1) holds an infinite value. Correct it."
            )

    def _refuse_dead(self, fields: ChannelFields) -> None:
        for axis, counts in self._nan_counts.items():
            is_dead = counts > DEAD_SHARE * self._samples_with_values
            is_dead &= counts >= min(LEAST_DEAD_SAMPLES, self._samples_with_values)
            if not is_dead.any() or getattr(fields, f"keep_{axis}s"):
                continue
            kept = self._arrangement.kept[axis]
            dropped = np.setdiff1d(np.arange(self._arrangement.axes.size(axis)), kept[~is_dead])
            several = bool(is_dead.sum() > 1)
            ways = [
                Suggestion(f"drop_{axis}s", as_ranges(dropped), f"to leave {'them' if several else 'it'} out")
            ]
            if counts.max() < self._samples_with_values:
                ways.append(Suggestion(f"keep_{axis}s", as_ranges(kept), "to leave those samples out"))
            raise InvalidInputError(
                f"The {axis}{'s' * several} {as_ranges(kept[is_dead])[:200]} (counting from 0) "
                f"{'are' if several else 'is'} NaN, infinite or a fill value in {'up to ' * several}"
                f"{counts.max():,} of {self._samples_with_values:,} samples.",
                suggestions=ways,
            )

    def account(self, left_out: LeftOut) -> None:
        for cause, reason in (("zero", "all zero"), ("nan", "a NaN, an empty cell or a fill value")):
            count, numbers = len(self.lost[cause]), (number + 1 for number in self.lost[cause])
            left_out.add("samples", count, reason, f"{first_few(numbers, count)} (from 1)")

    def sample_numbers(self) -> dict[str, str]:
        """If some samples are left out, the file's numbers of those that stay, as ranges."""
        kept = np.delete(np.arange(self._seen), np.asarray(self.lost["zero"] + self.lost["nan"]))
        return {"sample_numbers": as_ranges(kept)} if len(kept) < self._seen else {}

    def always_zero(self) -> dict[str, str]:
        """The file's indices of the antennas and subcarriers that are zero in every usable sample."""
        kept = self._arrangement.kept
        return {
            f"zero_{axis}s": as_ranges(kept[axis][~live])
            for axis, live in self._is_live.items()
            if not live.all()
        }
