"""`scoreline score`: the file route, without a server."""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

from scoreline.core.rows import TASKS
from scoreline.errors import InputError, printable
from scoreline.render import MEDIA_TYPES, render
from scoreline.runtime import keep_freed_memory
from scoreline.schemas.files import FILE_QUERIES, ROLES
from scoreline.schemas.queries import list_fields, validate_query
from scoreline.settings import load_settings

_EXACT_ROWS = 5_000_000
_EPILOG = """\
examples:
  scoreline score test.csv --y-true truth --y-score p_spam --pos-label spam
  scoreline score test.csv --task multiclass --y-true animal --y-score cat --y-score dog --y-score fox
  scoreline score month/*.parquet --group-by site --output report.html

exit codes:
  0  a report was written
  1  a file could not be read or scored, or the cluster failed
  2  the command line or a setting is wrong
"""
_FIELDS = {
    name: field for query in reversed(FILE_QUERIES.values()) for name, field in query.model_fields.items()
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _output(name: str) -> Path | None:
    return None if name == "-" else Path(name)


def _with_flags(text: str) -> str:
    """A message about parameters, in the words of the command line."""
    return re.sub(r"`(\w+)`", lambda match: _flag(match[1]) if match[1] in _FIELDS else match[0], text)


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "score",
        help="score files, with no server",
        description="Scores CSV, TSV, JSON Lines or Parquet files, plain or gzipped, as one batch.",
        usage="%(prog)s [FILE ...] [options]",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("files", nargs="*", metavar="FILE", help="- or none for standard input")
    parser.add_argument("--task", choices=TASKS, default="binary", help="default: binary")
    parser.add_argument("--format", choices=list(MEDIA_TYPES), help="default: as --output ends, or else text")
    parser.add_argument("-o", "--output", type=_output, metavar="PATH", help="- or none for standard output")
    columns = parser.add_argument_group("columns", "Repeat a flag to name several.")
    for name in ROLES:
        columns.add_argument(_flag(name), action="append", metavar="COLUMN", help=_help(name))
    options = parser.add_argument_group("options of the report", "Repeat --labels and --bins for a list.")
    for name in sorted(_FIELDS.keys() - {*ROLES, "format"}):
        options.add_argument(_flag(name), action="append", metavar="VALUE", help=_help(name))
    large = parser.add_argument_group("large jobs")
    large.add_argument(
        "--exact-rows",
        type=int,
        default=_EXACT_ROWS,
        metavar="N",
        help=f"rows to hold before turning to summaries (default: {_EXACT_ROWS}; wide rows count more)",
    )
    large.add_argument(
        "--cluster", metavar="local|ADDRESS", help="run on Dask: on this machine, or a scheduler's"
    )
    large.add_argument(
        "--workers", type=int, metavar="N", help="processes for --cluster local (default: one per core)"
    )
    parser.set_defaults(command=lambda options: _score(parser, options))


def _help(name: str) -> str:
    field = _FIELDS[name]
    tasks = [task for task, query in FILE_QUERIES.items() if name in query.model_fields]
    text = _with_flags(field.description or "").replace("%", "%%")
    text += "" if field.default is None else f" Default: {field.default}."
    return text if len(tasks) == len(TASKS) else f"{text} ({', '.join(tasks)})"


def _score(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from scoreline.cli.jobs import Job, score_locally

    keep_freed_memory()
    ending = options.output.suffix[1:].lower() if options.output else ""
    options.format = options.format or (ending if ending in MEDIA_TYPES else "text")
    model, limits = FILE_QUERIES[options.task], load_settings()
    pairs = [(name, value) for name in _FIELDS if name != "format" for value in getattr(options, name) or ()]
    for name, _ in pairs:
        if name not in model.model_fields:
            parser.error(f"{_flag(name)} does not apply to --task {options.task}")
        if len(getattr(options, name)) > 1 and name not in list_fields(model):
            parser.error(f"{_flag(name)} can be given only once for --task {options.task}")
    _check_usage(parser, options)
    try:
        job = Job(validate_query(model, pairs, limits), limits)
    except InputError as error:
        parser.error(f"{_flag(str(error.loc[0]))}: {_with_flags(error.msg)}")
    try:
        if options.cluster:
            from scoreline.cli.cluster import score_on_cluster

            report = score_on_cluster(job, options.files, options.cluster, options.workers)
        else:
            report = score_locally(job, options.files or ["-"], options.exact_rows)
        written = render(report, options.format) + b"\n" * (options.format == "json")
        if options.output:
            options.output.write_bytes(written)
        else:
            sys.stdout.buffer.write(written)
            sys.stdout.flush()
    except BrokenPipeError:
        return 0
    except (InputError, OSError) as error:
        print(f"scoreline: {printable(_with_flags(str(error)))}", file=sys.stderr)
        return 1
    return 0


def _check_usage(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    problems = {
        "name a FILE, or pipe one in": not options.files and not options.cluster and sys.stdin.isatty(),
        "a PNG is not for the terminal: add --output PATH": (
            options.format == "png" and not options.output and sys.stdout.isatty()
        ),
        "--cluster needs files that its workers can open, not standard input": (
            options.cluster and (not options.files or "-" in options.files)
        ),
        "--workers goes with --cluster local, and is at least 1": (
            options.workers is not None and (options.cluster != "local" or options.workers < 1)
        ),
        "--output would overwrite an input file": (
            options.output and any(options.output.resolve() == Path(name).resolve() for name in options.files)
        ),
    }
    for problem, applies in problems.items():
        if applies:
            parser.error(problem)
