"""From the links' posteriors to the named arrays of an answer, each with the samples first."""

from chanest.array_library import library_of, moved_to, squared_magnitudes
from chanest.estimation.receiver.link import Link
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.receiver.plan import BLOCK, Windows
from chanest.estimation.receiver.posterior import LinkPosterior, measured
from chanest.estimation.receiver.rounds import Round
from chanest.estimation.receiver.spectrum import weighed_aliases
from chanest.types import Array, Indices, Mask

OFFSET_PRIOR, DELAY_PRIOR = 0.013, 0.13
"""The `scale` of `weighed_aliases`: for a frequency offset in cycles per symbol, which is 360 Hz at a spacing
of 30 kHz, and for a timing offset as a share of the pilots' alias period."""


def gathered(
    latest: Round,
    posteriors: list[LinkPosterior],
    noise: Noise,
    windows: Windows,
    include: tuple[str, ...],
) -> dict[str, Array]:
    """Grids are still on the windows laid end to end."""
    xp, (_, antennas, _, subcarriers) = library_of(noise.level), latest.received.y.shape

    def by_layer(values: list[Array]) -> Array:
        return values[0][:, None] if len(values) == 1 else xp.stack(values, axis=1)

    names = ["h", "unexplained", *({"error_variance", "responsibilities"} & set(include))]
    found = {name: by_layer([getattr(each, name) for each in posteriors]) for name in names}
    found["noise_variance"] = noise.mean_powers(latest.received.is_used.sum(axis=1) > 0)
    if "noise_covariance" in include:
        blocks = moved_to(xp, windows.places[::BLOCK] // BLOCK)
        found["noise_covariance"] = noise.covariances(antennas, subcarriers)[:, blocks]
    if "measurements" in include:
        layers = [measured(link, each.h) for link, each in zip(latest.links, posteriors, strict=True)]
        found |= {name: by_layer([each[name] for each in layers]) for name in layers[0]}
    return found


def weigh_aliases(
    links: list[Link], found: dict[str, Array], site_delay: float, windows: Windows, by_data: Mask | bool
) -> None:
    """Between its pilots, each link's estimate becomes the mean over the aliases of its offsets.

    Those in time may be settled `by_data`, (sample,). One in delay turns whole subcarriers by a half or a
    quarter, which leaves a square constellation as it was.
    """
    xp = library_of(found["h"])
    for layer, link in enumerate(links):
        axis, comb = link.grid.symbols, link.grid.comb
        tones = (xp.arange(len(windows.columns)) % comb.width - int(comb.tones[0]))[None]
        symbols = xp.arange(axis.count)[:, None] - axis.first
        cases = (
            (site_delay - link.in_band.mean_delay, 1 / comb.stride, DELAY_PRIOR / comb.stride, tones),
            (link.in_time.offset * (1 - 1 * by_data), axis.period, OFFSET_PRIOR, symbols),
        )
        for offsets, period, scale, distances in cases:
            if period == 1 or not bool((abs(offsets) > period / 2 - 2 * scale).any()):
                continue
            factors, doubts = (
                each.reshape(len(offsets), 1, *distances.shape)
                for each in weighed_aliases(offsets, period, scale, distances.ravel())
            )
            if "error_variance" in found:
                found["error_variance"][:, layer] += doubts * squared_magnitudes(found["h"][:, layer])
            found["h"][:, layer] *= factors


def write(whole: dict[str, Array], samples: Indices, part: dict[str, Array]) -> None:
    """The first `part` holds every sample. Each later one replaces some."""
    for name, values in part.items():
        if name in whole:
            whole[name][samples] = values
        else:
            whole[name] = values
