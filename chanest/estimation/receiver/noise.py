"""Each slot's own noise and interference, measured in what the links leave of y.

    Q(symbol, subcarrier) = level · scale(symbol) · scale(subcarrier) · colour(block)

The level is white. A block of 12 subcarriers keeps only those eigenvalues of its residual's covariance that
stand out from it, as a neighbour's terminal makes them. A subcarrier that stands out from its block, as a
spur does, gets a scale of its own. So does a symbol that a burst has hit. What the caller stated is a floor
under all of this.
"""

import math
from dataclasses import dataclass, replace

from chanest.array_library import library_of, moved_to, single, squared_magnitudes
from chanest.estimation.receiver.plan import BLOCK, Windows
from chanest.types import Array, Channels, Indices, Mask, Reals

EDGE_MARGIN, LEAST_EDGE = 1.15, 2.0
"""An eigenvalue stands out if it passes the largest that white noise gives (Marchenko and Pastur) by the
first factor, and the level by the second. A lower one may be the estimate's own error, and costs little."""
OUTLIER_NATS = 11.0
"""The log-likelihood ratio at which a subcarrier or a symbol counts as louder than chance."""
COLOUR_NATS = 2.0
"""Likewise the colour of a lone block. White noise then passes for coloured in about one slot of 300."""
BURST_RATIO = 1.5
"""Up to this factor, symbols differ by the estimate's own error, which is largest at a slot's ends."""


