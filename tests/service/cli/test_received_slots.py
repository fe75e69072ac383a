"""Received slots through the command and the client, with a model and without."""

import numpy as np
import pytest
import scipy.io

import chanest
from chanest.answers import MEASUREMENTS, named_values
from tests.received import SPACINGS, received
from tests.released import sites
from tests.servers import free_port

Y, PILOTS, H, _ = received(2)
DATA = ~PILOTS.any(axis=(1, 3))[:, None, :, None] & (np.arange(12) < 10) & np.ones((2, 1, 1), bool)
OPTIONS = SPACINGS | {"pilots": PILOTS, "data": DATA, "modulation": "qpsk", "bundle_subcarriers": 12}
INCLUDE = ("noise_covariance", "measurements", "llr")


@pytest.fixture(scope="module")
def expected():
    model = chanest.generic_model(array="4x2", antenna_order="column-major")
    return named_values(model.estimate_in_full(Y, include=INCLUDE, **OPTIONS))


def assert_same(answer, expected):
    for name in ("h", "noise_covariance", "llr", *MEASUREMENTS):
        np.testing.assert_allclose(answer[name], expected[name], atol=1e-3 * np.abs(expected[name]).max())


def test_the_command_needs_no_model_and_no_server(cli, expected, monkeypatch):
    monkeypatch.setenv("CHANEST_URL", f"http://127.0.0.1:{free_port()}")
    array = "--array 4x2 --antenna-order column-major --include noise_covariance,measurements --include llr"
    scipy.io.savemat("slot.mat", {"y": Y, **OPTIONS})
    assert cli(f"estimate slot.mat h.mat {array} --json").json["model"] == "generic"
    assert_same(scipy.io.loadmat("h.mat"), expected)

    for name, values in {"y": Y, "pilots": PILOTS, "data": DATA}.items():
        np.save(name, values)
    typed = (
        "--pilots pilots.npy --data data.npy --modulation QPSK --bundle-subcarriers 12 --first-subcarrier 0"
    )
    spacings = f"--subcarrier-spacing-hz 30e3 --symbol-interval-s {SPACINGS['symbol_interval_s']}"
    cli(f"estimate y.npy h.npz {array} {typed} {spacings}")
    assert_same(np.load("h.npz"), expected)


def test_an_array_named_data_is_y_unless_there_is_a_modulation(cli):
    np.savez("slot.npz", data=Y, pilots=PILOTS)
    assert cli("estimate slot.npz h.npy --json").json["shape"] == list(H.shape)


def test_a_forgotten_output_is_not_taken_for_a_call_without_a_model(cli):
    np.save("y.npy", Y)
    cli("models download site site.npz")
    for model in ("site", "site.npz"):
        assert "add the OUTPUT" in " ".join(
            cli(f"estimate {model} y.npy --force", code=2).err.replace("│", "").split()
        )
    assert "knows its array" in cli("estimate site y.npy h.npy --array 2x4", code=1).err
    assert np.array_equal(np.load("y.npy"), Y)


def test_the_client_needs_no_model(server, expected):
    array = {"array": "4x2", "antenna_order": "column-major"}
    answer = server.client.estimate_in_full(None, Y, include=INCLUDE, **array, **OPTIONS)
    assert answer.model == "generic" and answer.measurements.keys() == MEASUREMENTS.keys()
    assert_same(named_values(answer), expected)
    with pytest.raises(chanest.InvalidInputError, match="No option is named 'array'"):
        server.client.estimate("site", Y, array="2x4")


def test_from_slots_to_a_model_that_is_uploaded_and_swept(cli, server):
    y, pilots, *_ = received(40)
    np.savez("heard.npz", y=y, pilots=pilots)
    assert "40 x 8 x 14 x 12 slots" in cli("upload heard.npz --kind slots --array 2x4").out
    again = server.client.upload("again", {"y": y, "pilots": pilots}, kind="slots")
    assert again.sha256 == server.client.dataset("heard").sha256
    assert np.array_equal(server.client.data("again")["pilots"], pilots)

    chanest.generic_model(array="2x4").save("start@7.npz")
    assert cli("models upload start@7.npz --json").json["ref"] == "start@1"
    out = cli("fit heard --name start --start-from start").out
    assert "Fitted start@2" in out and "starting-model" in out

    server.client.upload(
        "clean", sites.channels(sites.slots, 8, seed=3), axes="sample,antenna,symbol,subcarrier"
    )
    assert "was uploaded" in cli("sweep start@1", code=1).err
    traffic = "--dmrs-ports 0,2 --modulation 16qam --inr-db 10"
    out = cli(f"sweep start --dataset clean --method generic --snr-db 10 {traffic} --out figures").out
    assert all(
        word in out for word in ("generic model", "smoother", "perfect knowledge", "bit-information.png")
    )
