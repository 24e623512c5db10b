"""What an operation declares. From this, each interface makes its routes, its command or its function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import new_class
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, cast

import orjson
from pydantic import Field, create_model

from scoreline.core.arrays import cached_property
from scoreline.data.dataset import Source, locating
from scoreline.data.few_labels import ONLY_LABELLED
from scoreline.operations.decisions import Verdict
from scoreline.render import prose
from scoreline.render.document import Context, Document, Records
from scoreline.render.formats import FORMATS
from scoreline.schemas.base import Model, marked
from scoreline.schemas.columns import ColumnType
from scoreline.settings import Limits
from scoreline.tasks.registry import TASKS
from scoreline.tasks.task import AnyTask

if TYPE_CHECKING:
    from scoreline.operations.summaries.batches import Batch

Data = TypeVar("Data")
Request = TypeVar("Request", bound=Model)
Answer = TypeVar("Answer", bound=Mapping[str, object])

JSON = "json"


@dataclass(frozen=True)
class Schemas:
    request: type[Model]
    answer: type


def request_for(task: AnyTask, noun: str, *bases: type[Model], about: str, **fields: Any) -> type[Model]:
    """Makes an operation's request for a task, such as BinaryGateRequest, from the schemas that it joins."""
    if (option := task.decision_option) and option in bases:
        about += f" `{option.field}` serves the models that have none of their own."
    return create_model(task.titled(noun), __base__=bases, __doc__=about, **fields)


def answer_for(task: AnyTask, noun: str, base: type, **fields: tuple[Any, str]) -> type:
    """Makes an operation's answer for a task, from `base` and fields of a type and a description."""
    described = {name: Annotated[kind, Field(description=about)] for name, (kind, about) in fields.items()}
    namespace = {"__annotations__": described, "__module__": base.__module__}
    return new_class(task.titled(noun), (base,), exec_body=lambda body: body.update(namespace))


@dataclass(frozen=True)
class Operation(Generic[Data, Request, Answer]):
    name: str
    # One line, as an order: "Decide whether a model may ship".
    summary: str
    # Its group in the API reference.
    tag: str
    # Its request and its answer for a task, or None if it does not serve that task.
    schemas_for: Callable[[AnyTask], Schemas | None]
    load: Callable[[AnyTask, Source, Limits], Data]
    run: Callable[[AnyTask, Data, Request, Limits], Answer]
    example: Callable[[AnyTask], dict[str, Any]]
    document: Callable[[AnyTask, Answer, Context[Request]], Document] | None = None
    # The answer as a flat table, for the format csv. If that names its gauges, say so here for prometheus.
    records: Callable[[Answer], Records] | None = None
    has_gauges: bool = False
    # In place of `records`, a table that needs more of the rows than the answer has.
    export: Callable[[Data], Records] | None = None
    # Decides the command's exit code.
    verdict: Callable[[Answer], Verdict] | None = None
    # Whether it stands in a pipeline's way: its document has test cases, and only a pass is a 200.
    blocks: bool = False
    # Whether a fail is a 409 although the operation does not block.
    alerts: bool = False
    # The answer from summaries, for more rows than memory holds.
    from_batch: Callable[[AnyTask, "Batch", Request, list[str], Limits], dict[str, Any]] | None = None

    @cached_property
    def schemas(self) -> dict[str, Schemas]:
        """For each task that it serves, by the task's name."""
        return {name: found for name, task in TASKS.items() if (found := self.schemas_for(task))}

    @property
    def formats(self) -> tuple[str, ...]:
        has = {
            "document": self.document,
            "cases": self.blocks,
            "records": self.records or self.export,
            "gauges": self.has_gauges,
        }
        return (JSON, *(name for name, each in FORMATS.items() if has[each.reads]))

    @property
    def takes_rows(self) -> bool:
        return all(marked(schemas.request, ColumnType) for schemas in self.schemas.values())

    def reads_summaries(self, fields: Mapping[str, object]) -> bool:
        """Whether the caller's files hold summaries. Where they could hold rows, naming a column says so."""
        requests = [schemas.request for schemas in self.schemas.values()]
        if "summaries" not in requests[0].model_fields:
            return False
        return all(fields.get(name) is None for each in requests for name in marked(each, ColumnType))

    def answer(self, source: Source, limits: Limits) -> "Outcome":
        task, request = TASKS[source.task], cast(Request, source.request)
        with locating(source.origins):
            data = self.load(task, source, limits)
            answer = self.run(task, data, request, limits)
        context = Context(source.task, request, source.tables, source.column_names, source.sheets)
        return Outcome(self, answer, context, data if self.export else None)


AnyOperation = Operation[Any, Any, Any]


@dataclass(frozen=True)
class Outcome:
    """An answer, with what it takes to write it for a reader."""

    operation: AnyOperation
    answer: Mapping[str, object]
    context: Context[Any]
    # The loaded rows, which are kept only if the operation can export them.
    data: Any = None

    @property
    def verdict(self) -> Verdict:
        return self.operation.verdict(self.answer) if self.operation.verdict else "pass"

    @cached_property
    def document(self) -> Document:
        assert self.operation.document is not None
        document = self.operation.document(TASKS[self.context.task], self.answer, self.context)
        # This warning changes what every figure means, so it goes right below the headline.
        first = [line for line in document.warnings if line.startswith(ONLY_LABELLED)]
        rest = [line for line in document.warnings if line not in first]
        document = replace(document, sentences=[*first, *document.sentences], warnings=rest)
        return prose.finished(document, self.context)

    @property
    def records(self) -> Records:
        if self.operation.export:
            return self.operation.export(self.data)
        assert self.operation.records is not None
        return self.operation.records(self.answer)

    def write(self, format_name: str) -> bytes:
        if format_name == JSON:
            return orjson.dumps(self.answer)
        chosen = FORMATS[format_name]
        return chosen.write(self.records if chosen.reads in ("records", "gauges") else self.document)


def media_type_of(format_name: str) -> str:
    return "application/json" if format_name == JSON else FORMATS[format_name].media_type
