"""What tables of evaluations call the numbers of a vector, and how many of them they hold."""

from collections.abc import Sequence

MOST_LOGGED_RESIDUALS = 100
SHORT_VECTOR_BYTES = 8 * MOST_LOGGED_RESIDUALS


def objective_names(objectives: int | Sequence[str]) -> list[str]:
    """The columns of several objectives, from their number or their names."""
    if isinstance(objectives, int):
        return [f"value{index}" for index in range(objectives)]
    return list(objectives)


def residual_name(index: int) -> str:
    return f"residual{index}"
