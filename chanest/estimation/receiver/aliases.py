"""Between its pilots, a link's estimate is the mean over the aliases of its timing and frequency offsets.

Pilots that repeat with a stride cannot tell an offset from one that differs by their alias period. Between
the pilots the two turn the channel differently, so each counts by its prior, and the doubt becomes error.
"""

from chanest.array_library import library_of, phasors, squared_magnitudes
from chanest.estimation.receiver.link import Link
from chanest.estimation.receiver.plan import Windows
from chanest.estimation.receiver.profiles import SiteDelays
from chanest.types import Array, Mask, Reals

OFFSET_PRIOR, DELAY_PRIOR = 0.013, 0.13
"""An alias that lies this much further from what is usual is e times less likely: a frequency offset in
cycles per symbol, which is 360 Hz at a spacing of 30 kHz, and a delay as a share of the alias period."""


def weigh_aliases(
    links: list[Link], found: dict[str, Array], site: SiteDelays, windows: Windows, by_data: Mask | bool
) -> None:
    """Changes `h` and `error_variance` of `found`.

    The aliases in time may be settled `by_data`, (sample,). One in delay turns whole subcarriers by a half or
    a quarter, which leaves a square constellation as it was.
    """
    xp = library_of(found["h"])
    steps = xp.arange(3) - 1
    for layer, link in enumerate(links):
        axis, comb = link.grid.symbols, link.grid.comb
        grids = {name: found[name][:, layer] for name in {"h", "error_variance"} & found.keys()}
        if (period := 1 / comb.stride) < 1:
            strays = site.strays(link.in_band.mean_delay[:, None] - period * steps, period)
            tones = xp.arange(len(windows.columns)) % comb.width - int(comb.tones[0])
            _weigh(grids, strays / (DELAY_PRIOR * period), period * steps, tones[None])
        if axis.period < 1:
            strays = abs((link.in_time.offset * (1 - 1 * by_data))[:, None] + axis.period * steps)
            _weigh(
                grids, strays / OFFSET_PRIOR, axis.period * steps, xp.arange(axis.count)[:, None] - axis.first
            )


def _weigh(grids: dict[str, Array], strays: Reals, shifts: Reals, distances: Reals) -> None:
    """Average one layer's `grids` over three aliases, of which the middle one was taken.

    Args:
        grids: (sample, antenna, symbol, subcarrier).
        strays: How far each alias lies from what is usual, in units of its prior, (sample, alias).
        shifts: Of each alias from the one that was taken, in cycles per step, (alias,).
        distances: Of every position from a pilot, (symbol or 1, subcarrier or 1).
    """
    xp = library_of(strays)
    if not bool((strays[:, ::2] < strays[:, 1:2] + 4).any()):
        return
    odds = xp.exp(-((strays - xp.amin(strays, axis=1, keepdims=True)) ** 2))
    turns = phasors(shifts[:, None] * distances.ravel())
    factors = xp.asarray(odds / odds.sum(axis=1, keepdims=True), turns.dtype) @ turns
    factors = factors.reshape(len(strays), 1, *distances.shape)
    if "error_variance" in grids:
        doubts = xp.maximum(1 - squared_magnitudes(factors) - 1e-6, 0)
        grids["error_variance"] += doubts * squared_magnitudes(grids["h"])
    grids["h"] *= factors
