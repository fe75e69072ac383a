"""What a refusal suggests gives the right values, and the file gives ground for each suggestion."""

import re

import numpy as np
import pytest

from chanest.errors import InvalidInputError
from tests.chanest.formats.cases import CASES, ROUTE, assert_stored, suggestions, uploaded
from tests.chanest.formats.files import channels, save


def refusal(path, **fields):
    with pytest.raises(InvalidInputError) as raised:
        uploaded(path, **fields)
    return raised.value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.file)
def test_following_the_advice_stores_the_right_values(tmp_path, case):
    path, fields = case.written(tmp_path), dict(case.fields)
    assert case.cause in str(refusal(path, **fields))
    for choice in case.choices:
        fields |= suggestions(refusal(path, **fields))[choice]
    assert_stored(uploaded(path, **fields)[0], case.expected)


def test_what_the_file_does_not_tell_is_left_blank(tmp_path):
    ROUTE.rename(columns={"delay_ns": "tau", "aod_deg": "x"}).to_csv(tmp_path / "a.csv", index=False)
    cube = save(tmp_path / "a.npy", H=channels(3, 2, 101))
    for path, kind, blanks in (
        (tmp_path / "a.csv", "paths", {"columns": "delay_UNIT=tau,aod_UNIT=HEADER"}),
        (cube, "channels", {"axes": "AXIS,AXIS,AXIS"}),
    ):
        assert suggestions(refusal(path, kind=kind)) == [blanks]
        assert re.search("'unit' is no unit|not 'axis'", str(refusal(path, kind=kind, **blanks)))
        assert refusal(path, kind=kind).suggestions[0].blanks.startswith("For ")


def test_frequencies_are_never_offered_as_antennas(tmp_path):
    path = save(tmp_path / "a.npz", S=channels(500, 101), frequency_hz=np.arange(101.0))
    assert {each["axes"].split(",")[1] for each in suggestions(refusal(path))} == {"subcarrier"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"columns": "aoa=aoa_az,aoa=aoa_el"}, "one quantity twice"),
        ({"columns": "eoa=aoa_el,zoa=aoa_el"}, "one quantity twice"),
        ({"columns": "aoa_deg=aoa_az,aod_deg=aoa_az"}, "for aoa and aod"),
        ({"columns": "aoa_deg=aoa_el"}, "is a vertical angle"),
        ({"units": "delay=ns,delay=us"}, "delay twice"),
        ({"columns": "aoa_deg=aoa_az", "select": "rx=7"}, "has only 1"),
    ],
)
def test_declarations_that_contradict_themselves_or_the_file(tmp_path, fields, cause):
    ROUTE.assign(aoa_az=30, aoa_el=80, rx=1).to_csv(tmp_path / "a.csv", index=False)
    assert cause in str(refusal(tmp_path / "a.csv", kind="paths", **fields))


def test_a_blank_that_is_filled_in_overrules_an_impossible_header(tmp_path):
    ROUTE.rename(columns={"delay_ns": "delay_ms"}).to_csv(path := tmp_path / "a.csv", index=False)
    assert suggestions(refusal(path, kind="paths")) == [{"columns": "delay_UNIT=delay_ms"}]
    assert_stored(uploaded(path, "paths", columns="delay_ns=delay_ms")[0], ROUTE)
    ROUTE.to_csv(path, index=False)
    assert "says ns, but us" in str(refusal(path, kind="paths", columns="delay_us=delay_ns"))
