"""A column of times, from any door, as the periods that they fall in."""
