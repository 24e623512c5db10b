"""Where should the scores be cut?"""

from dataclasses import replace

from scoreline.core.metrics import CATALOG
from scoreline.operations.threshold.schemas import ThresholdAnswer, ThresholdRequest
from scoreline.render.document import Context, Document, Section
from scoreline.render.documents import frame, words
from scoreline.render.plots import Curves, Guide, Series
from scoreline.tasks.binary.schemas import BinaryReport
from scoreline.tasks.document import report_document, title_facts
from scoreline.tasks.task import AnyTask


def document(task: AnyTask, answer: ThresholdAnswer, context: Context[ThresholdRequest]) -> Document:
    options, at_cut = context.options, answer["report"]
    required = words.listed(
        [f"{words.term(each.metric)} {words.limits(each.min, each.max)}" for each in options.constraints], 8
    )
    if at_cut is None or at_cut["shortest_threshold"] is None:
        goal = required or f"a defined {words.term(answer['objective'])}"
        headline, advice = f"No threshold gives {goal}.", "Loosen a limit, or improve the model."
        if answer["rows_needed"] is not None:
            headline = f"These {words.counted(answer['n'], 'row')} are too few to be sure of {goal}."
            advice = (
                f"That takes at least {answer['rows_needed']:,} rows of this mix, or a lower “assurance”."
            )
        elif answer["assurance"] is not None:
            headline = f"No threshold is {words.level(answer['assurance'])} sure to keep {goal} on new rows."
            advice = "Loosen a limit, ask for less “assurance”, or improve the model."
        return Document(
            frame.title("Threshold", context.sources, [frame.rows(answer)]),
            headline,
            "bad" if answer["rows_needed"] is None else "unsure",
            [advice],
            frame.warnings_of(w for w in answer["warnings"] if w["code"] != "no_feasible_threshold"),
            notes=frame.notes(context.sources, context.columns),
        )
    cut, objective = words.exact(at_cut["shortest_threshold"]), answer["objective"]
    best = "lowest" if CATALOG[objective].direction == "lower" else "highest"
    value = (at_cut["at_prevalence"] or at_cut)["metrics"][objective]
    reason = f"That gives the {best} {words.term(objective)}, {words.number(value)}"
    if answer["assurance"] is not None:
        sure = words.level(answer["assurance"])
        reason += f", of all thresholds that are {sure} sure to keep {required} on new rows."
    else:
        reason += f", of all thresholds with {required}." if required else "."
    leading = (objective, *(each.metric for each in options.constraints))
    shown: BinaryReport = {**at_cut, "threshold": at_cut["shortest_threshold"]}
    scored = report_document(task, shown, context, leading)
    matrix, *rest = scored.sections
    return replace(
        scored,
        title=frame.title("Threshold", context.sources, title_facts(task, at_cut, with_threshold=False)),
        headline=f"Flag the rows that score {cut} or more.",
        sentences=[reason, scored.headline, *scored.sentences, *_stability(answer)],
        warnings=list(dict.fromkeys([*frame.warnings_of(answer["warnings"]), *scored.warnings])),
        sections=[
            matrix,
            Section(plots=_trade_off(at_cut, at_cut["shortest_threshold"], cut, options)),
            *rest,
        ],
    )


def _stability(answer: ThresholdAnswer) -> list[str]:
    sentences = []
    if spread := answer["threshold_interval"]:
        sentences.append(
            f"Other rows would put it between about {spread['ci_low']:.3g} and {spread['ci_high']:.3g}."
        )
    if unseen := answer["out_of_bag"]:
        means = [
            f"{words.term(name)} {words.number(value)}"
            for name, value in unseen["metrics"].items()
            if value is not None
        ]
        if means:
            sentences.append(f"On rows that played no part in the choice, expect {words.listed(means, 8)}.")
        if unseen["feasible_share"] < 1:
            sentences.append(
                f"On such rows the limits held {words.percent(unseen['feasible_share'])} of the time."
            )
    return sentences


def _trade_off(at_cut: BinaryReport, threshold: float, cut: str, options: ThresholdRequest) -> list[Curves]:
    """The whole range of thresholds, and the part around the chosen one."""
    metrics = at_cut["metrics"]
    rows = {
        point["threshold"]: (
            point["tpr"],
            None if point["fpr"] is None else 1 - point["fpr"],
            point["precision"],
        )
        for point in at_cut["curve"]
        if point["threshold"] is not None
    }
    if not rows:
        return []
    names = ("recall", "specificity", "precision")
    rows[threshold] = (metrics["recall"], metrics["specificity"], metrics["precision"])
    cuts = sorted(rows)
    guides = [Guide(f"The threshold {cut}", x=threshold)]
    for each in options.constraints:
        if each.metric in names:
            guides += [
                Guide(
                    f"Limit on {words.term(each.metric)}: {words.exact(y)}",
                    y=y,
                    colour=names.index(each.metric),
                )
                for y in (each.min, each.max)
                if y is not None
            ]

    def plot(title: str, shown: list[float]) -> Curves:
        series = [
            Series(
                words.title(name),
                [(x, y) for x in shown if (y := rows[x][place]) is not None],
                place,
                "steps",
            )
            for place, name in enumerate(names)
        ]
        return Curves(title, "Threshold", "Share", series, guides, None, None)

    place, reach = cuts.index(threshold), max(len(cuts) // 8, 3)
    near = cuts[max(place - reach, 0) : place + reach + 1]
    plots = [plot("What each threshold would give", cuts)]
    if len(near) < len(cuts) / 2:
        plots.append(plot("The trade-off around the threshold", near))
    return plots
