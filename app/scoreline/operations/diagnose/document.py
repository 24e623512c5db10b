"""Where does the model fail, and is that more than chance?"""

from collections.abc import Sequence
from dataclasses import replace

from scoreline.operations.diagnose.schemas import Condition, Diagnosis, GroupGap, GroupValue, WeakSlice
from scoreline.render.document import Cell, Context, Document, Section, Table
from scoreline.render.documents import frame, measures, words
from scoreline.render.plots import MOST_BARS, Bar, Guide, Intervals, Tone
from scoreline.schemas.reports import Report
from scoreline.tasks.document import report_document, title_facts
from scoreline.tasks.task import AnyTask

# Weak slices that get a sentence, and sentences of the report that follow its headline.
_TOLD = 2


def document(task: AnyTask, answer: Diagnosis, context: Context) -> Document:
    whole, weak, tried = answer["report"], answer["weak_slices"], answer["slices_tried"]
    scored = report_document(task, whole, context)
    gaps = sorted(answer["gaps"], key=lambda gap: gap["p_value"])
    clear = [gap for gap in gaps if _is_clear(gap, whole)]
    sentences = [_weak_sentence(each, weak[0]) for each in weak[:_TOLD]]
    sentences += map(_gap_sentence, clear[:1])
    tone: Tone = "bad" if weak else "plain"
    if weak:
        headline = f"The model is weak where {_where(weak[0]['where'])}."
        if len(weak) > _TOLD:
            sentences.append(f"The table lists {len(weak):,} weak slices.")
    elif tried:
        headline = "No slice is worse than the rest by more than chance."
    else:
        headline = "There were no slices to search."
        sentences.append("Name columns as “groups” or “features” to look for weak spots.")
    overall = f"Over all rows, {scored.headline[0].lower()}{scored.headline[1:]}"
    sections = [_weak_slices(weak, whole), _gaps(gaps, whole), _errors(answer)]
    notes = (
        [f"The p-values of weak slices allow for the {tried:,} tried; their intervals do not."]
        if weak
        else []
    )
    return replace(
        scored,
        title=frame.title("Diagnosis", context.sources, title_facts(task, whole)),
        headline=headline,
        tone=tone,
        sentences=[*sentences, overall, *scored.sentences[:_TOLD]],
        sections=[*(section for section in sections if section.tables), *scored.sections],
        notes=[*notes, *scored.notes],
    )


def _condition(condition: Condition) -> str:
    by = words.label(condition["by"])
    if "value" not in condition:
        return f"{by} is from {words.exact(condition['low'])} to under {words.exact(condition['high'])}"
    value = condition.get("value")
    return f"{by} is {words.quoted(value) if isinstance(value, str) else 'missing'}"


def _where(conditions: Sequence[Condition]) -> str:
    return " and ".join(map(_condition, conditions))


def _metric(name: str, whole: Report) -> Cell:
    if (baseline := measures.baseline_of(name)) is None or baseline not in whole["metrics"]:
        return Cell(words.title(name))
    return Cell(words.title(name), f"always guessing: {words.number(whole['metrics'][baseline])} on all rows")


def _weak_sentence(weak: WeakSlice, named: WeakSlice) -> str:
    """The headline has just said where `named` is."""
    rows = words.counted(weak["n"], "row")
    place = f"Where {_where(weak['where'])} ({rows})"
    if weak["where"] == named["where"]:
        place = f"In those {rows}" if weak is named else "In the same rows"
    return (
        f"{place}, its {words.term(weak['metric'])} "
        f"is {words.percent(weak['value'])}, against {words.percent(weak['rest'])} elsewhere."
    )


