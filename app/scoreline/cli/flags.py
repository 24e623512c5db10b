"""An operation's flags, worked out from its schemas, and the spec that they spell.

There are three kinds: a flag for each plain field, flags for limits on metrics, and flags for models.
"""

import argparse
from functools import partial
from typing import Any

from pydantic import BaseModel

from scoreline.cli.outputs import UsageError
from scoreline.errors import InputError, Place, quote, reword
from scoreline.operations.decisions import Bounded
from scoreline.operations.local import may_be_a_column
from scoreline.operations.operation import AnyOperation
from scoreline.readers.inputs import STANDARD_INPUT, InputFiles, ModelInput
from scoreline.schemas.base import is_list, marked, nested_model, parts_of
from scoreline.schemas.requests import MAIN_OUTPUTS, OUTPUT_COLUMNS
from scoreline.schemas.specs import (
    SPEC_NAMES,
    NamesOf,
    flat_part,
    given,
    model_roles,
    spec_of,
    validate_query,
)
from scoreline.settings import Limits


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Once(argparse.Action):
    """Stores a flag's value. argparse would let a second value replace the first in silence."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option_string} can be given only once")
        setattr(namespace, self.dest, values)


class FieldFlags:
    """A flag for each field that holds a plain value, or a list of them."""

    def __init__(self, operation: AnyOperation) -> None:
        self._specs = {
            task: spec_of(schemas.request) if operation.takes_rows else schemas.request
            for task, schemas in operation.schemas.items()
        }
        self._fields = {
            name: field
            for spec in reversed(self._specs.values())
            for name, field in spec.model_fields.items()
            if (nested := nested_model(field)) is None or hasattr(nested, "from_text")
        }

    @property
    def terms(self) -> dict[str, str]:
        """The flag for each field, by which messages are reworded."""
        renamed = {f"`{name}`": flag(other) for name, other in SPEC_NAMES.items() if other in self._fields}
        return {f"`{name}`": flag(name) for name in self._fields} | renamed

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        naming = {name for spec in self._specs.values() for name in marked(spec, NamesOf)}
        columns = parser.add_argument_group("columns", "Repeat a flag to name several.") if naming else parser
        for name in sorted(naming, key=lambda name: (not name.startswith("y_"), name != "y_true", name)):
            columns.add_argument(flag(name), action="append", metavar="COLUMN", help=self._help(name))
        options = parser.add_argument_group("options", "Repeat a flag for a list.")
        for name in sorted(self._fields.keys() - naming):
            if bool in parts_of(field := self._fields[name]) and not nested_model(field):
                options.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=self._help(name))
            else:
                options.add_argument(flag(name), action="append", metavar="VALUE", help=self._help(name))

    def _help(self, name: str) -> str:
        field = self._fields[name]
        tasks = [task for task, spec in self._specs.items() if name in spec.model_fields]
        text = reword(field.description or "", self.terms).replace("%", "%%")
        if not field.is_required() and field.default not in (None, False, []):
            text += f" Default: {field.default}."
        return text if len(tasks) == len(self._specs) else f"{text} ({', '.join(tasks)})"

    def read(self, options: argparse.Namespace, task: str, limits: Limits) -> dict[str, Any]:
        """The fields that the flags set. They are validated as the parameters of a query are."""
        fields, pairs = self._specs[task].model_fields, []
        for name in self._fields:
            if (stated := getattr(options, name)) is None:
                continue
            values = stated if isinstance(stated, list) else [str(stated)]
            if name not in fields:
                raise InputError((name,), f"It does not apply to --task {task}.")
            if len(values) > 1 and not is_list(fields[name]):
                raise InputError((name,), f"It can be given only once for --task {task}.")
            pairs += [(name, value) for value in values]
        return given(validate_query(flat_part(self._specs[task]), pairs, limits), fields) if pairs else {}


_AT, _PAIR = "at", "METRIC=VALUE"
_SEARCH = "search"


def _limit(kind: str, text: str) -> dict[str, Any]:
    """Reads recall=0.9, for the kind "min", as {"metric": "recall", "min": 0.9}."""
    metric, _, value = text.partition("=")
    try:
        return {"metric": metric.strip(), kind: float(value)}
    except ValueError:
        raise argparse.ArgumentTypeError(f"write METRIC=VALUE, as in recall=0.9, not {text}") from None


class LimitFlags:
    """Flags for checks or constraints, such as --min recall=0.9, and for their scope, such as --by."""

    def __init__(self, request: type[BaseModel]) -> None:
        # The request's list of limits, such as `checks`, if it has one.
        self._field, item = None, Bounded
        for name, field in request.model_fields.items():
            if (model := nested_model(field)) and issubclass(model, Bounded) and is_list(field):
                self._field, item = name, model
        fields = item.model_fields if self._field else {}
        self._about = {name: (field.description or "").replace("%", "%%") for name, field in fields.items()}
        self._limits = [name for name, field in fields.items() if float in parts_of(field)]
        self._scopes = [name for name in fields if name not in (*self._limits, "metric", _AT, _SEARCH)]
        self._at_in_limits, self._at_in_request = _AT in fields, _AT in request.model_fields

    @property
    def terms(self) -> dict[str, str]:
        terms = {f"`{name}`": flag(name) for name in (*self._limits, *self._scopes, _SEARCH)}
        either = f"a limit such as --min METRIC=VALUE (or `{self._field}` in --config)"
        return terms | {f"`{_AT}`": "--at-min or --at-max", f"`{self._field}`": either}

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group(self._field or "operating point")
        for name in self._limits:
            about, read = f"{self._about[name]} Repeat it for more.", partial(_limit, name)
            group.add_argument(flag(name), action="append", type=read, metavar=_PAIR, help=about)
        for name in self._scopes:
            about = f"For the flags above. {self._about[name]}"
            group.add_argument(flag(name), action="append", metavar="NAME", help=about)
        if _SEARCH in self._about:
            group.add_argument(flag(_SEARCH), action="store_true", help=self._about[_SEARCH])
        if self._at_in_limits or self._at_in_request:
            either = group.add_mutually_exclusive_group()
            for side, words in ("min", "at least"), ("max", "at most"):
                about = f"Give each model its best threshold at which this metric is {words} this value."
                read = partial(_limit, side)
                either.add_argument(
                    f"--at-{side}", dest=_AT, action=Once, type=read, metavar=_PAIR, help=about
                )

    def apply(self, options: argparse.Namespace, spec: dict[str, Any]) -> None:
        """Adds the flags' limits to the spec. One replaces the spec's limit of the same kind and scope."""
        at = getattr(options, _AT, None)
        if self._at_in_request and at:
            spec[_AT] = at
        scopes: list[dict[str, Any]] = [{_AT: at} if self._at_in_limits and at else {}]
        for name in self._scopes:
            if values := getattr(options, name):
                scopes = [scope | {name: value} for scope in scopes for value in values]
        limits = [limit for name in self._limits for limit in getattr(options, name) or ()]
        added = [limit | scope for limit in limits for scope in scopes]
        if scopes != [{}] and not added:
            raise UsageError(f"{flag(next(iter(scopes[0])))} goes with a limit such as --min recall=0.9")
        if self._field and added:
            stated = spec.get(self._field, [])
            kept = [self._without(limit, added) for limit in stated] if isinstance(stated, list) else [stated]
            spec[self._field] = [limit for limit in kept if limit is not None] + added
        if self._field and getattr(options, _SEARCH, False):
            listed = stated if isinstance(stated := spec.get(self._field), list) else []
            if not (margins := [each for each in listed if isinstance(each, dict) and "margin" in each]):
                raise UsageError("--search goes with a margin, such as --margin recall=0.02")
            for check in margins:
                check[_SEARCH] = True

    def describe(self, error: InputError, spec: dict[str, Any]) -> str | None:
        """The limit that an error is about, if it is about one."""
        match error.loc:
            case (field, int(index), *_) if field == self._field:
                limit = spec[str(field)][index]
                metric = limit.get("metric") if isinstance(limit, dict) else None
                about = f", on {quote(metric)}" if metric else ""
                return f"{str(field).removesuffix('s')} {index + 1}{about}"
        return None

    def _without(self, limit: object, added: list[dict[str, Any]]) -> object:
        """A limit of the spec without the bounds that flags replace, or None if it has no other bound."""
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


# The field of each column of a model, by the last word of its flag: "score" in --candidate-score is y_score.
_MODEL_COLUMNS = {
    name.removeprefix("y_"): name
    for name in [*sorted(MAIN_OUTPUTS, reverse=True), *sorted(OUTPUT_COLUMNS - MAIN_OUTPUTS)]
}


class ModelFlags:
    """Flags that say where each model is: in a file of its own, or in columns beside the truth."""

    def __init__(self, request: type[BaseModel], takes_rows: bool) -> None:
        self._roles = model_roles(request) if takes_rows else {}
        self._listed = {
            role for role, field in self._roles.items() if field and is_list(request.model_fields[field])
        }

    @property
    def terms(self) -> dict[str, str]:
        return {f"`{field or role}`": f"--{role}" for role, field in self._roles.items()}

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        about = "A model's own file is read with the same column flags, and joined on --id."
        group = parser.add_argument_group("models", about) if self._roles else parser
        for role, field in self._roles.items():
            each = " Repeat it for each model." if role in self._listed else ""
            group.add_argument(
                f"--{role}", action="append", metavar="FILE", help=f"The {role}'s output.{each}"
            )
            if field is None:
                continue
            for suffix, name in _MODEL_COLUMNS.items():
                about = f"The {role}'s own {flag(name)}, where models stand side by side.{each}"
                group.add_argument(f"--{role}-{suffix}", action="append", metavar="COLUMN", help=about)
            if role not in self._listed:
                about = f"The threshold for the {role}'s scores."
                group.add_argument(
                    f"--{role}-threshold", action=Once, type=float, metavar="VALUE", help=about
                )

    def paths(self, options: argparse.Namespace) -> list[tuple[str, str]]:
        return [(role, path) for role in self._roles for path in getattr(options, role) or ()]

    def inputs(self, options: argparse.Namespace, files: InputFiles) -> list[ModelInput]:
        for role, path in self.paths(options):
            if self._roles[role] and path != STANDARD_INPUT and may_be_a_column(path):
                message = f"No such file. If this is a column, use --{role}-score or --{role}-pred."
                raise InputError((), message, "file_invalid", Place(path))
        return [ModelInput(role, path, files.at(path)) for role, path in self.paths(options)]

    def apply(self, options: argparse.Namespace, spec: dict[str, Any]) -> None:
        """Adds to the spec the models whose columns the flags name."""
        for role, field in self._roles.items():
            if field is None:
                continue
            flags = {name: getattr(options, f"{role}_{suffix}") for suffix, name in _MODEL_COLUMNS.items()}
            columns = {name: values for name, values in flags.items() if values}
            has_files = bool(getattr(options, role))
            if role not in self._listed:
                own = {name: values if len(values) > 1 else values[0] for name, values in columns.items()}
                if (threshold := getattr(options, f"{role}_threshold")) is not None:
                    own["threshold"] = threshold
                if own:
                    spec[field] = stated | own if isinstance(stated := spec.get(field), dict) else own
            elif not columns and not has_files and field not in spec:
                raise UsageError(
                    f"name each model's file with --{role}, or its column with --{role}-score or -pred"
                )
            elif len({len(values) for values in columns.values()}) > 1:
                raise UsageError(f"give each flag such as --{role}-score once for each model, or not at all")
            elif columns:
                # A model is named after its file or, if it has none, after its first column.
                spec[field] = [
                    ({} if has_files else {"name": values[0]}) | dict(zip(columns, values, strict=True))
                    for values in zip(*columns.values(), strict=True)
                ]
