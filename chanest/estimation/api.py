"""`chanest.fit`: what an upload and a fit job do, in memory and without a server."""

import re

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field

from chanest.errors import InvalidInputError
from chanest.estimation.fitting.fit import check_fit, fit_model
from chanest.estimation.fitting.received import fit_received
from chanest.estimation.model import Model
from chanest.estimation.options import as_array
from chanest.estimation.request import checks
from chanest.estimation.settings import FitSettings
from chanest.estimation.site import Site
from chanest.formats.arrays import as_complex
from chanest.formats.axes import Axes, usual_names
from chanest.formats.channel_fields import ChannelFields, GeometryFields
from chanest.formats.channels import arranged
from chanest.geometry import Geometry
from chanest.keywords import checked
from chanest.limits import Limits
from chanest.types import Channels


class _Keywords(FitSettings, ChannelFields):
    """Those of a fit job, and those of an upload."""


class _SlotKeywords(FitSettings, GeometryFields):
    """Those of a fit job, and the geometry."""


class _GenericKeywords(GeometryFields):
    model_config = ConfigDict(extra="forbid")

    antennas: int | None = Field(default=None, ge=1, strict=True)


def fit(
    h: ArrayLike,
    *,
    pilots: ArrayLike | None = None,
    start_from: Model | None = None,
    device: object = "cpu",
    **keywords: object,
) -> Model:
    """Learn a site from its channels, or from received slots. A held-out fifth decides whatever is left open.

    Args:
        h: Complex (sample, antenna), (sample, antenna, subcarrier) or (sample, antenna, symbol, subcarrier),
            in any units. It may be a memory map. Samples that are all zero or hold a NaN are left out.
        pilots: If given, `h` holds received grids, (sample, antenna, symbol, subcarrier), and these are what
            their layers sent, as for `Model.estimate`. No clean channel and no noise level is needed.
        start_from: With `pilots`, the model to go on from. By default that is the generic one.
        axes: The axes of `h`, if they are in another order: "antenna,sample".
        array: Rows x columns of a planar array, such as "4x16". By default, two antenna axes give
            them, and otherwise the array is one row.
        antenna_order: "row-major", or "column-major" as Sionna and MATLAB list an array.
        subcarrier_order: "rising", or "fft" if the carrier comes first and the lower half last.
        drop_antennas: Indices from zero to leave out, as a list or as "0,29-35". Likewise `drop_subcarriers`,
            or `keep_antennas` and `keep_subcarriers`. `array` may describe the whole array, or the antennas
            that stay if those form one.
        polarizations: 2 if the antennas are two panels, one for each polarisation.
        terminal_antennas: Antennas at the link's other end. The panels repeat for each.
        carrier_hz: Kept with the model, as are `subcarrier_spacing_hz`, `symbol_interval_s`,
            `row_spacing_wavelengths` and `column_spacing_wavelengths`.
        estimator: "gmm", or "cnn" for that baseline.
        components: The number of components K, or "auto".
        covariance: "full", "toeplitz" or "circulant".
        zero_mean: Whether the components' means are zero.
        forward_backward: Whether full covariances have the mirror symmetry of a calibrated uniform array.
        oversampling: 2 or 4 directions per antenna, in the grid of a Toeplitz covariance.
        max_iterations: Of EM, which stops sooner once it converges.
        noise_variance: σ² per complex entry, if `h` itself is noisy. With `pilots` it is optional, and
            may be one for each sample.
        seed: The same seed gives the same model.
        device: Where to fit, and then to estimate, as for `chanest.load_model`.

    Returns:
        The `Model`. Its `report` says what was chosen, and gives the NMSE on the held-out channels.

    Raises:
        InvalidInputError: Naming the keyword that cannot be used.

    Example:
        >>> h = chanest.simulate("umi-4x16", count=2000, seed=1).channels
        >>> chanest.fit(h, array="4x16", components=8)
        <chanest.Model gmm of 64 channels>
    """
    if pilots is not None:
        return _fit_to_slots(as_complex(as_array(h, "h"), "h"), pilots, start_from, str(device), keywords)
    if start_from is not None:
        raise InvalidInputError(
            "start_from goes on learning from received slots. Give their pilots.", fields=["pilots"]
        )
    fields = checked(_Keywords, {name: _plain(value) for name, value in keywords.items()})
    channels, geometry = arranged(as_complex(as_array(h, "h"), "h"), fields, Limits())
    check_fit(channels.shape, fields, Limits())
    return fit_model(channels, geometry, fields, device=str(device))


def generic_model(
    array: str | None = None, *, antennas: int | None = None, device: object = "cpu", **geometry: object
) -> Model:
    """A model that needs no training, for bands and slots of any width and numerology.

    Its mixture holds beams of several widths in every direction, and a component without any direction.

    Args:
        array: Rows x columns of a planar array, such as "4x4".
        antennas: Instead, their number, for an array of unknown shape.
        device: Where to estimate, as for `chanest.load_model`.
        geometry: `antenna_order`, `polarizations`, `terminal_antennas`, the carrier and the spacings, as for
            `chanest.fit`.

    Example:
        >>> chanest.generic_model(array="2x4")
        <chanest.Model wideband-gmm of 8 x any channels>
    """
    fields = checked(
        _GenericKeywords,
        {name: _plain(value) for name, value in geometry.items()}
        | {"array": array, "antennas": _plain(antennas)},
    )
    if (count := fields.antennas) is None:
        if (match := re.fullmatch(r"\D*(\d{1,6})\D+(\d{1,6})\D*", array or "")) is None:
            raise InvalidInputError(
                "Give array as rows x columns, such as 4x16, or the number of antennas.", fields=["array"]
            )
        count = int(match[1]) * int(match[2]) * (fields.polarizations or 1) * (fields.terminal_antennas or 1)
    Limits().require("max_antennas", count, "The number of antennas")
    return Model(Site.generic(Geometry.from_fields(fields.model_dump(), count)), device=str(device))


def _fit_to_slots(
    y: Channels, pilots: ArrayLike, start_from: Model | None, device: str, keywords: dict[str, object]
) -> Model:
    variances = None
    if np.ndim(keywords.get("noise_variance")) > 0:  # type: ignore[arg-type]
        variances = checks.real_vector(keywords.pop("noise_variance"), "noise_variance")  # type: ignore[arg-type]
        if len(variances) not in (1, len(y)):
            raise InvalidInputError(
                f"noise_variance has {len(variances)} values, but there are {len(y)} slots.",
                fields=["noise_variance"],
            )
    fields = checked(_SlotKeywords, {name: _plain(value) for name, value in keywords.items()})
    antennas = y.shape[1] if y.ndim == 4 else 1
    Limits().require("max_antennas", antennas, "The number of antennas")
    geometry = Geometry.from_fields(fields.model_dump() if y.ndim == 4 else {}, antennas)
    sent = checks.numbers(pilots, "pilots")
    return fit_received(y, sent, geometry, fields, start_from, device=device, noise_variances=variances)


def in_stored_order(h: ArrayLike, axes: str | None) -> Channels:
    """`h`, whose `axes` are named as an upload names them, as (sample, antenna[[, symbol], subcarrier])."""
    channels = as_complex(as_array(h, "h"), "h")
    return Axes.parse(axes, channels.shape, usual_names(channels.ndim)).ordered(channels)


def _plain(value: object) -> object:
    """A NumPy scalar as Python's own, so that K may come from `np.arange`."""
    return value.item() if isinstance(value, np.generic) else value
