"""Reads a model's fields, to derive queries, specs and flags from them, and to advise on unknown ones."""

import difflib
from collections.abc import Collection, Iterator
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from scoreline.errors import quote

T = TypeVar("T")
# The results of `marked`, which every request calls.
_MARKED: dict[tuple[type, type], dict[str, Any]] = {}


def parts_of(field: FieldInfo) -> Iterator[object]:
    """Every type and marker in a field's annotation, at any depth."""

    def walk(annotation: object) -> Iterator[object]:
        yield get_origin(annotation) or annotation
        for argument in get_args(annotation):
            yield from walk(argument)

    yield from field.metadata
    yield from walk(field.annotation)


def is_list(field: FieldInfo) -> bool:
    return any(part is list for part in parts_of(field))


def is_dict(field: FieldInfo) -> bool:
    return any(part is dict for part in parts_of(field))


def nested_model(field: FieldInfo) -> type[BaseModel] | None:
    """The model that a field holds, alone or in a list."""
    return next(
        (part for part in parts_of(field) if isinstance(part, type) and issubclass(part, BaseModel)), None
    )


def marked(model: type[BaseModel], marker: type[T]) -> dict[str, T]:
    """The fields whose annotation holds a marker of this type, each with its marker."""
    if (model, marker) not in _MARKED:
        fields = model.model_fields.items()
        _MARKED[model, marker] = {
            name: part for name, field in fields for part in parts_of(field) if isinstance(part, marker)
        }
    return _MARKED[model, marker]


# Fields that only some tasks take.
TASKS_OF = {
    "confidence": ("binary", "multiclass"),
    "correct": ("graded",),
    "extras": ("binary",),
    "label_separator": ("multilabel",),
    "ordinal": ("multiclass",),
    "pos_label": ("binary",),
    "proxy": ("binary", "multiclass", "graded"),
    "target_prevalence": ("binary",),
    "threshold": ("binary", "multilabel"),
    "top_k": ("multiclass",),
    "unknown_predictions": ("multiclass",),
    "costs": ("multiclass",),
    "cost_handoff": ("multiclass",),
    "min_confidence": ("multiclass",),
    "row_cost": ("binary", "multiclass"),
    "row_cost_for": ("binary",),
} | dict.fromkeys(("labels", "y_pred", "y_score", "y_true"), ("binary", "multiclass", "multilabel"))

# Names from other libraries, for which the nearest spelling would suggest the wrong field. Of the fields
# on the right, the first that the request takes is suggested.
_MEANT = {
    ("cluster", "clusters", "subject", "patient_id"): ("cluster_id",),
    ("group", "groups", "group_by", "by", "slices", "sensitive_features"): ("groups", "group_by"),
    ("weight", "weights"): ("sample_weight",),
    ("y", "label", "truth", "target", "actual", "references"): ("y_true",),
    ("prediction", "predictions", "predicted", "preds"): ("y_pred",),
    ("y_prob", "y_proba", "y_probs", "y_pred_proba", "proba", "probs", "probabilities", "logits"): (
        "y_score",
    ),
    ("classes", "class_names", "target_names"): ("labels",),
    ("na_values", "ignore_index"): ("missing_values",),
    ("cutoff",): ("threshold",),
}

ROW_FIELDS = ("rows", "records", "data", "instances")
_FILES_ONLY = ("decimal", "encoding", "sheet", "rows", "same_order")
_AS_COLUMNS = "Give a list for each column, such as `y_true`."
# difflib's own default for a close match.
_ALIKE = 0.6


def not_taken(name: str) -> str:
    elsewhere = name in TASKS_OF or name in _FILES_ONLY
    return f"`{name}` is not taken here." if elsewhere else f"Unknown field {quote(name)}."


def advice_on(name: str, known: Collection[str]) -> str:
    name = name[:60].lower()
    if not known:
        return "None is taken here."
    if name in TASKS_OF and name not in known:
        return f"It is an option of the task {' or '.join(TASKS_OF[name])}."
    if name in _FILES_ONLY and name not in known:
        return "It is an option for reading a file." + (f" {_AS_COLUMNS}" if name in ROW_FIELDS else "")
    if name in ROW_FIELDS and "y_true" in known:
        return _AS_COLUMNS
    meant = [field for names, fields in _MEANT.items() if name in names for field in fields if field in known]
    if nearest := meant or difflib.get_close_matches(name, known, 1, _ALIKE):
        return f"The nearest known one is `{nearest[0]}`."
    return f"The known ones are {', '.join(f'`{field}`' for field in sorted(known))}."
