"""The page and the reference in a real browser, behind a path prefix."""

import json
import os
import random
import re
import shlex
import shutil
import subprocess
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import ROOT, client, need
from tests.references import REFERENCES, assert_paths
from tests.servers import serving

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# Only a test that fails waits this long, unless the machine is very busy.
PATIENCE_MS = 120_000
pytestmark = pytest.mark.slow
expect.set_options(timeout=PATIENCE_MS)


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
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.context.on(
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
    page.click("#more summary")
    for role in dict(query):
        values = [value for key, value in query if key == role]
        page.fill("#pos_label", values[0]) if role == "pos_label" else page.select_option(f"#{role}", values)
    submit(page)


@pytest.mark.parametrize("name", REFERENCES)
def test_real_files_give_their_reference_values(page, shared, name):
    task, query, expected = REFERENCES[name]
    score(page, shared / "data" / name, task, query)
    for path, value in expected.items():
        if path == "n":
            expect(page.locator("#report h1")).to_contain_text(f"{value:,} rows")
        elif path.endswith("matrix"):
            assert counts(page) == [cell for row in value for cell in row]
        else:
            _, metric, *limit = path.split(".")
            place = {"ci_low": 1, "ci_high": 2}[limit[0]] if limit else 0
            assert figures(page, metric)[place] == f"{value:.3f}", path
    assert_paths(run_shown_command(page, shared / "data"), expected)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def counts(page):
    """From the answer on screen, as [tn, fp, fn, tp]."""
    return [int(cell.split()[0]) for cell in page.locator(".matrix td").all_inner_texts()]


def figures(page, metric):
    """The value and the confidence limits in the metric's own row of the answer on screen."""
    title = next(
        each["title"] for each in client().get("/v1/catalog").json()["metrics"] if each["name"] == metric
    )
    heading = page.locator("th", has_text=re.compile(rf"^{re.escape(title)}( \({metric}\))?$"))
    return re.findall(r"\d+\.\d+", page.locator("#report tr", has=heading).locator("td").first.text_content())


def query_of(page):
    return parse_qs(urlsplit(shlex.split(page.inner_text("#command"))[-1]).query)


def ask(page, question):
    page.check(f"#question [value={question}]")


def submit(page):
    page.click("#score")
    settled(page)


def settled(page):
    expect(page.locator("#status")).to_be_empty()
    expect(page.locator("#download")).to_have_attribute("href", re.compile("blob:"))
    expect(page.locator("#stale")).to_be_hidden()


def upload(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def drop(page, files):
    script = """(files) => {
        const all = new DataTransfer();
        for (const [name, text] of Object.entries(files)) all.items.add(new File([text], name));
        return all;
    }"""
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(script, files)})


