"""The options of a report have their effect in a merge, or are refused there."""

import pytest

from tests.commands import command
from tests.helpers import random_request, refused
from tests.summaries.test_merging import merge, summarize


@pytest.mark.parametrize(
    ("task", "field", "value"),
    [
        ("binary", "cost_fn", 5),
        ("binary", "target_prevalence", 0.1),
        ("binary", "interval_method", "standard"),
        ("binary", "title", "Monday"),
        ("multiclass", "costs", [{"actual": 0, "predicted": 1, "cost": 3}]),
        ("multiclass", "cost_handoff", 0),
        ("multilabel", "beta", 2),
        ("multilabel", "max_points", 0),
    ],
)
def test_one_set_of_options_may_go_to_both_summarize_and_merge(task, field, value):
    request = random_request(task, 0)
    summary = summarize(request | {field: value}, task)
    assert summary == summarize(request, task)
    merge([summary], task, **{field: value})


@pytest.mark.parametrize("rows", [0, 100])
def test_a_streamed_report_keeps_the_costs(rows):
    flags, table = ["--cost-fn", 6, "--exact-rows", rows], b"y_true,y_pred\n1,0\n0,0\n1,1\n"
    assert command("score", *flags, "--format", "json", piped=table).json["metrics"]["cost"] == 2


@pytest.mark.parametrize("field", ["beta", "cost_fn", "cost_fp", "max_fpr", "ordinal"])
def test_a_graded_merge_refuses_the_options_of_other_metrics(field):
    body = {"summaries": [summarize({"correct": [1, 0]}, "graded")], field: field == "ordinal" or 0.5}
    assert refused("/v1/graded/merge?format=text", body)["loc"] == ["body", field]
