"""A file for each kind of answer, with a function `document`, and the parts that they share."""
