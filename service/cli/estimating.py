"""The commands that call a model: a file in, a file out."""

import re
import zipfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from chanest.errors import InvalidInputError
from service.cli.array_files import HOLD_MANY, check_files, read_input, write_output, write_table
from service.cli.group import app
from service.cli.index_list import parse_indices
from service.cli.session import WORK, Force, Session, with_session
from service.cli.snr_list import OPTION_NAMES
from service.cli.terminal import say

if TYPE_CHECKING:
    from chanest.types import Array

NOTABLE_UNEXPLAINED_SHARE = 0.2
"""From here on, `estimate` says what the share means. At a model's own site it is a few per cent at most."""

Model = Annotated[
    str, Argument(help="name, name@3 or name@alias; or a downloaded .npz, which needs no server.")
]
Target = Annotated[Path, Argument(metavar="OUTPUT", help="A .npy, .npz, .mat or .csv file to write.")]
Variable = Annotated[str | None, Option(help="Which array of the input, where it holds several.")]
DecimalMark = Annotated[
    Literal["point", "comma"] | None,
    Option(help="The decimal mark of a table, where 2,450 could mean either."),
]
SLOTS = "Slots"


def _of_slots(text: str) -> Any:
    return Option(help=text, rich_help_panel=SLOTS)


def _of_array(text: str) -> Any:
    return Option(help=text, rich_help_panel="The array, if there is no MODEL")


