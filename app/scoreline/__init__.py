"""Scoreline: a stateless service that scores classifiers."""

__version__ = "1.0.0"
