"""What a model gets right and wrong, in sentences."""

from scoreline.core.inference.exact import SIGNIFICANT
from scoreline.core.rows import Task
from scoreline.render.documents import tasks, words
from scoreline.render.documents.confusions import commonest
from scoreline.render.documents.measures import badness
from scoreline.render.documents.words import amount, percent
from scoreline.schemas.options import ReportOptions
from scoreline.schemas.reports import (
    Amount,
    BinaryMatrix,
    BinaryReport,
    ClassResult,
    MulticlassReport,
    MultilabelReport,
    Report,
)

_TOLD_MODELS = 3


def binary(report: BinaryReport, options: ReportOptions) -> list[str]:
    if report["confusion_matrix"] is None or report["baseline"] is None:
        return _ranking(report, "roc_auc")
    positive = report["pos_label"]
    subject = "positive rows" if positive in ("1", "true") else f"{words.quoted(positive)} rows"
    guess = words.quoted(report["baseline"]["label"], "the other label")
    sentences = [
        *_catches(report["confusion_matrix"], subject, "other rows"),
        _against_guessing(report, "accuracy", guess),
    ]
    cost = report["metrics"]["cost"]
    if cost is not None and {"cost_fp", "cost_fn"} & options.model_fields_set:
        sentences.append(
            f"Its mistakes cost {words.number(cost)} per row, at {words.exact(options.cost_fn)} for a miss "
            f"and {words.exact(options.cost_fp)} for a false alarm."
        )
    shifted = report["at_prevalence"]
    if shifted and (precision := shifted["metrics"]["precision"]) is not None:
        sentences.append(
            f"Where {percent(shifted['prevalence'])} of rows are positive, "
            f"{percent(precision)} of its flags would be right."
        )
    return sentences


def multiclass(report: MulticlassReport) -> list[str]:
    matrix = report["confusion_matrix"]
    right = sum(row[index] for index, row in enumerate(matrix["matrix"]))
    total = sum(result["support"] for result in report["classes"])
    sentences = [
        f"{_the_model(total)} gets {_of(right, total)} rows right, "
        f"and {amount(max(total - right, 0))} wrong.",
        _against_guessing(report, "accuracy", words.quoted(report["baseline"]["label"])),
        *_weakest(report["classes"]),
    ]
    for actual, predicted, rows in commonest(matrix, 1):
        taken = "gives no usable answer for" if predicted is None else f"says {words.quoted(predicted)} for"
        sentences.append(
            f"Its commonest mistake: it {taken} {amount(rows)} of the {words.quoted(actual)} rows."
        )
    return sentences


def multilabel(report: MultilabelReport) -> list[str]:
    if report["confusion_matrix"] is None:
        return _ranking(report, "roc_auc_macro")
    commonest_set = report["baseline"]["labels"] if report["baseline"] else []
    guess = words.listed([words.quoted(label) for label in commonest_set]) or "no label"
    return [
        *_catches(report["confusion_matrix"], "labels that apply", "labels that do not apply"),
        _against_guessing(report, "subset_accuracy", guess),
        *_weakest(report["classes"]),
    ]


def _ranking(report: Report, name: str) -> list[str]:
    """Without a threshold there are no predictions, and all that can be said is how well the scores rank."""
    if (auc := report["metrics"][name]) is None:
        return [f"The ROC AUC is not defined. {words.reason(report['undefined'][name])}"]
    return [
        f"The ROC AUC is {words.number(auc)}, where guessing gets 0.5.",
        f"A positive row scores higher than a negative one in {percent(auc)} of such pairs.",
    ]


def _of(part: Amount, whole: Amount) -> str:
    return f"{amount(part)} of {amount(whole)}"


def _the_model(rows: Amount) -> str:
    return "The model" if isinstance(rows, int) else "Counting by weight, the model"


def _catches(matrix: BinaryMatrix, positives: str, negatives: str) -> list[str]:
    tp, fp, fn, tn = matrix["tp"], matrix["fp"], matrix["fn"], matrix["tn"]
    if not tp + fn:
        caught = f"There are no {positives} to catch."
    else:
        caught = (
            f"{_the_model(tp)} catches {_of(tp, tp + fn)} {positives} ({percent(tp / (tp + fn))}), "
            f"and misses {_of(fn, tp + fn) if fn else 'none'}."
        )
    if not fp + tn:
        alarms = f"There are no {negatives}, so false alarms cannot be counted."
    elif not fp:
        alarms = f"It raises no false alarm on the {amount(tn)} {negatives}."
    else:
        alarms = (
            f"It raises a false alarm on {_of(fp, fp + tn)} {negatives} ({percent(fp / (fp + tn))}). "
            f"Of all that it flags, {percent(tp / (tp + fp))} is right."
        )
    return [caught, alarms]


def _standing(report: Report, name: str) -> str | None:
    """How the model's accuracy stands to always guessing, as a verb. None if that is not known."""
    accuracy, floor = report["metrics"][name], report["metrics"][f"baseline_{name}"]
    if report["baseline"] is None or accuracy is None or floor is None:
        return None
    p_value, interval = report["baseline"]["p_value"], report["intervals"].get(name)
    if p_value <= SIGNIFICANT:
        return "beats"
    if p_value >= 1 - SIGNIFICANT and interval and interval["ci_high"] < floor:
        return "is worse than"
    return "does not beat" if accuracy <= floor else "is not shown to beat"


def _against_guessing(report: Report, name: str, guess: str) -> str:
    accuracy, floor = report["metrics"][name], report["metrics"][f"baseline_{name}"]
    if accuracy is None or floor is None:
        return "Whether it beats always guessing cannot be told from these summaries."
    both = f"its {words.term(name)} is {percent(accuracy)}, against {percent(floor)}"
    return f"It {_standing(report, name)} always guessing {guess}: {both}."


def _weakest(classes: list[ClassResult]) -> list[str]:
    if not classes:
        return []
    worst = min(classes, key=lambda result: badness(result, "recall"))
    if not (matrix := worst["confusion_matrix"]) or not matrix["fn"]:
        return []
    tp, fn = matrix["tp"], matrix["fn"]
    return [f"It is weakest on {words.quoted(worst['label'])}, where it misses {_of(fn, tp + fn)} rows."]


def of_models(models: dict[str, Report], task: Task) -> list[str]:
    """A sentence for each of a few models."""
    sentences = []
    for name, report in list(models.items())[:_TOLD_MODELS]:
        if tasks.is_binary(report, task) or tasks.is_multilabel(report, task):
            if (matrix := report["confusion_matrix"]) is None:
                continue
            does = (
                f"catches {_of(matrix['tp'], matrix['tp'] + matrix['fn'])}, misses {amount(matrix['fn'])}, "
                f"and has false alarms on {_of(matrix['fp'], matrix['fp'] + matrix['tn'])}."
            )
            sentences.append(f"{words.quoted(name)} {does}")
    accuracy = tasks.ACCURACY[task]
    for standing in ("is worse than", "does not beat", "is not shown to beat"):
        if names := [
            words.quoted(name) for name, report in models.items() if _standing(report, accuracy) == standing
        ]:
            subject = words.listed(names) if len(names) == 1 else f"Each of {words.listed(names)}"
            sentences.append(f"{subject} {standing} always guessing, on {words.term(accuracy)}.")
    return sentences
