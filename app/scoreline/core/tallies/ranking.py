"""The former path of these names, until their importers have moved."""

# ruff: noqa: I001
from scoreline.core.accumulators.rankings import Scale as Scale
from scoreline.core.accumulators.rankings import Ranking as Ranking
from scoreline.core.accumulators.rankings import SortedScores as SortedScores
from scoreline.core.accumulators.rankings import rank

rank_layers = rank
