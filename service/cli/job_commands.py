"""The commands that upload data and start jobs."""

import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from chanest.errors import InvalidInputError
from chanest.evaluation.methods import default_baselines
from service.cli.group import app
from service.cli.index_list import parse_indices
from service.cli.job_session import JobSession, json_or_text, spec_of
from service.cli.session import WORK, AllowNewShape, Session, name_of, with_session
from service.cli.snr_list import OPTION_NAMES, SnrListCommand, parse_snr_list
from service.cli.terminal import say, say_fields

if TYPE_CHECKING:
    from chanest.client import Dataset
    from chanest.client.records import ModelVersion

Description = Annotated[str | None, Option(help="A note for people.")]


@app.command(rich_help_panel=WORK)
@with_session
def upload(
    session: Session,
    file: Annotated[Path, Argument(help="Such as .npy, .mat, .h5, .nc, .csv, .xlsx, .parquet or .s2p.")],
    name: Annotated[str | None, Option(help="The dataset's name.", show_default="the file's")] = None,
    kind: Annotated[
        str | None,
        Option(
            help="channels, paths, responses, pattern, or slots: a file with y and pilots.",
            show_default="channels",
        ),
    ] = None,
    test_share: Annotated[
        float | None, Option(help="Keep this share of the samples, from the end, apart as NAME-test: 0.2.")
    ] = None,
    variable: Annotated[
        str | None, Option(help="Which array or sheet. Two names are the parts: H_real,H_imag.")
    ] = None,
    axes: Annotated[
        str | None, Option(help="The file's axes in order: antenna,sample.", show_default="sample,antenna")
    ] = None,
    values: Annotated[
        str | None, Option(help="What the numbers are: amplitude, db, power or loss; or such as db,deg.")
    ] = None,
    array: Annotated[
        str | None, Option(help="Rows x columns of a planar array: 4x16.", show_default="one row")
    ] = None,
    antenna_order: Annotated[
        str | None, Option(help="row-major, or column-major as in MATLAB and Sionna.")
    ] = None,
    subcarrier_order: Annotated[
        str | None, Option(help="rising, or fft if the carrier comes first.", show_default="rising")
    ] = None,
    drop_antennas: Annotated[str | None, Option(help="Antennas to leave out, counted from 0: 5.")] = None,
    keep_antennas: Annotated[str | None, Option(help="Or the antennas to keep: 0-31.")] = None,
    drop_subcarriers: Annotated[str | None, Option(help="Subcarriers to leave out: 0,29-35.")] = None,
    keep_subcarriers: Annotated[str | None, Option(help="Or the subcarriers to keep: 6-58.")] = None,
    polarizations: Annotated[
        int | None, Option(help="2 for two panels, one for each polarisation.", show_default="1")
    ] = None,
    terminal_antennas: Annotated[
        int | None,
        Option(help="Antennas at the link's other end, each with its own panels.", show_default="1"),
    ] = None,
    row_spacing_wavelengths: Annotated[
        float | None, Option(help="From one row to the next.", show_default="0.5")
    ] = None,
    column_spacing_wavelengths: Annotated[
        float | None, Option(help="From one column to the next.", show_default="0.5")
    ] = None,
    carrier_hz: Annotated[str | None, Option(help="The carrier frequency: 3.5e9 or 3.5GHz.")] = None,
    subcarrier_spacing_hz: Annotated[
        str | None, Option(help="From one of the file's subcarriers to the next: 30e3 or 30kHz.")
    ] = None,
    symbol_interval_s: Annotated[
        str | None, Option(help="From one OFDM symbol to the next: 35.7e-6 or 35.7us.")
    ] = None,
    columns: Annotated[str | None, Option(help="For paths: what other headers mean.")] = None,
    units: Annotated[str | None, Option(help="For paths: the units of headers that name none.")] = None,
    select: Annotated[str | None, Option(help="For paths: the link to keep, as in rx_id=1, or all.")] = None,
    padding: Annotated[str | None, Option(help="For paths: the delay that marks padding, or none.")] = None,
    decimal: Annotated[str | None, Option(help="point or comma, where 2,450 could mean either.")] = None,
    description: Description = None,
) -> None:
    """Make a dataset of a file of channels, received slots, paths or impulse responses."""
    dataset = session.client.upload(
        name or name_of(file),
        file,
        kind=kind,
        test_share=test_share,
        variable=variable,
        axes=axes,
        values=values,
        array=array,
        antenna_order=antenna_order,
        subcarrier_order=subcarrier_order,
        drop_antennas=drop_antennas,
        keep_antennas=keep_antennas,
        drop_subcarriers=drop_subcarriers,
        keep_subcarriers=keep_subcarriers,
        polarizations=polarizations,
        terminal_antennas=terminal_antennas,
        row_spacing_wavelengths=row_spacing_wavelengths,
        column_spacing_wavelengths=column_spacing_wavelengths,
        carrier_hz=carrier_hz,
        subcarrier_spacing_hz=subcarrier_spacing_hz,
        symbol_interval_s=symbol_interval_s,
        columns=columns,
        units=units,
        select=select,
        padding=padding,
        decimal=decimal,
        description=description,
    )

    def for_people() -> None:
        say(_summary(dataset))
        if test_share:
            say(_summary(session.client.dataset(dataset.test_dataset)))
        shown_otherwise = {"shape", "size_bytes", "sha256", "job", "test_dataset", "subcarrier_indices"}
        shown_otherwise |= {"ignored_columns", "dropped_zero_rows", "dropped_nan_rows"}  # all in left_out
        say_fields({k: v for k, v in (dataset.model_extra or {}).items() if k not in shown_otherwise}, "  ")

    session.answer(dataset, for_people)