@dataclass(frozen=True, eq=False)
class Noise:
    """Of each sample. What is None is even.

    Attributes:
        level: (sample,).
        weights: The inverse of each subcarrier's scale, (sample, subcarrier).
        whitening: W with Wᴴ W = colour⁻¹, (sample, block, antenna, antenna).
        of_symbols: The inverse of each symbol's scale, (sample, symbol).
    """

    level: Reals
    weights: Reals | None = None
    whitening: Channels | None = None
    of_symbols: Reals | None = None

    @property
    def is_white(self) -> bool:
        return self.weights is None and self.whitening is None and self.of_symbols is None

    def is_uneven(self) -> Mask:
        """Which samples have noise that is not white, (sample,)."""
        xp, is_uneven = library_of(self.level), self.level < 0
        for weights in (self.weights, self.of_symbols):
            is_uneven = is_uneven if weights is None else is_uneven | (weights != 1).any(axis=1)
        if self.whitening is not None:
            is_uneven = is_uneven | (xp.einsum("sbaa->sba", self.whitening).real < 0.999).any(axis=(1, 2))
        return is_uneven

    def of(self, samples: Indices) -> "Noise":
        return replace(self, **{name: each[samples] for name, each in vars(self).items() if each is not None})

    def on_windows(self, windows: Windows) -> "Noise":
        """From the band to its windows laid end to end."""
        xp, weights, whitening = library_of(self.level), self.weights, self.whitening
        if weights is not None:
            weights = xp.maximum(windows.spread(weights), 1e-30)
        if whitening is not None:
            whitening = whitening[
                :, moved_to(xp, windows.columns[::BLOCK].clip(max=windows.size - 1) // BLOCK)
            ]
        return Noise(self.level, weights, whitening)

    @property
    def mean_level(self) -> Reals:
        """Over the symbols."""
        return self.level if self.of_symbols is None else self.level * (1 / self.of_symbols).mean(axis=1)

    def mean_powers(self, is_used: Mask) -> Reals:
        """Of one antenna, over the subcarriers that are used, (sample,)."""
        if self.is_white:
            return self.level
        xp, scales = library_of(self.level), 1.0 if self.weights is None else 1 / self.weights
        if self.whitening is not None:
            means = squared_magnitudes(xp.linalg.inv(self.whitening)).sum(axis=2).mean(axis=2)
            scales = scales * means[:, xp.arange(is_used.shape[1]) // BLOCK]
        return self.mean_level * (scales * is_used).sum(axis=1) / is_used.sum(axis=1)  # type: ignore[no-any-return]

    def whitened(self, grid: Channels) -> Channels:
        """`grid` (sample, antenna, symbol, subcarrier) with noise that is white, at the same level."""
        if self.whitening is not None:
            grid = from_blocks(self.whitening @ in_blocks(grid), grid.shape)
        if self.of_symbols is not None:
            grid = grid * self.of_symbols[:, None, :, None] ** 0.5
        return grid if self.weights is None else grid * self.weights[:, None, None] ** 0.5

    def solve(self, grid: Channels) -> Channels:
        """Q⁻¹ `grid`."""
        if self.whitening is not None:
            grid = from_blocks(self.whitening.conj().mT @ (self.whitening @ in_blocks(grid)), grid.shape)
        weights = 1 / self.level[:, None] if self.weights is None else self.weights / self.level[:, None]
        over_time = 1 if self.of_symbols is None else self.of_symbols[:, None, :, None]
        return grid * (weights[:, None, None] * over_time)

    def precisions(self, subcarriers: int) -> Reals:
        """The mean eigenvalue of Q⁻¹ on a symbol without a burst, (sample, subcarrier or 1)."""
        precisions = 1 / self.level[:, None] if self.weights is None else self.weights / self.level[:, None]
        if self.whitening is None:
            return precisions
        means = squared_magnitudes(self.whitening).sum(axis=2).mean(axis=2)
        return precisions * means[:, library_of(means).arange(subcarriers) // BLOCK]  # type: ignore[no-any-return]

    def covariances(self, antennas: int, subcarriers: int) -> Channels:
        """(sample, block, antenna, antenna). A block has the mean scale of its subcarriers."""
        xp, blocks = library_of(self.level), -(-subcarriers // BLOCK)
        scales = (
            xp.ones((len(self.level), subcarriers), xp.float32) if self.weights is None else 1 / self.weights
        )
        counts = by_block(xp.ones(subcarriers, xp.float32)).sum(axis=-1)
        levels = (self.mean_level[:, None] * by_block(scales).sum(axis=-1) / counts).reshape(-1, blocks, 1, 1)
        if self.whitening is None:
            return levels * xp.eye(antennas, dtype=xp.complex64)  # type: ignore[no-any-return]
        factors = xp.linalg.inv(self.whitening)
        return levels * (factors @ factors.conj().mT)  # type: ignore[no-any-return]


def measure(residual: Channels, is_used: Reals, kept_shares: Reals, stated: Noise) -> Noise:
    """The noise that `residual` (sample, antenna, symbol, subcarrier) shows.

    Args:
        residual: y less the links' estimates. Zero on the elements that are not used.
        is_used: 1 on those that are, (sample or 1, symbol, subcarrier).
        kept_shares: How much of the noise's power the estimates left in it, (sample, symbol or 1).
        stated: The floor.
    """
    xp, antennas = library_of(residual), residual.shape[1]
    white = stated.whitened(residual) * (kept_shares**-0.5)[:, None, :, None]
    kept_share = _mean_over_symbols(kept_shares, is_used)
    if stated.weights is not None:  # a subcarrier that is stated to be loud says little of the level
        is_used = is_used * (stated.weights[:, None] > 0.1)
        white = white * is_used[:, None]
    looks = is_used.sum(axis=1)  # (sample, subcarrier)
    energies = squared_magnitudes(white).sum(axis=1)
    weights = _outlier_weights(energies.sum(axis=1), looks * antennas, stated.level)
    if weights is not None:
        white, energies = white * weights[:, None, None] ** 0.5, energies * weights[:, None]
    energies = energies.sum(axis=2)
    of_symbols = _burst_weights(energies, is_used.sum(axis=2) * antennas, stated.level)
    white_share = 1 + 0 * kept_share
    if of_symbols is not None:
        white, energies = white * of_symbols[:, None, :, None] ** 0.5, energies * of_symbols
        white_share = _mean_over_symbols(of_symbols, is_used)
    values = xp.maximum(looks.sum(axis=1) * antennas, 1)
    # What the estimates took out of a block leaves it fewer independent looks.
    blocks, looks = (
        in_blocks(white) * (kept_share**0.5)[:, None, None, None],
        by_block(looks).sum(axis=-1) * kept_share[:, None],
    )
    level, whitening = _colours(blocks, looks, energies.sum(axis=1) / values, white_share, stated)
    is_higher = level > stated.level * (1 + 2 / (values * kept_share) ** 0.5)
    found = Noise(xp.where(is_higher, level, stated.level), weights, whitening, of_symbols)
    if stated.weights is not None:
        found = replace(found, weights=stated.weights if weights is None else stated.weights * weights)
    if stated.whitening is not None:
        found = replace(
            found, whitening=stated.whitening if whitening is None else whitening @ stated.whitening
        )
    return found


def _mean_over_symbols(values: Reals, is_used: Reals) -> Reals:
    """Of `values` (sample, symbol or 1), each by the elements that its symbol uses."""
    counts = is_used.sum(axis=2) + 1e-6
    return (values * counts).sum(axis=1) / counts.sum(axis=1)  # type: ignore[no-any-return]


def _outlier_weights(energies: Reals, values: Reals, floor: Reals) -> Reals | None:
    """For subcarriers with these `energies`, each summed over so many `values`. None if none stands out."""
    xp = library_of(energies)
    powers = energies / xp.maximum(values, 1)
    overall = xp.maximum(energies.sum(axis=1) / xp.maximum(values.sum(axis=1), 1), floor)[:, None]
    if not bool((_excess_nats(powers / overall, values) > OUTLIER_NATS / 2).any()):
        return None
    # Each is judged by the median of its block, so that interference on whole blocks is left to the colour.
    is_used = by_block(xp.broadcast_to(values, powers.shape)) > 0
    ranked = xp.sort(xp.where(is_used, by_block(powers), 1e30))
    medians = xp.take_along_axis(ranked, is_used.sum(axis=-1, keepdims=True) // 2 % BLOCK, -1)[..., 0]
    usual = xp.maximum(medians, floor[:, None])[:, xp.arange(powers.shape[1]) // BLOCK]
    ratios = powers / usual
    is_outlier = _excess_nats(ratios, values) > 2 * OUTLIER_NATS
    return xp.where(is_outlier, 1 / xp.maximum(ratios, 1), 1) if bool(is_outlier.any()) else None


def _burst_weights(energies: Reals, values: Reals, floor: Reals) -> Reals | None:
    """The same for symbols. Each is judged by the lower quartile, as a neighbour may fill most."""
    xp, powers = library_of(energies), energies / library_of(energies).maximum(values, 1)
    is_used = xp.broadcast_to(values, powers.shape) > 0
    quartile = xp.take_along_axis(
        xp.sort(xp.where(is_used, powers, 1e30)), is_used.sum(axis=1)[:, None] // 4, 1
    )
    ratios = powers / xp.maximum(quartile, floor[:, None])
    is_burst = _excess_nats(ratios / BURST_RATIO, values) > OUTLIER_NATS
    return xp.where(is_burst, 1 / xp.maximum(ratios, 1), 1) if bool(is_burst.any()) else None


def _excess_nats(ratios: Reals, values: Reals) -> Reals:
    """The log-likelihood ratio that a mean of so many `values` has more than the expected power."""
    xp = library_of(ratios)
    ratios = xp.maximum(ratios, 1)
    return values * (ratios - 1 - xp.log(ratios))  # type: ignore[no-any-return]


def _colours(
    blocks: Channels, looks: Reals, power: Reals, white_share: Reals, stated: Noise
) -> tuple[Reals, Channels | None]:
    """The level, and each block's whitening, from `blocks` (sample, block, antenna, look) of this `power`.

    Scaling a burst down scales the white noise beside it too, which leaves `white_share` of that, (sample,).
    """
    xp, antennas = library_of(blocks), blocks.shape[2]
    usual = xp.maximum(power, stated.level)
    scatters = blocks @ blocks.conj().mT / usual[:, None, None, None]
    counts = xp.maximum(looks, 1e-3)
    nats = COLOUR_NATS + math.log(blocks.shape[1])
    is_coloured = _is_coloured(scatters, looks, nats).any(axis=1)
    is_coloured |= _is_coloured(scatters.sum(axis=1), looks.sum(axis=1), nats)
    if not bool(is_coloured.any()):
        return power, None

    powers, modes = xp.linalg.eigh(scatters * (usual[:, None] / counts)[:, :, None, None])
    edges = (EDGE_MARGIN * (1 + (antennas / counts) ** 0.5) ** 2).clip(min=LEAST_EDGE)[:, :, None]
    is_seen = (xp.arange(antennas) >= antennas - xp.ceil(looks)[:, :, None]) & (
        powers > 1e-5 * powers[..., -1:]
    )
    spread_out = xp.minimum(looks / antennas, 1)[
        :, :, None
    ]  # few looks leave their power in fewer eigenvalues
    ranked = xp.sort(xp.where(is_seen, powers * spread_out, 1e30).reshape(len(power), -1))
    level = xp.take_along_axis(ranked, is_seen.sum(axis=(1, 2))[:, None] // 4, 1)[:, 0]
    for _ in range(4):
        is_white = powers < edges * xp.maximum(level, stated.level)[:, None, None]
        louder = single((~is_white).sum(axis=2, keepdims=True))
        # Each eigenvector that is taken for interference takes one look's worth of noise from the others.
        shares = (is_white * xp.maximum(looks[:, :, None] - louder, 0)).sum(axis=(1, 2))
        level = (is_white * powers * looks[:, :, None]).sum(axis=(1, 2)) / xp.maximum(shares, 1e-3)
    level = xp.where(is_coloured, xp.minimum(level / white_share, xp.maximum(level, power)), power)
    floor = xp.maximum(level, stated.level)[:, None, None]
    if bool((is_white := is_white | ~is_coloured[:, None, None]).all()):
        return level, None
    gains = xp.where(is_white, 1, (floor / xp.maximum(powers, floor)) ** 0.5)
    return level, (modes * gains[:, :, None]) @ modes.conj().mT


def _is_coloured(scatters: Channels, looks: Reals, nats: float) -> Mask:
    """Whether sums of so many `looks` r rᴴ lie further from unit white noise than chance allows."""
    xp, antennas = library_of(scatters), scatters.shape[-1]
    counts = xp.maximum(looks, 1e-3)
    traces = xp.einsum("...aa->...", scatters).real
    distances = (
        squared_magnitudes(scatters).sum(axis=(-2, -1)) - 2 * looks * traces
    ) / counts + looks * antennas
    # ‖S − I‖² · looks is about χ² with antennas² degrees of freedom, with a longer tail for few looks.
    tail = 1 + 1.5 * (antennas / counts) ** 0.5 + 4 / counts
    limit = antennas**2 + tail * 2 * (antennas * math.sqrt(nats) + 0.7 * nats)
    return distances > limit  # type: ignore[no-any-return]


def by_block(values: Array) -> Array:
    """(..., subcarrier) as (..., block, 12), filled up with zeros."""
    xp = library_of(values)
    if missing := -values.shape[-1] % BLOCK:
        values = xp.concatenate([values, xp.zeros((*values.shape[:-1], missing), values.dtype)], axis=-1)
    return values.reshape(*values.shape[:-1], -1, BLOCK)


def in_blocks(grid: Channels) -> Channels:
    """(sample, antenna, symbol, subcarrier) as (sample, block, antenna, element)."""
    blocks = library_of(grid).moveaxis(by_block(grid), 3, 1)
    return blocks.reshape(*blocks.shape[:3], -1)  # type: ignore[no-any-return]


def from_blocks(blocks: Channels, shape: tuple[int, ...]) -> Channels:
    grid = library_of(blocks).moveaxis(blocks.reshape(*blocks.shape[:3], -1, BLOCK), 1, 3)
    return grid.reshape(*shape[:3], -1)[..., : shape[3]]  # type: ignore[no-any-return]
