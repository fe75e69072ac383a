"""The console's refusals and results can be acted on, and its pages and plots can be read."""

import io
import re

import numpy as np
import pytest
import scipy.io
from matplotlib.image import imread
from playwright.sync_api import expect

import chanest
from chanest.formats.paths import paths_csv
from tests.api import fixed_path_and_scatter, plane_waves
from tests.end_to_end.browser import console_of
from tests.synthetic_routes import Recipe, synthetic_route
from tests.threaded_server import threaded_server

PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Holds the dataset and the model `site`, and the paths `route`."""
    folder = tmp_path_factory.mktemp("data")
    route = tmp_path_factory.mktemp("files") / "route.csv"
    route.write_bytes(b"".join(paths_csv(synthetic_route(Recipe(snapshots=60, paths=40, lifetime=10)))))
    with threaded_server(folder) as server, chanest.Client(server.url) as client:
        client.upload("site", plane_waves(600))
        client.upload("route", route, kind="paths")
        client.run("fit", dataset="site", name="site", components=4, zero_mean=True, forward_backward=False)
        server.client = client
        yield server


@pytest.fixture
def console(tab, server):
    with console_of(tab, server.url) as console:
        console.allow_status(409)
        console.allow_status(422)
        yield console


def assert_marked(console, element, words):
    expect(console.page.get_by_role("alert")).to_contain_text(words)
    expect(element).to_have_attribute("aria-invalid", "true")
    expect(element).to_be_visible()


def assert_lists_show_their_text(console):
    cut_off = """lists => lists.filter(list => list.offsetWidth).flatMap(list => {
        const sized = list.parentElement.appendChild(list.cloneNode(true));
        Object.assign(sized.style, { position: "absolute", width: "max-content" });
        const needed = sized.offsetWidth;
        sized.remove();
        return needed > list.offsetWidth ? [list.ariaLabel] : [];
    })"""
    for width in (360, 700, 920, 1280):
        console.page.set_viewport_size({"width": width, "height": 700})
        lists = console.page.locator(".assigned select, select[aria-label=Method]")
        assert lists.count() and lists.evaluate_all(cut_off) == [], width


def test_a_refused_job_opens_and_marks_its_field_and_speaks_in_labels(console, server):
    def start(kind, heading, **spec):
        address = console.page.evaluate("spec => encodeURIComponent(JSON.stringify(spec))", spec)
        console.open(f"new/{kind}?spec={address}", heading)
        console.page.locator("details").evaluate_all("folds => folds.forEach(fold => (fold.open = false))")
        console.press("Start")

    start("simulate", "Simulate channels", name="new", carrier_hz=3.5)
    assert_marked(console, console.field("Carrier (Hz)"), "Carrier is 3.5 Hz")
    console.press("Carrier")
    expect(console.field("Carrier (Hz)")).to_be_focused()

    start("fit", "Fit a model", dataset="site", name="new", components="many")
    assert_marked(console, console.field("Components"), "Components must be 'auto' or a whole number.")

    server.client.upload("larger", plane_waves(40, 16))
    start("fit", "Fit a model", dataset="larger", name="site")
    assert_marked(
        console,
        console.field("Allow new shape"),
        "Choose another name. Set Allow new shape to keep this one.",
    )

    start("sweep", "Sweep over SNR", dataset="larger", estimators=[{"method": "ls"}, {"model": "site"}])
    assert_marked(console, console.page.locator(".entry").last, "Estimators no. 2: The model 'site' has 8")

    start("sweep", "Sweep over SNR", dataset="site", dmrs={"ports": [0.5]})
    assert_marked(console, console.field("Ports"), "DMRS, Ports no. 1 must be a whole number.")


def test_a_refused_upload_marks_its_field(console, tmp_path):
    scipy.io.savemat(tmp_path / "two.mat", {"A": plane_waves(20), "B": plane_waves(30)})
    console.open("upload", "Upload a file")
    console.upload(tmp_path / "two.mat", {"Name": "site"})
    assert_marked(console, console.field("Name"), "is in use")
    console.fill({"Name": "two"})
    console.press("Upload")
    assert_marked(console, console.field("Variable"), "Set Variable to A for A, or Variable to B for B.")
    expect(console.field("Name")).not_to_have_attribute("aria-invalid", "true")
    console.fill({"Test share": "0,2"})
    console.press("Upload")
    assert_marked(console, console.field("Test share"), "must be a number (with no comma and no unit).")


@pytest.mark.parametrize(
    ("kind", "shape", "names", "stored"),
    [
        ("channels", (12, 4, 30), ["Subcarriers", "Antennas", "Samples"], (30, 4, 12)),
        ("responses", (2, 12, 3, 30), ["Antennas", "Taps", "Antennas", "Snapshots"], (30, 6, 12)),
    ],
)
def test_an_arrays_axes_get_their_names_from_lists(console, server, tmp_path, kind, shape, names, stored):
    np.save(tmp_path / f"{kind}.npy", np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j])
    console.open(f"upload?kind={kind}", "Upload a file")
    console.upload(tmp_path / f"{kind}.npy")
    assert_marked(console, console.field("Axes"), "Say below what each axis holds.")
    expect(console.page.locator(".offers button")).to_have_count(0)
    assert_lists_show_their_text(console)
    for axis, (length, name) in enumerate(zip(shape, names, strict=True), start=1):
        console.field(f"Axis {axis}, of length {length}").select_option(name)
        expect(console.page.locator("select:invalid")).to_have_count(len(shape) - axis)
    console.press("Upload")
    console.arrive(kind)
    assert server.client.dataset(kind).shape == stored


def test_a_suggestion_has_a_button_only_if_pressing_it_is_enough(console, tmp_path):
    np.savez(tmp_path / "named.npz", **{"site one": plane_waves(20), "site two": plane_waves(30)})
    console.open("upload", "Upload a file")
    console.upload(tmp_path / "named.npz")
    assert_marked(console, console.field("Variable"), "Set Variable to NAME")
    expect(console.page.locator(".offers button")).to_have_count(0)

    rows = "0,10,-3,45\n0,30,-9,5\n1,20,-6,-90\n1,32,-8,7\n"
    (tmp_path / "plain.csv").write_text(f"snapshot,delay_ns,power_db,aod_deg\n{rows}")
    console.upload(tmp_path / "plain.csv")
    console.page.locator(".offers button").click()  # it is a table of paths
    console.arrive("plain")

    (tmp_path / "hinted.csv").write_text(f"snapshot,tau,power_db,Richtung\n{rows}")
    console.open("upload?kind=paths", "Upload a file")
    console.upload(tmp_path / "hinted.csv")
    expect(console.field("tau: holds")).to_have_value("delay")
    expect(console.page.locator(".offers button")).to_have_count(0)
    assert not re.search("HEADER|UNIT", console.field("Columns").input_value())


def test_a_tables_own_columns_get_their_meaning_from_lists(console, server, tmp_path):
    rows = [
        f"{step},{100 + 50 * path},{-60 - 5 * path},{20 * path - 30}" for step in (0, 1) for path in range(4)
    ]
    (tmp_path / "own.csv").write_text("\n".join(["Messung,Laufzeit (roh),Pegel,Richtung", *rows]))
    console.open("upload?kind=paths", "Upload a file")
    console.upload(tmp_path / "own.csv")
    console.field("Messung: holds").select_option("Snapshot number")
    for header, quantity, unit in [
        ("Laufzeit (roh)", "Delay", "ns"),
        ("Pegel", "Power", "dBm"),
        ("Richtung", "Azimuth of arrival", "degrees"),
    ]:
        console.field(f"{header}: holds").select_option(quantity)
        console.field(f"{header}: unit").select_option(unit)
    assert_lists_show_their_text(console)
    expect(console.field("Columns")).to_have_value(
        "snapshot=Messung,delay_ns=2,power_dbm=Pegel,aoa_deg=Richtung"
    )
    console.press("Upload")
    console.arrive("own")
    expect(console.card("Columns read").get_by_role("row", name="Laufzeit")).to_contain_text("delay_ns")
    expect(console.fact("Snapshots")).to_have_text("2")


def test_a_mismatch_gives_its_cost_and_the_next_step(console, server):
    server.client.upload("moved", plane_waves(200, seed=1) * np.exp(0.6j * np.arange(8)))
    job = server.client.run("mismatch", model="site", dataset="moved")
    console.open(f"jobs/{job.id}", "Check for mismatch")
    expect(console.page.locator(".heading .badge.failed")).to_have_text("mismatch")
    expect(console.page.locator(".heading .badge.succeeded")).to_have_count(0)
    cost_db = job.result["nmse_db"] - job.result["held_out_nmse_db"]
    console.says(f"{cost_db:.1f} dB worse than on its own held-out channels")
    console.follow("fit a new version on moved", "Fit a model")
    assert console.spec() == {"kind": "fit", "dataset": "moved", "name": "site"}


def test_every_value_of_a_fits_report_is_explained(console, server):
    server.client.upload("band", fixed_path_and_scatter(2, count=10), axes="sample,antenna,subcarrier")
    for dataset in ("site", "band"):
        job = server.client.run("fit", dataset=dataset, name=f"{dataset}-explained", components=1)
        values = [value for value in job.result.values() if not isinstance(value, list | dict)]
        console.open(f"jobs/{job.id}", "Fit a model")
        assert console.card("Result").locator("dt").all_inner_texts() == ["Model", "Version"]
        expect(console.card("How it was fitted").locator("dd.note")).to_have_count(len(values) - 2)
    console.follow("Open the model", "band-explained")
    expect(console.fact("White share").locator("+ dd")).to_contain_text("without any structure")
    expect(console.fact("Subband components").locator("+ dd")).to_contain_text("subband-gmm")


def test_a_sweep_can_be_set_up_and_read_on_a_phone_in_the_dark(console):
    console.open("models/site@1", "site@1")
    console.follow("Sweep over SNR")
    assert_lists_show_their_text(console)
    console.page.set_viewport_size(PHONE)
    console.page.emulate_media(color_scheme="dark")
    console.field("Dataset").select_option("site")
    console.fill({"SNR (dB)": "0, 10"})
    console.run_job()
    console.press("Spectral efficiency")
    plot = console.card("Estimators compared").get_by_role("img", name=re.compile("^Spectral efficiency"))
    expect(plot.locator(".series")).to_have_count(3)

    for image, pixels in zip(
        console.page.locator(".figures img").all(), console.figure_widths(), strict=True
    ):
        type_px = 9 / 72 * 160 * image.bounding_box()["width"] / pixels  # 9 points at 160 dots an inch
        assert type_px > 10.9
    assert console.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    card = console.card("NMSE")
    card.get_by_role("button", name="Show whole").click()
    shown = imread(io.BytesIO(card.locator("img").screenshot()))[..., :3]
    assert shown.shape[1] < PHONE["width"] and np.median(shown) < 0.2 and shown.max() > 0.6


def test_a_track_result_says_what_its_numbers_are(console, server):
    job = server.client.run("track", dataset="route", step_m=0.5)
    console.open(f"jobs/{job.id}", "Track clusters")
    law = job.result["lifetime_m"]
    console.says(f"The median lifetime is {law['kaplan_meier_median']:g} m (95 % interval: ")
    rows = console.card("Lifetimes (m)").get_by_role("row")
    expect(rows.filter(has_text="Median as seen")).to_contain_text(f"{law['median']:g}")
    expect(console.card("Births").get_by_role("row").nth(1)).to_have_text(
        f"0{job.result['births']['snapshots'][0]}"
    )
    expect(console.page.get_by_role("main")).not_to_contain_text("Polynomial")


def test_a_refused_deletion_links_the_job_or_offers_to_take_the_aliases(console, server):
    server.client.run("fit", dataset="site", name="served", components=1)
    server.client.set_alias("served@1", "live")
    with server.worker_pause:
        job = server.client.submit("mismatch", model="site", dataset="site")
        console.open("jobs", "Jobs")
        console.says(job.id[:8])
        console.open("datasets/site", "site")
        console.press("Delete")
        console.press("Delete")
        console.follow(job.id[:8], "Check for mismatch")
        server.client.cancel(job.id)

    console.open("models/served", "served@1")
    console.press("Delete")
    console.press("Delete")
    expect(console.page.get_by_role("alert")).to_have_text(
        re.compile(r"served@live would stop answering\. .* first\.$")
    )
    console.press("Delete anyway")
    console.arrive("Models")
    assert "served" not in [model.name for model in server.client.models()]


def test_long_names_leave_the_columns_in_view_and_no_page_is_past_the_end(console, server):
    name = "measured_" * 14
    server.client.upload(name, plane_waves(50))
    server.client.run("fit", dataset=name, name=name, components=1, description="A long note. " * 20)
    for size in ({"width": 1280, "height": 720}, PHONE):
        console.page.set_viewport_size(size)
        for what in ("datasets", "models", "jobs"):
            console.open(f"{what}?offset=500", what.title())
            console.says(name)
            assert console.page.locator(".scroll").evaluate(
                "table => table.scrollWidth <= table.clientWidth"
            ), what
        console.open(f"models/{name}", name)
        assert console.page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_a_phase_leaves_at_one_edge_and_comes_back_at_the_other(console, server):
    server.client.upload("turning", np.exp(2.8j * np.arange(8)) * np.ones((9, 1)))
    console.open("models/site", "site@")
    console.field("Dataset").select_option("turning")
    console.fill({"SNR (dB)": "20"})
    console.says("did not explain this channel")
    console.press("Phase")
    plot = console.card("Try an estimate").get_by_role("img", name=re.compile("^Phase"))
    pieces = plot.locator(".series path").first.get_attribute("d").split("M")[1:]
    assert len(pieces) == 4
    for piece in pieces:  # the true phase only rises
        assert (np.diff([float(point.split(",")[1]) for point in piece.split("L")]) < 0).all()


def test_an_axis_has_enough_ticks_for_a_scale_on_a_phone(console):
    console.page.set_viewport_size(PHONE)
    console.open("datasets/route", "route")
    ticks = console.card("Against delay").locator("text[text-anchor=middle]:not(.axis-title)")
    expect(ticks.nth(1)).to_be_visible()


def test_ticks_differ_on_a_narrow_range_and_weak_paths_show_in_the_dark(console, server, tmp_path):
    rows = [
        f"{step},{1000 + 0.01 * step + 0.1 * weak},{-50 * weak - 60},{30 + 20 * weak}"
        for step in range(9)
        for weak in (0, 1)
    ]
    (tmp_path / "narrow.csv").write_text("\n".join(["snapshot,delay_ns,power_db,aod_deg", *rows]))
    server.client.upload("narrow", tmp_path / "narrow.csv", kind="paths")
    console.page.emulate_media(color_scheme="dark")
    console.open("datasets/narrow", "narrow")
    card = console.card("Along the route")
    labels = card.locator("text[text-anchor=end]")
    expect(labels.nth(2)).to_be_visible()
    assert len(set(labels.all_text_contents())) == labels.count()

    def luminance(rgb):
        return ((np.asarray(rgb, float) / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05

    painted = """canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const opaque = [...data.keys()].filter((at) => at % 4 === 3 && data[at] === 255);
        return opaque.map((at) => [...data.slice(at - 3, at)]);
    }"""
    points = card.locator(".plot canvas").evaluate(painted)
    surface = re.findall(r"\d+", card.evaluate("card => getComputedStyle(card).backgroundColor"))
    assert luminance(points).min() / luminance(surface) > 3
