"""Columns, labels, and the dataset that every operation takes."""
