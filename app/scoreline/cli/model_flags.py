"""Models as flags: in files of their own, or in columns beside the truth."""

import argparse
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from scoreline.errors import InputError, Place
from scoreline.readers.inputs import STANDARD_INPUT, ModelInput, files_at
from scoreline.schemas.fields import is_list
from scoreline.schemas.specs import model_roles

_COLUMNS = {"score": "y_score", "pred": "y_pred"}


class ModelFlags:
    def __init__(self, request: type[BaseModel]) -> None:
        self._roles = model_roles(request)
        self._listed = {
            role for role, field in self._roles.items() if field and is_list(request.model_fields[field])
        }

    @property
    def terms(self) -> dict[str, str]:
        return {f"`{field or role}`": f"--{role}" for role, field in self._roles.items()}

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group(
            "models", "A model's own file is read with the same column flags, and joined on --id."
        )
        for role, field in self._roles.items():
            each = " Repeat it for each model." if role in self._listed else ""
            group.add_argument(
                f"--{role}", action="append", metavar="FILE", help=f"The {role}'s output.{each}"
            )
            if field is None:
                continue
            for suffix, noun in ("score", "scores"), ("pred", "predicted labels"):
                about = f"The {role}'s {noun}, where models stand side by side.{each}"
                group.add_argument(f"--{role}-{suffix}", action="append", metavar="COLUMN", help=about)
            if role not in self._listed:
                group.add_argument(
                    f"--{role}-threshold",
                    type=float,
                    metavar="VALUE",
                    help=f"Where the {role}'s scores are cut.",
                )

    def paths(self, options: argparse.Namespace) -> list[tuple[str, str]]:
        return [(role, path) for role in self._roles for path in getattr(options, role) or ()]

    def inputs(self, options: argparse.Namespace) -> list[ModelInput]:
        for role, path in self.paths(options):
            if (
                self._roles[role]
                and path != STANDARD_INPUT
                and not Path(path).suffix
                and not Path(path).exists()
            ):
                message = f"No such file. If this is a column, use --{role}-score or --{role}-pred."
                raise InputError((), message, "file_invalid", Place(path))
        return [ModelInput(role, path, files_at(path)) for role, path in self.paths(options)]

    def apply(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, spec: dict[str, Any]
    ) -> None:
        for role, field in self._roles.items():
            if field is None:
                continue
            columns = {
                key: names
                for suffix, key in _COLUMNS.items()
                if (names := getattr(options, f"{role}_{suffix}"))
            }
            if role not in self._listed:
                own: dict[str, Any] = {
                    key: names if len(names) > 1 else names[0] for key, names in columns.items()
                }
                if (threshold := getattr(options, f"{role}_threshold")) is not None:
                    own["threshold"] = threshold
                if own:
                    spec[field] = stated | own if isinstance(stated := spec.get(field), dict) else own
            elif not columns and not getattr(options, role) and field not in spec:
                parser.error(
                    f"name each model's file with --{role}, or its column with --{role}-score or -pred"
                )
            elif len({len(names) for names in columns.values()}) > 1:
                parser.error(f"give --{role}-score and --{role}-pred equally often, once for each model")
            elif columns:
                models = [
                    dict(zip(columns, names, strict=True)) for names in zip(*columns.values(), strict=True)
                ]
                # Without files to be named after, models take the names of their columns.
                spec[field] = (
                    models
                    if getattr(options, role)
                    else [{"name": next(iter(m.values())), **m} for m in models]
                )
