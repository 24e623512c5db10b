"""What the documents say. Expected figures are worked out by hand."""

import io
import json
import math

import numpy as np
import openpyxl
import pandas as pd
import pytest

import scoreline
from scoreline.cli import run
from scoreline.operations.registry import OPERATIONS
from scoreline.readers.requests import read_request
from scoreline.render import words
from scoreline.render.document import Curves, Intervals
from scoreline.render.formats import FORMATS
from scoreline.schemas.base import validate
from scoreline.settings import Limits
from tests.helpers import SCANS, TASKS, post, random_request, send


def document_of(body, name="score", task="binary"):
    operation, limits = OPERATIONS[name], Limits()
    request = validate(operation.schemas[task].request, body, limits)
    return operation.answer(read_request(task, request, limits), limits).document


def opening(document):
    return " ".join([document.headline, *document.sentences])


def table_of(document, start):
    [table] = [table for table in document.tables if table.title.startswith(start)]
    return [[str(cell) for cell in row] for row in table.rows]


def plot_of(document, start):
    return next(plot for plot in document.pictures if plot.title.startswith(start))


def test_a_report_opens_with_catches_misses_and_false_alarms():
    document = document_of(SCANS)
    assert document.headline == "The model catches 100 of 105 positive rows (95.2%), and misses 5."
    assert "false alarm on 10 of 60 other rows (16.7%)" in document.sentences[0]
    assert table_of(document, "Confusion matrix") == [
        ["0", "50 (cleared)", "10 (false alarm)"],
        ["1", "5 (missed)", "100 (caught)"],
    ]
    assert table_of(document, "Metrics")[0] == [
        "Recall (sensitivity)",
        "0.952 (0.892 to 0.984)",
        "Of the positive rows, the proportion that is flagged.",
    ]


@pytest.mark.parametrize(
    ("tp_fp_tn_fn", "said"),
    [
        ([100, 10, 50, 5], 'It beats always guessing "1": its accuracy is 90.9%, against 63.6%.'),
        ([10, 400, 590, 0], 'It is worse than always guessing "0": its accuracy is 60%, against 99%.'),
        ([0, 0, 990, 10], "It does not beat always guessing"),
        ([5, 6, 84, 5], "It does not beat always guessing"),
        ([6, 5, 85, 4], "It does not clearly beat always guessing"),
        ([5000, 1, 4999, 0], "its accuracy is 99.99%"),
    ],
)
def test_the_model_is_set_against_guessing(tp_fp_tn_fn, said):
    assert said in opening(document_of(SCANS | {"count": tp_fp_tn_fn}))


def test_a_multiclass_report_names_its_weakest_class_and_commonest_mistake():
    body = {"y_true": list("aabbc"), "y_pred": list("abbac"), "count": [90, 10, 6, 4, 20]}
    said = opening(document_of(body, task="multiclass"))
    assert "is right on 116 of 130 rows (89.2%)" in said
    assert 'weakest on "b", where it misses 4 of 10' in said
    assert 'predicting "b" for 10 of 100 "a" rows (10%)' in said


def test_a_sum_of_weights_is_not_passed_off_as_rows():
    body = {"y_true": [1, 1, 0], "y_pred": [1, 0, 0], "sample_weight": [300, 100, 1]}
    document = document_of(body)
    assert (
        document.headline == "Counting by weight, the model catches 75% of the positive rows, and misses 25%."
    )
    assert document.tables[0].title == "Confusion matrix, by weight"
    assert "100" not in opening(document_of(body, task="multiclass"))


def test_a_warning_names_the_models_that_share_it():
    models = [{"name": name, "y_score": [-2, 3]} for name in "ab"]
    [warning] = document_of({"y_true": [0, 1], "models": models}, "compare").warnings
    assert warning.startswith('For the model "a" and the model "b", the scores are not all')


