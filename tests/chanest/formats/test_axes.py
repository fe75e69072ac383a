"""How a file's antennas and subcarriers are found, placed and selected."""

import numpy as np
import pandas as pd
import pytest

import chanest
from chanest.errors import InvalidInputError
from chanest.geometry import Geometry
from tests.chanest.formats.cases import RESPONSES, H, assert_stored, uploaded
from tests.chanest.formats.files import channels, imported, save


def test_matlab_may_have_dropped_a_last_axis(tmp_path):
    h = channels(2, 4, 8)
    assert_stored(uploaded(save(tmp_path / "a.mat", H=h), axes="sample,antenna,subcarrier,sample")[0], h)


def test_headers_that_number_antennas_and_subcarriers(tmp_path):
    h = channels(3, 2, 4)
    columns = {f"rx{a}_sc{k}": h[:, a, n] for n, k in enumerate((-2, -1, 1, 2)) for a in (1, 0)}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv")
    stored, result = imported(tmp_path / "a.csv")
    assert_stored(stored, h)
    assert result.geometry.subcarrier_indices == (0, 1, 3, 4)


@pytest.mark.parametrize(
    ("labels", "order", "places"),
    [
        ([-2, -1, 1, 2], "rising", (0, 1, 3, 4)),
        ([-2, -1, 1, 2], "fft", (0, 1, 3, 4)),
        ([1, 2, 6, 7], "fft", (3, 4, 0, 1)),
        ([1, 2, 3, 4], "fft", (2, 3, 0, 1)),
        ([0, 12, 24, 36], "rising", None),
        ([3.5, 3.503, 3.507, 3.51, 3.513, 3.517], "rising", None),  # rounded from steps of 3⅓ MHz
        ([*(2.4e9 + 312.5e3 * np.r_[-4:0, 1:5])], "rising", (0, 1, 2, 3, 5, 6, 7, 8)),
    ],
)
def test_a_long_tables_subcarriers_keep_their_gaps(tmp_path, labels, order, places):
    h = channels(12, 1, len(labels))
    table = pd.DataFrame({"t": np.repeat(range(12), len(labels)), "tone": labels * 12, "h": h.ravel()})
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "a.csv", index=False)
    stored, result = imported(tmp_path / "a.csv", subcarrier_order=order)
    assert_stored(stored, h)
    assert result.geometry.subcarrier_indices == places


def test_a_vector_of_frequencies_places_the_subcarriers(tmp_path):
    def places(frequencies, **fields):
        path = save(tmp_path / "a.npz", H=H, freq=frequencies)
        return imported(path, axes="sample,subcarrier", **fields)[1].geometry.subcarrier_indices

    in_fft_order = (4, 5, 6, 7, 0, 1, 2, 3)
    assert places(np.fft.fftfreq(8, 1e-6)) == in_fft_order
    assert places(np.linspace(0, 7e6, 8), subcarrier_order="fft") == in_fft_order
    segmented = 1e9 + 1e6 * np.array([0, 1, 2, 3, 4, 6.5, 9, 11.5])
    with pytest.raises(InvalidInputError, match=r"even grid.*keep_subcarriers"):
        places(segmented)
    assert places(segmented, keep_subcarriers="0-4") is None


def test_long_tables(tmp_path):
    h = channels(5, 2, 8)
    packet, antenna, tone = np.indices(h.shape).reshape(3, -1)
    table = pd.DataFrame(
        {
            "packet": packet,
            "Subcarrier": tone - 4,
            "rx": antenna,
            "real": h.real.ravel(),
            "imag": h.imag.ravel(),
        }
    )
    one = table[table.rx == 0]
    for rows, expected in (
        (table.sort_values(["packet", "real"]), h),
        (table[:-1], h[:-1]),
        (one.drop(columns="rx"), h[:, :1]),
        (one.drop(columns="packet").rename(columns={"Subcarrier": "Frequency (GHz)"}), h[:, :1]),
        (one[:8].drop(columns=["packet", "rx"]).rename(columns={"Subcarrier": "freq_hz"}), h[:1, :1]),
        (table[table.Subcarrier == 0].assign(real=lambda t: t.real + 1j * t.pop("imag")), h[..., 4]),
    ):
        rows.to_csv(tmp_path / "a.csv", index=False)
        assert_stored(uploaded(tmp_path / "a.csv")[0], expected)
    one.drop(columns="rx").rename(columns={"Subcarrier": "k"}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InvalidInputError, match="the column 'k' tells apart"):
        uploaded(tmp_path / "a.csv")


def test_responses_along_any_axes(tmp_path):
    both = np.stack([RESPONSES, 2 * RESPONSES], axis=1)
    assert_stored(
        uploaded(save(tmp_path / "a.npy", r=both.T), "responses", axes="taps,antenna,snapshot")[0], both
    )
    tall = np.tile(RESPONSES[:, ::30], (200, 1))
    assert_stored(uploaded(save(tmp_path / "a.npy", r=tall), "responses")[0], tall)


