"""A released entry point. This folder has no __init__.py, so a caller's own `app` package comes first."""

from scoreline.server.application import create_app, create_worker

__all__ = ["create_app", "create_worker"]
