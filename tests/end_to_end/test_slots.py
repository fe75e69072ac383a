"""Slots through every interface of a real server: jobs, commands, the client, /v2, Octave and the console."""

import json
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest
import scipy.io
import tritonclient.http as triton
from playwright.sync_api import expect
from prometheus_client import CollectorRegistry, Gauge

import chanest
from chanest.evaluation.mismatch import score_observations
from chanest.metrics import complex_noise, nmse_db
from chanest.previews.scenes import TrialSettings, simulated_scene
from chanest.previews.trial import Trial
from service.cli import main
from service.mismatch_watch import MismatchWatch
from tests.backends import program
from tests.end_to_end.browser import chromium, console_of
from tests.servers import environment
from tests.threaded_server import threaded_server

SITE = {"preset": "sionna-bench", "bs_rows": 1, "bs_columns": 4, "subcarriers": 24, "max_speed_mps": 15}
QUICK = {"components": 2, "max_iterations": 2, "zero_mean": True, "forward_backward": False}
PILOTS = chanest.dmrs(24, ports=[0, 1, 2])
H = chanest.simulate(**SITE, count=6, seed=5).channels
LAYERS = H.reshape(2, 3, 4, 14, 24)
GRID = ((LAYERS * PILOTS[:, None]).sum(axis=1) + complex_noise((2, 4, 14, 24), 0.01, 0)).astype(np.complex64)
Y = (H + complex_noise(H.shape, 0.01, 1))[:, :, [2, 11]][..., ::2]
COMB = {"observed_symbols": [2, 11], "observed_subcarriers": range(0, 24, 2)}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Of a server with the models `slots`, `band` and `narrow`, each fitted on the dataset of its name."""
    with threaded_server(tmp_path_factory.mktemp("data")) as server, chanest.Client(server.url) as client:
        client.run("simulate", name="slots-test", count=43, **SITE)
        client.upload("first", client.data("slots-test")[:, :, 0], axes="sample,antenna,subcarrier")
        client.upload("louder", 30 * client.data("slots-test"), axes="sample,antenna,symbol,subcarrier")
        for name, fields in {
            "slots": {},
            "band": {"symbols": 1},
            "narrow": {"symbols": 1, "subcarriers": 1},
        }.items():
            client.run("simulate", name=name, count=200, **SITE | fields)
            client.fit(name, **QUICK)
        yield client


@pytest.fixture(scope="module")
def model(client, tmp_path_factory):
    return chanest.load_model(client.download_model("slots", tmp_path_factory.mktemp("model") / "slots.npz"))


@pytest.fixture
def cli(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHANEST_URL", client.url)

    def run(line):
        with pytest.raises(SystemExit) as raised:
            main([*line.split(), "--json"])
        out, err = capsys.readouterr()
        return err if raised.value.code else json.loads(out)

    return run


def get(client, route):
    return httpx.get(client.url + route, trust_env=False, timeout=120).raise_for_status().json()


def sweep(client, estimators, **fields):
    job = client.run("sweep", dataset="slots-test", snr_db=[10], estimators=estimators, **fields)
    return job.result


def test_every_kind_of_model_beats_interpolated_ls_on_a_comb(client):
    estimators = [{"model": name} for name in ("slots", "band", "narrow")]
    baselines = [{"model": "band", "method": "separable-lmmse"}, {"method": "omp"}, {"method": "ls"}]
    rows = sweep(client, estimators + baselines, **COMB)["rows"]
    slots, band, narrow, separable, _, ls = (row["nmse_db"] for row in rows)
    assert max(slots, band, separable) < ls - 4 and narrow < ls


def test_a_sweep_on_dmrs_is_the_same_in_the_job_the_command_and_the_library(client, model, cli):
    dmrs = {"type": 2, "ports": [0, 1, 6, 7], "symbols": [2, 10], "length": 2}
    options = "--dmrs-type 2 --dmrs-ports 0,1,6,7 --dmrs-symbols 2,10 --dmrs-length 2"
    result = cli(f"sweep slots --snr-db 10 {options}")["result"]
    report = chanest.sweep(client.data("slots-test"), model, snr_db=10, dmrs=dmrs)
    assert [row["method"] for row in result["rows"]] == ["gmm", "separable-lmmse", "ls"]
    assert [row["nmse_db"] for row in result["rows"]] == pytest.approx(report.nmse_db[10].tolist(), abs=1e-3)
    assert result["samples"] == 40 and result["rows"][0]["nmse_db"] < result["rows"][2]["nmse_db"] - 2


def test_ls_on_flat_layers_has_the_error_of_its_despreading():
    """Four elements of unit pilots are averaged into each value, and then held or interpolated."""
    flat = np.tile(np.exp(1j * np.arange(400)).reshape(200, 2, 1, 1), (1, 1, 2, 12))
    dmrs = {"ports": np.array([0, 1, 4, 5]), "symbols": [0], "length": 2}
    shares = np.interp(np.arange(12), [1, 5, 9], range(3)) % 1
    expected_db = -20 + 10 * np.log10(np.mean(shares**2 + (1 - shares) ** 2) / 4)
    for batch_size in (None, 6):
        report = chanest.sweep(flat, ["ls"], snr_db=20, dmrs=dmrs, batch_size=batch_size)
        assert report.nmse_db.loc["LS", 20] == pytest.approx(expected_db, abs=0.4)


def test_layers_go_with_missing_antennas_coloured_noise_and_a_blind_estimator(client, model):
    slots, own = client.data("slots-test"), {"model": model}
    fields = {"snr_db": 10, "dmrs": {"ports": [0, 2]}, "predict_error": True}
    told, blind = chanest.sweep(slots, [own, own | {"estimate_noise": True}], **fields).rows
    assert blind["estimated_snr_db"] == pytest.approx(10, abs=1)
    assert told["predicted_nmse_db"] == pytest.approx(told["nmse_db"], abs=3)
    partly = chanest.sweep(slots, [own], observed=[0, 1, 3], noise_covariance=np.diag([1, 2, 3]), **fields)
    assert told["nmse_db"] < partly.rows[0]["nmse_db"] < -5


def test_the_sweep_command_leaves_out_the_joint_lmmse_on_slots(client, cli):
    assert "joint-lmmse" in client.model("band").methods
    job = cli(
        "sweep band --dataset slots-test --snr-db 10 --observed-symbols 2,11 --observed-subcarriers 0:2:22"
    )
    assert [row["method"] for row in job["result"]["rows"]] == ["gmm", "separable-lmmse", "ls"]
    assert job["spec"]["observed_subcarriers"] == list(range(0, 24, 2))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dataset": "band", "dmrs": {}}, "dmrs needs a dataset of slots"),
        ({"dataset": "band", "observed_symbols": [0]}, "observed_symbols needs a dataset of slots"),
        ({"observed_symbols": [14]}, "from 0 to 13"),
        ({"dmrs": {}, "observed_symbols": [2]}, "Leave out observed_symbols"),
        ({"dmrs": {"ports": [0, 4]}}, "from 0 to 3"),
        ({"dmrs": {"ports": [0, 1]}, "samples": 1}, "only 1"),
        ({"dmrs": {}, "estimators": [{"method": "omp"}]}, "omp-noise-stopped"),
        ({"estimators": [{"model": "band", "method": "joint-lmmse"}]}, "use separable-lmmse"),
    ],
)
def test_sweeps_that_make_no_sense_are_refused_at_submission(client, fields, message):
    with pytest.raises(chanest.InvalidInputError, match=message):
        client.submit("sweep", **{"dataset": "slots-test", "estimators": [{"method": "ls"}]} | fields)


def test_a_study_fits_and_tests_slots(client):
    grid = {"components": [1], "training_sizes": [100], "max_iterations": 1, "zero_mean": True}
    (row,) = client.run("study", dataset="slots", test_dataset="slots-test", **grid).result["rows"]
    assert max(row["nmse_db"], row["lmmse_nmse_db"]) < -20


@pytest.mark.parametrize("name", ["slots", "band", "narrow"])
def test_a_mismatch_check_scores_a_slots_first_symbol(client, name):
    whole, first, louder = (
        client.run("mismatch", model=name, dataset=dataset).result
        for dataset in ("slots-test", "first", "louder")
    )
    assert (whole["score"], whole["nmse_db"]) == (first["score"], first["nmse_db"])
    assert (whole["verdict"], louder["verdict"]) == ("match", "mismatch")
    assert ["first symbol" in " ".join(each["notes"]) for each in (whole, first)] == [True, False]


def test_the_mismatch_route_takes_slots_of_any_length_in_white_noise(client):
    y = H + complex_noise(H.shape, 0.1, 0)
    scores = {client.mismatch("slots", part)["score"] for part in (y, y[:, :, :5], y[:, :, 0])}
    assert len(scores) == 1
    with pytest.raises(chanest.InvalidInputError, match="white noise"):
        client.mismatch("slots", y, noise_variance=np.linspace(0.1, 1, 24))


@pytest.mark.parametrize(
    ("name", "dataset", "symbols"),
    [("slots", "slots", 14), ("slots", "band", 1), ("band", "slots", 14), ("narrow", "slots", 1)],
)
def test_a_trial_takes_any_model_and_dataset_of_the_band(client, name, dataset, symbols):
    tried = get(client, f"/v1/models/{name}/trial?dataset={dataset}&snr_db=0")
    errors_db = {each["method"]: each["nmse_db"] for each in tried["estimates"]}
    first_symbol = client.data(dataset)[0].reshape(4, -1, 24)[:, 0]
    drawn = first_symbol[:, 12] if name == "narrow" else first_symbol[0]
    assert tried["truth"]["gain_db"] == pytest.approx(20 * np.log10(np.abs(drawn)), abs=0.01)
    assert tried["symbols"] == symbols
    if name != "narrow":  # four values are too few to rank the methods
        assert errors_db["gmm"] < errors_db["ls"]


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (GRID, {"pilots": PILOTS, "noise_variance": np.linspace(0.01, 0.1, 24)}),
        (GRID, {"pilots": PILOTS, "noise_covariance": [0.01 * np.eye(4), np.diag([0.01, 0.02, 0.03, 1])]}),
        (Y, COMB | {"symbols": 20, "noise_variance": np.linspace(0.01, 0.1, 72).reshape(6, 12)}),
        (Y[:, :, :1], COMB | {"observed_symbols": 2}),
    ],
)
def test_the_client_gives_the_models_own_answer(client, model, y, options):
    served = client.estimate_in_full("slots", y, include="error_variance", **options)
    local = model.estimate_in_full(y, include="error_variance", **options)
    for name in ("h", "error_variance", "noise_variance"):
        np.testing.assert_allclose(getattr(served, name), getattr(local, name), atol=1e-5)


def test_soundings_of_one_subcarrier_are_tried_and_scored_over_their_symbols():
    h = chanest.simulate(**SITE | {"subcarriers": 1}, count=300, seed=1).channels
    model = chanest.fit(h[:200], **QUICK)
    tried = Trial(model, simulated_scene(model, h[200:201], model.geometry, TrialSettings())).result()
    assert tried["axis"] == "symbol"
    assert tried["truth"]["gain_db"] == pytest.approx(20 * np.log10(np.abs(h[200, 0, :, 0])), abs=0.01)
    y = h[200:, :, :5] + complex_noise((100, 4, 5, 1), 0.3, 0)
    assert score_observations(model, y, {"noise_variance": 0.3}).summary()["verdict"] == "match"


@pytest.mark.parametrize("name", ["slots", "band"])
def test_served_slots_feed_the_mismatch_gauge(client, name, tmp_path):
    """With as many symbols as antennas, slots could be taken for more snapshots."""
    model = chanest.load_model(client.download_model(name, tmp_path / "model.npz"))
    y = client.data("slots")[:, :, : 14 if name == "slots" else 4]
    y += complex_noise(y.shape, 0.3, 0)
    registry, options = CollectorRegistry(), {"noise_variance": 0.3}
    watch = MismatchWatch(Gauge("distance", "", ["model"], registry=registry))
    watch.offer(f"{name}@1", model, y, options, model.estimate_in_full(y, **options))
    watch.score_samples()
    expected = client.mismatch(name, y, **options)["distance"]
    assert registry.get_sample_value("distance", {"model": f"{name}@1"}) == pytest.approx(expected)


def test_json_carries_pilots(client):
    body = {
        name: {"real": x.real.tolist(), "imag": x.imag.tolist()}
        for name, x in {"y": GRID, "pilots": PILOTS}.items()
    }
    url = f"{client.url}/v1/models/slots/estimate?noise_variance=0.01"
    h = httpx.post(url, json=body, trust_env=False, timeout=120).raise_for_status().json()["h"]
    assert nmse_db(np.array(h["real"]) + 1j * np.array(h["imag"]), LAYERS) < -20


def test_the_estimate_command_takes_arrays_from_files(cli, model):
    variances, covariances = np.linspace(0.01, 0.1, 24), np.stack([0.01 * np.eye(4), np.diag([1, 2, 3, 4])])
    scipy.io.savemat("grid.mat", {"y": GRID.transpose(3, 2, 1, 0), "pilots": PILOTS})
    for name, array in {"y": Y, "grid": GRID, "p": PILOTS, "v": variances, "c": covariances}.items():
        np.save(name, array)
    expected = model.estimate(GRID, pilots=PILOTS, noise_variance=variances)
    cli("estimate slots grid.mat h.mat --noise-variance v.npy --axes subcarrier,symbol,antenna,sample")
    np.testing.assert_allclose(scipy.io.loadmat("h.mat")["h"], expected.transpose(4, 3, 2, 0, 1), atol=1e-5)
    cli("estimate slots grid.npy layers.npy --pilots p.npy --noise-covariance c.npy")
    expected = model.estimate(GRID, pilots=PILOTS, noise_covariance=covariances)
    np.testing.assert_allclose(np.load("layers.npy"), expected, atol=1e-5)
    cli("estimate slots y.npy h.npy --observed-symbols 2,11 --observed-subcarriers 0:2:22 --symbols 16")
    np.testing.assert_allclose(np.load("h.npy"), model.estimate(Y, symbols=16, **COMB), atol=1e-5)
    assert "neither" in cli("estimate slots grid.npy none.npy --noise-variance loud")


def test_the_simulate_command_makes_soundings(client, cli):
    cli("simulate soundings --count 3 --symbols 8 --symbol-interval-s 2.5e-3 --speed-mps 1 --max-speed-mps 9")
    dataset = client.dataset("soundings")
    assert (list(dataset.shape), dataset.symbol_interval_s) == ([3, 64, 8, 1], 2.5e-3)


def test_triton_sends_pilots_as_pairs_and_its_calls_fit_the_metadata(client, model):
    def tensor(name, values):
        pairs = np.stack([values.real, values.imag], -1).astype(np.float32)
        return triton.InferInput(name, list(pairs.shape), "FP32").set_data_from_numpy(pairs)

    comb = {"observed_symbols": "2,11", "observed_subcarriers": ",".join(map(str, range(0, 24, 2)))}
    with triton.InferenceServerClient(client.url.removeprefix("http://")) as server:
        metadata = server.get_model_metadata("slots")
        layers = server.infer("slots", [tensor("y", GRID), tensor("pilots", PILOTS)]).as_numpy("h")
        ahead = server.infer("slots", [tensor("y", Y)], parameters=comb | {"symbols": 20}).as_numpy("h")
    np.testing.assert_allclose(layers @ [1, 1j], model.estimate(GRID, pilots=PILOTS), atol=1e-4)
    np.testing.assert_allclose(ahead @ [1, 1j], model.estimate(Y, symbols=20, **COMB), atol=1e-4)
    assert [metadata[side][0]["shape"] for side in ("inputs", "outputs")] == [
        [-1, -1, -1, -1, 2],
        [-1, 4, -1, 24, 2],
    ]


def test_octave_sends_slots_and_pilots(client, model, tmp_path):
    scipy.io.savemat(tmp_path / "given.mat", {"y": GRID, "P": PILOTS})
    call = "estimate_channels([], y, 20, 'slots', '', struct('pilots', P))"
    script = f"load given.mat; h = {call}; save -v7 got.mat h"
    examples = Path(__file__).parents[2] / "examples"
    command = [program("octave-cli"), "--norc", "--no-history", "--path", examples, "--eval", script]
    subprocess.run(command, cwd=tmp_path, env=environment(url=client.url), check=True)
    expected = model.estimate(GRID, pilots=PILOTS, snr_db=20)
    np.testing.assert_allclose(scipy.io.loadmat(tmp_path / "got.mat")["h"], expected, atol=1e-5)


def test_the_console_shows_the_doppler_prior_and_sweeps_on_dmrs(client, model):
    spectra = get(client, "/v1/models/slots/spectra")
    assert spectra["doppler_weights"] == model.parameters()["doppler_weights"].tolist()
    assert "doppler_weights" not in get(client, "/v1/models/band/spectra")
    with chromium() as tab, console_of(tab, client.url) as console:
        console.open("models/slots", "slots@1")
        expect(console.card("Doppler spreads")).to_contain_text("Hz")
        expect(console.card("Try an estimate")).to_contain_text("separable-lmmse")
        console.follow("Sweep over SNR")
        expect(tab.get_by_role("group", name="DMRS").get_by_label("Use")).to_be_checked()
        console.fill({"Ports": "0,1", "SNR (dB)": "10"})
        console.run_job()
    assert client.jobs(kind="sweep")[0].spec["dmrs"]["ports"] == [0, 1]
