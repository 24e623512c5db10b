"""The routes that compute, made from the registry. They drive both the server and its OpenAPI document."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Literal

import orjson
from pydantic import Field, create_model

from scoreline.errors import InputError
from scoreline.operations.operation import JSON, AnyOperation, Outcome, media_type_of
from scoreline.operations.registry import OPERATIONS
from scoreline.operations.score import SCORE, score_counts
from scoreline.readers.inputs import Inputs, ModelInput, Upload
from scoreline.readers.json_body import read_json
from scoreline.readers.requests import read_request
from scoreline.readers.specs import parse_spec, validate_spec
from scoreline.render.document import Context
from scoreline.schemas.base import WHOLE, Model, validate
from scoreline.schemas.fields import ROW_FIELDS
from scoreline.schemas.service import FileColumns
from scoreline.schemas.specs import ReadingOptions, flat_part, given, model_roles, spec_of
from scoreline.server.errors import HttpError, fields_in
from scoreline.server.forms import Part, parts_by_name, read_form
from scoreline.settings import Limits
from scoreline.tasks.binary.schemas import CountsQuery

# The release named these before there was a rule.
_RELEASED_IDS = {"threshold_binary": "choose_threshold"}


class VerdictQuery(Model):
    fail_status: Annotated[int, WHOLE] = Field(
        409, description="The status of any verdict but `pass`.", json_schema_extra={"enum": [409, 200]}
    )

    def model_post_init(self, context: Any) -> None:
        if self.fail_status not in (200, 409):
            raise InputError(("fail_status",), "Use 409, the default, or 200.")


@cache
def with_formats(base: type[Model], formats: tuple[str, ...]) -> type[Model]:
    """`base` with the field `format`, if there is a choice."""
    if len(formats) < 2:
        return base
    choice: Any = Literal[formats], Field(formats[0], description="How the answer is written.")
    return create_model(f"{base.__name__}WithFormat", __base__=base, format=choice)


@dataclass(frozen=True)
class Reply:
    content: bytes
    media_type: str = "application/json"
    status: int = 200


class Route(ABC):
    path: str
    operation_id: str
    tag: str
    summary: str
    answer: type
    formats: tuple[str, ...] = (JSON,)
    body: ClassVar[Literal["json", "file"] | None]

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"

    @property
    @abstractmethod
    def query(self) -> type[Model]:
        """Validated before the body is received."""

    @abstractmethod
    def reply(self, query: Model, body: bytes, content_type: str, limits: Limits) -> Reply: ...


class OperationRoute(Route):
    def __init__(self, operation: AnyOperation, task: str) -> None:
        self.operation, self.task, self.request = operation, task, operation.schemas[task].request
        self.path = f"/v1/{task}" if operation is SCORE else f"/v1/{task}/{operation.name}"
        self.operation_id = _RELEASED_IDS.get(name := f"{operation.name}_{task}", name)
        self.tag, self.summary = operation.tag, operation.summary
        self.answer, self.formats = operation.schemas[task].answer, operation.formats

    @cached_property
    def query(self) -> type[Model]:
        return self._output_query

    @property
    def _output_query(self) -> type[Model]:
        return with_formats(VerdictQuery if self.operation.blocks else Model, self.formats)

    def reply(self, query: Model, body: bytes, content_type: str, limits: Limits) -> Reply:
        outcome, format_name = (
            self._outcome(query, body, content_type, limits),
            getattr(query, "format", JSON),
        )
        status = query.fail_status if isinstance(query, VerdictQuery) and outcome.verdict != "pass" else 200
        return Reply(outcome.write(format_name), media_type_of(format_name), status)

    @abstractmethod
    def _outcome(self, query: Model, body: bytes, content_type: str, limits: Limits) -> Outcome: ...


class JsonRoute(OperationRoute):
    body = "json"

    def _outcome(self, query: Model, body: bytes, content_type: str, limits: Limits) -> Outcome:
        # In one expression, so that the raw columns are freed before the work starts.
        source = read_request(self.task, self._validated(body, limits), limits)
        return self.operation.answer(source, limits)

    def _validated(self, body: bytes, limits: Limits) -> Model:
        try:
            return validate(self.request, read_json(body, limits), limits)
        except InputError as error:
            bare = error.kind == "object_type" and not error.loc
            wrapped = error.kind == "unknown_field" and error.loc[0] in ROW_FIELDS
            if not self.operation.takes_rows or not (bare or wrapped):
                raise
            advice = f"Send an array with an object per row to {self.path}/file."
            raise InputError(error.loc, f"{error.msg} {advice}", error.kind) from None


class FileRoute(OperationRoute):
    body = "file"

    def __init__(self, operation: AnyOperation, task: str) -> None:
        super().__init__(operation, task)
        self.path, self.operation_id = f"{self.path}/file", f"{operation.name}_file_{task}"
        self.summary += ", from files"

    @cached_property
    def query(self) -> type[Model]:
        return flat_part(spec_of(self.request), self._output_query)

    def _outcome(self, query: Model, body: bytes, content_type: str, limits: Limits) -> Outcome:
        from scoreline.readers.tables.sources import TableReader, read_cost_table

        single = ["request", *self.request.model_fields.keys() & {"costs"}]
        parts = parts_by_name(read_form(body, content_type), ["file", *model_roles(self.request)], single)
        stated, costs = parts.pop("request", []), parts.pop("costs", [])
        names = tuple(part.filename for found in parts.values() for part in found if part.filename)
        inputs, in_query = _inputs(parts), given(query, spec_of(self.request).model_fields)
        if not inputs.rows and not inputs.models:
            raise HttpError(("body", "file"), "The form has no file. Send the rows as `file`.", "missing")
        with fields_in("body", "request"):
            fields = parse_spec(stated[0].content, limits) if stated else {}
        if costs:
            with fields_in("body", "costs"):
                fields["costs"] = read_cost_table([Upload(costs[0].filename, costs[0].content)], limits)
        with fields_in(*(("body", "request") if stated else ("query",))), fields_in("query", only=in_query):
            spec = validate_spec(self.request, self.task, fields | in_query, inputs, limits)
            outcome = self.operation.answer(TableReader(self.task, spec, limits).read(inputs), limits)
        return replace(outcome, context=replace(outcome.context, sources=names))


def _inputs(parts: dict[str, list[Part]]) -> Inputs:
    several = sum(map(len, parts.values())) > 1

    def upload(part: Part) -> Upload:
        # An error about a lone file need not say which.
        return Upload(part.filename or part.name if several else None, part.content)

    rows = [upload(part) for part in parts.pop("file", [])]
    return Inputs(
        rows, [ModelInput(role, p.filename, [upload(p)]) for role, found in parts.items() for p in found]
    )


class CountsRoute(OperationRoute):
    body = None

    def __init__(self) -> None:
        super().__init__(SCORE, "binary")
        self.operation_id, self.summary = "score_counts", "Score four counts"

    @cached_property
    def query(self) -> type[Model]:
        return with_formats(CountsQuery, self.formats)

    def _outcome(self, query: Model, body: bytes, content_type: str, limits: Limits) -> Outcome:
        assert isinstance(query, CountsQuery)
        with fields_in("query"):
            return Outcome(SCORE, score_counts(query, limits), Context("binary", query))


class ColumnsRoute(Route):
    path, operation_id, tag, summary = "/v1/columns", "list_columns", "reports", "List a file's columns"
    answer, body = FileColumns, "file"

    @property
    def query(self) -> type[Model]:
        return ReadingOptions

    def reply(self, query: Model, body: bytes, content_type: str, limits: Limits) -> Reply:
        from scoreline.readers.tables.sources import list_columns

        assert isinstance(query, ReadingOptions)
        (file,) = parts_by_name(read_form(body, content_type), single=["file"])["file"]
        return Reply(orjson.dumps(list_columns(Upload(None, file.content), query, limits)))


def _routes_of(operation: AnyOperation) -> list[Route]:
    kinds = [JsonRoute, FileRoute] if operation.takes_rows else [JsonRoute]
    return [kind(operation, task) for task in operation.schemas for kind in kinds]


ROUTES = [
    *(route for operation in OPERATIONS.values() for route in _routes_of(operation)),
    CountsRoute(),
    ColumnsRoute(),
]