@app.command(rich_help_panel=WORK)
@with_session
def estimate(
    session: Session,
    names: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] INPUT OUTPUT",
            help="MODEL is name, name@3 or name@alias on the server, or an .npz file. Left out, it is the "
            "generic model, which needs no training and no server. INPUT holds the observations y. A .npz, "
            ".mat or .h5 file may also hold options by name, such as pilots, noise_variance or "
            "observation_matrix. OUTPUT is a .npy, .npz, .mat or .csv file to write.",
        ),
    ],
    snr_db: Annotated[
        float | None, Option(*OPTION_NAMES, help="The SNR, relative to the training data's power.")
    ] = None,
    noise_variance: Annotated[
        str | None,
        Option(
            metavar="NUMBER|FILE",
            help="Instead: σ² per complex entry. A file holds one per sample or subcarrier, or (sample, "
            "subcarrier). With no noise option, σ² is estimated.",
        ),
    ] = None,
    noise_covariance: Annotated[
        Path | None, Option(help="Instead: a file with the covariance over antennas, or one per sample.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            help="plain-gmm for the paper's formula, or a baseline: sample-lmmse, omp or ls; for wideband "
            "also smoother, separable-lmmse, joint-lmmse or subband-gmm.",
            show_default="the model's own",
        ),
    ] = None,
    include: Annotated[
        list[str] | None,
        Option(
            help="error_variance, responsibilities, noise_covariance, measurements or llr. May be repeated."
        ),
    ] = None,
    observed: Annotated[str | None, Option(help="The antennas that y holds, from zero: 0,2,4.")] = None,
    observed_subcarriers: Annotated[str | None, Option(help="The subcarriers that y holds: 0:4:620.")] = None,
    observed_symbols: Annotated[str | None, Option(help="The symbols that y holds: 2,11.")] = None,
    symbols: Annotated[
        int | None, Option(help="How many symbols h covers. Those after the last observed are predicted.")
    ] = None,
    pilots: Annotated[
        Path | None,
        Option(
            help="A file of (layer, symbol, subcarrier), or of that for each sample. y is then the received "
            "grid, and h has each layer.",
            rich_help_panel=SLOTS,
        ),
    ] = None,
    modulation: Annotated[
        str | None, _of_slots("Use the data too: qpsk, 16qam, 64qam or 256qam, or one for each layer.")
    ] = None,
    data: Annotated[
        Path | None, _of_slots("A file like the pilots', nonzero where a layer sent data.")
    ] = None,
    first_subcarrier: Annotated[int | None, _of_slots("Where y starts in the model's band.")] = None,
    subcarrier_spacing_hz: Annotated[float | None, _of_slots("If not the model's: 30e3.")] = None,
    symbol_interval_s: Annotated[float | None, _of_slots("If not the model's: 35.7e-6.")] = None,
    bundle_subcarriers: Annotated[int | None, _of_slots("The precoder may change after so many.")] = None,
    array: Annotated[str | None, _of_array("Rows x columns of a planar array: 4x4.")] = None,
    antennas: Annotated[int | None, _of_array("How many there are, if y holds only some.")] = None,
    antenna_order: Annotated[str | None, _of_array("row-major, or column-major as in MATLAB.")] = None,
    polarizations: Annotated[int | None, _of_array("2 for a panel of each polarisation.")] = None,
    terminal_antennas: Annotated[int | None, _of_array("Those at the link's other end.")] = None,
    row_spacing_wavelengths: Annotated[float | None, _of_array("0.5 by default.")] = None,
    column_spacing_wavelengths: Annotated[float | None, _of_array("0.5 by default.")] = None,
    carrier_hz: Annotated[float | None, _of_array("The carrier frequency.")] = None,
    variable: Variable = None,
    decimal: DecimalMark = None,
    axes: Annotated[
        str | None, Option(help="The axes of both files: antenna,sample.", show_default="sample,antenna")
    ] = None,
    force: Force = False,
) -> None:
    """Turn a file of noisy observations into a file of channel estimates, h."""
    import numpy as np

    from chanest.answers import named_values
    from chanest.estimation.options import Options
    from chanest.formats.arrays import as_complex

    model, source, target = _model_and_files(names)
    check_files(source, target, force)
    local = _local_model(model, target, "estimate") if model else None
    geometry = {
        "array": array,
        "antennas": antennas,
        "antenna_order": antenna_order,
        "polarizations": polarizations,
        "terminal_antennas": terminal_antennas,
        "row_spacing_wavelengths": row_spacing_wavelengths,
        "column_spacing_wavelengths": column_spacing_wavelengths,
        "carrier_hz": carrier_hz,
    }
    geometry = {name: value for name, value in geometry.items() if value is not None}
    if model and geometry:
        option = min(geometry).replace("_", "-")
        raise InvalidInputError(f"{model} knows its array. Leave out --{option}, or the model.")
    if include and target.suffix.lower() not in HOLD_MANY:
        raise InvalidInputError(f"{target} has no room for what --include adds. Write .npz or .mat.")
    # Without a modulation, an array named data is something else, such as y itself.
    only_with = {} if modulation else {"data": "modulation"}
    in_file = read_input(
        source, variable, "y", Options.__optional_keys__, decimal=decimal, only_with=only_with
    )
    if "y" not in in_file:
        raise InvalidInputError(f"{source} holds only options. Add the observations, as y.")
    y = as_complex(in_file.pop("y"), "y")
    _require_room(target, "y", y.ndim)
    order = _axis_order(axes, y.ndim)
    typed = {
        "snr_db": snr_db,
        "noise_variance": _number_or_array(noise_variance, "noise_variance"),
        "noise_covariance": _array_in(noise_covariance, "noise_covariance"),
        "method": method,
        "observed": parse_indices(observed, "--observed"),
        "observed_subcarriers": parse_indices(observed_subcarriers, "--observed-subcarriers"),
        "observed_symbols": parse_indices(observed_symbols, "--observed-symbols"),
        "symbols": symbols,
        "pilots": _array_in(pilots, "pilots"),
        "modulation": modulation,
        "data": _array_in(data, "data"),
        "first_subcarrier": first_subcarrier,
        "subcarrier_spacing_hz": subcarrier_spacing_hz,
        "symbol_interval_s": symbol_interval_s,
        "bundle_subcarriers": bundle_subcarriers,
    }
    options: dict[str, Any] = {name: value for name, value in typed.items() if value is not None}
    if twice := sorted(options.keys() & in_file.keys()):
        raise InvalidInputError(f"{twice[0]} is given both in {source} and as an option. Give it once.")
    options.update(in_file)

    y = y.transpose(order)
    if model is None:
        local = _generic_model(y.shape, options, geometry)
    call = local.estimate_in_full if local else partial(session.client.estimate_in_full, model)
    result = call(y, include=include or (), **options)
    arrays, used = named_values(result), getattr(result, "model", model or "generic")
    _require_room(target, "h", result.h.ndim)
    if axes is not None:
        arrays |= {
            name: _in_file_order(arrays[name], order) for name in arrays.keys() & {"h", "error_variance"}
        }
    write_output(target, arrays)

    variance = None if result.noise_variance is None else float(np.mean(result.noise_variance))
    shape = arrays["h"].shape
    noise = "" if variance is None else f", for a noise variance of {variance:.4g}"
    share = result.unexplained_share

    def for_people() -> None:
        say(f"Saved {target}: {' x '.join(f'{size:,}' for size in shape)} estimates by {used}{noise}")
        if share is not None:
            say(_unexplained(share))

    facts = {"file": target, "model": used, "shape": shape, "noise_variance": variance}
    session.answer(facts | {"unexplained_share": share}, for_people)


def _model_and_files(names: list[str]) -> tuple[str | None, Path, Path]:
    if len(names) not in (2, 3):
        raise BadParameter("Give INPUT and OUTPUT, and before them the MODEL if there is one.")
    *model, source, target = names
    if not model and (not Path(source).exists() or _is_model_file(source)):
        raise BadParameter(f"{source} is no file of observations. If it is the MODEL, add the OUTPUT.")
    return next(iter(model), None), Path(source), Path(target)


def _is_model_file(name: str) -> bool:
    return zipfile.is_zipfile(name) and zipfile.Path(name, "format_version.npy").exists()


