"""Which of two models is better, and the sentence that says so."""

from scoreline.core.inference.estimands import Estimand
from scoreline.errors import quote
from scoreline.operations.choices import describe
from scoreline.schemas.compare import Pair, PairVerdict


def judge_pair(pair: Pair, estimand: Estimand) -> tuple[PairVerdict, str]:
    a, b, subject = quote(pair["a"]), quote(pair["b"]), pair["metric"]
    if estimand.at is not None:
        subject += f" at {estimand.at.metric.name} {describe(estimand.at)}"
    gap, adjusted, low, high = pair["difference"], pair["p_adjusted"], pair["ci_low"], pair["ci_high"]
    if gap is None or adjusted is None or low is None or high is None:
        return "no_clear_difference", f"{a} and {b} cannot be compared on {subject} ({pair['undefined']})."
    facts = (
        f"{pair['a_value']:.4g} for {a} and {pair['b_value']:.4g} for {b} (difference {gap:+.4g}, "
        f"{estimand.level * 100:g}% interval {low:.4g} to {high:.4g}, p = {adjusted:.2g})"
    )
    risk, excludes_zero = 1 - estimand.level + 1e-12, low > 0 or high < 0
    if adjusted > risk or not gap:
        message = f"These rows show no clear difference in {subject}: {facts}."
        if excludes_zero and (pair["p_value"] or 0) <= risk:
            message += (
                " The interval leaves out 0, but only the test allows for the many pairs. Go by the test."
            )
        elif excludes_zero:
            message += " The interval leaves out 0, but is rough on so few disagreements. Go by the test."
        return "no_clear_difference", message
    if estimand.metric.direction == "neutral":
        return "no_clear_difference", f"The {subject} differs beyond chance, but neither is better: {facts}."
    a_wins = (gap > 0) == (estimand.metric.direction == "higher")
    message = f"{a if a_wins else b} is better than {b if a_wins else a} on {subject}: {facts}."
    if not excludes_zero:
        message += " The interval just reaches 0, but is approximate. Go by the test."
    return "a_better" if a_wins else "b_better", message
