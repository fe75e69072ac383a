"""From the links' posteriors to the named arrays of an answer, each with the samples first."""

from chanest.array_library import library_of, moved_to
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.receiver.plan import BLOCK, Windows
from chanest.estimation.receiver.posterior import LinkPosterior, measured
from chanest.estimation.receiver.rounds import Round
from chanest.types import Array, Indices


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


def write(whole: dict[str, Array], samples: Indices, part: dict[str, Array]) -> None:
    """The first `part` holds every sample. Each later one replaces some."""
    for name, values in part.items():
        if name in whole:
            whole[name][samples] = values
        else:
            whole[name] = values
