"""The routes that compute, made from the registry of operations, and the work that answers a request."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Literal

import orjson
from pydantic import Field, create_model

from scoreline.errors import InputError
from scoreline.operations.operation import JSON, AnyOperation, Outcome, media_type_of
from scoreline.operations.registry import OPERATIONS
from scoreline.operations.score import SCORE, score_counts
from scoreline.readers.inputs import Inputs, ModelInput, Upload, gunzip
from scoreline.readers.json_reader import read_json
from scoreline.readers.requests import parse_spec, read_request, validate_spec
from scoreline.render.document import Context
from scoreline.schemas.base import ROW_FIELDS, WHOLE, Model, validate
from scoreline.schemas.reports import FileColumns
from scoreline.schemas.specs import ReadingOptions, flat_part, given, model_roles, spec_of, validate_query
from scoreline.server.forms import Part, parts_by_name, read_form
from scoreline.server.responses import HttpError, Response, fields_in, refusal, respond
from scoreline.settings import Limits
from scoreline.tasks.binary.schemas import CountsQuery

# Generated clients name their functions after these ids, so an id that has been released must not change.
_RELEASED_IDS = {"threshold_binary": "choose_threshold"}
# A report may have inline styles and embedded pictures. It may run no script and fetch nothing.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
# On a smaller answer, gzip would cost more time than it saves within a data centre.
_WORTH_COMPRESSING = 2**16


class VerdictQuery(Model):
    fail_status: Annotated[int, WHOLE] = Field(
        409,
        description="The status of a gate that does not pass, or an alarm.",
        json_schema_extra={"enum": [409, 200]},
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
class Job:
    """All of a request that its answer depends on, except the body. It can be sent to a worker."""

    operation_id: str
    query: Sequence[tuple[str, str]]
    content_type: str
    gzipped: bool
    accepts_gzip: bool = False


class Route(ABC):
    path: str
    operation_id: str
    tag: str
    summary: str
    answer: type
    formats: tuple[str, ...] = (JSON,)
    # The schema of the query, without `format`.
    options: type[Model] = Model
    body: ClassVar[Literal["json", "file"] | None]

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"

    @cached_property
    def query(self) -> type[Model]:
        return with_formats(self.options, self.formats)

    def read_query(self, pairs: Sequence[tuple[str, str]], limits: Limits) -> Model:
        with fields_in("query"):
            return validate_query(self.query, pairs, limits)

    @abstractmethod
    def compute(self, query: Any, body: list[bytes], content_type: str, limits: Limits) -> Outcome | bytes:
        """An outcome, which any of the formats can write, or an answer that is already JSON."""


class OperationRoute(Route):
    def __init__(self, operation: AnyOperation, task: str) -> None:
        self.operation, self.task, self.request = operation, task, operation.schemas[task].request
        self.path = f"/v1/{task}" if operation is SCORE else f"/v1/{task}/{operation.name}"
        self.operation_id = _RELEASED_IDS.get(name := f"{operation.name}_{task}", name)
        self.tag, self.summary = operation.tag, operation.summary
        self.answer, self.formats = operation.schemas[task].answer, operation.formats
        self.options = VerdictQuery if operation.blocks or operation.alerts else Model


class JsonRoute(OperationRoute):
    body = "json"

    def compute(self, query: Model, body: list[bytes], content_type: str, limits: Limits) -> Outcome:
        # No variable holds the validated request, so its raw columns are freed before the work starts.
        source = read_request(self.task, self._validated(body.pop(), limits), limits)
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
        return flat_part(spec_of(self.request), with_formats(self.options, self.formats))

    def compute(self, query: Model, body: list[bytes], content_type: str, limits: Limits) -> Outcome:
        from scoreline.readers.sources import TableReader, read_cost_table

        single = ["request", *self.request.model_fields.keys() & {"costs"}]
        repeatable = ["file", *model_roles(self.request)]
        parts = parts_by_name(read_form(body.pop(), content_type), repeatable, single)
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
        self.operation_id, self.summary, self.options = "score_counts", "Score four counts", CountsQuery

    def compute(self, query: CountsQuery, body: list[bytes], content_type: str, limits: Limits) -> Outcome:
        with fields_in("query"):
            return Outcome(SCORE, score_counts(query, limits), Context("binary", query))


class ColumnsRoute(Route):
    path, operation_id, tag, summary = "/v1/columns", "list_columns", "reports", "List a file's columns"
    options, answer, body = ReadingOptions, FileColumns, "file"

    def compute(self, query: ReadingOptions, body: list[bytes], content_type: str, limits: Limits) -> bytes:
        from scoreline.readers.sources import list_columns

        (file,) = parts_by_name(read_form(body.pop(), content_type), single=["file"])["file"]
        return orjson.dumps(list_columns(Upload(None, file.content), query, limits))


def _routes_of(operation: AnyOperation) -> list[Route]:
    kinds = [JsonRoute, FileRoute] if operation.takes_rows else [JsonRoute]
    return [kind(operation, task) for task in operation.schemas for kind in kinds]


ROUTES = [
    *(route for operation in OPERATIONS.values() for route in _routes_of(operation)),
    CountsRoute(),
    ColumnsRoute(),
]
_BY_ID = {route.operation_id: route for route in ROUTES}


def answer(job: Job, body: list[bytes], limits: Limits) -> Response:
    """The response to a request, also to one that is refused. It runs on the event loop or in a worker.

    The body comes as a list of one. The route takes it out, so that it is freed as soon as it has been read.
    """
    route, status = _BY_ID[job.operation_id], 200
    try:
        query = route.read_query(job.query, limits)
        format_name = getattr(query, "format", JSON)
        if job.gzipped:
            body.append(gunzip(body.pop(), limits))
        result = route.compute(query, body, job.content_type, limits)
        if isinstance(result, Outcome):
            if isinstance(query, VerdictQuery) and result.verdict != "pass":
                status = query.fail_status
            result = result.write(format_name)
    except InputError as error:
        # A reader may take a library's MemoryError for a sign of a damaged file.
        if lacked_memory(error):
            raise MemoryError from None
        return refusal(error)
    media_type = media_type_of(format_name)
    response = respond(result, media_type, status)
    if media_type in ("text/html", "image/svg+xml"):
        response.headers["content-security-policy"] = _REPORT_POLICY
    if len(result) >= _WORTH_COMPRESSING and media_type != "image/png":
        response.headers["vary"] = "Accept-Encoding"
        if job.accepts_gzip:
            # The quickest level shrinks JSON about fourfold. With no time stamp, equal answers stay equal.
            response.body, response.headers["content-encoding"] = gzip.compress(result, 1, mtime=0), "gzip"
    return response


def lacked_memory(error: BaseException | None) -> bool:
    """Whether this error is a MemoryError, or was raised while one was being handled."""
    while error is not None and not isinstance(error, MemoryError):
        error = error.__context__
    return error is not None
