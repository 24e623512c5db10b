"""The former path of these names, until their importers have moved."""

from scoreline.core.accumulators.counts import Confusion as Confusion
from scoreline.core.accumulators.counts import in_cells as in_cells
