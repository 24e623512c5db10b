"""Query strings, validated by the same kind of model as bodies."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from scoreline.errors import InputError
from scoreline.schemas.base import WHOLE, M, Model, validate
from scoreline.schemas.fields import is_list
from scoreline.settings import Limits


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


def validate_query(model: type[M], pairs: Iterable[tuple[str, str]], limits: Limits) -> M:
    """A list is written by repeating its parameter; repeating any other is refused."""
    data: dict[str, Any] = {}
    for name, text in pairs:
        value = _number(text) if name == "bins" else text
        if name in model.model_fields and is_list(model.model_fields[name]):
            data.setdefault(name, []).append(value)
        elif name in data:
            raise InputError((name,), "This parameter is given twice. Give it once.", "duplicate")
        else:
            data[name] = value
    # One value is the number of bins, and several are their edges.
    if isinstance(bins := data.get("bins"), list) and len(bins) == 1:
        data["bins"] = bins[0]
    return validate(model, data, limits, from_text=True, as_in_files=True)


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
