"""The former path of these names, until their importers have moved."""

from scoreline.core.accumulators import ClassesAccumulator

ClassesTallier = ClassesTally = ClassesAccumulator
