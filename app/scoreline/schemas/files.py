"""The query of a file route: which columns to read, and the report's options."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from scoreline.core.rows import Task
from scoreline.schemas.base import Name, at_most, distinct
from scoreline.schemas.options import BinaryOptions, MulticlassOptions, MultilabelOptions, ThresholdOption
from scoreline.schemas.queries import FormatQuery
from scoreline.schemas.reports import Answer

# The parameters that name columns.
ROLES = ("y_true", "y_pred", "y_score", "count", "sample_weight", "group_by")
Names = Annotated[list[Name], AfterValidator(distinct), at_most("max_classes")]
_TRUTH = "The column of actual labels. Default: one named y_true."
_PREDICTED = "The column of predicted labels. Default: one named y_pred."
_SCORES = "A column of scores per class, whose names are the default `labels`; or one column of lists."


class FileOptions(FormatQuery):
    task: ClassVar[Task]

    count: Name | None = Field(None, description="The column that says how many times each row occurs.")
    sample_weight: Name | None = Field(None, description="The column of each row's importance.")
    group_by: Names | None = Field(None, description="Columns to slice by.")
    decimal: Literal["point", "comma"] | None = Field(
        None,
        description="The decimal mark, where a file leaves it open; the other mark then groups thousands.",
    )

    def named(self, role: str) -> list[str]:
        """The columns that the caller named for a role, such as y_score."""
        value: str | list[str] | None = getattr(self, role)
        return [value] if isinstance(value, str) else value or []


class BinaryFileQuery(BinaryOptions, ThresholdOption, FileOptions):
    task = "binary"

    y_true: Name | None = Field(None, description=_TRUTH)
    y_pred: Name | None = Field(None, description=_PREDICTED)
    y_score: Name | None = Field(None, description="The column of scores. Default: one named y_score.")


class MulticlassFileQuery(MulticlassOptions, FileOptions):
    task = "multiclass"

    y_true: Name | None = Field(None, description=_TRUTH)
    y_pred: Name | None = Field(None, description=_PREDICTED)
    y_score: Names | None = Field(None, description=_SCORES)


class MultilabelFileQuery(MultilabelOptions, ThresholdOption, FileOptions):
    task = "multilabel"

    y_true: Names | None = Field(
        None, description="Actual labels: a 0/1 column per label, or one column of lists."
    )
    y_pred: Names | None = Field(None, description="Predicted labels, in either form of `y_true`.")
    y_score: Names | None = Field(None, description=_SCORES)


FileQuery = BinaryFileQuery | MulticlassFileQuery | MultilabelFileQuery
FILE_QUERIES: dict[str, type[FileQuery]] = {
    "binary": BinaryFileQuery,
    "multiclass": MulticlassFileQuery,
    "multilabel": MultilabelFileQuery,
}


class FileColumn(Answer):
    name: str
    """As in the header."""
    values: list[str]
    """Some distinct values from the start of the file, named as labels are."""


class FileColumns(Answer):
    columns: list[FileColumn]
    """The named columns, in the file's order."""
