"""Warnings that a request may not say what its caller meant."""

from collections.abc import Sequence

from scoreline.data.scales import doubt_about_scale
from scoreline.operations.warnings import warning_if
from scoreline.schemas.reports import Notice


def about_scale(labels: Sequence[str | None]) -> list[Notice]:
    """For `ordinal` labels that the caller may not have listed."""
    doubt = doubt_about_scale(labels)
    return warning_if("check_label_order", doubt or "", doubt)
