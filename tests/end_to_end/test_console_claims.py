"""The console shows nothing wrong, and claims nothing that did not happen."""

import os
import re
import subprocess

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

import chanest
from models_store.settings import Settings
from models_store.store import Store
from tests.api import fixed_path_and_scatter, plane_waves
from tests.backends import program
from tests.end_to_end.browser import console_of
from tests.threaded_server import threaded_server
from worker.runner import run_attempt

BAND = {"axes": "sample,antenna,subcarrier"}
KEY = "a-key-for-tests"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Holds site@1 of the dataset site, and site@2 of the dataset other."""
    folder = tmp_path_factory.mktemp("data")
    with threaded_server(folder) as server, chanest.Client(server.url) as client:
        server.client, server.folder = client, folder
        for seed, dataset in enumerate(("site", "other")):
            client.upload(dataset, plane_waves(200, seed=seed), array="2x4")
            client.run("fit", dataset=dataset, name="site", components=1)
        yield server


@pytest.fixture
def console(tab, server):
    with console_of(tab, server.url) as console:
        yield console


def peak_of(card):
    """Where the first curve is highest, from 0 at its left end to 1 at its right."""
    points = re.findall(r"([\d.]+),([\d.]+)", card.locator(".plot .series path").last.get_attribute("d"))
    x, y = np.array(points, float).T
    return (x[y.argmin()] - x[0]) / (x[-1] - x[0])


def test_a_wideband_model_peaks_at_its_fixed_path_in_angle_and_delay(console, server):
    for name, antennas in (("fixed", 4), ("single", 1)):
        server.client.upload(name, fixed_path_and_scatter(antennas, count=40), **BAND)
        server.client.run("fit", dataset=name, name=name, components=1)
        console.open(f"models/{name}", name)
        assert peak_of(console.card("Delay profiles")) == pytest.approx((2 + 8) / 15.5, abs=0.01)
        if antennas == 1:
            expect(console.card("Angular spectrum")).to_have_count(0)
        else:
            assert peak_of(console.card("Angular spectrum")) == pytest.approx(0.75, abs=0.03)
            console.says("The plot shows antenna 0. The NMSEs cover every antenna on 16 subcarriers.")
            console.says("subband-gmmThe paper's mixture on each subcarrier alone")


def test_signing_in_again_keeps_the_form_and_signing_out_ends_every_copy_of_the_cookie(tab, tmp_path):
    def sign_in():
        console.arrive("Sign in")
        console.field("API key").fill(KEY)
        console.press("Sign in")
        console.arrive("Simulate channels")

    with threaded_server(tmp_path, KEY) as server, console_of(tab, server.url) as console:
        console.allow_status(401)
        console.allow_status(503)
        console.open("new/simulate", "Sign in")
        sign_in()
        console.fill({"Name": "kept"})
        tab.context.clear_cookies()  # the page's next poll finds that out
        sign_in()
        expect(console.field("Name")).to_have_value("kept")

        copy = {"Cookie": "{name}={value}".format(**tab.context.cookies()[0])}
        tab.route("**/sign-out", lambda route: route.fulfill(status=503), times=1)
        console.press("Sign out")
        expect(tab.locator("#toasts")).to_contain_text("you are still signed in")
        assert httpx.get(f"{server.url}/v1/jobs", headers=copy, trust_env=False).status_code == 200
        console.press("Sign out")
        console.arrive("Sign in")
        assert httpx.get(f"{server.url}/v1/jobs", headers=copy, trust_env=False).status_code == 401


def test_nothing_links_to_what_is_deleted_or_to_what_took_its_name(console, server):
    client, main = server.client, console.page.get_by_role("main")
    client.upload("pair", plane_waves(100, 4), test_share=0.2)
    job = client.run("fit", dataset="pair", name="pair", components=1)
    console.open("datasets/pair-test", "pair-test")
    client.delete_dataset("pair-test")
    client.upload("pair-test", plane_waves(30, 4, seed=1))
    console.allow_status(409)
    console.press("Delete")
    console.press("Delete")
    expect(console.page.get_by_role("alert")).to_contain_text("Other data have taken the name")

    console.open("datasets/pair", "pair")
    expect(main).not_to_contain_text("pair-test")
    console.open("models/pair", "pair@1")
    console.follow("Sweep over SNR")
    expect(console.field("Dataset")).to_have_value("")

    client.delete_dataset("pair")
    client.upload("pair", plane_waves(30, 4, seed=2))
    client.delete_job(job.id)
    console.open("models/pair", "pair@1")
    expect(console.fact("Dataset")).to_have_text("pair (deleted)")
    expect(console.fact("By the job")).to_have_text(f"{job.id[:8]} (deleted)")
    expect(main.locator("a[href^='#/datasets/'], a[href^='#/jobs/']")).to_have_count(0)


def test_a_list_is_read_as_it_was_meant_or_refused(console):
    console.open("new/study", "Study model size")
    console.page.get_by_text("More options").click()
    for label, text, values in [
        ("Training sizes", "1,500", None),
        ("Training sizes", "500, 1,500", None),
        ("Training sizes", "500, 1500", [500, 1500]),
        ("Components", "2,5", [2, 5]),
        ("SNR (dB)", "2,5", None),
        ("SNR (dB)", "0:2,5:10", None),
        ("SNR (dB)", "0,5, 1,5", None),
        ("SNR (dB)", "0,10, 20", [0, 10, 20]),
        ("SNR (dB)", "-10,0,10", [-10, 0, 10]),
        ("SNR (dB)", "[2,5]", [2, 5]),
        ("SNR (dB)", "0.5,2", [0.5, 2]),
    ]:
        console.fill({label: text})
        said = console.field(label).locator("+ .read-back").inner_text()
        assert said.endswith(f": {str(values)[1:-1]}") if values else "one number or several" in said, text
    assert console.spec()["snr_db"] == [0.5, 2]
    console.fill({"Training sizes": "1,500"})
    console.press("Start")
    expect(console.field("Training sizes")).to_have_attribute("aria-invalid", "true")


def test_a_sweeps_row_keeps_its_method_through_a_change_of_model_and_a_reload(console):
    console.open("models/site@1", "site@1")
    console.follow("Sweep over SNR")
    console.field("Model").nth(1).select_option("site@2")
    console.press("Add an estimator")
    console.field("Method").last.select_option("plain-gmm")
    console.field("Model").last.select_option("")
    expected = [
        {"model": "site@1"},
        {"model": "site@2", "method": "sample-lmmse"},
        {"method": "ls"},
        {"method": "plain-gmm"},
    ]
    assert console.spec()["estimators"] == expected
    console.says("plain-gmm needs a model.")
    console.page.reload()
    console.arrive("Sweep over SNR")
    assert console.spec()["estimators"] == expected


def test_calls_keep_the_alias_and_a_stale_page_leaves_a_moved_alias_alone(console, server, tmp_path):
    def run_curl():
        shell = os.environ | {"no_proxy": "127.0.0.1"}
        return subprocess.run(["sh", "-c", curl], cwd=tmp_path, env=shell, capture_output=True, text=True)

    program("curl")
    server.client.set_alias("site@1", "live")
    console.open("models", "Models")
    console.follow("is version 1", "site@1")
    curl, python = console.calls("Estimate your own")
    assert "/site@live/" in curl and '"site@live"' in python

    np.save(tmp_path / "y.npy", plane_waves(3))
    assert run_curl().returncode == 0
    np.save(tmp_path / "y.npy", plane_waves(3, 5))
    refused = run_curl()
    assert refused.returncode and "antennas" in refused.stdout
    assert np.load(tmp_path / "estimated-channels.npy").shape == (3, 8)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["estimated-channels.npy", "y.npy"]

    server.client.set_alias("site@2", "live")
    console.allow_status(409)
    console.press("Remove live")
    console.press("Remove live")
    expect(console.page.get_by_role("alert")).to_contain_text("has moved to version 2")
    assert server.client.model("site@live").version == 2


def test_a_cancelled_study_counts_its_results_and_a_phone_tells_them_apart(console, server):
    store = Store(Settings(data_dir=server.folder))
    with server.worker_pause:
        study = server.client.submit("study", dataset="site", components=[1, 2], training_sizes=[50, 100])
        run_attempt(store, study.id, store.leases.claim(study.id, "test").attempt)
        first = store.jobs.children(study.id)[0]
        run_attempt(store, first.id, store.leases.claim(first.id, "test").attempt)
        server.client.cancel(study.id)
    store.close()
    console.page.set_viewport_size({"width": 360, "height": 700})
    console.open(f"jobs/{study.id}", "Study model size")
    console.says("1 of its 4 child jobs had finished")
    subjects = console.page.locator(".parts .if-narrow")
    assert len(set(subjects.all_inner_texts())) == 4
    assert subjects.evaluate_all(
        "all => all.every(each => each.offsetWidth && each.scrollWidth <= each.offsetWidth)"
    )


def test_a_models_figures_come_with_their_limits(console, server):
    client = server.client
    client.upload("one", plane_waves(1), axes="sample,antenna")
    client.run("fit", dataset="one", name="one")
    console.open("models/one", "one@1")
    console.says("none could be kept out of the fit")
    expect(console.card("Held-out NMSE")).to_have_count(0)

    client.run("fit", dataset="site", name="rough", components=3, max_iterations=1, noise_variance=0.05)
    console.open("models/rough", "rough@1")
    console.says("did not converge within 1 iteration.")
    console.says("trained on noisy data, with σ² = 0.05")

    console.open("models/site", "site@2")
    expect(console.card("Versions").locator("td.number")).to_contain_text(["on other", "on site"])
    console.says("NMSEs on different datasets do not rank the versions")


def test_a_slot_models_figures_are_said_to_be_of_single_symbols(console, server):
    slots = fixed_path_and_scatter(2, count=8)[:, :, None] * np.exp(0.1j * np.arange(4))[:, None]
    server.client.upload("slots", slots, axes="sample,antenna,symbol,subcarrier")
    job = server.client.run("fit", dataset="slots", name="slots", components=1)
    for address, heading in [("models/slots", "slots@1"), (f"jobs/{job.id}", "Fit a model")]:
        console.open(address, heading)
        console.says(f"Only {job.result['held_out_samples']} single symbols could be kept out")
        expect(console.card("Held-out NMSE")).to_contain_text("On single symbols kept out of the fit")
        expect(console.card("How it was fitted")).to_contain_text("The samples are single symbols")
        expect(console.fact("Samples")).to_have_text(str(job.result["samples"]))
    console.says("NMSE on held-out single symbols is")
    console.open("", "Overview")
    console.says("on single symbols of slots.")
    console.says("on slots, single symbols")
    console.open("models/site", "site@")
    expect(console.page.get_by_role("main")).not_to_contain_text("On single symbols")


def test_a_job_is_named_after_its_source_and_adds_no_version_unannounced(console, server):
    console.open("new/simulate", "Simulate channels")
    console.page.get_by_role("radio", name="uma-pedestrian").check()
    assert console.spec()["name"] == "uma-pedestrian"

    server.client.upload("fresh", plane_waves(40), array="2x4")
    console.open("new/fit", "Fit a model")
    assert console.spec() == {"kind": "fit", "dataset": "fresh", "name": "fresh"}
    console.field("Dataset").select_option("site")
    assert console.spec()["name"] == "site-2"
    console.fill({"Name": "site"})
    console.says("This adds a version to site, a model of the dataset other.")

    console.fill({"Name": ""})
    console.field("Dataset").select_option("fresh")
    with server.worker_pause:
        server.client.submit("fit", dataset="other", name="fresh", components=1)
        console.press("Start")
        expect(console.page.get_by_role("alert")).to_contain_text("has just taken the name 'fresh'")
        console.says("This adds a version to fresh, a model of the dataset other.")
    console.run_job()
    assert server.client.model("fresh@2").dataset == "fresh"


def test_the_trial_offers_what_the_model_takes_and_says_what_it_draws(console, server):
    server.client.upload("upright", plane_waves(20), array="4x2")
    server.client.upload("wide", fixed_path_and_scatter(8, count=5), array="2x4", **BAND)
    console.open("models/site", "site@2")
    assert "upright" not in console.field("Dataset").locator("option").all_inner_texts()
    console.field("Dataset").select_option("wide")
    console.says("are of subcarrier 8 alone")
