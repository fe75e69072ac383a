"""The interference as the data show it, for the soft bits.

The rounds keep only directions that clearly stand out, and take a burst for white. That suits the estimate.
A detector needs the weak directions too, and those of a neighbour that no pilot has seen.
"""

from dataclasses import replace

from chanest.array_library import library_of, single
from chanest.estimation.receiver.noise import Noise, by_block, in_blocks, measure
from chanest.estimation.receiver.symbols import Detection, Equalised, detector_in, doubts
from chanest.types import Channels, Mask, Reals

BLIND_STEPS = 5
"""Of finding a burst's directions from the data alone. They cut 16-QAM's bit errors from 8 % to 0.2 %."""
EM_STEPS = 3
"""They gain 0.4 dB of SNR beside a neighbour 20 dB over the noise."""
FEW_LOOKS = 3.0
"""Chance raises an eigenvalue, over the level, by about this many times the antennas over the looks."""


class DataNoise:
    """For y = Σₗ hₗ xₗ + n as `detector_in` takes it, and layers of the modulations `names`."""

    def __init__(self, y: Channels, h: Channels, errors: Reals, floor: Noise, names: tuple[str, ...]) -> None:
        self._y, self._h, self._errors, self._floor, self._names = y, h, errors, floor, names

    def _detected(self, noise: Noise) -> Detection:
        return detector_in(noise, self._y, self._h, self._errors).detected(self._names)

    def _residual(self, detection: Detection) -> Channels:
        return self._y - (self._h * detection.mean[:, :, None]).sum(axis=1)  # type: ignore[no-any-return]

    def blind(self, is_used: Mask) -> Equalised:
        """On elements (sample, symbol, subcarrier) whose interference is unknown.

        At first all of y counts as noise. That already rejects an interferer, since the filter keeps each
        layer's own direction. Each step then takes more of the layers out of the noise.
        """
        residual, kept = self._y, 1 + 0 * self._floor.level[:, None]
        for _ in range(BLIND_STEPS):
            detection = self._detected(
                measure(residual * is_used[:, None], single(is_used), kept, self._floor)
            )
            residual = self._residual(detection)
        return detection.equalised

    def sharpened(self, is_used: Mask, noise: Noise, detection: Detection) -> Equalised:
        """From a `detection` in `noise`, by EM on each block's covariance.

        What is in doubt about a symbol counts as noise along its layer. Without that, soft decisions would
        absorb the interference that leaks into them, and the filter would never learn to reject it.
        """
        xp, plain = library_of(self._y), replace(noise, whitening=None, of_symbols=None)
        looks = xp.maximum(by_block(single(is_used).sum(axis=1)).sum(axis=2), 1)[..., None]

        def scatter(left: Channels, right: Channels) -> Channels:
            left, right = (in_blocks(plain.whitened(each * is_used[:, None])) for each in (left, right))
            return left @ right.conj().mT

        for _ in range(EM_STEPS):
            residual, unsure = self._residual(detection), doubts(self._h, detection.covariance)
            scatters = scatter(residual, residual)
            for layer in range(len(self._names)):
                scatters += scatter(unsure[:, layer], self._h[:, layer])
            powers, modes = xp.linalg.eigh(scatters / (looks * noise.level[:, None, None])[..., None])
            gains = xp.maximum(powers - FEW_LOOKS * powers.shape[2] / looks, 1) ** -0.5
            found = replace(plain, whitening=(modes * gains[:, :, None]).conj().mT)
            # The residual holds the estimate's error already.
            detection = detector_in(found, self._y, self._h, 0.0).detected(self._names)
        return detection.equalised
