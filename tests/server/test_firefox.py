"""The page and its printing in Firefox.

Playwright drives only its own build of Firefox, so these tests speak Firefox's Marionette protocol:
https://firefox-source-docs.mozilla.org/remote/marionette/Protocol.html
"""

import base64
import json
import shutil
import socket
import subprocess

import pandas as pd
import pytest

from tests.helpers import ROOT, need
from tests.server.test_page import CLIPPED, lowest_cost, printed_text
from tests.servers import running, wait_for

pytestmark = pytest.mark.slow


class Firefox:
    def __init__(self, stream, downloads):
        self.stream, self.downloads = stream, downloads
        self._receive()

    def _receive(self):
        length = b"".join(iter(lambda: self.stream.read(1).strip(b":"), b""))
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value") if isinstance(result, dict) else result

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def on(self, selector, command, **parameters):
        (element,) = self.send("FindElement", using="css selector", value=selector).values()
        return self.send(command, id=element, **parameters)

    def click(self, selector):
        self.on(selector, "ElementClick")

    def type(self, selector, text):
        self.on(selector, "ElementSendKeys", text=text)

    def counts(self):
        """Waits for an answer to the present choices, and returns its [tn, fp, fn, tp]."""
        ready = "#messages:has(#status:empty) + #result:not([hidden]) #download[href]"
        wait_for(lambda: self.evaluate(f"document.querySelector('{ready}')"))
        return self.evaluate(
            "[...document.querySelectorAll('.matrix td')].map((td) => parseInt(td.innerText))"
        )

    def printed(self):
        return printed_text(base64.b64decode(self.send("Print")))


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    need(path, "Firefox is not installed")
    profile, downloads = tmp_path_factory.mktemp("profile"), tmp_path_factory.mktemp("downloads")
    # With port 0, Firefox picks a free port and writes it into the profile.
    options = {"marionette.port": 0, "browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    # Printing must not need this selector, which older browsers lack.
    options["layout.css.details-content.enabled"] = False
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in options.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with running(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        written = profile / "MarionetteActivePort"
        port = int(wait_for(lambda: written.exists() and written.read_text(), 180))
        with socket.create_connection(("127.0.0.1", port), timeout=180) as connection:
            browser = Firefox(connection.makefile("rwb"), downloads)
            browser.send("NewSession")
            browser.send("SetWindowRect", width=1280, height=1000)
            yield browser


@pytest.fixture
def page(firefox, server):
    firefox.send("Navigate", url=server.url)
    return firefox


def test_a_file_is_scored_and_the_slider_moves_by_keyboard(page):
    path = ROOT / "examples/inbox.csv"
    rows = pd.read_csv(path)
    page.type("#file", str(path))
    wait_for(lambda: page.evaluate("document.querySelector('#choices:not([hidden])')"))
    page.click("#y_true [value=mail]")
    page.click("#y_score [value=p_spam]")
    page.type("#pos_label", "spam\ue007")
    assert page.counts() == pd.crosstab(rows.mail, rows.p_spam >= 0.5).to_numpy().ravel().tolist()
    page_up = "\ue00e"
    page.type("#slider", page_up)
    counts, threshold = page.counts(), float(page.on("#slider-value", "GetElementText"))
    assert threshold > 0.5
    assert counts == pd.crosstab(rows.mail, rows.p_spam >= threshold).to_numpy().ravel().tolist()


def test_the_cheapest_threshold_is_taken_into_the_report(page):
    page.click("#example")
    page.counts()
    page.click("#question [value=threshold]")
    assert page.evaluate(CLIPPED) == []
    page.click("#goal [value=cost]")
    page.on("#cost_fn", "ElementClear")
    page.type("#cost_fn", "10")
    page.click("#score")
    page.counts()
    page.click("#next")
    _, fp, fn, _ = page.counts()
    assert 10 * fn + fp == lowest_cost(10)
    assert "cost_fn=10&cost_fp=1" in page.on("#command", "GetElementText")


def test_the_page_and_a_saved_answer_print_their_folded_tables(page):
    page.click("#example")
    page.counts()
    assert "(youden_j)" not in page.on("#report", "GetElementText")
    printed = page.printed()
    assert ("(youden_j)" in printed, "Choose files" in printed) == (True, False)

    page.click("#download")
    whole = wait_for(
        lambda: [each for each in page.downloads.glob("*.html") if b"</html>" in each.read_bytes()]
    )
    page.send("Navigate", url=whole[0].as_uri())
    assert "(youden_j)" not in page.on("main", "GetElementText")
    assert "(youden_j)" in page.printed()
    page.click("summary")
    assert "(youden_j)" in page.on("main", "GetElementText")
