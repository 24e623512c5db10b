"""What the command and the library share: their limits, summaries from files, and saving to files."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from scoreline.data.dataset import Source
from scoreline.errors import InputError, Place, path_of
from scoreline.operations.operation import JSON, AnyOperation, Outcome
from scoreline.readers.inputs import InputFiles
from scoreline.readers.requests import Summaries
from scoreline.render.formats import FORMATS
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
_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)")


def local_limits(limits: Limits) -> Limits:
    """Of settings, this keeps only the limits, so that no API key is sent to a cluster with them."""
    values = {name: sys.maxsize if name in _LIFTED else getattr(limits, name) for name in Limits.model_fields}
    return Limits.model_validate(values)


def current_limits() -> Limits:
    """The local limits under this process's environment, which a program may change between two calls."""
    return _limits_for(tuple(map(os.environ.get, _VARIABLES)))


@lru_cache(maxsize=1)
def _limits_for(values: tuple[str | None, ...]) -> Limits:
    # Reading the settings takes longer than scoring a small batch, so it is done only when a value changes.
    return local_limits(Limits())


def task_of(summaries: Summaries) -> str:
    """The task of the first summary. If that is unknown, validation as binary will report it."""
    return summaries.task if summaries.task in TASKS else "binary"


def answer_summaries(
    operation: AnyOperation, task: str, summaries: Summaries, fields: Mapping[str, Any], limits: Limits
) -> Outcome:
    if "group_by" in fields:
        message = "This names columns of rows, and these are summaries, whose groups are fixed. Leave it out."
        raise InputError(("group_by",), message)
    try:
        request = validate(operation.schemas[task].request, {**fields, "summaries": summaries.values}, limits)
        return operation.answer(Source(task, request), limits)
    except InputError as error:
        match error.loc:
            case ("summaries", int(index), *inside) if summaries.files[index]:
                where = ": ".join(filter(None, [summaries.files[index], path_of(tuple(inside))]))
                raise error.at(error.loc, Place(where)) from None
        raise


def may_be_a_column(path: str) -> bool:
    """Whether a model's path is more likely a column's name, given in the wrong place."""
    return not Path(path).suffix and not Path(path).exists()


def format_of(path: Path) -> str | None:
    ending = path.suffix.lower()
    if ending == f".{JSON}":
        return JSON
    return next((name for name, each in FORMATS.items() if ending in each.endings), None)


def save_all(contents: Mapping[Path, bytes], inputs: InputFiles) -> None:
    """Writes each file beside its place first, and replaces none until all have been written."""
    inputs.check_outputs(contents)
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            try:
                if _STREAM.fullmatch(str(path)) or (path.exists() and not path.is_file()):
                    # A device or a pipe cannot be replaced, and /dev/stdout may be a log to keep.
                    with path.open("ab") as stream:
                        stream.write(content)
                    continue
                target = Path(os.path.realpath(path))
                draft = drafts[target] = target.with_name(f".scoreline-{os.urandom(4).hex()}.tmp")
                draft.write_bytes(content)
                if target.exists():
                    shutil.copymode(target, draft)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
