"""The one model class that users hold."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from chanest.array_library import is_tensor, unless_memory_runs_out
from chanest.errors import InvalidInputError
from chanest.estimation.answer import answer
from chanest.estimation.backends.devices import backend_on
from chanest.estimation.estimator import Estimator
from chanest.estimation.methods import NEED_NO_NOISE, methods_of
from chanest.estimation.mixture.spectra import angular_spectra
from chanest.estimation.options import Estimate, Options, as_array, given_options
from chanest.estimation.parameters import parameters_of
from chanest.estimation.request import checks
from chanest.estimation.request.request import Request, read_request
from chanest.estimation.site import Site
from chanest.estimation.site_upgrade import upgraded
from chanest.formats.arrays import as_complex
from chanest.geometry import ArrayLayout, Geometry
from chanest.model_file import save_model
from chanest.types import Array, Channels, Reals

LEAST_CACHE_BYTES = 48 * 2**20


class Model:
    """A learned site, which turns noisy observations into channel estimates. Immutable and thread-safe.

    `chanest.fit`, `chanest.generic_model` and `chanest.load_model` give one.

    Attributes:
        geometry: The array, carrier and spacings of the training data.
        channel_shape: (antennas,), (antennas, subcarriers) or (antennas, symbols, subcarriers). A model
            without a band of its own has 0 subcarriers.
        power: The mean power per entry of the training channels, to which `snr_db` refers.
        methods: The values of the option `method`, the default first.
        report: What the fit chose, and its NMSE on held-out channels. Empty in a model that was loaded.
        device: Where it computes.
    """

    def __init__(self, site: Site, report: Mapping[str, Any] | None = None, device: str = "cpu") -> None:
        self.site, self.report, self.device = site, dict(report or {}), device
        self.geometry: Geometry = site.geometry
        self.channel_shape, self.power = site.channel_shape, site.power
        own_bytes = sum(array.nbytes for array in site.to_arrays().values())
        own_bytes += site.mixture.nbytes if site.mixture else 0  # a Toeplitz file holds no eigenvectors
        # Filters for SNRs over 60 dB, as a cell's terminals have them, take about 24 times the model.
        cache_bytes = max(LEAST_CACHE_BYTES, 4 * own_bytes, min(24 * own_bytes, 2**30))
        self.memory_bytes = 2 * own_bytes + cache_bytes
        self._backend = backend_on(device, cache_bytes)
        self._methods = methods_of(site, self._backend)
        self.methods = tuple(self._methods.by_name)

    def __repr__(self) -> str:
        shape = " x ".join(str(size or "any") for size in self.channel_shape)
        return f"<chanest.Model {self.kind} of {shape} channels>"

    def __reduce__(self) -> tuple[Any, ...]:
        """For `pickle` and `copy`. What the model has prepared stays behind."""
        return type(self), (self.site, self.report, self.device)

    @property
    def kind(self) -> str:
        return "cnn" if self.site.cnn else "wideband-gmm" if self.site.band else "gmm"

    @property
    def layout(self) -> ArrayLayout:
        return self.geometry.layout

    def estimate(self, y: ArrayLike, **options: Unpack[Options]) -> Channels:
        """Estimate the channels h behind observations y = A h + n.

        Args:
            y: Complex (sample, antenna), or for a wideband model (sample, antenna, subcarrier) or (sample,
                antenna, symbol, subcarrier). One sample needs no sample axis. It holds only the antennas,
                symbols and subcarriers that were observed. On any `device` but "cpu", a tensor gives tensors.
            noise_variance: σ² per complex entry, in the units of y: one number, one per sample, one per
                subcarrier of y, or (sample, subcarrier). For bands and slots it is a floor, above which the
                default method finds any interference.
            snr_db: Instead, σ² = power / 10^(snr_db / 10). That power is the training channels', unless a
                sample shows the default method that the SNR refers to its own.
            noise_covariance: Instead, E[n nᴴ] over the observations, for coloured noise: one matrix, one per
                sample, or (sample, block, antenna, antenna) for each 12 subcarriers. With none of the three,
                the noise is measured: in each slot, or for narrowband vectors across the batch.
            observed: Zero-based indices of the antennas that y holds, in its order.
            observation_matrix: Instead, any A, (observation, antenna).
            observed_subcarriers: Zero-based indices of the subcarriers that y holds, in its order.
            observed_symbols: Likewise of its symbols.
            symbols: How many symbols, from zero, ĥ covers: by default the model's, or else up to the last
                observed. Those after the last observed are predictions.
            pilots: Instead of the two lists, what each layer sent: complex ([sample,] layer, symbol,
                subcarrier), zero where it sent no pilot. It may cover any number of subcarriers, such as one
                allocation's. y is then the received grid on those, and ĥ has a layer axis after its sample
                axis. `chanest.dmrs` makes NR's.
            modulation: "qpsk", "16qam", "64qam" or "256qam" at unit mean power, for all layers or as a list
                with one for each. The estimate then uses the data symbols too.
            data: Booleans shaped like `pilots`: where each layer sent data. By default that is every symbol
                without pilots, on the resource blocks in which the layer has pilots.
            bundle_subcarriers: The precoder may change after so many subcarriers, counted from y's first.
            subcarrier_spacing_hz: Of the request, if it is not the model's. Likewise `symbol_interval_s`.
            first_subcarrier: Where y lies in the model's band. It matters only to the LMMSE baselines, and
                to a model that learned a mean channel or a filter's ripple over the subcarriers.
            method: One of `methods`. The default adapts to each sample's gain, timing and unexplained power.

        Returns:
            ĥ on every antenna, symbol and subcarrier, in the units and precision of y.

        Raises:
            InvalidInputError: Naming the argument that cannot be used.

        Example:
            >>> h = model.estimate(y, snr_db=10)
            >>> h.shape == y.shape
            True
        """
        return self._estimate(y, given_options(options)).h

    def estimate_in_full(
        self, y: ArrayLike, *, include: str | Iterable[str] = (), **options: Unpack[Options]
    ) -> Estimate:
        """As `estimate`, with the noise variance, the share of unexplained samples, and further arrays.

        Args:
            y: As for `estimate`, which also describes the other options.
            include: Any of "error_variance" and "responsibilities", and for bands and slots also
                "noise_covariance", "measurements" and "llr". `Estimate` describes each.

        Example:
            >>> answer = model.estimate_in_full(y, include="error_variance")
            >>> answer.error_variance.shape == y.shape, answer.unexplained_share < 0.05
            (True, True)
        """
        return self._estimate(y, given_options(options, include))

    def _estimate(self, y: ArrayLike, given: Any) -> Estimate:
        return self.answer(self.read(y, given, given.get("include", ())), given.get("method"))

    def read(self, y: ArrayLike, options: Options, include: tuple[str, ...] = ()) -> Request:
        """Check a request without computing anything, so that a server can weigh it first."""
        if is_tensor(y) and self._backend.xp is not np:
            samples = checks.complex_tensor(y, self.power)
        else:
            samples = checks.complex_samples(as_complex(as_array(y, "y"), "y"), self.power)
        return read_request(samples, options, self.channel_shape, self.power, include)

    def answer(self, request: Request, method: str | None = None) -> Estimate:
        """The estimate for a request that is checked already."""
        method = self.methods[0] if method is None else method
        if method not in self.methods:
            raise InvalidInputError(
                f"method {method[:40]!r} is not one of this model's: {', '.join(self.methods)}.",
                fields=["method"],
            )
        find_noise = None if method in NEED_NO_NOISE and not request.include else self._methods.find_noise
        estimator = self._methods.by_name[method]
        with self._backend.at_work():
            if estimator.takes_tensors and self._device_can_hold(request, estimator):
                with suppress(MemoryError), unless_memory_runs_out():
                    return answer(request.moved_to(self._backend.xp), estimator, find_noise)
            # With y on the host, only the mixture's work goes to a device, block by block.
            return answer(request.moved_to(np), estimator, find_noise)

    def _device_can_hold(self, request: Request, estimator: Estimator) -> bool:
        """Whether the whole estimate can run there, in a precision that it has. A baseline's band cannot."""
        xp, is_single = self._backend.xp, request.grid.y.real.itemsize == 4
        if self.site.band is not None:
            return xp is not np and estimator.is_adaptive and xp.has_double
        return xp is not np and (is_single or xp.has_double)

    def log_likelihood(self, y: Channels, noise_variance: Reals | float) -> Reals:
        """How well the site, at its trained gain and timing, explains whole observations in white noise.

        Args:
            y: (sample, antenna[[, symbol], subcarrier]). A slot is scored by its first symbol.
            noise_variance: σ², one or (sample,). For clean channels give 0.

        Returns:
            log p(y / √power) of each sample, in nats.
        """
        snapshots = y[:, :, 0] if np.ndim(y) == 4 else y
        request = self.read(snapshots, {"noise_variance": noise_variance})
        ((_, observation, _),) = request.moved_to(np).observations()
        with self._backend.at_work():
            return self._methods.log_likelihood(observation)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the model to exactly the path `file`, for `chanest.load_model`.

        Example:
            >>> model.save("site.npz")
        """
        save_model(self, Path(file).expanduser())

    def parameters(self) -> dict[str, Array]:
        """What was learned, in the data's own units and antenna order.

        Returns:
            For a narrowband mixture, `weights` (component,), `means` (component, antenna) and `covariances`
            (component, antenna, antenna). The manual lists those of wideband models and CNNs.

        Example:
            >>> sorted(model.parameters())
            ['covariances', 'means', 'weights']
        """
        return parameters_of(self.site)

    def angular_spectra(self) -> dict[str, Reals]:
        """Where each component's power comes from, in spatial frequency (cycles per element, −½ to ½).

        Returns:
            `power` (component, vertical, horizontal), relative to the mean power of the training data; its
            axes `vertical` and `horizontal`; and the components' `weights`.
        """
        site = self.site
        if site.band is None:
            return angular_spectra(site.mixture or site.gaussian, geometry=self.geometry)
        link = site.band
        return angular_spectra(
            link.space.plus_white(link.white_power).scaled(link.centred_power),
            link.mean,
            geometry=self.geometry,
        )

    def describe(self) -> dict[str, Any]:
        """A few JSON values for listings, such as the number of antennas."""
        site = self.site
        facts = {
            "antennas": self.layout.antennas,
            **self.geometry.to_fields(),
            "power": self.power,
            "methods": list(self.methods),
        }
        if site.cnn is not None:
            return facts | {"trained_snr_db": self.parameters()["snr_db"][[0, -1]].tolist()}
        mixture = site.band.space if site.band else site.mixture
        assert mixture is not None
        facts |= {
            "components": mixture.components,
            "covariance": site.covariance,
            "zero_mean": mixture.means is None,
        }
        if band := site.band:
            facts |= {
                "subcarriers": self.channel_shape[-1] or None,
                "symbols": self.channel_shape[1] if len(self.channel_shape) == 3 else None,
                "subband_components": site.mixture and site.mixture.components,
                "frequency_components": band.frequency and band.frequency.components,
            }
            facts["zero_mean"] = mixture.means is None and band.mean is None
        return facts

    def warm(self) -> None:
        """Compile the kernels and prepare the filters that would otherwise slow the first request."""
        snapshot = self.channel_shape[:1] + tuple(size or 48 for size in self.channel_shape[1:][-1:])
        for samples, dtype in product((1, 64 if len(snapshot) == 1 else 2), (np.complex64, np.complex128)):
            y: Channels = np.full((samples, *snapshot), self.power**0.5, dtype)
            for method in self.methods[:2]:
                self.estimate(y, snr_db=10, method=method)

    def to_arrays(self) -> dict[str, Array]:
        return self.site.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], device: str = "cpu") -> Self:
        return cls(Site.from_arrays(upgraded(arrays)), device=device)
