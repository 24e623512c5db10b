"""The diagnosis of a model."""
