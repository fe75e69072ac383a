"""Cuts a batch into blocks, and gives each the quickest filters that are precise enough for it.

The choice depends on the request alone, never on what is cached, so answers repeat exactly.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from chanest.array_library import row_energies
from chanest.cache import Cache, Holder
from chanest.estimation.backends.blocks import Block, blocks_of, can_prepare, precision_for
from chanest.estimation.backends.cpu.common import CompiledDeterminants
from chanest.estimation.backends.cpu.eigen import EigenFilters
from chanest.estimation.backends.cpu.prepared import PreparedFilters
from chanest.estimation.backends.diagonal import DiagonalFilters
from chanest.estimation.mixture.backend import Filtered, Rows
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.threads import parallel_map
from chanest.types import Channels, Reals

MIN_SHARING_ROWS, MIN_DIAGONAL_SHARING_ROWS = 32, 16
"""Vectors that share a noise variance with this many get blocks of their own, and prepared filters."""
PREPARED_BLOCK_ROWS = 1024
DIAGONAL_BLOCK_ENTRIES = 2**17
MAX_BLOCK_MODES = 2**23


class CpuFilterBank:
    def __init__(self, observed: ObservedMixture, cache: Cache) -> None:
        self._observed, self._cache, self._held = observed, cache, Holder(cache)

    def for_each_block(
        self, load: Callable[[Rows], Channels], noise_variance: Reals, use: Callable[[Rows, Filtered], None]
    ) -> None:
        components, size = self._observed.eigenvalues.shape
        # The projections of a block should stay near the cache, yet make a matrix product worth its set-up.
        most_rows = MAX_BLOCK_MODES // (components * size) + 1
        sharing_rows = mixed_rows = min(max(2**19 // (components * size), 128), 1024, most_rows)
        least_rows = MIN_SHARING_ROWS
        if self._observed.eigenvectors is None:
            least_rows = MIN_DIAGONAL_SHARING_ROWS
            sharing_rows = max(DIAGONAL_BLOCK_ENTRIES // max(size, components), 16)
        elif can_prepare(self._observed):
            sharing_rows = min(PREPARED_BLOCK_ROWS, most_rows)
        parallel_map(
            lambda block: use(block.rows, self._apply(load(block.rows), block)),
            blocks_of(noise_variance, least_rows, sharing_rows, mixed_rows),
        )

    def _apply(self, y: Channels, block: Block) -> Filtered:
        observed, energies = self._observed, row_energies(y)
        precision = precision_for(observed, energies, block)
        y = np.ascontiguousarray(y, np.complex128 if precision == "double" else np.complex64)
        if precision == "prepared":
            variance = float(block.variances[0])
            prepared = self._cache.get((observed.key, variance), partial(PreparedFilters, observed, variance))
            return prepared.apply(y, energies, block.variances)
        key, dtype = (observed.key, precision), y.real.dtype
        if observed.eigenvectors is None:
            return self._held.get(key, partial(_diagonal_filters, observed, dtype)).apply(y, block.variances)
        return self._held.get(key, partial(EigenFilters, observed, dtype)).apply(y, energies, block.variances)


def _diagonal_filters(observed: ObservedMixture, dtype: DTypeLike) -> DiagonalFilters:
    return DiagonalFilters(observed, np, dtype, CompiledDeterminants(observed.eigenvalues))
