"""A check's verdict, and the sentence that explains it."""

import numpy as np

from scoreline.core.inference.estimands import Estimand
from scoreline.core.inference.intervals import Interval
from scoreline.core.thresholds import Bound
from scoreline.errors import quote
from scoreline.operations.choices import describe
from scoreline.schemas.decisions import Verdict
from scoreline.schemas.gate import Check, CheckResult

_NO_INTERVAL = {
    "no_scores": "it is undefined (no_scores). Give `y_score`",
    "no_feasible_threshold": "no threshold meets the constraint. Loosen it, or add rows of both classes",
    "undefined_in_resamples": "over 2.5% of the resamples leave it undefined or infeasible. Add rows",
    "too_few_resamples": "`bootstrap` is too small for this confidence level. Raise it",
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


def explain(row: CheckResult, check: Check, estimand: Estimand, bound: Bound) -> str:
    subject = row["metric"]
    if check.label is not None:
        subject += f" of class {quote(check.label)}"
    if estimand.at is not None:
        subject += f" at {estimand.at.metric.name} {describe(estimand.at)}"
    if check.by is not None:
        subject += f" where {quote(check.by)} is {quote(row['group'])}"
    if (reason := row["undefined"]) is not None:
        cause = _NO_INTERVAL.get(reason, f"it is undefined ({reason}). Give rows on which it can be measured")
        return f"The {subject} cannot be judged: {cause}."
    span = f"{estimand.level * 100:g}% interval {row['ci_low']:.4g} to {row['ci_high']:.4g}"
    if check.margin is None:
        found = f"The {subject} is {row['candidate']:.4g} ({span})"
        goal = describe(bound)
    else:
        found = (
            f"The {subject} is {row['candidate']:.4g} against the incumbent's {row['incumbent']:.4g} "
            f"(difference {row['difference']:+.4g}, {span})"
        )
        goal = f"no more than {check.margin:g} worse"
    return {
        "pass": f"{found}, so it is {goal}, as required.",
        "fail": f"{found}, but it must be {goal}. Improve the model before it ships.",
        "inconclusive": f"{found}, which does not settle whether it is {goal}. Score more rows.",
    }[row["verdict"]]
