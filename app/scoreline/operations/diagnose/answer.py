"""What diagnose is asked, and what it answers: as fields for a program, and as a document for a reader."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, cast

from pydantic import AfterValidator, Field

from scoreline.core.metrics import CATALOG
from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.operations.search import FoundSlice, SearchRequest, beyond_chance, in_words, slices_section
from scoreline.render import prose, words
from scoreline.render.document import (
    MOST_BARS,
    Bar,
    Cell,
    Context,
    Document,
    Guide,
    Intervals,
    Section,
    Table,
    Tone,
)
from scoreline.schemas.base import distinct
from scoreline.schemas.reports import Described, Report
from scoreline.schemas.times import TIME
from scoreline.tasks.document import report_document, title_facts
from scoreline.tasks.periods import Periods, period_names
from scoreline.tasks.task import AnyTask


class DiagnoseRequest(SearchRequest):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    reads_other_columns = True

    metrics: Annotated[list[str], Field(min_length=1, max_length=20), AfterValidator(distinct)] | None = (
        Field(
            None,
            description="Proportions of rows to examine. Default: recall and specificity for binary, "
            "else accuracy or subset_accuracy.",
        )
    )


class WeakSlice(FoundSlice):
    rest: float
    """The metric on all other rows."""


class GroupValue(Described):
    group: str | None
    """A value of the group column."""
    value: float
    """The metric on its rows."""


class GroupGap(Described):
    by: str
    """The group column."""
    metric: str
    """The metric's name."""
    lowest: GroupValue
    """The group with the lowest value."""
    highest: GroupValue
    """The group with the highest value."""
    difference: float
    """Highest - lowest."""
    ci_low: float
    """The lower end of the interval of the widest gap between any two groups. Never below 0."""
    ci_high: float
    """The upper end."""
    ratio: float | None
    """Lowest / highest; null when both are 0."""
    p_value: float
    """The test that all groups are alike. It allows for every pair of them."""
    message: str
    """The same for a reader."""


class ConfusedPair(Described):
    actual: str | None
    """The actual class. Multilabel: a label that was missed, or null if none was."""
    predicted: str | None
    """The predicted class; null for no usable prediction. Multilabel: a label wrongly given, or null."""
    n: int
    """Rows, after `count`."""
    share: float
    """Their proportion of the actual class or, if that is null, of the rows without the predicted label."""
    message: str
    """The same for a reader."""


class Mistake(Described):
    row: int
    """The row's position in the input, from 0."""
    line: int | None
    """Its line in the file, from 1. In a workbook, a JSON list or a Parquet file it is the row there."""
    file: str | None
    """The file that has this line, if the rows came from several."""
    id: str | None
    """Its id, if `id` was given."""
    actual: str | list[str] | None
    """Its class, or its labels."""
    predicted: str | list[str] | None
    """The model's answer; null if there was no usable one."""
    score: float | None
    """Binary: the row's score. Else that of the predicted class, or of the label that is most wrong."""
    columns: dict[str, str | None]
    """The row's cells in the table's other columns. Without a table, its groups and features."""
    message: str
    """The same for a reader."""


class Findings(Described):
    weak_slices: list[WeakSlice]
    """Slices that are worse than the rest beyond chance, the strongest evidence first."""
    most_suspect: WeakSlice | None
    """If no slice is proven weak, the one that comes nearest. Chance may well explain it."""
    columns_searched: list[str]
    """The groups and features. If a table's spec names none, the columns that were found suitable."""
    slices_tried: int
    """How many slices were tested, each once for each metric."""
    gaps: list[GroupGap]
    """For each group column and metric, where at least two groups have a value. `limit` does not cut it."""
    confusions: list[ConfusedPair]
    """What is taken for what, the largest first."""
    mistakes: list[Mistake]
    """Wrong rows, the most confident first."""


class Diagnosis(Findings):
    """The answer for any task. `schemas_for` gives each task's, with its own type of report."""

    report: Report


def schemas_for(task: AnyTask) -> Schemas:
    about = "A report's request, with the columns to search."
    request = request_for(task, "DiagnoseRequest", task.output, task.truth, DiagnoseRequest, about=about)
    return Schemas(
        request, answer_for(task, "Diagnosis", Findings, report=(task.report, "The report on the same rows."))
    )


