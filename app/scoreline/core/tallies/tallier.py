"""The former path of these names, until their importers have moved."""

# ruff: noqa: I001
from scoreline.core.accumulators import canonical as canonical
from scoreline.core import accumulators

tallier_of = accumulators.accumulate
Tallier = accumulators.AnyAccumulator
BinaryTallier = accumulators.BinaryAccumulator
MulticlassTallier = accumulators.MulticlassAccumulator
MultilabelTallier = accumulators.MultilabelAccumulator
