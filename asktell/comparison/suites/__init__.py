"""What methods are compared on: BBOB, the user's function or a Gymnasium environment."""

from .base import Case, FunctionFailed, Suite, blaming_function
from .bbob import BBOB
from .environment import Environment
from .function import Function

__all__ = ["BBOB", "Case", "Environment", "Function", "FunctionFailed", "Suite", "blaming_function"]
