"""The default method."""

from typing import Any

from .cmaes import CMAES


class Auto(CMAES):
    def __init__(self, x0: Any, *, workers: int = 1, **options: Any) -> None:
        super().__init__(x0, **{"restarts": "ipop" if options.get("budget") else 0, **options})
