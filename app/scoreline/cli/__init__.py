"""The `scoreline` command: `serve`, and a command for each operation."""

import argparse
import os
from collections.abc import Sequence

from scoreline import __version__
from scoreline.cli.command import Command
from scoreline.cli.outputs import Parser, UsageError, say
from scoreline.errors import nearest
from scoreline.operations.registry import OPERATIONS
from scoreline.settings import PREFIX, Settings, SettingsError, load_settings

_SERVE_FLAGS = ("host", "port", "workers")


def run(arguments: Sequence[str]) -> int:
    parser = Parser(prog="scoreline", description="Scores classifiers, over HTTP or from files.")
    parser.add_argument("--version", action="version", version=f"scoreline {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_serve_flags(commands.add_parser("serve", help="start the HTTP service"))
    for name, operation in OPERATIONS.items():
        own = commands.add_parser(
            name, help=operation.summary[0].lower() + operation.summary[1:], allow_abbrev=False
        )
        # Deriving a command's flags takes a moment, so only the chosen command gets them.
        if name in arguments[:1]:
            own.set_defaults(command=Command(own, operation).run)
    options, unknown = parser.parse_known_args(arguments)
    chosen = commands.choices.get(arguments[0], parser)
    if unknown:
        _refuse(chosen, unknown[0])
    try:
        code: int = options.command(options)
    except UsageError as error:
        chosen.error(str(error))
    except SettingsError as error:
        say(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    return code


def _add_serve_flags(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        f"Starts the HTTP service. Other settings are {PREFIX}* variables (docs/operations.md)."
    )
    for name in _SERVE_FLAGS:
        field = Settings.model_fields[name]
        about = f"{field.description} (default: {PREFIX}{name.upper()}, or {field.default})"
        parser.add_argument(f"--{name}", help=about)
    parser.set_defaults(command=_serve)


def _serve(options: argparse.Namespace) -> int:
    from scoreline.server.processes import serve

    # Each flag sets its variable, so that both are checked and explained in the same way.
    for name in _SERVE_FLAGS:
        if (value := getattr(options, name)) is not None:
            os.environ[PREFIX + name.upper()] = value
    return serve(load_settings())


def _refuse(parser: argparse.ArgumentParser, argument: str) -> None:
    if not argument.startswith("-"):
        parser.error(f"{argument} follows no flag. Put files first, and repeat a flag for each value")
    flags = [word.rstrip(",") for word in parser.format_help().split() if word.startswith("--")]
    # A gate calls its model the candidate, and its baseline the incumbent.
    in_a_gate = argument.replace("--model", "--candidate").replace("--baseline", "--incumbent")
    meant = in_a_gate if "--candidate" in flags else argument
    parser.error(f"{argument} is not a flag here. The nearest is {nearest(meant, flags)}")
