"""The report on a confusion matrix, from its four counts."""

from dataclasses import replace

from scoreline.data.dataset import load_dataset
from scoreline.errors import InputError
from scoreline.operations.report.score import report_on
from scoreline.readers.requests import read_request
from scoreline.schemas.base import validate
from scoreline.schemas.options import BinaryOptions
from scoreline.schemas.queries import CountsQuery
from scoreline.schemas.reports import Report
from scoreline.schemas.requests import BinaryRequest
from scoreline.schemas.specs import given
from scoreline.settings import Limits


def score_counts(query: CountsQuery, limits: Limits) -> Report:
    counts = [query.tp, query.fp, query.tn, query.fn]
    if not any(counts):
        raise InputError(("tp",), "All four counts are 0. At least one must be above 0.", "no_rows")
    options = given(query, BinaryOptions.model_fields.keys() - {"pos_label"})
    rows = {"y_true": [1, 0, 0, 1], "y_pred": [1, 1, 0, 0], "count": counts}
    request = validate(BinaryRequest, rows | options, limits)
    dataset = load_dataset(read_request("binary", request, limits), limits)
    return report_on(request, replace(dataset, labels=[None, query.pos_label or "1"]), dataset.models[0])
