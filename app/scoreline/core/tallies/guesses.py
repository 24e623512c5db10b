"""The former path of these names, until their importers have moved."""

from scoreline.core.accumulators.multiclass import Guesses as Guesses
