"""What a Jacobian of known precision says about a fit's parameters."""

import numpy as np
import scipy  # loads its parts when they are first used

from asktell.spaces.polytope import nonnegative_least_squares

RESOLVED = 6.0  # a singular value over the Jacobian's error
_INVOLVED = 2.0  # times the share that error alone would give a variable in a flat direction
_NOTABLE_SHARE = 0.3  # of a direction, beside an even one
_DEPENDENT = 1e-10


class Linearized:
    """The residuals as a linear function of the coordinates, along the directions that `held`
    leaves free.

    `errors` are the norms of the errors in the columns of `jacobian`. In their units the error is
    alike in all directions, and a singular value says how clearly its direction was measured.
    One that is not `RESOLVED` counts as flat. `inflations` are what noise adds to their squares.
    """

    def __init__(
        self,
        jacobian: np.ndarray,
        errors: np.ndarray,
        inflations: np.ndarray,
        residuals: np.ndarray,
        held: np.ndarray,
    ) -> None:
        count = len(errors)
        free = (
            scipy.linalg.null_space(unit_rows(held / errors), _DEPENDENT)
            if len(held)
            else np.eye(count)
        )
        system = np.column_stack([jacobian / errors, residuals])
        triangle = np.asarray(np.linalg.qr(system, mode="r"))
        triangle = np.pad(triangle, ((0, count + 1 - len(triangle)), (0, 0)))
        left, singular, right = np.linalg.svd(triangle[:, :-1] @ free, full_matrices=False)
        self._axes = free @ right.T
        squares = singular**2 - (inflations / errors**2) @ self._axes**2
        self._clarities = np.sqrt(np.maximum(squares, 0))
        is_resolved = self._clarities >= RESOLVED
        directions = self._axes / errors[:, None]
        self.rank = int(is_resolved.sum())
        # Its columns are moves that change the residuals by orthogonal vectors of length one.
        self.root = directions[:, is_resolved] / self._clarities[is_resolved]
        self._flat = directions[:, ~is_resolved]
        self._along_root = left[:, is_resolved].T @ triangle[:, -1]

    def blurring(self, clarity: float = RESOLVED) -> np.ndarray:
        """Which columns' errors keep some direction below `clarity`."""
        shares = np.linalg.norm(self._axes[:, self._clarities < clarity], axis=1)
        return shares > _NOTABLE_SHARE / len(shares) ** 0.5

    @property
    def steepest_flat(self) -> float:
        """The largest singular value that a direction may really have if it counts as flat."""
        return 1 + float(self._clarities[self._clarities < RESOLVED].max(initial=0))

    def step(self) -> np.ndarray:
        """Gauss-Newton's."""
        return -self.root @ self._along_root

    def gain(self, walls: np.ndarray) -> float:
        """What a Gauss-Newton step with `walls @ step <= 0` would take off the sum of squares."""
        slope, normals = self._along_root, unit_rows(walls @ self.root)
        if normals.size:
            slope = slope + normals.T @ nonnegative_least_squares(normals.T, -slope)
        return float(slope @ slope)

    def undetermined(self, variables: np.ndarray) -> np.ndarray:
        """Which can change while the residuals do not. Each row holds a variable's slopes."""
        along_flat = np.linalg.norm(variables @ self._flat, axis=1)
        return along_flat > _INVOLVED * np.linalg.norm(variables @ self.root, axis=1)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Without those that are zero."""
    lengths = np.linalg.norm(rows, axis=1)
    return rows[lengths > 0] / lengths[lengths > 0, None]
