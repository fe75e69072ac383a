"""Paths side by side, gains in two parts, snapshots that are marked by a time, and Parquet."""

import json

import numpy as np
import pandas as pd
import pytest

from chanest.errors import InvalidInputError
from chanest.formats.paths.inputs import as_path_set
from tests.chanest.formats.cases import MATRICES, ROUTE, H, assert_stored, suggestions, uploaded
from tests.chanest.formats.files import save

GAIN = 10 ** (ROUTE.power_db / 20) * np.exp(1j * np.linspace(-3, 3, 60))
WITH_PHASE = ROUTE.assign(phase_deg=np.angle(GAIN, deg=True))


def read(tmp_path, table, **fields):
    table.to_csv(tmp_path / "a.csv", index=False)
    return uploaded(tmp_path / "a.csv", "paths", **fields)[0]


def side_by_side(name, matrices=MATRICES):
    names = [name.format(*column.split("_"), n=n + 8) for n in range(6) for column in matrices]
    return pd.DataFrame(np.stack(list(matrices.values()), axis=2).reshape(10, -1), columns=names)


@pytest.mark.parametrize("name", ["{}_{}_{n}", "{}{n}_{}", "path{n}_{}_{}", "{} {n} ({})", "{}_{}"])
def test_paths_side_by_side(tmp_path, name):
    assert_stored(read(tmp_path, side_by_side(name)), ROUTE)
    numbered = read(tmp_path, side_by_side(name).assign(snapshot=np.arange(10) + 5, distance_m=np.arange(10)))
    assert_stored(numbered, ROUTE.assign(snapshot=ROUTE.snapshot + 5, distance_m=ROUTE.snapshot))


def test_side_by_side_in_memory_in_json_and_with_empty_places(tmp_path):
    table = side_by_side("{}_{}_{n}")
    assert_stored(as_path_set(table), ROUTE)
    (tmp_path / "a.json").write_text(json.dumps(table.to_dict("records")))
    assert_stored(uploaded(tmp_path / "a.json", "paths")[0], ROUTE)
    table.iloc[0, -3:] = np.nan
    assert_stored(read(tmp_path, table), ROUTE.drop(5))


def test_the_advice_for_other_names_side_by_side_keeps_every_path(tmp_path):
    parts = {"gain_re": np.real(GAIN).reshape(10, 6), "gain_im": np.imag(GAIN).reshape(10, 6)}
    table = side_by_side(
        "{}_{}_{n}", {"tau_ns": MATRICES["delay_ns"], "aod_deg": MATRICES["aod_deg"]} | parts
    )
    with pytest.raises(InvalidInputError) as refusal:
        read(tmp_path, table)
    assert_stored(read(tmp_path, table, **suggestions(refusal.value)[0]), WITH_PHASE)


@pytest.mark.parametrize(("real", "imaginary", "name"), [("a_real", "a_imag", "a"), ("Re(h)", "Im(h)", "h")])
def test_a_gain_in_two_parts(tmp_path, real, imaginary, name):
    table = ROUTE.drop(columns="power_db").assign(**{real: np.real(GAIN), imaginary: np.imag(GAIN)})
    assert_stored(read(tmp_path, table, columns=f"power={name}", units="power=amplitude"), WITH_PHASE)
    path = save(tmp_path / "a.npz", **{c: table[c].to_numpy().reshape(10, 6) for c in table.columns[1:]})
    assert_stored(uploaded(path, "paths", columns=f"snapshot=rows,power_amplitude={name}")[0], WITH_PHASE)
    with pytest.raises(InvalidInputError, match="only power_amplitude"):
        read(tmp_path, table, columns=f"power_db={name}")


@pytest.mark.parametrize(
    ("header", "columns", "field", "marks"),
    [
        ("stamp", "time_s=stamp", "time_s", 1.7e9 + 0.125 * ROUTE.snapshot),
        ("stamp", "time_s=stamp", "time_s", 10 * ROUTE.snapshot),
        ("time_s", None, "time_s", 0.01 * ROUTE.snapshot),
        ("x", "distance_m=x", "distance_m", 9.5 - 0.25 * ROUTE.snapshot),
        ("x", "snapshot=x", None, 0.3 * ROUTE.snapshot - 1),
    ],
)
def test_each_time_or_position_is_one_snapshot(tmp_path, header, columns, field, marks):
    stored = read(tmp_path, ROUTE.drop(columns="snapshot").assign(**{header: marks}), columns=columns)
    assert_stored(stored, ROUTE.assign(**({field: marks} if field else {})))


def test_a_table_in_parquet_is_read_as_its_csv(tmp_path):
    pytest.importorskip("pyarrow")
    ROUTE.assign(note='a "wall", wet').set_axis(np.arange(60) ** 2).to_parquet(tmp_path / "a.parquet")
    assert_stored(uploaded(tmp_path / "a.parquet", "paths")[0], ROUTE)
    parts = {f"{name}{n}": part[:, n] for n in range(8) for name, part in (("re", H.real), ("im", H.imag))}
    pd.DataFrame(parts).set_axis(np.arange(40) ** 2).to_parquet(tmp_path / "a.parquet", row_group_size=7)
    assert_stored(uploaded(tmp_path / "a.parquet")[0], H)