@pytest.mark.parametrize("task", TASKS)
def test_a_title_heads_the_report_and_the_usual_one_stands_under_it(task):
    body = random_request(task, 0)
    usual, titled = document_of(body, task=task), document_of(body | {"title": "Q3 audit"}, task=task)
    assert (titled.title, titled.subtitle, usual.subtitle) == ("Q3 audit", usual.title, "")
    for name in "text", "markdown", "html":
        written = send(f"/v1/{task}?format={name}", json.dumps(body | {"title": "Q3 audit"})).text
        assert written.index("Q3 audit") < written.index(usual.title) < written.index("The model")


def test_a_report_names_the_sheet_that_was_read(tmp_path):
    book, file = openpyxl.Workbook(), io.BytesIO()
    sheet = book.create_sheet("March")
    for row in ["y_true", "y_pred"], [1, 1], [0, 1]:
        sheet.append(row)
    book.save(file)
    text = send("/v1/binary/file?format=text&title=Audit", file.getvalue()).text
    assert text.startswith("Audit\n")
    assert 'Sheet: "March".' in " ".join(text.split())
    book.save(tmp_path / "a.xlsx")
    run(["score", str(tmp_path / "a.xlsx"), "--exact-rows", "1", "-o", str(tmp_path / "a.md")])
    assert 'Sheet: "March".' in (tmp_path / "a.md").read_text()


@pytest.mark.parametrize(("scale", "columns"), [(1, 6), (10, 3)])
def test_the_table_of_slices_has_the_auc_if_there_are_scores(scale, columns):
    scores = [scale * score for score in (0.1, 0.4, 0.35, 0.8)]
    [row] = table_of(
        document_of({"y_true": [0, 0, 1, 1], "y_score": scores, "groups": {"g": [1] * 4}}), "By g"
    )
    assert (len(row), row[-1][:5]) == (columns, "0.750")


def test_mistakes_are_called_confident_only_if_there_are_scores():
    assert table_of(document_of({"y_true": [0, 1], "y_pred": [1, 1]}, "diagnose"), "Examples of mistakes")
    assert table_of(document_of({"y_true": [0, 1], "y_score": [0.6, 0.7]}, "diagnose"), "Most confident")


def test_a_gate_on_few_clusters_asks_for_more_clusters():
    body = {"y_true": [1] * 10, "count": [18, 2] * 5, "candidate": {"y_pred": [1, 0] * 5}}
    body |= {"cluster_id": list("aabbccddee"), "checks": [{"metric": "recall", "min": 0.85}]}
    [check] = send("/v1/binary/gate", body).json()["checks"]
    assert f"about {math.ceil(check['rows_needed'] / 20)} clusters like these" in check["message"]
    assert "rows" not in check["message"]


def test_what_was_asked_for_is_shown_and_the_rest_is_folded():
    def shown(**options):
        return [row[0] for row in table_of(document_of(SCANS | options), "Metrics")]

    assert shown(cost_fn=10, beta=2) == [
        "Cost per row",
        "Cost of the cheapest constant answer",
        *shown(),
        "F-beta score",
    ]
    # (10 * 5 + 10) / 165
    assert "The model costs 0.364 (" in opening(document_of(SCANS | {"cost_fn": 10}))
    # 0.01 * 100 / 105 against 0.99 * 10 / 60
    assert "5.5% of its flags" in opening(document_of(SCANS | {"target_prevalence": 0.01}))


@pytest.mark.parametrize("task", TASKS)
def test_every_metric_is_in_the_report_and_accuracy_always_beside_its_baseline(task):
    body = random_request(task, 0, rows=60) | {"groups": {"site": ["a", "b"] * 30}}
    document, answer = document_of(body, task=task), post(f"/v1/{task}", body)
    named = {row[0].text for table in document.tables for row in table.rows}
    assert {words.title(name) for name, value in answer["metrics"].items() if value is not None} <= named
    accuracy = words.title("subset_accuracy" if task == "multilabel" else "accuracy")
    for table in document.tables:
        names = {*table.head, *(row[0].text for row in table.rows)}
        assert (accuracy in names) == (f"{accuracy} of always guessing" in names)


def test_a_document_names_its_columns_and_a_merge_reads_as_its_report():
    assert (
        "Columns: sick and p."
        in send("/v1/binary/file?format=text&y_true=sick&y_score=p", "sick,p\n1,.9\n0,.2\n").text
    )
    merged = send("/v1/binary/merge?format=text", {"summaries": [post("/v1/binary/summarize", SCANS)] * 2})
    assert "catches 200 of 210" in merged.text


