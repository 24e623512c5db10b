"""An operation's flags, worked out from its schemas, and the spec that they spell."""

import argparse
from collections.abc import Iterator
from typing import Any

from pydantic.fields import FieldInfo

from scoreline.core.rows import Task
from scoreline.errors import InputError, reword
from scoreline.operations.operation import AnyOperation
from scoreline.schemas.base import Model
from scoreline.schemas.fields import is_list, marked, parts_of
from scoreline.schemas.queries import validate_query
from scoreline.schemas.specs import SPEC_NAMES, NamesOf, flat_part, given, spec_of
from scoreline.settings import Limits


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class FieldFlags:
    """A flag for each field that holds a plain value, or a list of them."""

    def __init__(self, operation: AnyOperation) -> None:
        self._models = {
            task: spec_of(schemas.request) if operation.takes_rows else schemas.request
            for task, schemas in operation.schemas.items()
        }
        self._fields: dict[str, FieldInfo] = {}
        for task in self._models:
            self._fields = self._flat(task).model_fields | self._fields

    def _flat(self, task: Task) -> type[Model]:
        return flat_part(self._models[task])

    @property
    def terms(self) -> dict[str, str]:
        """What the command calls each field."""
        renamed = {f"`{name}`": flag(other) for name, other in SPEC_NAMES.items() if other in self._fields}
        return {f"`{name}`": flag(name) for name in self._fields} | renamed

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        naming = {name for model in self._models.values() for name in marked(model, NamesOf)}
        columns = parser.add_argument_group("columns", "Repeat a flag to name several.") if naming else parser
        for name in sorted(naming, key=lambda name: (not name.startswith("y_"), name != "y_true", name)):
            columns.add_argument(flag(name), action="append", metavar="COLUMN", help=self._help(name))
        options = parser.add_argument_group("options", "Repeat a flag for a list.")
        for name in sorted(self._fields.keys() - naming):
            if _is_switch(self._fields[name]):
                options.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=self._help(name))
            else:
                options.add_argument(flag(name), action="append", metavar="VALUE", help=self._help(name))

    def _help(self, name: str) -> str:
        field = self._fields[name]
        tasks = [task for task in self._models if name in self._flat(task).model_fields]
        text = reword(field.description or "", self.terms).replace("%", "%%")
        if field.default not in (None, False, []):
            text += f" Default: {field.default}."
        return text if len(tasks) == len(self._models) else f"{text} ({', '.join(tasks)})"

    def read(self, options: argparse.Namespace, task: Task, limits: Limits) -> dict[str, Any]:
        model = self._flat(task)
        return given(validate_query(model, self._pairs(options, task), limits), model.model_fields)

    def _pairs(self, options: argparse.Namespace, task: Task) -> Iterator[tuple[str, str]]:
        fields = self._flat(task).model_fields
        for name in self._fields:
            if (stated := getattr(options, name)) is None:
                continue
            values = stated if isinstance(stated, list) else [str(stated)]
            if name not in fields:
                raise InputError((name,), f"It does not apply to --task {task}.")
            if len(values) > 1 and not is_list(fields[name]):
                raise InputError((name,), f"It can be given only once for --task {task}.")
            yield from ((name, value) for value in values)


def _is_switch(field: FieldInfo) -> bool:
    return any(part is bool for part in parts_of(field))
