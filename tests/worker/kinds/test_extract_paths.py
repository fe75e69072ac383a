"""The extract-paths job, and the jobs that take its paths, through the API."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import chanest
from tests.measuring import shares_on_true_clusters
from tests.real_sounders import pattern_of
from tests.sounding import BANDWIDTH_HZ, Planar, noise
from worker.kinds import extract_paths

SOUNDER = Planar(2, 4, 32)
FIRST, STEP = np.array([[20e-9, 0.5, -0.2], [90e-9, -0.4, 0.1]]), np.array([2e-10, 2e-3, 0])
H = np.array([SOUNDER.response(FIRST + number * STEP, np.array([1, 0.5j])) for number in range(24)])
H = (H + 0.03 * noise(H.shape, np.random.default_rng(0))).astype(np.complex64)
GEOMETRY = {"axes": "sample,antenna,subcarrier", "array": "2x4", "subcarrier_spacing_hz": BANDWIDTH_HZ / 32}


@pytest.fixture(scope="module")
def api(module_api):
    module_api.upload("sounding", H, **GEOMETRY)
    return module_api


@pytest.fixture(scope="module")
def job(api):
    return api.run(kind="extract-paths", dataset="sounding", name="route", step_m=0.1)


def download(api, name):
    return api.http.get(f"/v1/datasets/{name}/data").raise_for_status().content


def test_the_job_gives_what_the_library_gives(api, job):
    expected = chanest.extract_paths(H, array="2x4", bandwidth_hz=BANDWIDTH_HZ, step_m=0.1)
    assert job["result"] == {"dataset": "route", **expected.summary}
    assert expected.summary["paths"] == 48
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(download(api, "route"))), expected.table())
    pd.testing.assert_frame_equal(
        pd.read_csv(io.BytesIO(api.artifact(job, "snapshots.csv"))), expected.snapshots
    )
    assert all(
        api.artifact(job, f"{name}.png").startswith(b"\x89PNG") for name in ("snapshot", "explained-power")
    )


def test_its_paths_go_into_the_other_jobs_and_can_be_uploaded(api, job):
    assert api.run(kind="track", dataset="route")["result"]["lifetime_m"]["median"] == pytest.approx(2.4)
    assert api.run(kind="fit-gbdt", dataset="route", name="trees", rounds=2)["result"]["clusters"] == 2
    api.run(
        kind="path-channels",
        dataset="route",
        name="back",
        subcarriers=32,
        path_gain="keep",
        delays="absolute",
        **SOUNDER.fields,
    )
    assert np.sum(np.abs(np.load(io.BytesIO(download(api, "back"))) - H) ** 2) < 1e-3 * np.sum(np.abs(H) ** 2)
    assert api.upload("again", download(api, "route"), "route.csv", kind="paths")["snapshots"] == 24


def test_stretches_on_several_workers_change_nothing(api, job, monkeypatch):
    monkeypatch.setattr(extract_paths, "STRETCH_SNAPSHOTS", 10)
    parent = api.run(kind="extract-paths", dataset="sounding", name="parts", step_m=0.1)
    assert len(api.http.get("/v1/jobs", params={"parent": parent["id"]}).json()["items"]) == 3
    assert download(api, "parts") == download(api, "route")


def test_a_symbol_axis_gives_doppler_shifts(api):
    slots = H[:2, :, None] * np.exp(2j * np.pi * 70 * 1e-3 * np.arange(6))[:, None]
    slots += 0.1 * noise(slots.shape, np.random.default_rng(2))
    api.upload(
        "slots", slots, **GEOMETRY | {"axes": "sample,antenna,symbol,subcarrier"}, symbol_interval_s=1e-3
    )
    api.run(kind="extract-paths", dataset="slots", name="moving")
    np.testing.assert_allclose(
        pd.read_csv(io.BytesIO(download(api, "moving")))["doppler_hz"], [70] * 4, atol=1
    )


def test_noise_gives_a_dataset_without_paths(api):
    api.upload("noise", noise(H.shape, np.random.default_rng(1)), **GEOMETRY)
    result = api.run(kind="extract-paths", dataset="noise", name="nothing")["result"]
    assert result["paths"] == 0 and "no path stands out" in result["notes"][0]
    assert api.http.get("/v1/datasets/nothing/preview").is_success


def test_missing_geometry_is_refused_at_submission(api):
    api.upload("bare", H, axes="sample,antenna,subcarrier")
    api.upload("narrow", H[:, :, 0])
    api.upload("taps", H, kind="responses")
    for message, spec in {
        "subcarrier_spacing_hz": {"dataset": "bare"},
        "several subcarriers": {"dataset": "narrow"},
        "bs_rows and bs_columns": {"dataset": "taps", "bandwidth_hz": 1e6},
        "bandwidth_hz": {"dataset": "taps", "bs_columns": 8},
        "shown_snapshot": {"dataset": "sounding", "shown_snapshot": 24},
    }.items():
        assert message in api.refusal(kind="extract-paths", name="x", **spec)


def test_the_strongest_tracks_of_a_simulated_walk_follow_true_clusters(api):
    walk = {"count": 16, "waypoints_m": [[150, -30], [151, -30]], "seed": 3, "response_antennas": 128}
    api.run(kind="simulate", name="walk", preset="uma-pedestrian", **walk)
    api.run(kind="extract-paths", dataset="walk-responses", name="found", bs_element="sector")
    found = pd.read_csv(io.BytesIO(api.artifact(api.run(kind="track", dataset="found"), "clusters.csv")))
    assert min(shares_on_true_clusters(found, chanest.simulate("uma-pedestrian", **walk).paths)) > 0.9


def test_subcarriers_in_fft_order_without_the_carrier_give_the_same_delays(api):
    fields = GEOMETRY | {"subcarrier_order": "fft", "drop_subcarriers": "0"}
    api.upload("as-listed", np.fft.ifftshift(H[:2], axes=2), **fields)
    api.run(kind="extract-paths", dataset="as-listed", name="as-listed-paths")
    paths = pd.read_csv(io.BytesIO(download(api, "as-listed-paths")))
    np.testing.assert_allclose(paths["delay_s"], [*FIRST[:, 0], *(FIRST + STEP)[:, 0]], atol=1e-10)


@pytest.mark.parametrize(
    "kept", [{"drop_antennas": "1"}, {"drop_antennas": "2,5", "carrier_hz": 28e9}, {"drop_antennas": "0,4"}]
)
def test_antennas_and_snapshots_that_stay_keep_their_places_and_numbers(api, kept):
    name = f"thinned{kept['drop_antennas'].replace(',', '')}"
    api.upload(name, H[:4] * np.array([1, 0, 1, 1])[:, None, None], **GEOMETRY | kept)
    job = api.run(kind="extract-paths", dataset=name, name=f"{name}-paths", step_m=0.5)
    paths = pd.read_csv(io.BytesIO(download(api, f"{name}-paths")))
    assert (paths["snapshot"].tolist(), paths["distance_m"].tolist()) == (
        [0, 0, 2, 2, 3, 3],
        [0, 0, 1, 1, 1.5, 1.5],
    )
    assert pd.read_csv(io.BytesIO(api.artifact(job, "snapshots.csv")))["snapshot"].tolist() == [0, 2, 3]
    truth = np.concatenate([FIRST + number * STEP for number in (0, 2, 3)])
    np.testing.assert_allclose(paths[["aod_deg", "eod_deg"]], np.degrees(truth[:, 1:]), atol=0.5)


def test_both_parts_of_a_split_sounding_keep_the_files_numbers(api):
    gapped = H[:8] * ~np.isin(np.arange(8), [1, 6])[:, None, None]
    assert api.upload("split", gapped, **GEOMETRY, test_share=0.5)["sample_numbers"] == "0,2-3"
    assert api.http.get("/v1/datasets/split-test").json()["sample_numbers"] == "4-5,7"


def test_gaps_that_no_positions_can_describe_are_refused(api):
    api.upload("one-panel", H[:2], **GEOMETRY | {"array": "1x4", "polarizations": 2, "drop_antennas": "1"})
    assert "every polarisation" in api.refusal(kind="extract-paths", dataset="one-panel", name="no")


def test_a_pattern_and_a_calibration_are_datasets(api):
    file, cables = (
        io.BytesIO(),
        np.exp(1j * np.outer(np.arange(8), np.linspace(0, 2, 32))).astype(np.complex64),
    )
    np.savez(file, **(pattern := pattern_of(SOUNDER.across)))
    assert api.upload("panel", file.getvalue(), "panel.npz", kind="pattern")["shape"] == [8, 41, 61]
    assert len(api.http.get("/v1/datasets/panel/preview").json()["pattern"]["gain_db"][0]) == 61
    api.upload("cabled", H[:4] * cables, axes="sample,antenna,subcarrier")
    api.upload("cables", cables[None], axes="sample,antenna,subcarrier")
    offsets_hz = (np.arange(32) - 16) * BANDWIDTH_HZ / 32
    spec = {"kind": "extract-paths", "dataset": "cabled", "frequencies_hz": offsets_hz.tolist()}
    job = api.run(**spec, name="measured", bs_pattern="panel", calibration="cables")
    expected = chanest.extract_paths(
        H[:4] * cables, bs_pattern=pattern, calibration=cables, frequencies_hz=offsets_hz
    )
    assert job["result"] == {"dataset": "measured", **expected.summary} and expected.summary["paths"] == 8
    band = {"subcarriers": 32, "bandwidth_hz": BANDWIDTH_HZ, "path_gain": "keep", "delays": "absolute"}
    api.run(kind="path-channels", dataset="measured", name="patterned", bs_pattern="panel", **band)
    np.testing.assert_allclose(np.load(io.BytesIO(download(api, "patterned"))), H[:4], atol=0.15)
    assert "needs pattern" in api.refusal(**spec, name="other", bs_pattern="cables")
    assert "bs_pattern" in api.refusal(**spec, name="other", bs_pattern="/etc/panel.npz")


def test_a_tracked_routes_table_goes_into_a_simulation(api, job):
    tracked = api.run(kind="track", dataset="route", ranges_m=np.linspace(10, 30, 24).tolist())
    table = json.loads(api.artifact(tracked, "parameters.json"))
    assert table == tracked["result"]["parameters"] and table["clusters"] == 2
    rows = pd.read_csv(io.BytesIO(api.artifact(tracked, "parameters.csv")), index_col="parameter")
    assert rows.loc["lg_ds_mean"].tolist() == pytest.approx(
        [table["lg_ds_mean"], *table["intervals"]["lg_ds_mean"]]
    )
    made = api.run(kind="simulate", name="twin", count=20, seed=1, parameters=table)
    assert made["result"]["snapshots_by_state"] == {"LOS": 20}
    expected = chanest.simulate(count=20, seed=1, parameters=table).channels
    assert np.array_equal(np.load(io.BytesIO(download(api, "twin"))), expected)
