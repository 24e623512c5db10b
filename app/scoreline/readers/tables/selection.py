"""Which of a table's columns a spec asks for."""

from dataclasses import dataclass, replace

from scoreline.errors import InputError, Loc, quote
from scoreline.readers.tables.table import ColumnIndex, columns_found
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.fields import marked
from scoreline.schemas.requests import OUTPUT_COLUMNS
from scoreline.schemas.specs import DEFAULT_COLUMNS, NamesOf, TableOptions, models_in

TRUTH: Loc = ("y_true",)


@dataclass(frozen=True)
class Wanted:
    """One column of the dataset, which a table may hold as several side by side."""

    column: ColumnType
    names: list[str]
    # The field of the spec that names it.
    field: Loc
    # Nobody named it: it is taken only if the table has a column of the default name.
    by_default: bool = False
    # The model whose output it is.
    model: Loc | None = None


Selection = dict[Loc, Wanted]


def _named_in(holder: Model, loc: Loc) -> Selection:
    selection: Selection = {}
    for name, marker in marked(type(holder), NamesOf).items():
        value: str | list[str] | None = getattr(holder, name)
        names, field = [value] if isinstance(value, str) else value or [], (*loc, name)
        if marker.each:
            selection |= {(marker.field, each): Wanted(marker.column, [each], field) for each in names}
        elif names or name in DEFAULT_COLUMNS:
            selection[marker.field,] = Wanted(marker.column, names or [name], field, by_default=not names)
    return selection


def shared_columns(spec: Model) -> Selection:
    """The truth, and the other columns that belong to no one model."""
    named = {loc: wanted for loc, wanted in _named_in(spec, ()).items() if loc[0] not in OUTPUT_COLUMNS}
    return {TRUTH: named.pop(TRUTH), **named}


def output_columns(spec: Model) -> dict[Loc, Selection]:
    """For each model: the columns that it names, or else those that the spec names, or else the defaults."""
    outputs = {}
    for loc, model in models_in(spec).items():
        own, common = (
            {
                (*loc, *key): replace(wanted, model=loc)
                for key, wanted in _named_in(*holder).items()
                if key[0] in OUTPUT_COLUMNS
            }
            for holder in ((model, loc), (spec, ()))
        )
        outputs[loc] = _only_named(own) or _only_named(common) or common
    return outputs


def _only_named(selection: Selection) -> Selection:
    named = {loc: wanted for loc, wanted in selection.items() if not wanted.by_default}
    # A confidence belongs to predictions, so naming it alone leaves the default column of those in use.
    if [loc[-1] for loc in named] == ["confidence"]:
        named |= {loc: wanted for loc, wanted in selection.items() if loc[-1] == "y_pred"}
    return named


def if_present(wanted: Wanted) -> Wanted:
    """The same column, for a table that may lack it."""
    return replace(wanted, field=(), by_default=True)


def id_column(options: TableOptions) -> Wanted:
    return Wanted(ColumnType("ids", {}), [options.id or ""], ("id",))


def find_columns(header: list[str], selection: Selection) -> dict[Loc, list[int]]:
    """The places in the header of each wanted column that is there."""
    found: dict[Loc, list[int]] = {}
    index = ColumnIndex(header)
    for loc, wanted in selection.items():
        places = [index.find(name, wanted.field) for name in wanted.names]
        if None not in places:
            found[loc] = [place for place in places if place is not None]
        elif not wanted.by_default:
            message = f"There is no column {quote(wanted.names[places.index(None)])}. {columns_found(header)}"
            raise InputError(wanted.field, message, "unknown_column")
        elif wanted.field == TRUTH:
            raise InputError(
                TRUTH, f"Name the column of actual labels with `y_true`. {columns_found(header)}", "missing"
            )
    models = {wanted.model for wanted in selection.values()} - {None}
    if models - {selection[loc].model for loc in found}:
        message = f"Name the model's output with `y_pred`, `y_score` or both. {columns_found(header)}"
        raise InputError(("y_score",), message, "missing")
    return found
