"""What a function returns."""

import math
import os
from pathlib import Path
from typing import Any

import orjson

from scoreline.errors import InputError, quote
from scoreline.operations.local import format_of, save_all
from scoreline.operations.operation import JSON, Outcome
from scoreline.operations.registry import OPERATIONS
from scoreline.readers.inputs import InputFiles
from scoreline.render.document import Records
from scoreline.render.text import without_ci_commands


class Answer(dict[str, Any]):
    """The JSON answer as a dictionary, which can also show and save itself."""

    def __init__(self, outcome: Outcome, inputs: InputFiles) -> None:
        super().__init__(orjson.loads(outcome.write(JSON)))
        self._operation, self._context = outcome.operation.name, outcome.context
        self._inputs, self._data = inputs, outcome.data

    def to_dict(self) -> Any:
        """A copy, made of plain dictionaries and lists."""
        return orjson.loads(orjson.dumps(self))

    def render(self, format: str) -> bytes:  # noqa: A002
        """The answer in a format such as "json", "text", "markdown", "html", "svg", "png" or "csv"."""
        return self._outcome(format).write(format)

    def rows(self) -> list[dict[str, Any]]:
        """The rows of the format csv, as in `pandas.DataFrame(report.rows())`."""
        return self._records("csv", "rows").dictionaries()

    def flat(self) -> dict[str, float]:
        """Every metric as a float, with NaN for undefined, as an experiment tracker takes them.

        The keys are like "recall", "recall_ci_low", "site/north/recall" and "class/cat/recall".
        The slice of the rows that lack a site is "site/missing".
        """
        values, records = {}, self._records("prometheus", "flat")
        for row in (records.present or records).dictionaries():
            value = "missing" if row["value"] is None else row["value"]
            where = f"{row['by']}/{value}/" if row["by"] is not None else ""
            name = where + (
                row["metric"] if row.get("label") is None else f"class/{row['label']}/{row['metric']}"
            )
            if name in values:
                message = f"Two numbers would have the key {quote(name)}. Rename the group, or use rows()."
                raise InputError(("groups",), message, "duplicate")
            values[name] = math.nan if row["estimate"] is None else float(row["estimate"])
            values |= {f"{name}_{key}": row[key] for key in ("ci_low", "ci_high") if row[key] is not None}
        return values

    def _records(self, format_name: str, method: str) -> Records:
        served = [name for name, each in OPERATIONS.items() if format_name in each.formats]
        if self._operation not in served:
            raise InputError((), f"{method}() is only for the answers of {', '.join(served)}.")
        return self._outcome(format_name).records

    def _outcome(self, format_name: str) -> Outcome:
        operation = OPERATIONS[self._operation]
        if format_name not in operation.formats:
            message = f"This can be written as {', '.join(operation.formats)}, not {quote(format_name)}."
            raise InputError(("format",), message)
        return Outcome(operation, self, self._context, self._data)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:  # noqa: A002
        """Writes it whole or not at all, in the format of the path's ending, and never over an input."""
        if (name := format or format_of(Path(path))) is None:
            message = "The ending names no format. Use one such as .html or .json, or pass `format`."
            raise InputError(("path",), message)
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
