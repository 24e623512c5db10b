"""The former path of these names, until their importers have moved."""

from scoreline.core.arrays import cached_property as cached_property
