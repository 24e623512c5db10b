"""One row of a gate's answer, in words."""

import math
from dataclasses import dataclass

from scoreline.core.metrics import CATALOG
from scoreline.render.document import Cell
from scoreline.render.documents import words
from scoreline.render.plots import Span, Tone
from scoreline.schemas.decisions import Verdict
from scoreline.schemas.gate import Check, CheckResult

TONES: dict[Verdict, Tone] = {"pass": "good", "fail": "bad", "inconclusive": "unsure"}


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
    def compared(self) -> bool:
        """Whether the limit is on the difference from the incumbent."""
        return self.check.compares

    @property
    def measure(self) -> str:
        text = words.term(self.row["metric"])
        if self.row["label"] is not None:
            text += f" of {words.quoted(self.row['label'])}"
        if at := self.check.at:
            text += f" with {words.term(at.metric)} {words.limits(at.min, at.max)}"
        return text

    @property
    def subject(self) -> str:
        if self.check.max_gap is not None:
            return f"the widest gap in {self.measure} by {words.label(self.row['by'])}"
        if not self.sliced:
            return self.measure
        group = words.quoted(self.row["group"], "missing")
        return f"{self.measure} where {words.label(self.row['by'])} is {group}"

    @property
    def requirement(self) -> str:
        if self.check.min_gain is not None:
            return f"at least {words.exact(self.check.min_gain)} better than the incumbent"
        if self.check.margin is None:
            return words.limits(*self.limits)
        return f"at most {words.exact(self.check.margin)} worse than the incumbent"

    @property
    def name(self) -> str:
        """It holds nothing measured, so a build server can follow the check from run to run."""
        return f"{self.subject}: {self.requirement}"

    @property
    def limits(self) -> tuple[float | None, float | None]:
        return self.check.limits(CATALOG[self.row["metric"]].direction == "higher")

    @property
    def value(self) -> float | None:
        """What the limits are on."""
        return self.row["difference"] if self.compared else self.row["candidate"]

    @property
    def interval(self) -> Span | None:
        low, high = self.row["ci_low"], self.row["ci_high"]
        return None if low is None or high is None else (low, high)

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
        if self.compared:
            return f"Candidate minus incumbent{unit}"
        return "The candidate's value" if metric.high == 1 else metric.title

    @property
    def measured(self) -> Cell:
        text = words.signed(self.value) if self.compared else words.number(self.value)
        if self.row["method"] == "identical":
            return Cell("unchanged")
        return Cell(text, words.span(self.row["ci_low"], self.row["ci_high"]))

    @property
    def background(self) -> str:
        """What else it takes to read the value."""
        row, facts = self.row, []
        if self.compared:
            facts.append(f"candidate {words.number(row['candidate'])}")
        if row["incumbent"] is not None:
            facts.append(f"incumbent {words.number(row['incumbent'])}")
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
        finding = words.plain(self.row["message"])
        if self.row["baseline"] is None:
            return finding
        return f"{finding} Always guessing gets {words.number(self.row['baseline'])}."
