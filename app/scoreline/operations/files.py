"""A report from a file: its rows become the same request that JSON would make."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from scoreline.errors import InputError
from scoreline.operations.report.score import report
from scoreline.schemas.base import validate
from scoreline.schemas.files import FileColumns, FileOptions, FileQuery
from scoreline.schemas.labels import label_from_text
from scoreline.schemas.queries import NoQuery
from scoreline.schemas.reports import Report
from scoreline.schemas.requests import REPORT_REQUESTS, ReportRequest
from scoreline.settings import Limits

# The readers load pyarrow, which JSON callers should not wait for: functions here import them when called.
if TYPE_CHECKING:
    from scoreline.readers.tables.runs import Run

T = TypeVar("T")
_COLUMN_FIELDS = {"y_true", "y_pred", "y_score", *FileOptions.model_fields}


def describe_file(query: NoQuery, data: bytes, limits: Limits) -> FileColumns:
    from scoreline.readers.tables.formats import open_bytes
    from scoreline.readers.tables.preview import preview

    return {"columns": preview(open_bytes(data, ["y_true"], limits), limits)}


def report_on_file(query: FileQuery, data: bytes, limits: Limits) -> Report:
    from scoreline.readers.tables.formats import open_bytes
    from scoreline.readers.tables.runs import expected_names, read_runs

    runs, rows, cells = [], 0, 0
    for run in read_runs(open_bytes(data, expected_names(query), limits), query, limits):
        runs.append(run)
        rows, cells = rows + len(run.lines), cells + run.cells
        for limit, amount in ("max_rows", rows), ("max_cells", cells):
            limits.check(limit, amount, (), "Score it with `scoreline score`, or in pieces.")
    return report_on_runs(runs, query, limits)


def no_rows() -> InputError:
    return InputError((), "There is a header, but no rows.", "no_rows")


def report_on_runs(runs: Sequence["Run"], query: FileQuery, limits: Limits) -> Report:
    if not runs:
        raise no_rows()
    answer = apply_to_runs(report, runs, query, limits)
    answer["columns"] = columns_used(runs[0])
    return answer


def columns_used(run: "Run") -> list[str]:
    return list(dict.fromkeys(name for names in run.names.values() for name in names))


def apply_to_runs(
    operation: Callable[[ReportRequest, Limits], T], runs: Sequence["Run"], query: FileQuery, limits: Limits
) -> T:
    from scoreline.readers.tables.runs import join_runs

    fields: dict[str, Any] = {name: getattr(query, name) for name in query.model_fields_set - _COLUMN_FIELDS}
    for (role, name), column in join_runs(runs).items():
        if name is None:
            fields[role] = column
        else:
            fields.setdefault("groups", {})[name] = column
    # Columns side by side carry the names of their classes.
    names = next(
        (names for role in ("y_score", "y_true") if len(names := runs[0].names.get(role, [])) > 1), None
    )
    if names and "labels" not in fields:
        fields["labels"] = [label_from_text(name) for name in names]
    try:
        return operation(validate(REPORT_REQUESTS[query.task], fields, limits), limits)
    except InputError as error:
        raise _in_terms_of_the_file(error, runs) from None


def _in_terms_of_the_file(error: InputError, runs: Sequence["Run"]) -> InputError:
    field, *path = error.loc or ("",)
    columns = runs[0].names.get(str(field), [])
    if field == "groups":
        field, columns, path = "group_by", [str(step) for step in path[:1]], path[1:]
    if not columns or not path or not isinstance(row := path[0], int):
        return error.at((field,) if field else ())
    for run in runs:
        if row < len(run.lines):
            break
        row -= len(run.lines)
    return run.error(row, columns[int(path[1])] if len(columns) > 1 and path[1:] else columns[0], error)
