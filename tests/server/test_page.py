"""The page and the reference in a real browser, behind a path prefix."""

import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import ROOT, need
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
    settled(page)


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


def counts(page):
    """From the answer on screen, as [tn, fp, fn, tp]."""
    return [int(cell.split()[0]) for cell in page.locator(".matrix td").all_inner_texts()]


def settled(page):
    expect(page.locator("#download")).to_have_attribute("href", re.compile("blob:"))
    expect(page.locator("#stale")).to_be_hidden()


def upload(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def try_the_example(page):
    page.click("#example")
    settled(page)


def test_the_answer_follows_the_slider_by_keyboard_and_by_drag(page, shared):
    path = shared / "data/two_class_example.csv"
    rows = pd.read_csv(path)
    score(page, path, *REFERENCES[path.name][:2])
    slider, seen = page.locator("#slider"), set()
    for move in (
        lambda: None,
        lambda: slider.press("PageUp"),
        lambda: slider.drag_to(slider, target_position={"x": 60, "y": 20}),
    ):
        move()
        settled(page)
        cut = page.inner_text("#slider-value")
        expected = pd.crosstab(rows.truth == "Class1", rows.Class1 >= float(cut)).to_numpy()
        assert f"Catches {expected[1, 1]} and misses {expected[1, 0]} " in page.inner_text("#live")
        assert counts(page) == expected.ravel().tolist()
        assert run_shown_command(page, path.parent)["confusion_matrix"]["matrix"] == expected.tolist()
        seen.add(cut)
    # The scores have 15 digits and more.
    assert (len(seen), max(map(len, seen)) < 10) == (3, True)


def test_a_file_corrected_on_disk_is_chosen_again_and_the_choices_stay(page, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("ill,risk\n1,0.9\n0,oops\n")
    page.set_input_files("#file", path)
    page.select_option("#y_true", "ill")
    page.select_option("#y_score", "risk")
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text('Line 3, column "risk"')
    path.write_text("ill,risk\n1,0.9\n0,0.1\n0,0.2\n")
    os.utime(path, (0, 0))
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("rows.csv has changed")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose it again").click()
    chooser.value.set_files(path)
    settled(page)
    assert counts(page) == [2, 0, 0, 1]


def test_save_and_curl_never_stand_for_another_threshold_and_a_fault_can_be_retried(page):
    try_the_example(page)
    page.route("**/file?*", lambda route: route.abort())
    page.locator("#slider").press("PageUp")
    cut = page.input_value("#threshold")
    assert (f"threshold={cut}" in page.inner_text("#command"), page.get_attribute("#download", "href")) == (
        True,
        None,
    )
    expect(page.get_by_role("alert")).to_have_text("The server could not be reached. Check the connection.")
    assert (page.get_attribute("#download", "href"), page.is_visible("#stale")) == (None, True)
    page.unroute("**/file?*")
    page.get_by_role("button", name="Try again").click()
    settled(page)
    with page.expect_download() as download:
        page.click("#download")
    assert f"threshold {page.input_value('#threshold')}" in download.value.path().read_text()


def test_changed_choices_mark_the_answer_and_a_typed_threshold_stays(page):
    try_the_example(page)
    page.fill("#threshold", "0.2")
    assert (page.is_visible("#stale"), page.get_attribute("#download", "href")) == (True, None)
    page.select_option("#group_by", "")
    page.click("#score")
    settled(page)
    rows = pd.read_csv(ROOT / "examples/inbox.csv")
    assert counts(page) == pd.crosstab(rows.mail, rows.p_spam >= 0.2).to_numpy().ravel().tolist()
    assert (page.input_value("#threshold"), page.inner_text("#slider-value")) == ("0.2", "0.2")


def test_a_predicted_label_explains_why_there_is_no_threshold(page):
    page.set_input_files("#file", upload("a.csv", "y_true,y_pred,y_score\n1,1,0.9\n0,0,0.2\n"))
    settled(page)
    assert (page.is_visible("#slider"), page.is_visible("#threshold"), page.is_visible("#no-threshold")) == (
        False,
        False,
        True,
    )


def test_score_columns_are_matched_to_their_classes(page):
    page.set_input_files(
        "#file", upload("a.csv", "obs,.pred_VF,.pred_F,p3\nVF,.8,.1,.1\nF,.1,.8,.1\nM,.1,.1,.8\n")
    )
    page.select_option("#task", "multiclass")
    page.select_option("#y_true", "obs")
    page.select_option("#y_score", [".pred_VF", ".pred_F", "p3"])
    assert [field.input_value() for field in page.locator("#classes input").all()] == ["VF", "F", "p3"]
    page.get_by_label("p3", exact=True).fill("M")
    page.click("#score")
    settled(page)
    assert counts(page) == [1, 0, 0, 0, 1, 0, 0, 0, 1]


def test_messages_use_the_words_on_screen_and_come_into_view(page):
    page.set_input_files("#file", upload("a.csv", "y_true,y_score\n`y_true`,0.9\nwell,0.2\n"))
    alert = page.get_by_role("alert")
    expect(alert).to_contain_text('with “Positive label”. The labels are "`y_true`", "well"')
    expect(alert).to_be_in_viewport()
    page.fill("#pos_label", "well")
    page.click("#score")
    expect(page.locator("#report .headline")).to_be_in_viewport()


def test_warnings_and_tasks_take_the_words_on_screen_too(page):
    page.set_input_files("#file", upload("a.csv", "y_true,y_score\n1,0.1\n0,0.9\n"))
    expect(page.locator("#report .warnings")).to_contain_text("Is “Positive label” right")
    page.set_input_files("#file", upload("b.csv", "y_true,y_pred\n0,0\n1,1\n2,2\n"))
    expect(page.get_by_role("alert")).to_contain_text("the task “one class of many”")


def test_a_comparison_of_one_model_says_what_to_choose(page):
    page.set_input_files("#file", upload("a.csv", "y_true,y_score\n1,0.9\n0,0.1\n"))
    settled(page)
    page.get_by_label("Which model is better?").check()
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("Choose a second model's column")


def test_a_threshold_may_have_a_decimal_comma(page):
    page.set_input_files("#file", upload("a.csv", "y_true,y_score\n1,0.4\n0,0.1\n"))
    settled(page)
    for typed in ("30%", "1,000"):
        page.fill("#threshold", typed)
        page.click("#score")
        expect(page.get_by_role("alert")).to_have_text("Type “Threshold” as a plain number, such as 0.3.")
    page.fill("#threshold", "0,05")
    page.click("#score")
    settled(page)
    assert counts(page) == [0, 1, 0, 1]
    expect(page.locator("#live")).to_contain_text("0 of 1 positive, with 1 false alarm among 1 other.")


def test_a_goal_starts_with_a_share_that_suits_it_and_a_fraction_is_pointed_out(page):
    page.set_input_files("#file", upload("a.csv", "ill,risk\n1,0.4\n0,0.1\n"))
    page.get_by_label("Where should I cut?").check()
    for goal, share in (("fpr", "5"), ("recall", "95")):
        page.select_option("#goal", goal)
        assert (page.input_value("#share"), page.is_visible("#fraction")) == (share, False)
    page.fill("#share", "0.95")
    assert page.is_visible("#fraction")


def test_settings_do_not_carry_over_to_an_unrelated_file(page):
    try_the_example(page)
    page.fill("#threshold", "0.9")
    page.select_option("#task", "multiclass")
    page.set_input_files("#file", upload("other.csv", "y_true,y_score\n1,0.7\n0,0.2\n"))
    expect(page.locator("#command")).to_contain_text("v1/binary/file?y_true=y_true&y_score=y_score'")
    settled(page)
    assert counts(page) == [1, 0, 0, 1]


def test_files_dropped_together_are_all_used_and_models_in_them_are_compared(page):
    folder = ROOT / "examples/release"
    files = [[name, (folder / name).read_text()] for name in ("labels.csv", "new.csv", "old.csv")]
    script = """(files) => {
        const all = new DataTransfer();
        for (const [name, text] of files) all.items.add(new File([text], name));
        return all;
    }"""
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(script, files)})
    expect(page.get_by_label("Which model is better?")).to_be_checked()
    for role, column in {"y_true": "ill", "y_score": "risk", "id": "scan"}.items():
        page.select_option(f"#{role}", column)
    page.click("#score")
    expect(page.locator("#report .headline")).to_contain_text("new")
    assert {pair["verdict"] for pair in run_shown_command(page, folder)["pairs"]} == {"a_better"}
    page.get_by_label("How good is it?").check()
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("2 files hold a model's output")


