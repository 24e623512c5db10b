"""Refuses input that could be scored, but almost surely does not mean what it says.

Each check is a small function that looks at the rows as a whole. Each refusal names the option with which
a caller can say that the input is meant as it is.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scoreline.core.arrays import Array
from scoreline.data.columns import Columns
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.missing import USUALLY_MISSING
from scoreline.data.screening import TRUTH, label_columns, names_in
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.labels import are_whole_numbers
from scoreline.schemas.reports import Notice

# These are the words with which spreadsheets, pandas and SQL reports name a row of totals.
_GRAND_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?tota(?:l|ls|le|al)|total g[eé]n[eé]ral|sum|summe|all|overall"
    r"|gesamt(?:ergebnis|summe)?|[合总總][计計]|итого):?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r".* total|total .*", re.IGNORECASE)
# On fewer rows, a model may well get every row wrong with labels that the truth happens to lack.
_ENOUGH_ROWS = 10
# With more rows than this, a group column in which no value repeats is taken for row ids.
_ROW_ID_ROWS = 100
_TIMESTAMP = re.compile(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}[T ][0-9]{1,2}:([0-9]{2}(?::[0-9]{2})?)")
# So few different times may well name runs or releases.
_FEW_TIMES = 10
_USE_TIME = "Give timestamps as `time`, with a `period` such as day or week."


@dataclass(frozen=True)
class _Input:
    columns: Columns
    # The labels that the caller named, which are never doubted.
    listed: set[str]
    # The distinct true labels, and those of each column of predictions.
    truth: set[str]
    predicted: dict[Loc, set[str]]
    # Whether these rows are a piece of a larger batch.
    partial: bool

    def first_row(self, loc: Loc, name: str) -> Loc:
        column = self.columns[loc]
        if isinstance(column, LabelLists):
            return (*loc, int(column.rows[column.labels.equals(name)].min()))
        assert isinstance(column, Labels)
        return (*loc, int(column.equals(name).argmax()))

    @property
    def groups(self) -> Iterator[tuple[Loc, Labels]]:
        for loc, column in self.columns.items():
            if loc[0] == "groups" and isinstance(column, Labels):
                yield loc, column


def _no_marker_of_missing(given: _Input) -> None:
    """NA in the truth would be scored as a class that the model always misses."""
    for name in sorted(_markers_of_missing(given) - given.listed):
        message = (
            f"The actual label {quote(name)} usually means missing. To leave such rows out, list it in "
            '`missing_values` and set `missing` to "drop". If it is a class, list every class in `labels`.'
        )
        raise InputError(given.first_row(TRUTH, name), message, "missing_value")


def _markers_of_missing(given: _Input) -> set[str]:
    markers = {name for name in given.truth if name.strip() in USUALLY_MISSING}
    negative = [name for name in given.truth if name.startswith("-")]
    if len(negative) == 1 and are_whole_numbers(given.truth):
        # -1 is a class of its own in -1, 0, 1. Beside 0, 1, 2 it marks the rows that nobody labelled.
        predicted = set[str]().union(*given.predicted.values())
        numbers = sorted(map(int, given.truth))
        apart = numbers[-1] >= 2 or numbers[0] <= -9
        if apart and len(numbers) > 2 and negative[0] not in predicted:
            markers.add(negative[0])
    return markers


def _no_row_of_totals(given: _Input) -> None:
    """A row of totals is a table's last row, or it counts as many rows as all the others together."""
    count = given.columns.numbers("count")
    amounts = given.columns.numbers("sample_weight") if count is None else count

    for loc, column in [*label_columns(given.columns).items(), *given.groups]:
        if not isinstance(column, Labels) or (amounts is None and loc != TRUTH):
            continue
        names = [name for name in names_in(column) if name not in given.listed]
        for pattern in _GRAND_TOTAL, _SUBTOTAL:
            if not (totals := [name for name in names if pattern.fullmatch(name.strip())]):
                continue
            rows = column.recode(totals) >= 0
            last = loc == TRUTH and pattern is _GRAND_TOTAL and rows[-1] and rows.sum() == 1
            if last or (amounts is not None and np.isclose(amounts[rows].sum(), amounts[~rows].sum())):
                real = "rename it" if loc[0] == "groups" else "list all the classes in `labels`"
                message = (
                    f"{quote(totals[0])} looks like a row of totals, which would count the other rows twice. "
                    f"Remove the row. If it is not one, {real}."
                )
                raise InputError(given.first_row(loc, totals[0]), message, "totals_row")


