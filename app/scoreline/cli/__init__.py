"""The `scoreline` command: `serve`, and a command for each operation."""

import argparse
from collections.abc import Sequence

from scoreline import __version__
from scoreline.cli import command, serve
from scoreline.cli.outputs import Parser, say
from scoreline.errors import nearest
from scoreline.operations.registry import OPERATIONS
from scoreline.settings import SettingsError


def run(arguments: Sequence[str]) -> int:
    parser = Parser(prog="scoreline", description="Scores classifiers, over HTTP or from files.")
    parser.add_argument("--version", action="version", version=f"scoreline {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve.add_command(commands)
    for name, operation in OPERATIONS.items():
        own = commands.add_parser(
            name, help=operation.summary[0].lower() + operation.summary[1:], allow_abbrev=False
        )
        # Working out a command's flags takes a moment, which the others need not wait for.
        if name in arguments[:1]:
            command.set_up(own, operation)
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        _refuse(commands.choices[arguments[0]], unknown[0])
    try:
        code: int = options.command(options)
    except SettingsError as error:
        say(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    return code


def _refuse(parser: argparse.ArgumentParser, argument: str) -> None:
    if not argument.startswith("-"):
        parser.error(f"{argument} follows no flag. Put files first, and repeat a flag for each value")
    flags = [word.rstrip(",") for word in parser.format_help().split() if word.startswith("--")]
    # A gate calls its model the candidate.
    meant = argument.replace("--model", "--candidate") if "--candidate" in flags else argument
    parser.error(f"{argument} is not a flag here. The nearest is {nearest(meant, flags)}")
