"""Warnings about the rows as they came, which every answer made from them carries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from scoreline.data.dataset import Dataset
from scoreline.data.missing import USUALLY_MISSING
from scoreline.data.screening import label_columns
from scoreline.data.spellings import labels_in, lookalikes, normal_form
from scoreline.errors import listing, quote
from scoreline.schemas.reports import ClassResult, MulticlassReport, Notice, Report

_CODE = "lookalike_labels"
_EXAMPLES = 3
_PLAIN_BINARY = {"0", "1", "-1"}

Names = Iterable[str | None]


def about_input(dataset: Dataset) -> list[Notice]:
    found = {
        loc: {name for name in labels_in(column).present if name is not None}
        for loc, column in label_columns(dataset.columns).items()
    }
    names = set[str]().union(*found.values())
    groups = {by: column.present for by, column in dataset.groups.items()}
    # Binary's labels call a +1 in the rows 1.
    stated = set(dataset.labels) - {"1"} if dataset.task == "binary" else dataset.labels
    notices = _about_dropped(dataset.dropped) + _about_spellings([*names, *stated], groups)
    for columns in dict.fromkeys(tuple(model.columns) for model in dataset.models):
        notices += about_column_order(dataset.stated_labels, columns)
    truth = found.pop(("y_true",), None)
    # A small batch of 0s may well be predicted as all 1s.
    if truth and not (dataset.task == "binary" and names <= _PLAIN_BINARY):
        notices += _about_strangers(truth, found.values())
    return notices


def about_merged(report: Report, labels: Names) -> list[Notice]:
    """The same for summaries, of whose rows only a report is left."""
    groups: dict[str, list[str | None]] = {}
    for part in report["slices"]:
        groups.setdefault(part["by"], []).append(part["value"])
    classes: list[ClassResult] = cast(MulticlassReport, report).get("classes", [])
    cells = {each["label"]: each["confusion_matrix"] for each in classes}
    truth = {label for label, counts in cells.items() if counts["tp"] or counts["fn"]}
    predicted = {label for label, counts in cells.items() if counts["tp"] or counts["fp"]}
    strangers = _about_strangers(truth, [predicted]) if truth else []
    return _about_dropped(report["dropped"]) + _about_spellings(labels, groups) + strangers


def about_column_order(labels: list[str] | None, columns: Sequence[str]) -> list[Notice]:
    """Columns per class go by position, even where their names are the labels in another order."""
    if not labels or len(columns) < len(labels):
        return []
    stated = [normal_form(label) for label in labels]
    known = set(stated)
    named = [name for name in columns if normal_form(name) in known]
    found = [normal_form(name) for name in named]
    if found == stated or sorted(found) != sorted(stated):
        return []
    message = (
        f"The columns {listing(named)} are read by position, as the labels {listing(labels)}. "
        "To go by their names, list both in one order."
    )
    return [{"code": "check_label_order", "message": message}]


def _about_dropped(dropped: int) -> list[Notice]:
    rows = "1 row lacks" if dropped == 1 else f"{dropped:,} rows lack"
    message = f"{rows} the truth or a model's output. The numbers describe only the other rows."
    return [{"code": "rows_dropped", "message": message}] if dropped else []


def _about_spellings(labels: Names, groups: Mapping[str, Names]) -> list[Notice]:
    names = {name for name in labels if name is not None}
    messages = [] if names <= _PLAIN_BINARY else _about_alike("labels", names)
    if suspects := sorted(names & USUALLY_MISSING):
        messages.append(
            f"{listing(suspects)} counts as a label, but usually means missing. To leave such rows out, "
            'list it in `missing_values` and set `missing` to "drop".'
        )
    for by, values in groups.items():
        messages += _about_alike(f"values of {quote(by)}", values)
    return [{"code": _CODE, "message": message} for message in messages]


def _about_alike(subject: str, names: Names) -> list[str]:
    if not (alike := lookalikes(name for name in names if name is not None)):
        return []
    examples = "; ".join(listing(each, 4) for each in alike[:_EXAMPLES])
    more = f"; and {len(alike) - _EXAMPLES:,} more" if len(alike) > _EXAMPLES else ""
    return [
        f"These {subject} count as different, but look alike: {examples}{more}. "
        "To treat them as one, set `normalize_labels`."
    ]


def _about_strangers(truth: set[str], predictions: Iterable[set[str]]) -> list[Notice]:
    for names in predictions:
        if names and names.isdisjoint(truth):
            message = (
                f"The predictions ({listing(sorted(names), _EXAMPLES)}) share no label with the truth "
                f"({listing(sorted(truth), _EXAMPLES)}). Are both written in the same way?"
            )
            return [{"code": _CODE, "message": message}]
    return []
