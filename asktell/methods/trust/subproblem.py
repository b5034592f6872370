"""The trust-region step: the least modelled loss that the modelled constraints allow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from asktell.spaces.polytope import nonnegative_least_squares

from .polynomial import Polynomials

_ROOM_FOR_FEASIBILITY = 0.8  # of the radius; the rest is left for the loss
_TOLERANCE, _MOST_ITERATIONS = 1e-12, 30
_ACTIVE = 1e-7  # distance from a limit, in radii, within which a step counts as on it
_WITHIN_REACH = 3.0  # times a constraint's typical change over the region
_MOST_ROUNDS = 6  # of adding the constraints that a step breaks
_MULTIPLIER_RIDGE = 1e-4  # keeps multipliers finite where normals are dependent

Smooth = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Walls(NamedTuple):
    """Linear limits that are known exactly: `normals @ u <= room`, with normals of length 1."""

    normals: np.ndarray
    room: np.ndarray

    def joined(self, other: Walls) -> Walls:
        return Walls(np.vstack([self.normals, other.normals]), np.append(self.room, other.room))

    def touching(self, offset: np.ndarray) -> np.ndarray:
        return self.normals[self.room - self.normals @ offset < _ACTIVE]


class Ball(NamedTuple):
    """Where a step may end: `origin + basis @ z` with `|z| <= radius`. The basis is orthonormal."""

    origin: np.ndarray
    basis: np.ndarray
    radius: float


class Step(NamedTuple):
    offset: np.ndarray
    multipliers: np.ndarray  # one for each constraint


def best_step(mean: Polynomials, walls: Walls, ball: Ball) -> Step:
    """Only the constraints that matter enter the solver, so that thousands cost little."""
    count, sizes = len(mean.values) - 1, mean.sizes(ball.radius)
    multipliers, offset = np.zeros(count), ball.origin
    if not ball.basis.shape[1]:
        return Step(offset, multipliers)
    if not count:
        return _Subproblem(mean, sizes, walls, ball).solve()
    working, portion = np.zeros(count, bool), 3 * len(offset) + 10
    threshold = -_WITHIN_REACH
    for done in range(_MOST_ROUNDS):
        with np.errstate(over="ignore"):
            excess = np.where(working, -np.inf, mean.at(offset)[1:] / sizes[1:])
        worst = np.argsort(-excess)[:portion]
        worst = worst[excess[worst] > threshold]
        if done and not len(worst):
            break
        working[worst], threshold = True, _ACTIVE
        outputs = np.flatnonzero(np.append(True, working))
        subproblem = _Subproblem(mean.select(outputs), sizes[outputs], walls, ball)
        offset, multipliers[working] = subproblem.solve()
    return Step(offset, multipliers)


class _Subproblem:
    """In the ball's own coordinates `z`, with each output in units of its size."""

    def __init__(self, mean: Polynomials, sizes: np.ndarray, walls: Walls, ball: Ball) -> None:
        self._mean, self._origin, self._basis = mean, ball.origin, ball.radius * ball.basis
        self._sizes = np.maximum(sizes, 1e-30 * np.abs(mean.values))
        self._at_centre = mean.values[1:] / self._sizes[1:]
        normals, room = walls.normals @ self._basis, walls.room - walls.normals @ ball.origin
        lengths = np.linalg.norm(normals, axis=1)
        matters = (room < lengths) & (lengths > _ACTIVE * ball.radius)
        self._walls = Walls(
            normals[matters] / lengths[matters, None], room[matters] / lengths[matters]
        )
        self._last: tuple[bytes, np.ndarray, np.ndarray] | None = None

    def solve(self) -> Step:
        """First lower the violation, then the loss without giving that back (Byrd and Omojokun)."""
        z = np.zeros(self._basis.shape[1])
        if self._excess(z).any():
            z = self._minimize(self._violation, z, _ROOM_FOR_FEASIBILITY, None)
        excess = self._excess(z)
        ceilings = np.where(excess > 10 * _ACTIVE, excess, 0) - self._at_centre
        z = self._minimize(self._loss, z, 1.0, ceilings if len(ceilings) else None)
        return Step(self._origin + self._basis @ z, self._multipliers(z, ceilings))

    def _expand(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._last is None or self._last[0] != z.tobytes():
            origin, basis = self._origin, self._basis
            rises, gradients = self._mean.expand(origin + basis @ z)
            self._last = z.tobytes(), rises / self._sizes, gradients @ basis / self._sizes[:, None]
        return self._last[1:]

    def _excess(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(self._at_centre + self._expand(z)[0][1:], 0)

    def _loss(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        rises, gradients = self._expand(z)
        return rises[0], gradients[0]

    def _violation(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        excess = self._excess(z)
        # Far outside, the slope of the squares would dwarf the ball.
        scale = max(1.0, self._at_centre.max())
        return excess @ excess / (2 * scale), excess @ self._expand(z)[1][1:] / scale

    def _minimize(
        self, function: Smooth, start: np.ndarray, radius: float, ceilings: np.ndarray | None
    ) -> np.ndarray:
        normals, room = self._walls

        def slacks(z: np.ndarray) -> np.ndarray:
            modelled = [] if ceilings is None else [ceilings - self._expand(z)[0][1:]]
            return np.concatenate([[(radius**2 - z @ z) / 2], room - normals @ z, *modelled])

        def slack_gradients(z: np.ndarray) -> np.ndarray:
            modelled = [] if ceilings is None else [self._expand(z)[1][1:]]
            return -np.concatenate([z[None], normals, *modelled])

        with np.errstate(all="ignore"):  # its line search may stray far outside the ball
            z = minimize(
                lambda z: function(z)[0],
                start,
                jac=lambda z: function(z)[1],
                method="SLSQP",
                constraints={"type": "ineq", "fun": slacks, "jac": slack_gradients},
                options={"ftol": _TOLERANCE, "maxiter": _MOST_ITERATIONS},
            ).x
        length = np.hypot.reduce(z, initial=0)
        return z / max(1, length / radius) if length < np.inf else start

    def _multipliers(self, z: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
        """Those that best cancel the loss's gradient at `z`, along with the walls and the ball."""
        rises, gradients = self._expand(z)
        multipliers, active = np.zeros(len(ceilings)), ceilings - rises[1:] < _ACTIVE
        if active.any():
            rim = [z] if z @ z > 1 - _ACTIVE**0.5 else []
            normals = np.vstack([gradients[1:][active], self._walls.touching(z), *rim])
            system = np.vstack([normals.T, _MULTIPLIER_RIDGE * np.eye(len(normals))])
            wanted = np.append(-gradients[0], np.zeros(len(normals)))
            multipliers[active] = nonnegative_least_squares(system, wanted)[: active.sum()]
        return multipliers * self._sizes[0] / self._sizes[1:]
