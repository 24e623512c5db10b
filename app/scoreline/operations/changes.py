"""What changed between an old model and a new one: the rows that flipped, and the slices that got worse."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.diagnosis.candidates import rows_in
from scoreline.core.diagnosis.search import Finding
from scoreline.core.inference.estimates import Estimand, estimate, estimators
from scoreline.core.metrics import CATALOG, Metric
from scoreline.core.rows import Rows
from scoreline.data.dataset import Dataset
from scoreline.operations.search import (
    FoundSlice,
    SearchRequest,
    SliceSpace,
    beyond_chance,
    ids_of,
    in_words,
    input_rows,
)
from scoreline.render import words
from scoreline.schemas.reports import Described
from scoreline.tasks.reporting import prevalence_of
from scoreline.tasks.task import AnyTask

# The regressions that get a sentence, and the broken rows that a sentence names.
_TOLD, _NAMED = 2, 5


class Flips(Described):
    fixed: int
    """The rows, after `count`, that only the new model gets right. Only labelled rows count."""
    broken: int
    """Those that only the old model gets right."""
    examples: list[str] | list[int]
    """Up to `limit` broken rows: their ids or, without `id`, their positions in the input from 0."""


class Regression(FoundSlice):
    incumbent: float
    """The old model's value on the slice. `value` is the new model's."""


class Changes(Described):
    flips: Flips | None
    """Null without an old model, or if a model has no predictions."""
    regressions: list[Regression]
    """The slices in which the new model is worse than the old beyond chance, the strongest evidence first."""
    slices_tried: int
    """How many slices had a row that flipped, each counted once for each metric."""


def is_paired(metric: Metric, request: SearchRequest) -> bool:
    """Whether the two models' difference in it is that between the rows fixed and the rows broken."""
    return metric.paired and metric.direction != "neutral" and bool(metric.split_at(prevalence_of(request)))


def searched_metrics(names: Iterable[str], request: SearchRequest) -> list[Metric]:
    return [CATALOG[name] for name in dict.fromkeys(names) if is_paired(CATALOG[name], request)]


def rows_of(found: Finding, space: SliceSpace) -> Array:
    return np.flatnonzero(rows_in(found.where, [column.codes for column in space.columns]))


def find_changes(
    task: AnyTask,
    dataset: Dataset,
    request: SearchRequest,
    space: SliceSpace,
    models: Sequence[Rows],
    asked: Iterable[str],
    searches: int = 1,
) -> Changes:
    """`models` are the new one and the old. The `asked` metrics are searched beside the task's usual ones."""
    if len(models) < 2 or not all(rows.has_predictions for rows in models):
        return {"flips": None, "regressions": [], "slices_tried": 0}
    # A row that is handed off to a person is no mistake.
    handed_off = " A row that is handed off counts as right." * any(
        rows.proposed is not None for rows in models
    )
    models = [
        replace(rows, predicted=np.where(rows.answers != rows.predicted, rows.truth, rows.predicted))
        for rows in models
    ]
    known = True if models[0].labelled is None else models[0].labelled
    new, old = ((rows.truth == rows.predicted) & known for rows in models)
    fixed, broken, count = np.flatnonzero(new & ~old), np.flatnonzero(old & ~new), models[0].repeats
    ids = ids_of(dataset, broken)
    # Sorting the ids keeps the examples the same in any order of the rows.
    examples = input_rows(dataset, broken[: request.limit]).tolist() if ids is None else sorted(set(ids))
    metrics = searched_metrics([*task.diagnosed_metrics, *asked], request)
    search = space.search(models, metrics, request.confidence_level, searches)
    regressions: list[Regression] = []
    for found in search.proven(request.limit) if search else ():
        estimand, members = (
            Estimand(found.metric, dataset.options, request.confidence_level),
            rows_of(found, space),
        )
        both = estimators(estimand, [rows.take(members) for rows in models])
        low, high, _ = estimate(both).interval or (-1.0, 1.0, "")
        value, before = (model.value or 0.0 for model in both)
        row = space.describe(found, value, low, high)
        row["message"] = (
            f"Where {in_words(row['where'])} ({words.counted(row['n'], 'row')}), {words.term(row['metric'])} "
            f"went from {words.percent(before)} to {words.percent(value)}. That is unlikely to be chance "
            f"({beyond_chance(row, search.tests if search else 0)}).{handed_off}"
        )
        regressions.append({**row, "incumbent": before})
    return {
        "flips": {
            "fixed": int(count[fixed].sum()),
            "broken": int(count[broken].sum()),
            "examples": examples[: request.limit],
        },
        "regressions": regressions,
        "slices_tried": search.tried if search else 0,
    }


def about_changes(changes: Changes, new: str, old: str, labelled: int | None) -> list[str]:
    """Where the new model got worse, and then how many rows it fixed and broke."""
    if (flips := changes["flips"]) is None:
        return []
    sentences = [each["message"] for each in changes["regressions"][:_TOLD]]
    if sentences:
        sentences[0] = f"{words.capitalized(new)} is worse than {old} in some slices. {sentences[0]}"
    elif changes["slices_tried"]:
        sentences.append(f"There is no slice in which {new} is clearly worse than {old}.")
    names = [
        words.quoted(each) if isinstance(each, str) else f"row {each}" for each in flips["examples"][:_NAMED]
    ]
    examples = f", such as {words.listed(names, _NAMED)}" if names else ""
    noun = "row" if labelled is None else "labelled row"
    counts = f"fixes {words.counted(flips['fixed'], noun)} and breaks {flips['broken']:,}"
    return [*sentences, f"Compared with {old}, {new} {counts}{examples}."]
