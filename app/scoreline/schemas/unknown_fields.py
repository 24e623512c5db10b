"""What to tell a caller who sent a field that a request does not have."""

import difflib
from collections.abc import Collection

from scoreline.errors import quote

# Fields that only some tasks take.
TASKS_OF = {
    "confidence": ("binary", "multiclass"),
    "extras": ("binary",),
    "label_separator": ("multilabel",),
    "ordinal": ("multiclass",),
    "pos_label": ("binary",),
    "target_prevalence": ("binary",),
    "threshold": ("binary", "multilabel"),
    "top_k": ("multiclass",),
    "unknown_predictions": ("multiclass",),
}
# Other libraries' names, whose letters are nearest to the wrong field. The first that is known is meant.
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
