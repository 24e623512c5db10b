"""A frame with a column per class, given as one keyword, says by its names which class is which."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from scoreline.data.labels import LabelLists, Labels
from scoreline.data.source import Source
from scoreline.errors import Loc
from scoreline.library.values import is_frame
from scoreline.readers.class_order import require_one_order
from scoreline.schemas.base import Model
from scoreline.schemas.columns import ColumnType
from scoreline.schemas.fields import marked
from scoreline.schemas.labels import label_from_text
from scoreline.schemas.specs import model_fields_of

_TRUTH = ("y_true",)


def with_classes_of_frames(source: Source, fields: Mapping[str, object]) -> Source:
    """Names that are the classes become the default `labels`. Any others, such as p0 and p1, say nothing."""
    frames = dict(_named_frames(type(source.request), fields, ()))
    if not frames:
        return source
    if stated := getattr(source.request, "labels", None):
        require_one_order({("labels",): stated} | frames)
        return source
    require_one_order(frames)
    truth = source.columns.get(_TRUTH)
    truth = truth.labels if isinstance(truth, LabelLists) else truth
    if isinstance(truth, Labels):
        labels = next((names for names in frames.values() if {None, *names} >= set(truth.present)), None)
    else:
        labels = frames.get(_TRUTH)
    return replace(source, request=source.request.model_copy(update={"labels": labels})) if labels else source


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
            if len(set(names)) == len(names) > 1 and names != [str(index) for index in range(len(names))]:
                yield (*loc, name), names
    for name, output in model_fields_of(request).items():
        yield from _named_frames(output, fields.get(name), (*loc, name))
