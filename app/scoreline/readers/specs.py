"""A spec from its text, and from the several places in which a caller can put its parts."""

import codecs
import tomllib
from collections.abc import Mapping
from typing import Any

from scoreline.errors import InputError, quote
from scoreline.readers.inputs import Inputs, model_names
from scoreline.readers.json_body import read_json
from scoreline.schemas.base import Model, validate
from scoreline.schemas.fields import is_list
from scoreline.schemas.specs import model_roles, spec_of
from scoreline.schemas.times import TIME
from scoreline.settings import Limits


def parse_spec(content: bytes, limits: Limits) -> dict[str, Any]:
    """JSON or TOML. No TOML document starts with a brace."""
    if content.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        fields: dict[str, Any] = read_json(content, limits)
        return fields
    limits.check("max_json_values", len(content), (), "A spec names columns, and holds no rows.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = "It is not in UTF-8" if isinstance(error, UnicodeError) else str(error)[:200]
        message = f"The spec is neither a JSON object nor valid TOML. {cause}."
        raise InputError((), message, "spec_invalid") from None


def validate_spec(
    request: type[Model], task: str, fields: Mapping[str, Any], inputs: Inputs, limits: Limits
) -> Model:
    """The spec, with a model for each input that holds one."""
    data = {name: value for name, value in fields.items() if value is not None}
    # A spec in a file may say which task it is for.
    if (stated := data.pop("task", task)) != task:
        raise InputError(("task",), f"The spec is for the task {quote(stated)}, and this is {task}.")
    names = model_names([model.name for model in inputs.models])
    for role, field in model_roles(request).items():
        own = [name for model, name in zip(inputs.models, names, strict=True) if model.role == role]
        if field is not None and is_list(request.model_fields[field]):
            if own:
                data[field] = _listed_models(field, data.get(field), own)
            continue
        if len(own) > 1:
            raise InputError((role,), f"There are {len(own)} of these, and this takes one.", "duplicate")
        if field is not None and (own or request.model_fields[field].is_required()):
            data[field] = _named(data.get(field, {}), own[0] if own else None)
    parts = [*inputs.rows, *(part for model in inputs.models for part in model.parts)]
    spec = validate(spec_of(request), data, limits, as_in_files=not all(part.verbatim for part in parts))
    if len(inputs.models) + bool(inputs.rows) > 1 and data.get("id") is None and not dict(spec)["same_order"]:
        message = (
            "Name the column of row ids with `id`, so that the files can be joined. "
            "If their rows are in the same order, say so with `same_order`."
        )
        raise InputError(("id",), message, "missing")
    return _with_checked_groups(spec)


def _with_checked_groups(spec: Model) -> Model:
    """A column that a check slices by is a group, without being named twice."""
    fields = dict(spec)
    named = fields.get("group_by") or []
    # The periods of `time` are a group already, and no column of the table.
    known = [None, *named, *([TIME] if fields.get(TIME) else [])]
    columns = (getattr(check, "by", None) for check in fields.get("checks", ()))
    added = dict.fromkeys(by for by in columns if by not in known)
    return spec.model_copy(update={"group_by": [*named, *added]}) if added else spec


def _listed_models(field: str, stated: object, names: list[str | None]) -> object:
    stated = [{}] * len(names) if stated is None else stated
    if not isinstance(stated, list):
        return stated
    if len(stated) != len(names):
        message = (
            f"The spec has {len(stated)} models, and {len(names)} come in files. Give each a file, or none."
        )
        raise InputError((field,), message, "length_mismatch")
    return [_named(model, name) for model, name in zip(stated, names, strict=True)]


def _named(model: object, name: str | None) -> object:
    return {"name": name, **model} if isinstance(model, dict) else model
