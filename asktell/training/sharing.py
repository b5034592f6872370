"""How `method="auto"` shares steps between its main learner and the linear search."""

import numpy as np

from .learner import Learner
from .linear_search import LinearSearch

_OPENING = 2500  # the search's steps before the main learner's first: easy tasks end in them
_PROMISING_OPENING = 20_000  # while some of its episodes reach the target
_HEAD_START = 10_000  # the main learner's steps before the two are compared
_GENERATIONS_TO_JUDGE = 5
_NOISE_GENERATIONS = 10  # the main learner's latest levels, whose spread is its noise
_CATCH_UP_RUNS = 4  # they share equally if catching up takes this many times the steps so far

# The search's steps for each of the main learner's.
_BEHIND, _LEVEL, _UNJUDGED = 0.1, 0.4, 2.0
_BOTH_WITHOUT_SIGNAL, _ALONE_WITH_SIGNAL = 0.5, 6.0
_MOST_AFTER_RESTART, _MOST_WHILE_FALLING, _MOST_WHILE_RISING = 1.0, 2.0, 4.0


def opening_steps(search: LinearSearch, target: float | None) -> int:
    return _PROMISING_OPENING if search.is_promising(target) else _OPENING


def search_share(search: LinearSearch, main: Learner) -> float:
    """The steps that `search` deserves for each of `main`'s.

    They grow with the time that `main` would need to catch up at its present rate.
    """
    level, rate = search.progress()
    main_level, main_rate = main.progress()
    lead = level - main_level
    main_has_no_signal = np.ptp(main.levels) == 0 and main.best_return == main_level
    if main_has_no_signal:
        return _ALONE_WITH_SIGNAL if lead > 0 and not search.restarts else _BOTH_WITHOUT_SIGNAL
    if main.steps < _HEAD_START:
        return 0.0
    if len(search.levels) < _GENERATIONS_TO_JUDGE:
        return _UNJUDGED
    noise = float(np.std(main.levels[-_NOISE_GENERATIONS:]))
    if not lead > noise:
        return _LEVEL if lead > -noise else _BEHIND

    if search.restarts:
        most = _MOST_AFTER_RESTART
    else:
        most = _MOST_WHILE_FALLING if rate < 0 else _MOST_WHILE_RISING
    if not main_rate > 0:
        return most
    return min(max(lead / (_CATCH_UP_RUNS * main_rate * main.steps), _BEHIND), most)
