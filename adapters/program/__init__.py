"""An external program as an objective."""

from .program import Program, ProgramError

__all__ = ["Program", "ProgramError"]
