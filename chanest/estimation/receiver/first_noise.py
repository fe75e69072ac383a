"""The noise that the first round assumes, before any link is known.

Interference that this round takes for a link's paths is hard to take back. So whatever looks like
interference counts little at first, and the residual then shows what it really was.
"""

from dataclasses import replace

from chanest.array_library import library_of, single, squared_magnitudes, stacked
from chanest.estimation.receiver.joint import Received
from chanest.estimation.receiver.looks import strongest
from chanest.estimation.receiver.noise import Noise, by_block
from chanest.estimation.receiver.plan import BLOCK, LinkGrid
from chanest.types import Channels, Reals

LEAST_NOISE = 1e-7
"""Relative to the power of y. Single precision ends there, and a level that is not stated starts there."""
PEAK_RATIO = 8.0
"""Fading seldom lifts a subcarrier's power this far over what a third of the band exceeds."""
CAUTION = 1.05
"""On a level that is measured. One that is too low shows as paths at every delay, which costs 64 antennas
0.5 dB at −10 dB SNR."""
ROUGH_RATIO, ROUGH_SCATTER = 2.5, 5.0
"""A block or a symbol stands out if it is the first of these times as rough as a third of them, and by more
if it has few values: by the exponential of the second over the root of their number."""


def first_noise(received: Received, stated: Noise, own_share: float) -> Noise:
    """`stated`, or more. A white floor of up to `own_share` of a link's power may be the link itself."""
    noise = _with_rough_parts(received, _with_peaks_limited(received.y, received.is_used, stated))
    return replace(noise, level=_level(received, noise, own_share))


