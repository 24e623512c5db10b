"""Recorded results that were wrong, and so may differ.

Each key is a pattern for `case: path.to.value`, and its value is the reason.
"""

CORRECTIONS = {
    r"multilabel summary [14]: answer\.(total|slices\.\d\.tally)\.matrix\.\d+\.[34]": (
        "Sparse label sets add weights in another order, so a sum such as 25 may come as 24.999999999999996."
    ),
}
