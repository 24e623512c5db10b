"""Binary metrics averaged over the classes, in three ways."""

from dataclasses import replace

import numpy as np

from scoreline.core.accumulators import ClassesAccumulator
from scoreline.core.arrays import Array, dot
from scoreline.core.metrics.catalog import Metric, register
from scoreline.core.metrics.forms import Form, Ranked, RankedMean, RankedPooled, class_mean, pooled
from scoreline.core.metrics.matrix import f1, precision, recall
from scoreline.core.metrics.ranking import average_precision, roc_auc
from scoreline.core.metrics.reasons import NO_ACTUAL_NEGATIVES, NO_ACTUAL_POSITIVES

_NO_CLASS_HAS_BOTH = replace(
    NO_ACTUAL_NEGATIVES, applies=lambda t: not (t.classes.positives * t.classes.negatives).any()
)


def _average(base: Metric, counts: ClassesAccumulator, importance: Array) -> Array:
    values = base.per_class(counts)
    if base.needs != "matrix":
        # A class that every row has cannot be ranked, through no fault of the model.
        importance = importance * ~np.isnan(values)
    # A class that is never predicted scores 0, so ignoring it cannot raise the average.
    mean: Array = dot(importance, np.nan_to_num(values)) / importance.sum(-1)
    return mean


def _forms(base: Metric) -> tuple[Form, Form, Form]:
    """Of the macro, the weighted and the micro average."""
    if isinstance(form := base.form, Ranked):
        return (
            RankedMean(form, base.per_class, False),
            RankedMean(form, base.per_class, True),
            RankedPooled(form),
        )
    return class_mean(base.compute, False), class_mean(base.compute, True), pooled(base.compute)


def _declare_averages(base: Metric) -> None:
    name, forms = base.name, _forms(base)
    reasons = (NO_ACTUAL_POSITIVES.of_pooled(), *([_NO_CLASS_HAS_BOTH] if base is roc_auc else []))
    macro = Metric(
        f"{name}_macro",
        f"{base.title}, class average",
        f"`{name}` of the classes that have rows, each counting the same.",
        lambda t: _average(base, t, t.classes.positives > 0),
        f"mean of the classes' {name}",
        target_types=("multiclass", "multilabel"),
        needs=base.needs,
        undefined=reasons,
        macro=True,
        form=forms[0],
    )
    weighted = replace(
        macro,
        name=f"{name}_weighted",
        title=f"{base.title}, weighted average",
        description=f"`{name}` of the classes, each counting by its size.",
        compute=lambda t: _average(base, t, t.classes.positives),
        formula=f"mean of the classes' {name}, weighted by support",
        macro=False,
        form=forms[1],
    )
    micro = replace(
        weighted,
        name=f"{name}_micro",
        title=f"{base.title}, pooled",
        description=f"`{name}` with every (row, class) decision taken as one binary row.",
        compute=lambda t: base.compute(t.pooled),
        formula=f"{name} of the pooled decisions",
        undefined=tuple(reason.of_pooled() for reason in base.undefined),
        form=forms[2],
    )
    for average in (macro, weighted, micro):
        register(average)


for _base in (precision, recall, f1, roc_auc, average_precision):
    _declare_averages(_base)
