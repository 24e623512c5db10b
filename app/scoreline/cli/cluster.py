"""The same job on Dask: a summary per shard, then a tree of merges."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from scoreline.cli.jobs import Job, Partial
from scoreline.cli.scheduler import Cluster, connected
from scoreline.core.progress import tracked
from scoreline.errors import InputError, in_source
from scoreline.operations.operation import Outcome
from scoreline.readers.inputs import Inputs, LocalFile
from scoreline.readers.tables.parquet import ParquetTable
from scoreline.readers.tables.table import Hints
from scoreline.runtime import keep_freed_memory
from scoreline.schemas.specs import ReadingOptions

_ROWS_PER_SHARD = 4_000_000
_FAN_IN = 8


def run_on_cluster(job: Job, files: Sequence[LocalFile], address: str, workers: int | None) -> Outcome:
    job.require_no_rows("run without --cluster")
    # Workers have working directories of their own.
    shards = [shard for file in files for shard in _shards(job, LocalFile(str(Path(file.path).absolute())))]
    with connected(address, workers) as cluster:
        # Each task carries the job, which therefore names no more files than it must.
        return job.finish(_run(cluster, replace(job, inputs=Inputs(files[:1])), shards))


def _shards(job: Job, file: LocalFile) -> Iterator[LocalFile]:
    """A file, or runs of a Parquet file's row groups. A file that only the workers can see stays whole."""
    if not Path(file.path).is_file():
        yield file
        return
    options = job.spec()
    assert isinstance(options, ReadingOptions)
    with in_source(file.name), file.open(Hints((), options.encoding, options.sheet), job.limits) as table:
        sizes = table.group_rows if isinstance(table, ParquetTable) else []
    start = rows = 0
    for group, size in enumerate(sizes[:-1], 1):
        rows += size
        if rows >= _ROWS_PER_SHARD:
            yield replace(file, row_groups=range(start, group))
            start, rows = group, 0
    yield replace(file, row_groups=range(start, len(sizes))) if start else file


def _summarize_shard(job: Job, shard: LocalFile) -> Partial | InputError:
    # Dask has its workers give memory back at once, which makes this job far slower.
    keep_freed_memory()
    # Bad input is returned, not raised: a worker would log the exception, with the cell it quotes.
    try:
        return job.summarize_part(shard)
    except InputError as error:
        return error


def _merge(job: Job, *parts: Partial | InputError) -> Partial | InputError:
    if errors := [part for part in parts if isinstance(part, InputError)]:
        return errors[0]
    try:
        return job.merge([part for part in parts if isinstance(part, Partial)])
    except InputError as error:
        return error


def _error_in(result: object) -> InputError | None:
    return result if isinstance(result, InputError) else None


def _run(cluster: Cluster, job: Job, shards: list[LocalFile]) -> Partial:
    # Files can change between jobs, so no job may reuse another's results.
    run, submit = uuid.uuid4().hex, cluster.client.submit
    level = [
        submit(_summarize_shard, job, shard, key=f"summarize-{run}-{i}") for i, shard in enumerate(shards)
    ]
    # These fetch a shard's error, if any, and leave its summary on the workers.
    checks = {
        submit(_error_in, part, priority=1): shard.name for part, shard in zip(level, shards, strict=True)
    }
    while len(level) > 1:
        level = [
            submit(_merge, job, *level[i : i + _FAN_IN], priority=1) for i in range(0, len(level), _FAN_IN)
        ]
    for check in tracked(cluster.as_completed(list(checks)), "shards", len(checks)):
        cluster.fetch(check, checks[check])
    total: Partial = cluster.fetch(next(cluster.as_completed(level)), "the merge")
    return total
