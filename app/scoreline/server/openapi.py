"""The OpenAPI document, generated from the table of routes and their schemas."""

import json
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from scoreline import __version__
from scoreline.core.metrics import CATALOG
from scoreline.operations.operation import media_type_of
from scoreline.schemas.base import Model, marked
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.reports import Catalog, Error, Health
from scoreline.schemas.specs import SPEC_NAMES, model_fields_of, model_roles, spec_of
from scoreline.server.routes import ROUTES, FileRoute, JsonRoute, Route, VerdictQuery
from scoreline.tasks.registry import TASKS

_DESCRIPTION = (
    "Scores classifiers: send labels or scores, and get the confusion matrix, metrics with intervals, and "
    "curves. The server keeps nothing.\n\nA metric that cannot be computed is `null`, and `undefined` says "
    "why. Expect later releases to add fields, metrics, reason codes and warning codes."
)
_ERRORS = {
    "400": "The gzip or multipart wrapping is broken.",
    "401": "The server has an API key, and it was not sent.",
    "408": "The upload stalled.",
    "413": "The body is over a size limit.",
    "415": "The content type or encoding is not supported.",
    "422": "The request is invalid, or over a limit.",
    "500": "A fault in Scoreline, or the request's worker process died.",
    "503": "The server is at capacity. `Retry-After` says when to try again.",
}
_JSON = "application/json"
_BINARY = {"type": "string", "format": "binary"}
# The path, id, summary and answer of each route that computes nothing.
_SERVICE_ROUTES = [
    ("/v1/catalog", "get_catalog", "List every metric", Catalog),
    ("/healthz", "get_health", "Liveness probe", Health),
    ("/readyz", "get_readiness", "Readiness probe", Health),
    ("/metrics", "get_metrics", "Prometheus metrics", str),
]
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "Needed if SCORELINE_API_KEY is set."},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key", "description": "The same key."},
}
_REFERENCE = "#/components/schemas/{model}"
_NAME_A_METRIC = ("metric", "metrics", "objective")


class _Schemas(GenerateJsonSchema):
    """Pydantic's JSON Schemas, adjusted so that generated clients get useful types."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().typed_dict_schema(schema)
        # Pydantic reads the docstrings of a class's own fields only.
        for base in schema["cls"].__orig_bases__:
            for name, field in _fields_of(base).items():
                described["properties"][name].setdefault("description", field["description"])
        return described

    def _enumerate_metrics(self, field: dict[str, Any]) -> None:
        """Makes the strings in a field the names of metrics, so that a misspelt one does not compile."""
        for part in (*field.get("anyOf", ()), *([field["items"]] if "items" in field else ())):
            self._enumerate_metrics(part)
        if field.get("type") == "string":
            del field["type"]
            field |= self.generate_inner(core_schema.literal_schema(list(CATALOG), ref="MetricName"))

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for name, field in described["properties"].items():
            if name in _NAME_A_METRIC:
                self._enumerate_metrics(field)
            if name not in described.get("required", ()) and "anyOf" not in field:
                # An optional field sent as null is absent.
                about = {key: field.pop(key) for key in ("default", "description") if key in field}
                field = described["properties"][name] = {"anyOf": [field, {"type": "null"}], **about}
            # openapi-typescript takes a field with a default for a required one.
            if (default := field.pop("default", None)) not in (None, []):
                field["description"] = f"{field.get('description', '')} Default: {json.dumps(default)}."
        if schema["cls"].__name__.startswith(("Stored", "Summary")):
            # Summaries are answers too, and a client must carry a later format's fields unchanged.
            described.pop("additionalProperties", None)
        return described


@cache
def _fields_of(answer: Any) -> dict[str, Any]:
    if not getattr(answer, "__annotations__", None):
        return {}
    return dict(TypeAdapter(answer).json_schema(schema_generator=_Schemas)["properties"])


def build_openapi(root_path: str = "") -> dict[str, Any]:
    used: list[type] = [route.answer for route in ROUTES]
    used += [route.request for route in ROUTES if isinstance(route, JsonRoute)]
    used += [spec_of(route.request) for route in ROUTES if isinstance(route, FileRoute)]
    kinds: dict[Any, None] = dict.fromkeys([*used, Error, Catalog, Health, str])
    references, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds],
        ref_template=_REFERENCE,
        schema_generator=_Schemas,
    )
    schemas = {kind: {"schema": references[kind, "validation"]} for kind in kinds}
    _make_intervals_optional(definitions["$defs"])
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    for path, operation_id, summary, kind in _SERVICE_ROUTES:
        content = {"text/plain" if kind is str else _JSON: schemas[kind]}
        responses = {"200": {"description": "The answer.", "content": content}}
        if path == "/readyz":
            responses["503"] = {"description": "The server is shutting down.", "content": content}
        about = {"operationId": operation_id, "summary": summary, "tags": ["service"]}
        paths[path] = {"get": {**about, "security": [], "responses": responses}}
    error = {_JSON: schemas[Error]}
    errors = {f"Error{code}": {"description": text, "content": error} for code, text in _ERRORS.items()}
    info = {"title": "Scoreline", "version": __version__, "description": _DESCRIPTION}
    return {
        "openapi": "3.1.0",
        "info": {**info, "license": {"name": "MIT"}},
        **({"servers": [{"url": root_path}]} if root_path else {}),
        "security": [{}, *({name: []} for name in _KEYS)],
        "paths": paths,
        "components": {"schemas": definitions["$defs"], "responses": errors, "securitySchemes": _KEYS},
    }


def _make_intervals_optional(schemas: dict[str, Any]) -> None:
    """Typed clients take every key of a map to be present, so each metric is listed as an optional field."""
    interval = {"$ref": _REFERENCE.format(model="Interval")}
    for schema in schemas.values():
        if field := schema.get("properties", {}).get("intervals"):
            reference = _REFERENCE.format(model="Intervals")
            schema["properties"]["intervals"] = {"$ref": reference, "description": field["description"]}
    named = {name: interval | {"description": each.title} for name, each in CATALOG.items() if each.interval}
    schemas["Intervals"] = {"type": "object", "properties": named, "additionalProperties": interval}


def _operation(route: Route, schemas: dict[Any, Any]) -> dict[str, Any]:
    # Every format gets the schema of the JSON answer. openapi-typescript joins the formats' schemas in one
    # union, and if one of them were a string, no field could be read without a cast.
    answer = dict.fromkeys(map(media_type_of, route.formats), schemas[route.answer])
    responses: dict[str, Any] = {"200": {"description": "The answer.", "content": answer}}
    if issubclass(route.query, VerdictQuery):
        responses["409"] = {
            "description": "The verdict is `fail`, `inconclusive` or `alarm`.",
            "content": answer,
        }
    operation: dict[str, Any] = {
        "operationId": route.operation_id,
        "summary": route.summary,
        "tags": [route.tag],
        "parameters": _parameters(route),
        "responses": responses | {code: {"$ref": f"#/components/responses/Error{code}"} for code in _ERRORS},
    }
    if route.body is not None:
        operation["requestBody"] = {"required": True, "content": _body(route, schemas)}
    return operation


def _body(route: Route, schemas: dict[Any, Any]) -> dict[str, Any]:
    """The schema and an example of the route's body, for each media type that it takes."""
    if isinstance(route, JsonRoute):
        return {_JSON: schemas[route.request] | {"example": route.operation.example(TASKS[route.task])}}
    file = _BINARY | {"description": "A table of rows, in any format that Scoreline reads."}
    parts: dict[str, Any] = {"file": file}
    form: dict[str, Any] = {"schema": {"type": "object", "properties": parts, "additionalProperties": False}}
    bare: dict[str, Any] = {"schema": file}
    if isinstance(route, FileRoute):
        for role, field in model_roles(route.request).items():
            own = _BINARY | {"description": f"The {role}'s output, to be joined to the rows on `id`."}
            parts[role] = own if field in (None, role) else {"type": "array", "items": own}
        if "costs" in route.request.model_fields:
            parts["costs"] = _BINARY | {"description": "A table with the columns actual, predicted and cost."}
        parts["request"] = schemas[spec_of(route.request)]["schema"]
        table, spec = as_table(route.request, route.operation.example(TASKS[route.task]))
        rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
        form["example"] = {"file": "".join(f"{json.dumps(row)}\n" for row in rows), "request": spec}
        form["encoding"] = {"request": {"contentType": _JSON}}
    else:
        bare["example"] = "a,b\n1,0.9\n"
    return {"multipart/form-data": form, "application/octet-stream": bare}


