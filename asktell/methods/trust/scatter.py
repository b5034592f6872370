"""Candidates that need no model: they fill a batch, or look for a point that does not fail."""

import numpy as np

from asktell.spaces.space import Space

from .region import Region

_DISTANCES = (0.4, 1.4)  # from the step's end, beside its length: about where the next will go
_FAR_REACHES = (0.5, 2.0)  # sigmas
_FAR_SHARE = 0.5
_WIDENING, _MOST_WIDENINGS = 1.05, 200  # for each evaluation that has failed


def _log_uniform(limits: tuple[float, float], count: int, rng: np.random.Generator) -> np.ndarray:
    return limits[0] * (limits[1] / limits[0]) ** rng.random(count)


def _directions(count: int, dim: int, rng: np.random.Generator) -> np.ndarray:
    """Random unit vectors, of which each `dim` in a row are orthogonal."""
    draws = rng.standard_normal((-(-count // dim), dim, min(count, dim)))
    frames = np.linalg.qr(draws)[0].transpose(0, 2, 1).reshape(-1, dim)
    return frames[:count] * rng.choice([-1.0, 1.0], (count, 1))


def scatter_about(
    space: Space,
    region: Region,
    aim: np.ndarray,
    length: float,
    sigma: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Points around `aim`, the end of a step of `length` radii, so that its slope will be known.

    Of those beyond what a quadratic can use, a share looks for other basins on the scale `sigma`.
    """
    dim = space.dim
    distances = length * _log_uniform(_DISTANCES, count, rng)
    moves = (distances[:, None] * _directions(count, dim, rng)) @ region.frame.T
    far = int(_FAR_SHARE * max(count - dim * (dim + 3) // 2, 0))
    reaches = _log_uniform(_FAR_REACHES, far, rng)[:, None] * sigma
    moves[count - far :] = reaches * rng.standard_normal((far, dim))
    # A discrete coordinate would never leave its value in a narrow region.
    moves += space.unit(aim) * rng.standard_normal(moves.shape) / (1 + np.log(dim))
    return space.evaluated(aim + moves)


def scatter_widely(
    space: Space, region: Region, failures: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    reach = _WIDENING ** min(failures, _MOST_WIDENINGS)
    moves = reach * region.widths * rng.standard_normal((count, space.dim))
    return space.evaluated(region.centre + moves)
