"""What a multilabel report says to a reader."""

from collections.abc import Mapping

from scoreline.render import breakdowns, prose, words
from scoreline.render.document import Section
from scoreline.schemas.requests import ReportOptions
from scoreline.tasks.multilabel.schemas import MultilabelReport
from scoreline.tasks.task import Shared, SideBySide


def sentences(report: MultilabelReport, options: ReportOptions) -> list[str]:
    if report["confusion_matrix"] is None:
        return prose.ranking(report, "roc_auc_macro")
    commonest_set = report["baseline"]["labels"] if report["baseline"] else []
    guess = words.listed([words.quoted(label) for label in commonest_set]) or "no label"
    return [
        *prose.catches(report["confusion_matrix"], "labels that apply", "labels that do not apply"),
        *prose.against_guessing(report, "subset_accuracy", guess, options),
        *prose.weakest(report["classes"]),
    ]


def facts(report: MultilabelReport) -> list[str]:
    return [words.counted(len(report["classes"]), "label")]


def sections(report: MultilabelReport, options: ReportOptions, shared: Shared) -> list[Section]:
    return [shared.metrics, breakdowns.by_class(report["classes"], "label"), *shared.slices]


def side_by_side(reports: Mapping[str, MultilabelReport]) -> SideBySide:
    return SideBySide(prose.of_matrices({name: each["confusion_matrix"] for name, each in reports.items()}))
