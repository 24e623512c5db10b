"""Rows that lack the truth: how they are kept for `missing: "estimate"`, and what a reader must know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice

import numpy as np

from scoreline.core.arrays import Array, sum_by
from scoreline.core.inference.two_phase import TwoPhase
from scoreline.core.rows import Rows, weighted_by_strata
from scoreline.core.selection import divide
from scoreline.core.strata import Design, count_labels, crosstab
from scoreline.data.columns import TRUTH, Column, Columns, Labels, decides_a_row, missing_rows, take
from scoreline.data.dataset import Dataset, in_slice_order, ordered_codes
from scoreline.data.spellings import normal_form
from scoreline.errors import InputError, Loc, listing, quote
from scoreline.schemas.reports import Notice
from scoreline.schemas.requests import Truth
from scoreline.schemas.times import TIME

LABELLED: Loc = ("labelled",)
ONLY_LABELLED = "These figures describe only the labelled rows"
_SCORE_BANDS = 10
# Of a matrix of scores, only this many columns are searched: those that go most with having a label.
_SEARCHED_CLASSES = 5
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
    by_place: Mapping[Loc, Rows], columns: Columns, classes: Mapping[str, int], groups: Mapping[str, Labels]
) -> list[Rows]:
    """Gives the models' rows their profiles, and each unlabelled row a guess at its label."""
    proxies = {
        loc[:-1]: _judged(x, classes) for loc, x in columns.items() if is_proxy(loc) and isinstance(x, Labels)
    }
    models = [replace(rows, proxy=proxies.get(loc, proxies.get(()))) for loc, rows in by_place.items()]
    first, labelled, is_graded = models[0], columns.numbers(*LABELLED), TRUTH not in columns
    assert labelled is not None
    known = np.flatnonzero(labelled)
    predictions = [] if is_graded else [rows.predicted for rows in models if rows.has_predictions]

    def profiles(given: Array, by_group: Sequence[Array], bands: Sequence[Array]) -> tuple[Array, Design]:
        cells = crosstab([given, *predictions, *proxies.values(), *by_group, *bands], known, first.count)
        # The profiles are the cells that have rows.
        used, profile = cells.rows > 0, cells.codes
        if not used.all():
            profile = (used.cumsum() - 1).astype(profile.dtype).take(profile)
        values = (each[used] for each in cells.values)
        given = next(values)
        answers, judges, by_group = ([*islice(values, len(x))] for x in (predictions, proxies, by_group))
        # With many classes, the most telling thing about a judge's label is whether it agrees with the model.
        agreement = [np.where(judge < 0, 2, judge == own) for judge in judges for own in answers]
        factors = [*agreement, *answers, *(judge + 1 for judge in judges), *by_group]
        design = Design(given, factors, [*values], bool(judges), is_graded)
        return profile, design.strata(cells.rows[used], cells.labels[used])[1]

    given = columns.labels("strata")
    profile, design = profiles(
        np.zeros(len(first), np.uint8) if given is None else ordered_codes(given), [], []
    )
    suspects = [x for rows in models for x in _scores(rows, profile, labelled).values()]
    suspects += [ordered_codes(column, by == TIME and (TIME,) in columns) for by, column in groups.items()]
    if suspects:
        required = design.required.astype(np.min_scalar_type(design.required.max()))
        # Most batches have one required stratum, which needs no lookup for each row.
        required = required.take(profile) if required.any() else np.zeros_like(profile)
        profile, design = profiles(*divide(required, suspects, labelled, first.count))

    def with_guesses(rows: Rows) -> Rows:
        """The guess is the judge's label, or else the first model's prediction, or else the first class."""
        rows = replace(rows, strata=profile, labelled=labelled, design=design)
        guesses = np.zeros_like(rows.unknown) if is_graded else first.answers.astype(rows.unknown.dtype)
        if first.target_type == "multiclass":
            guesses[guesses == first.classes] = 0
        if rows.proxy is not None:
            by_judge, unparsed = rows.proxy.astype(guesses.dtype), rows.proxy < 0
            by_judge[unparsed] = guesses[unparsed]
            guesses = by_judge
        guesses[known] = rows.unknown[known]
        return rows.with_unknown(guesses)

    return [with_guesses(rows) for rows in models]


