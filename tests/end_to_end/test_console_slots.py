"""The console with slots: trials with pilots, the generic model, learning, and a wideband fit's report."""

import csv
import json
import re

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

import chanest
from chanest.metrics import nmse_db
from tests.api import fixed_path_and_scatter
from tests.end_to_end.browser import console_of, run_copied
from tests.received import SPACINGS, received
from tests.released import sites
from tests.threaded_server import threaded_server

SLOTS = {"axes": "sample,antenna,symbol,subcarrier", "array": "2x4", **SPACINGS}
QUICK = {"components": 1, "max_iterations": 2}
H = sites.channels(sites.slots, 6, seed=7)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Holds the slot model `cell`, its test channels H as `cell-test`, and those with an empty symbol 0."""
    with threaded_server(tmp_path_factory.mktemp("data")) as server, chanest.Client(server.url) as client:
        client.upload("cell", sites.channels(sites.slots, 30, seed=1), **SLOTS)
        client.upload("late", H * (np.arange(14) > 0)[:, None], **SLOTS)
        client.upload("cell-test", H, **SLOTS)
        client.run("fit", dataset="cell", name="cell", **QUICK)
        server.client = client
        yield server


@pytest.fixture
def console(tab, server):
    with console_of(tab, server.url) as console:
        console.allow_status(422)
        yield console


def settled_trial(console, words):
    """The trial's card, once it says `words` and waits for no further answer."""
    card = console.card("Try an estimate")
    expect(card).to_contain_text(words)
    expect(card.locator("[aria-busy=true]")).to_have_count(0)
    return card


def numbers_in(card, table, row):
    cells = card.get_by_role("region", name=table).locator("tbody tr").nth(row).locator("td.number")
    return [float(text.replace("−", "-").replace(",", "")) for text in cells.all_inner_texts()]


def test_a_trial_with_pilots_shows_what_the_estimate_route_answers(console, tmp_path):
    console.open("models/cell", "cell@1")
    console.field("Dataset").select_option("cell-test")
    card = settled_trial(console, "Pilots: DMRS of type 1 on port 0 in symbols 2, 11.")
    console.fill({"Ports": "0-1", "Row": "2", "SNR (dB)": "20"})
    card.get_by_role("group", name="Interference").get_by_label("Use").check()
    console.field("Modulation").select_option("qpsk")
    settled_trial(console, "Crosses mark")

    (tmp_path / "request.npz").write_bytes(console.download("Download this request.npz").read_bytes())
    request = np.load(tmp_path / "request.npz")
    np.testing.assert_array_equal(request["pilots"], chanest.dmrs(12, ports=[0, 1]))
    calls = console.calls("Estimate your own")
    assert 'pilots=request["pilots"]' in calls[1] and 'modulation="qpsk"' in calls[1]
    by_python, answer = run_copied(calls, tmp_path)["answer"], np.load(tmp_path / "answer.npz")
    np.testing.assert_allclose(by_python.h, answer["h"], atol=1e-6)
    assert answer["llr"].shape == (1, 2, 14, 12, 2)

    (shown_nmse_db,) = numbers_in(card, "Error on this channel", 0)
    assert shown_nmse_db == pytest.approx(nmse_db(answer["h"][0], H[2:4]), abs=0.006)
    for layer in (0, 1):
        _, rsrp, sinr_db, *_ = numbers_in(card, "Measurements", layer)
        assert rsrp == pytest.approx(answer["rsrp"][0, layer], rel=0.01)
        assert sinr_db == pytest.approx(answer["sinr_db"][0, layer], abs=0.006)
    assert answer["sinr_db"].max() < 15, "the neighbour is 10 dB over the noise"

    console.press("Layer 1")
    settled_trial(console, "antenna 0 of layer 1 in symbol 2")
    expect(card.get_by_role("img", name="Gain over Subcarrier and Symbol")).to_have_count(2)
    dots = card.get_by_role("img", name="Constellation").locator(".symbols circle")
    expect(dots).to_have_count(12 * 12)
    evm = re.search(r"The EVM.* is ([\d.]+)", card.inner_text())
    assert 0 < float(evm[1]) < 35
    console.press("ls")
    expect(card).to_contain_text("Estimate by ls")
    expect(card).to_contain_text("has the estimate by gmm")
    assert evm[0] in card.inner_text()

    console.fill({"Ports": "7"})
    expect(card.get_by_role("alert")).to_contain_text("ports must be from 0 to 3, not 7")
    expect(console.field("Ports")).to_have_attribute("aria-invalid", "true")
    expect(card.locator("[aria-invalid=true]")).to_have_count(1)
    console.fill({"Ports": "0", "INR (dB)": "40"})
    settled_trial(console, "The plot shows antenna 0 in symbol 2")
    expect(card.locator("figcaption", has_text="Squared error")).to_contain_text("dB or more (up to")


