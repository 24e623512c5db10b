"""The command of one operation. It takes files and flags, and gives answers and an exit code."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scoreline.cli.flags import FieldFlags, LimitFlags, ModelFlags, Once, flag
from scoreline.cli.outputs import Outputs, ProgressBars, UsageError, say
from scoreline.errors import InputError, in_source, path_of, quote, reword
from scoreline.operations.decisions import Verdict
from scoreline.operations.local import answer_summaries, local_limits, task_of
from scoreline.operations.operation import AnyOperation, Outcome
from scoreline.progress import TRACKER
from scoreline.readers.inputs import (
    STANDARD_INPUT,
    InputFiles,
    Inputs,
    LocalFile,
    ModelInput,
    unreadable_as_error,
)
from scoreline.readers.requests import gather_summaries, parse_spec
from scoreline.runtime import keep_freed_memory
from scoreline.settings import Limits, load_settings

_EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 3, "inconclusive": 4}
_EXACT_ROWS = 5_000_000
_EXAMPLES = {
    "score": [
        "test.csv --y-true truth --y-score p_spam --pos-label spam",
        "test.csv --task multiclass --y-true animal --y-score cat --y-score dog --y-score fox",
        "labels.csv --model predictions.csv --id row --group-by site -o report.html",
    ],
    "threshold": [
        "test.csv --objective specificity --min recall=0.95",
        "test.csv --cost-fp 1 --cost-fn 20",
        "test.csv --task multiclass --confidence p --min selective_accuracy=0.97 --assurance 0.95",
    ],
    "compare": [
        "labels.csv --model a.csv --model b.csv --id row",
        "test.csv --model-score p_new --model-score p_old",
    ],
    "gate": [
        "labels.csv --candidate new.csv --incumbent old.csv --id row --margin roc_auc=0.01 -o junit.xml",
        "test.csv --candidate-score p_new --min recall=0.9 --by site",
        "test.csv --config gate.toml -o gate.md",
    ],
    "diagnose": [
        "test.csv --group-by site --group-by device --features age --id row -o faults.html",
        "test.csv --time seen_at --period week --metrics recall",
    ],
    "monitor": [
        "days.csv --time day --count n --group-by site -o monitor.html",
        "summaries/ --min recall=0.9 -o monitor.prom",
    ],
    "summarize": ["monday.csv --group-by site -o monday.json"],
    "merge": ["monday.json tuesday.json -o week.json -o week.html"],
}


def _epilog(operation: AnyOperation) -> str:
    lines = [f"  scoreline {operation.name} {example}" for example in _EXAMPLES.get(operation.name, ())]
    if lines:
        lines = ["examples:", *lines, ""]
    lines += [
        "exit codes:",
        "  0  it passed" if operation.verdict else "  0  the answer was written",
        "  1  a file could not be read, scored or written",
        "  2  the command line, the spec or a setting is wrong",
    ]
    if operation.verdict:
        lines.append("  3  an alarm was raised" if operation.alerts else "  3  a limit is not met")
    if operation.blocks:
        lines.append("  4  the rows do not settle it")
    return "\n".join(lines)


def _add_large_job_flags(parser: argparse.ArgumentParser, operation: AnyOperation) -> None:
    group, streams = parser.add_argument_group("large jobs"), operation.from_batch is not None
    past = "before turning to summaries" if streams else "at most"
    about = f"rows to hold {past} (default: {_EXACT_ROWS}; wide rows count more)"
    group.add_argument("--exact-rows", type=int, default=_EXACT_ROWS, metavar="N", help=about)
    # An operation that cannot use a cluster hides these flags but accepts them, so its error can say why.
    about = "run on Dask: on this machine, or a scheduler's" if streams else argparse.SUPPRESS
    group.add_argument("--cluster", metavar="local|ADDRESS", help=about)
    about = "processes for --cluster local (default: one per core)" if streams else argparse.SUPPRESS
    group.add_argument("--workers", type=int, metavar="N", help=about)


def _check_usage(operation: AnyOperation, options: argparse.Namespace, models: list[str]) -> None:
    cluster, workers = getattr(options, "cluster", None), getattr(options, "workers", None)
    paths = [*options.files, *models]
    problems = {
        "--cluster takes local, or a Dask scheduler's address. For a column of patients, senders or "
        "other rows that belong together, use --cluster-id": cluster
        and cluster != "local"
        and ":" not in cluster,
        "--cluster works on summaries, and this needs all the rows in one place": (
            cluster and (operation.from_batch is None or models)
        ),
        "--cluster needs files that its workers can open, not standard input": (
            cluster and (not paths or STANDARD_INPUT in paths)
        ),
        "--workers goes with --cluster local, and is at least 1": (
            workers is not None and (cluster != "local" or workers < 1)
        ),
        "name a FILE, or pipe one in": not paths and sys.stdin.isatty(),
        "standard input can be read only once": models and paths.count(STANDARD_INPUT) > 1,
    }
    for problem, applies in problems.items():
        if applies:
            raise UsageError(problem)


def _read_cost_file(
    options: argparse.Namespace, spec: dict[str, Any], found: InputFiles, limits: Limits
) -> None:
    """Puts the table that --costs or the spec names into the spec. An entry such as cat,dog,10 is no path."""
    match getattr(options, "costs", None) or [spec.get("costs")]:
        case [str(path)] if "," not in path or Path(path).exists():
            from scoreline.readers.sources import read_cost_table

            options.costs, spec["costs"] = None, read_cost_table(found.at(path), limits)


class Command:
    def __init__(self, parser: argparse.ArgumentParser, operation: AnyOperation) -> None:
        self._operation, self._spec = operation, dict[str, Any]()
        request = next(iter(operation.schemas.values())).request
        self._fields, self._limits = FieldFlags(operation), LimitFlags(request)
        self._models = ModelFlags(request, operation.takes_rows)

        parser.description, parser.epilog = f"{operation.summary}.", _epilog(operation)
        parser.usage = "%(prog)s [FILE ...] [options]"
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        holds = "the rows" if operation.takes_rows else "summaries"
        about = f"files or folders of {holds}; - for standard input"
        parser.add_argument("files", nargs="*", metavar="FILE", help=about)
        default = "binary" if operation.takes_rows else "that of the summaries"
        parser.add_argument("--task", choices=list(operation.schemas), help=f"default: {default}")
        about = "a spec in TOML or JSON; flags win over it"
        parser.add_argument("--config", action=Once, metavar="PATH", help=about)
        Outputs.add_to(parser, operation)
        if operation.blocks:
            about = "exit with 0, not 4, if the rows do not settle it"
            parser.add_argument("--allow-inconclusive", action="store_true", help=about)
        self._models.add_to(parser)
        self._limits.add_to(parser)
        self._fields.add_to(parser)
        if operation.takes_rows:
            _add_large_job_flags(parser, operation)

    def run(self, options: argparse.Namespace) -> int:
        keep_freed_memory()
        self._options, limits, found = options, local_limits(load_settings()), InputFiles()
        model_paths = [path for _, path in self._models.paths(options)]
        outputs = Outputs(self._operation, options)
        _check_usage(self._operation, options, model_paths)
        TRACKER.set(ProgressBars())
        try:
            if options.config is not None:
                with self._as_usage(), in_source(options.config), unreadable_as_error(options.config):
                    self._spec = parse_spec(Path(found.file(options.config).path).read_bytes(), limits)
            paths = options.files or ([] if model_paths else [STANDARD_INPUT])
            files = [file for path in paths for file in found.at(path)]
            models = self._models.inputs(options, found)
            _read_cost_file(options, self._spec, found, limits)
            with self._as_usage():
                outputs.check(found)
            outcome = self._answer(files, models, limits)
            outputs.write(outcome, found)
        except InputError as error:
            say(self._in_flags(error))
            return 2 if self._limits.describe(error, self._spec) else 1
        except OSError as error:
            say(f"{error.filename or 'standard output'}: {error.strerror}.")
            return 1
        except MemoryError:
            say("there is not enough memory for these rows.")
            return 1
        if outcome.verdict == "inconclusive" and getattr(options, "allow_inconclusive", False):
            return 0
        return _EXIT_CODES[outcome.verdict]

    def _answer(self, files: list[LocalFile], models: list[ModelInput], limits: Limits) -> Outcome:
        # Imported late, because the readers of tables take a while to load and --help needs none.
        from scoreline.cli.jobs import FileJob

        operation, options, spec = self._operation, self._options, self._spec
        if operation.reads_summaries(vars(options) | spec):
            summaries = gather_summaries(files, limits)
            task = self._apply_flags(task_of(summaries), limits)
            return answer_summaries(operation, task, summaries, spec, limits)
        job = FileJob(
            operation.name, self._apply_flags("binary", limits), spec, Inputs(files, models), limits
        )
        with self._as_usage():
            job.spec()
        if options.cluster:
            from scoreline.cli.cluster import run_on_cluster

            return run_on_cluster(job, files, options.cluster, options.workers)
        return job.run(options.exact_rows)

    def _apply_flags(self, default: str, limits: Limits) -> str:
        """Writes the flags into the spec, and returns the task."""
        stated, tasks = self._spec.pop("task", default), list(self._operation.schemas)
        task: str = self._options.task or stated
        if task not in tasks:
            raise UsageError(f"the task is {quote(task)}, and this takes {', '.join(tasks)}")
        with self._as_usage():
            self._spec |= self._fields.read(self._options, task, limits)
        self._limits.apply(self._options, self._spec)
        self._models.apply(self._options, self._spec)
        return task

    @contextmanager
    def _as_usage(self) -> Iterator[None]:
        """An error raised inside is a fault of the command line or the spec, and not of the rows."""
        try:
            yield
        except InputError as error:
            raise UsageError(self._in_flags(error)) from None

    def _in_flags(self, error: InputError) -> str:
        """The error in the words of the command line, after the flag or spec entry that it is about."""
        options, terms = self._options, self._limits.terms | self._fields.terms | self._models.terms
        terms["`exact_rows`"] = "--exact-rows"
        message = reword(error.msg, terms)
        if error.place is not None and (error.place.source or error.place.column):
            return error.place.describe(message)
        field = str(error.loc[0]) if error.loc else None
        if field is None or (error.kind == "missing" and f"`{field}`" in error.msg and f"`{field}`" in terms):
            return message
        if subject := self._limits.describe(error, self._spec):
            return f"{subject}: {message}"
        if options.config and getattr(options, field, None) is None:
            return f"{options.config}: {path_of(error.loc)}: {message}"
        return f"{terms.get(f'`{field}`', flag(field))}: {message}"