def sliced(values, caught):
    """Slices of 10 positives, of which so many are caught, and 10 cleared negatives."""
    return {
        "y_true": [1, 1, 0] * len(values),
        "y_pred": [1, 0, 0] * len(values),
        "count": [count for each in caught for count in (each, 10 - each, 10)],
        "groups": {"g": [value for value in values for _ in range(3)]},
    }


def test_slices_come_worst_first_with_doubt_marked_in_cells_and_said_once():
    document = document_of(
        sliced([f"s{i:03}" for i in range(200)], [9] * 198 + [2, 1]) | {"interval_method": "standard"}
    )
    rows = table_of(document, "By g")
    assert [row[0] for row in rows[:3]] == ["s199", "s198", "s000"]
    assert (len(rows), rows[0][2]) == (200, "0.100 (0.018 to 0.404)†")
    plot = plot_of(document, "Recall")
    assert (plot.title, plot.bars[0].name) == ("Recall (sensitivity) by g: the worst 15 of 200", "s199")
    assert FORMATS["text"].write(document).decode().count("may be too narrow") == 1


def test_a_warning_of_many_slices_is_given_once():
    body = {"y_true": list("abc") * 20, "y_pred": list("abc") * 20, "groups": {"g": list(range(60))}}
    [warning] = document_of(body, task="multiclass").warnings
    assert warning.startswith("For g = 0, g = 3 and 18 more, the averages over classes leave out")
    assert warning.endswith("A similar warning applies to 40 more of the slices.")


def test_dates_are_drawn_over_time_with_their_gaps():
    document = document_of(sliced(["2026-03-02", "2026-03-09", "2026-03-30"], [9, 8, 3]))
    [line] = plot_of(document, "Recall (sensitivity) over time").series
    days = [((x - line.points[0][0]) / 86400, y) for x, y in line.points]
    assert (days, len(line.bars)) == ([(0, 0.9), (7, 0.8), (28, 0.3)], 3)
    assert [row[0] for row in table_of(document, "By g")] == ["2026-03-02", "2026-03-09", "2026-03-30"]


@pytest.mark.parametrize("classes", [3, 12])
def test_a_class_keeps_its_colour_in_all_plots(classes):
    random = np.random.default_rng(0)
    truth = np.arange(300) % classes
    scores = random.random((300, classes)) + 0.4 * np.eye(classes)[truth]
    plots = document_of({"y_true": truth.tolist(), "y_score": scores.tolist()}, task="multiclass").pictures
    marks = [plot.series for plot in plots if isinstance(plot, Curves)]
    marks += [plot.bars for plot in plots if isinstance(plot, Intervals)]
    first, *others = (
        {mark.colour: mark.name.split(":")[0] for mark in each if mark.colour != "faint"} for each in marks
    )
    assert (len(first), others) == (min(classes, 4), [first, first])


SCORES = {
    "y_true": [0, 0, 1, 0, 1],
    "y_score": [0.1, 0.2031, 0.20496, 0.6, 0.9],
    "count": [40, 10, 5, 10, 45],
}


def test_a_threshold_is_shown_with_the_fewest_digits_that_give_the_same_matrix():
    chosen = document_of(
        SCORES | {"objective": "specificity", "constraints": [{"metric": "recall", "min": 1}]}, "threshold"
    )
    assert chosen.headline == "Flag the rows that score 0.204 or more."
    assert "0.205" not in FORMATS["text"].write(chosen).decode()
    assert plot_of(chosen, "ROC curve").series[-1].name == "At the threshold 0.204"
    assert plot_of(chosen, "What each threshold").guides[0].name == "The threshold 0.204"
    assert table_of(document_of(SCORES | {"threshold": 0.204}), "Confusion") == table_of(chosen, "Confusion")
    assert document_of(SCORES | {"threshold": 0.20496}).title.endswith("threshold 0.204")
    assert document_of(SCORES | {"threshold": 0.35}).title.endswith("threshold 0.35")