# Weak slices that get a sentence, and sentences of the report that follow its headline.
_TOLD = 2
# The other columns that a table of mistakes shows, and the characters of each cell.
_SHOWN_COLUMNS, _SHOWN_TEXT = 3, 40


def about_weakness(weak: WeakSlice, tried: int, proven: bool, periods: Periods, place: str = "") -> str:
    place = place or f"Where {in_words(weak['where'], periods)} ({words.counted(weak['n'], 'row')})"
    return (
        f"{place}, its {words.term(weak['metric'])} is {words.percent(weak['value'])}, against "
        f"{words.percent(weak['rest'])} elsewhere. That {'is unlikely to be' if proven else 'could be'} "
        f"chance ({beyond_chance(weak, tried)})."
    )


def about_gap(gap: GroupGap, level: float, periods: Periods) -> str:
    names = periods if gap["by"] == TIME else {}
    low, high = (
        f"{words.number(end['value'])} for {names.get(end['group']) or words.quoted(end['group'])}"
        for end in (gap["lowest"], gap["highest"])
    )
    start = f"By {words.label(gap['by'])}, {words.term(gap['metric'])} ranges from {low} to {high}."
    chance, widest = words.chance(gap["p_value"]), words.span(gap["ci_low"], gap["ci_high"])
    if gap["p_value"] > 1 - level:
        return f"{start} Chance could explain that ({chance}), though the true gap could be {widest}."
    return f"{start} That is unlikely to be chance ({chance}). The true gap is probably {widest}."


def document(task: AnyTask, answer: Diagnosis, context: Context) -> Document:
    whole, weak, tried = answer["report"], answer["weak_slices"], answer["slices_tried"]
    falls, periods = whole.get("falls", []), period_names(whole, context.options)
    scored = report_document(task, cast(Report, {**whole, "falls": []}), context)
    # A lasting fall says more than the gap between the best period and the worst.
    explained = [(TIME, each["metric"]) for each in falls]
    gaps = sorted(answer["gaps"], key=lambda gap: gap["p_value"])
    unexplained = [gap for gap in gaps if (gap["by"], gap["metric"]) not in explained]
    asked = getattr(context.options, "metrics", None) or []
    # Metrics such as the cost have gaps and no weak slices. If only those were asked for, their gap leads.
    only_gaps = bool(asked) and not any(CATALOG[name].has_failures for name in asked)
    clear = next((gap for gap in unexplained if _is_clear(gap, whole)), None)
    own = next((gap for gap in unexplained if only_gaps and gap["metric"] in asked), None)
    told = weak[:_TOLD] or [*filter(None, [answer["most_suspect"]])]
    sentences = []
    for each in told:
        # The headline has just said where the first one is.
        place = f"In those {words.counted(each['n'], 'row')}" if each is told[0] else "In the same rows"
        sentences.append(
            about_weakness(each, tried, bool(weak), periods, place * (each["where"] == told[0]["where"]))
        )
    sentences += dict.fromkeys(gap["message"] for gap in (own, clear) if gap)
    if only_gaps:
        names = words.listed([words.term(name) for name in asked], 20)
        sentences.append(f"For {names}, a diagnosis compares groups and looks for no weak slices.")
    elif searched := [words.label(name) for name in answer["columns_searched"]]:
        sentences.append(f"Columns searched for weak slices: {words.listed(searched, 20)}.")
    else:
        sentences.append("Name columns as “groups” or “features” to look for weak spots.")
    overall = f"Over all rows, {words.uncapitalized(scored.headline)}"
    found = slices_section("Weak slices", weak, "rest", "There", "Elsewhere")
    notes = ["The intervals of weak slices are not corrected for the number of slices tried."] if weak else []
    finding = _gap_headline(own, whole) if only_gaps else _headline(answer, clear, periods)
    headline, *opening = [
        *(each["message"] for each in falls),
        *([finding] if told or (own if only_gaps else clear) or not falls else []),
    ]
    return replace(
        scored,
        title=prose.title("Diagnosis", context.sources, title_facts(task, whole)),
        headline=headline,
        tone="bad" if weak or falls else "unsure" if clear else "plain",
        sentences=[*opening, *sentences, overall, *scored.sentences[:_TOLD]],
        sections=[*found, *_gaps(gaps, whole), *_errors(answer), *scored.sections],
        notes=[*notes, *scored.notes],
    )


