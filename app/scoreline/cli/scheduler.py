"""Reaching a Dask cluster and waiting for it, with its failures put in words."""

import asyncio
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from scoreline.cli.progress import say
from scoreline.errors import InputError

_MISSING = '--cluster needs the extra scoreline[cluster]. In a clone, run: pip install ".[cluster]".'
_POLL_SECONDS = 0.05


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
        """Dask waits for ever, and in silence, on a cluster without any."""
        try:
            had, self._has_workers = self._has_workers, bool(self.client.nthreads())
        except Exception:
            # The scheduler is lost, which the futures will tell.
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
    # It would print the traceback of a fault that is worded here.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        local = address == "local"
        # Unlike os.cpu_count, CPU_COUNT heeds a container's limit.
        target = stack.enter_context(_local_cluster(dask, workers or CPU_COUNT)) if local else address
        try:
            client = stack.enter_context(dask.Client(target, timeout=15))
        # Between releases of Dask that do not fit, anything may be raised.
        except Exception as error:
            cause = _other_version(dask, address) or f"No Dask scheduler answers at {address}: {error}"
            raise InputError((), cause) from None
        # Many releases do fit, so this only explains a failure. By then the culprit may have died.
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
