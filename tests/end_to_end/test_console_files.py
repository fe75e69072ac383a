"""The console with a sounder's files, with files that need a second try, and with the read key."""

import os
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import chanest
from tests.api import plane_waves
from tests.chanest.formats.cases import ROUTE
from tests.end_to_end.browser import console_of
from tests.sounding import Planar, noise
from tests.threaded_server import threaded_server

BAND = {"axes": "sample,antenna,subcarrier", "array": "2x4", "subcarrier_spacing_hz": "6.25 MHz"}
SLOTS = {"axes": "sample,antenna,symbol,subcarrier"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """At first it holds only the paths `route`."""
    ROUTE.to_csv(route := tmp_path_factory.mktemp("files") / "route.csv", index=False)
    with threaded_server(tmp_path_factory.mktemp("data")) as server, chanest.Client(server.url) as client:
        client.upload("route", route, kind="paths")
        server.client = client
        yield server


@pytest.fixture
def console(tab, server):
    with console_of(tab, server.url) as console:
        console.allow_status(422)
        yield console


def test_paths_alone_are_not_channels_to_fit(console):
    console.open("", "Overview")
    expect(console.page.locator(".steps [aria-current=step]")).to_contain_text("Bring channels")


def test_an_extraction_lists_its_paths_and_can_be_run_again(console, server):
    paths = np.array([[20e-9, 0.5, -0.2], [90e-9, -0.4, 0.1]])
    h = Planar(2, 4, 32).response(paths, np.array([1, 0.5j])) + 0.001 * noise(
        (2, 8, 32), np.random.default_rng(0)
    )
    server.client.upload("sounding", h, **BAND)
    console.open(
        f"jobs/{server.client.run('extract-paths', dataset='sounding', name='found').id}", "Extract paths"
    )
    console.press("Next")
    expect(console.card("Paths")).to_contain_text("Snapshot 1")
    cells = console.card("Paths").locator("tbody tr").nth(1).locator("td").all_inner_texts()
    assert [round(float(cell.replace("−", "-"))) for cell in cells] == [90, -6, -23, 6]
    expect(console.fact("Measured")).to_have_text("Delay (s), AoD (°), EoD (°)")
    console.follow("Edit and run again", "Extract paths")
    assert console.spec()["name"] == "sounding-paths"


def test_an_extraction_without_paths_offers_no_tracking(console, server):
    server.client.upload("noise", noise((2, 8, 32), np.random.default_rng(1)), **BAND)
    console.open(
        f"jobs/{server.client.run('extract-paths', dataset='noise', name='none').id}", "Extract paths"
    )
    console.says("Found no path in 2 snapshots.")
    expect(console.page.get_by_role("link", name="Track clusters")).to_have_count(0)
    console.follow("Open the dataset", "none")
    console.says("No snapshot holds a path")
    assert not re.search("Infinity|∞|Track clusters", console.page.get_by_role("main").inner_text())
    console.open("new/track", "Track clusters")
    offered = console.field("Dataset").locator("option").all_inner_texts()
    assert "route" in offered and "none" not in offered


def test_a_short_routes_tracks_are_lines_and_its_parameters_are_in_words(console, server):
    console.open(f"jobs/{server.client.run('track', dataset='route').id}", "Track clusters")
    with console.page.expect_download() as started:
        console.card("Cluster tracks").get_by_role("link", name="SVG").click()
    joining = re.findall(
        r'<path d="M(?:[^"L]+L){9}[^"L]+"[^>]*stroke-width: 0.8', started.value.path().read_text()
    )
    assert len(joining) >= 2, "a line runs through the ten snapshots of a track"
    expect(console.card("Parameters").get_by_role("row", name="lg_ds_mean")).to_contain_text("Mean of lg(DS")
    assert "_" not in " ".join(console.card("Parameters").locator(".note, td:first-child").all_inner_texts())


def test_slots_with_an_empty_first_symbol_and_their_sweep(console, server):
    slots = plane_waves(20)[..., None, None] * (np.arange(14) > 0)[:, None] * np.ones(12)
    server.client.upload("slots", slots, **SLOTS)
    console.open("datasets/slots", "slots")
    assert not re.search(r"−[23],?\d{3}", console.card("Power of the samples").inner_text())
    console.open(
        'new/sweep?spec={"dataset":"slots","dmrs":{},"estimators":[{"method":"ls"}]}', "Sweep over SNR"
    )
    console.page.get_by_text("More options").click()
    console.fill({"Ports": "0-3", "Observed": "0-2, 5"})
    assert (console.spec()["dmrs"]["ports"], console.spec()["observed"]) == ([0, 1, 2, 3], [0, 1, 2, 5])
    console.run_job()
    expect(console.page.locator(".callout.info")).to_contain_text("DMRS of type 1 on ports 0, 1, 2, 3")


def test_a_study_gives_advice_about_its_own_form(console, server):
    server.client.upload("small", plane_waves(40)), server.client.upload("large", plane_waves(40, 16))
    console.open('new/study?spec={"dataset":"small","test_dataset":"large"}', "Study model size")
    console.press("Start")
    expect(console.page.get_by_role("alert")).to_contain_text(
        "Choose a Test dataset of the same array and band"
    )
    expect(console.field("Test dataset")).to_have_attribute("aria-invalid", "true")

    console.field("Test dataset").select_option("")
    console.fill({"Components": "64"})
    console.press("Start")
    expect(console.page.get_by_role("alert")).to_have_text(
        re.compile(r"^Components is 64.* Ask for fewer\.$")
    )
    expect(console.page.locator("[aria-invalid=true]")).to_have_count(1)
    expect(console.field("Components")).to_have_attribute("aria-invalid", "true")


def test_too_few_responses_are_not_blamed_on_the_paths(console, server):
    route = pd.concat([ROUTE.assign(snapshot=ROUTE.snapshot + 10 * n) for n in range(2)])
    server.client.upload("twice", route.to_records(index=False), kind="paths")
    server.client.upload("taps", np.ones((7, 16)), kind="responses")
    console.open('new/fit-gbdt?spec={"dataset":"twice","responses":"taps"}', "predictor")
    console.press("Start")
    expect(console.field("Responses")).to_have_attribute("aria-invalid", "true")
    expect(console.field("Dataset")).not_to_have_attribute("aria-invalid", "true")


def test_the_errors_of_the_trees_are_explained(console, server):
    route = pd.concat([ROUTE.assign(snapshot=ROUTE.snapshot + 10 * n) for n in range(3)])
    server.client.upload("long", route.to_records(index=False), kind="paths")
    console.open(
        f"jobs/{server.client.run('fit-gbdt', dataset='long', name='trees', rounds=1).id}", "predictor"
    )
    expect(console.card("RMSE").last).to_contain_text(
        re.compile("blocked split holds out.*nearest answers as")
    )
    shown = " ".join(console.page.locator(".facts, .callout, table").all_inner_texts())
    assert not re.search("delay_s|aod_deg", shown)


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_columns_that_an_upload_left_out_can_be_assigned(console, server, tmp_path, is_reloaded):
    name = f"drive{is_reloaded:d}"
    ROUTE.assign(x=0.5 * ROUTE.snapshot).to_csv(path := tmp_path / f"{name}.csv", index=False)
    console.open("upload?kind=paths", "Upload a file")
    console.upload(path)
    console.arrive(name)
    if is_reloaded:
        console.open(f"datasets/{name}", name)
    console.follow("Assign columns", "Upload a file")
    if is_reloaded:
        console.field("File").set_input_files(path)
    console.field("x: holds").select_option("Distance along the route")
    console.field("x: unit").select_option("m")
    console.press("Upload")
    console.arrive(f"{name}-2")
    assert server.client.data(f"{name}-2")["distance_m"].max() == 4.5


def test_what_a_button_set_goes_with_its_file_and_a_changed_file_is_named(console, tmp_path):
    np.save(dead := tmp_path / "dead.npy", np.where(np.arange(8) == 5, np.nan, plane_waves(40)))
    np.save(sound := tmp_path / "sound.npy", plane_waves(40))
    console.open("upload", "Upload a file")
    console.upload(dead, {"Test share": "0.001"})
    console.page.locator(".offers button").first.click()
    expect(console.page.get_by_role("alert")).to_contain_text("leaves one part empty")
    expect(console.field("Drop antennas")).to_have_value("5")
    console.field("File").set_input_files(sound)
    expect(console.field("Drop antennas")).to_have_value("")
    expect(console.field("Test share")).to_have_value("0.001")

    np.save(sound, plane_waves(50))
    os.utime(sound, (1e9, 1e9))
    console.press("Upload")
    expect(console.page.get_by_role("alert")).to_have_text(
        "sound.npy has changed or moved since you chose it. Choose it again."
    )
    console.errors[:] = [error for error in console.errors if "ERR_UPLOAD_FILE_CHANGED" not in error]
    console.upload(sound, {"Test share": ""})
    console.arrive("sound")


def test_the_read_key_is_offered_nothing_that_it_cannot_do(tab, tmp_path):
    with (
        threaded_server(tmp_path, "writer", read_key="reader") as server,
        console_of(tab, server.url) as console,
    ):
        with chanest.Client(server.url, "writer") as client:
            client.upload("site", plane_waves(100))
            job = client.run("fit", dataset="site", name="site", components=1)
        console.allow_status(401)
        tab.goto(server.url)
        console.field("API key").fill("reader")
        console.press("Sign in")
        console.arrive("Overview")
        pages = {"": "Overview", "datasets": "Datasets", "datasets/site": "site", "models/site": "site@1"}
        for address, heading in (pages | {"jobs": "Jobs", f"jobs/{job.id}": "Fit a model"}).items():
            console.open(address, heading)
            expect(tab.locator("a[href^='#/new'], a[href^='#/upload'], button.danger")).to_have_count(0)
            expect(tab.get_by_role("button", name="Set alias")).to_have_count(0)
        console.open("upload", "could not be loaded")
        console.says("You signed in with the read key.")