def save(page):
    with page.expect_download() as download:
        page.click("#download")
    return download.value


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
    assert f"threshold {page.input_value('#threshold')}" in save(page).path().read_text()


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
    assert (page.is_visible("#slider"), page.is_visible("#threshold"), page.is_visible("#y_pred-note")) == (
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
    page.get_by_label("p3", exact=True).fill("M")
    expect(page.get_by_label(".pred_VF", exact=True)).to_have_attribute("placeholder", "VF")
    submit(page)
    assert (counts(page), query_of(page)["labels"]) == ([1, 0, 0, 0, 1, 0, 0, 0, 1], ["VF", "F", "M"])


def test_score_columns_named_after_their_classes_need_no_typing(page):
    page.set_input_files("#file", upload("a.csv", "obs,p_oak,p_elm,p_ash\nash,0,0,1\nelm,0,1,0\noak,1,0,0\n"))
    page.select_option("#task", "multiclass")
    page.select_option("#y_true", "obs")
    page.select_option("#y_score", ["p_oak", "p_elm", "p_ash"])
    submit(page)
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
    expect(page.locator("#report .warnings")).to_contain_text("check that “Positive label” is right")
    page.set_input_files("#file", upload("b.csv", "y_true,y_pred\n0,0\n1,1\n2,2\n"))
    expect(page.get_by_role("alert")).to_contain_text("the task “one class of many”")


def test_a_comparison_of_one_model_says_what_to_choose(page):
    page.set_input_files("#file", upload("a.csv", "y_true,y_score\n1,0.9\n0,0.1\n"))
    settled(page)
    page.get_by_label("Which model is better?").check()
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("Choose a second model's column")


def test_graded_rows_are_scored_and_compared(page):
    page.set_input_files("#file", upload("a.csv", "new,old\nC,I\nC,C\nI,I\nC,I\n"))
    page.select_option("#task", "graded")
    page.select_option("#correct", "new")
    submit(page)
    expect(page.locator("#report .headline")).to_contain_text("right on 75% of 4 rows")
    ask(page, "compare")
    page.select_option("#other_correct", "old")
    submit(page)
    expect(page.locator("#report")).to_contain_text("fixes 2 rows and breaks 0")


PETS = "y_true,y_pred,sure\n" + "cat,cat,0.9\ndog,dog,0.8\nfox,fox,0.8\ncat,dog,0.4\ndog,dog,0.3\n" * 20


def load_pets(page):
    page.set_input_files("#file", upload("pets.csv", PETS))
    expect(page.get_by_role("alert")).to_contain_text("one class of many")
    page.select_option("#task", "multiclass")
    page.select_option("#confidence", "sure")


def test_a_costs_file_and_a_hand_off_give_the_cost(page, tmp_path):
    costs = tmp_path / "costs.csv"
    costs.write_text("actual,predicted,cost\ncat,dog,10\n")
    (tmp_path / "pets.csv").write_text(PETS)
    load_pets(page)
    page.click("#more summary")
    page.set_input_files("#costs", costs)
    submit(page)
    # One row in five is a cat that is taken for a dog.
    assert run_shown_command(page, tmp_path)["metrics"]["cost"] == pytest.approx(10 / 5)
    assert float(figures(page, "cost")[0]) == 10 / 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.set_input_files("#costs", upload("costs.csv", "actual,predicted,cost\ncat,dog,4\n"))
    expect(page.locator("#stale")).to_be_visible()
    page.fill("#cost_handoff", "0.5")
    page.fill("#min_confidence", "0.35")
    submit(page)
    assert float(figures(page, "cost")[0]) == (4 + 0.5) / 5
    page.click("#costs-remove")
    submit(page)
    assert float(figures(page, "cost")[0]) == (1 + 0.5) / 5


def test_the_confidence_to_hand_off_under_is_found_and_then_scored(page):
    load_pets(page)
    ask(page, "threshold")
    for goal in ("selective_accuracy", "coverage"):
        page.select_option("#goal", goal)
        page.select_option("#assurance", "")
        submit(page)
        expect(page.locator("#next")).to_be_visible()
    page.select_option("#goal", "cost")
    page.set_input_files("#costs", upload("costs.csv", "actual,predicted,cost\ncat,dog,10\n"))
    submit(page)
    page.click("#next")
    settled(page)
    # Handing off the two unsure rows in five costs 2, and answering them costs 10.
    assert 0.4 < float(page.input_value("#min_confidence")) <= 0.8
    assert (float(figures(page, "cost")[0]), float(figures(page, "coverage")[0])) == (2 / 5, 3 / 5)


def test_a_comparison_says_what_regressed(page):
    # The new model is right wherever the old one is, apart from half of the rows in the south.
    rows = [
        f"r{i},{'south' if i < 100 else 'north'},{i % 7},1,{int(i >= 100 or i % 2)}\n" for i in range(400)
    ]
    page.set_input_files("#file", upload("a.csv", "case,site,age,old,new\n" + "".join(rows)))
    page.select_option("#task", "graded")
    ask(page, "compare")
    chosen = {"correct": "new", "other_correct": "old", "id": "case", "group_by": "site", "features": "age"}
    for name, column in chosen.items():
        page.select_option(f"#{name}", column)
    submit(page)
    expect(page.locator("#report")).to_contain_text(re.compile('site is "south".*from 100% to 50%'))
    expect(page.locator("#report")).to_contain_text("breaks 50")
    assert query_of(page)["features"] == ["age"]


def test_few_labels_give_an_estimate_for_all_rows(page):
    # All flagged rows have a label, and a tenth of the others. So the 5 known misses stand for 50.
    rows = "1,1,1,a\n" * 50 + "0,1,0,a\n" * 50 + "1,0,1,a\n" * 5 + "0,0,0,a\n" * 45
    rows += ",0,1,a\n" * 45 + ",0,0,a\n" * 405
    page.set_input_files("#file", upload("a.csv", "y_true,y_pred,judge,site\n" + rows))
    expect(page.get_by_role("alert")).to_be_visible()
    page.evaluate("document.getElementById('more').open = true")
    page.select_option("#missing", "estimate")
    page.select_option("#proxy", "judge")
    page.select_option("#strata", "site")
    submit(page)
    expect(page.locator("#report h1")).to_contain_text("600 rows (150 labelled)")
    assert (figures(page, "recall")[0], query_of(page)["proxy"]) == ("0.500", ["judge"])


def test_a_fall_over_time_raises_an_alarm(page):
    days = pd.date_range("2026-01-01", periods=45).strftime("%Y-%m-%d")
    rows = [
        f"{day},1,1,{caught}\n{day},1,0,{200 - caught}\n{day},0,0,500\n"
        for day, caught in zip(days, [190] * 35 + [120] * 10, strict=True)
    ]
    page.set_input_files("#file", upload("a.csv", "day,y_true,y_pred,n\n" + "".join(rows)))
    settled(page)
    page.get_by_label("Has it got worse?").check()
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("as “Time”")
    page.select_option("#time", "day")
    page.click("#more summary")
    page.select_option("#count", "n")
    submit(page)
    expect(page.locator("#report")).to_contain_text("lower since about 5 February: 60%, against 95% before")


def test_a_floor_raises_an_alarm_on_a_recall_that_was_always_low(page):
    days = pd.date_range("2026-01-01", periods=40).strftime("%Y-%m-%d")
    rows = "".join(f"{day},1,1\n" * 30 + f"{day},1,0\n" * 20 + f"{day},0,0\n" * 50 for day in days)
    page.set_input_files("#file", upload("a.csv", "day,y_true,y_pred\n" + rows))
    settled(page)
    ask(page, "monitor")
    page.select_option("#time", "day")
    submit(page)
    expect(page.locator("#report .headline")).to_contain_text("No alarm")
    page.select_option("#floor", "recall")
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("Type “Lowest acceptable (%)”")
    page.fill("#floor_percent", "90")
    submit(page)
    expect(page.locator("#report .headline")).to_contain_text(re.compile("below 90%.*60%"))


# "y_score" ranks a good payment above the small fraud, and "old" ranks two above the large one.
PAYMENTS = "y_true,y_score,old,amount\n" + "1,.9,.1,100\n0,.6,.6,50\n1,.3,.9,2\n0,.1,.5,50\n" * 25


def test_each_rows_own_cost_goes_from_the_threshold_into_the_report(page):
    page.set_input_files("#file", upload("a.csv", PAYMENTS))
    settled(page)
    ask(page, "threshold")
    for name, value in {"goal": "cost", "row_cost": "amount", "row_cost_for": "fn"}.items():
        page.select_option(f"#{name}", value)
    page.fill("#cost_fp", "5")
    submit(page)
    page.click("#next")
    settled(page)
    # Missing the fraud of 2 is cheaper than a false alarm.
    assert (counts(page), float(figures(page, "cost")[0])) == ([50, 0, 25, 25], 2 / 4)


def test_models_are_compared_by_cost(page):
    page.set_input_files("#file", upload("a.csv", PAYMENTS))
    settled(page)
    ask(page, "compare")
    page.click("#more summary")
    for name, value in {"other_y_score": "old", "row_cost": "amount", "row_cost_for": "fn"}.items():
        page.select_option(f"#{name}", value)
    page.fill("#cost_fp", "5")
    submit(page)
    # In four rows, one model misses a fraud of 2, and the other needs two false alarms.
    expect(page.locator("#report")).to_contain_text('0.500 for "y_score" and 2.500 for "old"')


def test_two_prompts_are_compared_by_a_judge_and_a_few_grades(page):
    rows = ("1,1,1,1\n" * 2 + "1,0,1,0\n" + "0,0,0,0\n") * 10 + (",,1,1\n" * 2 + ",,1,0\n" + ",,0,0\n") * 90
    page.set_input_files("#file", upload("a.csv", "b,a,judge_b,judge_a\n" + rows))
    page.select_option("#task", "graded")
    ask(page, "compare")
    page.click("#more summary")
    page.select_option("#missing", "estimate")
    for name, value in {
        "correct": "b",
        "other_correct": "a",
        "proxy": "judge_b",
        "other_proxy": "judge_a",
    }.items():
        page.select_option(f"#{name}", value)
    submit(page)
    expect(page.locator("#report")).to_contain_text('judge alone says 0.750 for "b" and 0.500 for "a"')


def test_a_report_can_have_the_calibration_fit_and_the_decision_curve(page):
    try_the_example(page)
    page.click("#more summary")
    page.select_option("#extras", "both")
    submit(page)
    expect(page.locator("#report")).to_contain_text(re.compile("Calibration fit by inbox.*Net benefit", re.S))


def test_a_title_heads_the_answer_as_text(page):
    drop(page, {"a.csv": HIT})
    settled(page)
    page.click("#more summary")
    page.fill("#title", "Spam <b>v2</b> & co")
    submit(page)
    expect(page.locator("#report h1")).to_contain_text("Spam <b>v2</b> & co")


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
    expect(page.locator("#live")).to_contain_text("0 of 1 positive, with 1 false alarm among 1 negative.")


def test_a_goal_starts_with_a_number_that_suits_it_and_a_fraction_is_pointed_out(page):
    page.set_input_files("#file", upload("a.csv", "ill,risk\n1,0.4\n0,0.1\n"))
    ask(page, "threshold")
    for goal, percent in (("fpr", "5"), ("recall", "95")):
        page.select_option("#goal", goal)
        assert (page.input_value("#percent"), page.is_visible("#percent-note")) == (percent, False)
    page.fill("#percent", "0.95")
    assert page.is_visible("#percent-note")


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
    drop(page, {name: (folder / name).read_text() for name in ("labels.csv", "new.csv", "old.csv")})
    expect(page.get_by_label("Which model is better?")).to_be_checked()
    for role, column in {"y_true": "ill", "y_score": "risk", "id": "scan"}.items():
        page.select_option(f"#{role}", column)
    page.click("#score")
    expect(page.locator("#report .headline")).to_contain_text("new")
    assert {pair["verdict"] for pair in run_shown_command(page, folder)["pairs"]} == {"a_better"}
    page.get_by_label("How good is it?").check()
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("2 files hold a model's output")
    page.get_by_role("button", name="Remove old.csv").click()
    settled(page)
    assert page.locator("#files span").all_inner_texts() == ["labels.csv", "new.csv"]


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


def test_a_threshold_for_a_goal_can_be_taken_into_the_report(page):
    try_the_example(page)
    ask(page, "threshold")
    page.select_option("#assurance", "")
    page.click("#score")
    page.click("#next")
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


def test_the_page_asks_for_the_servers_key_and_the_focus_stays_there(browser):
    with serving(api_key="sesame") as server:
        page = browser.new_page()
        page.goto(server.url)
        page.click("#example")
        expect(page.locator("#key")).to_be_focused()
        page.keyboard.type("sesam\n")
        expect(page.get_by_role("alert")).to_have_text("That API key is not the server's.")
        page.keyboard.type("e\n")
        expect(page.locator("#command")).to_contain_text("$SCORELINE_API_KEY")
        expect(page.locator("#key")).to_be_focused()
        page.close()


def find_the_cheapest_threshold(page):
    try_the_example(page)
    ask(page, "threshold")
    page.select_option("#goal", "cost")
    page.fill("#cost_fn", "10")
    submit(page)


def lowest_cost(miss):
    """Tries every threshold on the example, at a cost of 1 for a false alarm."""
    rows = pd.read_csv(ROOT / "examples/inbox.csv")
    spam, good = rows.p_spam[rows.mail == "spam"], rows.p_spam[rows.mail != "spam"]
    return min(miss * (spam < each).sum() + (good >= each).sum() for each in rows.p_spam)


def test_scoring_at_the_cheapest_threshold_keeps_the_costs(page):
    find_the_cheapest_threshold(page)
    page.click("#next")
    settled(page)
    assert (query_of(page)["cost_fn"], query_of(page)["cost_fp"]) == (["10"], ["1"])
    assert figures(page, "cost")[0] == f"{lowest_cost(10) / 600:.3f}"
    assert f"{lowest_cost(10) / 600:.3f}" in save(page).path().read_text()
    expect(page.locator("#more summary")).to_contain_text("2 set")


def test_a_request_that_failed_halfway_leaves_no_threshold_behind(page):
    find_the_cheapest_threshold(page)
    page.fill("#cost_fn", "0.1")
    page.route("**/file?*format=html", lambda route: route.abort())
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text("could not be reached")
    expect(page.locator("#next")).to_be_hidden()
    page.unroute("**/file?*format=html")
    page.fill("#cost_fn", "10")
    on_screen = counts(page)
    page.click("#next")
    settled(page)
    _, fp, fn, _ = counts(page)
    assert (counts(page), 10 * fn + fp) == (on_screen, lowest_cost(10))


def test_a_number_typed_for_one_goal_is_not_taken_for_another(page):
    try_the_example(page)
    ask(page, "threshold")
    page.fill("#percent", "96")
    page.select_option("#goal", "fpr")
    expect(page.locator("#percent")).to_have_value("5")
    submit(page)
    tn, fp, _, _ = counts(page)
    assert fp / (tn + fp) <= 0.05
    page.select_option("#goal", "recall")
    expect(page.locator("#percent")).to_have_value("96")
    for typed in ("", "120", "most"):
        page.fill("#percent", typed)
        page.click("#score")
        expect(page.get_by_role("alert")).to_contain_text("as a number from 0 to 100")


@pytest.mark.parametrize(("metric", "thresholds"), [("recall", [0.4, 20]), ("specificity", [0.8, 90])])
def test_models_on_different_scales_are_compared_at_an_equal_rate(page, tmp_path, metric, thresholds):
    path = tmp_path / "a.csv"
    path.write_text("y_true,y_score,points\n1,0.8,90\n1,0.4,20\n0,0.6,30\n0,0.1,10\n")
    page.set_input_files("#file", path)
    settled(page)
    ask(page, "compare")
    page.select_option("#other_y_score", "points")
    page.select_option("#at", metric)
    page.fill("#at_percent", "100%")
    expect(page.locator("#threshold")).to_be_hidden()
    submit(page)
    models = run_shown_command(page, tmp_path)["models"]
    assert [model["report"]["threshold"] for model in models] == thresholds


HIT, MISS = "y_true,y_score\n1,0.9\n0,0.1\n", "y_true,y_score\n1,0.2\n0,0.1\n"


def test_a_drop_replaces_the_files_and_each_can_be_removed(page):
    drop(page, {"a.csv": HIT, "b.csv": MISS})
    settled(page)
    assert counts(page) == [2, 0, 1, 1]
    drop(page, {"b.csv": MISS})
    settled(page)
    assert (counts(page), page.locator("#files span").all_inner_texts()) == ([1, 0, 1, 0], ["b.csv"])
    drop(page, {"a.csv": HIT, "b.csv": MISS})
    page.get_by_role("button", name="Remove b.csv").press("Enter")
    settled(page)
    assert counts(page) == [1, 0, 0, 1]
    expect(page.locator("#drop")).to_be_focused()
    page.get_by_role("button", name="Remove a.csv").click()
    expect(page.locator("#choices:visible, #result:visible, #reading:visible")).to_have_count(0)


def test_a_file_that_cannot_be_read_is_named_and_costs_no_choices(page):
    drop(page, {"a.csv": HIT})
    page.fill("#threshold", "0.05")
    drop(page, {"`sheet`.csv": ""})
    expect(page.get_by_role("alert")).to_contain_text("`sheet`.csv: The file is empty.")
    assert page.locator("#files span").all_inner_texts() == ["`sheet`.csv"]
    drop(page, {"a.csv": HIT, "b.csv": ""})
    expect(page.get_by_role("alert")).to_contain_text("b.csv: The file is empty.")
    page.get_by_role("button", name="Remove b.csv").click()
    settled(page)
    assert counts(page) == [0, 1, 0, 1]


def test_several_values_may_mean_missing(page):
    drop(page, {"a.csv": HIT + '1,#DIV/0!\n0,n/a\n"none, sorry",0.5\n'})
    expect(page.get_by_role("alert")).to_contain_text("“Also means missing”")
    page.fill("#missing_values", '#DIV/0!, n/a , "none, sorry",')
    page.select_option("#missing", "drop")
    submit(page)
    assert counts(page) == [1, 0, 0, 1]
    assert query_of(page)["missing_values"] == ["#DIV/0!", "n/a", "none, sorry"]


def test_several_columns_outlast_a_visit_to_other_questions_and_tasks(page):
    drop(page, {"a.csv": "y_true,y_score,site,sex\n1,0.9,a,f\n0,0.1,b,m\n"})
    settled(page)
    ask(page, "diagnose")
    page.select_option("#group_by", ["site", "sex"])
    for question in ("threshold", "compare", "score", "diagnose"):
        ask(page, question)
    assert query_of(page)["group_by"] == ["site", "sex"]
    ask(page, "score")
    expect(page.locator("#group_by")).to_have_values(["site", "sex"])
    page.select_option("#task", "multiclass")
    page.select_option("#y_score", ["y_score", "site"])
    for task, columns in (("binary", ["y_score"]), ("multiclass", ["y_score", "site"])):
        page.select_option("#task", task)
        assert query_of(page)["y_score"] == columns


def test_the_slider_returns_with_its_choices_and_shows_percentages(page):
    drop(page, {"a.csv": "y_true,y_score,n\n1,0.9,2\n1,0.2,1\n0,0.6,3\n0,0.1,9997\n"})
    page.click("#more summary")
    page.select_option("#count", "n")
    submit(page)
    page.select_option("#count", "")
    expect(page.locator("#slider")).to_be_hidden()
    page.select_option("#count", "n")
    expect(page.locator("#slider")).to_be_visible()
    expect(page.locator("#live")).to_contain_text(
        "Recall (sensitivity) 66.7%, specificity over 99.9%, precision (PPV) 40%."
    )


def test_raw_scores_get_a_slider_though_they_have_no_default_threshold(page):
    drop(page, {"a.csv": "y_true,y_score\n1,4\n0,-1\n1,2\n0,3\n"})
    settled(page)
    assert (counts(page), figures(page, "roc_auc")[0]) == ([], "0.750")
    expect(page.locator("#slider-value")).to_have_text("none yet")
    page.locator("#slider").press("End")
    settled(page)
    assert (counts(page), page.input_value("#threshold")) == ([2, 0, 1, 1], "4")
    expect(page.locator("#slider")).to_be_focused()


def test_a_confidence_taken_for_a_score_can_be_put_in_its_place(page):
    drop(page, {"a.csv": "y_true,y_pred,y_score\n" + "1,1,.9\n0,0,.7\n1,0,.6\n0,0,.95\n1,1,.55\n" * 10})
    expect(page.get_by_role("alert")).to_contain_text("“Confidence in the prediction”")
    page.select_option("#confidence", "y_score")
    submit(page)
    # The positives' scores are 0.9, 0.4 and 0.55, and the negatives' 0.3 and 0.05.
    assert (counts(page), figures(page, "roc_auc")[0]) == ([20, 0, 10, 20], "1.000")


def test_the_truth_may_be_a_column_for_each_class_or_several_labels_in_one_text(page, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("oak,elm,ash,y_pred,signs\n1,0,0,oak,oak elm\n0,1,0,elm,elm\n0,0,1,oak,ash\n")
    score(page, path, "multiclass", [("y_true", name) for name in ("oak", "elm", "ash")])
    assert figures(page, "accuracy")[0] == "0.667"
    page.select_option("#task", "multilabel")
    page.select_option("#y_true", "signs")
    page.fill("#label_separator", " ")
    submit(page)
    # Two of the four actual labels are predicted.
    assert run_shown_command(page, tmp_path)["metrics"]["recall_micro"] == 0.5


def test_two_spellings_of_an_actual_label_can_be_merged_or_listed(page):
    drop(page, {"a.csv": "actual,y_pred\na,a\nA,A\nb,b\n"})
    page.select_option("#task", "multiclass")
    page.select_option("#y_true", "actual")
    page.click("#score")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("“Merge spellings of a label”.*“Classes”"))
    page.select_option("#normalize_labels", "always")
    submit(page)
    assert counts(page) == [2, 0, 0, 1]
    page.select_option("#normalize_labels", "")
    page.fill("#labels", "a, A, b")
    submit(page)
    assert counts(page) == [1, 0, 0, 0, 1, 0, 0, 0, 1]


def test_the_file_and_the_choices_outlast_the_reference_and_reading_again(page):
    try_the_example(page)
    page.select_option("#y_score", "p_old")
    page.fill("#threshold", "0.2")
    submit(page)
    before = query_of(page), counts(page)
    with page.expect_popup() as reference:
        page.get_by_role("link", name="API reference").click()
    expect(reference.value).to_have_title("Scoreline API reference")
    reference.value.close()
    page.click("#reading summary")
    page.fill("#encoding", "utf-8")
    page.get_by_role("button", name="Read again").click()
    settled(page)
    assert (query_of(page), counts(page)) == (before[0] | {"encoding": ["utf-8"]}, before[1])
    assert page.context.storage_state(indexed_db=True) == {"cookies": [], "origins": []}
    assert page.evaluate("[sessionStorage.length, history.state]") == [0, None]


def test_saved_answers_are_named_for_the_file_the_question_and_the_time(page):
    page.clock.set_fixed_time(datetime(2026, 3, 2, 14, 15, 3))
    drop(page, {"März: week 1.csv": HIT})
    settled(page)
    names = [save(page).suggested_filename]
    page.fill("#threshold", "0.3")
    submit(page)
    names.append(save(page).suggested_filename)
    ask(page, "threshold")
    submit(page)
    assert [*names, save(page).suggested_filename] == [
        f"März-week-1-{words}-20260302-141503.html"
        for words in ("report-y_score", "report-y_score-at-0.3", "threshold-y_score-recall-95")
    ]


def test_a_proxys_refusal_of_a_large_file_comes_with_advice(page):
    page.route("**/v1/**", lambda route: route.fulfill(status=413, body="<h1>Request Entity Too Large</h1>"))
    drop(page, {"a.csv": "x" * 1_500_000})
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile(r"1\.5 MB.* proxy.* gzip.*client_max_body_size")
    )