def _with_peaks_limited(y: Channels, is_used: Reals, stated: Noise) -> Noise:
    """A spur far above the signal would be taken for paths at every delay."""
    xp, counts = library_of(y), is_used.sum(axis=1)
    powers = squared_magnitudes(y).sum(axis=(1, 2)) / xp.maximum(counts, 1)
    powers = powers if stated.weights is None else powers * xp.minimum(stated.weights, 1)
    usual = xp.sort(powers)[:, -(int((counts[0] > 0).sum()) // 3 + 1), None] + stated.level[:, None]
    if not bool((is_peak := powers > PEAK_RATIO * usual).any()):
        return stated
    weights = xp.where(is_peak, usual / xp.maximum(powers, usual), 1)
    return replace(stated, weights=weights if stated.weights is None else weights * stated.weights)


def _with_rough_parts(received: Received, stated: Noise) -> Noise:
    """A channel is smooth from pilot to pilot, and a neighbour's symbols are not.

    The second differences along the band show a neighbour on a few blocks, which the tapered periodograms of
    the rounds would miss at the band's edge. They also show a burst, which would pass for a fast channel.
    """
    xp, white, subcarriers = library_of(received.y), stated.whitened(received.y), received.y.shape[3]
    layers = stacked(
        [_roughness(white, x, grid) for grid, x in zip(received.grids, received.sent, strict=True)]
    )
    noise = replace(stated, of_symbols=_rough_weights(layers.sum(axis=4), stated.level))
    if (weights := _rough_weights(by_block(layers.sum(axis=3)).sum(axis=4), stated.level)) is None:
        return noise
    weights = weights[:, xp.arange(subcarriers) // BLOCK]
    return replace(noise, weights=weights if stated.weights is None else weights * stated.weights)


def _rough_weights(layers: Reals, level: Reals) -> Reals | None:
    """The inverse scale of each part, or None if all are alike. `layers` is (layer, 2, sample, part)."""
    xp, counts = library_of(layers), layers[:, 1]
    roughness = layers[:, 0] / xp.maximum(counts, 1)
    ranked = xp.sort(xp.where(counts > 0, roughness, 1e30))
    usual = xp.maximum(
        xp.take_along_axis(ranked, (counts > 0).sum(axis=2, keepdims=True) // 3, 2), level[:, None]
    )
    is_rough = roughness > usual * ROUGH_RATIO * xp.exp(ROUGH_SCATTER * xp.maximum(counts, 1) ** -0.5)
    if not bool(is_rough.any()):
        return None
    # Every layer in a part must find it rough.
    weights = xp.amax(xp.where(is_rough, usual / xp.maximum(roughness, usual), 1) * (counts > 0), axis=0)
    return xp.where(weights > 0, weights, 1) if bool(((weights > 0) & (weights < 1)).any()) else None


def _roughness(y: Channels, x: Channels, grid: LinkGrid) -> Reals:
    """The energy of white noise that would bend y x̄ as much, and in how many values.

    Args:
        y: (sample, antenna, symbol, subcarrier).
        x: One layer's pilots on its `grid`.

    Returns:
        The two as (2, sample, symbol, subcarrier).
    """
    xp, values, is_sent = library_of(y), grid.cut(y) * x.conj(), x[:, 0] != 0
    steps = (values[..., 1:] * values[..., :-1].conj()).sum(axis=(1, 2, 3, 4), keepdims=True)
    turn = steps / (abs(steps) + 1e-30)  # by the link's mean delay
    bends = values[..., 2:] * turn.conj() - 2 * values[..., 1:-1] + values[..., :-2] * turn
    is_whole = is_sent[..., 2:] & is_sent[..., 1:-1] & is_sent[..., :-2]
    powers = squared_magnitudes(bends).sum(axis=1) / (6 * squared_magnitudes(x[:, 0, ..., 1:-1]) + ~is_whole)
    at_tones, on_grid = (xp.zeros((2, len(y), *each.shape[2:]), xp.float32) for each in (values, y))
    at_tones[0, ..., 1:-1], at_tones[1, ..., 1:-1] = powers * is_whole, y.shape[1] * is_whole
    grid.add_to(on_grid, at_tones)
    return on_grid  # type: ignore[no-any-return]


def _level(received: Received, stated: Noise, own_share: float) -> Reals:
    """The floor between the paths in the first layer's delay profile, or the stated level if that is close.

    Late paths raise that floor too, so it is measured away from the link's strongest direction over time,
    and that of a layer under a cover code. With one symbol there is no such direction, and a floor far below
    the link is given the benefit of doubt.
    """
    xp, grid, x = library_of(received.y), received.grids[0], received.sent[0]
    values = grid.cut(stated.whitened(received.y)) * x.conj()
    values = values * (squared_magnitudes(x).mean(axis=(2, 3, 4), keepdims=True) ** -0.5 * grid.comb.taper)
    samples, antennas, symbols, _, tones = values.shape

    def floor_of(looks: Channels) -> Reals:
        rows = looks.reshape(samples, -1, tones)
        return grid.comb.floor(
            grid.comb.periodogram(rows, grid.comb.fewest_points).mean(axis=1), rows.shape[1]
        )

    def weaker(rows: Channels, most: int) -> Channels:
        """`rows` (sample, row, value) along all but the `most` strongest directions over the rows."""
        return strongest(-rows @ rows.conj().mT, rows.shape[1] - most) @ rows

    floor = quiet = floor_of(values)
    has_floor, courses = grid.has_floor, min(1 + grid.symbols.has_cover_code, symbols - 1)
    if not (has_floor or symbols > 1) or not bool((floor > 1.5 * stated.level).any()):
        return stated.level
    power = squared_magnitudes(values).mean(axis=(1, 2, 3, 4))
    if symbols > 1:
        quiet = floor_of(weaker(values.swapaxes(1, 2).reshape(samples, symbols, -1), courses))
    else:
        if antennas > 1:
            quiet = floor_of(weaker(values.reshape(samples, antennas, -1), min(antennas // 2, tones // 4)))
        quiet = xp.where(stated.level > 10 * LEAST_NOISE * power, stated.level, xp.minimum(quiet, floor))
    floor = xp.maximum((floor - own_share * xp.maximum(power - floor, 0)) * has_floor, quiet)
    return single(xp.where(floor > 1.5 * stated.level, CAUTION * floor, stated.level))
