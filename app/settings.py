"""A released entry point."""

from scoreline.settings import Settings

__all__ = ["Settings"]