def _generic_model(y_shape: tuple[int, ...], options: dict[str, Any], geometry: dict[str, Any]) -> Any:
    from chanest.estimation.api import generic_model
    from chanest.generic_calls import antennas_of

    geometry["antennas"] = antennas_of(y_shape, options | geometry)
    return generic_model(**geometry)


def _unexplained(share: float) -> str:
    if share == 0:
        return "The model explained every sample."
    sentence = f"The model did not explain {f'{share:.0%}' if share >= 0.01 else 'under 1%'} of the samples."
    if share < NOTABLE_UNEXPLAINED_SHARE:
        return sentence
    return (
        f"{sentence} Those channels are unlike its training data, so their estimates fell back toward least "
        "squares. For better ones, fit a model on channels from where these were observed."
    )


@app.command(rich_help_panel=WORK)
@with_session
def predict(
    session: Session,
    model: Model,
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT", help="Impulse responses, or a .npz or .mat file with delay_s and power_db."
        ),
    ],
    target: Target,
    variable: Variable = None,
    decimal: DecimalMark = None,
    force: Force = False,
) -> None:
    """Predict the delay and direction of the strongest clusters, with a fit-gbdt job's model."""
    import numpy as np

    check_files(source, target, force)
    local = _local_model(model, target, "predict")
    inputs = read_input(
        source, variable, "responses", ("delay_s", "power_db"), allow_real=True, decimal=decimal
    )
    predicted = local.predict(**inputs) if local else session.client.predict(model, **inputs)
    stacked = np.stack(list(predicted.values()), axis=-1)
    snapshots, clusters = np.atleast_2d(stacked[..., 0]).shape
    if target.suffix.lower() == ".csv":
        snapshot, cluster = np.indices((snapshots, clusters))
        write_table(target, {"snapshot": snapshot, "cluster": cluster, **predicted})
    else:
        write_output(target, predicted if target.suffix.lower() in HOLD_MANY else {"clusters": stacked})
    session.answer(
        {"file": target, "quantities": list(predicted), "snapshots": snapshots, "clusters": clusters},
        f"Saved {target}: {', '.join(predicted)} of {clusters} clusters in {snapshots:,} snapshots",
    )


def _local_model(model: str, target: Path, command: str) -> Any:
    """The model in the file `model`, refused unless it can do `command`. None if it names no file."""
    from chanest.model_file import load_model

    if not model.lower().endswith(".npz"):
        return None
    if target.exists() and target.samefile(model):
        raise InvalidInputError(f"{target} is the model. Write to another file.")
    loaded = load_model(model)
    if not hasattr(loaded, command):
        lacks, other = (
            ("estimates no channels", "predict")
            if command == "estimate"
            else ("predicts no clusters", "estimate")
        )
        raise InvalidInputError(f"{model} is a {loaded.kind}, which {lacks}. Use `chanest {other}`.")
    return loaded


def _axis_order(axes: str | None, rank: int) -> list[int]:
    """Where in the file the axes sample, antenna, symbol and subcarrier are."""
    from chanest.formats.axes import STORED_AXES

    if axes is None:
        return list(range(rank))
    names = [word.removesuffix("s") for word in re.findall(r"[a-z]+", axes.lower())]
    stored = STORED_AXES.get(rank, ("sample",))
    if sorted(names) != sorted(stored) or rank != len(stored):
        raise InvalidInputError(f"y has {rank} axes, so --axes must order {', '.join(stored)}.")
    return [names.index(name) for name in stored]


def _in_file_order(values: "Array", order: list[int]) -> "Array":
    """An answer's array with y's axes as the input file has them, followed by any that y lacks."""
    from chanest.formats.axes import STORED_AXES

    stored = STORED_AXES | {1: ("antenna",), 5: ("sample", "layer", "antenna", "symbol", "subcarrier")}
    own = stored[values.ndim]
    in_file = [
        own.index(stored[len(order)][axis]) for axis in sorted(range(len(order)), key=order.__getitem__)
    ]
    return values.transpose(*in_file, *(axis for axis in range(values.ndim) if axis not in in_file))


def _array_in(file: Path | None, name: str) -> "Array | None":
    """The array `name` of a file, or its only one."""
    return None if file is None else read_input(file, None, name, allow_real=True)[name]


def _number_or_array(text: str | None, name: str) -> "float | Array | None":
    try:
        return None if text is None else float(text)
    except ValueError:
        if not Path(str(text)).is_file():
            raise InvalidInputError(f"{name} must be a number or a file, and {text!r} is neither.") from None
        return _array_in(Path(str(text)), name)


def _require_room(target: Path, name: str, rank: int) -> None:
    if rank > 2 and target.suffix.lower() == ".csv":
        raise InvalidInputError(f"A CSV file has two axes, but {name} has {rank}. Write .npy, .npz or .mat.")
