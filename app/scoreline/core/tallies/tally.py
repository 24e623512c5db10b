"""The former path of these names, until their importers have moved."""

# ruff: noqa: I001
from scoreline.core.accumulators import MetricOptions as MetricOptions
from scoreline.core.accumulators import Needs as Needs
from scoreline.core.accumulators.counts import Counted as Counted
from scoreline.core.accumulators.multiclass import classes_from_pairs as classes_from_pairs
from scoreline.core import accumulators

WeightedTallies = accumulators.Weightings
weighted_tallies = accumulators.Weightings.of
Tally = accumulators.AnyAccumulator
BinaryTally = accumulators.BinaryAccumulator
ClassesTally = accumulators.ClassesAccumulator
MulticlassTally = accumulators.MulticlassAccumulator
MultilabelTally = accumulators.MultilabelAccumulator
