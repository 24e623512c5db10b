"""The slices in which a new model may be worse than an old one, on a metric that the sign test cannot take.

This only nominates. Each suspect is then measured on its own rows, at a level that allows for all candidates.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.arrays import Array
from scoreline.core.diagnosis.candidates import Candidates, Span
from scoreline.core.inference.estimates import Estimand, Estimator
from scoreline.core.inference.measure import influence_on, is_of_binary_matrix
from scoreline.core.inference.tables import of_binary
from scoreline.core.inference.two_phase import STEP
from scoreline.core.metrics import CATALOG
from scoreline.core.rows import Rows, only_labelled

# How many slices each of the two rankings nominates.
_CLEAREST = 10


@np.errstate(all="ignore")
def suspects(
    estimand: Estimand, models: Sequence[Rows], candidates: Candidates, margin: float
) -> tuple[list[list[Span]], int]:
    """Those slices, the likeliest first, and how many of the candidates have rows.

    Candidates are ranked by their rows' influence on the difference. That is exact for a mean over rows, and
    only a guide for a metric such as the AUC. So each single value and bin is always a suspect.
    """
    codes, numbers = candidates.codes, np.arange(len(candidates))
    if (labelled := models[0].labelled) is not None:
        models, codes = only_labelled(models), [column[labelled] for column in codes]
    rows = models[0]
    new, old = (Estimator(estimand, replace(each, cluster=None)) for each in models)
    sign = -1 if estimand.metric.direction == "higher" else 1
    harm = sign * (_influence(new) - _influence(old))
    excess = (sign * ((new.value or 0.0) - (old.value or 0.0)) - margin) / rows.weigh(rows.repeats).sum()
    nowhere = np.zeros(len(rows), np.bool_)
    ranked = []
    # By how far a slice is beyond the margin. If the metric rests on few of its rows, as with rare positives,
    # that is understated. So also by how far it is behind the other rows.
    for moves in harm + excess, harm:
        trials = Rows("binary", nowhere, nowhere, count=rows.count, weight=rows.weigh(moves))
        sums, squares, sizes = candidates.sums(trials, 1, codes, numbers)[:, 0]
        # Rounding keeps the order of the rows from breaking a tie.
        clearness = np.nan_to_num(sums / np.sqrt(squares)).astype(np.float32)
        ranked += np.argsort(-clearness, kind="stable")[:_CLEAREST].tolist()
    chosen = dict.fromkeys(ranked + candidates.narrowest())
    return [candidates.where(each) for each in chosen if sizes[each]], int(np.count_nonzero(sizes))


def _influence(model: Estimator) -> Array:
    """Each row's influence on the metric. For one that has no formula, that on the AUC stands in."""
    metric, sample = model.estimand.metric, model.sample
    if model.value is None:
        return np.zeros(len(model.rows))
    rows = sample.counts.rows
    if is_of_binary_matrix(metric, sample):
        tables = sample.cells[0].reshape(4, 1, 1) + 1j * STEP * np.eye(4)[:, None]
        slopes = of_binary([metric], sample)(tables)[0].imag / STEP
        return np.asarray(slopes.take(2 * rows.truth + rows.predicted))
    if metric.form is None and metric.hits:
        centred: Array = (metric.hits(sample.counts) - model.value) / sample.counts.total
        return centred
    metric = metric if metric.form else CATALOG["roc_auc"]
    return influence_on(metric, metric.values(sample.counts), sample).of_rows()