def _summary(dataset: "Dataset") -> str:
    return f"Stored {dataset.name}: {' x '.join(f'{size:,}' for size in dataset.shape)} {dataset.kind}"


@app.command(rich_help_panel=WORK)
@with_session
def fit(
    session: JobSession,
    dataset: Annotated[str, Argument(help="The training channels, or received slots.")],
    name: Annotated[
        str | None, Option(help="The model's name. One in use gains a version.", show_default="the dataset's")
    ] = None,
    estimator: Annotated[str | None, Option(help="gmm or cnn.", show_default="gmm")] = None,
    covariance: Annotated[
        str | None, Option(help="full, toeplitz or circulant.", show_default="full")
    ] = None,
    components: Annotated[str | None, Option(help="A number, or auto.", show_default="auto")] = None,
    zero_mean: Annotated[
        bool | None, Option(help="Whether the means are zero.", show_default="chosen on held-out data")
    ] = None,
    max_iterations: Annotated[int | None, Option(help="The most EM iterations.")] = None,
    noise_variance: Annotated[float | None, Option(help="σ² of the noise in the training data.")] = None,
    start_from: Annotated[
        str | None, Option(help="For slots: the model to go on from.", show_default="the generic one")
    ] = None,
    description: Description = None,
    allow_new_shape: AllowNewShape = False,
) -> None:
    """Learn a site from its channels, or from received slots."""
    spec = spec_of(
        "fit",
        dataset=dataset,
        name=name or dataset,
        estimator=estimator and estimator.lower(),
        covariance=covariance and covariance.lower(),
        components=components and json_or_text(components.lower()),
        zero_mean=zero_mean,
        max_iterations=max_iterations,
        noise_variance=noise_variance,
        start_from=start_from,
        description=description,
        allow_new_shape=allow_new_shape or None,
    )
    session.run(spec)


@app.command(rich_help_panel=WORK, cls=SnrListCommand)
@with_session
def sweep(
    session: JobSession,
    models: Annotated[list[str], Argument(help="Each is name, name@3 or name@alias.")],
    dataset: Annotated[
        str | None, Option(help="The test channels.", show_default="the first model's dataset, with -test")
    ] = None,
    snr_db: Annotated[
        str, Option(*OPTION_NAMES, help="A list such as -10,0,10, or first:step:last.")
    ] = "-15:5:20",
    method: Annotated[
        list[str] | None, Option(help="A further method, such as generic, smoother or omp. May be repeated.")
    ] = None,
    baselines: Annotated[
        bool, Option(help="Compare with LS and LMMSE: separable and joint, if wideband.")
    ] = True,
    observed_subcarriers: Annotated[
        str | None, Option(help="The pilot subcarriers, from zero: 0,4,8 or 0:4:620.", show_default="all")
    ] = None,
    observed_symbols: Annotated[
        str | None, Option(help="The pilot symbols of slots, from zero: 2,11.", show_default="all")
    ] = None,
    dmrs_ports: Annotated[
        str | None, Option(help="Instead, NR's DMRS with a layer on each of these ports: 0,2 or 0-3.")
    ] = None,
    dmrs_type: Annotated[int | None, Option(help="1 or 2.", show_default="1")] = None,
    dmrs_symbols: Annotated[str | None, Option(help="Where each DMRS starts.", show_default="2,11")] = None,
    dmrs_length: Annotated[int | None, Option(help="2 for double-symbol DMRS.", show_default="1")] = None,
    modulation: Annotated[
        str | None,
        Option(help="With DMRS: send data, and score the soft bits. qpsk, 16qam, 64qam or 256qam."),
    ] = None,
    inr_db: Annotated[
        float | None, Option(help="With DMRS: a neighbour on half the band, so far above the noise.")
    ] = None,
) -> None:
    """Compare models with the baselines over a range of SNRs, and save the figures."""
    snrs_db = parse_snr_list(snr_db)
    first = session.client.model(models[0])
    dataset = dataset or _test_dataset(first)
    on_slots = len(session.client.dataset(dataset).shape) == 4
    own_methods = getattr(first, "methods", [])
    further = ",".join(method or []).lower().replace(",", " ").split()
    estimators = [{"model": ref} for ref in dict.fromkeys(models)] + [
        {"model": models[0], "method": name} if name in own_methods and name != "ls" else {"method": name}
        for name in dict.fromkeys(
            [*further, *(default_baselines(own_methods, on_slots) if baselines else [])]
        )
    ]
    dmrs = {
        "type": dmrs_type,
        "ports": parse_indices(dmrs_ports, "--dmrs-ports"),
        "symbols": parse_indices(dmrs_symbols, "--dmrs-symbols"),
        "length": dmrs_length,
    }
    spec = spec_of(
        "sweep",
        dataset=dataset,
        snr_db=snrs_db,
        estimators=estimators,
        observed_subcarriers=parse_indices(observed_subcarriers, "--observed-subcarriers"),
        observed_symbols=parse_indices(observed_symbols, "--observed-symbols"),
        dmrs={name: value for name, value in dmrs.items() if value is not None} or None,
        modulation=modulation and modulation.lower(),
        interference=None if inr_db is None else {"inr_db": inr_db},
    )
    session.run(spec)


