"""What the command and the library share, as interfaces that serve one caller on the caller's own machine."""

import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from scoreline.data.source import Source
from scoreline.errors import InputError, Place, path_of
from scoreline.operations.operation import AnyOperation, Outcome
from scoreline.readers.summaries import Summaries
from scoreline.schemas.base import validate
from scoreline.settings import PREFIX, Limits
from scoreline.tasks.registry import TASKS

# These protect a shared server. A local job may take as much as its machine has.
_LIFTED = (
    "max_rows",
    "max_cells",
    "max_parquet_bytes",
    "max_decompressed_bytes",
    "max_json_values",
    "max_answer_values",
)
_VARIABLES = [f"{PREFIX}{name.upper()}" for name in Limits.model_fields if name not in _LIFTED]


def local_limits(limits: Limits) -> Limits:
    kept: dict[str, Any] = {name: getattr(limits, name) for name in Limits.model_fields}
    kept.update(dict.fromkeys(_LIFTED, sys.maxsize))
    return Limits.model_construct(**kept)


def current_limits() -> Limits:
    """The local limits under this process's environment, which a program may change between two calls."""
    return _limits_for(tuple(map(os.environ.get, _VARIABLES)))


@lru_cache(maxsize=1)
def _limits_for(values: tuple[str | None, ...]) -> Limits:
    # Reading the settings takes longer than scoring a small batch, so it is done only when a value changes.
    return local_limits(Limits())


def task_of(summaries: Summaries) -> str:
    """That of the first summary. If it names none that is known, validation will say so."""
    return summaries.task if summaries.task in TASKS else "binary"


def answer_summaries(
    operation: AnyOperation, task: str, summaries: Summaries, fields: Mapping[str, Any], limits: Limits
) -> Outcome:
    try:
        request = validate(operation.schemas[task].request, {**fields, "summaries": summaries.values}, limits)
        return operation.answer(Source(task, request), limits)
    except InputError as error:
        match error.loc:
            case ("summaries", int(index), *inside) if summaries.files[index]:
                where = (
                    f"{summaries.files[index]}: {path_of(tuple(inside))}"
                    if inside
                    else summaries.files[index]
                )
                raise error.at(error.loc, Place(where)) from None
        raise
