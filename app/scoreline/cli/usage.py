"""What the commands' help says beyond the flags, and the ways in which flags can clash."""

import argparse
import sys

from scoreline.operations.operation import AnyOperation
from scoreline.readers.inputs import STANDARD_INPUT
from scoreline.schemas.decisions import Verdict

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 3, "inconclusive": 4}
_EXACT_ROWS = 5_000_000
_EXAMPLES = {
    "score": [
        "test.csv --y-true truth --y-score p_spam --pos-label spam",
        "test.csv --task multiclass --y-true animal --y-score cat --y-score dog --y-score fox",
        "labels.csv --model predictions.csv --id row --group-by site -o report.html",
    ],
    "threshold": ["test.csv --objective specificity --min recall=0.95"],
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
    "summarize": ["monday.csv --group-by site -o monday.json"],
    "merge": ["monday.json tuesday.json -o week.json -o week.html"],
}


def epilog(operation: AnyOperation) -> str:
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
        lines.append("  3  a limit is not met")
    if operation.blocks:
        lines.append("  4  the rows do not settle it")
    return "\n".join(lines)


def add_large_job_flags(parser: argparse.ArgumentParser, operation: AnyOperation) -> None:
    group, streams = parser.add_argument_group("large jobs"), operation.from_batch is not None
    past = "before turning to summaries" if streams else "at most"
    about = f"rows to hold {past} (default: {_EXACT_ROWS}; wide rows count more)"
    group.add_argument("--exact-rows", type=int, default=_EXACT_ROWS, metavar="N", help=about)
    # The others know these flags only to say why they do not apply.
    about = "run on Dask: on this machine, or a scheduler's" if streams else argparse.SUPPRESS
    group.add_argument("--cluster", metavar="local|ADDRESS", help=about)
    about = "processes for --cluster local (default: one per core)" if streams else argparse.SUPPRESS
    group.add_argument("--workers", type=int, metavar="N", help=about)


def check_usage(
    parser: argparse.ArgumentParser, operation: AnyOperation, options: argparse.Namespace, models: list[str]
) -> None:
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
            parser.error(problem)
