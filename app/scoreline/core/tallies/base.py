"""The former path of these names, until their importers have moved."""

# ruff: noqa: I001
from scoreline.core.accumulators import given as given
from scoreline.core.accumulators import MetricOptions as MetricOptions
from scoreline.core.accumulators import Needs as Needs
