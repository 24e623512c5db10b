"""Answers for people: documents/ says what an answer means, and formats/ writes that down."""

from scoreline.render.formats import find_formats

FORMATS = find_formats()
