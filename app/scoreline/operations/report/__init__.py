"""The report on one model, from rows or from merged summaries."""
