"""How `method="auto"` shares steps between its main learner and its rivals."""

import math

import numpy as np

from .learner import Learner
from .linear_search import LinearSearch

_OPENING = 2000  # the search's steps before the main learner's first: easy tasks end in them
_PROMISING_OPENING = 20_000  # while it is near the target
_NEAR = 0.25  # of its first distance from the target
_HEAD_START = 10_000  # the main learner's steps before the two are compared
_GENERATIONS_TO_JUDGE = 5
_NOISE_GENERATIONS = 10  # the main learner's latest levels, whose spread is its noise
_CATCH_UP_RUNS = 4  # they share equally if catching up takes this many times the steps so far

# The search's steps for each of a policy gradient's.
_BEHIND, _LEVEL, _UNJUDGED = 0.1, 0.4, 2.0
_BOTH_WITHOUT_SIGNAL, _ALONE_WITH_SIGNAL = 0.5, 6.0
_MOST_AFTER_RESTART, _MOST_WHILE_FALLING, _MOST_WHILE_RISING = 1.0, 2.0, 4.0

# Beside an off-policy learner.
_REPLAY_HEAD_START = 4000
_REPLAY_PATIENCE = 100_000  # its steps before a lack of progress is held against it
_TABLE_PATIENCE = 500  # or a table's for each of its values, if that is less
_OUTCLASSED, _STUCK_IN_THE_LEAD = 0.05, 0.25
_FAR = 0.25  # a lead, as a share of the main learner's way to the target
_SLOW = 0.15  # of the way to the target, over the second half of a learner's steps


def opening_steps(search: Learner, target: float | None) -> int:
    if target is None or not search.steps:
        return _OPENING
    is_near = target - search.levels[-1] <= _NEAR * (target - search.levels[0])
    return _PROMISING_OPENING if is_near or search.is_promising(target) else _OPENING


def share_beside_replay(rival: Learner, main: Learner, target: float | None) -> float:
    """The steps that `rival` deserves for each of `main`'s, an off-policy learner's.

    Those teach the most, but take the longest. So rivals get few while `main` does well, and as
    much time as it takes where it does not.
    """
    is_search = isinstance(rival, LinearSearch)
    if len(main.levels) > 1 and _has_no_signal(main):
        return main.step_cost * (1.0 if is_search else main.steps >= _REPLAY_HEAD_START)
    patience = _REPLAY_PATIENCE
    if main.interface.observations.states:
        patience = min(patience, _TABLE_PATIENCE * main.estimate.size)
    if main.steps >= patience and not _is_rising(main, target):
        return main.step_cost / 2 if _leads(rival, main) or not is_search else _STUCK_IN_THE_LEAD
    if not rival.steps or main.steps < _REPLAY_HEAD_START:
        return 0.0
    if not _leads(rival, main):
        return _OUTCLASSED
    if len(rival.levels) >= _GENERATIONS_TO_JUDGE and not _is_rising(rival, target):
        is_only_hope = _is_far_ahead(rival, main, target) and not _is_rising(main, target)
        return main.step_cost if is_only_hope else _STUCK_IN_THE_LEAD
    return min(max(_catch_up_time(rival, main) ** 2, _OUTCLASSED), 2 * main.step_cost)


def _leads(rival: Learner, main: Learner) -> bool:
    """A lead that comes only from lasting longer does not count: standing still is easy."""
    if not rival.steps:
        return False
    level, main_level = rival.progress()[0], main.progress()[0]
    main_if_it_lasted = main_level * main.interface.max_steps / main.episode_steps
    only_lasts = 0 < level < main_if_it_lasted
    return level - main_level > _noise(main) and not only_lasts


def _is_far_ahead(rival: Learner, main: Learner, target: float | None) -> bool:
    level, main_level = rival.progress()[0], main.progress()[0]
    distance = abs(level) if target is None else target - main_level
    return level - main_level > _FAR * distance


def _is_rising(learner: Learner, target: float | None) -> bool:
    level, rate = learner.progress()
    needed = _noise(learner) if target is None else _SLOW * (target - level)
    return rate * learner.steps / 2 > needed


def _has_no_signal(main: Learner) -> bool:
    return bool(np.ptp(main.levels) == 0 and main.best_return == main.levels[0])


def _noise(learner: Learner) -> float:
    return float(np.std(learner.levels[-_NOISE_GENERATIONS:]))


def _catch_up_time(rival: Learner, main: Learner) -> float:
    """What `main` would need at its present rate; 1 is `_CATCH_UP_RUNS` times its steps so far."""
    main_level, rate = main.progress()
    lead = rival.progress()[0] - main_level
    return lead / (_CATCH_UP_RUNS * rate * main.steps) if rate > 0 else math.inf


def search_share(search: LinearSearch, main: Learner) -> float:
    """The steps that `search` deserves for each of `main`'s, a policy gradient's.

    They grow with the time that `main` would need to catch up at its present rate.
    """
    level, rate = search.progress()
    lead = level - main.progress()[0]
    if _has_no_signal(main):
        return _ALONE_WITH_SIGNAL if lead > 0 and not search.restarts else _BOTH_WITHOUT_SIGNAL
    if main.steps < _HEAD_START:
        return 0.0
    if len(search.levels) < _GENERATIONS_TO_JUDGE:
        return _UNJUDGED
    noise = _noise(main)
    if not lead > noise:
        return _LEVEL if lead > -noise else _BEHIND

    if search.restarts:
        most = _MOST_AFTER_RESTART
    else:
        most = _MOST_WHILE_FALLING if rate < 0 else _MOST_WHILE_RISING
    return min(max(_catch_up_time(search, main), _BEHIND), most)
