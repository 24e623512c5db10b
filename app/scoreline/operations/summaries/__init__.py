"""Summaries: batches of rows in a form that can be stored and added up."""
