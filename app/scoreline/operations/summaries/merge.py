"""The two operations on stored summaries: summarize and merge."""

from typing import Any

from scoreline.data.dataset import Dataset
from scoreline.data.source import Source
from scoreline.errors import InputError
from scoreline.operations.summaries.batches import Batch, MismatchError, merge, report_on_batch, summarize
from scoreline.operations.summaries.stored import floats_per_bin, read_summary, write_summary
from scoreline.schemas.options import ReportOptions, RowOptions
from scoreline.schemas.summaries import MergeRequest
from scoreline.settings import Limits

# Summaries unpacked at one time, which keeps memory flat however many are sent.
_AT_ONCE = 32


def summarize_rows(dataset: Dataset, request: RowOptions, limits: Limits) -> dict[str, Any]:
    return write_summary(summarize(dataset, request, limits))


def load_summaries(source: Source, limits: Limits) -> Batch:
    task, request, floats = source.task, source.request, 0
    assert isinstance(request, MergeRequest)
    for index, summary in enumerate(request.summaries):
        if summary.task != task:
            message = f"This summary's task is {summary.task}, not {task}. Merge it as {summary.task}."
            raise InputError(("summaries", index, "task"), message, "summary_mismatch")
        tallies = [summary.total, *(part.tally for part in summary.slices)]
        rankings = [column.ranking for tally in tallies for column in tally.scores]
        rankings += [tally.pooled for tally in tallies if tally.pooled]
        floats += floats_per_bin(summary.weighted) * sum(ranking.size for ranking in rankings)
    limits.check("max_cells", floats, ("summaries",), "Merge in steps: a merged summary merges again.")

    so_far: list[Batch] = []
    for start in range(0, len(request.summaries), _AT_ONCE):
        stored = enumerate(request.summaries[start : start + _AT_ONCE], start)
        batches = [read_summary(summary, ("summaries", index)) for index, summary in stored]
        try:
            so_far = [merge([*so_far, *batches], limits)]
        except MismatchError as error:
            loc = ("summaries", start + error.index - len(so_far), error.loc[-1])
            raise InputError(loc, error.msg, error.kind) from None
    return so_far[0]


def report_on_merged(merged: Batch, request: MergeRequest, limits: Limits) -> dict[str, Any]:
    report = report_on_batch(merged, request, limits)
    return {
        "summary": write_summary(merged),
        "report": report,
        "roc_auc_error_bound": merged.total.auc_error_bound,
    }


def score_batch(
    batch: Batch, request: ReportOptions, columns: list[str], limits: Limits
) -> dict[str, object]:
    """The report on rows that were too many to hold."""
    if not batch.n:
        raise InputError((), "There is a header, but no rows.", "no_rows")
    report = report_on_batch(batch, request, limits)
    return {**report, "columns": columns, "roc_auc_error_bound": batch.total.auc_error_bound}
