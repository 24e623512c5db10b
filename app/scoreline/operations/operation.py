"""What an operation declares. From this, each door makes its routes, its command or its function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import orjson

from scoreline.core.arrays import cached_property
from scoreline.core.rows import Task
from scoreline.data.source import Source, locating
from scoreline.operations.examples import Sample
from scoreline.operations.summaries.batches import Batch
from scoreline.render import FORMATS
from scoreline.render.document import Context, Document
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.decisions import Verdict
from scoreline.schemas.fields import marked
from scoreline.settings import Limits

Data = TypeVar("Data")
Request = TypeVar("Request", bound=Model)
Answer = TypeVar("Answer", bound=Mapping[str, object])

JSON = "json"


@dataclass(frozen=True)
class Schemas:
    request: type[Model]
    answer: type


@dataclass(frozen=True)
class Operation(Generic[Data, Request, Answer]):
    name: str
    # One line, as an order: "Decide whether a model may ship".
    summary: str
    # Its group in the API reference.
    tag: str
    schemas: Mapping[Task, Schemas]
    load: Callable[[Source, Limits], Data]
    run: Callable[[Data, Request, Limits], Answer]
    example: Callable[[Sample], dict[str, Any]]
    document: Callable[[Answer, Context[Request]], Document] | None = None
    # Decides the command's exit code.
    verdict: Callable[[Answer], Verdict] | None = None
    # Whether it stands in a pipeline's way: its document has test cases, and only a pass is a 200.
    blocks: bool = False
    # The answer from summaries, for more rows than memory holds.
    from_batch: Callable[[Batch, Request, list[str], Limits], Mapping[str, object]] | None = None

    @property
    def formats(self) -> tuple[str, ...]:
        if self.document is None:
            return (JSON,)
        return (JSON, *(name for name, each in FORMATS.items() if self.blocks or not each.needs_cases))

    @property
    def takes_rows(self) -> bool:
        return all(marked(schemas.request, ColumnType) for schemas in self.schemas.values())

    def answer(self, source: Source, limits: Limits) -> "Outcome":
        request: Any = source.request
        with locating(source.origins):
            answer = self.run(self.load(source, limits), request, limits)
        return Outcome(self, answer, Context(source.task, request, source.tables, source.column_names))


AnyOperation = Operation[Any, Any, Any]


@dataclass(frozen=True)
class Outcome:
    """An answer, with what it takes to write it for a reader."""

    operation: AnyOperation
    answer: Mapping[str, object]
    context: Context[Any]

    @property
    def verdict(self) -> Verdict:
        return self.operation.verdict(self.answer) if self.operation.verdict else "pass"

    @cached_property
    def document(self) -> Document:
        assert self.operation.document is not None
        return self.operation.document(self.answer, self.context)

    def write(self, format_name: str) -> bytes:
        return orjson.dumps(self.answer) if format_name == JSON else FORMATS[format_name].write(self.document)


def media_type_of(format_name: str) -> str:
    return "application/json" if format_name == JSON else FORMATS[format_name].media_type
