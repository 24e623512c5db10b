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
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.fields import marked
from scoreline.schemas.service import Catalog, Error, Health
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
_BINARY = {"type": "string", "format": "binary"}
_READ_ONLY = [
    ("/v1/catalog", "get_catalog", "List every metric", Catalog),
    ("/healthz", "get_health", "Liveness probe", Health),
    ("/readyz", "get_readiness", "Readiness probe", Health),
]


_REFERENCE = "#/components/schemas/{model}"
_NAME_A_METRIC = ("metric", "metrics", "objective")


class _Schemas(GenerateJsonSchema):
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
    fields: dict[str, Any] = (
        TypeAdapter(answer).json_schema(schema_generator=_Schemas)["properties"]
        if getattr(answer, "__annotations__", None)
        else {}
    )
    return fields


def build_openapi(root_path: str = "") -> dict[str, Any]:
    used: list[type] = [route.answer for route in ROUTES]
    used += [route.request for route in ROUTES if isinstance(route, JsonRoute)]
    used += [spec_of(route.request) for route in ROUTES if isinstance(route, FileRoute)]
    kinds: dict[Any, None] = dict.fromkeys([*used, Error, Catalog, Health])
    references, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds],
        ref_template=_REFERENCE,
        schema_generator=_Schemas,
    )
    content = {kind: {"application/json": {"schema": references[kind, "validation"]}} for kind in kinds}
    _make_intervals_optional(definitions["$defs"])
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, content)
    for path, operation_id, summary, kind in _READ_ONLY:
        paths[path] = _read_only(operation_id, summary, content[kind])
    draining = {"description": "The server is shutting down.", "content": content[Health]}
    paths["/readyz"]["get"]["responses"]["503"] = draining
    paths["/metrics"] = _read_only(
        "get_metrics", "Prometheus metrics", {"text/plain": {"schema": {"type": "string"}}}
    )
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Scoreline",
            "version": __version__,
            "description": _DESCRIPTION,
            "license": {"name": "MIT"},
        },
        **({"servers": [{"url": root_path}]} if root_path else {}),
        "security": [{}, {"bearer": []}, {"header": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "responses": {
                f"Error{code}": {"description": text, "content": content[Error]}
                for code, text in _ERRORS.items()
            },
            "securitySchemes": {
                "bearer": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "Needed if SCORELINE_API_KEY is set.",
                },
                "header": {
                    "type": "apiKey",
                    "in": "header",
                    "name": "X-API-Key",
                    "description": "The same key.",
                },
            },
        },
    }


def _read_only(operation_id: str, summary: str, content: dict[str, Any]) -> dict[str, Any]:
    responses = {"200": {"description": "The answer.", "content": content}}
    return {
        "get": {
            "operationId": operation_id,
            "summary": summary,
            "tags": ["service"],
            "security": [],
            "responses": responses,
        }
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


def _operation(route: Route, content: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    # Each format writes the same answer. openapi-typescript joins their schemas in one union, so with a
    # string among them no field of the JSON could be read without a cast.
    answer = dict.fromkeys(map(media_type_of, route.formats), content[route.answer]["application/json"])
    responses: dict[str, Any] = {"200": {"description": "The answer.", "content": answer}}
    if issubclass(route.query, VerdictQuery):
        responses["409"] = {"description": "The verdict is `fail` or `inconclusive`.", "content": answer}
    operation = {
        "operationId": route.operation_id,
        "summary": route.summary,
        "tags": [route.tag],
        "parameters": _parameters(route),
        "responses": responses | {code: {"$ref": f"#/components/responses/Error{code}"} for code in _ERRORS},
    }
    if route.body is None:
        return operation
    if isinstance(route, JsonRoute):
        example = route.operation.example(TASKS[route.task])
        body = {"application/json": content[route.request]["application/json"] | {"example": example}}
    else:
        body = _upload(route, content)
    return operation | {"requestBody": {"required": True, "content": body}}


def _upload(route: Route, content: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    file = _BINARY | {"description": "A table of rows, in any format that Scoreline reads."}
    parts: dict[str, Any] = {"file": file}
    form = {"schema": {"type": "object", "properties": parts, "additionalProperties": False}}
    if not isinstance(route, FileRoute):
        return {
            "multipart/form-data": form,
            "application/octet-stream": {"schema": file, "example": "a,b\n1,0.9\n"},
        }
    for role, field in model_roles(route.request).items():
        own = _BINARY | {"description": f"The {role}'s output, to be joined to the rows on `id`."}
        parts[role] = own if field in (None, role) else {"type": "array", "items": own}
    if "costs" in route.request.model_fields:
        parts["costs"] = _BINARY | {"description": "A table with the columns actual, predicted and cost."}
    parts["request"] = content[spec_of(route.request)]["application/json"]["schema"]
    table, spec = as_table(route.request, route.operation.example(TASKS[route.task]))
    rows = "".join(
        f"{json.dumps(dict(zip(table, row, strict=True)))}\n" for row in zip(*table.values(), strict=True)
    )
    about = {
        "example": {"file": rows, "request": spec},
        "encoding": {"request": {"contentType": "application/json"}},
    }
    return {"multipart/form-data": form | about, "application/octet-stream": {"schema": file}}


def _parameters(route: Route) -> list[dict[str, Any]]:
    schema = route.query.model_json_schema(ref_template=_REFERENCE, schema_generator=_Schemas)
    parameters = []
    for name, field in schema["properties"].items():
        # A query has no null, and only text: of a field's forms, the list is the one that can say it all.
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
