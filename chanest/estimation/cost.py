"""What a request will take, told from its shapes before any of it is spent.

These are rough estimates, which leave out the model's own cache of filters. `python -m benchmarks cost` sets
them beside measurements.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from chanest.estimation.model import Model
from chanest.estimation.receiver.data_noise import BLIND_STEPS, EM_STEPS
from chanest.estimation.receiver.plan import WIDEST_WINDOW
from chanest.estimation.receiver.symbols import BITS
from chanest.estimation.request.request import Request
from chanest.threads import CORES

_PRODUCTS_PER_SECOND = 2e9
"""Complex multiply-adds of one core, in large matrix products."""
_ENTRIES_PER_SECOND = 1e8
"""The same where each operand comes from memory, and is used once."""
_EIGENVALUE_PRODUCTS = 10
"""Times n³, for a Hermitian matrix's eigenvectors."""
_LINK_S = 0.002
"""To prepare one layer of one pattern of pilots, however small."""
_ROUNDS = 4
"""Of the receiver. It takes one in white noise, and up to seven in interference, which no shape shows."""
_DATA_ROUNDS = 6
"""Likewise with data symbols. It takes up to ten."""
_PILOT_S = 1e-6
"""To find the blocks on which the layers can be told apart, for each entry of `pilots`."""
_COMPLEX_BYTES = 16
_BLOCK_ENTRIES = 2**21
"""Of the blocks of small samples that a request works on at once."""


@dataclass(frozen=True)
class Cost:
    """Memory at the peak, and time on one core.

    Attributes:
        filter_bytes: The part of the memory that holds filters of about the model's own size.
    """

    memory_bytes: float = 0
    seconds: float = 0
    filter_bytes: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.memory_bytes + other.memory_bytes,
            self.seconds + other.seconds,
            self.filter_bytes + other.filter_bytes,
        )


def reading_cost(model: Model, values: Mapping[str, Any]) -> Cost:
    """Of `Model.read` on y and the options as they were sent, in whatever type, themselves included."""
    memory = seconds = 0.0
    for name, value in values.items():
        size = value.size if isinstance(value, np.ndarray) else len(value) if isinstance(value, list) else 1
        memory += getattr(value, "nbytes", 0)
        if name == "y":
            memory += size * _COMPLEX_BYTES / (1 if np.iscomplexobj(value) else 2)
        elif name == "observed":
            memory += size * model.layout.antennas * _COMPLEX_BYTES * 1.5
        elif name == "noise_covariance":
            memory += size * _COMPLEX_BYTES * 8
            seconds += size * max(np.shape(value)[1:], default=1) / _PRODUCTS_PER_SECOND
        else:
            memory += size * _COMPLEX_BYTES * {"observation_matrix": 2, "pilots": 3, "data": 1}.get(name, 5)
    return Cost(memory, seconds + memory / _COMPLEX_BYTES / _ENTRIES_PER_SECOND)


def answer_cost(model: Model, request: Request, method: str | None) -> Cost:
    """Of `Model.answer`, with the answer's arrays."""
    method = method or model.methods[0]
    has_receiver = model.site.band is not None and (method == "gmm" or np.isnan(request.noise.variances[0]))
    cost = _arrays(model, request, method) + (_receiver(model, request) if has_receiver else Cost())
    if model.site.band is None or method != "gmm":
        cost += _vectors(model, request, method) + _baseline_filters(model, request, method)
    if request.matrix is not None or any(factor is not None for factor in request.noise.factors):
        cost += _filters(model, request, method)
    return cost


def scoring_cost(model: Model, entries: int) -> Cost:
    """Of the likelihood of whole observations with so many entries in all, and of estimating their noise."""
    products = entries * (8 * _products_per_entry(model) + model.channel_shape[-1])
    return Cost(6 * _COMPLEX_BYTES * entries, products / _PRODUCTS_PER_SECOND)


def spectra_cost(model: Model) -> Cost:
    """Of `Model.angular_spectra`, whose grid has up to sixteen directions for each antenna."""
    mixture, directions = model.site.mixture, max(16 * model.layout.antennas, 1024)
    modes = 1 if mixture and mixture.eigenvectors is None else model.layout.antennas
    memory = _COMPLEX_BYTES * (2 * _components(model) * directions + 3 * modes * model.layout.antennas)
    return Cost(memory, 4 * _components(model) * modes * directions / _ENTRIES_PER_SECOND)


