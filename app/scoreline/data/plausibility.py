"""Refuses input that could be scored, but almost surely does not mean what it says.

Each check is a small function that looks at the rows as a whole. Each refusal names the option with which
a caller can say that the input is meant as it is.
"""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.rows import Rows
from scoreline.data.columns import TRUTH, Columns, Labels, Named, label_columns, names_in
from scoreline.data.missing import USUALLY_MISSING
from scoreline.data.spellings import PLAIN_BINARY
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.reports import Notice

# These are the words with which spreadsheets, pandas and SQL reports name a row of totals.
_GRAND_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?tota(?:l|ls|le|al)|total g[eé]n[eé]ral|sum|summe|overall|\(all\)"
    r"|gesamt(?:ergebnis|summe)?|[合总總][计計]|итого):?",
    re.IGNORECASE,
)
# These name a class as often as a total, so only the counts can show that they are totals.
_MAYBE_TOTAL = re.compile(r".* total|total .*|all", re.IGNORECASE)
# Statistics packages write a dot or a dash for a missing value, and data sets write -1 or -999.
_PLACEHOLDER = re.compile(r"-[0-9]+|[.\u2013\u2014-]+")
# A model's confidence in one of two labels is at least one half: as a probability, a percentage or a log.
_CONFIDENT = (0.5, 1), (50, 100), (math.log(0.5), 0)
# On fewer rows, a model may well get every row wrong with labels that the truth happens to lack.
_ENOUGH_ROWS = 10
# With more rows than this, a group column in which no value repeats is taken for row ids.
_ROW_ID_ROWS = 100
_TIMESTAMP = re.compile(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}[T ][0-9]{1,2}:([0-9]{2}(?::[0-9]{2})?)")
# So few different times may well name runs or releases.
_FEW_TIMES = 10
_USE_TIME = "Give timestamps as `time`, with a `period` such as day or week."


def check_plausible(columns: Columns, listed: set[str], partial: bool) -> list[Notice]:
    """Raises for input that is implausible, and returns warnings for what is only unusual.

    The `listed` labels were named by the caller, and are never doubted. A `partial` batch is a piece of one.
    """
    named, count = label_columns(columns), columns.numbers("count")
    groups = {loc: each for loc, each in columns.items() if loc[0] == "groups" and isinstance(each, Labels)}
    amounts = columns.numbers("sample_weight") if count is None else count
    for loc, column in (named | groups).items():
        if isinstance(column, Labels) and (loc == TRUTH or amounts is not None):
            _refuse_totals(loc, column, amounts, listed)
    predicted = {loc: set(names_in(column)) for loc, column in named.items()}
    truth, rows = predicted.pop(TRUTH, set()), columns.rows if count is None else int(count.sum())
    check_labels(truth, predicted, listed, rows, named.get(TRUTH))
    warnings = []
    for loc, names in predicted.items():
        scores = columns.numbers(*loc[:-1], "y_score")
        if len(names) == 2 and scores is not None and scores.ndim == 1:
            _refuse_confidence((*loc[:-1], "y_score"), scores, named[loc].equals(min(names)))
        warnings += about_predictions(truth, names, listed)
    for loc, column in groups.items():
        are_times = _are_raw_times(column.present)
        # With `count`, or in a piece of a batch, each value may rightly occur once.
        if not partial and count is None and len(column.present) == len(column) > _ROW_ID_ROWS:
            message = (
                f"All {len(column)} rows have a different value here, so these look like row ids. Group by "
                f"something coarser: past {_ROW_ID_ROWS} rows some value must repeat."
            )
            raise InputError(loc, message + f" {_USE_TIME}" * are_times, "limit_exceeded")
        if are_times:
            message = f"The group {quote(loc[1])} has {len(column.present)} different times. {_USE_TIME}"
            warnings.append({"code": "times_as_group", "message": message})
    return warnings


def check_labels(
    truth: set[str],
    predicted: Mapping[Loc, set[str]],
    listed: set[str],
    rows: int,
    column: Named | None = None,
) -> None:
    """Runs the checks that need only the distinct labels, which the pieces of a batch can add up.

    With the truth's `column`, an error names its row.
    """
    # NA in the truth would be scored as a class that the model always misses.
    for name in sorted(_markers_of_missing(truth, set[str]().union(*predicted.values())) - listed):
        message = (
            f"The actual label {quote(name)} usually means missing. List it in `missing_values`, and set "
            '`missing` to "estimate" for unlabelled rows or "drop" for padding. '
            "If it is a class, list every class in `labels`."
        )
        loc = TRUTH if column is None else (*TRUTH, column.first_of([name])[0])
        raise InputError(loc, message, "missing_value")
    # A model that answers LABEL_1 where the truth says 1 would get an accuracy of 0.
    for loc, names in predicted.items():
        # A test set whose labels are kept secret has -1 in every row.
        several = (len(truth) > 1 or truth == {"-1"}) and len(names) > 1 and rows >= _ENOUGH_ROWS
        if several and names.isdisjoint(truth) and not names <= listed:
            message = (
                f"{_nothing_in_common(truth, names)} Write both in the same way. "
                "If they really are different classes, list them all in `labels`."
            )
            raise InputError(loc, message, "unknown_label")


