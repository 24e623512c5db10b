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

# Halving the range of the logarithm this often finds the number of labels to within a few percent.
_STEPS = 8


def add_estimation(report: Report, leading: Sequence[str], sample: Sample, rows: Rows) -> None:
    """`sample` holds the weighted labelled rows, and `rows` all rows."""
    if rows.proxy is not None:
        report["judge"] = _judge([CATALOG[name] for name in report["metrics"]], sample, rows, rows.proxy)
    if name := next((x for x in (*leading, *report["intervals"]) if x in report["intervals"]), None):
        wanted = (report["intervals"][name]["ci_high"] - report["intervals"][name]["ci_low"]) / 2
        more = _labels_for(CATALOG[name], sample, wanted, report["confidence_level"])
        report["more_labels"] = {"metric": name, "to_halve": more}
    for each in report["slices"]:
        if "no_labels" in each["undefined"].values():
            # These would show the guessed labels as if they were known.
            each.update(dict.fromkeys(each.keys() & {"confusion_matrix", "baseline"}))  # type: ignore[typeddict-item]


@np.errstate(all="ignore")
def _judge(metrics: Sequence[Metric], sample: Sample, rows: Rows, proxy: np.ndarray) -> Judge:
    judged = replace(rows.with_unknown(proxy.astype(rows.unknown.dtype)), scores=None, confidence=None)
    judged = replace(judged, design=None, labelled=None, strata=None, proxy=None)
    if (proxy < 0).any():
        judged = judged.take(np.flatnonzero(proxy >= 0))
    counts, known = accumulate(canonical(judged), sample.counts.options), sample.counts.rows
    weights = known.weights * (known.labelled & (known.proxy >= 0))
    return {
        "metrics": {m.name: m.value(counts) if len(judged) else None for m in metrics if m.needs == "matrix"},
        "agreement": float(np.average(known.proxy == known.unknown, weights=weights))
        if weights.any()
        else None,
        "unparsed": int(rows.repeats.sum(where=proxy < 0)),
    }


def _labels_for(metric: Metric, sample: Sample, width: float, level: float) -> int | None:
    """How many more labels would give the metric an interval of that width, if they were like these."""
    strata = sample.two_phase
    assert strata is not None

    def labels_if_enough(factor: float) -> int | None:
        rows = strata.with_more_labels(factor)
        low, high = measure([metric], Sample.of(rows, sample.counts.options)).limits(level)[:, 0]
        return max(math.ceil(rows.repeats.sum()) - strata.labelled, 1) if high - low <= width else None

    too_few, enough = 1.0, 2.0 * strata.n
    found = labels_if_enough(enough)
    for _ in range(_STEPS if found else 0):
        factor = math.sqrt(too_few * enough)
        labels = labels_if_enough(factor)
        too_few, enough, found = (too_few, factor, labels) if labels else (factor, enough, found)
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
