"""A check's verdict, and the sentence that explains it."""

import numpy as np

from scoreline.core.inference.intervals import Interval
from scoreline.core.thresholds import Bound
from scoreline.errors import quote
from scoreline.operations.checks import Plan
from scoreline.operations.choices import describe
from scoreline.schemas.decisions import Verdict
from scoreline.schemas.gate import CheckResult, what_would_settle

_NO_INTERVAL = {
    "no_scores": "it is undefined (no_scores). Give `y_score`",
    "no_feasible_threshold": "no threshold meets the constraint. Loosen it, or add rows of both classes",
    "undefined_in_resamples": "over 2.5% of the resamples leave it undefined or infeasible. Add rows",
    "too_few_resamples": "`bootstrap` is too small for this confidence level. Raise it",
    "one_slice": "there is only one. Add rows of another",
    "one_cluster": "all rows are of one cluster, which tells nothing of the others. Add more clusters",
    "too_few_rows": "its interval needs two rows of each class. Add rows",
}


def verdict_on(interval: Interval | None, bound: Bound) -> Verdict:
    if interval is None:
        return "inconclusive"
    if bound.holds(np.array([interval.low, interval.high])).all():
        return "pass"
    below = bound.low is not None and interval.high < bound.low
    above = bound.high is not None and interval.low > bound.high
    return "fail" if below or above else "inconclusive"


def explain(row: CheckResult, plan: Plan) -> str:
    subject, goal = _subject(row, plan), _goal(plan)
    if row["method"] == "identical":
        found = f"Both models give the same scores, so the {subject} is unchanged"
    elif (reason := row["undefined"]) is not None:
        return f"The {subject} cannot be judged: {_why_not(reason, row)}."
    else:
        found = _finding(row, plan, subject)
    if row["verdict"] == "pass":
        return f"{found}, so it is {goal}, as required."
    if row["verdict"] == "fail":
        return f"{found}, but it must be {goal}. Improve the model before it ships."
    return f"{found}, which does not settle whether it is {goal}. {what_would_settle(row['rows_needed'])}"


def _subject(row: CheckResult, plan: Plan) -> str:
    check, at, subject = plan.check, plan.estimand.at, row["metric"]
    if check.label is not None:
        subject += f" of class {quote(check.label)}"
    if at is not None:
        subject += f" at {at.metric.name} {describe(at)}"
    if check.max_gap is not None and row["undefined"] in (None, "one_slice"):
        return f"gap in {subject} between slices of {quote(check.by)}"
    return subject if check.by is None else f"{subject} where {quote(check.by)} is {quote(row['group'])}"


def _goal(plan: Plan) -> str:
    if plan.check.margin is not None:
        return f"no more than {plan.check.margin:g} worse"
    return describe(plan.bound) if plan.check.min_gain is None else f"at least {plan.check.min_gain:g} better"


def _finding(row: CheckResult, plan: Plan, subject: str) -> str:
    span = f"{plan.estimand.level * 100:g}% interval {row['ci_low']:.4g} to {row['ci_high']:.4g}"
    found = f"The {subject} is {row['candidate']:.4g}"
    if plan.check.compares:
        found += f" against the incumbent's {row['incumbent']:.4g}"
        return f"{found} (difference {row['difference']:+.4g}, {span})"
    if row["lowest"] and row["highest"]:
        ends = (f"{end['value']:.4g} for {quote(end['group'])}" for end in (row["lowest"], row["highest"]))
        return f"{found} ({span}; from {' to '.join(ends)})"
    return f"{found} ({span})"


def _why_not(reason: str, row: CheckResult) -> str:
    if reason == "zero_probability_for_true_class":
        model = "candidate" if row["candidate"] is None else "incumbent"
        return (
            f"the {model} gives a row's true class a probability of 0, so its loss is infinite ({reason}). "
            "Keep the model's probabilities off 0 and 1, or check `brier` instead"
        )
    return _NO_INTERVAL.get(reason, f"it is undefined ({reason}). Give rows on which it can be measured")
