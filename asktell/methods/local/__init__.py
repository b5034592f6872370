"""Searches that step from one point."""
