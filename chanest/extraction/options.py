"""What a user may say about a sounder. A field that is left out comes from the dataset's geometry."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from chanest.patterns import Pattern
from chanest.simulation.config import Bearing, Element, Elements, Polarization, Settings, Tilt, Wavelengths
from chanest.types import Array

_Coordinate: TypeAlias = Annotated[float, Field(ge=-1e4, le=1e4)]
Positions: TypeAlias = Annotated[
    tuple[Annotated[tuple[_Coordinate, ...], Field(min_length=3, max_length=3)], ...], Field(max_length=4096)
]
Bearings: TypeAlias = Annotated[tuple[Bearing, ...], Field(max_length=4096)]
Times: TypeAlias = Annotated[tuple[Annotated[float, Field(ge=-1e10, le=1e10)], ...], Field(max_length=4096)]
Offsets: TypeAlias = Annotated[
    tuple[Annotated[float, Field(ge=-1e13, le=1e13)], ...], Field(max_length=2**15)
]


@dataclass(frozen=True)
class Measurements:
    """What a lab measured of its sounder. On a server, each is a dataset."""

    bs_pattern: Pattern | None = None
    ut_pattern: Pattern | None = None
    calibration: Array | None = None
    """The back-to-back response, (subcarrier,) or (antenna, subcarrier). Of impulse responses, its taps."""


class ExtractionOptions(Settings):
    """The sounder's arrays and band. The fields have the same names as in the path-channels job."""

    max_paths: int = Field(100, ge=1, le=500)
    """The most paths in a snapshot. Fewer are given where the rest could be noise."""
    step_m: float | None = Field(None, ge=1e-9, le=1e9)
    """Metres from one snapshot to the next, which gives the paths a distance_m."""
    subcarrier_spacing_hz: float | None = Field(None, ge=1, le=2e9)
    """Distance between subcarriers in Hz."""
    bandwidth_hz: float | None = Field(None, ge=1e3, le=1e12)
    """In Hz: the span of subcarriers that have no spacing, or the sampling rate of impulse responses."""
    frequencies_hz: Offsets = ()
    """For uneven subcarriers: the offset of each from the carrier in Hz, in the data's order."""
    subcarriers: int | None = Field(None, ge=1)
    """The number of subcarriers. It is only checked against the data."""
    pulse: Literal["auto", "sinc", "periodic"] = "auto"
    """The shape of one path in an impulse response. sinc is that of an ideal low-pass, and periodic that
    after an inverse DFT. auto takes the one that fits the data better."""
    window: Literal["auto", "none", "hann", "hamming", "blackman"] = "auto"
    """The window that the sounder laid over the band, which is divided out. auto takes a window if it fits
    much better than none, and otherwise estimates a smooth response that all paths share. none takes the band
    as flat."""
    symbol_interval_s: float | None = Field(None, gt=0, le=1e3)
    """Time in s from one symbol to the next, for Doppler shifts."""
    antenna_times_s: Times = ()
    """For a switched array: when each antenna is sampled within a symbol, in s and in the data's order."""
    carrier_hz: float | None = Field(None, ge=1e6, le=1e13)
    """Carrier in Hz. Positions in metres need it, and so do steering vectors that follow the frequency."""
    bs_end: Literal["auto", "departure", "arrival"] = "auto"
    """Whether the array that the fields bs_… describe measures angles of departure or of arrival. auto means
    departure."""
    bs_rows: Elements | None = None
    """Rows of the base station's array."""
    bs_columns: Elements | None = None
    """Columns of the base station's array."""
    bs_polarization: Polarization | None = None
    """Polarisation of the base station's elements. Left out, it is vertical, or cross if the dataset has two
    polarisations."""
    bs_element: Element = "isotropic"
    """Pattern of the base station's elements, which is taken out of the paths' power."""
    bs_row_spacing_wavelengths: Wavelengths | None = None
    """Vertical distance between the base station's elements, in wavelengths."""
    bs_column_spacing_wavelengths: Wavelengths | None = None
    """Horizontal distance between the base station's elements, in wavelengths."""
    bs_bearing_deg: Bearing = 0
    """Azimuth that the base station faces, in degrees from +x towards +y."""
    bs_tilt_deg: Tilt = 0
    """Mechanical downtilt of the base station in degrees."""
    bs_positions_m: Positions = ()
    """For an array that is not planar, in place of rows and columns: [x, y, z] in m of each of the base
    station's elements."""
    bs_element_bearings_deg: Bearings = ()
    """With bs_positions_m: the azimuth in degrees that each element faces. The elements then have the sector
    pattern."""
    ut_rows: Elements | None = None
    """Rows of the terminal's array."""
    ut_columns: Elements | None = None
    """Columns of the terminal's array."""
    ut_polarization: Polarization | None = None
    """Polarisation of the terminal's elements. Left out, it is vertical."""
    ut_element: Element = "isotropic"
    """Pattern of the terminal's elements, which is taken out of the paths' power."""
    ut_row_spacing_wavelengths: Wavelengths | None = None
    """Vertical distance between the terminal's elements, in wavelengths. Left out, it is 0.5."""
    ut_column_spacing_wavelengths: Wavelengths | None = None
    """Horizontal distance between the terminal's elements, in wavelengths. Left out, it is 0.5."""
    ut_bearing_deg: Bearing = 0
    """Azimuth that the terminal faces, in degrees from +x towards +y."""
    ut_tilt_deg: Tilt = 0
    """Downtilt of the terminal in degrees."""
    ut_positions_m: Positions = ()
    """For an array that is not planar, in place of rows and columns: [x, y, z] in m of each of the terminal's
    elements."""
    ut_element_bearings_deg: Bearings = ()
    """With ut_positions_m: the azimuth in degrees that each element faces. The elements then have the sector
    pattern."""
