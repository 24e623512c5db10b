import csv
import io
import json
import shutil
import subprocess
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, chi2_contingency
from scipy.stats import t as student

import scoreline
from tests.commands import command
from tests.helpers import ROOT, assert_close, client, codes, need, post, random_request, refused, send, span

START = date(2026, 1, 5)


def day(number, step=1):
    return str(START + timedelta(days=number * step))


def history(missed, positives=50, step=1):
    """Four counted rows a period, with that many missed positives. Specificity stays at 95%."""
    positives = np.broadcast_to(positives, len(missed)).tolist()
    return {
        "y_true": [1, 1, 0, 0] * len(missed),
        "y_pred": [1, 0, 1, 0] * len(missed),
        "count": [int(n) for x, rows in zip(missed, positives, strict=True) for n in (rows - x, x, 10, 190)],
        "time": [day(number, step) for number in range(len(missed)) for _ in range(4)],
    }


def drawn(seed, *stretches, positives=50):
    rates = np.concatenate([np.full(length, rate) for length, rate in stretches])
    return np.random.default_rng(seed).binomial(positives, rates).tolist()


def by_site(**sites):
    """Each site's history, ending on the same day."""
    longest = max(len(each["time"]) for each in sites.values())
    times = next(each["time"] for each in sites.values() if len(each["time"]) == longest)
    joined = {
        name: [v for each in sites.values() for v in each[name]] for name in ("y_true", "y_pred", "count")
    }
    joined["time"] = [time for each in sites.values() for time in times[-len(each["time"]) :]]
    return joined | {"groups": {"site": [name for name, each in sites.items() for _ in each["time"]]}}


FALL = history([5] * 40 + [10] * 20)


def days_to_alarm(missed, allowed, threshold):
    """The detector as it is published: one period at a time, on plain numbers."""
    ratios, evidence = np.array([1.25, 1.5, 2, 4]), np.zeros(4)
    for number, x in enumerate(missed):
        evidence = (1 + evidence) * ratios**x / (1 + allowed * (ratios - 1)) ** 50
        if evidence.mean() >= threshold:
            return number
    return None


def test_a_fall_is_an_alarm_with_its_start_and_its_size():
    response = send("/v1/binary/monitor", FALL | {"metrics": ["recall"]})
    answer = response.json()
    assert (response.status_code, answer["verdict"]) == (409, "alarm")
    (alarm,) = answer["alarms"]
    allowed = beta.ppf(0.95, 28 * 5 + 1, 28 * 45)
    assert alarm["raised"] == day(28 + days_to_alarm([5] * 12 + [10] * 20, allowed, 365 / 0.05))
    assert (alarm["metric"], alarm["since"], alarm["recovered"]) == ("recall", day(40), None)
    assert [alarm["before"], alarm["after"]] == pytest.approx([0.9, 0.8])
    assert answer["message"] == "Recall has been lower since about 14 February: 80%, against 90% before."
    assert span(answer["periods"][-1]["intervals"]["recall"]) == pytest.approx(
        [beta.ppf(0.025, 40, 11), beta.ppf(0.975, 41, 10)]
    )
    assert send("/v1/binary/monitor?fail_status=200", FALL).status_code == 200


@pytest.mark.parametrize(
    ("more", "threshold"),
    [
        ({}, 365 / 0.05),
        ({"looks": 10}, 10 / 0.05),
        ({"confidence_level": 0.999}, 365 / 0.001),
        ({"metrics": ["specificity", "prevalence", "fpr"]}, 5 * 365 / 0.05),
    ],
)
def test_a_floor_shares_its_risk_among_the_looks_and_the_metrics(more, threshold):
    missed = [5] * 10 + [8] * 50
    (alarm,) = scoreline.monitor(**history(missed), checks=[{"metric": "recall", "min": 0.9}], **more)[
        "alarms"
    ]
    assert alarm["raised"] == day(days_to_alarm(missed, 0.1, threshold))
    assert "has been below 90% since about 15 January: 84%, against 90% before." in alarm["message"]


def test_a_ceiling_that_was_never_kept_has_nothing_before():
    (alarm,) = scoreline.monitor(**history([25] * 9), checks=[{"metric": "fnr", "max": 0.1}])["alarms"]
    assert (alarm["since"], alarm["raised"], alarm["before"], alarm["limit"]) == (day(0), day(6), None, 0.1)
    assert alarm["message"].endswith("has been above 10% since about 5 January: 50%.")


