"""Confidence intervals and tests. `padded.py` explains the method, and `estimates.py` is the way in."""
