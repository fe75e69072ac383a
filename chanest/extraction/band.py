"""How a sounder's software processed the band: its occupied bins, its window, and its transform to taps.

A path that is fitted with the wrong pulse splits. Under a Hann window it becomes three, one cell apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import scipy.fft

from chanest.extraction.axes import Subcarriers, Taps, Tones, spectrum_of
from chanest.extraction.options import ExtractionOptions
from chanest.types import Array, Channels, Mask, Reals

Form: TypeAlias = Literal["subcarriers", "sinc", "carrier first", "lowest first"]
"""The data's last axis: subcarriers, the taps of an ideal low-pass, or an inverse DFT in either order."""

_WINDOWS = {"hann": (np.hanning, 1), "hamming": (np.hamming, 0), "blackman": (np.blackman, 1)}
"""Each window's function, and the number of zeros at either end, which look like empty bins."""
_LEAST_DIVISOR = 0.05  # a window is divided out down to this, or its ends would magnify every error
_EMPTY = 1e-12  # of the strongest bin's power: the rounding of single precision
_GUARD_LEVEL, _WINDOW_LEVEL = 0.25, 0.05
"""The power at the band's ends, over the mean, below which guard bands or windows are worth a trial."""


@dataclass(frozen=True, eq=False)
class Band:
    form: Form
    size: int
    """The length of the data's last axis. With `places`, it is the number of bins that they span."""
    occupied: range
    """The bins that hold the sounding, by rising frequency."""
    window: str = "none"
    places: tuple[int, ...] | None = None
    """The bin of each of the data's subcarriers, if they are in FFT order or have gaps."""
    shift: float = 0.0
    """How many bins the bin `size // 2` lies above the carrier."""
    tones: tuple[float, ...] = ()
    """For frequencies on no common grid: `Tones.places`."""
    calibration: Array | None = None
    """The back-to-back response in the data's form: (entry,), or arranged as a sample is."""
    estimate: Channels | None = None
    """Without a calibration: the response that all paths were found to share, (occupied bin,)."""
    earliest: float | None = None
    """The lowest delay that is reported, in cells."""

    @cached_property
    def _weights(self) -> Reals:
        if self.window == "none":
            return np.ones(len(self.occupied))
        function, zeros = _WINDOWS[self.window]
        return np.asarray(function(len(self.occupied) + 2 * zeros)[zeros : -zeros or None], float)

    @cached_property
    def divisor(self) -> Reals:
        """The window that `arrange` divides out, (bin,), which makes the noise white again."""
        return np.maximum(self._weights, _LEAST_DIVISOR)

    @cached_property
    def _equalizer(self) -> tuple[Reals | None, Array]:
        """The gains, (bin,), that paths keep, and the factor that takes the rest of the response out.

        The response's magnitude is not divided out, since that would raise the noise where it is low.
        """
        response = self.estimate
        if self.calibration is not None:
            response = self.whole(self.calibration)[..., self.occupied.start : self.occupied.stop]
        if response is None:
            return None if self.window == "none" else self._weights / self.divisor, 1 / self.divisor
        powers = np.abs(response.reshape(-1, len(self.occupied))) ** 2
        gains = np.sqrt(powers.mean(axis=0) / powers.mean()) * _is_filled(powers.min(axis=0))
        factors = np.divide(gains, response * self.divisor, out=np.zeros_like(response), where=gains > 0)
        return gains * self._weights / self.divisor, factors

    @cached_property
    def axis(self) -> Subcarriers:
        if self.form == "sinc":
            return Taps(self.size)
        arguments = len(self.occupied), self._equalizer[0], self.earliest
        return Tones(*arguments, self.tones) if self.tones else Subcarriers(*arguments)

    @property
    def middle(self) -> float:
        """How far the axis's middle lies above the carrier, in occupied bandwidths.

        For taps it is taken as 0.
        """
        bins = len(self.occupied)
        shift = self.shift + self.occupied.start + bins // 2 - self.size // 2
        return shift / bins if self.form == "subcarriers" else 0.0

    def whole(self, sample: Array) -> Channels:
        """The sample on the whole band, (..., size), as rising frequencies or as taps of equal energy."""
        values = np.asarray(sample, complex)
        if self.places:
            band = np.zeros((*values.shape[:-1], self.size), complex)
            band[..., self.places] = values
            return band
        if self.form == "subcarriers":
            return values
        if self.form == "sinc":
            return np.asarray(values * np.sqrt(self.size))
        return spectrum_of(values) if self.form == "carrier first" else np.asarray(scipy.fft.fft(values))

    def arrange(self, sample: Array) -> tuple[Channels, Subcarriers]:
        """The occupied bins with window and response taken out, and their axis.

        A bin that is zero counts as not sounded.
        """
        values = self.whole(sample)[..., self.occupied.start : self.occupied.stop]
        axis = self.axis
        if self.form != "sinc" and 0 < (sounded := _is_filled(_power(values))).sum() < axis.size:
            axis = replace(axis, gains=sounded * (1.0 if axis.gains is None else axis.gains))
        return values * self._equalizer[1], axis

    def notes(self) -> list[str]:
        notes = []
        if len(self.occupied) < self.size:
            notes.append(f"The sounding fills {len(self.occupied):,} of the band's {self.size:,} bins.")
        if self.window != "none":
            notes.append(f"A {self.window.capitalize()} window was divided out. window=none leaves it in.")
        if self.estimate is not None:
            notes.append(
                "The paths share a response that varies by "
                f"{np.ptp(20 * np.log10(np.abs(self.estimate))):.1f} dB and "
                f"{np.degrees(np.ptp(np.unwrap(np.angle(self.estimate)))):.0f}° over the band. It is taken "
                "for the sounder's, and divided out. calibration replaces it."
            )
        return notes


