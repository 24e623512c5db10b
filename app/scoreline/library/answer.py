"""What a function returns."""

import os
from pathlib import Path
from typing import Any

import orjson

from scoreline.errors import InputError, quote
from scoreline.operations.operation import JSON, Outcome
from scoreline.operations.registry import OPERATIONS
from scoreline.operations.saving import format_of, save_all
from scoreline.readers.inputs import InputFiles
from scoreline.render.formats.text import without_ci_commands


class Answer(dict[str, Any]):
    """The JSON answer as a dictionary, which can also show and save itself."""

    def __init__(self, outcome: Outcome, inputs: InputFiles) -> None:
        super().__init__(orjson.loads(outcome.write(JSON)))
        self._operation, self._context = outcome.operation.name, outcome.context
        self._inputs = inputs

    def to_dict(self) -> Any:
        """A copy, made of plain dictionaries and lists."""
        return orjson.loads(orjson.dumps(self))

    def render(self, format: str) -> bytes:  # noqa: A002
        """The answer as "json", "text", "markdown", "html", "svg", "png" or, for a gate, "junit"."""
        operation = OPERATIONS[self._operation]
        if format not in operation.formats:
            raise InputError(
                ("format",), f"This can be written as {', '.join(operation.formats)}, not {quote(format)}."
            )
        return Outcome(operation, self, self._context).write(format)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:  # noqa: A002
        """Writes it whole or not at all, in the format of the path's ending, and never over an input."""
        if (name := format or format_of(Path(path))) is None:
            raise InputError(
                ("path",), "The ending names no format. Use one such as .html or .json, or pass `format`."
            )
        save_all({Path(path): self.render(name)}, self._inputs)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        # The class of a spec is made at run time, so another process could not rebuild the context.
        return dict, (dict(self),)

    @property
    def _readable(self) -> bool:
        return OPERATIONS[self._operation].document is not None

    def __repr__(self) -> str:
        if not self._readable:
            return without_ci_commands(super().__repr__())
        return self.render("text").decode().rstrip()

    def _repr_html_(self) -> str | None:
        return self.render("html").decode() if self._readable else None