def _labels_in_common(given: _Input) -> None:
    """A model that answers LABEL_1 where the truth says 1 would get an accuracy of 0."""
    for loc, predicted in given.predicted.items():
        several = len(given.truth) > 1 and len(predicted) > 1
        if several and predicted.isdisjoint(given.truth) and not predicted <= given.listed:
            count = given.columns.numbers("count")
            if (given.columns.rows if count is None else count.sum()) >= _ENOUGH_ROWS:
                message = (
                    f"{_nothing_in_common(given.truth, predicted)} Write both in the same way. "
                    "If they really are different classes, list them all in `labels`."
                )
                raise InputError(loc, message, "unknown_label")


def _scores_are_not_confidence(given: _Input) -> None:
    """Some tools give the probability of the predicted label, and not that of the positive one."""
    for loc, names in given.predicted.items():
        scores, predicted = given.columns.numbers(*loc[:-1], "y_score"), given.columns.labels(*loc)
        if scores is None or scores.ndim > 1 or predicted is None or len(names) != 2:
            continue
        lowest, highest = float(scores.min()), float(scores.max())
        if not (0.5 <= lowest <= highest <= 1 or 50 <= lowest <= highest <= 100):
            continue
        if not _a_threshold_separates(scores, predicted.equals(min(names))):
            message = (
                "These look like the model's confidence in its own `y_pred`: none is under one half, and no "
                "threshold gives those predictions. `y_score` is the score of the positive label. "
                "Give this column as `confidence` instead."
            )
            raise InputError((*loc[:-1], "y_score"), message, "confidence_as_score")


def _a_threshold_separates(scores: Array, chosen: Array) -> bool:
    return bool(scores[chosen].min() > scores[~chosen].max() or scores[~chosen].min() > scores[chosen].max())


def _groups_are_not_row_ids(given: _Input) -> None:
    """With `count`, or in a piece of a batch, each value may rightly occur once."""
    if given.partial or ("count",) in given.columns:
        return
    for loc, column in given.groups:
        if len(column.present) == len(column) > _ROW_ID_ROWS:
            message = (
                f"All {len(column)} rows have a different value here, so these look like row ids. Group by "
                f"something coarser: past {_ROW_ID_ROWS} rows some value must repeat."
            )
            advice = f" {_USE_TIME}" if _are_raw_times(column.present) else ""
            raise InputError(loc, message + advice, "limit_exceeded")


_CHECKS: tuple[Callable[[_Input], None], ...] = (
    _no_marker_of_missing,
    _no_row_of_totals,
    _labels_in_common,
    _scores_are_not_confidence,
    _groups_are_not_row_ids,
)


def check_plausible(columns: Columns, listed: set[str], partial: bool) -> list[Notice]:
    """Raises for input that is implausible, and returns warnings for what is only unusual."""
    predicted = {loc: set(names_in(column)) for loc, column in label_columns(columns).items()}
    given = _Input(columns, listed, predicted.pop(TRUTH, set()), predicted, partial)
    for check in _CHECKS:
        check(given)
    warnings = [
        each for names in predicted.values() for each in about_predictions(given.truth, names, listed)
    ]
    for loc, column in given.groups:
        if _are_raw_times(column.present):
            message = f"The group {quote(loc[1])} has {len(column.present)} different times. {_USE_TIME}"
            warnings.append({"code": "times_as_group", "message": message})
    return warnings


def about_predictions(truth: set[str], predicted: set[str], listed: set[str]) -> list[Notice]:
    """Warns of predictions that are rightly counted as misses, but may have been written by mistake."""
    messages = []
    if markers := sorted((predicted & USUALLY_MISSING) - listed - truth):
        messages.append(
            f"The prediction {listing(markers)} counts as a miss. To leave such rows out, list it in "
            '`missing_values` and set `missing` to "drop".'
        )
    # A small batch of 0s may well be predicted as all 1s.
    if truth and predicted and predicted.isdisjoint(truth) and not truth | predicted <= {"0", "1", "-1"}:
        messages.append(f"{_nothing_in_common(truth, predicted)} Are both written in the same way?")
    return [{"code": "lookalike_labels", "message": message} for message in messages]


def _nothing_in_common(truth: set[str], predicted: set[str]) -> str:
    return (
        f"The predictions ({listing(sorted(predicted), 3)}) share no label with the truth "
        f"({listing(sorted(truth), 3)})."
    )


def _are_raw_times(values: Sequence[str | None]) -> bool:
    """Times that are all on the hour have been cut into periods already."""
    if len(values) <= _FEW_TIMES:
        return False
    on_the_hour = True
    for value in filter(None, values):
        if not (found := _TIMESTAMP.match(value)):
            return False
        on_the_hour = on_the_hour and found[1] in ("00", "00:00")
    return not on_the_hour
