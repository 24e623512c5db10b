"""What the command and the library share, as doors that serve one caller on the caller's own machine."""

import sys
from collections.abc import Mapping
from typing import Any

from scoreline.core.rows import Task
from scoreline.data.source import Source
from scoreline.errors import InputError, Place, path_of
from scoreline.operations.operation import AnyOperation, Outcome
from scoreline.readers.summaries import Summaries
from scoreline.schemas.base import validate
from scoreline.settings import Limits

# These protect a shared server. A local job may take as much as its machine has.
_LIFTED = (
    "max_rows",
    "max_cells",
    "max_parquet_bytes",
    "max_decompressed_bytes",
    "max_json_values",
    "max_work",
    "max_answer_values",
)


def local_limits(limits: Limits) -> Limits:
    kept: dict[str, Any] = {name: getattr(limits, name) for name in Limits.model_fields}
    kept.update(dict.fromkeys(_LIFTED, sys.maxsize))
    return Limits.model_construct(**kept)


def answer_summaries(
    operation: AnyOperation, task: Task, summaries: Summaries, fields: Mapping[str, Any], limits: Limits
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
