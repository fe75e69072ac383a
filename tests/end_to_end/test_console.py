import re

import numpy as np
import pytest
import scipy.io
from playwright.sync_api import expect

import chanest
from chanest.formats.paths import paths_csv
from tests.api import plane_waves
from tests.end_to_end.browser import console_of, run_copied
from tests.received import received
from tests.synthetic_routes import Recipe, synthetic_route
from tests.threaded_server import threaded_server
from worker.registry import job_kinds

MARKUP = """<img src=x onerror="alert(1)"><b>it's</b> $(touch oops) \\ `touch oops`"""
KEY = "sésame-ouvre-toi"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Holds the dataset and the model `known`."""
    with threaded_server(tmp_path_factory.mktemp("data")) as server, chanest.Client(server.url) as client:
        client.upload("known", plane_waves(400), array="2x4", description=MARKUP)
        client.fit("known", components=4, zero_mean=True, forward_backward=False, description=MARKUP)
        server.client = client
        yield server


@pytest.fixture
def console(tab, server):
    with console_of(tab, server.url) as console:
        yield console


def test_an_upload_with_geometry(tab, tmp_path):
    scipy.io.savemat(tmp_path / "panels.mat", {"H": plane_waves(20)})
    with threaded_server(tmp_path / "data") as server, console_of(tab, server.url) as console:
        console.open("", "Learn your site")
        console.follow("Upload a file")
        console.page.locator("summary", has_text="Geometry").click()
        console.upload(tmp_path / "panels.mat", {"Carrier (Hz)": "3.5e9", "Polarisations": "2"})
        console.arrive("panels")
        expect(console.fact("Carrier")).to_have_text("3.5 GHz")
        expect(console.card("Angular spectrum")).to_contain_text("their 2 panels")


def test_from_an_empty_console_through_upload_fit_and_sweep_to_a_figure(tab, tmp_path):
    channels = plane_waves(510)
    channels[:10] = 0
    scipy.io.savemat(tmp_path / "my site.mat", {"H": channels})
    with threaded_server(tmp_path / "data") as server, console_of(tab, server.url) as console:
        console.open("", "Learn your site")
        console.follow("Upload a file")
        console.upload(tmp_path / "my site.mat", {"Test share": "0.2"})
        console.arrive("my-site")
        expect(console.fact("Samples")).to_have_text("400")
        expect(console.page.get_by_text("10 rows of zeros")).to_be_visible()
        expect(console.card("Angular spectrum").locator(".series path")).to_be_visible()

        console.follow("Fit a model")
        console.fill({"Name": "site"})
        console.run_job()
        expect(console.card("Held-out NMSE").get_by_role("row", name="gmm")).to_be_visible()

        console.follow("Sweep over SNR")
        expect(console.field("Dataset")).to_have_value("my-site-test")
        console.fill({"SNR (dB)": "-10:10:10"})
        console.press("Add an estimator")
        console.field("Model").last.select_option("")
        console.field("Method").last.select_option("omp")
        console.run_job()
        assert min(console.figure_widths()) > 500
        table = console.card("Estimators compared").get_by_role("table").first
        assert table.locator("th").all_text_contents() == ["Estimator", "−10\xa0dB", "0\xa0dB", "10\xa0dB"]
        expect(table.locator("tbody tr")).to_have_count(4)
        expect(table.locator("tbody tr").first.locator(".best").first).to_be_visible()
        assert len(console.download("sweep.csv").read_text().splitlines()) == 1 + 4 * 3


def test_from_received_slots_to_a_model_that_is_uploaded_again(tab, tmp_path):
    slots = received(30)
    np.savez(tmp_path / "heard.npz", y=slots.y, pilots=slots.pilots)
    with threaded_server(tmp_path / "data") as server, console_of(tab, server.url) as console:
        console.open("upload?kind=slots", "Upload a file")
        console.upload(tmp_path / "heard.npz", {"Array": "2x4"})
        console.arrive("heard")
        expect(console.fact("Layers")).to_have_text("2")
        expect(console.card("Angular spectrum")).to_contain_text("channel vectors")
        console.page.get_by_role("link", name="Fit").click()
        console.arrive("Fit")
        console.run_job()
        console.says("starting-model")
        console.follow("Open the model", "heard@1")
        (tmp_path / "copy.npz").write_bytes(console.download("Model file").read_bytes())

        console.open("models", "Models")
        console.follow("Upload a model")
        console.allow_status(422)
        console.upload(tmp_path / "heard.npz", {"Name": "copy"})
        console.says("not a chanest model file")
        assert 'upload_model("copy", "heard.npz")' in console.calls("As a call")[1]
        console.upload(tmp_path / "copy.npz")
        console.arrive("copy@1")
        expect(console.card("Versions")).to_contain_text("uploaded")


def test_from_a_path_file_to_tracks(console, tmp_path):
    paths = synthetic_route(Recipe(snapshots=40))
    (tmp_path / "route.csv").write_bytes(b"".join(paths_csv(paths)))
    console.open("upload", "Upload a file")
    console.page.get_by_role("radio", name=re.compile("^Paths")).check()
    expect(console.field("Array")).to_be_hidden()
    console.upload(tmp_path / "route.csv")
    console.arrive("route")
    expect(console.fact("Snapshots")).to_have_text("40")
    expect(console.page.get_by_role("img", name=re.compile(r"Delay \(.s\) against Snapshot"))).to_be_visible()

    console.follow("Track clusters")
    console.run_job()
    assert min(console.figure_widths()) > 500
    assert len(console.download("assignments.csv").read_text().splitlines()) == 1 + len(paths)


def test_markup_in_a_description_shows_as_text(console):
    for address, heading in [
        ("datasets", "Datasets"),
        ("datasets/known", "known"),
        ("models", "Models"),
        ("models/known@1", "known@1"),
    ]:
        console.open(address, heading)
        expect(console.page.get_by_text(MARKUP, exact=True).first).to_be_visible()
        assert console.page.locator("main img, main b").count() == 0


def test_a_refusal_stands_beside_the_form(console, tmp_path):
    np.save(tmp_path / "turned.npy", plane_waves(100).T)
    console.allow_status(422)
    console.open("upload", "Upload a file")
    console.upload(tmp_path / "turned.npy")
    expect(console.page.get_by_role("alert")).to_contain_text("Set Axes to antenna,sample if it holds")
    console.fill({"Axes": "axes=antenna,sample"})  # as the manual writes it; unfolded by the refusal
    console.press("Upload")
    console.arrive("turned")

    console.follow("Sweep over SNR")
    console.fill({"SNR (dB)": "0,5; 1,5"})
    console.press("Start")
    expect(console.page.get_by_role("alert")).to_contain_text("Write decimals with a point")
    expect(console.field("SNR (dB)")).to_have_attribute("aria-invalid", "true")


def test_a_failed_job_shows_its_cause_and_can_be_edited_or_deleted(console, server):
    job = server.client.submit("fit", dataset="known", name="drowned", noise_variance=50)
    console.open(f"jobs/{job.id}", "Fit a model")
    expect(console.page.get_by_role("alert")).to_contain_text("leaves no signal")
    console.follow("Edit and run again", "Fit a model")
    expect(console.field("Noise variance")).to_have_value("50")

    console.page.go_back()
    console.press("Delete")
    console.press("Delete")
    console.arrive("Jobs")
    assert job.id not in [each.id for each in server.client.jobs()]


def test_a_job_is_started_and_cancelled_by_keyboard_alone(console, server):
    def tab_to(name):
        for _ in range(30):
            console.page.keyboard.press("Tab")
            if console.page.locator(":focus").aria_snapshot().split("\n")[0].count(f'"{name}'):
                assert (
                    console.page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
                )
                return console.page.keyboard
        raise AssertionError(f"Tab never reaches {name}")

    console.open("new", "New job")
    with server.worker_pause:
        tab_to("Fit a model").press("Enter")
        console.arrive("Fit a model")
        tab_to("Name").type("never\n")
        expect(console.page.get_by_text("Waiting for a worker")).to_be_visible()
        tab_to("Cancel job").press("Enter")
        tab_to("Cancel job").press("Enter")
        expect(console.page.get_by_text("This job was cancelled")).to_be_visible()
    assert "never" not in [model.name for model in server.client.models()]


def test_every_kind_has_a_form_whose_fields_are_labelled_and_fit_a_phone(console):
    console.page.set_viewport_size({"width": 360, "height": 700})
    kinds = {kind: spec for kind, spec in job_kinds().items() if not spec.child_only}
    for address in [
        *(f"new/{kind}" for kind in kinds),
        "upload",
        "",
        "jobs",
        "datasets/known",
        "models/known",
    ]:
        console.open(address, "")
        if spec := kinds.get(address.removeprefix("new/")):
            assert console.page.locator(".field:not(.field .field)").count() == len(spec.model_fields) - 1, (
                address
            )
        unlabelled = "fields => fields.filter(field => !field.labels.length && !field.ariaLabel).length"
        assert console.page.locator("input, select, textarea").evaluate_all(unlabelled) == 0, address
        assert console.page.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_a_missing_dataset_is_named_without_advice_for_curl(console):
    console.allow_status(404)
    console.page.goto(f"{console.url}/#/datasets/nope")
    expect(console.page.get_by_text("No dataset is named 'nope'.", exact=True)).to_be_visible()


def test_a_phones_list_of_jobs_says_what_each_ran_on(console):
    console.open("jobs", "Jobs")
    subjects = console.page.get_by_role("row").last.get_by_text("known", exact=True).locator("visible=true")
    expect(subjects).to_have_count(1)
    console.page.set_viewport_size({"width": 360, "height": 700})
    expect(console.page.get_by_role("columnheader", name="On", exact=True)).to_be_hidden()
    expect(subjects).to_have_count(1)


def test_a_preset_gives_the_defaults_and_only_changes_are_sent(console):
    console.open("new/simulate", "Simulate channels")
    console.page.get_by_role("radio", name="uma-pedestrian").check()
    expect(console.field("Count")).to_have_attribute("placeholder", "12000")
    for fold in ("Band and symbols", "Drops and route"):
        console.page.get_by_text(fold, exact=True).click()
    console.fill({"Name": "walk", "Carrier (Hz)": "28e9", "Waypoints (m)": "50, −10\n60 0"})
    assert re.sub(r"\s", "", console.calls("As a call")[0]).endswith(
        '{"kind":"simulate","preset":"uma-pedestrian","name":"walk","carrier_hz":28000000000,'
        '"waypoints_m":[[50,-10],[60,0]]}\''
    )


def test_a_models_page_tries_an_estimate_and_sets_an_alias(console, server):
    console.open("models/known", "known@")
    console.card("Components").get_by_role("button").first.press("ArrowRight")
    expect(console.card("Components").get_by_role("button").nth(1)).to_have_attribute("aria-pressed", "true")

    error = (
        console.card("Try an estimate").get_by_role("row", name=re.compile("^gmm")).get_by_role("cell").last
    )
    console.fill({"SNR (dB)": "40"})
    expect(error).to_have_text(re.compile(r"−[345]\d\."))

    console.fill({"Alias": "live"})
    console.press("Set alias")
    expect(console.page.locator(".heading .alias")).to_have_text("live")
    assert server.client.model("known@live").name == "known"


def test_the_copied_calls_run_and_keep_users_text_as_text(console, server, tmp_path):
    y = plane_waves(5, seed=1)
    np.save(tmp_path / "y.npy", y)
    (tmp_path / "h.npy").write_text("the true channels")
    console.open("models/known", "known@")
    names = run_copied(console.calls("Estimate your own"), tmp_path)
    for h in (np.load(tmp_path / "estimated-channels.npy"), names["h_hat"]):
        np.testing.assert_array_equal(h, server.client.estimate("known", y, snr_db=10))
    assert (tmp_path / "h.npy").read_text() == "the true channels" and "h" not in names

    def check_upload():
        assert server.client.dataset("copied").description == f"@{MARKUP}"
        server.client.delete_dataset("copied")

    np.save(tmp_path / "it's; a, file.npy", plane_waves(50))
    console.open("upload", "Upload a file")
    console.field("File").set_input_files(tmp_path / "it's; a, file.npy")
    console.fill({"Name": "copied", "Description": f"@{MARKUP}"})
    run_copied(console.calls("As a call"), tmp_path, between=check_upload)
    check_upload()

    console.open("new/fit", "Fit a model")
    console.field("Dataset").select_option("known")
    console.page.get_by_text("More options").click()
    console.fill({"Name": "copied", "Components": "1", "Description": MARKUP})
    console.field("Zero mean").select_option("yes")
    assert run_copied(console.calls("As a call"), tmp_path)["job"].spec["zero_mean"] is True
    assert [server.client.model(f"copied@{version}").description for version in (1, 2)] == [MARKUP] * 2
    assert not (tmp_path / "oops").exists()


def test_signing_in_leaves_the_key_in_no_address_and_no_storage(tab, tmp_path):
    np.save(tmp_path / "site.npy", plane_waves(50))
    with threaded_server(tmp_path / "data", KEY) as server, console_of(tab, server.url) as console:
        console.allow_status(401)
        console.open("upload", "Sign in")
        console.field("API key").fill("wrong")
        console.press("Sign in")
        expect(console.page.get_by_role("alert")).to_contain_text("not this server's key")
        console.field("API key").fill(KEY)
        console.press("Sign in")
        console.arrive("Upload a file")

        curl, _ = console.calls("As a call")
        assert "Bearer $CHANEST_API_KEY" in curl
        console.upload(tmp_path / "site.npy")
        console.arrive("site")
        assert np.load(console.download("Download .npy")).shape == (50, 8)

        assert console.page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == [
            "",
            0,
            0,
        ]
        assert "ouvre" not in str([console.requests, console.page.context.cookies(), console.page.content()])
        console.press("Sign out")
        console.arrive("Sign in")
        assert console.page.context.cookies() == []
