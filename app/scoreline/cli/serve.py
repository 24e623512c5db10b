"""`scoreline serve`."""

import argparse
import os
from typing import Any

from scoreline.settings import PREFIX, Settings, load_settings

_FLAGS = ("host", "port", "workers")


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
    from scoreline.server.processes import serve

    # A flag is checked, and explained, like the variable that it stands for.
    os.environ.update(
        {PREFIX + name.upper(): value for name in _FLAGS if (value := getattr(options, name)) is not None}
    )
    return serve(load_settings())
