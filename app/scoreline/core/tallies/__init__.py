"""Tallies: all that the metrics need to know of some rows."""
