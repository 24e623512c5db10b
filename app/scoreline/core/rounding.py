"""The former path of these names, until their importers have moved."""

from scoreline.core.precision import shortest_threshold as shortest_threshold
