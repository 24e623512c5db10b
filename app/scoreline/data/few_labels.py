"""Rows that lack the truth: how they are kept for `missing: "estimate"`, and what a reader must know."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.inference.two_phase import TwoPhase
from scoreline.core.rows import Rows, weighted_by_strata
from scoreline.core.strata import Design, crosstab, rates_differ
from scoreline.data.columns import Column, Columns, Labels, decides_a_row, missing_rows, take
from scoreline.data.spellings import normal_form
from scoreline.errors import InputError, Loc, quote
from scoreline.schemas.reports import Notice
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import TIME

LABELLED: Loc = ("labelled",)
ONLY_LABELLED = "These figures describe only the labelled rows"
NOT_RANDOM = "labels_not_random"
_SCORE_BANDS = 10
_CANNOT_BE_ESTIMATED = {
    "cluster_id": "its intervals are for independent rows. Keep one row of each cluster",
    "sample_weight": "it finds the weights itself, from all the rows. Leave the weights out",
    "extras": "they need the truth of every row. Leave them out",
}


def refuse_unsound(request: Truth, columns: Columns, is_multilabel: bool, partial: bool) -> None:
    """Refuses what `estimate` cannot serve, and a judge that would be ignored without it."""
    if request.missing != "estimate":
        for loc in columns:
            if is_proxy(loc):
                raise InputError(loc, '`proxy` helps where rows lack the truth. Set `missing` to "estimate".')
        return
    subject = '`missing` "estimate"'
    if partial:
        message = f"Summaries cannot hold {subject}, which needs all the rows at once. Score the rows."
        raise InputError(("missing",), message, "not_in_summaries")
    if is_multilabel:
        message = f"{subject} does not serve the task multilabel. Score each label as a binary task."
        raise InputError(("missing",), message)
    if request.interval_method == "standard":
        message = f'No "standard" interval holds with {subject}. Leave `interval_method` out.'
        raise InputError(("interval_method",), message)
    for name, reason in _CANNOT_BE_ESTIMATED.items():
        if (name,) in columns or (name == "extras" and getattr(request, name, None)):
            raise InputError((name,), f"`{name}` cannot go with {subject}: {reason}.")


def is_proxy(loc: Loc) -> bool:
    return loc[-1] == "proxy" and loc[0] not in ("groups", "features")


def fill_truth(columns: Columns, field: str) -> list[Notice]:
    """Adds the column LABELLED, and fills the gaps in the truth so that it can be encoded as any other."""
    has = {loc: ~missing_rows(columns[loc]) for loc in columns if decides_a_row(loc) and loc[-1] == field}
    labelled = columns[LABELLED] = reduce(np.logical_and, has.values())
    if not labelled.any():
        message = f"No row has `{field}`{' for every model' * (len(has) > 1)}. Label some, drawn at random."
        raise InputError(next(iter(has)), message, "no_labels")
    for loc, known in has.items():
        if isinstance(column := columns[loc], Labels):
            given = np.flatnonzero(known)
            rows = np.bincount(column.codes[given])
            filler = max(np.flatnonzero(rows).tolist(), key=lambda code: (rows[code], column.names[code]))
            columns[loc] = filled = replace(column, codes=np.full_like(column.codes, filler))
            filled.codes[given] = column.codes[given]
        elif isinstance(column, np.ndarray):
            columns[loc] = column == 1
    unpaired = np.count_nonzero(reduce(np.logical_or, has.values()) != labelled)
    message = f"{unpaired:,} of the rows have `{field}` for some models only, and count as unlabelled."
    return [{"code": "labels_unpaired", "message": message}] if unpaired else []


def _judged(column: Labels, classes: Mapping[str, int]) -> Array:
    """Each row's class according to a judge, or -1 where its answer names none."""
    alike = {normal_form(name): index for name, index in classes.items()}
    found = [-1 if x is None else classes.get(x, alike.get(normal_form(x), -1)) for x in column.names]
    return column.lookup(found).astype(np.min_scalar_type(-2 * len(classes) - 2))