def _weak_slices(slices: Sequence[WeakSlice], whole: Report) -> Section:
    if not slices:
        return Section()
    rows = [
        [
            Cell(
                _where(weak["where"]),
                f"{words.counted(weak['n'], 'row')}, {words.chance(weak['p_adjusted'])}",
            ),
            _metric(weak["metric"], whole),
            *words.cells(words.number(weak["value"]), words.number(weak["rest"])),
            Cell(words.signed(weak["value"] - weak["rest"]), words.span(weak["ci_low"], weak["ci_high"])),
        ]
        for weak in slices
    ]
    bars = [
        Bar(
            f"{_where(weak['where'])}: {words.term(weak['metric'])}",
            weak["value"] - weak["rest"],
            (weak["ci_low"], weak["ci_high"]),
            "bad",
        )
        for weak in slices[:MOST_BARS]
    ]
    title = f"Weak slices{words.selection(len(slices), 'surest')}"
    return Section(
        [
            Table(
                "Weak slices, surest first",
                ["Where", "Metric", "There", "Elsewhere", "Difference"],
                rows,
                (0, 1),
            )
        ],
        [Intervals(title, "There minus elsewhere", bars, [Guide("No difference", x=0)])],
    )


def _is_clear(gap: GroupGap, whole: Report) -> bool:
    return gap["p_value"] <= 1 - whole["confidence_level"]


def _gap_sentence(gap: GroupGap) -> str:
    low, high = (
        f"{words.number(end['value'])} for {words.quoted(end['group'])}"
        for end in (gap["lowest"], gap["highest"])
    )
    return f"{words.title(gap['metric'])} differs by {words.label(gap['by'])}: from {low} to {high}."


def _gaps(gaps: Sequence[GroupGap], whole: Report) -> Section:
    def end(group: GroupValue) -> str:
        return f"{words.label(group['group'])}: {words.number(group['value'])}"

    if not gaps:
        return Section()
    rows, bars = [], []
    for gap in gaps:
        metric, clear = _metric(gap["metric"], whole), _is_clear(gap, whole)
        name = f"{metric.text} by {words.label(gap['by'])}"
        rows.append(
            [
                Cell(name, metric.detail),
                *words.cells(end(gap["lowest"]), end(gap["highest"])),
                Cell(words.number(gap["difference"]), words.span(gap["ci_low"], gap["ci_high"])),
                Cell(
                    "yes" if clear else "no", words.chance(gap["p_value"]), tone="bad" if clear else "plain"
                ),
            ]
        )
        bars.append(
            Bar(name, gap["difference"], (gap["ci_low"], gap["ci_high"]), "bad" if clear else "plain")
        )
    head = ["Gap", "Lowest", "Highest", "Difference", "Beyond chance"]
    title = f"Gaps between groups{words.selection(len(gaps), 'surest')}"
    return Section(
        [Table("Gaps between groups, surest first", head, rows, (0, 1, 2, 4))],
        [Intervals(title, "Gap (red: beyond chance)", bars[:MOST_BARS], [Guide("No gap", x=0)])],
    )


def _labels(answer: str | list[str] | None) -> str:
    if isinstance(answer, list):
        return ", ".join(map(words.label, answer)) or "(none)"
    return words.label(answer, "(none)")


def _errors(answer: Diagnosis) -> Section:
    confusions = [
        words.cells(
            _labels(pair["actual"]),
            _labels(pair["predicted"]),
            words.amount(pair["n"]),
            words.percent(pair["share"]),
        )
        for pair in answer["confusions"]
    ]
    mistakes = [
        words.cells(
            str(mistake["row"]) if mistake["id"] is None else words.label(mistake["id"]),
            _labels(mistake["actual"]),
            _labels(mistake["predicted"]),
            words.number(mistake["score"]),
        )
        for mistake in answer["mistakes"]
    ]
    key = "Id" if any(mistake["id"] is not None for mistake in answer["mistakes"]) else "Row, from 0"
    # A binary report's matrix shows both of its confusions.
    repeated = "classes" not in answer["report"]
    tables = [
        Table("Largest confusions", ["Actual", "Taken for", "Rows", "Share"], confusions, (0, 1), repeated),
        Table("Most confident mistakes", [key, "Actual", "Predicted", "Score"], mistakes, (0, 1, 2)),
    ]
    return Section([table for table in tables if table.rows])
