"""nevergrad's optimizers as peers."""

import numpy as np

from asktell.adapters.nevergrad import REGISTRY, compressed_loss, make_array, make_optimizer
from asktell.comparison.fronts import FrontCounter
from asktell.comparison.problem import Counter, Problem
from asktell.spaces.bounds import mirror

NAMES = REGISTRY


def run(name: str, function: Counter, problem: Problem, **options: object) -> None:
    """Between bounds, nevergrad chooses its own first step."""
    low, high = problem.low, problem.high
    chooses_step = problem.sigma is None and np.isfinite(high - low).all()
    steps = None if chooses_step else problem.scales
    array = make_array(problem.start, low, high, steps, problem.noisy)
    optimizer = make_optimizer(name, array, function.budget, problem.seed, options=options)
    function.recommend = lambda: mirror(optimizer.recommend().value, low, high)
    while function.evaluations < function.budget:
        candidate = optimizer.ask()
        point = mirror(candidate.value, low, high)
        if isinstance(function, FrontCounter):
            losses = np.nan_to_num(function.vector(point), nan=np.inf).tolist()
            optimizer.tell(candidate, [compressed_loss(loss) for loss in losses])
        else:
            optimizer.tell(candidate, compressed_loss(function(point)))
