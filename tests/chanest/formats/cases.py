"""Files that leave something open, with the suggestions to follow and what must then be stored."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from chanest.formats.channels import import_channels
from chanest.formats.paths import import_paths
from chanest.formats.responses import import_responses
from chanest.limits import Limits
from tests.chanest.formats.files import channels, save, save_xlsx


def route():
    """Two clusters of three paths in ten snapshots. The near one is the stronger."""
    snapshot, far, _ = np.indices((10, 2, 3)).reshape(3, -1)
    scatter = np.random.default_rng(0).uniform(-2, 2, (3, 60))
    return pd.DataFrame(
        {
            "snapshot": snapshot,
            "delay_ns": np.round(950 + 1500 * far + 5 * scatter[0]),
            "power_db": np.round(-80 - 30 * far + scatter[1], 2),
            "aod_deg": np.round(-40 + 190 * far + scatter[2], 2),
        }
    )


ROUTE, H = route(), channels(40, 8)
MATRICES = {name: ROUTE[name].to_numpy().reshape(10, 6) for name in ROUTE if name != "snapshot"}
RESPONSES = channels(5, 300) * np.exp(-np.arange(300) / 10)
SHORT = channels(90, 2, 32) * np.exp(-np.arange(32) / 4)
WIFI = channels(6, 64) * ~np.isin(np.arange(64), np.r_[0, 27:38])


def suggestions(error):
    """Each as the fields to send."""
    return [{each.field: each.value} for each in error.suggestions]


def uploaded(path, kind="channels", limits=None, **fields):
    """The stored array, and what the answer says of it."""
    store = {"channels": import_channels, "paths": import_paths, "responses": import_responses}[kind]
    answer = store(path, path.with_name("stored.out"), limits=limits or Limits(), **fields)
    return np.load(path.with_name("stored.out")), getattr(answer, "summary", answer)


def assert_stored(stored, expected):
    """`stored` is an array or a path set, as it is kept or as it is downloaded."""
    if not isinstance(expected, pd.DataFrame):
        return np.testing.assert_allclose(stored, expected, rtol=1e-12, strict=True)
    table = pd.DataFrame(stored[np.isfinite(stored["power_db"])])
    table["delay_ns"] = table.pop("delay_s") * 1e9
    for name in [name for name in table if name.endswith("_rad")]:
        table[name.replace("_rad", "_deg")] = np.degrees(table.pop(name))
    assert sorted(table) == sorted(expected)
    return np.testing.assert_allclose(table[list(expected)], expected, atol=1e-9)


@dataclass(frozen=True)
class Case:
    file: str
    write: Callable
    expected: object
    cause: str
    """In the first refusal."""
    fields: dict = field(default_factory=lambda: {"kind": "paths"})
    choices: tuple = (0,)
    """For each refusal in turn, which of its suggestions is true of this file."""

    def written(self, folder):
        self.write(folder / self.file)
        return folder / self.file


def csv(table, **options):
    return lambda path: table.to_csv(path, index=False, **options)


def arrays(**variables):
    return lambda path: save(path, **variables)


def padded(delay, power, angle):
    fillers = dict(zip(MATRICES, (delay, power, angle), strict=True))
    return {name: np.pad(MATRICES[name], ((0, 0), (0, 5)), constant_values=x) for name, x in fillers.items()}


def json_lines(path):
    keys = {"Delay": MATRICES["delay_ns"] * 1e-9, "Gain": MATRICES["power_db"], "AODAZ": MATRICES["aod_deg"]}
    links = [
        {"TX": tx, "RX": 1 - tx} | {k: (v * (1 + tx)).tolist() for k, v in keys.items()} for tx in (0, 1)
    ]
    path.write_text("\n".join(map(json.dumps, links)))


def sheet(table):
    return [list(table), *table.to_numpy().tolist()]


LOSS = ROUTE.assign(power_db=-ROUTE.power_db)
LINEAR = ROUTE.assign(power_db=10 ** (ROUTE.power_db / 10))
CASES = [
    Case(
        "thousands.csv",
        csv(ROUTE.round().assign(delay_ns=ROUTE.delay_ns.map("{:,.0f}".format)), float_format="%d"),
        ROUTE.round(),
        "decimal mark",
    ),
    Case(
        "thousands-points.csv",
        csv(
            ROUTE.round().assign(delay_ns=ROUTE.delay_ns.map("{:,.0f}".format).str.replace(",", ".")),
            float_format="%d",
            sep=";",
        ),
        ROUTE.round(),
        "decimal mark",
        choices=(1,),
    ),
    Case("loss.csv", csv(LOSS.rename(columns={"power_db": "PathLoss"})), ROUTE, "columns=loss_db=PathLoss "),
    Case(
        "loss-as-power.csv",
        csv(LOSS.rename(columns={"power_db": "Path loss, total"})),
        ROUTE,
        "is a loss",
        {"kind": "paths", "columns": "power_db=3"},
    ),
    Case("loss-unnamed.csv", csv(LOSS), ROUTE, "rise with the delay"),
    Case(
        "negative-loss.csv",
        csv(ROUTE.rename(columns={"power_db": "loss_db"})),
        ROUTE,
        "Every loss is negative",
    ),
    Case("linear.csv", csv(LINEAR), ROUTE, "between 0 and 1"),
    Case(
        "zenith.npz",
        arrays(
            delay=MATRICES["delay_ns"] * 1e-9,
            power=MATRICES["power_db"],
            aoa_el=np.full((10, 6), 80.0),
            aoa_az=MATRICES["aod_deg"] + 1,
            aod_az=MATRICES["aod_deg"],
            aod_el=np.full((10, 6), 100.0),
        ),
        ROUTE.assign(aoa_deg=ROUTE.aod_deg + 1, eoa_deg=10, eod_deg=-10),
        "zoa_deg=aoa_el",
        {"kind": "paths", "units": "delay=s,power=db,angles=deg"},
    ),
    Case(
        "vertical.csv",
        csv(ROUTE.assign(theta_tx=80.5).rename(columns={"aod_deg": "phi_tx"})),
        ROUTE.assign(eod_deg=9.5),
        "is the horizon",
        choices=(1,),
    ),
    Case(
        "elevation.csv", csv(ROUTE.assign(eod_deg=100.0)), ROUTE.assign(eod_deg=-10), "only be zenith angles"
    ),
    Case(
        "units.csv",
        csv(ROUTE.assign(delay_ns=ROUTE.delay_ns * 1e-9, aod_deg=np.radians(ROUTE.aod_deg))),
        ROUTE,
        "picosecond",
        choices=(0, 0),
    ),
    Case("links.csv", csv(pd.concat([ROUTE.assign(rx_id=0), LOSS.assign(rx_id=1)])), ROUTE, "several links"),
    Case(
        "cars.csv",
        csv(pd.concat([ROUTE.assign(Vehicle="Car A"), LOSS.assign(Vehicle="Car B")])),
        ROUTE,
        "several links",
    ),
    Case("handover.csv", csv(ROUTE.assign(bs=ROUTE.snapshot // 5)), ROUTE, "several links", choices=(1,)),
    Case("links.json", json_lines, ROUTE, "snapshot=rows", choices=(0, 0)),
    Case(
        "range.csv", csv(ROUTE.assign(distance_m=np.hypot(50, 5 * ROUTE.snapshot - 20))), ROUTE, "turns back"
    ),
    Case("one-snapshot.csv", csv(ROUTE[:6].drop(columns="snapshot")), ROUTE[:6], "one snapshot"),
    Case("cycles.csv", csv(ROUTE.rename(columns={"snapshot": "Messpunkt"})), ROUTE, "counts the snapshots"),
    Case(
        "turned.mat",
        arrays(**{name: matrix.T for name, matrix in MATRICES.items()}),
        ROUTE,
        "6 snapshots of 10",
        choices=(1,),
    ),
    Case(
        "filler.npz", arrays(snapshot=np.arange(10), **padded(5000, -150, 0)), ROUTE, "repeated three times"
    ),
    Case("degrees.csv", csv(ROUTE.rename(columns={"aod_deg": "aod_rad"})), ROUTE, "header says radians"),
    Case("twice.csv", csv(ROUTE.assign(delay_us=7)), ROUTE, "same quantity"),
    Case(
        "sheets.xlsx",
        lambda path: save_xlsx(path, **{"Run 1": sheet(LOSS), "Run 2": sheet(ROUTE)}),
        ROUTE,
        "2 tables",
        choices=(1,),
    ),
    Case("not-channels.csv", csv(ROUTE), ROUTE, "delays and angles", {}),
    Case("square.npy", arrays(H=H[:8].T), H[:8], "one in each column", {}, (1,)),
    Case("two.npz", arrays(H=H, G=2 * H), H, "'H' (40, 8), 'G'", {}),
    Case(
        "dead.npy",
        arrays(H=np.where((np.arange(8) == 5) & (np.arange(40) > 3)[:, None], np.nan, H)),
        np.delete(H, 5, 1),
        "antenna 5 ",
        {},
    ),
    Case(
        "guards.npy",
        arrays(H=np.pad(H, ((0, 0), (2, 1)), constant_values=np.nan)),
        H[:, None],
        "subcarriers 0-1,10 ",
        {"axes": "sample,subcarrier"},
    ),
    Case(
        "sweeps.mat",
        arrays(S21=H, freq=np.linspace(2e9, 3e9, 40)),
        H.T[:, None],
        "8 samples of 40 subcarriers",
        {},
    ),
    Case(
        "taps.csv",
        csv(pd.DataFrame({"delay_ns": [0, 5, 10], "a": 1.5, "b": 2})),
        np.repeat([[1.5], [2]], 3, 1),
        "2 responses of 3 taps",
        {"kind": "responses"},
    ),
    Case(
        "in-columns.mat", arrays(ir=RESPONSES.T), RESPONSES, "5 responses of 300 taps", {"kind": "responses"}
    ),
    Case(
        "many-in-columns.npy",
        arrays(ir=SHORT[:, 0].T),
        SHORT[:, 0],
        "90 responses of 32",
        {"kind": "responses"},
    ),
    Case("taps-first.mat", arrays(ir=SHORT.T), SHORT, "from each of 2 antennas", {"kind": "responses"}),
    Case(
        "gain-that-is-loss.csv",
        csv(LOSS.rename(columns={"power_db": "Path gain (dB)"})),
        ROUTE,
        "has the least",
    ),
    Case(
        "loss-in-units.csv",
        csv(LOSS.rename(columns={"power_db": "power"})),
        ROUTE,
        "rise with the delay",
        {"kind": "paths", "units": "power=db"},
    ),
    Case(
        "bands.csv",
        csv(pd.concat([ROUTE.assign(freq_ghz=3.5), LOSS.assign(freq_ghz=28)])),
        ROUTE,
        "several links",
    ),
    Case(
        "joined.csv",
        lambda path: path.write_text(2 * ROUTE.to_csv(index=False)),
        pd.concat([ROUTE, ROUTE]),
        "start again",
    ),
    Case(
        "swapped.npz", arrays(H_re=H.real, H_im=H.imag), H, "imaginary part first", {"variable": "H_im,H_re"}
    ),
    Case(
        "dead-in-panel.npy",
        arrays(H=np.where(np.arange(8) == 5, -9999, H)),
        np.delete(H, 5, 1),
        "antenna 5 ",
        {"array": "2x4"},
    ),
    Case("wifi.npy", arrays(H=WIFI), WIFI[:, None], "0,27-37 are zero", {"axes": "sample,subcarrier"}),
    Case("notch.npy", arrays(H=WIFI), WIFI[:, None], "FFT order", {"axes": "sample,subcarrier"}, (1,)),
]
