"""Tallies: all that the metrics need to know of a batch. Their arrays may have leading axes."""

from scoreline.core.tallies.base import MetricOptions, Needs, WeightedTallies, weighted_tallies
from scoreline.core.tallies.binary import BinaryTally
from scoreline.core.tallies.classes import ClassesTally
from scoreline.core.tallies.counted import Counted
from scoreline.core.tallies.multiclass import MulticlassTally, classes_from_pairs
from scoreline.core.tallies.multilabel import MultilabelTally

__all__ = [
    "BinaryTally",
    "ClassesTally",
    "Counted",
    "MetricOptions",
    "MulticlassTally",
    "MultilabelTally",
    "Needs",
    "Tally",
    "WeightedTallies",
    "classes_from_pairs",
    "weighted_tallies",
]

Tally = BinaryTally | MulticlassTally | MultilabelTally
