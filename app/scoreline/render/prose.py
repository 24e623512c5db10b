"""The prose of a document: its title, its warnings and notes, and what a model gets right and wrong."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from scoreline.core.inference.exact import SIGNIFICANT
from scoreline.render import words
from scoreline.render.document import Context, Document
from scoreline.render.measures import DOUBT_CODE, badness
from scoreline.render.words import percent
from scoreline.schemas.reports import Amount, BinaryMatrix, ClassResult, Notice, Report
from scoreline.schemas.requests import ReportOptions


def title(kind: str, sources: Sequence[str], facts: Sequence[str] = ()) -> str:
    subject = f"{kind} of {words.listed(sources, 2)}" if sources else kind
    return f"{subject}: {', '.join(facts)}" if facts else subject


def rows(answer: Mapping[str, Any]) -> str:
    text = words.counted(answer["n"], "row")
    if answer["labelled"] is not None:
        text += f" ({answer['labelled']:,} labelled)"
    if answer["clusters"] is not None:
        text += f" in {words.counted(answer['clusters'], 'cluster')}"
    return f"{text} ({answer['dropped']:,} more left out)" if answer["dropped"] else text


def notes(columns: Sequence[str], confidence: float | None = None) -> list[str]:
    found = [f"Ranges in brackets are {words.level(confidence)} confidence intervals."] if confidence else []
    return found + _named("Column", [words.label(name) for name in columns])


def _named(noun: str, names: Sequence[str]) -> list[str]:
    return [f"{noun}{'s' * (len(names) > 1)}: {words.listed(names, 40)}."] if names else []


def finished(document: Document, context: Context) -> Document:
    """Adds where the rows came from. If the caller gave a title, the usual one becomes the subtitle."""
    title, sheets = context.options.title, [words.quoted(name) for name in context.sheets]
    origin = [*_named("File", context.sources), *_named("Sheet", sheets)]
    document = replace(document, notes=[*document.notes, *origin])
    return replace(document, title=title, subtitle=document.title) if title else document


def threshold(report: Mapping[str, Any]) -> str | None:
    """A short threshold stays as the caller wrote it: 0.35 would not be recognised as 0.4."""
    full, shortest = report.get("threshold"), report.get("shortest_threshold")
    if full is None or shortest is None:
        return None if report.get("min_confidence") is None else words.exact(report["min_confidence"])
    return words.exact(full if float(f"{full:.4g}") == full else shortest)


# A doubtful interval is marked in its cell, and a sentence or a column gives each baseline.
_SHOWN_ELSEWHERE = (DOUBT_CODE, "accuracy_not_above_baseline")


def warnings_of(
    whole: Iterable[Notice], parts: Iterable[tuple[str, Sequence[Notice]]] = (), noun: str = ""
) -> list[str]:
    """The warnings of the whole, then those that only some parts have. `noun` names parts in the plural."""
    messages: dict[str, list[str]] = {}
    for notice in whole:
        messages.setdefault(notice["code"], []).append(notice["message"])
    lines = [_line(found) for code, found in messages.items() if code not in _SHOWN_ELSEWHERE]
    places: dict[str, dict[str, str]] = {}
    for name, notices in parts:
        for notice in notices:
            if notice["code"] not in (*messages, *_SHOWN_ELSEWHERE):
                places.setdefault(notice["code"], {}).setdefault(name, notice["message"])
    for said in places.values():
        first = next(iter(said.values()))
        names = [name for name, message in said.items() if message == first]
        lines.append(f"For {words.listed(names, 3)}, {words.uncapitalized(words.plain(first))}")
        if others := len(said) - len(names):
            lines[-1] += f" A similar warning applies to {others:,} more of the {noun}."
    return lines


def _line(messages: list[str]) -> str:
    distinct = list(dict.fromkeys(messages))
    if len(distinct) > 2:
        distinct[1:] = [f"There are {len(distinct) - 1:,} more warnings like this."]
    return " ".join(words.capitalized(words.plain(message)) for message in distinct)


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


def the_model(report: Report, rows: Amount) -> str:
    if isinstance(rows, int):
        return "The model"
    return "Counting by weight, the model" if report["labelled"] is None else "By this estimate, the model"


def not_counted(report: Report, rows: Amount) -> str:
    """For the title of a table whose amounts are not counts of rows."""
    return "" if isinstance(rows, int) else ", by weight" if report["labelled"] is None else ", estimated"


def catches(report: Report, matrix: BinaryMatrix, positives: str, negatives: str) -> list[str]:
    tp, fp, fn, tn = matrix["tp"], matrix["fp"], matrix["fn"], matrix["tn"]
    caught = f"The true labels show no {positives} to catch."
    if tp + fn:
        missed = "none" if not fn else f"{fn:,}" if isinstance(fn, int) else percent(fn / (tp + fn))
        caught = f"{the_model(report, tp)} catches {part_of(tp, tp + fn, positives)}, and misses {missed}."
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


def of_matrices(reports: Mapping[str, Any]) -> list[str]:
    """A sentence for each of the first few models."""
    return [
        f"{words.quoted(name)} catches {part_of(each['tp'], each['tp'] + each['fn'], 'positives')}, "
        f"and raises a false alarm on {part_of(each['fp'], each['fp'] + each['tn'], 'negatives')}."
        for name, report in list(reports.items())[:_TOLD_MODELS]
        if (each := report["confusion_matrix"])
    ]


def of_weak_models(models: Mapping[str, Report], accuracy: str) -> list[str]:
    """Names the models that are not shown to beat always guessing."""
    weak = [
        words.quoted(name) for name, each in models.items() if standing(each, accuracy) not in ("beats", None)
    ]
    subject = f"{words.listed(weak)} {'does' if len(weak) == 1 else 'do'} not clearly beat"
    return [f"On {words.term(accuracy)}, {subject} always guessing the most common answer."] if weak else []
