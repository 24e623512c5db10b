"""Reaching a Dask cluster and waiting for it, with its failures put in words."""

import asyncio
import logging
import signal
from typing import Any

from scoreline.errors import InputError


def why_not_connected(dask: Any, address: str, error: Exception) -> str:
    async def scheduler_version() -> str:
        async with dask.rpc(address, timeout=2) as scheduler:
            return str((await scheduler.versions())["packages"]["distributed"])

    try:
        theirs = asyncio.run(asyncio.wait_for(scheduler_version(), 5))
    except Exception:
        return f"No Dask scheduler answers at {address}: {error}"
    if theirs == dask.__version__:
        return f"The Dask scheduler at {address} refused this client: {error}"
    return (
        f"The scheduler at {address} runs version {theirs} of Dask, and this command {dask.__version__}. "
        "Install one version on every machine."
    )


def local_cluster(dask: Any, workers: int | None) -> Any:
    # Workers inherit this. Ctrl-C then reaches the command alone, which closes them in good order.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        return dask.LocalCluster(n_workers=workers, silence_logs=logging.CRITICAL, **options)
    finally:
        signal.signal(signal.SIGINT, handler)


def fetch(future: Any, subject: str) -> Any:
    try:
        result = future.result()
    except Exception as error:
        advice = "Do all its machines run the same versions of Scoreline and Dask?"
        message = f"The cluster failed on {subject}: {type(error).__name__}: {error}. {advice}"
        raise InputError((), message) from None
    if isinstance(result, InputError):
        raise result
    return result
