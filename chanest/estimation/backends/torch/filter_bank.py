"""Cuts a batch into blocks that fill a GPU, and gives each the quickest filters that are precise enough."""

from collections.abc import Callable
from functools import partial

from chanest.array_library import row_energies
from chanest.cache import Cache, Holder
from chanest.estimation.backends.blocks import MAX_PREPARED_SIZE, Block, blocks_of, precision_for
from chanest.estimation.backends.diagonal import DiagonalFilters
from chanest.estimation.backends.torch.common import arithmetic, block_rows, in_pieces, rounds_products
from chanest.estimation.backends.torch.filters import FullFilters, determinants_of
from chanest.estimation.mixture.backend import Filtered, Rows
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.torch_library import TorchLibrary
from chanest.types import Channels, Reals

SHARING_SHARE = 8
"""A noise variance gets blocks of its own if its vectors fill an eighth of one. Starting a block costs more
than mixing fewer with the rest."""


class TorchFilterBank:
    def __init__(self, observed: ObservedMixture, cache: Cache, xp: TorchLibrary) -> None:
        self._observed, self._held, self._xp = observed, Holder(cache), xp

    def for_each_block(
        self, load: Callable[[Rows], Channels], noise_variance: Reals, use: Callable[[Rows, Filtered], None]
    ) -> None:
        components, size = self._observed.mixture.eigenvalues.shape
        mixed_rows = block_rows(self._xp, 2 * components * size)
        if self._observed.eigenvectors is None:
            sharing_rows = block_rows(self._xp, 8 * max(components, size))
        else:  # the products of pairs of entries, or the projections
            sharing_rows = block_rows(self._xp, size * max(components, min(size, MAX_PREPARED_SIZE)))

        def work(block: Block, piece: slice) -> None:
            block = block.piece(piece)
            use(block.rows, self._apply(load(block.rows), block))

        for block in blocks_of(noise_variance, mixed_rows // SHARING_SHARE, sharing_rows, mixed_rows):
            in_pieces(self._xp, block.size, block.size, partial(work, block))

    def _apply(self, y: Channels, block: Block) -> Filtered:
        observed = self._observed
        precision = "double" if rounds_products(self._xp) else precision_for(observed, row_energies(y), block)
        xp, dtype = arithmetic(self._xp, needs_double=precision == "double")
        y, variances = xp.ascontiguousarray(y, dtype), xp.asarray(block.variances)
        key, real = (observed.key, dtype), y.real.dtype
        if observed.eigenvectors is None:
            return self._held.get(
                key, lambda: DiagonalFilters(observed, xp, real, determinants_of(observed, xp))
            ).apply(y, variances)
        filters = self._held.get(key, partial(FullFilters, observed, xp, real))
        return (
            filters.by_products(y, variances) if precision == "prepared" else filters.by_modes(y, variances)
        )