# Lists the boxes of fixed options that are narrower than their longest option needs.
CLIPPED = """[...document.querySelectorAll("#choices select:not(.columns)")].filter((select) => {
    const free = document.body.appendChild(select.cloneNode(true));
    free.style.maxWidth = "none";
    const needed = free.offsetWidth;
    free.remove();
    return select.offsetWidth < needed;
}).map((select) => select.id)"""


@pytest.mark.parametrize("width", [375, 1280])
def test_no_box_clips_the_pages_own_words(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    try_the_example(page)
    page.click("#more summary")
    for question in page.locator("#question input").all():
        question.check()
        assert page.evaluate(CLIPPED) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


# Changes one control, both it and its value chosen by the given numbers. Returns what each box then shows.
CHANGE = """([which, how]) => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const pick = (items, at) => items[Math.floor(at * items.length)];
    const control = pick(all("#choices :is(input:not([type=file]), select)"), which);
    if (control.type === "radio") control.checked = true;
    else if (control.options) pick(control.options, how).selected = true;
    else control.value = pick(["", "", "0.25", "7", "x"], how);
    for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind));
    const values = (box) => [...(box.selectedOptions ?? [box])].map(({ value }) => value).filter(Boolean);
    return Object.fromEntries(all("#choices :is(input, select)[id]").map((box) => [box.id, values(box)]));
}"""


def test_after_any_changes_the_query_holds_what_the_screen_shows(page):
    try_the_example(page)
    paths = client().get("/openapi.json").json()["paths"]
    draw, routes = random.Random(0).random, set()
    for _ in range(300):
        shown = page.evaluate(CHANGE, [draw(), draw()])
        route = re.search(r"/v1/[\w/]+", page.inner_text("#command"))[0]
        routes.add(route)
        parameters = {each["name"] for each in paths[route]["post"]["parameters"]}
        query = {name: [v.replace("NaN", "x") for v in values] for name, values in query_of(page).items()}
        assert set(query) <= parameters
        assert query.pop("fail_status", None) == (["200"] if "monitor" in route else None)
        if "labels" not in shown:
            # The boxes under the score columns give it.
            query.pop("labels", None)
        in_spec = {"y_pred", "y_score", "confidence", "correct"} if "compare" in route else set()
        in_spec |= {"extras", "proxy"} if "other_proxy" in shown else {"extras"}
        assert query == {
            name: values for name, values in shown.items() if values and name in parameters - in_spec
        }
    assert len(routes) >= 8


def printed_text(pdf):
    need(shutil.which("pdftotext"), "pdftotext is not installed")
    return " ".join(subprocess.check_output(["pdftotext", "-", "-"], input=pdf).decode().split())


def test_a_folded_table_opens_on_screen_and_is_always_printed(page):
    try_the_example(page)
    folded = page.locator("#report small", has_text="(youden_j)")
    expect(folded).to_be_hidden()
    printed = printed_text(page.pdf())
    assert ("(youden_j)" in printed, "Choose files" in printed, "curl" in printed) == (True, False, False)
    page.locator("#report summary").first.click()
    expect(folded).to_be_visible()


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


# These have a list of models' files, a file for each of two roles, and no spec.
@pytest.mark.parametrize("path", ["/v1/multiclass/compare/file", "/v1/binary/gate/file", "/v1/columns"])
def test_an_upload_in_the_reference_runs_as_it_is_prefilled(page, home, path):
    page.goto(f"{home}docs/")
    page.click(f'.opblock-summary [data-path="{path}"]')
    page.click(".try-out__btn")
    with page.expect_response(f"**{path}") as response:
        page.click(".execute")
    assert response.value.status == 200, response.value.text()


def test_the_reference_sends_a_chosen_file_in_place_of_its_example(page, home):
    page.goto(f"{home}docs")
    page.click('.opblock-summary [data-path="/v1/binary/file"]')
    page.click(".try-out__btn")
    rows = upload("a.csv", "y_true,y_score,count\n1,0.9,7\n0,0.1,6\n")
    page.set_input_files("[data-property-name=file] [type=file]", rows)
    page.click(".execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"n": 13')
