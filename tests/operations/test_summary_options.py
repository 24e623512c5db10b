"""An option of `summarize` or `merge` has its effect, or is refused."""

import pytest

from tests.commands import command
from tests.helpers import random_request, refused
from tests.summaries.test_merging import ROWS, merge, summarize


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
def test_options_that_come_too_early_are_sent_to_the_merge(task, field, value):
    request = random_request(task, 0)
    problem = refused(f"/v1/{task}/summarize", request | {field: value})
    assert (problem["loc"], "merge" in problem["msg"]) == (["body", field], True)
    merge([summarize(request, task)], task, **{field: value})


def test_summarize_takes_the_defaults_of_a_generated_client_but_no_resamples():
    defaults = {"cost_fn": 1, "beta": 1, "confidence_level": 0.95, "bootstrap": 0, "seed": 0}
    assert summarize(ROWS | defaults) == summarize(ROWS)
    assert refused("/v1/binary/summarize", ROWS | {"bootstrap": 100})["loc"] == ["body", "bootstrap"]


@pytest.mark.parametrize("rows", [0, 100])
def test_the_command_refuses_a_cost_in_a_summary_but_not_in_a_streamed_report(rows):
    flags, table = ["--cost-fn", 6, "--exact-rows", rows], b"y_true,y_pred\n1,0\n0,0\n1,1\n"
    done = command("summarize", *flags, piped=table)
    assert (done.code, "--cost-fn" in done.err) == (1, True)
    assert command("score", *flags, "--format", "json", piped=table).json["metrics"]["cost"] == 2


@pytest.mark.parametrize("field", ["beta", "cost_fn", "cost_fp", "max_fpr", "ordinal"])
def test_a_graded_merge_refuses_the_options_of_other_metrics(field):
    body = {"summaries": [summarize({"correct": [1, 0]}, "graded")], field: field == "ordinal" or 0.5}
    assert refused("/v1/graded/merge?format=text", body)["loc"] == ["body", field]