def test_calibration_has_error_bars():
    [line] = plot_of(document_of(SCORES), "Calibration plot").series
    assert [x for x, _, _ in line.bars] == [x for x, _ in line.points]
    assert all(
        low <= y <= high and low < high for (_, y), (_, low, high) in zip(line.points, line.bars, strict=True)
    )


def test_a_title_counts_clusters_and_rows_left_out():
    body = {"y_true": [1, 0, 1, None], "y_pred": [1, 0, 0, 1], "cluster_id": list("aabb"), "missing": "drop"}
    assert "3 rows in 2 clusters (1 more left out)" in document_of(body).title


def test_an_impossible_threshold_says_what_to_do():
    limits = [{"metric": "recall", "min": 1}, {"metric": "precision", "min": 0.99}]
    document = document_of(SCORES | {"constraints": limits}, "threshold")
    assert document.headline.startswith("No threshold keeps recall (sensitivity) at 1 or more and")
    assert (document.tone, "Loosen a limit" in opening(document)) == ("bad", True)


@pytest.mark.parametrize(
    ("only_old_right", "headline"),
    [(2, '"new" is better than "old" on accuracy.'), (25, "These rows show no clear difference")],
)
def test_a_comparison_opens_with_its_verdict(only_old_right, headline):
    models = [{"name": "old", "y_pred": [1, 0, 0, 1]}, {"name": "new", "y_pred": [1, 0, 1, 0]}]
    body = {"y_true": [1, 0, 1, 1], "count": [50, 100, 30, only_old_right], "models": models}
    document = document_of(body, "compare")
    assert document.headline.startswith(headline)
    assert "Always guessing gets" in document.sentences[0]
    [bar] = plot_of(document, "Differences").bars
    assert (bar.name, bar.value) == (
        "old minus new",
        pytest.approx((only_old_right - 30) / (180 + only_old_right)),
    )


def test_a_diagnosis_opens_with_its_weakest_slice():
    def diagnosis(caught):
        body = sliced(["east", "north", "west"], caught)
        return document_of(body | {"count": [10 * count for count in body["count"]]}, "diagnose")

    document = diagnosis([3, 9, 9])
    assert document.headline == 'The model is weak where g is "east".'
    assert document.sentences[0].startswith(
        "In those 200 rows, its recall (sensitivity) is 30%, against 90% elsewhere."
    )
    assert [bar.value for bar in plot_of(document, "Weak slices").bars] == [pytest.approx(-0.6)]
    assert diagnosis([9, 9, 9]).headline == "No slice is clearly weak."


def gate_of(*checks):
    rows = {"y_true": SCANS["y_true"], "count": SCANS["count"]}
    models = {"candidate": {"y_pred": SCANS["y_pred"]}, "incumbent": {"y_pred": [1, 1, 1, 0]}}
    return document_of(rows | models | {"checks": list(checks)}, "gate")


def test_a_check_on_accuracy_has_the_baseline_of_its_own_slice():
    body = {
        "y_true": [1, 0, 1, 0],
        "count": [90, 10, 30, 70],
        "groups": {"site": list("aabb")},
        "candidate": {"y_pred": [1, 0, 0, 0]},
        "checks": [{"metric": "accuracy", "min": 0.5, "by": "site"}, {"metric": "npv", "min": 0.5}],
    }
    assert [row["baseline"] for row in post("/v1/binary/gate", body)["checks"]] == [0.9, 0.7, None]
    document = document_of(body, "gate")
    assert document.cases[1].message.endswith("Always guessing gets 0.700.")
    assert "always guessing 0.700" in table_of(document, "Checks")[0][0]


def test_a_check_shows_the_shortest_form_of_the_threshold_that_it_chose():
    check = {"metric": "specificity", "min": 0.5, "at": {"metric": "recall", "min": 1}}
    body = {"y_true": SCORES["y_true"], "count": SCORES["count"], "candidate": {"y_score": SCORES["y_score"]}}
    assert "(threshold 0.204)" in table_of(document_of(body | {"checks": [check]}, "gate"), "Checks")[0][0]


