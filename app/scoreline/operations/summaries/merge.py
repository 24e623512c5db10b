"""The two routes of summaries: stored summaries in and out."""

from typing import Any

from scoreline.core.rows import Task
from scoreline.errors import InputError
from scoreline.operations.summaries.batches import Batch, MismatchError, merge, report_on_batch, summarize
from scoreline.operations.summaries.stored import floats_per_bin, read_summary, write_summary
from scoreline.schemas.requests import ReportRequest
from scoreline.schemas.summaries import MergeRequest
from scoreline.settings import Limits

# Summaries unpacked at one time, which keeps memory flat however many are sent.
_AT_ONCE = 32


def summarize_request(request: ReportRequest, limits: Limits) -> dict[str, Any]:
    return write_summary(summarize(request, limits))


def merge_request(task: Task, request: MergeRequest, limits: Limits) -> dict[str, Any]:
    floats = 0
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
    (merged,) = so_far
    report = report_on_batch(merged, request, limits)
    return {
        "summary": write_summary(merged),
        "report": report,
        "roc_auc_error_bound": merged.total.auc_error_bound,
    }
