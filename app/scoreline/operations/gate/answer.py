"""What gate is asked, and what it answers: as fields for a program, and as a document for a reader."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from scoreline.core.metrics import CATALOG
from scoreline.errors import InputError
from scoreline.operations.decisions import Bounded, Constraint, Difference, Extent, Verdict, shared_options
from scoreline.operations.operation import Schemas, request_for
from scoreline.operations.search import (
    Changes,
    Condition,
    SearchRequest,
    about_changes,
    in_words,
    slices_section,
)
from scoreline.render import measures, prose, words
from scoreline.render.document import (
    MOST_BARS,
    Bar,
    Case,
    Cell,
    Context,
    Document,
    Intervals,
    Section,
    Span,
    Table,
    Tone,
)
from scoreline.schemas.base import Label, Name, at_most
from scoreline.schemas.reports import (
    Described,
    Warned,
)
from scoreline.schemas.requests import Named
from scoreline.tasks.task import AnyTask

_DIFFERENCES = ("margin", "min_gain", "max_gap")


class Check(Bounded):
    """One condition of a release: `min` and `max`, or `margin`, `min_gain` or `max_gap`."""

    margin: float | None = Field(
        None, ge=0, description="How much worse than the incumbent is still acceptable."
    )
    min_gain: float | None = Field(None, ge=0, description="How much better than the incumbent it must be.")
    max_gap: float | None = Field(
        None, ge=0, description="The most by which any two slices of `by` may differ."
    )
    at: Constraint | None = Field(
        None, description="Cut each model at its best threshold under this constraint."
    )
    by: Name | None = Field(None, description="A group column: the check is made on each of its slices.")
    label: Label | None = Field(
        None, description="A class: the check takes a binary metric of it against the rest."
    )

    search: bool = Field(
        False,
        description="With `margin`: the check also fails if any slice of the groups and features, "
        "crossed ones too, is shown to be worse by more than the margin.",
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        limited = self.min is not None or self.max is not None
        if limited + sum(getattr(self, name) is not None for name in _DIFFERENCES) != 1:
            kinds = "`min` and/or `max`, or one of `margin`, `min_gain` and `max_gap`"
            raise InputError((), f"A check takes {kinds}. For several, write a check each.")
        if self.search and self.margin is None:
            raise InputError(("search",), "`search` looks for slices that are worse by a `margin`. Give one.")
        if self.max_gap is not None and self.by is None:
            raise InputError(("by",), "`max_gap` is between slices. Name their column with `by`.", "missing")
        return self

    @property
    def kind(self) -> str | None:
        """The field that limits a difference; None for `min` and `max`."""
        return next((name for name in _DIFFERENCES if getattr(self, name) is not None), None)

    @property
    def compares(self) -> bool:
        """Whether it is on the difference from the incumbent."""
        return self.kind in ("margin", "min_gain")

    def limits(self, higher_is_better: bool) -> tuple[float | None, float | None]:
        """The lowest and the highest that what is judged may be."""
        if self.max_gap is not None:
            return None, self.max_gap
        if (gain := self.min_gain if self.margin is None else -self.margin) is None:
            return self.min, self.max
        return (gain, None) if higher_is_better else (None, -gain)


class GateRequest(SearchRequest):
    """What the request has for every task. `schemas_for` adds the task's columns."""

    candidate: Named
    incumbent: Named | None = None
    checks: Annotated[
        list[Check],
        Field(min_length=1, description="One or more conditions; all must pass."),
        at_most("max_checks"),
    ]

    @model_validator(mode="after")
    def _features_have_a_use(self) -> Self:
        if self.features and self.incumbent is None:
            raise InputError(
                ("features",), "`features` are searched for regressions from an `incumbent`. Give one."
            )
        return self

    @model_validator(mode="after")
    def _no_extras(self) -> Self:
        if getattr(self, "extras", None):
            raise InputError(("extras",), "`extras` are parts of a report, and a gate has none. Omit them.")
        return self

    @model_validator(mode="after")
    def _no_standard_intervals(self) -> Self:
        if getattr(self, "interval_method", None) == "standard":
            message = 'The "standard" intervals would pass too many bad models. Leave `interval_method` out.'
            raise InputError(("interval_method",), message)
        return self


class SliceValue(Described):
    group: str | None
    """The slice's value in its group column."""
    value: float
    """The metric on its rows."""


