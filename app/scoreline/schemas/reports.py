"""Reports. They are typed dictionaries: mypy checks them, and answering builds no model per curve point."""

from typing import NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

# Rows are whole numbers; weights are not.
Amount = int | float


@with_config(ConfigDict(use_attribute_docstrings=True))
class Answer(TypedDict):
    pass


class Notice(Answer):
    code: str
    """What the warning is about. New codes may appear."""
    message: str
    """The same for a reader."""
    metrics: NotRequired[list[str]]
    """The metrics it concerns, where it is about some."""


class Range(Answer):
    ci_low: float
    """The lower end."""
    ci_high: float
    """The upper end."""


class Interval(Range):
    method: str
    """`padded` or `padded_bootstrap`; or the "standard" `wilson`, `delong` or `bootstrap`."""


class Measures(Answer):
    metrics: dict[str, float | None]
    """Every metric of the task by name; null where undefined. `GET /v1/catalog` describes them."""
    undefined: dict[str, str]
    """For each null metric, a code that says why."""
    intervals: dict[str, Interval]
    """Confidence intervals of the metrics that have one."""


class Warned(Answer):
    warnings: list[Notice]
    """What to know before trusting these numbers."""


class BinaryMatrix(Answer):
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


class MulticlassMatrix(Answer):
    labels: list[str]
    """The classes, in the order of the rows and columns."""
    matrix: list[list[Amount]]
    """Actual class by predicted class."""
    unassigned: list[Amount]
    """Per actual class, the rows with no usable prediction."""


class Baseline(Answer):
    label: str | None
    """The most common class."""
    p_value: float
    """One-sided McNemar test of the model against always answering with it."""


class MultilabelBaseline(Answer):
    labels: list[str]
    """The most common label set."""
    p_value: float
    """One-sided McNemar test of exact matches against always answering with it."""


class CurvePoint(Answer):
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


class CalibrationBin(Answer):
    low: float
    """The lower edge, which only the first bin includes."""
    high: float
    """The upper edge, included."""
    n: int
    """Rows in the bin."""
    mean_score: float | None
    """Their mean score; null in an empty bin."""
    positive_rate: float | None
    """The share that is positive (multiclass: whose top class is right); null in an empty bin."""
    ci_low: float | None
    """The lower end of that share's padded interval; null where there is none."""
    ci_high: float | None
    """The upper end."""


class Fitted(Range):
    value: float
    """The maximum-likelihood estimate."""
    method: str
    """Of the interval: `wald`, `sandwich` for uneven weights, or `clustered`."""


class CalibrationFit(Answer):
    slope: Fitted | None
    """Of the logistic regression of the truth on the score's logit. 1 is ideal."""
    intercept: Fitted | None
    """Of the same with the slope held at 1. 0 is ideal."""
    undefined: dict[str, str]
    """For each of the two that is null, a code that says why."""


class NetBenefit(Answer):
    threshold: float
    """The risk from which acting is worth it."""
    net_benefit: float
    """True positives less false positives times the threshold's odds, per row."""
    treat_all: float
    """The same for acting on every row. Acting on none gives 0."""


class AtPrevalence(Measures):
    prevalence: float
    """The share of positives that the classes were reweighted to."""


class Result(Measures, Warned):
    n: int
    """Rows, after `count`. Rows of weight 0 are absent."""
    clusters: int | None
    """How many values of `cluster_id` those rows have; null without it."""


class BinaryResult(Result):
    confusion_matrix: BinaryMatrix | None
    """Rows, or their weights, by actual and predicted label. Null for raw scores with no threshold."""
    baseline: Baseline | None
    """The test against guessing. Null where the matrix is."""
    at_prevalence: AtPrevalence | None
    """The matrix metrics at `target_prevalence`, if that was sent."""


class MulticlassResult(Result):
    confusion_matrix: MulticlassMatrix
    """Rows, or their weights, by actual and predicted class."""
    baseline: Baseline
    """The test against guessing."""


class MultilabelResult(Result):
    confusion_matrix: BinaryMatrix | None
    """The sum of the labels' matrices. Null for raw scores with no threshold."""
    baseline: MultilabelBaseline | None
    """The test against guessing. Null in a merged report, and where the matrix is."""


class SliceKey(Answer):
    by: str
    """The name of the group column."""
    value: str | None
    """The value that this slice's rows have in it."""


class BinarySlice(BinaryResult, SliceKey):
    pass


class MulticlassSlice(MulticlassResult, SliceKey):
    pass


class MultilabelSlice(MultilabelResult, SliceKey):
    pass


class ClassResult(Measures, Warned):
    label: str
    """The class, scored here against all others with the binary metrics."""
    support: Amount
    """Its actual rows, or their weight."""
    confusion_matrix: BinaryMatrix | None
    """The rest ("0") against this class ("1"). Null for raw scores with no threshold."""
    curve: list[CurvePoint]
    """Its ROC and precision-recall curve."""


class ReportDetails(Answer):
    confidence_level: float
    """The coverage of the intervals."""
    columns: list[str]
    """For a file, the columns that were used; otherwise empty."""
    dropped: int
    """The rows that `missing` left out."""


class BinaryReport(BinaryResult, ReportDetails):
    pos_label: str
    """The positive label."""
    threshold: float | None
    """Where the scores were cut. Null when the matrix comes from predictions or from several cuts."""
    shortest_threshold: float | None
    """The number with the fewest digits that cuts these rows as `threshold` does."""
    curve: list[CurvePoint]
    """The ROC and precision-recall curve, by falling threshold."""
    calibration: list[CalibrationBin]
    """Empty unless the scores are probabilities."""
    calibration_fit: CalibrationFit | None
    """Null unless `extras` asks for it."""
    decision_curve: list[NetBenefit]
    """At the thresholds 0.01 to 0.99. Empty unless `extras` asks for it and the scores are probabilities."""
    slices: list[BinarySlice]
    """A result for each value of each group column."""


class MulticlassReport(MulticlassResult, ReportDetails):
    classes: list[ClassResult]
    """Each class against the rest."""
    calibration: list[CalibrationBin]
    """Of each row's highest score. Empty unless the scores are probabilities."""
    slices: list[MulticlassSlice]
    """A result for each value of each group column."""


class MultilabelReport(MultilabelResult, ReportDetails):
    labels: list[str]
    """The labels, in the order of `classes`."""
    threshold: float | None
    """Where the scores were cut. Null when the matrices come from predictions or from several cuts."""
    shortest_threshold: float | None
    """The number with the fewest digits that cuts these rows as `threshold` does."""
    classes: list[ClassResult]
    """Each label as a binary problem."""
    slices: list[MultilabelSlice]
    """A result for each value of each group column."""


Report = BinaryReport | MulticlassReport | MultilabelReport
