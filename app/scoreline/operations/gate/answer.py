"""What gate is asked, and what it answers: as fields for a program, and as a document for a reader."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from scoreline.core.metrics import CATALOG
from scoreline.errors import InputError
from scoreline.operations.decisions import (
    Bounded,
    Constraint,
    Difference,
    Extent,
    SliceValue,
    Verdict,
    bases_for_models,
    refuse_report_options,
)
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
    Table,
    Tone,
)
from scoreline.schemas.base import Label, Name, at_most
from scoreline.schemas.reports import Warned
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

    @property
    def limits(self) -> tuple[float | None, float | None]:
        """The lowest and the highest that what is judged may be."""
        if self.max_gap is not None:
            return None, self.max_gap
        if (gain := self.min_gain if self.margin is None else -self.margin) is None:
            return self.min, self.max
        return (gain, None) if CATALOG[self.metric].direction == "higher" else (None, -gain)

    @property
    def is_sliced(self) -> bool:
        """Whether it has a result for each slice."""
        return self.by is not None and self.max_gap is None

    @property
    def measure(self) -> str:
        text = words.term(self.metric) + ("" if self.label is None else f" of {words.quoted(self.label)}")
        return f"{text} with {words.kept(at.metric, at.min, at.max)}" if (at := self.at) else text

    @property
    def requirement(self) -> str:
        if self.min_gain is not None:
            return f"at least {words.exact(self.min_gain)} better than the incumbent"
        if self.margin is None:
            return words.limits(*self.limits)
        return f"at most {words.exact(self.margin)} worse than the incumbent"

    def subject(self, group: str | None) -> str:
        """What one of its results is about."""
        if self.is_sliced:
            return f"{self.measure} where {words.label(self.by)} is {words.quoted(group, 'missing')}"
        return self.measure if self.by is None else f"widest gap in {self.measure} by {words.label(self.by)}"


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
    def _fields_have_a_use(self) -> Self:
        if self.features and self.incumbent is None:
            message = "`features` are searched for regressions from an `incumbent`. Give one."
            raise InputError(("features",), message)
        refuse_report_options(self, "a gate")
        return self


class CheckResult(Difference):
    check: int
    """The check's index in the request."""
    by: str | None
    """The group column, for a check on slices."""
    group: str | None
    """The slice's value."""
    where: list[Condition] | None
    """With `search`: the slice that fails the check, if any. The other fields then describe that slice."""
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
    bases, model = bases_for_models(task, GateRequest), task.named_model
    candidate = model, Field(description="The model that asks to ship.")
    incumbent = model | None, Field(None, description="The model in use. `margin` and `min_gain` need it.")
    about = "A candidate and its checks."
    request = request_for(task, "GateRequest", *bases, about=about, candidate=candidate, incumbent=incumbent)
    return Schemas(request, GateAnswer)


WORST_FIRST: list[Verdict] = ["fail", "inconclusive", "pass"]
_TONES: dict[Verdict, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "unsure"}
_REASONS, _MOST_PLOTS = 3, 12
Judged = tuple[Check, CheckResult]


def document(task: AnyTask, answer: GateAnswer, context: Context[GateRequest]) -> Document:
    options = context.options
    # A search that fails a check on slices adds a result, which has no `by`.
    results = [(options.checks[r["check"]].model_copy(update={"by": r["by"]}), r) for r in answer["checks"]]
    ordered = sorted(results, key=_urgency)
    reasons = [row for _, row in ordered if row["verdict"] != "pass"] or [row for _, row in ordered]
    # A check allows for fewer tests than the search for regressions, so it may show what that could not.
    failed = {row["metric"] for row in reasons if row["verdict"] == "fail"}
    changes = answer | {
        "metrics_searched": [name for name in answer["metrics_searched"] if name not in failed]
    }
    sentences = about_changes(changes, "the candidate", "the incumbent")
    sentences += map(_sentence, reasons[:_REASONS])
    if len(reasons) > _REASONS:
        sentences.append(f"The table of checks has the other {len(reasons) - _REASONS:,}.")
    head = ["Check", "Verdict", "Required", f"Measured ({words.level(options.confidence_level)} interval)"]
    table = Table("Checks, worst first", head, [_cells(*each) for each in ordered], words=(0, 1, 2))
    regressions = slices_section("Regressions", answer["regressions"], "incumbent", "Candidate", "Incumbent")
    rule = "A check passes if its whole interval is within the limit, and fails if all of it is beyond."
    return Document(
        prose.title("Release gate", context.sources, [*_models(options), prose.rows(answer)]),
        _headline(answer["verdict"], Counter(row["verdict"] for row in answer["checks"])),
        _TONES[answer["verdict"]],
        sentences,
        prose.warnings_of(answer["warnings"]),
        [*regressions, Section([table], _plots(ordered))],
        [rule, *prose.notes(context.columns, options.confidence_level)],
        [_case(*each) for each in results],
    )


