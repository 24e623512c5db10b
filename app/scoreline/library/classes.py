"""A frame with a column per class, given as one keyword, says by its names which class is which."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from scoreline.data.source import Source
from scoreline.errors import Loc
from scoreline.library.values import is_frame
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.fields import marked
from scoreline.schemas.labels import label_from_text
from scoreline.schemas.specs import model_fields_of


def with_classes_of_frames(source: Source, fields: Mapping[str, object]) -> Source:
    """Adds the names of each frame's columns, by which the dataset matches them to the labels."""
    return replace(source, class_names=dict(_named_frames(type(source.request), fields, ())))


def _numbers(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def _named_frames(request: type[Model], fields: object, loc: Loc) -> Iterator[tuple[Loc, list[str]]]:
    if isinstance(fields, list | tuple):
        for index, each in enumerate(fields):
            yield from _named_frames(request, each, (*loc, index))
    if not isinstance(fields, Mapping):
        return
    for name, column in marked(request, ColumnType).items():
        if column.wide and is_frame(frame := fields.get(name)):
            from scoreline.readers.frames import columns_of

            names = [label_from_text(each) for each in columns_of(frame)]
            # pandas numbers the columns that nobody named.
            if len(set(names)) == len(names) > 1 and names != _numbers(len(names)):
                yield (*loc, name), names
    for name, output in model_fields_of(request).items():
        yield from _named_frames(output, fields.get(name), (*loc, name))
