"""What compare is asked, and what it answers: as fields for a program, and as a document for a reader."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any, Literal

from pydantic import Field

from scoreline.core.metrics import CATALOG
from scoreline.operations.decisions import Constraint, Difference, Extent, bases_for_models
from scoreline.operations.operation import Schemas, answer_for, request_for
from scoreline.operations.search import Changes, SearchRequest, about_changes, slices_section
from scoreline.render import measures, prose, words
from scoreline.render.document import (
    MOST_BARS,
    Bar,
    Cell,
    Context,
    Document,
    Guide,
    Intervals,
    Plot,
    Section,
    Table,
    Tone,
)
from scoreline.schemas.base import at_most
from scoreline.schemas.reports import Described, Report, Warned
from scoreline.schemas.requests import MetricNames, Named
from scoreline.tasks.estimation import about_judges
from scoreline.tasks.task import AnyTask


class CompareRequest(SearchRequest):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    models: Sequence[Named]
    metrics: MetricNames | None = Field(
        None,
        description="The metrics to test. Default: `cost` if any cost is given; or else accuracy, and "
        "`roc_auc` if all are binary scores.",
    )


PairVerdict = Literal["a_better", "b_better", "no_clear_difference"]


class Pair(Difference):
    a: str
    """The first model's name."""
    b: str
    """The second model's name."""
    a_value: float | None
    """The first model's value."""
    b_value: float | None
    """The second model's."""
    difference: float | None
    """a - b. The interval is on this."""
    statistic: float | None
    """For McNemar's test, the rows of the rarer kind of disagreement; for DeLong's, z. Otherwise null."""
    p_value: float | None
    """Two-sided."""
    p_adjusted: float | None
    """With Holm's correction over all pairs and metrics."""
    verdict: PairVerdict
    """A model is better when `p_adjusted` is at most 1 - `confidence_level`."""
    message: str
    """The finding in a sentence."""


class SliceDifference(Described):
    by: str
    """The name of the group column."""
    value: str | None
    """The value that this slice's rows have in it."""
    metric: str
    """The metric's name."""
    difference: float | None
    """a - b on the slice's rows."""
    ci_low: float | None
    """Its lower confidence limit, which does not allow for the other slices."""
    ci_high: float | None
    """The upper limit."""


class PairChanges(Changes):
    a: str
    """The newer model, which was sent first."""
    b: str
    """The older model."""
    slices: list[SliceDifference]
    """For each value of each group column, and each metric."""


class ModelName(Described):
    name: str
    """The model's name."""


class ModelReport(ModelName):
    report: Report


class Pairs(Extent, Warned):
    pairs: list[Pair]
    """For each metric, every pair of models."""
    changes: list[PairChanges]
    """For each pair of models: the rows that flipped, and the slices that got worse."""


class Comparison(Pairs):
    """The answer for any task. `schemas_for` gives each task's, with its own type of report."""

    models: list[ModelReport]


def schemas_for(task: AnyTask) -> Schemas:
    model: Any = task.named_model
    about = "Two or more models, scored on the same rows. The newest comes first."
    models: Any = Annotated[list[model], Field(min_length=2, description=about), at_most("max_models")]
    fields: dict[str, Any] = {"models": models}
    about_report = "As if it had been sent alone."
    if task.has_operating_point:
        about_at = "Cut each model at its best threshold under this constraint."
        fields["at"] = Constraint | None, Field(None, description=about_at)
        about_report = (
            "As if it had been sent alone; with `at`, at its threshold for the first matrix metric."
        )
    bases = bases_for_models(task, CompareRequest)
    request = request_for(task, "CompareRequest", *bases, about="Models to compare.", **fields)
    report: Any = answer_for(task, "ModelReport", ModelName, report=(task.report, about_report))
    answer = answer_for(task, "Comparison", Pairs, models=(list[report], "In the order sent."))
    return Schemas(request, answer)


Models = dict[str, Report]

_NAMES = itemgetter("a", "b")
_REASONS = 3
_PLOTTED_METRICS = 4
# Models side by side in one table.
_ABREAST = 3


