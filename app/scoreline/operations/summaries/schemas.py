"""The stored summary, format 1, and the merge request. docs/summaries.md describes the format."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, model_validator

from scoreline.core.accumulators.score_bins import MAX_LEVEL
from scoreline.errors import InputError, quote
from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.schemas.base import MAX_COUNT, WHOLE, Model, Name, at_most
from scoreline.schemas.columns import Matrix
from scoreline.schemas.reports import Described
from scoreline.schemas.requests import BinEdges, MetricsOption, OrdinalOption, ReportOptions
from scoreline.tasks.registry import TASKS
from scoreline.tasks.task import AnyTask

FORMAT_VERSION = 1
if TYPE_CHECKING:
    _TaskName = str
else:
    _TaskName = Literal[tuple(TASKS)]
_Count = Annotated[int, Field(ge=0, le=MAX_COUNT), WHOLE]


class StoredRanking(Model):
    """Scores in bins."""

    level: Annotated[int, Field(ge=0, le=MAX_LEVEL), WHOLE] = Field(
        description="How coarse the bins are; 0 is exact."
    )
    size: Annotated[int, Field(ge=1, le=10_000), WHOLE] = Field(description="The number of bins.")
    data: str = Field(description="The bins' scores and weights: floats, packed with zlib, in base64.")


class StoredScores(Model):
    """One column of scores."""

    ranking: StoredRanking = Field(description="Its order against the truth.")
    losses: Matrix | None = Field(
        None, description="For negatives, then positives: [log, squared, impossible]."
    )
    calibration: Matrix | None = Field(
        None, description="Per bin, [rows, weight, sum of scores] of the negatives and then of the positives."
    )


class StoredTally(Model):
    """The sums over some rows. Table rows end in [weight, squared weight, rows]."""

    n: _Count = Field(description="Rows, after `count`.")
    matrix: Matrix = Field(
        description="Rows keyed by [actual, predicted]; multilabel: [label, actual, predicted]."
    )
    outcomes: Matrix | None = Field(None, description="Multilabel: rows keyed by a sample's [tp, fp, fn].")
    scores: Annotated[list[StoredScores], at_most("max_classes")] = Field(description="One per score column.")
    pooled: StoredRanking | None = Field(None, description="All score columns as one.")
    in_top_k: Matrix | None = Field(None, description="Multiclass: rows outside, then inside, the top k.")
    top_label: Matrix | None = Field(
        None, description="Multiclass: calibration of the highest score, or of `confidence`."
    )


class StoredSlice(Model):
    """One slice's sums."""

    by: Name = Field(description="The group column. For `time`, with its period and zone.")
    value: Name | None = Field(None, description="The slice's value in it.")
    tally: StoredTally = Field(description="Its sums.")


class StoredDropped(Model):
    by: Name = Field(description="The group column.")
    value: Name | None = Field(None, description="The slice's value in it.")
    rows: _Count = Field(description="The rows that were left out.")


class StoredWarning(Model):
    code: Literal["encoding_assumed", "hidden_rows"] = Field(description="What the warning is about.")
    message: str = Field(max_length=2000, description="The same for a reader.")


class Summary(Model):
    """A batch in a form that merges. Store it as it is."""

    format_version: Annotated[Literal[1], WHOLE] = Field(description="The version of this format.")
    task: _TaskName = Field(description="The task it was made for.")
    labels: Annotated[list[Name | None], at_most("max_classes")] = Field(
        description="The classes. Binary: the negative label, null if no row had it, then the positive one."
    )
    threshold: float | None = Field(None, description="The threshold applied to the scores.")
    mixed_thresholds: bool = Field(description="Whether its parts had different thresholds.")
    default_threshold: bool = Field(description="Whether a part had scores to decide, and no `threshold`.")
    bins: BinEdges = Field(description="The edges of the calibration bins.")
    top_k: Annotated[int, Field(ge=1, le=2**31), WHOLE] = Field(description="Guesses in `top_k_accuracy`.")
    weighted: bool = Field(description="Whether a part had `sample_weight`.")
    total: StoredTally = Field(description="The sums over all rows.")
    slices: Annotated[list[StoredSlice], at_most("max_slices")] = Field(description="The sums of each slice.")
    dropped: _Count | None = Field(
        None, description="The rows that `missing` left out. Absent if there were none."
    )
    dropped_in: list[StoredDropped] | None = Field(None, description="The same for each slice that had any.")
    warnings: Annotated[list[StoredWarning], Field(max_length=100)] | None = Field(
        None, description="What was noticed in reading the files, such as hidden rows. Absent if nothing was."
    )

    @model_validator(mode="before")
    @classmethod
    def _known_version(cls, data: Any) -> Any:
        # First of all checks: a newer format's fields would only give confusing errors.
        version = data.get("format_version") if isinstance(data, dict) else FORMAT_VERSION
        if version != FORMAT_VERSION or isinstance(version, bool):
            message = (
                f"`format_version` is {quote(version)}, and this release reads {FORMAT_VERSION}. Give what "
                "summarize returned, or the `summary` of a merge; a newer format needs a newer Scoreline."
            )
            raise InputError(("format_version",), message, "summary_version")
        return data


class MergeRequest(ReportOptions, OrdinalOption, MetricsOption):
    """Summaries to add up, and the options of their report."""

    summaries: list[Summary] = Field(
        min_length=1, fail_fast=True, description="From /summarize or earlier merges."
    )
    normalize_labels: bool | None = Field(
        None,
        description="Whether spellings such as Cat and cat are one label or group value. By default they "
        "are, except labels that one summary holds side by side. True always merges, and false never does.",
    )

    @classmethod
    def _hint(cls, unknown: str) -> str:
        if unknown in ("bootstrap", "seed"):
            return "Resampling needs the rows, which summaries do not keep."
        if unknown == "extras":
            return "They need the rows, which summaries do not keep."
        if unknown in ("threshold", "bins", "top_k", "pos_label", "labels", "period", "timezone"):
            return "It is fixed by summarising. Send it to /summarize."
        return super()._hint(unknown)


class Merged(Described):
    summary: Summary
    """All the summaries as one, which can be merged again."""
    roc_auc_error_bound: float | None
    """The most by which the whole batch's AUCs can differ from the exact ones. Null without scores."""


def merge_schemas(task: AnyTask) -> Schemas:
    request: type[Model] = MergeRequest
    if task.merge_options:
        request = request_for(
            task, "MergeRequest", MergeRequest, *task.merge_options, about=MergeRequest.__doc__ or ""
        )
    return Schemas(
        request, answer_for(task, "Merged", Merged, report=(task.report, "The report on all rows."))
    )
