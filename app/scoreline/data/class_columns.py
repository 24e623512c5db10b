"""Decides which class each of several side-by-side columns belongs to.

Columns whose names hold the labels, such as `.pred_oak` and `.pred_elm`, are matched by name. All others
are read by position.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from os.path import commonprefix

import numpy as np

from scoreline.data.columns import TRUTH, Columns, Named, names_in
from scoreline.data.spellings import normal_form
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.columns import label_from_text

# A prefix or a suffix may end anywhere but inside a word or a number.
_INSIDE_A_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]|[A-Z]{2}|\d\d")
# Tools write a space in a label as a dot or an underscore in a column's name.
_SEPARATOR = re.compile(r"(?<=[^\W_])[ ._-]+(?=[^\W_])")
# These are the names of columns that nobody named. Their numbers are positions, not labels.
_POSITION = re.compile(r"(?:column_|V)\d+")
_LONGEST_AFFIXES = 3


def match_classes(
    names: Mapping[Loc, list[str]], columns: Columns, labels: list[str] | None, names_are_labels: bool
) -> list[str] | None:
    """Puts the columns of each named matrix in the order of the labels, and returns the labels.

    `labels` are those that the caller listed. Without them, names that hold the true labels give them.
    Where no names do, `names_are_labels` says to take the names as they are.
    """
    readings = {loc: _readings(each) for loc, each in names.items()}
    labels = labels or _labels_held(readings, columns)
    orders = [labels] if labels else []
    matched: dict[Loc, list[str]] = {}
    for loc, own in readings.items():
        found = (_places(order, reading) for order in orders for reading in own)
        places = next((each for each in found if each and len(each) == len(names[loc])), None)
        if places is None:
            _check_positions(loc, names[loc], own, labels or [])
            # Later matrices that name the same classes follow this one.
            orders += own
            continue
        matched[loc] = [names[loc][place] for place in places]
        if places != sorted(places) and (matrix := columns.numbers(*loc)) is not None:
            columns[loc] = matrix.take(places, axis=1)
    if labels or not names_are_labels:
        return labels
    return _names_as_labels(names, matched)


def _check_positions(loc: Loc, names: list[str], readings: list[list[str]], labels: list[str]) -> None:
    """Refuses to read columns by position when one of them is named for the label of another position."""
    # The columns score_1 to score_3 may well hold the classes 0 to 2, so numbers say nothing.
    places = {_key(label): place for place, label in enumerate(labels) if not label.isdigit()}
    for reading in readings if len(names) == len(labels) else ():
        for place, name in enumerate(reading):
            if places.get(_key(name), place) != place:
                message = (
                    f"Only some of the columns {listing(names)} are named for a label, and by its position "
                    f"{quote(names[place])} would hold {quote(labels[place])}. Name each column for its "
                    "label, or list `labels` in the order of the columns."
                )
                raise InputError(loc, message, "ambiguous_labels")


def _key(name: str) -> str:
    return _SEPARATOR.sub(" ", normal_form(name))


def _readings(names: list[str]) -> list[list[str]]:
    """Returns the names as they are, and then without each prefix and suffix that they all share."""
    if all(map(_POSITION.fullmatch, names)):
        return [names]

    def ends_a_word(name: str, at: int) -> bool:
        return not _INSIDE_A_WORD.fullmatch(name[at - 1 : at + 1])

    prefix, suffix = (len(commonprefix([name[::step] for name in names])) for step in (1, -1))  # noqa: RUF071
    starts = [at for at in range(1, prefix + 1) if all(ends_a_word(name, at) for name in names)]
    stops = [at for at in range(1, suffix + 1) if all(ends_a_word(n, len(n) - at) for n in names)]
    readings = (
        [label_from_text(name[start : len(name) - stop]) for name in names]
        for start in (0, *starts[-_LONGEST_AFFIXES:])
        for stop in (0, *stops[-_LONGEST_AFFIXES:])
    )
    return [reading for reading in readings if all(reading)]


def _places(labels: Iterable[str], reading: Sequence[str]) -> list[int] | None:
    """Returns the column of each label, or None unless each has a column of its own."""
    for key in str, _key:
        index = {key(name): place for place, name in enumerate(reading)}
        places = [index.get(key(label), -1) for label in labels]
        if len(index) == len(reading) and -1 not in places:
            return places
    return None


def _labels_held(readings: Mapping[Loc, list[list[str]]], columns: Columns) -> list[str] | None:
    """Returns the labels of the first matrix whose names hold all the true labels."""
    truth, outputs = columns[TRUTH], [own for loc, own in readings.items() if loc != TRUTH]
    if isinstance(truth, Named):
        wanted = names_in(truth)
    else:
        wanted = readings[TRUTH][0] if TRUTH in readings else [str(n) for n in range(truth.shape[1])]
    for reading in (reading for own in outputs for reading in own):
        # A batch with only 0s or only 1s still has both classes.
        needed = ["0", "1"] if len(reading) == 2 and wanted in (["0"], ["1"]) else wanted
        if needed and (places := _places(needed, reading)):
            spelt = dict(zip(places, needed, strict=True))
            labels = [spelt.get(place, name) for place, name in enumerate(reading)]
            return _numbered_if_needed(labels, readings, columns)
    return None


def _numbered_if_needed(labels: list[str], named: Iterable[Loc], columns: Columns) -> list[str]:
    """A matrix without names holds the classes 0, 1, 2 in that order, so the named ones must follow it."""
    numbers = [str(number) for number in range(len(labels))]
    matrices = {loc for loc, each in columns.items() if isinstance(each, np.ndarray) and each.ndim == 2}
    return numbers if matrices - set(named) and set(labels) == set(numbers) else labels


def _names_as_labels(names: Mapping[Loc, list[str]], matched: dict[Loc, list[str]]) -> list[str] | None:
    """Returns the names of the score columns, or else those of the truth's."""
    scored = [loc for loc in names if loc[-1] == "y_score"]
    if (source := scored[0] if scored else TRUTH) not in names:
        return None
    first = matched.get(source, names[source])
    if other := next((names[loc] for loc in scored[1:] if loc not in matched), None):
        message = (
            f"The models' score columns differ: {listing(first)} against {listing(other)}. "
            "Give `labels`, the class of each column in order."
        )
        raise InputError(("labels",), message, "missing")
    labels = [label_from_text(name) for name in first]
    if len(set(labels)) < len(labels):
        raise InputError(("labels",), f"Two of {listing(first)} name one label. Give `labels`.", "duplicate")
    return labels
