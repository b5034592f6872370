"""Searches that draw independent coordinates."""
