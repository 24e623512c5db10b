"""An example request for each operation. The tests send every one."""

from typing import Any

from scoreline.operations.summaries.merge import summarize_request
from scoreline.schemas.base import validate
from scoreline.schemas.requests import REPORT_REQUESTS
from scoreline.settings import Limits

# Per task: the truth, a good model, a poorer one, a check that the good one passes, and a file.
_TASKS: dict[str, tuple[dict[str, Any], dict[str, Any], dict[str, Any], dict[str, Any], str]] = {
    "binary": (
        {"y_true": [1, 1, 0, 0], "count": [90, 10, 15, 85]},
        {"y_score": [0.9, 0.4, 0.6, 0.1]},
        {"y_score": [0.7, 0.2, 0.8, 0.3]},
        {"metric": "recall", "min": 0.8},
        "y_true,y_score\n1,0.9\n1,0.4\n0,0.6\n0,0.1\n",
    ),
    "multiclass": (
        {"y_true": ["cat", "dog", "fox"], "labels": ["cat", "dog", "fox"], "count": [60, 50, 10]},
        {"y_score": [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.5, 0.4]]},
        {"y_pred": ["cat", "cat", "dog"]},
        {"metric": "accuracy", "margin": 0.01},
        "y_true,y_pred\ncat,cat\ndog,dog\nfox,dog\n",
    ),
    "multilabel": (
        {"y_true": [["news"], ["news", "sport"], ["sport"]], "count": [50, 10, 40]},
        {"y_pred": [["news"], ["sport"], ["sport"]]},
        {"y_pred": [["news"], ["news"], []]},
        {"metric": "recall", "label": "sport", "min": 0.9},
        '{"y_true": ["news"], "y_pred": ["news"]}\n{"y_true": ["news", "sport"], "y_pred": ["sport"]}\n',
    ),
}


def examples() -> dict[str, Any]:
    """By operation id."""
    found: dict[str, Any] = {}
    limits = Limits.model_construct()
    for task, (truth, good, poor, check, file) in _TASKS.items():
        summary = summarize_request(validate(REPORT_REQUESTS[task], truth | good, limits), limits)
        found |= {
            f"score_{task}": truth | good,
            f"score_file_{task}": file,
            f"compare_{task}": truth | {"models": [{"name": "new", **good}, {"name": "old", **poor}]},
            f"gate_{task}": truth | {"candidate": good, "incumbent": poor, "checks": [check]},
            f"summarize_{task}": truth | good,
            f"merge_{task}": {"summaries": [summary, summary]},
        }
    wish = {"objective": "specificity", "constraints": [{"metric": "recall", "min": 0.95}]}
    return found | {
        "choose_threshold": found["score_binary"] | wish,
        "list_columns": found["score_file_binary"],
    }
