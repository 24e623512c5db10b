"""What a multilabel report says to a reader."""

from collections.abc import Mapping

from scoreline.render.document import Section
from scoreline.render.documents import classes, outcomes, words
from scoreline.schemas.requests import ReportOptions
from scoreline.tasks.multilabel.schemas import MultilabelReport
from scoreline.tasks.task import Shared, SideBySide


def sentences(report: MultilabelReport, options: ReportOptions) -> list[str]:
    if report["confusion_matrix"] is None:
        return outcomes.ranking(report, "roc_auc_macro")
    commonest_set = report["baseline"]["labels"] if report["baseline"] else []
    guess = words.listed([words.quoted(label) for label in commonest_set]) or "no label"
    return [
        *outcomes.catches(report["confusion_matrix"], "labels that apply", "labels that do not apply"),
        *outcomes.against_guessing(report, "subset_accuracy", guess, options),
        *outcomes.weakest(report["classes"]),
    ]


def facts(report: MultilabelReport) -> list[str]:
    return [words.counted(len(report["classes"]), "label")]


def sections(report: MultilabelReport, options: ReportOptions, shared: Shared) -> list[Section]:
    return [shared.metrics, classes.section(report["classes"], "label"), *shared.slices]


def side_by_side(reports: Mapping[str, MultilabelReport]) -> SideBySide:
    return SideBySide(
        outcomes.of_matrices({name: each["confusion_matrix"] for name, each in reports.items()})
    )
