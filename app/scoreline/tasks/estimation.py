"""What a report adds when it is estimated from few labels: the judge's own figures, and the labels to add."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scoreline.core.accumulators import accumulate, canonical
from scoreline.core.inference.measure import measure
from scoreline.core.inference.sample import Sample
from scoreline.core.metrics import CATALOG, Metric
from scoreline.core.rows import Rows
from scoreline.render import measures, words
from scoreline.schemas.reports import Judge, Report

# The numbers of labels that may be asked for rise in this many equal ratios, of a few percent each.
_STEPS = 256
# A search that has not ended after this many guesses halves its range instead.
_GUESSES = 5


def add_estimation(report: Report, leading: Sequence[str], sample: Sample, rows: Rows) -> None:
    """`sample` holds the weighted labelled rows, and `rows` all rows."""
    if rows.proxy is not None:
        report["judge"] = _judge([CATALOG[name] for name in report["metrics"]], sample, rows, rows.proxy)
    if name := next((x for x in (*leading, *report["intervals"]) if x in report["intervals"]), None):
        width = report["intervals"][name]["ci_high"] - report["intervals"][name]["ci_low"]
        more = _labels_to_halve(CATALOG[name], sample, width, report["confidence_level"])
        report["more_labels"] = {"metric": name, "to_halve": more}
    for each in report["slices"]:
        if "no_labels" in each["undefined"].values():
            # These would show the guessed labels as if they were known.
            each.update(dict.fromkeys(each.keys() & {"confusion_matrix", "baseline"}))  # type: ignore[typeddict-item]


@np.errstate(all="ignore")
def _judge(metrics: Sequence[Metric], sample: Sample, rows: Rows, proxy: np.ndarray) -> Judge:
    judged = replace(rows.with_unknown(proxy.astype(rows.unknown.dtype)), scores=None, confidence=None)
    judged = replace(judged, design=None, labelled=None, strata=None, proxy=None)
    if len(unparsed := np.flatnonzero(proxy < 0)):
        judged = judged.take(np.flatnonzero(proxy >= 0))
    counts, known = accumulate(canonical(judged), sample.counts.options), sample.counts.rows
    weights = known.weights * (known.labelled & (known.proxy >= 0))
    return {
        "metrics": {m.name: m.value(counts) if len(judged) else None for m in metrics if m.needs == "matrix"},
        "agreement": float(np.average(known.proxy == known.unknown, weights=weights))
        if weights.any()
        else None,
        "unparsed": int(rows.take(unparsed).repeats.sum()),
    }


@np.errstate(all="ignore")
def _labels_to_halve(metric: Metric, sample: Sample, width: float, level: float) -> int | None:
    """How many more labels would halve the `width` of the metric's interval, if they were like these."""
    strata = sample.two_phase
    assert strata is not None
    factors = (2.0 * strata.n) ** np.linspace(0, 1, _STEPS + 1)
    too_few, enough, found, tried = 0, _STEPS + 1, None, [np.array([1, width**2])]
    guess = 4.0
    while enough - too_few > 1:
        step = int(factors.searchsorted(guess)) if len(tried) <= _GUESSES else (too_few + enough) // 2
        step = min(max(step, too_few + 1), enough - 1)
        rows = strata.with_more_labels(factors[step])
        low, high = measure([metric], Sample.of(rows, sample.counts.options)).limits(level)[:, 0]
        if high - low <= width / 2:
            enough, found = step, max(math.ceil(rows.repeats.sum()) - strata.labelled, 1)
        else:
            too_few = step
        # The squared width is nearly linear in 1 / factor, so the last two tries point at the answer.
        tried.append(np.array([1 / factors[step], (high - low) ** 2]))
        (x0, y0), (x1, y1) = tried[-2:]
        guess = 1 / np.maximum(x1 + (width**2 / 4 - y1) * (x1 - x0) / (y1 - y0), 0)
    return found


def about_judges(reports: Mapping[str, Report], metric: str) -> list[str]:
    """The judge's own figure for each model of a comparison."""
    values = {name: each["judge"]["metrics"].get(metric) for name, each in reports.items() if each["judge"]}
    said = [f"{words.number(x)} for {words.quoted(name)}" for name, x in values.items() if x is not None]
    return [f"These are estimates for all rows. The judge alone says {words.listed(said)}."] if said else []


def estimation_sentences(report: Report) -> list[str]:
    """The corrected figure, what it rests on, the judge's own figure, and what more labels would gain."""
    more, judge = report["more_labels"], report["judge"]
    assert more is not None
    name, rows = more["metric"], words.counted(report["n"], "row")
    opening = (
        f"{words.capitalized(words.term(name))} is an estimated {measures.cell(report, name, [])} on all "
        f"{rows}, from the {report['labelled']:,} with a true label."
    )
    sentences = []
    if judge and judge["metrics"].get(name) is not None:
        opening += f" The judge alone says {words.number(judge['metrics'][name])}."
    if judge and judge["agreement"] is not None:
        sentences.append(f"The judge is right on about {words.percent(judge['agreement'])} of rows.")
    if judge and judge["unparsed"]:
        unparsed = words.counted(judge["unparsed"], "row")
        sentences.append(
            f"The judge gave no usable label for {unparsed}, which the estimate treats as a group."
        )
    advice = "Even labelling every row would not make the interval half as wide."
    if more["to_halve"]:
        advice = (
            f"About {words.counted(more['to_halve'], 'more label')} would make the interval half as wide."
        )
    return [opening, *sentences, *[advice] * (report["labelled"] != report["n"])]