def _test_dataset(model: "ModelVersion") -> str:
    if model.test_dataset is None:
        if (training := model.dataset) is None:
            raise InvalidInputError(f"{model.ref} was uploaded. Name the test channels with --dataset.")
        raise InvalidInputError(
            f"This model has no dataset {training}-test, and a test on the training data "
            "would flatter it. "
            "Name other channels with --dataset, or upload the file under a new --name with --test-share 0.2 "
            f"and fit that. If {training} was simulated, simulate {training}-test with the same settings."
        )
    return model.test_dataset


@app.command(rich_help_panel=WORK)
@with_session
def simulate(
    session: JobSession,
    name: Annotated[str, Argument(help="The new dataset's name.")],
    preset: Annotated[str, Option(help="`chanest presets` lists them; --set changes a field.")] = "umi-4x16",
    count: Annotated[float | None, Option(help="Links, or snapshots along a route: 50000 or 5e4.")] = None,
    subcarriers: Annotated[int | None, Option(help="For wideband channels.")] = None,
    symbols: Annotated[int | None, Option(help="For slots: 14 in NR.")] = None,
    symbol_interval_s: Annotated[
        float | None, Option(help="From one symbol to the next: 2.5e-3.", show_default="NR's symbol")
    ] = None,
    speed_mps: Annotated[float | None, Option(help="The terminal's speed.")] = None,
    max_speed_mps: Annotated[
        float | None, Option(help="Each drop gets a speed between --speed-mps and this.")
    ] = None,
    description: Description = None,
) -> None:
    """Make a dataset with the IMT-2020 channel model."""
    spec = spec_of(
        "simulate",
        name=name,
        preset=preset,
        count=count,
        subcarriers=subcarriers,
        symbols=symbols,
        symbol_interval_s=symbol_interval_s,
        speed_mps=speed_mps,
        max_speed_mps=max_speed_mps,
        description=description,
    )
    session.run(spec)


@app.command(rich_help_panel=WORK)
@with_session
def extract_paths(
    session: JobSession,
    dataset: Annotated[str, Argument(help="Channels with subcarriers, or impulse responses.")],
    name: Annotated[str | None, Option(help="The paths dataset.", show_default="DATASET-extracted")] = None,
    max_paths: Annotated[int | None, Option(help="The most in a snapshot.", show_default="100")] = None,
    description: Description = None,
) -> None:
    """Find the paths in a sounder's responses with SAGE. --set describes the arrays and the band."""
    fields = {"name": name or f"{dataset}-extracted", "max_paths": max_paths, "description": description}
    session.run(spec_of("extract-paths", dataset=dataset, **fields))


@app.command(rich_help_panel=WORK)
@with_session
def track(session: JobSession, dataset: Annotated[str, Argument(help="A dataset of paths.")]) -> None:
    """Find and follow the clusters along a route, and save the figures and tables."""
    session.run(spec_of("track", dataset=dataset))


@app.command(rich_help_panel=WORK)
@with_session
def run(
    session: JobSession,
    spec: Annotated[
        str, Argument(help="A .json file, - for standard input, JSON text, or a kind to fill in with --set.")
    ],
) -> None:
    """Run a job of any kind."""
    if re.fullmatch(r"[a-z][a-z-]*", spec):
        return session.run({"kind": spec})
    text = sys.stdin.buffer.read() if spec == "-" else spec if "{" in spec else Path(spec).read_bytes()
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The spec is not valid JSON: {error}.") from None
    if not isinstance(fields, dict) or "kind" not in fields:
        raise InvalidInputError('The spec must be a JSON object with a kind, such as {"kind": "fit", …}.')
    session.run(fields)
