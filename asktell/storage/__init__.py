"""Saved files: a documented record and a private state. Loading one never runs code."""

from .archive import FORMAT_VERSION, load, read, save, write
from .savable import Record, Recordable, Savable, is_ours, make_generator

__all__ = [
    "FORMAT_VERSION",
    "Record",
    "Recordable",
    "Savable",
    "is_ours",
    "load",
    "make_generator",
    "read",
    "save",
    "write",
]