def _value(check: Check, row: CheckResult) -> float | None:
    """What the check's limits are on."""
    return row["difference"] if check.compares else row["candidate"]


def _urgency(result: Judged) -> tuple[int, int, float]:
    """Sorts by the verdict, then by the check, and then by how far the value is inside its limits."""
    check, row = result
    value, (low, high), room = _value(check, row), check.limits, math.inf
    if value is not None:
        room = min(room if low is None else value - low, room if high is None else high - value)
    return WORST_FIRST.index(row["verdict"]), row["check"], room


def _sentence(row: CheckResult) -> str:
    return words.plain(row["message"]) + prose.about_baseline(row["metric"], row["baseline"])


def _case(check: Check, row: CheckResult) -> Case:
    """Its name holds nothing measured, so a build server can follow the check from run to run."""
    name = f"{check.subject(row['group'])}: {check.requirement}"
    return Case(f"check {row['check'] + 1}", name, row["verdict"], _sentence(row))


def _name(check: Check, row: CheckResult) -> str:
    place = f" where {in_words(row['where'])}" if row["where"] else ""
    return words.capitalized(check.subject(row["group"])) + place


def _cells(check: Check, row: CheckResult) -> list[Cell]:
    # What else it takes to read the value.
    facts = [f"candidate {words.number(row['candidate'])}"] if check.compares else []
    if row["incumbent"] is not None:
        facts.append(f"incumbent {words.number(row['incumbent'])}")
    if row["baseline"] is not None:
        facts.append(f"always guessing {words.number(row['baseline'])}")
    for end in filter(None, (row["lowest"], row["highest"])):
        facts.append(f"{words.quoted(end['group'], 'missing')} {words.number(end['value'])}")
    if row["shortest_threshold"] is not None and CATALOG[row["metric"]].needs == "matrix":
        facts.append(f"threshold {words.exact(row['shortest_threshold'])}")
    value = words.signed(row["difference"]) if check.compares else words.number(row["candidate"])
    interval = words.span(row["ci_low"], row["ci_high"])
    return [
        Cell(_name(check, row), ", ".join(facts)),
        Cell(row["verdict"], tone=_TONES[row["verdict"]]),
        Cell(check.requirement),
        Cell("unchanged") if row["method"] == "identical" else Cell(value, interval),
    ]


def _models(options: GateRequest) -> list[str]:
    if options.candidate.name is None:
        return []
    names = (options.candidate.name, options.incumbent.name if options.incumbent else None)
    return [" against ".join(words.label(name) for name in names if name is not None)]


def _headline(verdict: Verdict, counts: Counter[Verdict]) -> str:
    total, unsettled = counts.total(), counts["inconclusive"]
    every = {1: "its check", 2: "both checks"}.get(total, f"all {total:,} checks")
    checks = "the check" if total == 1 else f"{counts[verdict]:,} of {total:,} checks"
    if verdict == "pass":
        return f"Pass: the model meets {every}."
    if verdict == "inconclusive":
        return f"Inconclusive: these rows do not settle {checks}."
    more = f", and these rows do not settle {unsettled:,} more" if unsettled else ""
    return f"Fail: the model fails {checks}{more}."


def _plots(results: Sequence[Judged]) -> list[Intervals]:
    """One for each check on slices. The others share one where they share a scale."""
    panels: dict[tuple[int | None, str, str], list[Bar]] = {}
    for check, row in results:
        if (value := _value(check, row)) is None:
            continue
        index, title, name = None, "Checks against their limits", _name(check, row)
        if check.is_sliced:
            index, name = row["check"], words.label(row["group"])
            title = f"{words.capitalized(check.measure)} by {words.label(check.by)}"
        if row["baseline"] is not None:
            name += f" (guessing {words.number(row['baseline'])})"
        interval, tone = measures.interval_of(row), _TONES[row["verdict"]]
        bar = Bar(f"{name}: {row['verdict']}", value, interval, tone, check.limits)
        panels.setdefault((index, title, _scale(check)), []).append(bar)
    return [
        Intervals(
            title + words.selection(len(bars), "worst") * (len(bars) > MOST_BARS), scale, bars[:MOST_BARS]
        )
        for (_, title, scale), bars in list(panels.items())[:_MOST_PLOTS]
    ]


def _scale(check: Check) -> str:
    metric = CATALOG[check.metric]
    if check.kind is None:
        return "The candidate's value" if metric.high == 1 else metric.title
    unit = "" if metric.high == 1 else f" in {words.term(metric.name)}"
    return ("Candidate minus incumbent" if check.compares else "Gap between slices") + unit
