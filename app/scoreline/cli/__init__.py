"""The `scoreline` command: `serve` and `score`."""

import argparse
import sys
from collections.abc import Sequence

from scoreline import __version__
from scoreline.cli import score, serve
from scoreline.settings import SettingsError


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="scoreline", description="Scores classifiers, over HTTP or from files."
    )
    parser.add_argument("--version", action="version", version=f"scoreline {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve.add_command(commands)
    score.add_command(commands)
    options = parser.parse_args(arguments)
    try:
        code: int = options.command(options)
    except SettingsError as error:
        print(f"scoreline: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return code
