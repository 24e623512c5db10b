"""Warnings about the rows as they came, which every answer made from them carries."""

from scoreline.data.dataset import Dataset
from scoreline.schemas.reports import Notice


def about_input(dataset: Dataset) -> list[Notice]:
    return list(dataset.warnings)
