"""Answers for people: `document.py` holds what an answer says, and `formats.py` writes that down."""
