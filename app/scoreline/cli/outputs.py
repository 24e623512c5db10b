"""All that a command writes: its answer in each format, its messages and its progress bars."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn, TypeVar

from scoreline.errors import printable
from scoreline.operations.local import format_of, save_all
from scoreline.operations.operation import JSON, AnyOperation, Outcome, media_type_of
from scoreline.readers.inputs import InputFiles
from scoreline.render.text import without_ci_commands

T = TypeVar("T")
_STANDARD_OUTPUT = "-"
# The most bars at once, for nested loops such as the resamples of each check. More would only flicker.
_DEPTH = 2


class ProgressBars:
    def __init__(self) -> None:
        self._open = 0 if sys.stderr.isatty() else _DEPTH

    def __call__(self, steps: Iterable[T], unit: str, total: int | None) -> Iterator[T]:
        if self._open >= _DEPTH:
            yield from steps
            return
        from tqdm import tqdm

        self._open += 1
        try:
            yield from tqdm(steps, desc=unit, total=total, unit="", delay=1, leave=False)
        finally:
            self._open -= 1


def say(message: str) -> None:
    """Prints a message on standard error, above any progress bar."""
    line = without_ci_commands(f"scoreline: {printable(message)}")
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(line, file=sys.stderr)
    else:
        print(line, file=sys.stderr)


class UsageError(Exception):
    """The command line or the spec is wrong. The command prints its usage and exits with 2."""


class Parser(argparse.ArgumentParser):
    """Its errors quote arguments and specs, so they are made as safe as other messages."""

    def error(self, message: str) -> NoReturn:
        super().error(without_ci_commands(printable(message)))


def _for_a_log(content: bytes, format_name: str) -> bytes:
    """Escapes CI commands in the format's own notation, so that a program still reads the same text."""
    media_type = media_type_of(format_name)
    if format_name == JSON:
        return without_ci_commands(content.decode(), "\\u{:04x}").encode()
    if media_type.endswith(("html", "xml", "markdown")):
        return without_ci_commands(content.decode(), "&#{};").encode()
    return without_ci_commands(content.decode()).encode() if media_type.startswith("text/") else content


class Outputs:
    @staticmethod
    def add_to(parser: argparse.ArgumentParser, operation: AnyOperation) -> None:
        about = "default: as --output ends, or else text" if operation.document else "it has no other"
        parser.add_argument("--format", choices=operation.formats, help=about)
        about = "repeat it for several, each in the format of its ending; - or none for standard output"
        parser.add_argument("-o", "--output", action="append", metavar="PATH", help=about)

    def __init__(self, operation: AnyOperation, options: argparse.Namespace) -> None:
        names = options.output or [_STANDARD_OUTPUT]
        fallback = options.format or ("text" if operation.document else JSON)
        self._printed = fallback if _STANDARD_OUTPUT in names else None
        self._paths = [Path(name) for name in names if name != _STANDARD_OUTPUT]
        # Of several outputs, --format is for those whose ending does not tell.
        by_ending = len(names) > 1 or not options.format
        self._formats = {path: (by_ending and format_of(path)) or fallback for path in self._paths}
        self._guessed = [
            path for path in self._paths if path.suffix and not (options.format or format_of(path))
        ]
        if self._printed in ("png", "zip") and sys.stdout.isatty():
            raise UsageError(f"a {self._printed.upper()} is not for the terminal: add --output PATH")
        for path, format_name in self._formats.items():
            if format_name not in operation.formats:
                raise UsageError(f"{path}: this command does not write {format_name}")

    def check(self, inputs: InputFiles) -> None:
        """Refuses outputs that clash with the inputs or with each other, before any work is done."""
        inputs.check_outputs(self._paths, printed=self._printed is not None)
        for path in self._guessed:
            say(f"{path}: the ending names no format, so it gets {self._formats[path]}.")

    def write(self, outcome: Outcome, inputs: InputFiles) -> None:
        def written(format_name: str) -> bytes:
            return outcome.write(format_name) + (b"\n" if format_name == JSON else b"")

        save_all({path: written(format_name) for path, format_name in self._formats.items()}, inputs)
        if self._printed is None:
            if outcome.verdict != "pass":
                # Without this line, a pipeline's log would show an exit code and no reason.
                say(f"the verdict is {outcome.answer.get('verdict', outcome.verdict)}. See {self._paths[0]}.")
            return
        try:
            sys.stdout.buffer.write(_for_a_log(written(self._printed), self._printed))
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has what it wanted. Python flushes again on exit, which must not fail.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
