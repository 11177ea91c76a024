"""Readouts: the ways in which a model for scoring is obtained from a run. They never change training."""
