"""From an uploaded file to a stored dataset."""

import shutil
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, get_args

from fastapi import UploadFile
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from chanest.errors import InvalidInputError, concerning
from chanest.formats.channel_fields import ChannelFields, GeometryFields
from chanest.geometry import AntennaOrder, SubcarrierOrder
from chanest.limits import Limits
from models_store.names import Description, Name
from models_store.store import Store
from models_store.tables import Dataset, DatasetKind
from service.compute import Steps
from service.splitting import name_of_test_part, split
from service.upload_reader import Info, read_file, read_file_apart

_ANY_CASE = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
_PATH_FIELDS = ("columns", "units", "select", "padding")
_SLOT_FIELDS = (*GeometryFields.model_fields, "axes", "keep_antennas", "drop_antennas")
_KINDS_OF_FIELD = {
    **dict.fromkeys((*ChannelFields.model_fields, "test_share"), ("channels",)),
    **dict.fromkeys(_PATH_FIELDS, ("paths",)),
    **dict.fromkeys(_SLOT_FIELDS, ("channels", "slots")),
    "axes": ("channels", "responses", "slots"),
    "decimal": ("channels", "paths", "responses"),
    "values": ("channels", "responses"),
    "antenna_order": get_args(DatasetKind),
}
_LONGEST_LIST = 30_000
_LARGE_BYTES = 2**20

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# The form in /docs makes up a number for a field without a default, so the schema's default is blank.
_Measure = Annotated[
    str,
    WithJsonSchema(
        {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string", "maxLength": 100}]}
    ),
]


def _optional_text(description: str, max_length: int = 2000) -> Any:
    return Field(default="", max_length=max_length, description=description)


class Upload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    file: UploadFile = Field(
        description="Its extension gives the format: .npy, .npz, .mat, .h5, .nc, .csv, .txt, .xlsx, "
        ".parquet, .s2p or .json."
    )
    name: Name = Field(description="The new dataset's name.", examples=["site"])
    kind: Annotated[DatasetKind, _ANY_CASE] = Field(
        default="channels",
        description="What the file holds. `responses` are impulse responses, and a `pattern` is a measured "
        "array. `slots` are received grids: a file with `y` (sample, antenna, symbol, subcarrier) and "
        "`pilots` ([sample,] layer, symbol, subcarrier).",
    )
    description: Description = ""
    variable: str = _optional_text(
        "Which array or sheet to read, if the file holds several. Two names give the real and the imaginary "
        "part: `H_real,H_imag`."
    )
    axes: str = _optional_text(
        "The file's axes in order, from sample, antenna, symbol and subcarrier: `antenna,sample`. "
        "For impulse responses, from snapshot, antenna and tap. "
        "An axis called part holds the real and the imaginary part."
    )
    values: str = _optional_text(
        "What the numbers are, if the file's names do not say: `amplitude`, `db`, `power` or `loss`. "
        "Where each value has two, add the phase's unit, as in `db,deg`, or give `real,imag`."
    )
    array: str = _optional_text(
        "Rows x columns of a planar array: `4x16`. By default from two antenna axes, or else one "
        "row. It describes the file, before any antenna is left out."
    )
    antenna_order: Annotated[AntennaOrder, _ANY_CASE] = Field(
        default="row-major", description="Sionna and MATLAB list a planar array's antennas column-major."
    )
    subcarrier_order: Annotated[SubcarrierOrder, _ANY_CASE] = Field(
        default="rising", description="`fft` if the carrier comes first and the lower half last."
    )
    drop_antennas: str = _optional_text("Antennas to leave out, counted from 0: `5`.", _LONGEST_LIST)
    keep_antennas: str = _optional_text("The antennas to keep: `0-31`.", _LONGEST_LIST)
    drop_subcarriers: str = _optional_text(
        "Subcarriers to leave out, counted from 0: `0,29-35`.", _LONGEST_LIST
    )
    keep_subcarriers: str = _optional_text("The subcarriers to keep: `6-58`.", _LONGEST_LIST)
    polarizations: int = Field(
        default=1, ge=1, le=2, description="2 if the antennas are two panels, one for each polarisation."
    )
    terminal_antennas: int = Field(
        default=1, ge=1, description="Antennas at the link's other end. The panels repeat for each."
    )
    row_spacing_wavelengths: _Positive = Field(default=0.5, description="The distance between rows.")
    column_spacing_wavelengths: _Positive = Field(default=0.5, description="The distance between columns.")
    carrier_hz: _Measure = _optional_text("The carrier frequency: `3.5e9` or `3.5 GHz`.")
    subcarrier_spacing_hz: _Measure = _optional_text(
        "The spacing of the file's subcarriers: `30e3` or `30 kHz`. By default, its frequencies give it."
    )
    symbol_interval_s: _Measure = _optional_text(
        "The time from one OFDM symbol to the next, with the cyclic prefix: `35.7e-6` or `35.7 us`."
    )
    test_share: float = Field(
        default=0,
        ge=0,
        lt=1,
        description="The share of the samples, from the end, to keep apart as the dataset NAME-test: `0.2`.",
    )
    columns: str = _optional_text("For paths: the meaning of headers that are not standard: `delay=tau`.")
    units: str = _optional_text("For paths: the units of headers that name none: `delay=ns,angles=deg`.")
    select: str = _optional_text("For paths: the link to keep, as in `rx_id=1`, or `all`.")
    padding: str = _optional_text("For paths: the delay that marks padding, or `none`.")
    decimal: Annotated[Literal["auto", "point", "comma"], _ANY_CASE] = Field(
        default="auto", description="The decimal mark of a table, where 2,450 could mean either."
    )


def is_large(upload: Upload) -> bool:
    """A small table may inflate a thousandfold, and then takes as long to parse as a large one."""
    is_packed = (upload.file.filename or "").lower().endswith((".xlsx", ".parquet", ".pq"))
    return is_packed or (upload.file.size or 0) > _LARGE_BYTES


def store_upload(store: Store, upload: Upload) -> Steps[Dataset]:
    for field, kinds in _KINDS_OF_FIELD.items():
        if getattr(upload, field) != Upload.model_fields[field].default and upload.kind not in kinds:
            raise InvalidInputError(
                f"{field} applies only to {' and '.join(kinds)}. Leave it out, or change kind.",
                fields=[field],
            )
    with concerning("name"):
        store.datasets.require_unused(upload.name)
        if upload.test_share:
            store.datasets.require_unused(name_of_test_part(upload.name))
    suffix = PurePath(upload.file.filename or "").suffix
    with store.scratch.folder() as folder:
        source = folder / f"upload{suffix if suffix[1:].isalnum() and len(suffix) < 10 else ''}"
        with upload.file.file as received, source.open("wb") as copy:
            shutil.copyfileobj(received, copy, 2**20)
        target = folder / "dataset.npy"
        info = yield from _read(upload, source, target, store.settings)
        if upload.test_share:
            parts = split(upload.name, target, info, upload.test_share)
            return store.datasets.add_together(upload.kind, parts, upload.description)[0]
        return store.datasets.add(upload.name, upload.kind, target, info, upload.description)


def _read(upload: Upload, source: Path, target: Path, limits: Limits) -> Steps[Info]:
    """A small file is not worth the second that a process takes to start, and .npy needs no parser."""
    names = {
        "responses": ("axes", "values"),
        "paths": _PATH_FIELDS,
        "channels": ("values", *ChannelFields.model_fields),
        "slots": _SLOT_FIELDS,
    }
    fields = {name: getattr(upload, name) for name in ("variable", *names.get(upload.kind, ()))}
    fields["decimal"] = "" if upload.decimal == "auto" else upload.decimal
    given = {name: value for name, value in fields.items() if value != ""}
    if is_large(upload) and source.suffix.lower() != ".npy":
        return (yield from read_file_apart(upload.kind, given, source, target, limits))
    return read_file(upload.kind, given, source, target, limits)
