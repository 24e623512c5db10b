"""May this model ship?"""

from collections import Counter
from collections.abc import Sequence

from scoreline.render.document import Case, Cell, Context, Document, Section, Table
from scoreline.render.documents import origin, warnings, words
from scoreline.render.documents.checks import TONES, Judged
from scoreline.render.plots import MOST_BARS, Bar, Intervals
from scoreline.schemas.decisions import Verdict
from scoreline.schemas.gate import GateAnswer, GateRequest

_WORST_FIRST: list[Verdict] = ["fail", "inconclusive", "pass"]
_REASONS = 3
_MOST_PLOTS = 12


def document(answer: GateAnswer, context: Context[GateRequest]) -> Document:
    options = context.options
    results = [Judged(row, options.checks[row["check"]]) for row in answer["checks"]]
    ordered = sorted(
        results, key=lambda each: (_WORST_FIRST.index(each.verdict), each.row["check"], each.room)
    )
    reasons = [each for each in ordered if each.verdict != "pass"] or ordered
    sentences = [each.sentence for each in reasons[:_REASONS]]
    if len(reasons) > _REASONS:
        sentences.append(f"The table has the other {len(reasons) - _REASONS:,}.")
    head = ["Check", "Verdict", "Required", f"Measured ({words.level(options.confidence_level)} interval)"]
    rows = [
        [
            Cell(words.capitalized(each.subject), each.background),
            Cell(each.verdict, tone=TONES[each.verdict]),
            Cell(each.requirement),
            each.measured,
        ]
        for each in ordered
    ]
    return Document(
        origin.title("Release gate", context.sources, [*_models(options), origin.rows(answer)]),
        _headline(answer["verdict"], Counter(each.verdict for each in results)),
        TONES[answer["verdict"]],
        sentences,
        warnings.of_whole(answer["warnings"]),
        [Section([Table("Checks, worst first", head, rows, words=(0, 1, 2))], _plots(ordered))],
        [
            "A check passes when its whole interval keeps the limit, and fails when none of it does.",
            *origin.notes(context.sources, context.columns, options.confidence_level),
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
        Bar(
            _short_name(each),
            each.value,
            each.interval,
            TONES[each.verdict],
            each.limits,
        )
        for each in results[:MOST_BARS]
        if each.value is not None
    ]
    title = "Checks against their limits"
    if first.sliced:
        title = f"{words.capitalized(first.measure)} by {words.label(first.row['by'])}"
    if len(results) > MOST_BARS:
        title += words.selection(len(results), "worst")
    return Intervals(title, first.scale, bars)