@pytest.mark.parametrize(
    ("fields", "kept", "places", "spacing"),
    [
        ({"drop_subcarriers": "0-1, 7"}, [2, 3, 4, 5, 6], None, 1),
        ({"keep_subcarriers": "1:3:7"}, [1, 4, 7], None, 3),
        ({"drop_subcarriers": 2}, [0, 1, 3, 4, 5, 6, 7], (0, 1, 3, 4, 5, 6, 7), 1),
        ({"subcarrier_order": "fft"}, range(8), (4, 5, 6, 7, 0, 1, 2, 3), 1),
        ({"subcarrier_order": "fft", "drop_subcarriers": "0,4"}, [1, 2, 3, 5, 6, 7], (4, 5, 6, 0, 1, 2), 1),
    ],
)
def test_subcarriers_keep_the_users_order_and_their_places(tmp_path, fields, kept, places, spacing):
    h = channels(9, 3, 8)
    given = {"axes": "sample,antenna,subcarrier", "subcarrier_spacing_hz": "1 Hz", "keep_antennas": "0,2"}
    stored, result = imported(save(tmp_path / "a.npy", H=h), **given, **fields)
    assert_stored(stored, h[:, ::2][..., kept])
    assert (result.geometry.subcarrier_indices, result.geometry.subcarrier_spacing_hz) == (places, spacing)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"drop_antennas": "8"}, "from 0 to 7"),
        ({"drop_antennas": "4-2"}, "ranges with both ends"),
        ({"drop_antennas": "0-7"}, "leaves no antenna"),
        ({"drop_antennas": "1,2,4,7", "array": "2x2"}, "describe the file's 8 antennas"),
        ({"subcarrier_order": "fft"}, "needs a subcarrier axis"),
    ],
)
def test_selections_that_cannot_be(tmp_path, fields, cause):
    with pytest.raises(InvalidInputError, match=cause):
        uploaded(save(tmp_path / "a.npy", H=H), **fields)


def test_fit_takes_the_uploads_fields():
    h = channels(200, 2, 3)
    h[10:, :, 1] = np.nan
    with pytest.raises(InvalidInputError, match="drop_antennas=1,4 "):
        chanest.fit(h, axes="sample,antenna,antenna")
    model = chanest.fit(h, axes="sample,antenna,antenna", drop_antennas=[1, 4], array="2x2", components=1)
    assert (model.channel_shape, str(model.layout)) == ((4,), "2x2")


@pytest.mark.parametrize(
    ("fields", "array", "indices", "spacings"),
    [
        ({"array": "2x4", "drop_antennas": 5}, "2x4", [0, 1, 2, 3, 4, 6, 7], (0.5, 0.5)),
        ({"array": "2x4", "keep_antennas": "0:2:6"}, "2x2", None, (0.5, 1.0)),
        ({"array": "2x2", "keep_antennas": "0:2:6"}, "2x2", None, (0.5, 1.0)),
        (
            {"array": "2x2", "keep_antennas": "0:2:6", "column_spacing_wavelengths": 0.7},
            "2x2",
            None,
            (0.5, 0.7),
        ),
        ({"array": "2x3", "drop_antennas": "3,7"}, "2x3", None, (0.5, 0.5)),
        ({"array": "2x2", "keep_antennas": "4-7"}, "2x2", None, (0.5, 0.5)),
        (
            {"array": "4x2", "antenna_order": "column-major", "keep_antennas": "0,2,6"},
            "2x2",
            [0, 1, 3],
            (1.0, 0.5),
        ),
        ({"array": "2x2", "polarizations": 2, "keep_antennas": "4-7"}, "2x2", None, (0.5, 0.5)),
        ({"keep_antennas": "1,4,7", "column_spacing_wavelengths": 0.25}, "1x3", None, (0.5, 0.75)),
        ({"array": "1x7", "drop_antennas": 1}, "1x8", [0, 2, 3, 4, 5, 6, 7], (0.5, 0.5)),
    ],
)
def test_the_kept_antennas_keep_their_places(tmp_path, fields, array, indices, spacings):
    stored, result = imported(save(tmp_path / "a.npy", H=H), **fields)
    found = result.geometry.to_fields()
    assert (found["array"], found.get("antenna_indices"), found["polarizations"]) == (array, indices, 1)
    assert (found["row_spacing_wavelengths"], found["column_spacing_wavelengths"]) == spacings
    assert Geometry.from_fields(found, stored.shape[1]) == result.geometry


@pytest.mark.parametrize("null", [np.inf, complex(np.inf, np.nan), -np.inf])
def test_null_carriers_that_were_divided_by_zero_get_the_advice_for_nan(tmp_path, null):
    h = np.where(np.isin(np.arange(64), np.r_[0:6, 32, 59:64]), null, channels(20, 64))
    with pytest.raises(InvalidInputError, match="drop_subcarriers=0-5,32,59-63 "):
        uploaded(path := save(tmp_path / "a.npy", H=h), axes="sample,subcarrier")
    assert uploaded(path, axes="sample,subcarrier", drop_subcarriers="0-5,32,59-63")[0].shape == (20, 1, 52)
