"""Where does this model fail, and is that more than chance?"""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from scoreline.core.accumulators import canonical
from scoreline.core.arrays import Array, rank_values
from scoreline.core.diagnosis import Finding
from scoreline.core.diagnosis.candidates import BINS, Axis, count_candidates
from scoreline.core.diagnosis.proportions import gap_p_value
from scoreline.core.inference.estimates import Estimand, Gap
from scoreline.core.inference.padded import Padded
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import CATALOG, Metric
from scoreline.data.columns import Column, Columns, Labels, names_in
from scoreline.data.dataset import Dataset
from scoreline.data.missing import Missing
from scoreline.data.spellings import merge_spellings
from scoreline.errors import InputError
from scoreline.operations.decisions import choose, extremes, measure_each, usable
from scoreline.operations.diagnose.answer import (
    DiagnoseRequest,
    Diagnosis,
    GroupGap,
    WeakSlice,
    about_gap,
    about_weakness,
    document,
    schemas_for,
)
from scoreline.operations.diagnose.mistakes import all_mistakes, list_confusions, list_mistakes
from scoreline.operations.operation import Operation
from scoreline.operations.search import SearchRequest, SliceSpace, axis_of, is_output
from scoreline.schemas.columns import Kind
from scoreline.schemas.reports import Fall
from scoreline.schemas.times import TIME
from scoreline.settings import Limits
from scoreline.tasks.loading import load_dataset
from scoreline.tasks.periods import Periods, is_during, period_names
from scoreline.tasks.reporting import check_report_size, report_on
from scoreline.tasks.task import AnyTask

# Words in a column's name that mark an id, the truth or a model's output, and those that only may.
_NEVER = re.compile(
    r"^[yp] |\b(u?u?id|idx|index|hash|unnamed|pred(s|icted|ictions?)?|prob(as?|s|ability)?|logits?|confidence"
    r"|truth|(in)?correct)\b"
)
_PERHAPS = re.compile(r"\b(scores?|label|class|risk|acc|pass(ed)?|fail\w*|success|error|wrong|grad\w+)\b")
# A column of text with more values, or with longer ones, holds ids or free text.
_MOST_VALUES, _LONGEST_VALUE, _ROWS_PER_VALUE = 250, 50, 5
# Each further column makes every fault harder to prove. This allows about ten features.
_MOST_CANDIDATES = 150_000
# The proportion of the variation in the truth or the predictions that a column must explain to be taken for
# an output: if it looks like one, and whatever it looks like.
_RELATED, _COPIED = 0.1, 0.9


def diagnose(task: AnyTask, dataset: Dataset, request: DiagnoseRequest, limits: Limits) -> Diagnosis:
    model = dataset.models[0]
    if not model.rows.has_predictions:
        message = "A diagnosis needs predictions, and some scores are outside 0 to 1. Give `threshold`."
        raise InputError(("threshold",), message, "missing")
    metrics = _metrics(task, dataset, request)
    more = [*usable(task.gap_metrics, dataset), *["cost"] * dataset.options.has_costs]
    compared = [CATALOG[name] for name in dict.fromkeys([*(metric.name for metric in metrics), *more])]
    check_report_size(request, dataset, limits)
    labelled = dataset.only_labelled()
    space, level = SliceSpace(dataset), request.confidence_level
    if dataset.source.others and getattr(request, "group_by", None) is None and request.features is None:
        space.axes += _suitable_columns(dataset, request)
    directed = [metric for metric in metrics if metric.has_failures]
    search = space.search([model.rows], directed, level)
    report = report_on(task, request, dataset, model)
    falls, periods = report.get("falls", []), period_names(report, request)
    proven, suspect, tried = [], None, 0
    if search:
        # The periods of a lasting fall are not weak slices, and must not crowd those out.
        found = search.proven(request.limit + (len(periods) if falls else 0))
        proven = [each for each in found if not _is_part_of_a_fall(each, space, falls)][: request.limit]
        suspect, tried = None if proven or falls else search.most_suspect(), search.tried

    def weak_slice(found: Finding) -> WeakSlice:
        row: WeakSlice = {**space.describe(found), "rest": found.reference}
        return row | {"message": about_weakness(row, tried, bool(proven), periods)}

    report["warnings"] += space.warnings
    return {
        "weak_slices": [weak_slice(each) for each in proven],
        "most_suspect": suspect and weak_slice(suspect),
        "columns_searched": [axis.name for axis in space.axes] if directed else [],
        "slices_tried": tried,
        "gaps": [gap for by in dataset.groups for gap in _gaps(dataset, by, compared, level, periods)],
        "confusions": list_confusions(labelled, request.limit),
        "mistakes": list_mistakes(labelled, request.limit),
        "report": report,
    }


def _metrics(task: AnyTask, dataset: Dataset, request: DiagnoseRequest) -> list[Metric]:
    rows = dataset.models[0].rows
    allowed = [each for each in task.metrics if each.split or each.name == "cost"]
    usual = task.diagnosed_metrics if rows.proposed is None else ["selective_accuracy"]
    role, metrics = f"a {task.name} metric that is a proportion of rows", []
    for index, name in enumerate(request.metrics or usual):
        metric = choose(name, allowed, ("metrics", index), role)
        if metric.needs != "matrix" and rows.scores is None:
            raise InputError(("metrics", index), f"`{name}` needs `y_score`.", "missing")
        metrics.append(metric)
    return metrics


