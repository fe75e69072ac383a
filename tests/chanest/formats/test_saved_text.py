"""Text tables as users save them: encodings, units, and rows that hold no values."""

import numpy as np
import pytest

from chanest.errors import InvalidInputError
from tests.chanest.formats.cases import ROUTE, assert_stored, uploaded

MICROSECONDS = ROUTE.assign(delay_ns=ROUTE.delay_ns / 1000)


def written(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig", "utf-32"])
def test_microseconds_in_any_encoding(tmp_path, encoding):
    table = MICROSECONDS.set_axis(["Snapshot", "Delay (µs)", "Power (dBm)", "AoD (°)"], axis=1)
    path = written(tmp_path / "a.txt", "Straße 7\n" + table.to_csv(index=False, sep="\t"), encoding)
    assert_stored(uploaded(path, "paths")[0], ROUTE)


def test_the_first_accent_may_come_late_in_a_large_file(tmp_path):
    text = ROUTE.assign(note=["x" * 20_000] * 59 + ["Tür"]).to_csv(index=False)
    assert_stored(uploaded(written(tmp_path / "a.csv", text, "cp1252"), "paths")[0], ROUTE)


@pytest.mark.parametrize(
    ("unit", "encoding"), [("µs", "cp850"), ("μs", "gbk"), ("?s", "ascii"), ("\ufffds", "utf-8")]
)
def test_a_character_that_is_not_understood_is_never_dropped_from_a_unit(tmp_path, unit, encoding):
    text = MICROSECONDS.rename(columns={"delay_ns": f"Delay ({unit})"}).to_csv(index=False)
    with pytest.raises(InvalidInputError, match="No known unit is declared for 'Delay"):
        uploaded(written(tmp_path / "a.csv", text, encoding), "paths")
    assert_stored(uploaded(tmp_path / "a.csv", "paths", columns="delay_us=2")[0], ROUTE)


@pytest.mark.parametrize("units", ["-,us,dBm,deg", ",[µs],[dB],[°]", "# ,us,dB,degrees"])
def test_a_row_of_units(tmp_path, units):
    values = MICROSECONDS.to_csv(index=False, header=False)
    path = written(tmp_path / "a.csv", f"snapshot,delay,power,aod\n{units}\n{values}")
    assert_stored(uploaded(path, "paths")[0], ROUTE)
    with pytest.raises(InvalidInputError, match="No known unit is declared for 'delay_ns'"):
        uploaded(written(path, f"snapshot,delay_ns,power,aod\n{units}\n{values}"), "paths")


@pytest.mark.parametrize("error", ["#VALUE!", "#DIV/0!", "#N/A", "#WERT!", "#NAME?", "#####"])
@pytest.mark.parametrize("row", [0, 2])
def test_a_spreadsheets_error_is_an_empty_cell(tmp_path, error, row):
    rows = [[f"0.{n}", "1", "2", "3"] for n in range(1, 6)]
    rows[row][0] = error
    path = written(tmp_path / "a.csv", "\n".join(["re0,im0,re1,im1", *map(",".join, rows)]))
    stored, answer = uploaded(path)
    assert (stored.shape, answer["dropped_nan_rows"]) == ((4, 2), 1)
    with pytest.raises(InvalidInputError, match=f"Sample {row + 1} "):
        uploaded(path, "responses")


def test_every_row_and_column_is_accounted_for(tmp_path):
    text = 'Roof\nsample,note,re0,im0,re1,im1\n1,"mast up\nagain",1,2,3,4\n\n# pause\n2,,0,0,0,0\n'
    text += "sample,note,re0,im0,re1,im1\n#3b,,1,2,3,5\n4,,1,2,3,6\nTotal,,3,6,9,15\n"
    stored, answer = uploaded(written(tmp_path / "a.csv", text))
    assert stored.tolist() == [[1 + 2j, 3 + 4j], [1 + 2j, 3 + 5j], [1 + 2j, 3 + 6j]]
    assert {each["reason"]: each["which"] for each in answer["left_out"]} == {
        "above the table": "line 1",
        "blank": "line 5",
        "a comment": "line 6",
        "the header again": "line 8",
        "a summary of other rows": "line 11",
        "no part of the values": "sample, note",
        "all zero": "2 (from 1)",
    }


def test_dashes_under_the_header_are_no_snapshot(tmp_path):
    assert uploaded(written(tmp_path / "a.csv", "tap0,tap1\n-,-\n1,2\n"), "responses")[0].tolist() == [[1, 2]]


def test_thousands_without_quotes_do_not_shift_the_columns(tmp_path):
    text = "snapshot,delay_ns,power_db,aod_deg\n0,1,450,-80,10\n1,2,450,-88,20\n"
    with pytest.raises(InvalidInputError, match="Line 1 has fewer names"):
        uploaded(written(tmp_path / "a.csv", text), "paths")


def test_units_in_the_cells(tmp_path):
    table = ROUTE.astype(str) + np.array(["", " ns", " dBm", "°"], object)
    table.set_axis(["snapshot", "delay", "power", "aod"], axis=1).to_csv(tmp_path / "a.csv", index=False)
    assert_stored(uploaded(tmp_path / "a.csv", "paths")[0], ROUTE)
    table.loc[9, "delay_ns"] = "2.45 us"
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InvalidInputError, match=r"'2\.45 us' in line 11"):
        uploaded(tmp_path / "a.csv", "paths")


def test_row_numbers_without_a_header_and_typographic_signs(tmp_path):
    text = ROUTE.to_string().replace("-", "–")
    assert_stored(uploaded(written(tmp_path / "a.txt", text), "paths")[0], ROUTE)


@pytest.mark.parametrize("note", ["wall", "Ã©", "墙", "x" * 3000], ids=range(4))
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path, note):
    text = ROUTE.assign(note=note).to_csv(index=False).replace("-", "−")
    assert_stored(uploaded(written(tmp_path / "a.csv", text), "paths")[0], ROUTE)
