"""Fair comparisons of asktell's methods with each other and with other libraries."""

from .api import compare
from .results import Comparison

__all__ = ["Comparison", "compare"]
