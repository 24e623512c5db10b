"""Recorded results that were wrong, and so may differ.

Each key is a pattern for `case: path.to.value`, and its value is the reason.
"""

CORRECTIONS = {}
