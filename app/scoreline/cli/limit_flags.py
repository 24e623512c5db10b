"""Checks and constraints as flags, such as --min recall=0.9."""

import argparse
from typing import Any

from pydantic import BaseModel

from scoreline.cli.flags import flag
from scoreline.errors import InputError, printable, quote
from scoreline.schemas.decisions import Bounded
from scoreline.schemas.fields import is_list, nested_model, parts_of

_AT = "at"


def _metric_and_value(text: str) -> tuple[str, float]:
    metric, _, value = text.partition("=")
    try:
        return metric.strip(), float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"write METRIC=VALUE, as in recall=0.9, not {printable(text)}"
        ) from None


class LimitFlags:
    """For a request's list of limits on metrics: a flag for each kind of limit, and for what narrows one."""

    def __init__(self, request: type[BaseModel]) -> None:
        self._field, item = None, Bounded
        for name, field in request.model_fields.items():
            if (model := nested_model(field)) and issubclass(model, Bounded) and is_list(field):
                self._field, item = name, model
        fields = item.model_fields if self._field else {}
        self._about = {name: (field.description or "").replace("%", "%%") for name, field in fields.items()}
        self._limits = [
            name for name, field in fields.items() if any(part is float for part in parts_of(field))
        ]
        self._scopes = [name for name in fields if name not in (*self._limits, "metric", _AT)]
        self._at_in_limits, self._at_in_request = _AT in fields, _AT in request.model_fields

    @property
    def terms(self) -> dict[str, str]:
        terms = {f"`{name}`": flag(name) for name in (*self._limits, *self._scopes)}
        either = f"a limit such as --min METRIC=VALUE (or `{self._field}` in --config)"
        return terms | {f"`{_AT}`": "--at-min or --at-max", f"`{self._field}`": either}

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group(self._field or "operating point")
        pair: dict[str, Any] = {"type": _metric_and_value, "metavar": "METRIC=VALUE"}
        for name in self._limits:
            group.add_argument(
                flag(name), action="append", help=f"{self._about[name]} Repeat it for more.", **pair
            )
        for name in self._scopes:
            group.add_argument(
                flag(name), action="append", metavar="NAME", help=f"For the flags above. {self._about[name]}"
            )
        if self._at_in_limits or self._at_in_request:
            either = group.add_mutually_exclusive_group()
            for end, words in ("min", "at least"), ("max", "at most"):
                about = f"Cut each model at its best threshold with this metric {words} this value."
                either.add_argument(f"--at-{end}", help=about, **pair)

    def apply(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, spec: dict[str, Any]
    ) -> None:
        """Adds the flags' limits to the spec. One replaces the spec's limit of the same kind and scope."""
        at = _operating_point(options)
        if self._at_in_request and at:
            spec[_AT] = at
        scopes: list[dict[str, Any]] = [{_AT: at} if self._at_in_limits and at else {}]
        for name in self._scopes:
            if values := getattr(options, name):
                scopes = [scope | {name: value} for scope in scopes for value in values]
        added = [
            {"metric": metric, name: value, **scope}
            for name in self._limits
            for metric, value in getattr(options, name) or ()
            for scope in scopes
        ]
        if scopes != [{}] and not added:
            parser.error(f"{flag(next(iter(scopes[0])))} goes with a limit such as --min recall=0.9")
        if self._field and added:
            stated = spec.get(self._field, [])
            kept = [self._without(limit, added) for limit in stated] if isinstance(stated, list) else [stated]
            spec[self._field] = [limit for limit in kept if limit is not None] + added

    def describe(self, error: InputError, spec: dict[str, Any]) -> str | None:
        """The limit that an error is about, if it is about one."""
        match error.loc:
            case (field, int(index), *_) if field == self._field:
                limit = spec[str(field)][index]
                metric = limit.get("metric") if isinstance(limit, dict) else None
                return f"{str(field).removesuffix('s')} {index + 1}" + (
                    f", on {quote(metric)}" if metric else ""
                )
        return None

    def _without(self, limit: object, added: list[dict[str, Any]]) -> object:
        """A limit of the spec, less what the flags replace; None if nothing is left of it."""
        if not isinstance(limit, dict):
            return limit
        same = [
            new for new in added if all(new.get(k) == limit.get(k) for k in ("metric", _AT, *self._scopes))
        ]
        rest = {
            key: value
            for key, value in limit.items()
            if key not in self._limits or not any(key in new for new in same)
        }
        return rest if rest == limit or rest.keys() & set(self._limits) else None


def _operating_point(options: argparse.Namespace) -> dict[str, Any] | None:
    for end in ("min", "max"):
        if stated := getattr(options, f"at_{end}", None):
            return {"metric": stated[0], end: stated[1]}
    return None
