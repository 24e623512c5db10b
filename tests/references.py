"""What R's pROC, caret and yardstick, and scikit-learn, give on yardstick's example data."""

import pytest

# Per file: the task, its columns and options, and expected values by dotted path.
REFERENCES = {
    "two_class_example.csv": (
        "binary",
        [
            ("y_true", "truth"),
            ("y_score", "Class1"),
            ("pos_label", "Class1"),
            ("interval_method", "standard"),
        ],
        {
            "confusion_matrix.matrix": [[192, 50], [31, 227]],
            "metrics.roc_auc": 0.9393138573899673,
            "intervals.roc_auc.ci_low": 0.9202651188861332,
            "intervals.roc_auc.ci_high": 0.9583625958938017,
            "metrics.average_precision": 0.9465570239988341,
            "metrics.log_loss": 0.328309649885314,
            "metrics.brier": 0.10561859198953906,
        },
    ),
    "hpc_cv.csv": (
        "multiclass",
        [("y_true", "obs"), ("y_pred", "pred"), *(("y_score", name) for name in ("VF", "F", "M", "L"))],
        {
            "n": 3467,
            "metrics.accuracy": 0.7086818575137006,
            "metrics.kappa": 0.5082484284444567,
            "metrics.mcc": 0.5153081350747805,
            "metrics.f1_macro": 0.5704512090730992,
            "metrics.roc_auc_macro": 0.8692636277122696,
            "metrics.roc_auc_ovo": 0.828867472403748,
            "metrics.log_loss": 0.8021881671805489,
        },
    ),
    "pathology.csv": (
        "binary",
        [("y_true", "pathology"), ("y_pred", "scan"), ("pos_label", "abnorm")],
        {"confusion_matrix.matrix": [[54, 32], [27, 231]]},
    ),
}


def assert_paths(answer, expected):
    for path, value in expected.items():
        found = answer
        for step in path.split("."):
            if path.startswith("intervals.") and value is None and step not in found:
                found = None
                break
            found = found[int(step)] if isinstance(found, list) else found[step]
        assert found == (pytest.approx(value, abs=1e-9) if isinstance(value, float) else value), path
