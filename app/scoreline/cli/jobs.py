"""Scoring files of any size: exactly while their rows fit in memory, by summaries after that."""

import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, cast

from tqdm import tqdm

from scoreline.errors import InputError, in_source
from scoreline.operations.files import apply_to_runs, columns_used, no_rows, report_on_runs
from scoreline.operations.summaries.batches import Batch, MismatchError, merge, report_on_batch, summarize
from scoreline.readers.tables.formats import open_stream
from scoreline.readers.tables.parquet import ParquetTable
from scoreline.readers.tables.runs import Run, expected_names, other_columns, read_runs
from scoreline.readers.tables.table import Table
from scoreline.schemas.files import FileQuery
from scoreline.schemas.reports import Report
from scoreline.settings import Limits

# Rows of up to this many columns count as one against the rows to hold; wider rows count as more.
_NARROW = 3
_CELLS_PER_SUMMARY = 2_000_000
# These protect a shared server. A local job bounds its own memory, and may take as long as it needs.
_LIFTED = ("max_rows", "max_cells", "max_parquet_bytes", "max_work")


@dataclass(frozen=True)
class Partial:
    """A summary of some of the rows."""

    batch: Batch
    source: str
    columns: list[str]


class Job:
    def __init__(self, query: FileQuery, limits: Limits) -> None:
        self.query = query
        self.limits = limits.model_copy(update=dict.fromkeys(_LIFTED, sys.maxsize))

    @contextmanager
    def table(self, path: str) -> Iterator[Table]:
        with _naming(_source(path)):
            stream: Any = nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")  # noqa: SIM115
            with stream as opened:
                yield open_stream(opened, expected_names(self.query), self.limits)

    def runs(self, path: str, groups: range | None = None) -> Iterator[Run]:
        with self.table(path) as table:
            if groups is not None and isinstance(table, ParquetTable):
                table.groups = groups
            yield from read_runs(table, self.query, self.limits, _source(path))

    def summarize(self, runs: Iterable[Run]) -> Partial | None:
        total = None
        for chunk in _chunks(runs):
            source = chunk[0].source or ""
            with _naming(source):
                batch = apply_to_runs(summarize, chunk, self.query, self.limits)
            total = self.merge(total, Partial(batch, source, columns_used(chunk[0])))
        return total

    def merge(self, *partials: Partial | None) -> Partial | None:
        parts = [part for part in partials if part is not None]
        if len(parts) < 2:
            return parts[0] if parts else None
        for part in parts:
            if part.columns != parts[0].columns:
                raise other_columns(part.source, parts[0].source)
        try:
            return Partial(
                merge([part.batch for part in parts], self.limits), parts[0].source, parts[0].columns
            )
        except MismatchError as error:
            raise InputError(error.loc, f"{parts[error.index].source}: {error.msg}", error.kind) from None

    def report(self, total: Partial | None) -> Report:
        if total is None or not total.batch.n:
            raise no_rows()
        report = report_on_batch(total.batch, self.query, self.limits)
        added = {"columns": total.columns, "roc_auc_error_bound": total.batch.total.auc_error_bound}
        return cast(Report, report | added)

    def refuse_bootstrap(self, advice: str) -> None:
        if self.query.bootstrap:
            raise InputError((), f"`bootstrap` needs all rows in memory. Leave it out, or {advice}.")


def _source(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def _naming(source: str) -> Iterator[None]:
    """Makes any failure say which file it is about."""
    try:
        with in_source(source):
            yield
    except IsADirectoryError:
        message = f"{source}: this is a directory. Name its files, as in {Path(source, 'part-*')}."
        raise InputError((), message, "file_invalid") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "the gzip data is cut short or damaged"
        raise InputError((), f"{source}: {cause}.", "file_invalid") from None


def _chunks(runs: Iterable[Run]) -> Iterator[list[Run]]:
    """Runs of one file, enough of them to be worth a summary."""
    chunk: list[Run] = []
    cells = 0
    for run in runs:
        if chunk and (cells >= _CELLS_PER_SUMMARY or run.source != chunk[0].source):
            yield chunk
            chunk, cells = [], 0
        chunk.append(run)
        cells += run.cells
    if chunk:
        yield chunk


def score_locally(job: Job, paths: Sequence[str], exact_rows: int) -> Report:
    runs = _with_progress(job, paths)
    held: list[Run] = []
    load = 0
    for run in runs:
        held.append(run)
        load += max(len(run.lines), run.cells // _NARROW)
        if load > exact_rows:
            break
    else:
        return report_on_runs(held, job.query, job.limits)
    job.refuse_bootstrap("raise --exact-rows")
    notice = (
        "scoreline: too many rows to hold (see --exact-rows), so turning to summaries: counts stay exact, "
    )
    tqdm.write(f"{notice}and the AUC gets an error bound.", file=sys.stderr)
    # Popping frees the held rows as they are summarised.
    return job.report(job.summarize(chain((held.pop(0) for _ in range(len(held))), runs)))


def _with_progress(job: Job, paths: Sequence[str]) -> Iterator[Run]:
    # `disable=None` shows the bar on a terminal only.
    with tqdm(unit=" rows", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        for number, path in enumerate(paths, 1):
            bar.set_description(f"file {number} of {len(paths)}", refresh=False)
            for run in job.runs(path):
                bar.update(len(run.lines))
                yield run
