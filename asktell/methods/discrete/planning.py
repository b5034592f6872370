"""A good set of changes under constraints, if their effects add up."""

import numpy as np
lazy from scipy.optimize import linprog

_MOST_CHANGES = 400  # that the linear program is given
_CORE = 12  # changes whose every combination is tried
_TOLERANCE = 1e-9


def best_combination(
    costs: np.ndarray, uses: np.ndarray, room: np.ndarray, owners: np.ndarray, most: int
) -> np.ndarray:
    """Which changes to make: at most `most`, one for each owner, with `uses @ chosen <= room`."""
    order = costs.argsort()
    if not len(room):
        order = order[costs[order] < 0]
        return order[np.sort(np.unique(owners[order], return_index=True)[1])][:most]
    if len(order) > _MOST_CHANGES:  # those that gain the most, and those that cost the least
        half = _MOST_CHANGES // 2
        first_cost = np.clip((costs < 0).sum(), half, len(order) - half)
        order = np.append(order[:half], order[first_cost:][:half])
    if not len(order):
        return order
    sizes = np.abs(uses[:, order]).max(axis=1) + 1e-150
    distinct, counts = np.unique(owners[order], return_counts=True)
    shared = distinct[counts > 1, None] == owners[order]
    matrix = np.vstack([uses[:, order] / sizes[:, None], shared, np.ones(len(order))])
    limits = np.concatenate([np.clip(room / sizes, -1e9, 1e9), np.ones(len(shared)), [most]])
    return order[_solve(costs[order] / (np.abs(costs).max() + 1e-150), matrix, limits)]


def _solve(costs: np.ndarray, matrix: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The relaxed problem decides all but its *core*, the changes about which it is least sure.

    SciPy's integer solver would take ten times as long, and now and then prints to the terminal.
    """
    relaxed = linprog(costs, matrix, limits, bounds=(0, 1), options={"presolve": False})
    if not relaxed.success:
        return np.zeros(len(costs), bool)
    chosen = relaxed.x > 0.5
    sureness = np.abs(relaxed.lower.marginals + relaxed.upper.marginals)
    core = np.argsort(sureness - np.abs(relaxed.x - chosen))[:_CORE]
    chosen[core] = False
    options = np.arange(2 ** len(core))[:, None] >> np.arange(len(core)) & 1
    is_touched = matrix[:, core].any(axis=1)
    room = (limits - matrix @ chosen)[is_touched]
    excess = np.maximum(options @ matrix[is_touched][:, core].T - room - _TOLERANCE, 0).sum(axis=1)
    chosen[core] = options[np.lexsort((options @ costs[core], excess))[0]]
    return chosen
