"""Query strings, validated by the same kind of model as bodies."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field

from scoreline.data.number_columns import MAX_COUNT
from scoreline.errors import InputError
from scoreline.schemas.base import WHOLE, M, Model, validate
from scoreline.schemas.labels import label_from_text
from scoreline.schemas.options import BinaryOptions
from scoreline.settings import Limits

Format = Literal["json", "text", "html", "svg", "png"]
Cell = Annotated[int, Field(ge=0, le=MAX_COUNT)]


class NoQuery(Model):
    pass


class FormatQuery(Model):
    format: Format = Field("json", description="How the report is written.")


class CountsQuery(BinaryOptions, FormatQuery):
    tp: Cell = Field(description="Positives predicted positive.", examples=[100])
    fp: Cell = Field(description="Negatives predicted positive.", examples=[10])
    tn: Cell = Field(description="Negatives predicted negative.", examples=[50])
    fn: Cell = Field(description="Positives predicted negative.", examples=[5])


class GateQuery(Model):
    fail_status: Annotated[int, WHOLE] = Field(
        409, description="The status of any verdict but `pass`.", json_schema_extra={"enum": [409, 200]}
    )

    def model_post_init(self, context: Any) -> None:
        if self.fail_status not in (200, 409):
            raise InputError(("fail_status",), "Use 409, the default, or 200.")


def validate_query(model: type[M], pairs: Iterable[tuple[str, str]], limits: Limits) -> M:
    """A list is written by repeating its parameter; repeating any other is refused."""
    lists, data = list_fields(model), dict[str, Any]()
    for name, text in pairs:
        value: Any = label_from_text(text) if name in ("pos_label", "labels") else text
        if name == "bins":
            value = _number(text)
        if name in lists:
            data.setdefault(name, []).append(value)
        elif name in data:
            raise InputError((name,), "This parameter is given twice. Give it once.", "duplicate")
        else:
            data[name] = value
    if "bins" in lists and len(data.get("bins", ())) == 1:
        data["bins"] = data["bins"][0]
    return validate(model, data, limits, from_text=True)


@cache
def list_fields(model: type[Model]) -> frozenset[str]:
    properties = model.model_json_schema()["properties"]
    return frozenset(
        name
        for name, schema in properties.items()
        if any(option.get("type") == "array" for option in schema.get("anyOf", [schema]))
    )


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
