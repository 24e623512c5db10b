"""Seeded simulations of the statistics. A true value is the metric on a whole finite population."""
