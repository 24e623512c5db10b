"""The task graded, against statsmodels and arithmetic by hand."""

import json
from functools import partial

import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import scoreline
from tests.commands import command
from tests.helpers import ROOT, post, refused, send, span


@pytest.mark.parametrize(
    ("right", "wrong"), [(True, False), (1, 0), (1.0, 0.0), ("pass", "fail"), ("C", "I"), ("PASS", "False")]
)
def test_accuracy_has_the_exact_interval(right, wrong):
    report = post("/v1/graded", {"correct": [right] * 17 + [wrong] * 3})
    assert (report["metrics"], report["warnings"]) == ({"accuracy": 0.85}, [])
    assert span(report["intervals"]["accuracy"]) == pytest.approx(proportion_confint(17, 20, method="beta"))


@pytest.mark.parametrize("value", ["P", 0.5, 2, -1, "maybe"])
def test_what_is_no_grade_is_refused_with_its_place(value, tmp_path):
    problem = refused("/v1/graded", {"correct": [1, 0, value]})
    assert problem["loc"][-2:] == ["correct", 2] and "is not a grade" in problem["msg"]
    (tmp_path / "log.csv").write_text(f"n,ok\n1,C\n2,{value}\n")
    done = command("score", tmp_path / "log.csv", "--task", "graded", "--correct", "ok")
    assert done.code == 1 and "line 3" in done.err.lower() and "is not a grade" in done.err


def test_missing_grades_are_refused_or_dropped():
    body = {"correct": ["C", None, "I", "N"], "missing_values": ["N"]}
    assert refused("/v1/graded", {"correct": ["C", None]})["loc"][-1] == 1
    report = post("/v1/graded", body | {"missing": "drop"})
    assert (report["n"], report["dropped"], report["metrics"]["accuracy"]) == (2, 2, 0.5)


def test_runs_are_averaged_within_their_sample():
    report = post("/v1/graded", {"correct": [1, 1, 1, 0, 0, 1], "cluster_id": list("aaaabc")})
    assert (report["clusters"], report["metrics"]["accuracy"]) == (3, pytest.approx((3 / 4 + 0 + 1) / 3))
    counted = {"correct": [1, 0, 0, 1], "cluster_id": list("aabc"), "count": [3, 1, 1, 1]}
    assert post("/v1/graded", counted) == report


def test_repeating_every_run_adds_no_evidence():
    once = {"correct": [1] * 80 + [0] * 20, "cluster_id": list(range(100))}
    plain, repeated = (post("/v1/graded", once | {"count": [runs] * 100}) for runs in (1, 10))
    assert span(repeated["intervals"]["accuracy"]) == pytest.approx(
        span(plain["intervals"]["accuracy"]), abs=0.01
    )


def test_two_models_are_compared_by_mcnemar_and_gated():
    rows, new, old = {"count": [150, 30, 5, 15]}, {"correct": [1, 1, 0, 0]}, {"correct": list("CICI")}
    (pair,) = post("/v1/graded/compare", rows | {"models": [new, old]})["pairs"]
    assert (pair["difference"], pair["p_value"]) == pytest.approx((25 / 200, stats.binomtest(5, 35).pvalue))
    gate = rows | {"candidate": old, "incumbent": new, "checks": [{"metric": "accuracy", "margin": 0.02}]}
    assert send("/v1/graded/gate", gate).json()["verdict"] == "fail"


def test_summaries_merge_to_the_report():
    rows = {"correct": [1, 0, 1], "groups": {"topic": list("aab")}}
    merged = scoreline.merge([scoreline.summarize(task="graded", **rows)] * 2)["report"]
    assert merged == post("/v1/graded", rows | {"count": [2, 2, 2]})


def test_options_of_other_metrics_are_refused():
    assert refused("/v1/graded", {"correct": [1], "cost_fp": 2})["loc"][-1] == "cost_fp"


INSPECT = "--rows samples --correct scores.match.value --id id --cluster-id id"
# For each tool: the files, the flags, and the accuracy that the tool itself reported.
LOGS = {
    "inspect_{}.json": (INSPECT, lambda log: log["results"]["scores"][0]["metrics"]["accuracy"]["value"]),
    "promptfoo_{}.json": (
        "--rows results.results --correct success --id testIdx",
        lambda log: log["results"]["stats"]["successes"] / 6,
    ),
    "samples_{}.jsonl": (
        "--correct acc --id doc_id",
        lambda *rows: sum(row["acc"] for row in rows) / len(rows),
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_logs_of_real_tools_give_those_tools_accuracy(name):
    flags = [*LOGS[name][0].split(), "--task", "graded", "--format", "json"]
    new, old = paths = [ROOT / "examples/logs" / name.format(run) for run in ("new", "old")]
    expected = [LOGS[name][1](*map(json.loads, path.read_text().splitlines())) for path in paths]
    assert command("score", new, *flags).json["metrics"]["accuracy"] == pytest.approx(expected[0])
    (pair,) = command("compare", "--model", new, "--model", old, *flags).json["pairs"]
    assert [pair["a_value"], pair["b_value"]] == pytest.approx(expected)
    diagnosis = command("diagnose", new, *flags, "--limit", 99).json
    assert len(diagnosis["mistakes"]) == round((1 - expected[0]) * diagnosis["report"]["n"])


def test_runs_are_joined_within_their_sample_and_none_may_lack_a_partner():
    new, old = {"q": list("abab"), "correct": [1, 0, 1, 0]}, {"q": list("bbaa"), "correct": [1, 1, 0, 1]}
    compare = partial(scoreline.compare, task="graded", id="q")
    (changes,) = compare(models=[pd.DataFrame(new), pd.DataFrame(old)], cluster_id="q")["changes"]
    assert changes["flips"] == {"fixed": 1, "broken": 2, "examples": ["b"]}
    with pytest.raises(scoreline.InputError, match=r"a \(run 2\)"):
        compare(models=[pd.DataFrame(new), pd.DataFrame(old)[:3]], cluster_id="q")
    with pytest.raises(scoreline.InputError, match="cluster_id"):
        compare(models=[pd.DataFrame(new), pd.DataFrame(old)])


def test_a_sample_counts_as_one_row_in_each_slice():
    rows = {"correct": [1, 1, 1, 0, 0], "cluster_id": [*"aaaab"], "groups": {"epoch": [1, 2, 2, 2, 1]}}
    first, second = post("/v1/graded", rows)["slices"]
    assert first["metrics"]["accuracy"] == pytest.approx(1 / 2)
    assert second["metrics"]["accuracy"] == pytest.approx(2 / 3)