def with_design(
    by_place: Mapping[Loc, Rows], columns: Columns, classes: Mapping[str, int], is_graded: bool
) -> list[Rows]:
    """Gives the models' rows their profiles, and each unlabelled row a guess at its label."""
    proxies = {
        loc[:-1]: _judged(x, classes) for loc, x in columns.items() if is_proxy(loc) and isinstance(x, Labels)
    }
    models = [replace(rows, proxy=proxies.get(loc, proxies.get(()))) for loc, rows in by_place.items()]
    first, labelled = models[0], columns.numbers(*LABELLED)
    assert labelled is not None
    judges = list(proxies.values())
    predictions = [] if is_graded else [rows.predicted for rows in models if rows.has_predictions]
    given = np.zeros(len(first), np.uint8) if first.strata is None else first.strata
    cells = crosstab([given, *predictions, *judges], labelled, first.count)
    # The profiles are the cells that have rows.
    used, profile = cells.rows > 0, cells.codes
    if not used.all():
        profile = (used.cumsum() - 1).astype(profile.dtype).take(profile)
    given, *values = (each[used] for each in cells.values)
    predictions, judges = values[: len(predictions)], values[len(predictions) :]
    # With many classes, the most telling thing about a judge's label is whether it agrees with the model.
    agreement = [np.where(judge < 0, 2, judge == own) for judge in judges for own in predictions]
    factors = [*agreement, *predictions, *(judge + 1 for judge in judges)]
    design = Design(given, factors, bool(judges), is_graded).strata(cells.rows[used], cells.labels[used])[1]
    known = np.flatnonzero(labelled)

    def with_guesses(rows: Rows) -> Rows:
        """The guess is the judge's label, or else the first model's prediction, or else the first class."""
        rows = replace(rows, strata=profile, labelled=labelled, design=design)
        guesses = np.zeros_like(rows.unknown)
        if not is_graded:
            np.copyto(guesses, first.answers, "unsafe", first.answers < max(first.classes, 2))
        if rows.proxy is not None:
            np.copyto(guesses, rows.proxy, "unsafe", rows.proxy >= 0)
        guesses[known] = rows.unknown[known]
        return rows.with_unknown(guesses)

    models = [with_guesses(rows) for rows in models]
    may_be_blind = not judges and not cells.labels[used].all()
    if may_be_blind and (strata := TwoPhase(weighted_by_strata(models[:1])[0])).is_blind:
        message = (
            f"For {strata.guessed:,} of the rows, no row with the same prediction and `strata` is labelled. "
            "Nothing tells how the model does there. Label some of them, drawn at random, or leave them out."
        )
        raise InputError(("missing",), message, "no_labels")
    return models


def depends_on(column: Column, labelled: Array, count: Array | None, strata: Array | None = None) -> bool:
    """Whether the labelled proportion differs clearly by a column of labels or scores, within the strata."""
    if isinstance(column, Labels):
        codes = column.codes
    elif not isinstance(column, np.ndarray):
        return False
    elif column.ndim > 1:
        codes = column.argmax(1)
    else:
        # Halving keeps the difference of the most extreme scores finite.
        low, high = column.min() / 2, column.max() / 2
        codes = ((column / 2 - low) / (high - low or 1) * _SCORE_BANDS).astype(np.uint8)
    strata = np.zeros(len(codes), np.uint8) if strata is None else strata
    cells = crosstab([strata, codes], labelled, count)
    return rates_differ(cells.values[0], np.arange(len(cells.rows)), cells.rows, cells.labels)


def about_selection(rows: Rows, groups: Mapping[str, Labels], pooled: Array | None = None) -> list[Notice]:
    """Warns of what went with the labelling but is no part of the strata.

    A monitor estimates each period by itself, so late labels do no harm. It names the rows that are `pooled`
    into its reference, and only among those does the period count.
    """
    labelled, strata, found = rows.labelled, rows.strata, []
    assert labelled is not None and strata is not None
    suspects: dict[str, Column] = {quote(by): column for by, column in groups.items()}
    if rows.scores is not None and rows.scores.ndim == 1:
        suspects["the score"] = rows.scores
    if pooled is not None:
        count = None if rows.count is None else rows.count[pooled]
        if len(pooled) and depends_on(groups[TIME].take(pooled), labelled[pooled], count, strata[pooled]):
            found.append("the period, among those of the reference")
        strata = crosstab([strata, groups[TIME].codes], labelled, None).codes
    found += [name for name, each in suspects.items() if depends_on(each, labelled, rows.count, strata)]
    message = (
        f"The proportion of rows that have a label differs by {' and '.join(found)}. So the overall figures "
        "lean towards the rows that were labelled most. To correct that, give the column that decided "
        "which rows were labelled as `strata`."
    )
    return [{"code": NOT_RANDOM, "message": message}] if found else []


def about_dropping(columns: Columns) -> list[Notice]:
    """Warns where dropping the rows that lack the truth favours some predictions."""
    if ("y_true",) not in columns:
        return []
    labelled, count = ~missing_rows(columns["y_true",]), columns.numbers("count")
    for loc, column in columns.items() if not labelled.all() else ():
        if decides_a_row(loc) and loc[-1] in ("y_pred", "y_score"):
            (has,) = (~missing_rows(column)).nonzero()
            if len(has) and depends_on(
                take(column, has), labelled[has], None if count is None else count[has]
            ):
                message = (
                    f"{ONLY_LABELLED}, and which rows have a label depends on the prediction. "
                    'For figures on all rows, set `missing` to "estimate".'
                )
                return [{"code": "only_labelled_rows", "message": message}]
    return []
