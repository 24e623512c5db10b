"""The two halves of a request: what the rows are, and what one model said of them. Each task extends both."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from scoreline.schemas.base import MissingMark, Model, Name, at_most, without_nulls
from scoreline.schemas.columns import (
    ColumnType,
    Counts,
    GroupColumn,
    Ids,
    Weights,
)
from scoreline.schemas.fields import marked
from scoreline.schemas.options import RowOptions
from scoreline.schemas.times import TimeDetails

# Null and NaN are always missing, so listing them adds nothing.
_MissingMarks = Annotated[list[MissingMark], BeforeValidator(without_nulls), at_most("max_classes")]


class Truth(RowOptions, TimeDetails):
    """The columns and options that all models of a request share. A task adds its `y_true`."""

    count: Counts | None = Field(None, description="How many times each row occurs.")
    sample_weight: Weights | None = Field(None, description="Each row's importance. Only the ratios matter.")
    cluster_id: Ids | None = Field(
        None,
        description="Rows with one value, such as a patient's, are not independent. Intervals allow for it.",
    )
    strata: GroupColumn | None = Field(
        None, description="The column that decided how rows were weighted, such as a survey's region."
    )
    groups: dict[Name, GroupColumn] | None = Field(
        None, description="Columns to slice by, each with a value per row. Null is a value like any other."
    )
    missing: Literal["refuse", "drop"] = Field(
        "refuse", description="What to do with a row that lacks the truth or a model's output."
    )
    missing_values: _MissingMarks | None = Field(
        None, description="Values that mean missing, such as NA or -100, beside null, NaN and an empty cell."
    )
    normalize_labels: bool | None = Field(
        None,
        description="Whether spellings such as Cat, cat and cat. are one label or group value. By default "
        "they are, and a truth that holds two of them is refused. True always merges, and false never does.",
    )

    @property
    def no_answer_is_wrong(self) -> bool:
        """Whether a row with no prediction is a miss. If not, its prediction is a missing value."""
        return False


CONFIDENCE = "The model's confidence in its own `y_pred`, from 0 to 1, in place of `y_score`."


# The names of the columns that belong to one model in any task, and of those that can stand alone.
OUTPUT_COLUMNS: set[str] = set()
MAIN_OUTPUTS: set[str] = set()


class Output(Model):
    """One model's output. A task declares its columns in a direct subclass, which holds no other columns."""

    # A model must give at least one of these. A table's columns of these names need not be named.
    main: ClassVar[tuple[str, ...]] = ("y_pred", "y_score")

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if Output in cls.__bases__:
            OUTPUT_COLUMNS.update(marked(cls, ColumnType))
            MAIN_OUTPUTS.update(cls.main)


def ask_for_output(names: Sequence[str]) -> str:
    """The names of a model's main columns, as a message lists them."""
    return f"`{names[0]}`" if len(names) == 1 else f"`{names[0]}`, `{names[1]}` or both"
