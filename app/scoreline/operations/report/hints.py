"""Warnings that a request may not say what its caller meant."""

from collections.abc import Mapping, Sequence

from scoreline.data.labels import Labels
from scoreline.data.raw_times import USE_TIME, are_raw_times
from scoreline.data.scales import doubt_about_scale
from scoreline.errors import quote
from scoreline.operations.warnings import warning_if
from scoreline.schemas.reports import Notice


def about_raw_times(groups: Mapping[str, Labels]) -> list[Notice]:
    return [
        {
            "code": "times_as_group",
            "message": f"The group {quote(by)} has {len(column.present)} different times. {USE_TIME}",
        }
        for by, column in groups.items()
        if are_raw_times(column.present)
    ]


def about_scale(labels: Sequence[str | None]) -> list[Notice]:
    """For `ordinal` labels that the caller may not have listed."""
    doubt = doubt_about_scale(labels)
    return warning_if("check_label_order", doubt or "", doubt)
