"""What a model gets right and wrong, in sentences."""

from collections.abc import Mapping
from typing import Any

from scoreline.core.inference.exact import SIGNIFICANT
from scoreline.render.documents import words
from scoreline.render.documents.measures import badness
from scoreline.render.documents.words import percent
from scoreline.schemas.reports import Amount, BinaryMatrix, ClassResult, Report
from scoreline.schemas.requests import ReportOptions

_TOLD_MODELS = 3


def ranking(report: Report, name: str) -> list[str]:
    """Without a threshold there are no predictions, and all that can be said is how well the scores rank."""
    if (auc := report["metrics"][name]) is None:
        return [f"The ROC AUC is not defined. {words.reason(report['undefined'][name])}"]
    return [
        f"The ROC AUC is {words.number(auc)}, where guessing would get 0.5.",
        f"So a random positive row scores higher than a random negative row {percent(auc)} of the time.",
    ]


def part_of(part: Amount, whole: Amount, noun: str) -> str:
    """A sum of weights is not a number of rows, so weighted rows get only the percentage."""
    size = percent(part / (whole or 1))
    return f"{part:,} of {whole:,} {noun} ({size})" if isinstance(whole, int) else f"{size} of the {noun}"


def the_model(rows: Amount) -> str:
    return "The model" if isinstance(rows, int) else "Counting by weight, the model"


def catches(matrix: BinaryMatrix, positives: str, negatives: str) -> list[str]:
    tp, fp, fn, tn = matrix["tp"], matrix["fp"], matrix["fn"], matrix["tn"]
    caught = f"The true labels show no {positives} to catch."
    if tp + fn:
        missed = "none" if not fn else f"{fn:,}" if isinstance(fn, int) else percent(fn / (tp + fn))
        caught = f"{the_model(tp)} catches {part_of(tp, tp + fn, positives)}, and misses {missed}."
    if not fp + tn:
        return [caught, f"There are no {negatives}, so false alarms cannot be counted."]
    right = f" When it raises a flag, it is right {percent(tp / (tp + fp))} of the time." if fp else ""
    return [caught, f"It raises a false alarm on {part_of(fp, fp + tn, negatives)}.{right}"]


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
    return "does not beat" if accuracy <= floor else "does not clearly beat"


def against_guessing(report: Report, name: str, guess: str, options: ReportOptions) -> list[str]:
    """With costs, accuracy is the wrong measure, and the document opens with `costs` instead."""
    if options.has_costs:
        return []
    accuracy, floor = report["metrics"][name], report["metrics"][f"baseline_{name}"]
    if accuracy is None or floor is None:
        return ["These summaries do not show whether it beats always guessing."]
    both = f"its {words.term(name)} is {percent(accuracy)}, against {percent(floor)}"
    return [f"It {standing(report, name)} always guessing {guess}: {both}."]


def about_baseline(metric: str, baseline: float | None) -> str:
    """A sentence to append to one about this metric, if it has a baseline."""
    guess = "The cheapest constant answer costs" if metric == "cost" else "Always guessing gets"
    return "" if baseline is None else f" {guess} {words.number(baseline)}."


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
    against = f"Without a model, the cheapest constant answer costs {words.number(floor)} per row"
    if cost >= floor:
        against += ", so the model saves nothing."
    else:
        doubt = " That saving could be due to chance." if high is None or high >= floor else ""
        against += f", so the model saves {percent(1 - cost / floor)}.{doubt}"
    return [f"{subject} costs {per_row_and_total(cost, low, high, report['n'])}.", against]


def weakest(classes: list[ClassResult]) -> list[str]:
    if not classes:
        return []
    worst = min(classes, key=lambda result: badness(result, "recall"))
    if not (matrix := worst["confusion_matrix"]) or not matrix["fn"]:
        return []
    missed = part_of(matrix["fn"], matrix["tp"] + matrix["fn"], "rows")
    return [f"It is weakest on {words.quoted(worst['label'])}, where it misses {missed}."]


def of_matrices(matrices: Mapping[str, BinaryMatrix | None]) -> list[str]:
    """A sentence for each of the first few models."""
    return [
        f"{words.quoted(name)} catches {part_of(each['tp'], each['tp'] + each['fn'], 'positives')}, "
        f"and raises a false alarm on {part_of(each['fp'], each['fp'] + each['tn'], 'negatives')}."
        for name, each in list(matrices.items())[:_TOLD_MODELS]
        if each
    ]


def of_weak_models(models: Mapping[str, Report], accuracy: str) -> list[str]:
    """Names the models that are not shown to beat always guessing."""
    weak = [
        words.quoted(name) for name, each in models.items() if standing(each, accuracy) not in ("beats", None)
    ]
    subject = f"{words.listed(weak)} {'does' if len(weak) == 1 else 'do'} not clearly beat"
    return [f"On {words.term(accuracy)}, {subject} always guessing the most common answer."] if weak else []