def document(task: AnyTask, answer: Comparison, context: Context[CompareRequest]) -> Document:
    models: Models = {model["name"]: model["report"] for model in answer["models"]}
    pairs = answer["pairs"]
    tested = list(dict.fromkeys(pair["metric"] for pair in pairs))
    headline, tone = _headline(list(models), pairs)
    leading = [_leading_pair(metric, pairs, models) for metric in tested]
    leading.sort(key=lambda pair: _winner(pair) is None)
    sentences = [_sentence(pair, models) for pair in leading[:_REASONS]]
    if at := getattr(context.options, "at", None):
        sentences.append(
            f"Each model uses its best threshold that keeps {words.kept(at.metric, at.min, at.max)}."
        )
    own, has_costs = task.side_by_side(models), context.options.has_costs
    if has_costs and "cost" in tested:
        sentences[:0] = _savings(_leading_pair("cost", pairs, models), models, answer["n"])
    # Of more models, only the leading two get these sentences, and the tables have every pair.
    changes = next(each for each in answer["changes"] if _NAMES(each) == _NAMES(leading[0]))
    said = about_changes(changes, words.quoted(changes["a"]), words.quoted(changes["b"]))
    sentences = [*said, *sentences] if changes["regressions"] else [*sentences, *said]
    sentences = [*sentences[:1], *about_judges(models, answer["pairs"][0]["metric"]), *sentences[1:]]
    sentences += [*own.sentences, *([] if has_costs else prose.of_weak_models(models, task.accuracy))]
    level = next(iter(models.values()))["confidence_level"]
    plots = [plot for metric in tested[:_PLOTTED_METRICS] for plot in _difference_plots(pairs, metric)]
    own_plots = [*(own.curves or _bars(task, models)), *own.calibration]
    sections = [
        Section([_differences(answer, level)], plots),
        *(section for each in answer["changes"] for section in _changes(each, level)),
        Section(_side_by_side(task, models, tested, context), own_plots),
        *own.sections,
    ]
    parts = [(f"the model {words.quoted(name)}", report["warnings"]) for name, report in models.items()]
    about = f"{words.counted(len(models), 'model')} on {prose.rows(answer)}"
    corrected = f"The p-values are corrected for making {len(pairs):,} comparisons. The intervals are not."
    return Document(
        prose.title("Comparison", context.sources, [about]),
        headline,
        tone,
        sentences,
        prose.warnings_of(answer["warnings"], parts, "models"),
        sections,
        [corrected] * (len(pairs) > 1) + prose.notes(context.columns, level),
    )


def _winner(pair: Pair) -> str | None:
    return {"a_better": pair["a"], "b_better": pair["b"]}.get(pair["verdict"])


def _loser(pair: Pair) -> str:
    return pair["b"] if _winner(pair) == pair["a"] else pair["a"]


def _headline(names: list[str], pairs: Sequence[Pair]) -> tuple[str, Tone]:
    clear = [pair for pair in pairs if _winner(pair) is not None]
    if not clear:
        return "These rows show no clear difference between the models.", "unsure"
    unbeaten = [name for name in names if all(_loser(pair) != name for pair in clear)]
    if not unbeaten:
        return "No model is best on everything: each is beaten on some metric.", "unsure"
    for name in unbeaten:
        wins = [pair for pair in clear if _winner(pair) == name]
        if len({_loser(pair) for pair in wins}) < len(names) - 1:
            continue
        if len(names) > 2:
            return f"{words.quoted(name)} is the best: it beats every other model, and loses to none.", "good"
        metrics = words.listed([words.term(pair["metric"]) for pair in wins])
        return f"{words.quoted(name)} is better than {words.quoted(_loser(wins[0]))} on {metrics}.", "good"
    leaders = words.listed([words.quoted(name) for name in unbeaten])
    return f"There is no clear winner, and these models are unbeaten: {leaders}.", "unsure"


def _leading_pair(metric: str, pairs: Sequence[Pair], models: Models) -> Pair:
    """The two best models on a metric."""
    defined = [name for name in models if models[name]["metrics"][metric] is not None]
    ranked = sorted(defined, key=lambda name: measures.badness(models[name], metric), reverse=True)
    own = [pair for pair in pairs if pair["metric"] == metric]
    return next((pair for pair in own if {pair["a"], pair["b"]} == set(ranked[:2])), own[0])


def _sentence(pair: Pair, models: Models) -> str:
    baseline = models[pair["a"]]["metrics"].get(measures.baseline_of(pair["metric"]) or "")
    return pair["message"] + prose.about_baseline(pair["metric"], baseline)


def _changes(changes: PairChanges, confidence: float) -> list[Section]:
    """The pair's regressions, and a table of the differences by each group column."""
    a, b = words.label(changes["a"]), words.label(changes["b"])
    sections = slices_section(f"Where {a} is worse than {b}", changes["regressions"], "incumbent", a, b)
    for by, group in groupby(changes["slices"], itemgetter("by")):
        slices = [list(each) for _, each in groupby(group, itemgetter("value"))]
        sign = -1 if CATALOG[slices[0][0]["metric"]].direction == "lower" else 1
        slices.sort(key=lambda each: sign * (each[0]["difference"] or 0))
        head = [f"{words.title(each['metric'])} ({words.level(confidence)} interval)" for each in slices[0]]
        rows = [[Cell(words.label(own[0]["value"])), *map(_difference_cell, own)] for own in slices]
        title = f"Difference by {words.label(by)}: {_minus(changes)}, worst first"
        sections.append(Section([Table(title, [words.label(by), *head], rows)]))
    return sections


