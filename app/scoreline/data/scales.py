"""Whether the order of some labels can be taken for a scale, as `ordinal` takes it."""

from collections.abc import Sequence
from itertools import pairwise

from scoreline.errors import listing
from scoreline.schemas.labels import are_whole_numbers


def are_rising_numbers(labels: Sequence[str | None]) -> bool:
    names = [label for label in labels if label is not None]
    return are_whole_numbers(names) and names == sorted(names, key=int)


def doubt_about_scale(labels: Sequence[str | None]) -> str | None:
    names = [label for label in labels if label is not None]
    if are_rising_numbers(names):
        steps = {int(higher) - int(lower) for lower, higher in pairwise(names)}
        if len(steps) > 1:
            return f"The labels {listing(names)} count as one step apart. List any absent ones in `labels`."
    elif names == sorted(names):
        return f"The scale is taken to be {listing(names)}. If not, summarise with `labels`."
    return None
