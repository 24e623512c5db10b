"""The page and the reference in a real browser, behind a path prefix."""

import json
import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import need
from tests.references import REFERENCES, assert_paths
from tests.servers import serving

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(path, "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def home():
    with serving(root_path="/tools/scoreline") as server:
        yield f"{server.url}/tools/scoreline/"


@pytest.fixture
def page(browser, home):
    """A phone's screen. A script error, a breach of the policy or a request past the prefix fails."""
    page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith((home, "data:", "blob:")) or faults.append(request.url),
    )
    page.goto(home)
    yield page
    page.close()
    assert faults == []


def run_shown_command(page, folder):
    return json.loads(subprocess.check_output(["bash", "-c", page.inner_text("#command")], cwd=folder))


def score(page, path, task, query):
    page.set_input_files("#file", path)
    page.select_option("#task", task)
    for role in dict(query):
        values = [value for key, value in query if key == role]
        page.fill("#pos_label", values[0]) if role == "pos_label" else page.select_option(f"#{role}", values)
    page.click("#score")
    expect(page.locator("#result")).to_be_visible()


@pytest.mark.parametrize("name", REFERENCES)
def test_real_files_give_their_reference_values(page, shared, name):
    task, query, expected = REFERENCES[name]
    score(page, shared / "data" / name, task, query)
    shown = page.text_content("#report")
    for path, value in expected.items():
        if isinstance(value, float):
            assert f"{value:.3f}" in shown or path == "metrics.kappa"
        elif path.endswith("matrix"):
            assert [int(cell.split()[0]) for cell in page.locator(".matrix td").all_inner_texts()] == [
                cell for row in value for cell in row
            ]
    assert_paths(run_shown_command(page, shared / "data"), expected)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_matrix_follows_the_threshold_by_keyboard_and_by_drag(page, shared):
    path = shared / "data/two_class_example.csv"
    rows = pd.read_csv(path)
    score(page, path, *REFERENCES[path.name][:2])
    slider, seen = page.locator("#threshold"), set()
    for move in (
        lambda: None,
        lambda: slider.press("PageUp"),
        lambda: slider.drag_to(slider, target_position={"x": 60, "y": 20}),
    ):
        move()
        cut = page.inner_text("#threshold-value")
        expected = pd.crosstab(rows.truth == "Class1", rows.Class1 >= float(cut)).to_numpy()
        assert [
            int(page.inner_text(f"#{cell}")) for cell in ("tn", "fp", "fn", "tp")
        ] == expected.ravel().tolist()
        expect(page.locator("#report h1")).to_contain_text(f"threshold {cut}")
        assert run_shown_command(page, path.parent)["confusion_matrix"]["matrix"] == expected.tolist()
        seen.add(cut)
    assert len(seen) == 3


def test_the_example_by_keyboard(page):
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#report h1")).to_contain_text("600 rows, positive label spam")
    assert page.locator("#report img").count() == 5


def test_names_stay_text_in_the_page_and_the_command(page, tmp_path):
    label, column = "<img src=x onerror=alert(1)>", "it's $(touch made) `x` &[a]{b}"
    path = tmp_path / "a'b $(touch made);.csv"
    pd.DataFrame({column: [label, "ok"], "p": [0.9, 0.1]}).to_csv(path)
    score(page, path, "binary", [("y_true", column), ("y_score", "p"), ("pos_label", label)])
    assert page.locator("#live .positive").all_inner_texts() == [label, label]
    assert run_shown_command(page, tmp_path)["columns"] == [column, "p"]
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_is_shown(page):
    page.set_input_files(
        "#file", {"name": "a.csv", "mimeType": "text/csv", "buffer": b"y_true,y_score\n1,x\n"}
    )
    expect(page.get_by_role("alert")).to_contain_text('Line 2, column "y_score"')


def test_the_page_asks_for_a_key_when_the_server_has_one(browser):
    with serving(api_key="sesame") as server:
        page = browser.new_page()
        page.goto(server.url)
        page.click("#example")
        page.fill("#key", "sesame")
        page.press("#key", "Enter")
        expect(page.locator("#command")).to_contain_text("$SCORELINE_API_KEY")
        page.close()


def test_the_reference_works_offline(page, home):
    page.goto(f"{home}docs")
    page.click("#operations-reports-score_binary .opblock-summary")
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("baseline_accuracy")
