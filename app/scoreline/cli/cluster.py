"""Runs a job on a Dask cluster: a summary for each shard of the files, and then a tree of merges."""

import asyncio
import logging
import signal
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from scoreline.cli.jobs import FileJob, Partial
from scoreline.cli.outputs import say
from scoreline.errors import InputError, in_source
from scoreline.operations.operation import Outcome
from scoreline.progress import tracked
from scoreline.readers.inputs import Inputs, LocalFile
from scoreline.readers.table import EmptyFileError, Hints
from scoreline.runtime import keep_freed_memory
from scoreline.schemas.specs import ReadingOptions

_MISSING = '--cluster needs the extra scoreline[cluster]. In a clone, run: pip install ".[cluster]".'
_POLL_SECONDS = 0.05
_ROWS_PER_SHARD = 4_000_000
# The number of summaries that one task merges.
_FAN_IN = 8


class Cluster:
    def __init__(self, dask: Any, client: Any, mismatch: str | None) -> None:
        self._dask, self.client, self._mismatch = dask, client, mismatch
        self._has_workers: bool | None = None
        self._look_at_workers()

    def as_completed(self, futures: list[Any]) -> Iterator[Any]:
        finished = self._dask.as_completed(futures)
        for _ in futures:
            while not finished.has_ready():
                self._look_at_workers()
                time.sleep(_POLL_SECONDS)
            yield next(finished)

    def fetch(self, future: Any, subject: str | None) -> Any:
        try:
            result = future.result()
        except Exception as error:
            message = (
                f"The cluster failed on {subject}: {type(error).__name__}: "
                f"{' '.join(str(error).split()).rstrip('.')}. "
                "Do all its machines run the same versions of Scoreline and Dask?"
            )
            raise InputError((), self._mismatch or message) from None
        if isinstance(result, InputError):
            raise result
        return result

    def _look_at_workers(self) -> None:
        """Tells the user when the cluster has no worker, since Dask would wait for one in silence."""
        try:
            had, self._has_workers = self._has_workers, bool(self.client.nthreads())
        except Exception:
            # The scheduler is lost. The futures will raise an error about that.
            return
        if self._has_workers or had is False:
            return
        if had and self._mismatch:
            raise InputError((), self._mismatch)
        say("waiting for a worker to join the cluster.")


@contextmanager
def connected(address: str, workers: int | None) -> Iterator[Cluster]:
    try:
        import distributed
        from dask.system import CPU_COUNT
    except ImportError:
        raise InputError((), _MISSING) from None
    dask: Any = distributed
    # Dask would print a traceback for each failure that this file explains in a message.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        local = address == "local"
        # Unlike os.cpu_count, CPU_COUNT heeds a container's limit.
        target = stack.enter_context(_local_cluster(dask, workers or CPU_COUNT)) if local else address
        try:
            client = stack.enter_context(dask.Client(target, timeout=15))
        # If the scheduler runs an incompatible release of Dask, any exception may come.
        except Exception as error:
            cause = _other_version(dask, address) or f"No Dask scheduler answers at {address}: {error}"
            raise InputError((), cause) from None
        # Different releases often work together, so a mismatch is only used to explain a later failure.
        # It is looked up now, because the process that causes the failure may not survive it.
        yield Cluster(dask, client, None if local else _other_version(dask, address))


def _other_version(dask: Any, address: str) -> str | None:
    """Names a part of the cluster that runs another Dask."""
    found: dict[str, str] = {}

    async def ask() -> None:
        async with dask.rpc(address, timeout=2) as scheduler:
            found[f"The scheduler at {address}"] = (await scheduler.versions())["packages"]["distributed"]
            workers = await scheduler.broadcast(msg={"op": "versions"}, on_error="ignore")
            for worker, versions in workers.items():
                found[f"The worker at {worker}"] = versions["packages"]["distributed"]

    with suppress(Exception):
        asyncio.run(asyncio.wait_for(ask(), 5))
    for who, version in found.items():
        if version != dask.__version__:
            return (
                f"{who} runs version {version} of Dask, and this command {dask.__version__}. "
                "Install one version on every machine."
            )
    return None


def _local_cluster(dask: Any, workers: int | None) -> Any:
    # Workers inherit this. Ctrl-C then reaches the command alone, which closes them in good order.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        return dask.LocalCluster(n_workers=workers, silence_logs=logging.CRITICAL, **options)
    finally:
        signal.signal(signal.SIGINT, handler)


def run_on_cluster(job: FileJob, files: Sequence[LocalFile], address: str, workers: int | None) -> Outcome:
    job.require_no_rows("run without --cluster")
    if job.fields.get("id"):
        message = (
            "No worker sees every `id`, to check that none repeats. Leave it out, or run without --cluster."
        )
        raise InputError((), message)
    # Workers have working directories of their own.
    shards = [shard for file in files for shard in _shards(job, LocalFile(str(Path(file.path).absolute())))]
    # If every file is empty, reading the first one says so.
    shards = shards or [LocalFile(str(Path(files[0].path).absolute()))]
    with connected(address, workers) as cluster:
        # The job is sent with every task, so it lists only one file.
        return job.finish(_run(cluster, replace(job, inputs=Inputs(files[:1])), shards))


def _shards(job: FileJob, file: LocalFile) -> Iterator[LocalFile]:
    """A file, or runs of a Parquet file's row groups. A file that only the workers can see stays whole."""
    if not Path(file.path).is_file():
        yield file
        return
    options = job.spec()
    assert isinstance(options, ReadingOptions)
    try:
        hints = Hints((), options.encoding, options.sheet, rows=options.rows)
        with in_source(file.name), file.open(hints, job.limits) as table:
            sizes = table.group_rows
    except EmptyFileError:
        # An empty part file adds no rows.
        return
    start = rows = 0
    for group, size in enumerate(sizes[:-1], 1):
        rows += size
        if rows >= _ROWS_PER_SHARD:
            yield replace(file, row_groups=range(start, group))
            start, rows = group, 0
    yield replace(file, row_groups=range(start, len(sizes))) if start else file


def _summarize_shard(job: FileJob, shard: LocalFile) -> Partial | InputError:
    # Dask has its workers give memory back at once, which makes this job far slower.
    keep_freed_memory()
    # Bad input is returned, not raised: a worker would log the exception, with the cell it quotes.
    try:
        return job.summarize(job.reader().chunks([shard]))
    except InputError as error:
        return error


def _merge(job: FileJob, *parts: Any) -> Partial | InputError:
    try:
        return _first_error(*parts) or job.merge(parts)
    except InputError as error:
        return error


def _first_error(*results: object) -> InputError | None:
    return next((result for result in results if isinstance(result, InputError)), None)


def _run(cluster: Cluster, job: FileJob, shards: list[LocalFile]) -> Partial:
    # Files can change between jobs, so no job may reuse another's results.
    run, submit = uuid.uuid4().hex, cluster.client.submit
    level = [
        submit(_summarize_shard, job, shard, key=f"summarize-{run}-{i}") for i, shard in enumerate(shards)
    ]
    # These fetch a shard's error, if any, and leave its summary on the workers.
    checks = {
        submit(_first_error, part, priority=1): shard.name for part, shard in zip(level, shards, strict=True)
    }
    while len(level) > 1:
        level = [
            submit(_merge, job, *level[i : i + _FAN_IN], priority=1) for i in range(0, len(level), _FAN_IN)
        ]
    for check in tracked(cluster.as_completed(list(checks)), "shards", len(checks)):
        cluster.fetch(check, checks[check])
    total: Partial = cluster.fetch(next(cluster.as_completed(level)), "the merge")
    return total
