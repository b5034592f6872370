"""Saved files. Loading one never runs code."""

from .archive import Savable, load, make_generator, read, save, write

__all__ = ["Savable", "load", "make_generator", "read", "save", "write"]
