"""Answers: the parts of reports, and then errors, probes, the catalog and a file's columns.

They are typed dictionaries: mypy checks them, and answering builds no model per curve point.
"""

from collections.abc import Iterable, Sequence
from typing import NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import ReadOnly, TypedDict

# Rows are whole numbers; weights are not.
Amount = int | float


@with_config(ConfigDict(use_attribute_docstrings=True))
class Described(TypedDict):
    """A part of an answer. The docstring below each field describes that field in the API reference."""


class Notice(Described):
    code: str
    """What the warning is about. New codes may appear."""
    message: str
    """The same for a reader."""
    metrics: NotRequired[list[str]]
    """The metrics it concerns, where it is about some."""


def without_repeats(warnings: Iterable[Notice]) -> list[Notice]:
    return list({each["message"]: each for each in warnings}.values())


class Range(Described):
    ci_low: float
    """The lower end."""
    ci_high: float
    """The upper end."""


class Interval(Range):
    method: str
    """`padded` or `padded_bootstrap`; or the "standard" `wilson`, `delong` or `bootstrap`."""


class Measures(Described):
    metrics: dict[str, float | None]
    """Every metric of the task by name; null where undefined. `GET /v1/catalog` describes them."""
    undefined: dict[str, str]
    """For each null metric, a code that says why."""
    intervals: dict[str, Interval]
    """Confidence intervals of the metrics that have one."""


class Warned(Described):
    warnings: list[Notice]
    """What to know before trusting these numbers."""


class BinaryMatrix(Described):
    labels: list[str | None]
    """The negative label, null if unknown, then the positive one."""
    matrix: list[list[Amount]]
    """[[tn, fp], [fn, tp]]: actual by predicted."""
    tn: Amount
    """Negatives predicted negative."""
    fp: Amount
    """Negatives predicted positive."""
    fn: Amount
    """Positives predicted negative."""
    tp: Amount
    """Positives predicted positive."""


class Baseline(Described):
    label: str | None
    """The most common class."""
    p_value: float
    """One-sided McNemar test of the model against always answering with it."""


class CurvePoint(Described):
    threshold: float | None
    """Scores from here up are positive. Null in the first point, which flags nothing."""
    tp: Amount
    """True positives."""
    fp: Amount
    """False positives."""
    tn: Amount
    """True negatives."""
    fn: Amount
    """False negatives."""
    tpr: float | None
    """Recall."""
    fpr: float | None
    """False positive rate."""
    precision: float | None
    """Null where nothing is flagged."""


class CalibrationBin(Described):
    low: float
    """The lower edge, which only the first bin includes."""
    high: float
    """The upper edge, included."""
    n: int
    """Rows in the bin."""
    mean_score: float | None
    """Their mean score; null in an empty bin."""
    positive_rate: float | None
    """The proportion that is positive (multiclass: whose top class is right); null in an empty bin."""
    ci_low: float | None
    """The lower end of that proportion's padded interval; null where there is none."""
    ci_high: float | None
    """The upper end."""


class Result(Measures, Warned):
    n: int
    """Rows, after `count`. Rows of weight 0 are absent."""
    labelled: int | None
    """How many of them have the truth, with `missing` "estimate"; otherwise null."""
    clusters: int | None
    """How many values of `cluster_id` those rows have; null without it."""


class SliceKey(Described):
    by: str
    """The name of the group column."""
    value: str | None
    """The value that this slice's rows have in it."""
    dropped: int | None
    """The rows with that value that `missing` left out; null if an older summary did not count them."""


class ClassResult(Measures, Warned):
    label: str
    """The class, scored here against all others with the binary metrics."""
    support: Amount
    """Its actual rows, or their weight."""
    confusion_matrix: BinaryMatrix | None
    """The rest ("0") against this class ("1"). Null for raw scores with no threshold."""
    curve: list[CurvePoint]
    """Its ROC and precision-recall curve."""


class Judge(Described):
    metrics: dict[str, float | None]
    """The metrics of the matrix if the judge's labels were the truth. They are not corrected."""
    agreement: float | None
    """The estimated proportion of the judge's labels that are true."""
    unparsed: int
    """The rows on which the judge's answer is no label. Neither figure above includes them."""


class MoreLabels(Described):
    metric: str
    """The report's first metric."""
    to_halve: int | None
    """About how many more labels, chosen as these were, would halve its interval; null if none would."""


class Change(Described):
    metric: str
    """The metric that got worse."""
    since: str
    """The period in which that most likely began."""
    until: str | None
    """The period from which it is most likely back to normal; null if it has not recovered."""
    before: float | None
    """The metric over the periods before the change; null if there are none."""
    after: float
    """The metric from `since` on, up to `until`."""


class Fall(Change):
    p_adjusted: float
    """The test of the best split into before and after, corrected for every split and metric tried."""
    message: str
    """The same for a reader."""


class ReportDetails(Described):
    falls: NotRequired[list[Fall]]
    """With `time`: the metrics that got worse and stayed so for at least two periods."""
    confidence_level: float
    """The coverage of the intervals."""
    columns: list[str]
    """For a file, the columns that were used; otherwise empty."""
    dropped: int
    """The rows that `missing` left out."""
    judge: Judge | None
    """What `proxy` says on its own; null without it."""
    more_labels: MoreLabels | None
    """What further labels would gain, with `missing` "estimate"; otherwise null."""


class Slice(Result, SliceKey):
    """What the slices of every task have."""


class Report(Result, ReportDetails):
    """What the reports of every task have."""

    slices: ReadOnly[Sequence[Slice]]


class PlainReport(Result, ReportDetails):
    slices: list[Slice]
    """A result for each value of each group column."""


class ErrorDetail(Described):
    loc: list[str | int]
    """The way to the cause, such as ["body", "y_score", 3]."""
    msg: str
    """What is wrong, and how to fix it."""
    type: str
    """A code for the kind of error."""


class Error(Described):
    detail: list[ErrorDetail]
    """The first few problems found."""


class Health(Described):
    status: str
    """`ok`, or `draining` from /readyz once the server has been told to stop."""
    version: str
    """The release of Scoreline."""


class UndefinedReason(Described):
    code: str
    """As it appears in a report's `undefined`."""
    meaning: str
    """When it applies."""


class CatalogEntry(Described):
    name: str
    """The metric's key in a report."""
    title: str
    """Its name for a reader."""
    description: str
    """What it tells."""
    formula: str
    """How it is computed."""
    tasks: list[str]
    """The tasks whose reports have it. Binary metrics also appear for each class."""
    needs: str
    """`matrix` (any request), `ranking` (scores) or `probabilities`."""
    direction: str
    """Which way is better: `higher`, `lower` or `neutral`."""
    min: float
    """Its lowest value."""
    max: float | None
    """Its highest value; null if there is none."""
    interval: str | None
    """The method of its interval in a default report; `bootstrap` if only that gives it one; else null."""
    undefined: list[UndefinedReason]
    """Why it can be null."""


class Catalog(Described):
    metrics: list[CatalogEntry]
    """Every metric."""


class FileColumn(Described):
    name: str
    """As in the header."""
    values: list[str]
    """Some distinct values from the start of the file, named as labels are."""


class FileColumns(Described):
    columns: list[FileColumn]
    """The named columns, in the file's order."""
