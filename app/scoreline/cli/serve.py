"""`scoreline serve`."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from typing import Any

from scoreline.settings import PREFIX, Settings, load_settings

_FLAGS = ("host", "port", "workers")
# Longer than the idle timeout of common proxies, so that they, not we, close a connection they might reuse.
_KEEP_ALIVE_SECONDS = 75


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "serve",
        help="start the HTTP service",
        description=f"Starts the HTTP service. Other settings are {PREFIX}* variables (docs/operations.md).",
    )
    for name in _FLAGS:
        field = Settings.model_fields[name]
        parser.add_argument(
            f"--{name}", help=f"{field.description} (default: {PREFIX}{name.upper()}, or {field.default})"
        )
    parser.set_defaults(command=_serve)


def _serve(options: argparse.Namespace) -> int:
    import uvicorn

    from scoreline.server.logs import log_config

    # Workers are new processes, which read their settings from the environment.
    os.environ.update(
        {PREFIX + name.upper(): value for name in _FLAGS if (value := getattr(options, name)) is not None}
    )
    settings = load_settings()
    with ExitStack() as stack:
        if settings.workers > 1 and "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="scoreline-")
            )
        uvicorn.run(
            "scoreline.server.application:create_worker",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            log_config=log_config(settings.log_level),
            # uvicorn's access log holds the query, and so the caller's labels and counts.
            access_log=False,
            server_header=False,
            ws="none",
            # uvloop takes one new connection per turn, so under load a probe waits behind a burst of them.
            loop="asyncio",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.shutdown_timeout,
            timeout_worker_healthcheck=60,
        )
    return 0