def _is_part_of_a_fall(found: Finding, space: SliceSpace, falls: list[Fall]) -> bool:
    period = next((each.get("value") for each in space.conditions(found.where) if each["by"] == TIME), None)
    own = (each for each in falls if each["metric"] == found.metric.name)
    return isinstance(period, str) and any(is_during(period, each["since"], each["until"]) for each in own)


def _gaps(
    dataset: Dataset, by: str, metrics: list[Metric], level: float, periods: Periods
) -> Iterator[GroupGap]:
    slices = dict(dataset.slices(by))
    rows, _ = dataset.models[0].rows.for_slices(slices.values())
    groups = [canonical(rows.take(index)) for index in slices.values()]
    measured = measure_each(metrics, [Sample.of(each, dataset.options) for each in groups], None)
    for line, metric in enumerate(metrics):
        estimand = Estimand(metric, dataset.options, level)
        padded = Padded(*(field[..., line, :] for field in measured))
        gap = Gap(estimand, padded)
        if gap.interval is None:
            continue
        lowest, highest = extremes(slices, padded)
        p_value = gap_p_value(gap, estimand, groups)
        row: GroupGap = {
            "by": by,
            "metric": metric.name,
            "lowest": lowest,
            "highest": highest,
            "difference": highest["value"] - lowest["value"],
            # The interval claims no gap that the test does not.
            "ci_low": gap.interval.low if p_value <= 1 - level else 0.0,
            "ci_high": gap.interval.high,
            "ratio": lowest["value"] / highest["value"] if highest["value"] else None,
            "p_value": p_value,
            "message": "",
        }
        yield row | {"message": about_gap(row, level, periods)}


def _suitable_columns(dataset: Dataset, request: SearchRequest) -> list[Axis]:
    """The other columns of a table that are worth searching, for a diagnosis that names none."""
    chosen: list[Axis] = []
    used = {name.casefold() for name in dataset.source.column_names}
    for name in dataset.source.others[0].cells:
        plain = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
        if name.casefold() in used or name in dataset.groups or _NEVER.search(plain):
            continue
        if (column := _read(dataset, request, name)) is None:
            continue
        each = axis_of(name, column, dataset)
        fits = count_candidates([*chosen, each]) <= _MOST_CANDIDATES
        if fits and each.spans and not _tells_the_answer(dataset, column, each.codes, plain):
            chosen.append(each)
    return chosen


def _read(dataset: Dataset, request: SearchRequest, name: str) -> Column | None:
    """The column as a group or as a feature, or None if it holds ids, free text or anything else."""
    from scoreline.readers.cells import read_other

    def read(kind: Kind) -> Column | None:
        missing = Missing(True, request.missing_values or ())
        column = read_other(dataset.source.others, name, kind, missing)
        if column is None or dataset.input_rows is None:
            return column
        return column.take(dataset.input_rows)

    if isinstance(numbers := read("numbers"), np.ndarray) and (size := len(np.unique(numbers))) > BINS:
        return None if size == len(numbers) and not (numbers % 1).any() else numbers
    if (column := read("group")) is None:
        return None
    values, rows = names_in(column), int(dataset.models[0].rows.repeats.sum())
    longest = max(map(len, values), default=0)
    if len(values) > min(_MOST_VALUES, rows / _ROWS_PER_VALUE) or longest > _LONGEST_VALUE:
        return None
    merged = Columns({("groups", name): column})
    # The caller did not name this column, so values that may be different versions simply stay apart.
    with suppress(InputError):
        merge_spellings(merged, request, set(), set(), partial=False)
    return merged["groups", name]


def _tells_the_answer(dataset: Dataset, column: Column, codes: Array, name: str) -> bool:
    """Whether it is the truth in another form, or the output of this model or of one that was not named."""
    rows = dataset.models[0].rows
    if isinstance(column, Labels):
        looks_like = set(names_in(column)) <= set(dataset.labels)
    else:
        looks_like = bool(np.nanmin(np.asarray(column)) >= 0 and np.nanmax(np.asarray(column)) <= 1)
    related = max(_explained(codes, rows.truth), _explained(codes, rows.predicted))
    # Where the truth never varies, a column that explains the predictions is the very fault to be found.
    copied = related >= _COPIED and (rows.truth != rows.truth[0]).any()
    suspect = related >= _RELATED and (looks_like or _PERHAPS.search(name))
    return bool(copied or suspect or is_output(column, dataset))


def _explained(codes: Array, labels: Array) -> float:
    """Goodman and Kruskal's tau: the proportion of the labels' variation that the codes explain."""
    cells, _ = rank_values(labels.astype(np.intp) * (int(codes.max()) + 1) + codes)
    within = np.mean(np.bincount(cells)[cells] / np.bincount(codes)[codes])
    overall = np.square(np.bincount(labels) / len(labels)).sum()
    return float((within - overall) / (1 - overall)) if overall < 1 else 0.0


DIAGNOSE = Operation(
    "diagnose",
    "Find where a model fails",
    "reports",
    schemas_for,
    load_dataset,
    diagnose,
    example=lambda task: task.example.rows | {"limit": 5},
    document=document,
    export=all_mistakes,
)