def possible_bands(plain: Band, samples: Sequence[Array], options: ExtractionOptions) -> Iterator[Band]:
    """Yield each band that agrees with the fields and with the power spectrum of `samples`."""
    if plain.form == "sinc" or plain.tones:
        yield plain
        if options.pulse == "sinc" or plain.tones:
            return
    dft_forms: tuple[Form, ...] = ("carrier first", "lowest first")
    for form in (plain.form,) if plain.form == "subcarriers" else dft_forms:
        band = replace(plain, form=form)
        powers = [_power(band.whole(sample)) for sample in samples]
        power = np.mean([each / (each.max() or 1) for each in powers], axis=0)
        filled = np.flatnonzero(_is_filled(power))
        if len(filled) < 2:
            yield band
            continue
        yield (band := replace(band, occupied=range(int(filled[0]), int(filled[-1]) + 1)))
        levels, rim = power[filled] / power[filled].mean(), max(len(filled) // 20, 1)
        ends = levels[:rim].mean(), levels[-rim:].mean()
        if options.window == "auto" and plain.calibration is None and max(ends) < _WINDOW_LEVEL:
            yield from (replace(band, window=name) for name in _WINDOWS)
        if min(ends) < _GUARD_LEVEL and len(inner := filled[_between_guards(levels, min(ends))]) > 1:
            yield replace(band, occupied=range(int(inner[0]), int(inner[-1]) + 1))


def _between_guards(levels: Reals, guard_level: float) -> slice:
    """Find the bins between the guard bands, in `levels` whose mean is 1.

    It is the run in which most levels are nearer, in dB, to 1 than to `guard_level`.
    """
    votes = np.r_[0, np.where(levels > np.sqrt(guard_level), 1, -1).cumsum()]
    stop = int(np.argmax(votes - np.minimum.accumulate(votes)))
    return slice(int(votes[: stop + 1].argmin()), stop)


def _power(values: Channels) -> Reals:
    """The power in each bin, summed over all other axes."""
    return np.asarray(np.sum(np.abs(values.reshape(-1, values.shape[-1])) ** 2, axis=0))


def _is_filled(power: Reals) -> Mask:
    return np.asarray(power > _EMPTY * power.max())