def test_the_examples_command_runs_on_the_file_that_the_page_offers(page, tmp_path):
    try_the_example(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="example.csv").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    assert run_shown_command(page, tmp_path)["n"] == 600

    page.get_by_label("Which model is better?").check()
    page.click("#score")
    expect(page.locator("#report .headline")).to_contain_text("p_spam")
    assert [model["name"] for model in run_shown_command(page, tmp_path)["models"]] == ["p_spam", "p_old"]


def test_a_cut_for_a_goal_can_be_taken_into_the_report(page):
    try_the_example(page)
    page.get_by_label("Where should I cut?").check()
    page.select_option("#assurance", "")
    page.click("#score")
    page.click("#use-cut")
    expect(page.locator("#slider")).to_be_visible()
    # 95% of the 199 spam mails are 189.05. Catching 190 or 191 takes the same 106 false alarms.
    assert counts(page)[1:] == [106, 8, 191]


def test_the_page_says_where_the_model_fails(page):
    try_the_example(page)
    page.get_by_label("Where does it fail?").check()
    page.click("#score")
    expect(page.locator("#report .answer")).to_contain_text("sales")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_example_by_keyboard(page):
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#report h1")).to_contain_text("600 rows, positive label spam")
    assert page.locator("#report img").count() == 5
    expect(page.locator("#report")).to_contain_text("example.csv")


def test_names_stay_text_in_the_page_and_the_command(page, tmp_path):
    label, column = "<img src=x onerror=alert(1)>", "it's $(touch made) `x` &[a]{b}"
    path = tmp_path / "a'b $(touch made);.csv"
    pd.DataFrame({column: [label, "ok"], "p": [0.9, 0.1]}).to_csv(path)
    score(page, path, "binary", [("y_true", column), ("y_score", "p"), ("pos_label", label)])
    assert label in page.inner_text("#report h1")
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


def test_the_reference_has_an_example_of_the_four_counts(page, home):
    page.goto(f"{home}docs")
    page.click("#operations-reports-score_counts .opblock-summary")
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"n": 165')