def _headline(answer: Diagnosis, clear: GroupGap | None, periods: Periods) -> str:
    if answer["weak_slices"]:
        return f"The model is weak where {in_words(answer['weak_slices'][0]['where'], periods)}."
    # A gap's test allows for fewer comparisons than the search, so it may show what the search cannot.
    opening = "No slice is clearly weak." if answer["slices_tried"] else "There were no slices to search."
    if clear:
        opening = _gap_headline(clear, answer["report"])
    if (suspect := answer["most_suspect"]) is None:
        return opening
    place = in_words(suspect["where"], periods)
    return f"{opening} The slice where {place} looks weakest, but that could be chance."


def _gap_headline(gap: GroupGap | None, whole: Report) -> str:
    if gap is None:
        return "There were no groups to compare."
    verb = "differs" if _is_clear(gap, whole) else "does not clearly differ"
    return f"{words.title(gap['metric'])} {verb} by {words.label(gap['by'])}."


def _is_clear(gap: GroupGap, whole: Report) -> bool:
    return gap["p_value"] <= 1 - whole["confidence_level"]


def _gaps(gaps: Sequence[GroupGap], whole: Report) -> list[Section]:
    rows, bars = [], []
    for gap in gaps:
        name, clear = f"{words.title(gap['metric'])} by {words.label(gap['by'])}", _is_clear(gap, whole)
        tone: Tone = "bad" if clear else "plain"
        ends = (
            f"{words.label(e['group'])}: {words.number(e['value'])}" for e in (gap["lowest"], gap["highest"])
        )
        difference = Cell(words.number(gap["difference"]), words.span(gap["ci_low"], gap["ci_high"]))
        verdict = Cell("yes" if clear else "no", words.chance(gap["p_value"]), tone=tone)
        rows.append([*words.cells(name, *ends), difference, verdict])
        bars.append(Bar(name, gap["difference"], (gap["ci_low"], gap["ci_high"]), tone))
    head = ["Gap", "Lowest", "Highest", "Difference", "Clear gap"]
    table = Table("Gaps between groups, clearest first", head, rows, (0, 1, 2, 4))
    title = f"Gaps between groups{words.selection(len(gaps), 'clearest')}"
    plot = Intervals(title, "Gap (red: unlikely to be chance)", bars[:MOST_BARS], [Guide("No gap", x=0)])
    return [Section([table], [plot])] if gaps else []


def _classes(error: ConfusedPair | Mistake) -> list[str]:
    """The actual and the predicted class, or labels."""
    return [
        (", ".join(map(words.label, each)) or "(none)")
        if isinstance(each, list)
        else words.label(each, "(none)")
        for each in (error["actual"], error["predicted"])
    ]


def _errors(answer: Diagnosis) -> list[Section]:
    confusions = [
        words.cells(*_classes(pair), words.amount(pair["n"]), words.percent(pair["share"]))
        for pair in answer["confusions"]
    ]
    # A binary report's matrix shows both of its confusions.
    repeated = "classes" not in answer["report"]
    head = ["Actual", "Predicted", "Rows", "Of the actual class"]
    tables = [Table("Largest confusions", head, confusions, (0, 1), repeated), _mistakes(answer["mistakes"])]
    return [Section(filled)] if (filled := [table for table in tables if table.rows]) else []


def _mistakes(mistakes: Sequence[Mistake]) -> Table:
    """It has only the columns that some mistake fills."""

    def cells(mistake: Mistake) -> dict[str, str | None]:
        line, file, score = mistake["line"], mistake["file"], mistake["score"]
        actual, predicted = (None, None) if mistake["actual"] is None else _classes(mistake)
        return {
            "Id": mistake["id"],
            "Line": None if line is None else f"{line} of {file}" if file else str(line),
            "Row, from 0": None if mistake["id"] is not None or line else str(mistake["row"]),
            "Actual": actual,
            "Predicted": predicted,
            "Score": None if score is None else words.number(score),
        } | {
            f"{name} ": text and text[:_SHOWN_TEXT] + "..." * (len(text) > _SHOWN_TEXT)
            for name, text in list(mistake["columns"].items())[:_SHOWN_COLUMNS]
        }

    rows = [cells(mistake) for mistake in mistakes]
    head = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    body = [words.cells(*(row[name] or "-" for name in head)) for row in rows]
    texts = tuple(place for place, name in enumerate(head) if name != "Score")
    title = "Most confident mistakes" if "Score" in head else "Examples of mistakes"
    return Table(title, [name.rstrip() for name in head], body, texts)
