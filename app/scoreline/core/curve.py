"""The former path of these names, until their importers have moved."""

from scoreline.core.accumulators.rankings import curve_points as curve_points
