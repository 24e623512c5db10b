"""Seeded simulations of the statistics. True values come from scikit-learn on the whole population."""