def answer_numbers(model: Model, request: Request, method: str | None) -> int:
    """The most real numbers in the answer. With few antennas or pilots observed, far more than in y."""
    entries, samples = math.prod(request.shape), len(request.grid.y)
    numbers = 1 + samples + entries * (2 + ("error_variance" in request.include))
    if "responsibilities" in request.include and method == "subband-gmm":  # on every resource element
        numbers += entries // model.layout.antennas * _components(model)
    elif "responsibilities" in request.include:
        numbers += samples * _layers(request) * _components(model)
    if "llr" in request.include and request.grid.sent:
        numbers += (
            entries
            // model.layout.antennas
            * max(map(BITS.__getitem__, request.grid.sent.modulations), default=0)
        )
    if "noise_covariance" in request.include:
        numbers += 2 * samples * -(-request.grid.subcarriers.size // 12) * request.grid.y.shape[1] ** 2
    return numbers + 6 * samples * _layers(request) * ("measurements" in request.include)


def _arrays(model: Model, request: Request, method: str) -> Cost:
    """The answer and the working copies of it and of y, with some numbers for each vector."""
    y = request.grid.y
    copies = 4 * y.nbytes + 1.5 * y.itemsize * answer_numbers(model, request, method)
    memory = copies + 200 * y.size / y.shape[1]
    return Cost(memory, 2 * memory / _COMPLEX_BYTES / _ENTRIES_PER_SECOND)


def _vectors(model: Model, request: Request, method: str) -> Cost:
    """Filtering each vector of antennas."""
    y, antennas = request.grid.y, model.layout.antennas
    vectors = len(y) * _layers(request) * y.shape[2] * y.shape[3]
    rank = min(y.shape[1], antennas)
    if method == "omp":  # it may take as many steps as there are observations
        basis = 2 * rank * antennas
        seconds = vectors * rank * (basis / 8 + 30 * antennas) / _ENTRIES_PER_SECOND
        return Cost(_COMPLEX_BYTES * _entries_at_once(vectors, basis), seconds)
    passes = (4 if method == "gmm" else 1) * (3 if np.isnan(request.noise.variances[0]) else 1)
    per_entry = _products_per_entry(model) if "gmm" in method else antennas
    # The default keeps each vector's sums over the components, in blocks and then joined.
    sums = vectors * (8 * _components(model) + 16 * antennas) if method == "gmm" else 0
    return Cost(sums, passes * vectors * antennas * per_entry / _PRODUCTS_PER_SECOND)


def _filters(model: Model, request: Request, method: str) -> Cost:
    """Every observation matrix and noise covariance needs each component's covariance decomposed anew."""
    antennas, width = model.layout.antennas, request.grid.y.shape[1]
    rank, covariances = min(width, antennas), sum(each is not None for each in request.noise.factors)
    needs_mixture = "gmm" in method or (method != "ls" and np.isnan(request.noise.variances[0]))
    components = _components(model) if needs_mixture else 1
    filters = 3 * _COMPLEX_BYTES * components * rank * (rank + antennas)
    matrices = _COMPLEX_BYTES * width * (5 * antennas + (3 * width if covariances else 0))
    products = components * rank * (3 * antennas**2 + _EIGENVALUE_PRODUCTS * rank**2) + 4 * width * rank**2
    products += width**3 if covariances else 0
    seconds = len(request.noise.factors) * products / _PRODUCTS_PER_SECOND
    return Cost(filters + matrices, seconds, min(filters, model.memory_bytes))


def _patterns(request: Request) -> int:
    """The most different patterns of pilots or noise profiles, each of which is prepared on its own."""
    sent, profiles = request.grid.sent, request.noise.profiles
    arrays = (None if sent is None else sent.pilots), profiles, request.noise.block_factors
    return max((len(each) for each in arrays if each is not None), default=1)


def _baseline_filters(model: Model, request: Request, method: str) -> Cost:
    """Telling the layers apart, and the modes of the band at each one's pilots."""
    grid, band = request.grid, model.site.band
    pilots = 0 if grid.sent is None else grid.sent.pilots[0].size
    tones = (
        min(grid.y.shape[3], band.subcarriers)
        if band and "lmmse" in method and method != "sample-lmmse"
        else 0
    )
    size = tones * (model.layout.antennas if method == "joint-lmmse" else 1)
    filters = (
        6 * _COMPLEX_BYTES * (size * max(size, band.subcarriers if band else 0) + 8 * grid.symbols.size**2)
    )
    seconds = pilots * _PILOT_S + _layers(request) * (
        _LINK_S + _EIGENVALUE_PRODUCTS * size**3 / _PRODUCTS_PER_SECOND
    )
    patterns = _patterns(request) * len(request.noise.factors)
    memory = filters + 5 * _COMPLEX_BYTES * pilots + _layers(request) * grid.y.nbytes
    return Cost(memory, patterns * seconds, min(filters, model.memory_bytes)) if band else Cost()


def _receiver(model: Model, request: Request) -> Cost:
    """Its rounds, for links whose paths fill a third of what their pilots resolve."""
    grid, antennas, layers = request.grid, model.layout.antennas, _layers(request)
    (samples, width, observed, _), symbols, band = grid.y.shape, grid.symbols.size, grid.subcarriers.size
    window = min(band, request.numerology.bundle_subcarriers or WIDEST_WINDOW)
    has_data = bool(grid.sent and grid.sent.modulations)
    share = (
        grid.y.shape[3] / band
        if grid.sent is None
        else np.count_nonzero(grid.sent.pilots[0].any(axis=1)) / (layers * band)
    )
    tones = window * (1 if has_data else share)
    modes, shifts = tones / 3 + 4, 40 + 3 * symbols
    in_band = 30 * modes**3 + 3 * modes**2 * window + modes * antennas * symbols * band
    in_time = modes * observed * shifts * (symbols + 3 * observed + 400) / 2 + 50 * observed**3
    in_space = modes * min(observed, 3) * band / window * _components(model) * (antennas * width + 500) / 8
    elementwise = band * observed * width * (40 + (60 * layers if has_data else 0)) + 2 * band * width**2 * (
        1 + width / 12
    )
    rounds = _DATA_ROUNDS if has_data else _ROUNDS
    per_link = rounds * (in_band + in_time + elementwise + 1e5) + in_space * (rounds if has_data else 1)
    seconds = samples * layers * per_link / _PRODUCTS_PER_SECOND
    # In interference, each block's covariance is decomposed in every round, and again for the soft bits.
    measurements = rounds + (BLIND_STEPS + EM_STEPS) * ("llr" in request.include)
    seconds += samples * measurements * band / 12 * _EIGENVALUE_PRODUCTS * width**3 / _PRODUCTS_PER_SECOND
    seconds += _patterns(request) * len(request.noise.factors) * layers * rounds * _LINK_S

    slot = layers * antennas * max(symbols, 8) * band
    held = (10 + 2 * layers if has_data else 3) * slot + 10 * width * observed * band + band * width**2 / 2
    held += 10 * tones**2 + (6 * modes * shifts + 200 * observed) * observed + 16 * (band / 12) ** 2
    at_once = _entries_at_once(samples, slot) / slot
    tables = _COMPLEX_BYTES * (24 * tones * window + 3 * symbols * shifts + 50 * observed**2)
    return Cost(_COMPLEX_BYTES / 2 * at_once * held + tables, seconds, min(tables, model.memory_bytes))


def _entries_at_once(samples: int, entries: int) -> int:
    """A block holds at least one sample, however large."""
    return min(samples * entries, max(_BLOCK_ENTRIES, CORES * entries))


def _products_per_entry(model: Model) -> float:
    """In one pass of the mixture over a vector. Its filters use real arithmetic and single precision."""
    mixture = model.site.mixture
    is_diagonal = mixture is not None and mixture.eigenvectors is None
    return 100 + _components(model) * (1 if is_diagonal else model.layout.antennas) / 16


def _components(model: Model) -> int:
    site = model.site
    mixtures = (site.mixture, site.band.space if site.band else None)
    return max((mixture.components for mixture in mixtures if mixture), default=1)


def _layers(request: Request) -> int:
    return 1 if request.grid.sent is None else int(request.grid.sent.pilots.shape[1])
