"""Moved to `arrow_types`."""

from scoreline.readers.tables.arrow_types import may_be_sparse as may_be_sparse
