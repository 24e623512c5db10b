"""The memory that scoring some columns takes, beside the columns themselves.

The figures are upper estimates, from the peaks of requests drawn as `scripts/stress` draws them.
"""

from scoreline.data.columns import Columns

# Indices, sorted copies and running sums.
_PER_ROW = 48
_PER_SCORE = 56
# Of a score matrix, whose cells are handled in blocks.
_PER_CELL = 24
_PER_LISTED_LABEL = 120
# With weights, counts, clusters, resamples or a decision to make, every score gets a place and several sums.
_WEIGHTED = 2


def working_bytes(columns: Columns, plain: bool) -> int:
    """`plain` is for a report without resamples."""
    size = _PER_ROW * columns.rows + _PER_LISTED_LABEL * columns.listed_labels
    for loc in columns:
        if loc[-1] == "y_score" and (scores := columns.numbers(*loc)) is not None:
            size += _PER_SCORE * len(scores) + (_PER_CELL * scores.size if scores.ndim > 1 else 0)
    weighted = not plain or any((name,) in columns for name in ("count", "sample_weight", "cluster_id"))
    return _WEIGHTED * size if weighted else size
