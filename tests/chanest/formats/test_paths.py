import json

import numpy as np
import pandas as pd
import pytest
import scipy.io

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.formats.paths import import_paths, paths_csv, read_paths
from chanest.limits import Limits
from chanest.paths import is_path
from tests.chanest.formats.cases import suggestions
from tests.shared_data import shared_file

TABLE = pd.DataFrame(
    {
        "snapshot": [0, 0, 0, 4, 4, 4],
        "delay_s": [1e-7, 2.5e-7, 3e-7, 1.1e-7, 2.6e-7, 3.1e-7],
        "power_db": [-80.5, -90.0, -700.0, -81.0, -91.5, -99.0],
        "aod_deg": [10.5, -20.0, 179.0, 11.0, -21.0, -179.0],
        "eod_deg": [-5.0, 3.0, 0.5, -5.5, 3.5, 1.0],
        "aoa_deg": [-170.0, 45.0, 90.0, -171.0, 46.0, 91.0],
        "eoa_deg": [5.0, -30.0, 60.0, 5.5, -31.0, 61.0],
    }
)
ANGLES = ["aod", "eod", "aoa", "eoa"]


@pytest.fixture
def read(tmp_path):
    def read(content, suffix=".csv", **fields):
        file = tmp_path / f"paths{suffix}"
        if isinstance(content, pd.DataFrame):
            content.to_csv(file, index=False)
        elif isinstance(content, str):
            file.write_bytes(content.encode())
        elif suffix == ".json":
            file.write_text(json.dumps(content))
        elif suffix == ".mat":
            scipy.io.savemat(file, content)
        else:
            np.savez(file, **content)
        return read_paths(file, **fields)

    return read


def assert_is_table(paths):
    assert paths["snapshot"].tolist() == TABLE.snapshot.tolist()
    np.testing.assert_allclose(paths["delay_s"], TABLE.delay_s, rtol=1e-12)
    np.testing.assert_allclose(paths["power_db"], TABLE.power_db, rtol=1e-12)
    for name in ANGLES:
        np.testing.assert_allclose(np.degrees(paths[f"{name}_rad"]), TABLE[f"{name}_deg"], atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_csv(index=False),
        TABLE.to_csv(),
        "\ufeff" + TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        "Route 7, north\n\n" + TABLE.rename(columns=str.upper).to_csv(index=False).replace("\n", "\n\n"),
        TABLE.rename(columns=lambda name: name.replace("_deg", " (°)").replace("_s", " [s]")).to_csv(
            index=False
        ),
        TABLE.assign(note="=1+1", delay_spread_s=1.0, time="noon").to_csv(index=False, sep="\t"),
    ],
)
def test_csv_as_people_save_it(read, text):
    assert_is_table(read(text))


def test_other_units_give_the_same_paths(read):
    table = {
        "snapshot": TABLE.snapshot,
        "delay_ns": TABLE.delay_s * 1e9,
        "power_linear": 10 ** (TABLE.power_db / 10),
    }
    table |= {"aod_rad": np.radians(TABLE.aod_deg), "zod_deg": 90 - TABLE.eod_deg}
    table |= {"aoa_deg": TABLE.aoa_deg % 360, "zoa_rad": np.radians(90 - TABLE.eoa_deg)}
    assert_is_table(read(pd.DataFrame(table)))


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
def test_vectors_and_matrices(read, suffix):
    vectors = {name: column.to_numpy() for name, column in TABLE.items()}
    assert_is_table(read(vectors, suffix))
    matrices = {name: vector.reshape(2, 3) for name, vector in vectors.items()} | {
        "snapshot": np.array([0, 4])
    }
    assert_is_table(read(matrices, suffix))
    assert_is_table(read({name: matrix.T for name, matrix in matrices.items()}, suffix))
    numbered = ",".join(f"{name}={number}" for number, name in enumerate(TABLE, start=1))
    assert_is_table(read({"X": TABLE.to_numpy(), "other": np.eye(2)}, suffix, variable="X", columns=numbered))
    del matrices["snapshot"]
    with pytest.raises(InvalidInputError, match="columns=snapshot=rows"):
        read(matrices, suffix)
    assert read(matrices, suffix, columns="snapshot=columns")["snapshot"].tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(InvalidInputError, match=r"'aod_deg' has shape \(5,\)"):
        read(vectors | {"aod_deg": np.zeros(5)}, suffix)


def test_struct_record_array_and_complex_gains(read):
    vectors = {name: column.to_numpy() for name, column in TABLE.items()}
    assert_is_table(read({"sage": vectors}, ".mat"))
    assert_is_table(read({"paths": TABLE.to_records(index=False)}, ".npz"))
    vectors["alpha"] = 1j * 10 ** (vectors.pop("power_db") / 20)
    paths = read(vectors, ".mat", columns="power_amplitude=alpha")
    assert_is_table(paths)
    np.testing.assert_allclose(paths["phase_rad"], np.pi / 2)


def json_documents():
    snapshots = [(int(number), rows.drop(columns="snapshot")) for number, rows in TABLE.groupby("snapshot")]
    yield from (TABLE.to_dict(orient) for orient in ("records", "list", "dict", "index", "split"))
    yield {"site": "roof", "paths": TABLE.to_dict("records")}
    yield {"paths": TABLE.to_dict("list")}
    yield TABLE.astype(str).to_dict("records")
    yield [{"snapshot": number, **rows.to_dict("list")} for number, rows in snapshots]
    yield [{"snapshot": 9, "paths": []}] + [
        {"snapshot": n, "paths": rows.to_dict("records")} for n, rows in snapshots
    ]
    yield {name: column.to_numpy().reshape(2, 3).tolist() for name, column in TABLE.items()} | {
        "snapshot": [0, 4]
    }


