"""What a model gets right and wrong, in sentences."""

from collections.abc import Mapping
from typing import Any

from scoreline.core.inference.exact import SIGNIFICANT
from scoreline.render.documents import words
from scoreline.render.documents.measures import badness
from scoreline.render.documents.words import amount, percent
from scoreline.schemas.reports import Amount, BinaryMatrix, ClassResult, Report
from scoreline.schemas.requests import ReportOptions

_TOLD_MODELS = 3


def ranking(report: Report, name: str) -> list[str]:
    """Without a threshold there are no predictions, and all that can be said is how well the scores rank."""
    if (auc := report["metrics"][name]) is None:
        return [f"The ROC AUC is not defined. {words.reason(report['undefined'][name])}"]
    return [
        f"The ROC AUC is {words.number(auc)}, where guessing gets 0.5.",
        f"A positive row scores higher than a negative one in {percent(auc)} of such pairs.",
    ]


def part_of(part: Amount, whole: Amount) -> str:
    return f"{amount(part)} of {amount(whole)}"


def the_model(rows: Amount) -> str:
    return "The model" if isinstance(rows, int) else "Counting by weight, the model"


def catches(matrix: BinaryMatrix, positives: str, negatives: str) -> list[str]:
    tp, fp, fn, tn = matrix["tp"], matrix["fp"], matrix["fn"], matrix["tn"]
    if not tp + fn:
        caught = f"There are no {positives} to catch."
    else:
        caught = (
            f"{the_model(tp)} catches {part_of(tp, tp + fn)} {positives} ({percent(tp / (tp + fn))}), "
            f"and misses {part_of(fn, tp + fn) if fn else 'none'}."
        )
    if not fp + tn:
        alarms = f"There are no {negatives}, so false alarms cannot be counted."
    elif not fp:
        alarms = f"It raises no false alarm on the {amount(tn)} {negatives}."
    else:
        alarms = (
            f"It raises a false alarm on {part_of(fp, fp + tn)} {negatives} ({percent(fp / (fp + tn))}). "
            f"Of all that it flags, {percent(tp / (tp + fp))} is right."
        )
    return [caught, alarms]


def standing(report: Report, name: str) -> str | None:
    """How the model's accuracy stands to always guessing, as a verb. None if that is not known."""
    accuracy, floor = report["metrics"][name], report["metrics"].get(f"baseline_{name}")
    baseline: Any = report.get("baseline")
    if baseline is None or accuracy is None or floor is None:
        return None
    p_value, interval = baseline["p_value"], report["intervals"].get(name)
    if p_value <= SIGNIFICANT:
        return "beats"
    if p_value >= 1 - SIGNIFICANT and interval and interval["ci_high"] < floor:
        return "is worse than"
    return "does not beat" if accuracy <= floor else "is not shown to beat"


def against_guessing(report: Report, name: str, guess: str, options: ReportOptions) -> list[str]:
    """With costs, accuracy is the wrong measure, and the document opens with `costs` instead."""
    if options.has_costs:
        return []
    accuracy, floor = report["metrics"][name], report["metrics"][f"baseline_{name}"]
    if accuracy is None or floor is None:
        return ["Whether it beats always guessing cannot be told from these summaries."]
    both = f"its {words.term(name)} is {percent(accuracy)}, against {percent(floor)}"
    return [f"It {standing(report, name)} always guessing {guess}: {both}."]


def per_row_and_total(value: float, low: float | None, high: float | None, rows: int) -> str:
    """An amount per row and on all rows, each with its confidence limits."""

    def times(factor: int) -> str:
        write = words.number if factor == 1 else words.amount
        limits = "" if low is None or high is None else f" ({write(low * factor)} to {write(high * factor)})"
        return write(value * factor) + limits

    return f"{times(1)} per row, or {times(rows)} on these {words.counted(rows, 'row')}"


def costs(report: Report) -> list[str]:
    """What the model costs, and how that stands to doing without it."""
    measures: Any = report.get("at_prevalence") or report
    cost, floor = measures["metrics"]["cost"], measures["metrics"]["baseline_cost"]
    if cost is None or floor is None:
        return []
    interval = measures["intervals"].get("cost", {})
    low, high = interval.get("ci_low"), interval.get("ci_high")
    subject = "The model" if measures is report else "At the target prevalence, the model"
    against = f"The cheapest constant answer costs {words.number(floor)} per row"
    if cost >= floor:
        against += ", so the model saves nothing."
    else:
        doubt = " That saving may be chance." if high is None or high >= floor else ""
        against += f", so the model saves {percent(1 - cost / floor)}.{doubt}"
    return [f"{subject} costs {per_row_and_total(cost, low, high, report['n'])}.", against]


def weakest(classes: list[ClassResult]) -> list[str]:
    if not classes:
        return []
    worst = min(classes, key=lambda result: badness(result, "recall"))
    if not (matrix := worst["confusion_matrix"]) or not matrix["fn"]:
        return []
    tp, fn = matrix["tp"], matrix["fn"]
    return [f"It is weakest on {words.quoted(worst['label'])}, where it misses {part_of(fn, tp + fn)} rows."]


def of_matrices(matrices: Mapping[str, BinaryMatrix | None]) -> list[str]:
    """A sentence for each of the first few models."""
    return [
        f"{words.quoted(name)} catches {part_of(matrix['tp'], matrix['tp'] + matrix['fn'])}, misses "
        f"{amount(matrix['fn'])}, and has false alarms on "
        f"{part_of(matrix['fp'], matrix['fp'] + matrix['tn'])}."
        for name, matrix in list(matrices.items())[:_TOLD_MODELS]
        if matrix
    ]


def of_weak_models(models: Mapping[str, Report], accuracy: str) -> list[str]:
    """Names the models that are not shown to beat always guessing."""
    sentences = []
    for verb in ("is worse than", "does not beat", "is not shown to beat"):
        if names := [
            words.quoted(name) for name, report in models.items() if standing(report, accuracy) == verb
        ]:
            subject = words.listed(names) if len(names) == 1 else f"Each of {words.listed(names)}"
            sentences.append(f"{subject} {verb} always guessing, on {words.term(accuracy)}.")
    return sentences