def _markers_of_missing(truth: set[str], predicted: set[str]) -> set[str]:
    """Returns the true labels that most likely stand for no label at all."""
    markers = {name for name in truth if name.strip() in USUALLY_MISSING}
    placeholders, others = set(filter(_PLACEHOLDER.fullmatch, truth)), truth | predicted
    # -1 is a class of its own in -1, 0, 1, and so is - beside +. Elsewhere it marks rows without a label.
    scale = others <= PLAIN_BINARY or "+" in others
    if len(placeholders) == 1 and placeholders.isdisjoint(predicted) and len(others) > 2 and not scale:
        markers |= placeholders
    return markers


def _refuse_totals(loc: Loc, column: Labels, amounts: Array | None, listed: set[str]) -> None:
    """A row of totals is a table's last row, or it counts as many rows as all the others together."""
    names = [name for name in names_in(column) if name not in listed and not name.isdigit()]
    # One of two classes may well have half of the rows.
    for pattern in (_GRAND_TOTAL, _MAYBE_TOTAL) if len(column.present) > 2 else (_GRAND_TOTAL,):
        if not (totals := [name for name in names if pattern.fullmatch(name.strip())]):
            continue
        rows = column.recode(totals) >= 0
        last = loc == TRUTH and pattern is _GRAND_TOTAL and rows[-1] and rows.sum() == 1
        if last or (amounts is not None and np.isclose(amounts[rows].sum(), amounts[~rows].sum())):
            row, name = column.first_of(totals)
            real = "rename it" if loc[0] == "groups" else "list all the classes in `labels`"
            message = (
                f"{quote(name)} looks like a row of totals, which would count the other rows twice. "
                f"Remove the row. If it is not one, {real}."
            )
            raise InputError((*loc, row), message, "totals_row")


def _refuse_confidence(loc: Loc, scores: Array, chosen: Array) -> None:
    """Some tools give the probability of the predicted label. `chosen` marks one of the two predictions."""
    lowest, highest = float(scores.min()), float(scores.max())
    if not any(low <= lowest <= highest <= high for low, high in _CONFIDENT):
        return
    if scores[chosen].min() <= scores[~chosen].max() and scores[~chosen].min() <= scores[chosen].max():
        message = (
            "These look like the model's confidence in its own `y_pred`: none is under one half, and no "
            "threshold gives those predictions. `y_score` is the score of the positive label. "
            f"Give {'the exponential of ' * (lowest < 0)}this column as `confidence` instead."
        )
        raise InputError(loc, message, "confidence_as_score")


def check_score_column(loc: Loc, name: str, labels: list[str | None], rows: Rows) -> None:
    """Refuses the score of the negative label, such as `.pred_no`, which would turn the AUC upside down."""
    if rows.target_type != "binary" or rows.scores is None or (negative := labels[0]) is None:
        return
    if not re.search(rf"(?:^p?|[\W_]){re.escape(negative)}\W*$", name, re.IGNORECASE):
        return
    # A column named model_0 may hold anything, so the scores must agree with the name.
    of_positives, of_negatives = rows.scores[rows.truth], rows.scores[~rows.truth]
    if len(of_positives) and len(of_negatives) and np.median(of_positives) < np.median(of_negatives):
        message = (
            f"The name {quote(name)} and its values say that this is the score of {quote(negative)}, the "
            f"negative label. Give the positive label's column, or set `pos_label` to {quote(negative)}. "
            "If it is the right column, rename it."
        )
        raise InputError(loc, message, "score_of_negative_label")


def about_predictions(truth: set[str], predicted: set[str], listed: set[str]) -> list[Notice]:
    """Warns of predictions that are rightly counted as misses, but may have been written by mistake."""
    messages = []
    if markers := sorted((predicted & USUALLY_MISSING) - listed - truth):
        messages.append(
            f"The prediction {listing(markers)} counts as a miss. To leave such rows out, list it in "
            '`missing_values` and set `missing` to "drop".'
        )
    # A small batch of 0s may well be predicted as all 1s.
    if truth and predicted and predicted.isdisjoint(truth) and not truth | predicted <= PLAIN_BINARY:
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