@pytest.mark.parametrize("document", list(json_documents()))
def test_json_layouts(read, document):
    assert_is_table(read(document, ".json"))


@pytest.mark.parametrize(
    "text", ["", "7", "[]", "{}", "[1, 2]", '[{"snapshot": 0', "[" * 100_000, '{"a": [[{}]]}']
)
def test_json_without_a_table_is_refused(read, text):
    with pytest.raises(InvalidInputError):
        read(text, ".json")


def test_refusals_show_the_declaration_that_mends_them(read):
    table = TABLE.set_axis(["snapshot", "tau", "power", *ANGLES], axis=1)
    with pytest.raises(InvalidInputError, match=r"No column gives delay.*'tau'.*'power', 'aod'") as refusal:
        read(table)
    [fields] = suggestions(refusal.value)
    assert_is_table(read(table, **fields))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"columns": "delay"}, "pairs of name=value"),
        ({"columns": "tau=delay_s"}, "no quantity"),
        ({"columns": "delay=tau"}, "'tau', which is not"),
        ({"units": "delay=miles"}, "no unit of delay"),
        ({"units": "delay=ns"}, "says s, but ns is declared"),
    ],
)
def test_wrong_declarations(read, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        read(TABLE, **fields)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("eoa_deg", 140, "no elevation"),
        ("aod_deg", "north", "not a number"),
        ("aoa_deg", None, "empty"),
        ("power_db", np.inf, "not a finite"),
        ("snapshot", 0.5, "whole number"),
        ("delay_s", 250, "over a second"),
    ],
)
def test_bad_cell_is_refused_with_its_place(read, column, value, message):
    table = TABLE.astype(object)
    table.loc[3, column] = value
    with pytest.raises(
        InvalidInputError, match=f"line 5.*'{column}'.*{message}|{message}.*line 5.*'{column}'"
    ):
        read(table)
    with pytest.raises(InvalidInputError, match=f"row 4, column '{column}'"):
        read(table.to_dict("records"), ".json")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.rename(columns={"power_db": "power_linear"}), "row 1.*negative"),
        (TABLE.rename(columns={"aod_deg": "aod_rad"}), "Many angles are over 2π"),
        (TABLE.rename(columns={"eod_deg": "zod_deg"}), "can only be elevations"),
        (TABLE.assign(zod_deg=90.0), "same quantity"),
        (TABLE.drop(columns="aoa_deg"), "No column gives aoa"),
        (TABLE.assign(distance_m=TABLE.delay_s * 3e8), "changes within a snapshot"),
        (TABLE.assign(delay_s=-1), "None of the 6 rows"),
    ],
)
def test_tables_that_would_mislead_are_refused(read, table, message):
    with pytest.raises(InvalidInputError, match=message):
        read(table)


def test_missing_angles_are_left_out(read):
    assert read(TABLE.drop(columns=["aoa_deg", "eoa_deg"])).dtype.names[3:] == ("aod_rad", "eod_rad")
    assert read(TABLE.assign(eod_deg=None, eoa_deg=None)).dtype.names[3:] == ("aod_rad", "aoa_rad")


def test_padding_keeps_its_row_and_survives_the_download(read, tmp_path):
    padding = "4,-1,0,0,140,0,0,\n4,0,-inf,,,,,\n4,,,,,,,\n4,0,0,0,0,0,0,\n"
    source, target = tmp_path / "in.csv", tmp_path / "out"
    source.write_text(TABLE.assign(note="a").to_csv(index=False) + padding)
    summary = import_paths(source, target, limits=Limits())
    assert [column["header"] for column in summary.pop("choices")["columns"]] == [*TABLE, "note"]
    assert summary == {
        "rows": 10,
        "snapshots": 2,
        "padding_rows": 4,
        "fields": list(TABLE),
        "used_columns": [{"column": name, "read_as": name} for name in TABLE],
        "ignored_columns": ["note"],
        "left_out": [{"part": "columns", "count": 1, "which": "note", "reason": "no known quantity"}],
    }
    for paths in (np.load(target), read(b"".join(paths_csv(np.load(target))).decode())):
        assert is_path(paths).tolist() == [True] * 6 + [False] * 4
        assert_is_table(paths[:6])
    linear = TABLE.rename(columns={"power_db": "power_linear"}).assign(power_linear=[1, 0, 2, 0, 3, 4])
    assert is_path(read(linear)).tolist() == [True, False, True, False, True, True]


def test_size_limits(read):
    with pytest.raises(LimitExceededError, match="MAX_DECODED_BYTES"):
        read(TABLE, limits=Limits(max_decoded_bytes=100))
    with pytest.raises(LimitExceededError, match="MAX_JSON_BYTES"):
        read(TABLE.to_dict("list"), ".json", limits=Limits(max_json_bytes=100))


def test_reference_route_with_zenith_angles():
    paths = read_paths(shared_file("routes/parking-lot.csv"))
    assert len(paths) == 3330 and is_path(paths).all()
    np.testing.assert_allclose(
        np.degrees([paths["aod_rad"][0], paths["eod_rad"][0]]), [-79.512024, -8.3690948]
    )


def test_a_struct_for_each_path(read):
    assert_is_table(read({"sage": TABLE.to_records(index=False), "carrier_hz": 3.5e9}, ".mat"))


def test_gap_in_an_optional_column_need_not_cost_the_path(read):
    table = TABLE.assign(doppler_hz=[1, np.nan, 1, 1, 1, 1])
    with pytest.raises(InvalidInputError, match=r"row 2 .*columns=doppler= to leave the column out"):
        read(table)
    assert_is_table(read(table, columns="doppler="))
