"""Each finding as a sentence."""

from scoreline.core.diagnosis.search import Weakness
from scoreline.core.metrics import Metric
from scoreline.errors import listing, quote
from scoreline.operations.diagnose.schemas import ConfusedPair, GroupGap, GroupValue, Mistake


def number(value: float) -> str:
    """With every digit, so that it can go into a filter."""
    return repr(value).removesuffix(".0")


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _percent(share: float) -> str:
    """Never rounds to all or to none."""
    digits = 1
    while 0 < share < 1 and round(100 * share, digits) in (0, 100) and digits < 12:
        digits += 1
    return f"{100 * share:.{digits}f}%"


def _p(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def about_weakness(found: Weakness, conditions: list[str], tried: int) -> str:
    return (
        f"Where {' and '.join(conditions)} ({_rows(found.rows)}), `{found.metric.name}` is "
        f"{_percent(found.value)}, against {_percent(found.rest)} elsewhere. That is more than chance "
        f"({_p(found.p_adjusted)}, allowing for the {tried:,} slices tried)."
    )


def about_gap(gap: GroupGap, metric: Metric, level: float) -> str:
    def at(extreme: GroupValue) -> str:
        value = _percent(extreme["value"]) if metric.split else f"{extreme['value']:.3f}"
        return f"{value} for {'no value' if extreme['group'] is None else quote(extreme['group'])}"

    def size(difference: float) -> str:
        return f"{100 * difference:.1f} points" if metric.split else f"{difference:.3f}"

    start = f"By {quote(gap['by'])}, `{metric.name}` runs from {at(gap['lowest'])} to {at(gap['highest'])}."
    if gap["p_value"] > 1 - level:
        return (
            f"{start} Chance could explain that ({_p(gap['p_value'])}), "
            f"though the widest gap may be up to {size(gap['ci_high'])}."
        )
    return (
        f"{start} The groups differ by more than chance ({_p(gap['p_value'])}): "
        f"the widest gap is between {size(gap['ci_low'])} and {size(gap['ci_high'])}."
    )


def about_confusion(pair: ConfusedPair, multilabel: bool) -> str:
    actual, predicted, rows = quote(pair["actual"]), quote(pair["predicted"]), _rows(pair["n"])
    share = _percent(pair["share"])
    if not multilabel:
        actual = "the negative class" if pair["actual"] is None else actual
        what = "gets no usable prediction" if pair["predicted"] is None else f"is taken for {predicted}"
        return f"{actual[0].upper()}{actual[1:]} {what} in {rows}, {share} of that class."
    if pair["actual"] is None:
        return f"{predicted} is wrongly added, with no label missed, in {rows}, {share} of those without it."
    instead = "with no label in its place" if pair["predicted"] is None else f"and {predicted} wrongly given"
    return f"{actual} is missed, {instead}, in {rows}, {share} of those that have it."


def about_mistake(mistake: Mistake) -> str:
    def answer(labels: str | list[str] | None) -> str:
        if isinstance(labels, list):
            return listing(labels) if labels else "without a label"
        return "nothing usable" if labels is None else quote(labels)

    name = f"Row {mistake['row']}" + ("" if mistake["id"] is None else f" (id {quote(mistake['id'])})")
    score = "" if mistake["score"] is None else f", with a score of {mistake['score']:.6g}"
    return f"{name} is {answer(mistake['actual'])}, but was predicted {answer(mistake['predicted'])}{score}."
