"""The requests and answers of compare."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from scoreline.schemas.base import Model, at_most, distinct
from scoreline.schemas.decisions import (
    BinaryModel,
    Constraint,
    Difference,
    Extent,
    MulticlassModel,
    MultilabelModel,
)
from scoreline.schemas.options import ThresholdOption
from scoreline.schemas.reports import (
    Answer,
    BinaryReport,
    MulticlassReport,
    MultilabelReport,
    Warned,
)
from scoreline.schemas.requests import (
    BinaryTruth,
    MulticlassTruth,
    MultilabelTruth,
)


class CompareOptions(Model):
    metrics: (
        Annotated[list[str], Field(min_length=1), AfterValidator(distinct), at_most("max_checks")] | None
    ) = Field(
        None, description="The metrics to test. Default: accuracy, and `roc_auc` if all are binary scores."
    )


_MODELS = Field(min_length=2, description="Two or more models, scored on the same rows.")


class BinaryCompareRequest(CompareOptions, ThresholdOption, BinaryTruth):
    """Models to compare. `threshold` serves those that have none of their own."""

    models: Annotated[list[BinaryModel], _MODELS, at_most("max_models")]
    at: Constraint | None = Field(
        None, description="Cut each model at its best threshold under this constraint."
    )


class MulticlassCompareRequest(CompareOptions, MulticlassTruth):
    """Models to compare."""

    models: Annotated[list[MulticlassModel], _MODELS, at_most("max_models")]


class MultilabelCompareRequest(CompareOptions, ThresholdOption, MultilabelTruth):
    """Models to compare. `threshold` serves those that have none of their own."""

    models: Annotated[list[MultilabelModel], _MODELS, at_most("max_models")]


CompareRequest = BinaryCompareRequest | MulticlassCompareRequest | MultilabelCompareRequest


PairVerdict = Literal["a_better", "b_better", "no_clear_difference"]


class Pair(Difference):
    a: str
    """The first model's name."""
    b: str
    """The second model's name."""
    a_value: float | None
    """The first model's value."""
    b_value: float | None
    """The second model's."""
    difference: float | None
    """a - b. The interval is on this."""
    statistic: float | None
    """For McNemar's test, the rows of the rarer kind of disagreement; for DeLong's, z. Otherwise null."""
    p_value: float | None
    """Two-sided."""
    p_adjusted: float | None
    """With Holm's correction over all pairs and metrics."""
    verdict: PairVerdict
    """A model is better when `p_adjusted` is at most 1 - `confidence_level`."""
    message: str
    """The finding in a sentence."""


class Comparison(Extent, Warned):
    pairs: list[Pair]
    """For each metric, every pair of models."""


class ModelName(Answer):
    name: str
    """The model's name."""


class BinaryModelReport(ModelName):
    report: BinaryReport
    """As if it had been sent alone; with `at`, at its threshold for the first matrix metric."""


class MulticlassModelReport(ModelName):
    report: MulticlassReport
    """As if it had been sent alone."""


class MultilabelModelReport(ModelName):
    report: MultilabelReport
    """As if it had been sent alone."""


class BinaryComparison(Comparison):
    models: list[BinaryModelReport]
    """In the order sent."""


class MulticlassComparison(Comparison):
    models: list[MulticlassModelReport]
    """In the order sent."""


class MultilabelComparison(Comparison):
    models: list[MultilabelModelReport]
    """In the order sent."""


AnyComparison = BinaryComparison | MulticlassComparison | MultilabelComparison
