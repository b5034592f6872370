"""Searches that fit a model of the objective."""