def test_a_gate_opens_with_its_verdict_and_the_worst_check():
    document = gate_of(
        {"metric": "recall", "min": 0.8},
        {"metric": "specificity", "min": 0.95},
        {"metric": "fpr", "margin": 0.02},
    )
    assert (document.headline, document.tone) == ("Fail: the model fails 1 of 3 checks.", "bad")
    flips, reason = document.sentences
    assert flips.startswith("Compared with the incumbent, the candidate fixes")
    assert reason.startswith("The specificity is 0.8333 (")
    assert reason.endswith("but it must be at least 0.95. Improve the model before it ships.")
    bars = [(bar.limits, bar.colour) for plot in document.pictures for bar in plot.bars]
    assert bars == [((0.95, None), "bad"), ((0.8, None), "good"), ((None, 0.02), "good")]


@pytest.mark.parametrize(
    ("value", "number", "percent"),
    [(0.99996, "0.99996", "99.996%"), (1, "1.000", "100%"), (4e-5, "4e-05", "0.004%"), (-0.0, "0.000", "0%")],
)
def test_rounding_makes_nothing_perfect_or_absent(value, number, percent):
    assert (words.number(value), words.percent(value)) == (number, percent)


def test_a_message_gets_plain_names_and_keeps_the_users_values():
    said = words.plain('The roc_auc where "roc_auc" is "`f1`" needs `y_score`, unlike `f1`.')
    assert said == 'The ROC AUC where "roc_auc" is "`f1`" needs “y_score”, unlike F1 score.'


def test_a_proportion_has_the_same_digits_in_a_sentence_and_in_a_table():
    for share in np.arange(2, 1998) / 2000:
        assert float(words.percent(share)[:-1]) == pytest.approx(100 * float(words.number(share)))


def test_a_limit_that_only_these_rows_can_keep_is_not_called_impossible():
    body = SCORES | {"constraints": [{"metric": "recall", "min": 1}]}
    [warning] = document_of(body, "threshold").warnings
    assert warning.count("assurance") == 1
    assured = document_of(body | {"assurance": 0.95}, "threshold")
    assert (
        assured.headline == "No threshold is 95% sure to keep recall (sensitivity) at 1 or more on new rows."
    )


def test_a_diagnosis_names_a_place_once_and_says_when_it_turns_to_all_rows():
    body = {"y_true": [1, 1, 0, 0] * 2, "y_pred": [1, 0, 0, 1] * 2, "groups": {"g": list("aaaabbbb")}}
    said = opening(document_of(body | {"count": [50, 50, 50, 50, 90, 10, 90, 10]}, "diagnose"))
    assert (said.count('g is "a"'), said.count("In the same rows")) == (1, 1)
    assert "Over all rows, the model catches 140 of 200" in said


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("option", [{"bins": 5}, {"beta": 2}, {"cost_fn": 1}, {"max_fpr": 0.2}])
def test_an_option_whose_metric_the_task_lacks_is_passed_over(task, option):
    request = random_request(task, 0)
    model = {name: request.pop(name) for name in ("y_pred", "y_score") if name in request}
    compared = document_of(request | option | {"models": [model, model]}, "compare", task)
    assert "Each model" in [table.title for table in compared.tables]
    assert document_of(request | option | model, task=task).tables


@pytest.mark.parametrize("options", [{}, {"metrics": ["recall"]}])
def test_a_fall_heads_an_estimate_too(options):
    body = {
        "time": [f"2026-03-{day:02}" for day in range(1, 11) for _ in range(4)],
        "y_true": [1, 1, 0, None] * 10,
        "y_pred": [1, 0, 0, 0] * 10,
        "count": [90, 10, 100, 10] * 5 + [30, 70, 100, 10] * 5,
    }
    document = document_of(body | options | {"missing": "estimate"})
    assert document.headline.startswith("Recall has been lower since about 6 March")
    assert opening(document).count("Recall (sensitivity) is") == 1


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_an_estimate_does_not_speak_of_weights_that_nobody_gave(task):
    body = {"y_true": [1, 1, 0, None], "y_pred": [1, 0, 0, 0], "count": [30, 5, 45, 50]}
    document = document_of(body | {"missing": "estimate"}, task=task)
    titles = [text for table in document.tables for text in (table.title, *table.head)]
    assert "By this estimate, the model" in opening(document)
    assert "Confusion matrix, estimated" in titles
    assert "weight" not in " ".join(titles).lower()


