"""The former path of these names, until their importers have moved."""

# ruff: noqa: I001
from scoreline.core.accumulators.rankings import Steps as Steps
from scoreline.core.accumulators.rankings import BELOW as BELOW
from scoreline.core.accumulators.rankings import TIED as TIED
from scoreline.core.accumulators.rankings import POSITIVE as POSITIVE
from scoreline.core.accumulators.rankings import SLOTS as SLOTS
