"""Bytes to validated columns."""
