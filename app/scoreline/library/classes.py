"""A frame with a column per class, given as one keyword, says by its names which class is which."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from scoreline.data.columns import Columns
from scoreline.data.labels import LabelLists, Labels
from scoreline.data.source import Source
from scoreline.errors import Loc
from scoreline.library.values import is_frame
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.fields import marked
from scoreline.schemas.labels import label_from_text
from scoreline.schemas.specs import model_fields_of

_TRUTH = ("y_true",)


def with_classes_of_frames(source: Source, fields: Mapping[str, object]) -> Source:
    """Columns named after the classes go by name, and give the default `labels`. Others go by position."""
    frames = dict(_named_frames(type(source.request), fields, ()))
    if not frames:
        return source
    labels = getattr(source.request, "labels", None) or _classes(frames, source.columns)
    columns = Columns(source.columns)
    orders = {frozenset(labels): labels} if labels else {}
    for loc, names in frames.items():
        order = orders.setdefault(frozenset(names), names)
        if order != names and (matrix := columns.numbers(*loc)) is not None and matrix.ndim == 2:
            places = {name: place for place, name in enumerate(names)}
            columns[loc] = matrix.take([places[name] for name in order], axis=1)
    return replace(source, request=source.request.model_copy(update={"labels": labels}), columns=columns)


def _classes(frames: dict[Loc, list[str]], columns: Columns) -> list[str] | None:
    matrices = {loc for loc, each in columns.items() if isinstance(each, np.ndarray) and each.ndim == 2}
    for names in frames.values():
        # A matrix without names holds the classes 0, 1, 2 in that order.
        if matrices - frames.keys() and set(names) == set(numbers := _numbers(len(names))):
            return numbers
    truth = columns.get(_TRUTH)
    truth = truth.labels if isinstance(truth, LabelLists) else truth
    if isinstance(truth, Labels):
        return next((names for names in frames.values() if {None, *names} >= set(truth.present)), None)
    return frames.get(_TRUTH)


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