def _savings(pair: Pair, models: Models, rows: int) -> list[str]:
    """How much the cheaper of two models saves, and at which threshold."""
    gap, low, high = pair["difference"], pair["ci_low"], pair["ci_high"]
    if gap is None or low is None or high is None:
        return []
    cheaper, dearer = (pair["a"], pair["b"]) if gap <= 0 else (pair["b"], pair["a"])
    low, high = (-high, -low) if gap <= 0 else (low, high)
    at = f" at the threshold {threshold}" if (threshold := prose.threshold(models[cheaper])) else ""
    saving = prose.per_row_and_total(abs(gap), low, high, rows)
    return [f"{words.quoted(cheaper)}{at} saves {saving}, compared with {words.quoted(dearer)}."]


def _minus(pair: Pair | PairChanges) -> str:
    return f"{words.label(pair['a'])} minus {words.label(pair['b'])}"


def _differences(answer: Comparison, confidence: float) -> Table:
    def row(pair: Pair) -> list[Cell]:
        doubtful = measures.is_doubtful(pair["metric"], answer["warnings"])
        test = "" if pair["p_adjusted"] is None else words.chance(pair["p_adjusted"])
        verdict = Cell("no clear difference" if test else "not defined", test)
        if (winner := _winner(pair)) is not None:
            verdict = Cell(f"{words.label(winner)} is better", test, tone="good")
        return [
            Cell(words.title(pair["metric"])),
            Cell(_minus(pair)),
            _difference_cell(pair, doubtful),
            verdict,
        ]

    head = ["Metric", "Models", f"Difference ({words.level(confidence)} interval)", "Verdict"]
    return Table("Differences", head, [row(pair) for pair in answer["pairs"]], words=(0, 1, 3))


def _difference_cell(found: Pair | SliceDifference, doubtful: bool = False) -> Cell:
    return Cell(words.signed(found["difference"]), words.span(found["ci_low"], found["ci_high"]), doubtful)


def _difference_plots(pairs: Sequence[Pair], metric: str) -> list[Plot]:
    bars = [
        Bar(
            _minus(pair), difference, measures.interval_of(pair), "plain" if _winner(pair) is None else "good"
        )
        for pair in pairs
        if pair["metric"] == metric and (difference := pair["difference"]) is not None
    ]
    title, axis = f"Differences in {words.term(metric)}", "Difference (green: unlikely to be chance)"
    if len(bars) > MOST_BARS:
        title += words.selection(len(bars), "largest")
        bars = sorted(bars, key=lambda bar: -abs(bar.value))[:MOST_BARS]
    return [Intervals(title, axis, bars, [Guide("No difference", x=0)])] if bars else []


def _side_by_side(task: AnyTask, models: Models, tested: Sequence[str], context: Context) -> list[Table]:
    wanted = [*tested, *task.main_metrics, task.accuracy, *measures.asked_for(context.options)]
    if any(report.get("min_confidence") is not None for report in models.values()):
        wanted += ["coverage", "selective_accuracy"]
    shown_first = measures.measured(list(models.values()), wanted)
    metrics = measures.measured(list(models.values()), measures.with_baselines(shown_first))
    tables, names = [], list(models)
    for start in range(0, len(names), _ABREAST):
        shown = names[start : start + _ABREAST]
        columns = [[measures.cell(models[n], each, models[n]["warnings"]) for each in metrics] for n in shown]
        rows = [[Cell(words.title(metric)), *cells] for metric, *cells in zip(metrics, *columns, strict=True)]
        thresholds = [prose.threshold(models[name]) for name in shown]
        if any(thresholds):
            rows.append(words.cells("Threshold", *(each or "-" for each in thresholds)))
        title = "Each model, continued" if start else "Each model"
        tables.append(Table(title, ["Metric", *map(words.label, shown)], rows, open_rows=len(rows)))
    meanings = [words.cells(words.title(metric), words.meaning(metric)) for metric in metrics]
    return [*tables, Table("What the metrics are", ["Metric", "What it is"], meanings, (0, 1), folded=True)]


def _bars(task: AnyTask, models: Models) -> list[Plot]:
    metric = task.main_metrics[0]
    bars = [measures.bar(words.label(name), models[name], metric, i) for i, name in enumerate(models)]
    return [Intervals("Each model", words.title(metric), found)] if (found := [*filter(None, bars)]) else []