def test_an_improvement_is_no_alarm_but_a_neutral_metric_is_watched_both_ways():
    better = history([20] * 30 + [2] * 30)
    assert post("/v1/binary/monitor", better)["verdict"] == "steady"
    for rows, word in (better, "higher"), (history([2] * 30 + [20] * 30), "lower"):
        assert f"has been {word} since" in scoreline.monitor(**rows, metrics=["selection_rate"])["message"]


@pytest.mark.parametrize("seed", range(3))
def test_more_history_moves_no_alarm_even_when_slices_appear(seed):
    rows = by_site(
        old=history(drawn(seed, (35, 0.1), (15, 0.3), (20, 0.1), (20, 0.3))),
        new=history(drawn(seed + 9, (32, 0.1), (10, 0.4))),
    )
    frame = pd.DataFrame({**rows, **rows["groups"], "groups": 0})

    def alarms(last):
        answer = scoreline.monitor(frame[frame.time <= last], time="time", count="count", group_by="site")
        return {(each["raised"], each["since"], each["value"] or "") for each in answer["alarms"]}

    final = alarms(day(90))
    assert len(final) == 5
    for last in map(day, [30, 36, 38, 47, 50, 60, 73, 82]):
        assert alarms(last) == {each for each in final if each[0] <= last}


def test_a_recovery_is_told_and_the_alarm_stays_on_record():
    answer = scoreline.monitor(**history([5] * 40 + [15] * 10 + [5] * 20))
    (alarm,) = answer["alarms"]
    assert (answer["verdict"], alarm["until"], alarm["after"]) == ("alarm", day(50), pytest.approx(0.7))
    assert day(50) < alarm["recovered"] < day(60)
    assert alarm["message"].endswith("It has recovered since about 24 February.")
    assert [each["state"] for each in answer["watched"]] == ["recovered", "steady"]
    assert answer.rows()[69]["alarm"] == 0
    assert 'scoreline_monitor_alarm{metric="recall"} 0.0' in answer.render("prometheus").decode()


def test_a_part_of_the_way_back_is_no_recovery():
    (alarm,) = scoreline.monitor(**history([5] * 40 + [40] * 3 + [10] * 60))["alarms"]
    assert alarm["recovered"] is None


def test_a_slice_raises_what_all_rows_hide():
    rows = by_site(large=history([500] * 60, 5000), small=history([5] * 40 + [15] * 20))
    (alarm,) = scoreline.monitor(**rows)["alarms"]
    assert (alarm["by"], alarm["value"], alarm["since"]) == ("site", "small", day(40))
    assert 'for site = "small" has been lower' in alarm["message"]


def test_wobble_is_not_a_fall():
    random = np.random.default_rng(0)
    missed = random.binomial(2000, random.beta(10, 90, 120))
    assert scoreline.monitor(**history(missed, 2000))["verdict"] == "steady"
    missed[100:] *= 3
    assert scoreline.monitor(**history(missed, 2000))["alarms"][0]["since"] == day(100)


def test_too_early_says_how_many_periods_are_needed_and_skips_empty_ones():
    answer = post("/v1/binary/monitor", history([5] * 10, step=3))
    assert (answer["verdict"], answer["periods_needed"], len(answer["periods"])) == ("too_early", 19, 10)
    assert "19 more days" in answer["message"]
    assert post("/v1/binary/monitor", history([5] * 29))["verdict"] == "steady"
    # A day without positives says nothing of recall.
    answer = scoreline.monitor(**history([0] * 29, [0, 0, *[50] * 27]))
    assert [each["periods_needed"] for each in answer["watched"]] == [2, 0]
    assert answer["periods"][0]["metrics"]["recall"] is None


def test_rows_counts_and_summaries_give_one_answer(tmp_path):
    expected = scoreline.monitor(**FALL)
    rows = (
        pd.DataFrame(FALL)
        .loc[lambda frame: frame.index.repeat(frame["count"])]
        .sample(frac=1, random_state=0)
    )
    assert scoreline.monitor(rows, time="time") == expected
    # Some days are split between two summaries.
    parts = [{name: each[start : start + 50] for name, each in FALL.items()} for start in range(0, 240, 50)]
    summaries = [scoreline.summarize(**part) for part in reversed(parts)]
    assert scoreline.monitor(summaries) == scoreline.monitor(summaries=summaries, period="day") == expected
    assert send("/v1/binary/monitor", {"summaries": summaries}).json() == expected
    for number, summary in enumerate(summaries):
        summary.save(tmp_path / f"{number}.json")
    done = command("monitor", tmp_path, "--format", "json")
    assert (done.code, done.json) == (3, expected)
    assert command("monitor", tmp_path, "--min", "recall=0.5").code == 0