def test_a_trial_observes_only_the_chosen_symbols_and_marks_what_it_refuses(console, server):
    console.open("models/cell", "cell@1")
    console.field("Dataset").select_option("cell-test")
    console.field("Pilots").select_option("Chosen symbols and subcarriers")
    card = settled_trial(console, "Pilots: every value of the channel.")
    (everywhere_db,) = numbers_in(card, "Error on this channel", 0)
    console.fill({"Observed symbols": "2, 11", "Observed subcarriers": "0:2:10"})
    settled_trial(console, "Pilots: symbols 2, 11 and subcarriers 0 to 10 in steps of 2.")
    (on_pilots_db,) = numbers_in(card, "Error on this channel", 0)
    assert on_pilots_db > everywhere_db + 3

    request = dict(np.load(console.download("Download this request.npz")))
    assert request["y"].shape == (1, 8, 2, 6)
    assert nmse_db(server.client.estimate("cell", **request), H[:1]) == pytest.approx(on_pilots_db, abs=0.006)

    console.fill({"Observed symbols": "2, 14"})
    expect(card.get_by_role("alert")).to_contain_text("out of range")
    expect(console.field("Observed symbols")).to_have_attribute("aria-invalid", "true")
    expect(card.get_by_role("table")).to_have_count(0)


def test_an_empty_first_symbol_is_neither_drawn_nor_counted(console, server):
    console.open("models/cell", "cell@1")
    errors_db = []
    for dataset, words in [
        ("cell-test", "in symbol 2"),
        ("late", "empty in symbol 0, which the errors leave"),
    ]:
        console.field("Dataset").select_option(dataset)
        errors_db += numbers_in(settled_trial(console, words), "Error on this channel", 0)
    assert errors_db[1] == pytest.approx(errors_db[0], abs=0.7)
    console.field("Pilots").select_option("Chosen symbols and subcarriers")
    card = settled_trial(console, "Pilots: symbols 1 to 13.")
    expect(card).to_contain_text("antenna 0 in symbol 1.")
    assert not re.search(r"−[23],?\d{3}", card.inner_text())

    job = server.client.run("mismatch", model="cell", dataset="late")
    console.open(f"jobs/{job.id}", "Check for mismatch")
    expect(console.fact("NMSE")).to_have_text(re.compile(r"−\d\d\."))


def test_a_sweep_of_a_slot_model_starts_with_dmrs_and_its_result_and_csv_name_it(console):
    console.open("models/cell", "cell@1")
    expect(console.card("Held-out NMSE")).to_contain_text("Every subcarrier was observed. A sweep with DMRS")
    console.follow("Sweep over SNR")
    console.field("Dataset").select_option("cell-test")
    console.fill({"Ports": "0, 2", "SNR (dB)": "10"})
    console.run_job()
    pilots = "DMRS of type 1 on ports 0, 2 in symbols 2, 11"
    console.says(f"Pilots: {pilots}.")
    rows = list(csv.DictReader(console.download("sweep.csv").read_text().splitlines()))
    assert [row["pilots"] for row in rows] == [pilots] * 3


def test_a_blank_sweep_form_has_dmrs_for_slots_and_a_sweep_without_them_says_so(console, server):
    server.client.upload("flat", H[:, :, 0], axes="sample,antenna,subcarrier", array="2x4")
    console.open("new/sweep", "Sweep over SNR")
    use = console.page.get_by_role("group", name="DMRS").get_by_label("Use")
    for dataset, dmrs in [("cell-test", {}), ("flat", None), ("late", {})]:
        console.field("Dataset").select_option(dataset)
        assert console.spec().get("dmrs") == dmrs
    use.uncheck()
    console.field("Dataset").select_option("cell-test")
    assert "dmrs" not in console.spec()

    job = server.client.run("sweep", dataset="cell-test", estimators=[{"method": "ls"}], snr_db=[10])
    console.open(f"jobs/{job.id}", "Sweep over SNR")
    expect(console.page.locator(".callout.warning")).to_contain_text("A receiver has only pilots")
    console.follow("Edit and run again", "Sweep over SNR")
    assert "dmrs" not in console.spec()