def _parameters(route: Route) -> list[dict[str, Any]]:
    schema = route.query.model_json_schema(ref_template=_REFERENCE, schema_generator=_Schemas)
    parameters = []
    for name, field in schema["properties"].items():
        # A query cannot hold null. Where a field takes one value or a list, the list covers both.
        forms = [form for form in field.pop("anyOf", []) if form.get("type") != "null"]
        if field.get("default", 0) is None:
            del field["default"]
        field |= next((form for form in forms if form.get("type") == "array"), forms[0] if forms else {})
        if name == "pos_label":
            field = {"type": "string"}
        elif name in ("labels", "missing_values", "bins"):
            field["items"] = {"type": "number" if name == "bins" else "string"}
        elif name == "y_score" and route.path.startswith("/v1/binary"):
            # Nearly always one column, which a generated client should take without a list.
            field = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
        parameters.append(
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "description": route.query.model_fields[name].description,
                "schema": {key: value for key, value in field.items() if key != "description"},
                # The reference page fills in a parameter's own example, and not its schema's.
                **({"example": field["examples"][0]} if "examples" in field else {}),
            }
        )
    return parameters


def as_table(
    request: type[Model], fields: dict[str, Any], prefix: str = ""
) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """A JSON request as the columns of one table, and the spec that asks the same of it."""
    table: dict[str, list[Any]] = {}
    spec: dict[str, Any] = {}

    def split(model: type[Model], own: dict[str, Any], prefix: str) -> dict[str, Any]:
        columns, named = as_table(model, own, prefix)
        table.update(columns)
        return named

    for name, value in fields.items():
        if output := model_fields_of(request).get(name):
            if isinstance(value, list):
                spec[name] = [split(output, each, f"model_{i}_") for i, each in enumerate(value, 1)]
            else:
                spec[name] = split(output, value, f"{name}_")
        elif name not in marked(request, ColumnType):
            spec[name] = value
        elif isinstance(value, dict):
            table |= value
            spec[SPEC_NAMES.get(name, name)] = list(value)
        else:
            table[prefix + name], spec[name] = value, prefix + name
    return table, spec