@pytest.mark.parametrize(
    ("task", "metrics"),
    [
        ("binary", ["f1", "roc_auc", "log_loss", "cost"]),
        ("multiclass", ["accuracy", "f1_macro"]),
        ("multilabel", ["subset_accuracy", "f1_micro"]),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_other_metrics_are_watched_with_the_values_of_a_report(task, metrics, weighted):
    rows = random_request(task, 0, rows=6000, weighted=weighted)
    rows["time"] = [day(number // 300) for number in range(6000)]
    assert scoreline.monitor(task=task, **rows, metrics=metrics, reference=10)["verdict"] == "steady"
    rows["y_score"][4200:] = rows["y_score"][:1800]
    answer = scoreline.monitor(task=task, **rows, metrics=metrics, reference=10)
    assert {(each["metric"], each["since"]) for each in answer["alarms"]} == {
        (name, day(14)) for name in metrics
    }
    report = scoreline.score(task=task, **rows, metrics=metrics)
    for period, expected in zip(answer["periods"], report["slices"], strict=True):
        assert_close(period["metrics"], {name: expected["metrics"][name] for name in metrics})
        assert_close(period["intervals"], {name: expected["intervals"][name] for name in metrics})


def test_a_target_prevalence_keeps_a_change_of_mix_from_being_an_alarm():
    rows = history([20] * 40 + [2] * 40, [200] * 40 + [20] * 40) | {"metrics": ["precision"]}
    assert scoreline.monitor(**rows)["verdict"] == "alarm"
    assert scoreline.monitor(**rows, target_prevalence=0.2)["verdict"] == "steady"


def test_what_is_not_watched_is_named():
    assert codes(scoreline.monitor(**FALL | {"time": [None, *FALL["time"][1:]]})) == ["rows_without_time"]
    assert codes(scoreline.monitor(scoreline.summarize(**by_site(one=FALL)))) == ["groups_not_watched"]


def test_summaries_cannot_be_grouped_again():
    with pytest.raises(scoreline.InputError, match=r"group_by: .*these are summaries.*Leave it out"):
        scoreline.monitor([scoreline.summarize(**FALL)], group_by=["site"])


def test_summaries_of_other_periods_are_refused():
    days, weeks = (scoreline.summarize(**FALL, period=period) for period in ("day", "week"))
    timeless = scoreline.summarize(y_true=[0, 1], y_pred=[0, 1])
    for body, words in (
        ({"summaries": [days, weeks]}, "time (week, UTC)"),
        ({"summaries": [days], "period": "week"}, "cut by day"),
        ({"summaries": [days], "timezone": "Europe/Paris"}, "in UTC"),
        ({"summaries": [timeless]}, "no periods"),
        ({"summaries": [days], "y_true": [1]}, "`y_true` is for rows"),
        ({"summaries": [days], "threshold": 0.3}, "`threshold` is for rows"),
    ):
        assert words in refused("/v1/binary/monitor", body)["msg"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"time": None}, "Give `time`"),
        ({"y_true": None}, "`y_true` is required"),
        ({"metrics": ["lift"]}, "not a metric that can be watched"),
        ({"metrics": ["roc_auc"]}, "`roc_auc` cannot be watched"),
        ({"checks": [{"metric": "recall", "min": 90}]}, "Write 95% as 0.95"),
        ({"checks": [{"metric": "recall"}]}, "`min`, `max` or both"),
        ({"interval_method": "standard"}, "Leave it out"),
        ({"y_pred": None, "y_score": [3, -3] * 120}, "Give `threshold`"),
    ],
)
def test_bad_requests_name_the_cause(change, words):
    assert words in refused("/v1/binary/monitor", FALL | change)["msg"]


def test_the_command_reads_rows_and_says_what_a_table_without_time_lacks(tmp_path):
    pd.DataFrame(FALL).to_csv(path := tmp_path / "days.csv", index=False)
    done = command("monitor", path, "--time", "time", "--count", "count", "--format", "csv")
    table = list(csv.DictReader(io.StringIO(done.out.decode())))
    assert (done.code, len(table)) == (3, 120)
    assert [table[59][key] for key in ("period", "metric", "alarm", "estimate")] == [
        day(59),
        "recall",
        "1",
        "0.8",
    ]
    for flags in (), ("--count", "count"):
        assert "--time" in command("monitor", path, *flags).err


def test_the_plot_shows_the_periods_the_reference_and_the_alarm():
    answer = scoreline.monitor(**FALL)
    svg = answer.render("svg").decode()
    for words in "Each period", "Reference: 0.900", f"Alarm raised: {answer['alarms'][0]['raised']}":
        assert words in svg
    assert answer.flat()["recall"] == 0.8


def promtool(*arguments, piped=b"", folder=None):
    need(shutil.which("promtool"), "promtool is not installed")
    done = subprocess.run(["promtool", *arguments], input=piped, capture_output=True, cwd=folder, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("route", ["/v1/binary", "/v1/binary/monitor"])
def test_promtool_accepts_the_gauges(route):
    rows = by_site(**{'a "b"\\\n}': history([5] * 40 + [15] * 9), "東京": history([0] * 3, 0)})
    rows["groups"]["site"][-4:] = [None] * 4
    gauges = client().post(f"{route}?format=prometheus", json=rows).content
    assert b"estimate{" in gauges
    promtool("check", "metrics", piped=gauges)


@pytest.mark.slow
def test_the_documented_alert_rule_fires_on_the_gauges(tmp_path):
    page = (ROOT / "docs/monitor.md").read_text()
    (tmp_path / "rules.yml").write_text(page.split("```yaml\n")[1].split("```")[0])
    lines = scoreline.monitor(**FALL).render("prometheus").decode().splitlines()
    samples = [line.split() for line in lines if line.startswith("scoreline_monitor_alarm")]
    case = {
        "input_series": [{"series": name, "values": value} for name, value in samples],
        "alert_rule_test": [
            {
                "eval_time": "0m",
                "alertname": "ModelGotWorse",
                "exp_alerts": [{"exp_labels": {"metric": "recall"}}],
            }
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [case]}))
    promtool("test", "rules", "test.yml", folder=tmp_path)


# 385 of 402 positives are found in the first 18 weeks, and 127 of 158 in the last 8.
WEEKS = history([1] * 17 + [0] + [4] * 7 + [3], [23] * 6 + [22] * 12 + [20] * 6 + [19] * 2, 7) | {
    "period": "week"
}


def test_a_report_states_a_lasting_fall():
    report = scoreline.score(**WEEKS)
    (fall,) = report["falls"]
    assert (fall["metric"], fall["since"], fall["until"]) == ("recall", day(18, 7), None)
    assert [fall["before"], fall["after"]] == pytest.approx([385 / 402, 127 / 158])
    statistic = chi2_contingency([[385, 17], [127, 31]], correction=False, lambda_="log-likelihood")[0]
    assert fall["p_adjusted"] == pytest.approx(2 * 25 * student.sf(statistic**0.5, 24))
    assert fall["message"].endswith(
        "has been lower since about the week of 11 May: 80.4%, against 95.8% before."
    )
    assert fall["message"] in " ".join(repr(report).split())[:250]
    assert scoreline.merge([scoreline.summarize(**WEEKS)])["report"]["falls"] == [fall]
    assert "falls" not in scoreline.score(**WEEKS | {"time": None, "period": None})


@pytest.mark.parametrize(
    "missed", [[5] * 30, [15] * 15 + [5] * 15, [5] * 29 + [30], [5] * 20 + [30] + [5] * 9]
)
def test_no_change_a_gain_or_one_bad_period_is_no_lasting_fall(missed):
    assert scoreline.score(**history(missed))["falls"] == []


def test_a_report_does_not_call_a_fall_that_has_ended_a_present_one():
    (fall,) = scoreline.score(**history([5] * 40 + [15] * 20 + [5] * 10))["falls"]
    assert (fall["since"], fall["until"], fall["after"]) == (day(40), day(60), pytest.approx(0.7))


@pytest.mark.parametrize(
    ("period", "times", "name"),
    [
        ("month", pd.date_range("2025-01", periods=20, freq="MS"), "November 2025"),
        ("hour", pd.date_range("2026-11-16 04:00", periods=20, freq="h"), "14:00 on 16 November"),
    ],
)
def test_periods_are_named_as_people_do(period, times, name):
    rows = history([2] * 10 + [20] * 10) | {"time": [each.isoformat() for each in times.repeat(4)]}
    (fall,) = scoreline.score(**rows, period=period, timezone="Europe/Paris")["falls"]
    assert f"since about {name}:" in fall["message"]


def test_labels_that_are_still_arriving_raise_no_alarm():
    """In the last ten days, nine in ten flagged rows wait for their label, and on the last day all do."""
    rows = pd.DataFrame(history([50] * 50, 500))
    late = (rows.time >= day(40)) & (rows.y_pred == 1)
    waiting = rows[late].assign(y_true=np.nan, count=rows["count"] * 9 // 10)
    rows.loc[late, "count"] //= 10
    rows = pd.concat([rows, waiting])
    rows.loc[rows.time == day(49), "y_true"] = np.nan
    watch = {"time": "time", "count": "count"}
    assert scoreline.monitor(rows, **watch, missing="drop")["verdict"] == "alarm"
    answer = scoreline.monitor(rows, **watch, missing="estimate")
    assert (answer["verdict"], answer["warnings"]) == ("steady", [])
    # A reference that reaches into the late days weights each of them by all its rows.
    recall, _ = scoreline.monitor(rows, **watch, missing="estimate", reference=45)["watched"]
    assert recall["reference"] == pytest.approx(0.9)
    assert [(each["n"], each["labelled"]) for each in answer["periods"][::45]] == [(700, 700), (700, 286)]
    assert [each["metrics"]["recall"] for each in answer["periods"][-2:]] == [pytest.approx(0.9), None]
    assert answer.rows()[45]["labelled"] == 286
    assert scoreline.score(rows, **watch, missing="estimate")["falls"] == []
    rows.loc[(rows.time >= day(42)) & (rows.y_true == 1) & (rows.y_pred == 0), "count"] *= 4
    assert scoreline.monitor(rows, **watch, missing="estimate")["alarms"][0]["since"] == day(42)


def test_a_diagnosis_leads_with_a_lasting_fall_and_never_calls_it_weak_periods():
    for rows in WEEKS, history([50] * 115 + [200] * 5, 1000):
        answer = scoreline.diagnose(**rows)
        assert (answer["weak_slices"], answer["most_suspect"]) == ([], None)
        text = " ".join(repr(answer).split())
        assert text.split(" Recall has been lower since about ")[0].startswith("Diagnosis")
        assert text.index("has been lower") < text.index("Over all rows") and "is weak" not in text


def test_a_diagnosis_still_finds_one_bad_week_and_a_weak_site_beside_a_fall():
    answer = scoreline.diagnose(**history([5] * 10 + [30] + [5] * 9, step=7), period="week")
    assert "The model is weak where time is the week of 16 March." in repr(answer)
    rows = by_site(good=history([5] * 30 + [25] * 10), poor=history([15] * 30 + [35] * 10))
    answer = scoreline.diagnose(**rows, limit=1)
    assert answer["report"]["falls"][0]["since"] == day(30)
    assert [each["where"] for each in answer["weak_slices"]] == [[{"by": "site", "value": "poor"}]]


def test_a_slice_that_stopped_has_no_latest_value():
    going, stopped = history([5] * 40), history([5] * 20)
    rows = {name: going[name] + stopped[name] for name in going}
    flat = scoreline.monitor(**rows, groups={"site": ["a"] * 160 + ["b"] * 80}).flat()
    assert (flat["site/a/recall"], np.isnan(flat["site/b/recall"])) == (0.9, True)


def test_labels_that_follow_a_group_within_the_periods_are_weighted_by_it():
    """Both sites have 500 positives a day. One misses 50, and the other, with a tenth labelled, 150."""
    poor = pd.DataFrame(history([150] * 35, 500)).assign(site="b")
    parts = poor.assign(count=poor["count"] // 10), poor.assign(y_true=np.nan, count=poor["count"] * 9 // 10)
    rows = pd.concat([pd.DataFrame(history([50] * 35, 500)).assign(site="a"), *parts])
    answer = scoreline.monitor(rows, time="time", count="count", group_by="site", missing="estimate")
    assert (answer.flat()["recall"], answer["warnings"]) == (pytest.approx(0.8), [])


def test_costs_are_watched_once_they_are_given():
    rows = history([5] * 30 + [30] * 10) | {"cost_fp": 1, "cost_fn": 10}
    assert [(x["metric"], x["since"]) for x in scoreline.monitor(**rows)["alarms"]] == [("cost", day(30))]
    with pytest.raises(scoreline.InputError, match="none of these metrics uses them"):
        scoreline.monitor(**rows, metrics=["recall"])