def _scores(rows: Rows, profile: Array, labelled: Array) -> dict[str, Array]:
    """The numbers by which rows may have been picked for labelling, by what a message calls them."""
    found = {
        "the confidence" if rows.classes > 1 else "the score": rows.cut_scores,
        "`row_cost`": rows.row_cost,
    }
    if rows.scores is not None and rows.scores.ndim > 1:
        rates = sum_by(profile, rows.repeats * labelled, 0) / sum_by(profile, rows.count, 0)
        leaning = np.einsum("i,ij->j", rows.repeats * (labelled - rates.take(profile)), rows.scores)
        for index in np.sort(np.abs(leaning).argsort()[-_SEARCHED_CLASSES:]):
            found[f"the score in column {index + 1}"] = rows.scores[:, index]
    return {name: values for name, values in found.items() if values is not None}


def refuse_blind(dataset: Dataset) -> None:
    """Refuses an estimate that would be a guess, and describes the largest stratum that has no label."""
    rows = dataset.models[0].rows
    design, profile, labelled = rows.design, rows.strata, rows.labelled
    assert design and profile is not None and labelled is not None
    if design.has_judge:
        return
    labels = count_labels(profile, np.flatnonzero(labelled), rows.count, len(design.required))
    if labels.all() or not (found := TwoPhase(weighted_by_strata([rows])[0])).is_blind:
        return
    sizes = sum_by(profile, rows.count, 0)
    strata = design.strata(sizes, labels)[0]
    largest = (sum_by(strata, sizes, 0) * (sum_by(strata, labels, 0) == 0)).argmax()
    where = " and ".join(_what_sets_apart(np.flatnonzero(strata.take(profile) == largest), dataset))
    message = (
        f"For {found.guessed:,} of the rows, no row like them is labelled, such as those where {where}. "
        "Nothing tells how the model does there. Label some of them, drawn at random, or leave them out."
    )
    raise InputError(("missing",), message, "no_labels")


def about_unlabelled_groups(rows: Rows, groups: Mapping[str, Labels]) -> list[Notice]:
    """Names the groups for which the overall figures must rely on the labels of other groups."""
    assert rows.design and rows.strata is not None and rows.labelled is not None
    found = []
    for by, column in groups.items():
        required = rows.design.required.take(rows.strata)
        cells = crosstab([required, column.codes], np.flatnonzero(rows.labelled), rows.count)
        if (empty := cells.passed_over()).any():
            values = in_slice_order(column.take(np.flatnonzero(empty.take(cells.codes))).present)
            found.append(f"{quote(by)} is {listing(values, 3)}")
    message = (
        f"Many rows where {' or '.join(found)} have no labelled row like them in their own group. "
        "The overall figures take them to be like the rows of the other groups."
    )
    return [{"code": "unlabelled_groups", "message": message}] if found else []


def _what_sets_apart(index: Array, dataset: Dataset) -> Iterator[str]:
    named = {"`strata`": dataset.columns.labels("strata")} | {
        quote(by): x for by, x in dataset.groups.items()
    }
    for name, column in named.items():
        if column is not None and len(own := column.take(index).present) < len(column.present):
            yield f"{name} is {'one of ' * (len(own) > 1)}{listing(in_slice_order(own), 3)}"
    for number, rows in enumerate((model.rows for model in dataset.models), 1):
        assert rows.strata is not None and rows.labelled is not None
        whose, answers = f" of model {number}" * (len(dataset.models) > 1), np.unique(rows.predicted[index])
        if TRUTH in dataset.columns and rows.has_predictions and len(answers) == 1:
            yield f"the prediction{whose} is {quote([*dataset.labels, None][int(answers[0])])}"
        for name, values in _scores(rows, rows.strata, rows.labelled).items():
            low, high, known = values[index].min(), values[index].max(), values[rows.labelled]
            if not ((low <= known) & (known <= high)).any():
                yield f"{name}{whose} is from {low:g} to {high:g}"


def _depends_on(column: Column, labelled: Array, count: Array | None) -> bool:
    """Whether the labelled proportion differs clearly by a column of labels or scores."""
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
    return crosstab([np.zeros(len(codes), np.uint8), codes], np.flatnonzero(labelled), count).rates_differ()


def about_dropping(columns: Columns) -> list[Notice]:
    """Warns where dropping the rows that lack the truth favours some predictions."""
    if ("y_true",) not in columns:
        return []
    labelled, count = ~missing_rows(columns["y_true",]), columns.numbers("count")
    for loc, column in columns.items() if not labelled.all() else ():
        if decides_a_row(loc) and loc[-1] in ("y_pred", "y_score"):
            (has,) = (~missing_rows(column)).nonzero()
            if len(has) and _depends_on(
                take(column, has), labelled[has], None if count is None else count[has]
            ):
                message = (
                    f"{ONLY_LABELLED}, and which rows have a label depends on the prediction. "
                    'For figures on all rows, set `missing` to "estimate".'
                )
                return [{"code": "only_labelled_rows", "message": message}]
    return []