def test_a_validation_opens_with_its_calibration():
    """Each site expects 50 positives. One has 50, and the other 25."""
    body = {
        "y_true": [1, 0] * 4,
        "y_score": [0.25, 0.25, 0.75, 0.75] * 2,
        "count": [10, 40, 40, 10, 5, 45, 20, 30],
        "groups": {"site": ["north"] * 4 + ["south"] * 4},
        "extras": ["calibration_fit"],
    }
    said = opening(document_of(body))
    assert "observed to expected positives is 0.750 (" in said
    assert said.endswith('By site, the ratio ranges from 0.500 for "south" to 1.000 for "north".')


def test_a_monitor_shows_its_floor_and_leads_with_all_rows():
    """The small site falls on day 11, which leaves all rows above the floor. The other falls on day 21."""
    days = pd.date_range("2026-01-01", periods=30).strftime("%Y-%m-%d")
    caught = [(95 if day < 10 else 50, 950 if day < 20 else 500) for day in range(30)]
    body = {
        "time": [day for day in days for _ in range(4)],
        "y_true": [1] * 120,
        "y_pred": [1, 0] * 60,
        "count": [n for small, large in caught for n in (small, 100 - small, large, 1000 - large)],
        "groups": {"site": ["small", "small", "large", "large"] * 30},
        "checks": [{"metric": "recall", "min": 0.8}],
    }
    document = document_of(body, "monitor")
    assert document.headline.startswith("Recall has been below 80% since about 21 January")
    assert [each.split('"')[1] for each in document.sentences] == ["small", "large"]
    assert {row[2] for row in table_of(document, "What is watched")} == {"at least 0.8"}


def test_extras_are_shown_beside_chosen_metrics():
    document = document_of(SCORES | {"metrics": ["roc_auc"], "extras": ["calibration_fit", "decision_curve"]})
    assert [table.title for table in document.tables] == ["Metrics", "Calibration fit", "Net benefit"]


def test_a_fall_that_stays_above_the_floor_is_not_denied():
    body = {
        "time": pd.date_range("2026-01-01", periods=40).strftime("%Y-%m-%d").repeat(3).tolist(),
        "y_true": [1, 1, 0] * 40,
        "y_pred": [1, 0, 0] * 40,
        "count": [99, 1, 100] * 30 + [80, 20, 100] * 10,
        "metrics": ["specificity"],
        "checks": [{"metric": "recall", "min": 0.5}],
    }
    headline = document_of(body, "monitor").headline
    assert headline.startswith("No alarm: there is no clear sign that")
    assert "recall (sensitivity) has crossed its limit" in headline
    assert "specificity has got worse" in headline


@pytest.mark.parametrize(("metric", "worst"), [("fpr", "highest"), ("specificity", "lowest")])
def test_the_heading_of_slices_says_which_way_they_are_sorted(metric, worst):
    rows = {"y_true": [0, 0, 1], "y_pred": [0, 1, 1], "groups": {"site": ["good", "bad", "good"]}}
    text = str(scoreline.score(**rows, metrics=[metric]))
    assert f"By site, {worst} " in text
    assert text.index("  bad ") < text.index("  good ")


@pytest.mark.parametrize(
    ("task", "costs", "stated"),
    [
        ("binary", {"cost_fn": 3}, True),
        ("binary", {"row_cost": [7, 8, 9]}, False),
        ("multiclass", {"costs": [{"actual": 1, "predicted": 0, "cost": 20}]}, False),
    ],
)
def test_the_cost_of_a_false_alarm_is_stated_only_where_all_cost_the_same(task, costs, stated):
    report = scoreline.score(task=task, y_true=[0, 1, 1], y_pred=[1, 0, 1], **costs)
    assert ("“cost_fp” is 1" in report.render("html").decode()) == stated