def test_slots_uploaded_as_channels_are_offered_their_kind_and_tried_without_a_spacing(console, tmp_path):
    slots = received(4)
    np.savez(tmp_path / "few.npz", y=slots.y, pilots=slots.pilots)
    console.open("upload", "Upload a file")
    console.upload(tmp_path / "few.npz", {"Array": "2x4"})
    console.says("to “Received slots” if y is what was received")
    console.press("Choose “Received slots”")
    console.arrive("few")
    console.follow("Try the generic model", "The generic model")
    card = settled_trial(console, "The offsets and spreads need the subcarrier spacing")
    (tmp_path / "request.npz").write_bytes(console.download("Download this request.npz").read_bytes())
    calls = console.calls("Estimate your own")
    assert 'array="2x4"' in calls[1] and "antennas=" not in calls[1]
    h = run_copied(calls, tmp_path)["answer"].h
    _, rsrp, sinr_db = numbers_in(card, "Measurements", 0)
    assert rsrp == pytest.approx(np.mean(abs(h[0, 0]) ** 2), rel=0.05)
    assert sinr_db == pytest.approx(10 * np.log10(rsrp / 0.05), abs=1.5)

    console.follow("Learn from received slots", "Fit a model")
    console.run_job()
    for page in ("the fit's", "the model's"):
        console.says("kept the mixture that it started from")
        console.says("More slots may help.")
        text = console.page.get_by_role("main").inner_text()
        assert "The learned Gaussian mixture" not in text and "Converged" not in text, page
        if page == "the fit's":
            console.follow("Open the model", "few@1")
            settled_trial(console, "The Gaussian mixture that the fit started from and kept")


def test_received_slots_are_tried_without_a_model_and_teach_one_that_goes_on_learning(tab, tmp_path):
    slots = received(20)
    np.savez(tmp_path / "heard.npz", y=slots.y, pilots=slots.pilots)
    with threaded_server(tmp_path / "data") as server, console_of(tab, server.url) as console:
        console.open("", "Learn your site")
        console.follow("try the generic model", "The generic model")
        assert 'pilots=request["pilots"]' in console.calls("Estimate your own")[1]
        with chanest.Client(server.url) as client:
            client.upload("heard", tmp_path / "heard.npz", kind="slots", array="2x4", **SPACINGS)
        console.open("", "Overview")
        expect(tab.locator(".steps [aria-current=step]")).to_contain_text("Fit a model")

        console.open("datasets/heard", "heard")
        console.follow("Try the generic model", "The generic model")
        console.field("Modulation").select_option("qpsk")
        card = settled_trial(console, "Crosses mark")
        expect(card).to_contain_text("its true channel is unknown")
        (tmp_path / "request.npz").write_bytes(console.download("Download this request.npz").read_bytes())
        by_python = run_copied(console.calls("Estimate your own"), tmp_path)["answer"]
        answer = np.load(tmp_path / "answer.npz")
        np.testing.assert_allclose(by_python.h, answer["h"], atol=1e-6)
        assert nmse_db(answer["h"], slots.h[:1]) < -20
        assert numbers_in(card, "Measurements", 1)[2] == pytest.approx(answer["sinr_db"][0, 1], abs=0.006)

        console.follow("Learn from received slots", "Fit a model")
        console.run_job()
        console.says("that of the generic model, from which it started.")
        console.follow("Open the model", "heard@1")
        expect(tab.get_by_role("link", name="Check for mismatch")).to_have_count(0)
        settled_trial(console, "its true channel is unknown")
        console.follow("Go on learning", "Fit a model")
        console.says("This adds a version to heard")
        console.run_job()
        console.says("that of heard@1, from which it started.")
        expect(console.fact("Model")).to_have_text("heard@2")


def test_a_wideband_fit_says_which_baselines_it_measured_and_that_it_refitted(console, server):
    server.client.upload("band", fixed_path_and_scatter(2, count=40), axes="sample,antenna,subcarrier")
    job = server.client.run("fit", dataset="band", name="band", **QUICK)
    console.open(f"jobs/{job.id}", "Fit a model")
    expect(console.fact("Fitted samples")).to_have_text(console.fact("Samples").inner_text())
    expect(console.fact("Refitted with held-out")).to_have_text("yes")
    expect(console.card("Held-out NMSE").get_by_role("row", name="joint-lmmse")).to_be_visible()
    console.says("joint-lmmse, the best of the 4 baselines that the fit measured.")

    # A report without joint LMMSE, as stored models have them.
    record = httpx.get(f"{server.url}/v1/jobs/{job.id}", trust_env=False).json()
    record["result"]["held_out"] = [row for row in job.result["held_out"] if row["method"] != "joint-lmmse"]
    console.page.route(f"**/v1/jobs/{job.id}", lambda route: route.fulfill(body=json.dumps(record)), times=1)
    console.open(f"jobs/{job.id}", "Fit a model")
    console.says("separable-lmmse, the best of the 3 baselines that the fit measured.")
    console.says("It did not measure joint-lmmse")
