"""The console in the system's Chromium, with a record of whatever it should never do."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.backends import program

PATIENCE_MS = 120_000


@contextmanager
def chromium():
    path = program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser.new_context(reduced_motion="reduce").new_page()  # one tab, as each is slow to open
        browser.close()


@contextmanager
def console_of(page, url):
    """Fails on leaving if the page logged an error that the test did not expect, or called another host."""
    console = Console(page, url)
    listeners = {
        "console": console.record,
        "pageerror": lambda error: console.errors.append(error.stack),
        "request": lambda request: console.requests.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.emulate_media(color_scheme="light")
    page.set_default_timeout(PATIENCE_MS)
    try:
        yield console
    finally:
        page.goto("about:blank")
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
    assert console.errors == []
    assert [request for request in console.requests if not request.startswith(f"{url}/")] == []


def run_copied(calls, folder, between=lambda: None):
    """Runs the curl call, then the Python call, and returns the names that the latter defined."""
    curl, python = calls
    program("curl")
    shell = os.environ | {"no_proxy": "127.0.0.1"}
    subprocess.run(["sh", "-c", curl], cwd=folder, env=shell, check=True, capture_output=True)
    between()
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(python, names)
    names["client"].close()
    return names


class Console:
    """A user's moves, by the labels and roles that a screen reader would give."""

    def __init__(self, page, url):
        self.page, self.url, self.errors, self.requests = page, url, [], []
        self._expected_statuses = []

    def record(self, message):
        is_expected = any(f"with a status of {status}" in message.text for status in self._expected_statuses)
        if message.type in ("error", "warning") and not is_expected:
            self.errors.append(message.text)

    def allow_status(self, status):
        """Chromium logs every refused request as an error."""
        self._expected_statuses.append(status)

    def open(self, address, heading):
        """Always draws the page anew, so that what was on the screen before cannot stand in for it."""
        self.page.evaluate("document.querySelector('main h1')?.remove()")
        if self.page.url == f"{self.url}/#/{address}":
            self.page.reload()
        else:
            self.page.goto(f"{self.url}/#/{address}")
        self.arrive(heading)

    def arrive(self, heading):
        expect(self.page.get_by_role("heading", level=1)).to_contain_text(heading)
        expect(self.page.locator("main[inert], .loading")).to_have_count(0)

    def follow(self, link, heading=None):
        self.page.get_by_role("main").get_by_role("link", name=link, exact=True).first.click()
        self.arrive(heading or link)

    def press(self, button):
        self.page.get_by_role("button", name=button, exact=True).last.click()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def fill(self, values):
        for label, value in values.items():
            self.field(label).fill(value)

    def upload(self, file, values=None):
        self.field("File").set_input_files(file)
        self.fill(values or {})
        self.press("Upload")

    def run_job(self):
        self.press("Start")
        expect(self.page.locator(".heading .badge:is(.succeeded, .failed)")).to_be_visible()
        assert self.page.get_by_role("alert").all_inner_texts() == []

    def card(self, heading):
        return self.page.locator(".card").filter(
            has=self.page.get_by_role("heading", name=heading, exact=True)
        )

    def says(self, text):
        expect(self.page.get_by_role("main")).to_contain_text(text)

    def spec(self):
        """What the job's form would send."""
        return json.loads(self.calls("As a call")[0].partition("-d '")[2].removesuffix("'"))

    def fact(self, term):
        return self.page.locator(f"dt:text-is('{term}') + dd").first

    def figure_widths(self):
        """In pixels, once each has been decoded."""
        script = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"
        return self.page.locator(".figures img").evaluate_all(script)

    def download(self, link):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=link).first.click()
        return started.value.path()

    def calls(self, heading):
        """The curl and the Python call on the card with this heading."""
        card, calls = self.card(heading), []
        for language in ("curl", "Python"):
            card.get_by_role("button", name=language).click()
            calls.append(card.locator("pre").inner_text())
        return calls
