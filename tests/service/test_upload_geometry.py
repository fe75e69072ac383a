import numpy as np
import pytest

from chanest.geometry import ArrayLayout, Geometry
from tests.api import npy, plane_waves

BAND = plane_waves(10, 16)[..., None] * [1, 1j, -1]
MEASURES = {
    "carrier_hz": 3.5e9,
    "subcarrier_spacing_hz": 30e3,
    "symbol_interval_s": 35.7e-6,
    "row_spacing_wavelengths": 0.7,
    "column_spacing_wavelengths": 0.6,
}


@pytest.mark.parametrize("array", ["2x2", "8x2"])
def test_both_parts_of_an_upload_keep_its_geometry(module_api, array):
    panels = {"polarizations": 2, "terminal_antennas": 2}
    fields = {"axes": "subcarrier,antenna,sample", "array": array, "test_share": 0.2}
    module_api.upload(array, BAND.T, **fields, **panels, **MEASURES)
    expected = MEASURES | panels | {"array": "8x2", "stored_axes": "sample,antenna,subcarrier"}
    for name in (array, f"{array}-test"):
        answer = module_api.http.get(f"/v1/datasets/{name}").json()
        assert answer.items() >= (expected | {"axes": fields["axes"]}).items()
        assert module_api.store.datasets.get(name).geometry == Geometry(
            ArrayLayout(8, 2, **panels), **MEASURES
        )


def test_what_is_left_out_or_blank_is_unknown(module_api):
    answer = module_api.upload("plain", plane_waves(10), carrier_hz="")
    assert (answer["carrier_hz"], answer["stored_axes"]) == (None, "sample,antenna")
    assert module_api.store.datasets.get("plain").geometry == Geometry(ArrayLayout(1, 8))


def test_a_unit_may_be_typed_and_then_vouches_for_an_unusual_value(module_api):
    typed = {"carrier_hz": "3.5 GHz", "subcarrier_spacing_hz": "30kHz", "symbol_interval_s": " 35.7 µs"}
    assert (
        module_api.upload("typed", plane_waves(10), **typed).items()
        >= {n: MEASURES[n] for n in typed}.items()
    )
    assert module_api.upload("sonar", plane_waves(10), carrier_hz="12 kHz")["carrier_hz"] == 12e3


def test_a_wave_is_drawn_from_its_direction_although_an_antenna_is_dead(module_api):
    h = np.exp(1j * (np.pi * np.sin(np.radians(30)) * (np.arange(64) % 16) + np.arange(40)[:, None]))
    answer = module_api.upload("dead", h, array="4x16", drop_antennas="5", axes="sample,antenna")
    assert (answer["array"], answer["antenna_indices"]) == ("4x16", [*range(5), *range(6, 64)])
    picture = module_api.http.get("/v1/datasets/dead/preview").json()["angular_spectrum"]
    row, column = np.unravel_index(np.argmax(picture["power_db"]), np.shape(picture["power_db"]))
    assert (picture["vertical"][row], picture["horizontal"][column]) == (0, 0.25)
    module_api.run(kind="fit", dataset="dead", name="dead", components=1)
    geometry = module_api.store.models.load(module_api.store.models.get("dead")).geometry
    assert geometry == module_api.store.datasets.get("dead").geometry
    assert geometry.coordinates[[4, 5, 15]].tolist() == [[0, 0, 4], [0, 0, 6], [0, 1, 0]]


def test_a_form_may_send_the_defaults_for_any_kind(module_api):
    defaults = {"polarizations": 1, "row_spacing_wavelengths": 0.5, "carrier_hz": ""}
    assert "polarizations" not in module_api.upload("taps", plane_waves(10), kind="responses", **defaults)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        *(({name: value}, name) for name in MEASURES for value in ("0", "inf", "nan", "3.5 m", "-1")),
        ({"carrier_hz": "3.5"}, "3.5e9 or 3.5 GHz"),
        ({"carrier_hz": "28000"}, "unusual"),
        ({"carrier_hz": "35.7 us"}, "positive number"),
        ({"subcarrier_spacing_hz": "312.5"}, "30e3 or 30 kHz"),
        ({"symbol_interval_s": "35.7"}, "35.7e-6 or 35.7 us"),
        ({"polarizations": 3}, "polarizations: "),
        ({"terminal_antennas": 0}, "terminal_antennas: "),
        ({"terminal_antennas": 3}, "3 panels"),
        ({"polarizations": 2, "array": "1x8"}, "in 2 panels"),
        ({"kind": "responses", "carrier_hz": 1e9}, "carrier_hz applies only to channels"),
    ],
)
def test_refusals(module_api, fields, message):
    file = {"file": ("h.npy", npy(plane_waves(10)))}
    response = module_api.http.post("/v1/datasets", files=file, data={"name": "refused", **fields})
    assert response.status_code == 422 and message in response.json()["detail"]


@pytest.mark.parametrize(("last", "shape"), [("subcarrier", [10, 16, 2, 3]), ("sample", [30, 16, 2, 1])])
def test_slots_are_stored_with_four_axes_and_have_a_preview(module_api, last, shape):
    slots = BAND.reshape(10, 2, 8, 1, 3) * [[1], [1j]]
    answer = module_api.upload(last, slots, axes=f"sample,antenna,antenna,symbol,{last}")
    assert (answer["shape"], answer["array"]) == (shape, "2x8")
    assert answer["stored_axes"] == "sample,antenna,symbol,subcarrier"
    preview = module_api.http.get(f"/v1/datasets/{last}/preview").json()
    assert (preview["rows_used"], "delay_profile" in preview) == (shape[0], last == "subcarrier")