class CheckResult(Difference):
    check: int
    """The check's index in the request."""
    by: str | None
    """The group column, for a check on slices."""
    group: str | None
    """The slice's value."""
    where: list[Condition] | None
    """With `search`: the slice that fails the check, if any. The other fields still describe all rows."""
    label: str | None
    """The class, for a check on one."""
    threshold: float | None
    """The candidate's threshold."""
    shortest_threshold: float | None
    """With `at`: the number with the fewest digits that cuts these rows alike. Else `threshold`."""
    candidate: float | None
    """The candidate's value, or for `max_gap` its widest gap. `min`, `max` and `max_gap` limit this."""
    incumbent: float | None
    """The incumbent's value."""
    baseline: float | None
    """For a check on accuracy: that of always giving the most common answer, on the same rows."""
    difference: float | None
    """candidate - incumbent. `margin` and `min_gain` limit this. The interval is on what is limited."""
    lowest: SliceValue | None
    """For `max_gap`: the slice with the lowest value."""
    highest: SliceValue | None
    """For `max_gap`: the slice with the highest."""
    verdict: Verdict
    """`pass` if the whole interval keeps the limit. `fail` if none does, allowing for the other checks."""
    rows_needed: int | None
    """If inconclusive: the total rows, of this mix, to settle it 80% of the time. Null if none would.
    With `cluster_id`, the added rows must come from new clusters."""
    message: str
    """The finding in a sentence."""


class GateAnswer(Changes, Extent, Warned):
    verdict: Verdict
    """The worst verdict of any check."""
    checks: list[CheckResult]
    """A row per check and slice."""


def schemas_for(task: AnyTask) -> Schemas:
    request = request_for(
        task,
        "GateRequest",
        task.truth,
        GateRequest,
        *shared_options(task),
        about="A candidate and its checks.",
        candidate=(task.named_model, Field(description="The model that asks to ship.")),
        incumbent=(
            task.named_model | None,
            Field(None, description="The model in use. `margin` and `min_gain` need it."),
        ),
    )
    return Schemas(request, GateAnswer)


_WORST_FIRST: list[Verdict] = ["fail", "inconclusive", "pass"]
_REASONS = 3
_MOST_PLOTS = 12


TONES: dict[Verdict, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "unsure"}


def measure_of(check: Check) -> str:
    text = words.term(check.metric) + ("" if check.label is None else f" of {words.quoted(check.label)}")
    return f"{text} with {words.kept(at.metric, at.min, at.max)}" if (at := check.at) else text


def requirement_of(check: Check) -> str:
    if check.min_gain is not None:
        return f"at least {words.exact(check.min_gain)} better than the incumbent"
    if check.margin is None:
        return words.limits(*check.limits(CATALOG[check.metric].direction == "higher"))
    return f"at most {words.exact(check.margin)} worse than the incumbent" + " in every slice" * check.search


@dataclass(frozen=True)
class Judged:
    row: CheckResult
    check: Check

    @property
    def verdict(self) -> Verdict:
        return self.row["verdict"]

    @property
    def sliced(self) -> bool:
        return self.row["by"] is not None and self.check.max_gap is None

    @property
    def subject(self) -> str:
        measure, by = measure_of(self.check), words.label(self.row["by"])
        if self.check.max_gap is not None:
            return f"widest gap in {measure} by {by}"
        return (
            f"{measure} where {by} is {words.quoted(self.row['group'], 'missing')}"
            if self.sliced
            else measure
        )

    @property
    def name(self) -> str:
        """It holds nothing measured, so a build server can follow the check from run to run."""
        return f"{self.subject}: {requirement_of(self.check)}"

    @property
    def limits(self) -> tuple[float | None, float | None]:
        return self.check.limits(CATALOG[self.row["metric"]].direction == "higher")

    @property
    def value(self) -> float | None:
        """What the limits are on."""
        return self.row["difference"] if self.check.compares else self.row["candidate"]

    @property
    def interval(self) -> Span | None:
        return measures.interval_of(self.row)

    @property
    def room(self) -> float:
        """How far the value is inside its limits."""
        if self.value is None:
            return math.inf
        low, high = self.limits
        return min(
            math.inf if low is None else self.value - low, math.inf if high is None else high - self.value
        )

    @property
    def scale(self) -> str:
        metric = CATALOG[self.row["metric"]]
        unit = "" if metric.high == 1 else f" in {words.term(metric.name)}"
        if self.check.max_gap is not None:
            return f"Gap between slices{unit}"
        if self.check.compares:
            return f"Candidate minus incumbent{unit}"
        return "The candidate's value" if metric.high == 1 else metric.title

    @property
    def measured(self) -> Cell:
        text = words.signed(self.value) if self.check.compares else words.number(self.value)
        if self.row["method"] == "identical":
            return Cell("unchanged")
        return Cell(text, words.span(self.row["ci_low"], self.row["ci_high"]))

    @property
    def background(self) -> str:
        """What else it takes to read the value."""
        row, facts = self.row, []
        if self.check.compares:
            facts.append(f"candidate {words.number(row['candidate'])}")
        if row["incumbent"] is not None:
            facts.append(f"incumbent {words.number(row['incumbent'])}")
        if row["where"]:
            facts.append(f"fails where {in_words(row['where'])}")
        if row["baseline"] is not None:
            facts.append(f"always guessing {words.number(row['baseline'])}")
        for end in row["lowest"], row["highest"]:
            if end is not None:
                facts.append(f"{words.quoted(end['group'], 'missing')} {words.number(end['value'])}")
        if row["shortest_threshold"] is not None and CATALOG[row["metric"]].needs == "matrix":
            facts.append(f"threshold {words.exact(row['shortest_threshold'])}")
        return ", ".join(facts)

    @property
    def sentence(self) -> str:
        row = self.row
        return words.plain(row["message"]) + prose.about_baseline(row["metric"], row["baseline"])


