"""A table's rows as the columns of a request, with the way back from a row to its line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from scoreline.errors import InputError, Place, quote
from scoreline.readers.tables import cells
from scoreline.readers.tables.decimals import Decimals
from scoreline.readers.tables.table import Block, Table, columns_found, find_column
from scoreline.schemas.files import ROLES, FileQuery
from scoreline.schemas.labels import Labels
from scoreline.settings import Limits

# A role, and for `group_by` the column.
Key = tuple[str, str | None]


@dataclass(frozen=True)
class Run:
    """Consecutive rows of one file."""

    columns: dict[Key, Any]
    # The columns behind each role, as the caller named them.
    names: dict[str, list[str]]
    lines: Sequence[int]
    unit: str
    source: str | None

    @property
    def cells(self) -> int:
        return sum(
            column.size if isinstance(column, np.ndarray) else len(column) for column in self.columns.values()
        )

    def error(self, row: int, column: str, cause: InputError) -> InputError:
        return cause.at((), Place(self.source, self.lines[row], column, self.unit))


def expected_names(query: FileQuery) -> list[str]:
    named = [name for role in ROLES for name in query.named(role)]
    return named + [role for role in ROLES[:3] if not query.named(role)]


def _select(header: list[str], query: FileQuery) -> dict[str, dict[str, int]]:
    """For each role in use, its columns and their places in the header."""
    chosen: dict[str, dict[str, int]] = {}
    has_output = bool(query.named("y_pred") or query.named("y_score"))
    for role in ROLES:
        named = query.named(role)
        by_default = role == "y_true" or (role in ("y_pred", "y_score") and not has_output)
        for name in named or [role] * by_default:
            index = find_column(header, name, (role,))
            if index is not None:
                chosen.setdefault(role, {})[name] = index
            elif named:
                message = f"There is no column {quote(name)}. {columns_found(header)}"
                raise InputError((role,), message, "unknown_column")
    if "y_true" not in chosen:
        message = f"Name the column of actual labels with `y_true`. {columns_found(header)}"
        raise InputError(("y_true",), message, "missing")
    if "y_pred" not in chosen and "y_score" not in chosen:
        message = f"Name the model's output with `y_pred`, `y_score` or both. {columns_found(header)}"
        raise InputError(("y_score",), message, "missing")
    return chosen


def read_runs(table: Table, query: FileQuery, limits: Limits, source: str | None = None) -> Iterator[Run]:
    chosen = _select(table.names, query)
    names = {role: list(columns) for role, columns in chosen.items()}
    converter = _Converter(query, Decimals(query.decimal, table.delimiter), limits)
    for block in table.blocks(
        list(dict.fromkeys(index for columns in chosen.values() for index in columns.values()))
    ):
        if block.lines:
            run = Run({}, names, block.lines, table.unit, source)
            for role, columns in chosen.items():
                run.columns.update(converter.convert(role, columns, block, run))
            yield run


@dataclass(frozen=True)
class _Converter:
    query: FileQuery
    decimals: Decimals
    limits: Limits

    def convert(self, role: str, columns: dict[str, int], block: Block, run: Run) -> dict[Key, Any]:
        found = {}
        for name, index in columns.items():
            try:
                found[name] = self._column(role, block.cells[index], alone=len(columns) == 1)
            except InputError as error:
                raise run.error(int(error.loc[0]) if error.loc else 0, name, error) from None
            except MemoryError:
                raise
            except (pa.ArrowException, ValueError, OverflowError):
                cause = InputError((), "its type cannot be read as labels or numbers.", "file_invalid")
                raise run.error(0, name, cause) from None
        if role == "group_by":
            return {(role, name): column for name, column in found.items()}
        parts = list(found.values())
        per_class = self.query.task == "multilabel" if role != "y_score" else self.query.task != "binary"
        side_by_side = (
            per_class and role in ROLES[:3] and isinstance(parts[0], np.ndarray) and parts[0].ndim == 1
        )
        return {(role, None): np.stack(parts, axis=1) if side_by_side else parts[0]}

    def _column(self, role: str, column: Any, alone: bool) -> Any:
        task = self.query.task
        if role == "group_by":
            return cells.labels_of(column, self.limits, required=False)
        if role == "y_score" and task != "binary" and alone and cells.holds_lists(column):
            return cells.matrix_of(column, self.limits)
        if role not in ("y_true", "y_pred"):
            return cells.numbers_of(column, self.decimals, self.limits)
        if task == "multilabel":
            listed = alone and cells.holds_lists(column)
            return cells.label_lists_of(column) if listed else cells.flags_of(column, self.limits)
        return cells.labels_of(column, self.limits, required=role == "y_true" or task == "binary")


def other_columns(source: str | None, first: str | None) -> InputError:
    message = f"{source} has other columns than {first}. Name those to use, such as `y_score`."
    return InputError((), message, "unknown_column")


def join_runs(runs: Sequence[Run]) -> dict[Key, Any]:
    first = runs[0]
    for run in runs:
        if run.names != first.names:
            raise other_columns(run.source, first.source)
        for key, column in run.columns.items():
            if _form(column) != _form(first.columns[key]):
                cause = InputError(
                    (), "the cells here are lists of another length than those before.", "ragged_matrix"
                )
                raise run.error(0, run.names[key[0]][0], cause)
    return {key: _join([run.columns[key] for run in runs]) for key in first.columns}


def _form(column: Any) -> Any:
    return column.shape[1:] if isinstance(column, np.ndarray) else type(column)


def _join(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(parts[0], list):
        return [row for part in parts for row in part]
    index: dict[str | None, int] = {}
    tables = [
        np.array([index.setdefault(name, len(index)) for name in part.names], np.int32) for part in parts
    ]
    return Labels(
        list(index), np.concatenate([table[part.codes] for table, part in zip(tables, parts, strict=True)])
    )
