"""Trials on slots. Those on vectors are in test_previews, and the console's in tests/end_to_end."""

import io
import json

import numpy as np
import pytest

from chanest.previews.constellation import equalised
from chanest.previews.scenes import MAX_ENTRIES
from tests.api import plane_waves
from tests.released import sites

SLOTS = {"axes": "sample,antenna,symbol,subcarrier", "array": "2x4"}
H = sites.channels(sites.slots, 3, seed=2)


@pytest.fixture(scope="module")
def api(module_api):
    module_api.upload("slots", H, **SLOTS)
    module_api.upload("vectors", plane_waves(50), array="2x4")
    module_api.run(kind="fit", dataset="vectors", name="narrow", components=1)
    return module_api


def tried(api, route="trial", **query):
    texts = {name: json.dumps(each) if isinstance(each, dict) else each for name, each in query.items()}
    return api.http.get(f"/v1/{route}", params={"dataset": "slots"} | texts)


def test_the_equaliser_is_the_unbiased_mmse_filter_of_each_block():
    rng = np.random.default_rng(0)
    y, h, roots = (
        rng.standard_normal((*shape, 2)) @ [1, 1j] for shape in [(4, 2, 14), (2, 4, 2, 14), (2, 4, 4)]
    )
    covariances = roots @ roots.conj().mT
    symbols = equalised(y, h, covariances)
    for subcarrier in (0, 13):
        channel = h[:, :, 1, subcarrier].T
        filters = (
            np.linalg.solve(channel @ channel.conj().T + covariances[subcarrier // 12], channel).conj().T
        )
        expected = filters @ y[:, 1, subcarrier] / np.diag(filters @ channel)
        np.testing.assert_allclose(symbols[:, 1, subcarrier], expected, rtol=1e-6)


def test_the_generic_trial_does_not_depend_on_the_units_of_the_data(api):
    api.upload("faint", H * 1e-9, **SLOTS)
    own, faint = (tried(api, dataset=name, dmrs={}, modulation="qpsk").json() for name in ("slots", "faint"))
    assert faint["channel_snr_db"] == pytest.approx(10)
    for name in ("nmse_db", "evm_percent"):
        assert faint["estimates"][0][name] == pytest.approx(own["estimates"][0][name], abs=0.05)


def test_only_the_default_method_has_an_evm(api):
    default, *baselines = tried(api, dmrs={}, modulation="qpsk", interference={"inr_db": 40}).json()[
        "estimates"
    ]
    assert default["evm_percent"] > 0 and len(baselines) == 2
    assert not any({"evm_percent", "constellation"} & set(each) for each in baselines)


def test_an_unknown_spacing_changes_neither_the_estimate_nor_rsrp_and_sinr(api):
    api.upload("spaced", H, **SLOTS, subcarrier_spacing_hz=120e3)
    bare, spaced = (tried(api, dataset=name, dmrs={}).json() for name in ("slots", "spaced"))
    assert bare["estimates"] == spaced["estimates"]
    assert bare["measurements"] == [{name: spaced["measurements"][0][name] for name in ("rsrp", "sinr_db")}]


def test_the_layers_are_the_next_rows_and_the_first_follows_the_last(api):
    trial = tried(api, row=2, layer=1, dmrs={"ports": [0, 2]}).json()
    np.testing.assert_allclose(trial["truth"]["picture"]["gain_db"], 20 * np.log10(abs(H[0, 0])), atol=0.006)
    assert trial["observation"]["index"] == list(range(1, 12, 2))


def test_a_comb_that_ends_early_is_tried_up_to_its_last_pilot_without_a_model(api):
    assert tried(api, observed_subcarriers="0,4,8").json()["subcarriers"] == 9


def test_a_wide_slot_keeps_its_symbols_and_is_tried_on_an_allocation(api):
    api.upload("wide", np.tile(H[:1], 300), **SLOTS)
    y = np.load(io.BytesIO(tried(api, "trial/y.npy", dataset="wide", dmrs={}).content))
    assert y.shape[:3] == (1, 8, 14) and y.shape[3] % 12 == 0 and MAX_ENTRIES / 2 < y.size <= MAX_ENTRIES


@pytest.mark.parametrize(
    ("route", "query", "field", "words"),
    [
        ("trial", {"observed_symbol": 2}, "observed_symbol", "no such field"),
        ("trial", {"dmrs": "ports=0"}, "dmrs", "must be a JSON object"),
        ("trial", {"dmrs": {"ports": [0, 1, 2, 3]}}, "dmrs.ports", "there are only 3"),
        ("trial", {"modulation": "qpsk"}, "modulation", "needs dmrs"),
        ("trial", {"dmrs": {}, "layer": 1}, "layer", "from 0 to 0"),
        ("trial", {"dataset": "vectors"}, "dataset", "has no subcarriers"),
        ("models/narrow/trial", {"observed_symbols": "2,11"}, "observed_symbols", "needs a wideband model"),
    ],
)
def test_what_a_trial_cannot_use_is_refused(api, route, query, field, words):
    response = tried(api, route, **query)
    assert response.status_code == 422
    assert response.json()["fields"][0] == field and words in response.json()["detail"]