def document(task: AnyTask, answer: GateAnswer, context: Context[GateRequest]) -> Document:
    options = context.options
    results = [Judged(row, options.checks[row["check"]]) for row in answer["checks"]]
    ordered = sorted(
        results, key=lambda each: (_WORST_FIRST.index(each.verdict), each.row["check"], each.room)
    )
    reasons = [each for each in ordered if each.verdict != "pass"] or ordered
    sentences = about_changes(answer, "the candidate", "the incumbent", answer["labelled"])
    sentences += [each.sentence for each in reasons[:_REASONS]]
    regressions = [(each, each["incumbent"]) for each in answer["regressions"]]
    if len(reasons) > _REASONS:
        sentences.append(f"The table of checks has the other {len(reasons) - _REASONS:,}.")
    head = ["Check", "Verdict", "Required", f"Measured ({words.level(options.confidence_level)} interval)"]
    rows = [
        [
            Cell(words.capitalized(each.subject), each.background),
            Cell(each.verdict, tone=TONES[each.verdict]),
            Cell(requirement_of(each.check)),
            each.measured,
        ]
        for each in ordered
    ]
    return Document(
        prose.title("Release gate", context.sources, [*_models(options), prose.rows(answer)]),
        _headline(answer["verdict"], Counter(each.verdict for each in results)),
        TONES[answer["verdict"]],
        sentences,
        prose.warnings_of(answer["warnings"]),
        [slices_section("Regressions", regressions, "Candidate", "Incumbent")] * bool(regressions)
        + [Section([Table("Checks, worst first", head, rows, words=(0, 1, 2))], _plots(ordered))],
        [
            "A check passes if its whole interval is within the limit, and fails if all of it is beyond.",
            *prose.notes(context.columns, options.confidence_level),
        ],
        [Case(f"check {each.row['check'] + 1}", each.name, each.verdict, each.sentence) for each in results],
    )


def _models(options: GateRequest) -> list[str]:
    if options.candidate.name is None:
        return []
    names = (options.candidate.name, options.incumbent.name if options.incumbent else None)
    return [" against ".join(words.label(name) for name in names if name is not None)]


def _headline(verdict: Verdict, counts: Counter[Verdict]) -> str:
    total, unsettled = counts.total(), counts["inconclusive"]
    checks = words.counted(total, "check")
    if verdict == "pass":
        every = {1: "its check", 2: "both checks"}.get(total, f"all {checks}")
        return f"Pass: the model meets {every}."
    if verdict == "inconclusive":
        return f"Inconclusive: these rows do not settle {unsettled:,} of {checks}."
    more = f", and these rows do not settle {unsettled:,} more" if unsettled else ""
    return f"Fail: the model fails {counts['fail']:,} of {checks}{more}."


def _plots(results: Sequence[Judged]) -> list[Intervals]:
    """One for each check on slices. The others share one where they share a scale."""
    panels: dict[tuple[int | None, str], list[Judged]] = {}
    for each in results:
        if each.value is not None:
            panels.setdefault((each.row["check"] if each.sliced else None, each.scale), []).append(each)
    return [_plot(members) for members in list(panels.values())[:_MOST_PLOTS]]


def _short_name(result: Judged) -> str:
    name = words.label(result.row["group"]) if result.sliced else words.capitalized(result.subject)
    if result.row["baseline"] is not None:
        name += f" (guessing {words.number(result.row['baseline'])})"
    return f"{name}: {result.verdict}"


def _plot(results: Sequence[Judged]) -> Intervals:
    first = results[0]
    bars = [
        Bar(_short_name(each), each.value, each.interval, TONES[each.verdict], each.limits)
        for each in results[:MOST_BARS]
        if each.value is not None
    ]
    title = "Checks against their limits"
    if first.sliced:
        title = f"{words.capitalized(measure_of(first.check))} by {words.label(first.row['by'])}"
    if len(results) > MOST_BARS:
        title += words.selection(len(results), "worst")
    return Intervals(title, first.scale, bars)
