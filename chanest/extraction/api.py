"""`chanest.extract_paths`: what the extract-paths job finds, without a server."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel, PositiveInt

from chanest.errors import InvalidInputError, concerning
from chanest.extraction.options import ExtractionOptions, Measurements
from chanest.extraction.route import RouteExtractor
from chanest.extraction.snapshot_rows import summarise
from chanest.extraction.sounder import Sounder
from chanest.formats.patterns import as_pattern
from chanest.geometry import AntennaOrder, Geometry
from chanest.keywords import checked
from chanest.paths import PathSet, is_path
from chanest.patterns import Pattern


class _UploadFields(BaseModel):
    """The fields of an upload that describe an array."""

    array: str | None = None
    antenna_order: AntennaOrder = "row-major"
    polarizations: Literal[1, 2] = 1
    terminal_antennas: PositiveInt = 1
    row_spacing_wavelengths: float = 0.5
    column_spacing_wavelengths: float = 0.5


@dataclass(frozen=True, eq=False)
class Extraction:
    """The paths of a sounder's snapshots.

    A path-channels job with the same fields, `path_gain=keep` and `delays=absolute` turns the paths back into
    the responses. Those lack the dense multipath, any response that was divided out, and any cross-polar
    part, since that job reads a path's power and phase and not its polarimetric weights.

    Attributes:
        paths: One record for each path, with angles in radians, as `chanest.track` takes them. A snapshot
            without a path has one padding row. The columns of `table()` are:
            delay_s: The delay. It lies between slightly below 0 and 1 / the spacing of the sounded
                subcarriers. That range starts earlier if the paths lie on both sides of 0.
            power_db, phase_rad: The path's gain. Its phase is that at the arrays' centres, at the carrier and
                in the first symbol.
            aod_deg, eod_deg, aoa_deg, eoa_deg: Azimuth and elevation of departure and of arrival. An angle is
                there only if the array at that end measures it.
            doppler_hz: The Doppler shift, if there are several symbols.
            delay_error_s, power_error_db, aod_error_deg, …: Standard errors, which are the Cramér-Rao bound
                under noise and dense multipath, widened by the array's error.
            weight_vv_real, weight_vv_imag, weight_vh_real, …: For dual-polarised arrays, the complex gain
                from the vertical or horizontal field at departure to that at arrival.
        snapshots: A row for each snapshot, with its number of `paths` and its `power_db` at one antenna.
            explained_share, diffuse_share: The parts of that power in paths and in dense multipath.
            diffuse_onset_s, diffuse_decay_s: Where the dense multipath sets in, and the delay over which it
                falls to 1/e. They are NaN without any.
            diffuse_aod_deg, diffuse_aod_spread_deg, …: Its mean and RMS spread in each measured angle.
            array_error_share: The share of a strong path's power that the array's own errors scatter into
                other directions.
        summary: Figures for the whole route, with `notes` on what was assumed. It is the job's result.
    """

    paths: PathSet = field(repr=False)
    snapshots: pd.DataFrame = field(repr=False)
    summary: dict[str, Any]

    def table(self) -> pd.DataFrame:
        """The paths, without padding and with angles in degrees."""
        table = pd.DataFrame(self.paths[is_path(self.paths)])
        in_radians = [name for name in table.columns if name.endswith("_rad")]
        table[in_radians] = np.degrees(table[in_radians])
        return table.rename(columns=lambda name: name.replace("_rad", "_deg"))


def extract_paths(
    responses: ArrayLike,
    *,
    kind: Literal["channels", "responses"] = "channels",
    geometry: Geometry | None = None,
    **fields: object,
) -> Extraction:
    """Find each snapshot's paths with SAGE (Fleury and others, 1999), and give their standard errors.

        h = Σ weight · a_ut(direction) ⊗ a_bs(direction) ⊗ exp(j 2π Doppler t) ⊗ exp(−j 2π f delay)
            + dense multipath + noise

    Args:
        responses: Complex, (sample, antenna, subcarrier) or (sample, antenna, symbol, subcarrier), with
            rising frequencies. One antenna may be (sample, subcarrier).
        kind: "responses" if the last axis holds the taps of impulse responses.
        geometry: The array and the band, such as a simulation's `geometry`.
        **fields: The extract-paths job's fields in docs/fields.md, and an upload's `array`, `antenna_order`,
            `polarizations`, `terminal_antennas` and element spacings. Where the job names a dataset, give the
            data here: `bs_pattern` and `ut_pattern` are a mapping or a file, and `calibration` is an array,
            (subcarrier,) or (antenna, subcarrier). For impulse responses, `calibration` has as many taps as
            they have.

    Returns:
        An `Extraction`. Its `paths` go into `chanest.track`, and its `table()` shows them. They have only
        the angles that the arrays measure.

    Raises:
        InvalidInputError: A field is unknown, missing, contradicts another or does not fit the data, or the
            data are not finite or are magnitudes.

    Example:
        Two paths reach a row of 8 antennas, at 10 dB SNR on each of 64 subcarriers.

        >>> import numpy as np
        >>> across = np.exp(1j * np.pi * np.outer(np.arange(8), np.sin(np.radians([20, -35]))))
        >>> along = np.exp(-2j * np.pi * np.outer([100e-9, 250e-9], 1e6 * np.arange(64)))
        >>> noise = np.random.default_rng(0).normal(0, 0.25, (1, 8, 64, 2)) @ [1, 1j]
        >>> h = across * [1, 0.5] @ along + noise
        >>> found = chanest.extract_paths(h, array="1x8", subcarrier_spacing_hz=1e6).table()
        >>> (1e9 * found["delay_s"]).round().tolist(), found["aod_deg"].round().tolist()
        ([100.0, 250.0], [20.0, -35.0])
    """
    values = np.asarray(responses)
    if values.dtype.kind not in "iufc" or not values.size or values.ndim < 2:
        raise InvalidInputError(
            "responses must be numbers, as (sample, antenna, subcarrier).", fields=["responses"]
        )
    if kind not in ("channels", "responses"):
        raise InvalidInputError(f"kind must be 'channels' or 'responses', not {kind!r}.", fields=["kind"])
    values = values[:, None] if values.ndim == 2 else values
    fields.pop("seed", None)
    if uploaded := {name: fields.pop(name) for name in _UploadFields.model_fields if name in fields}:
        given = checked(_UploadFields, uploaded).model_dump(exclude_unset=True)
        geometry = Geometry.from_fields((geometry.to_fields() if geometry else {}) | given, values.shape[1])
    measured = Measurements(
        _pattern(fields, "bs_pattern"),
        _pattern(fields, "ut_pattern"),
        None if (calibration := fields.pop("calibration", None)) is None else np.asarray(calibration),
    )
    lists = {name: value.tolist() for name, value in fields.items() if isinstance(value, np.ndarray)}
    options = checked(ExtractionOptions, fields | lists)
    extractor = RouteExtractor(values, Sounder.of(values.shape, kind, geometry, options, measured), options)
    paths, rows = extractor.stretch(range(len(values)))
    summary = summarise(rows, paths.dtype.names or (), extractor.sage.sounder, options.max_paths)
    return Extraction(paths, pd.DataFrame({name: rows[name] for name in rows.dtype.names or ()}), summary)


def _pattern(fields: dict[str, object], name: str) -> Pattern | None:
    with concerning(name):
        return as_pattern(fields.pop(name, None))
