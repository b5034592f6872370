"""The state of a training run: which learner plays next, and when its agent is checked."""

from typing import Any, NamedTuple

import numpy as np

from asktell.storage import Savable, make_generator

from .arena import Arena
from .learner import Learner
from .player import Player, make_policy
from .scoring import EPISODES_TO_CONFIRM, Score
from .scout import Scout

_HIDDEN = (32, 32)
_SCOUT_PARAMETERS = 400  # with more, CMA-ES needs too many episodes to be worth a try
_SCOUT_OPENING, _PROMISING_OPENING = 2500, 20_000  # the scout's steps before the other's first
_CHECK_SHARE, _PROMISING_CHECK_SHARE = 0.1, 0.3  # of a learner's steps
_CHEAP_SHARE = 0.02  # of all steps: short episodes get a more precise final score for this
_FAILED_GENERATIONS = 10


class Generation(NamedTuple):
    """A point of the learning curve: all steps so far, and the return of training episodes."""

    steps: int
    method: str
    value: float


class Contest(Savable):
    """One learner for a named method. For "auto", two, with most steps to the one that is ahead."""

    def __init__(
        self,
        player: Player,
        wave: int,
        method: str,
        hidden: Any,
        seed: int | None,
        options: dict[str, Any],
    ) -> None:
        self._rng = make_generator(seed)
        main_seed, scout_seed = self._rng.integers(2**31, size=2).tolist()
        interface = player.interface(as_index=hidden is None or not np.size(hidden))
        suited = "npg" if interface.actions.choices is None else "ppo"
        main = suited if method == "auto" else method
        layers = hidden if hidden is not None else _HIDDEN if main in ("npg", "ppo") else ()
        if method == "auto" and interface.observations.states and suited == "ppo":
            options = {"entropy": 0.1}  # a table cannot generalize, so it must keep exploring
        self.learners = [Learner(main, interface, layers, main_seed, options)]
        small = make_policy(interface, ()).x0.size <= _SCOUT_PARAMETERS
        wants_network = hidden is not None and np.size(hidden)
        if method == "auto" and small and not interface.observations.states and not wants_network:
            self.learners.append(Scout(player.interface(False), scout_seed, wave))
        self._scout_allowance = 0.0
        self.best: Score | None = None
        self.steps = 0
        self._curve = np.zeros((0, 3))  # steps, learner, level: an array saves quickly

    @property
    def history(self) -> list[Generation]:
        return [self._generation(point) for point in self._curve]

    @property
    def latest(self) -> Generation:
        return self._generation(self._curve[-1])

    def _generation(self, point: np.ndarray) -> Generation:
        return Generation(int(point[0]), self.learners[int(point[1])].method, float(point[2]))

    def advance(self, arena: Arena, target: float | None, limit: int) -> bool:
        """One generation, and a check if one is due; false if the steps ran out first."""
        longest = max(learner.episode_steps for learner in self.learners)
        reserve = max(2 * arena.whole_waves(EPISODES_TO_CONFIRM) * longest, limit * _CHEAP_SHARE)
        until = limit - int(min(reserve, limit / 8))
        learner = self._next_learner(target)
        before = learner.steps
        if not learner.advance(arena, self._rng, until):
            return False
        point = arena.steps, self.learners.index(learner), learner.levels[-1]
        self._curve = np.vstack([self._curve, point])
        scout = self.learners[-1]
        if isinstance(scout, Scout) and learner is not scout:
            self._scout_allowance += (learner.steps - before) * scout.weight_against(learner)
        recent = learner.levels[-_FAILED_GENERATIONS:]
        if len(recent) == _FAILED_GENERATIONS and np.isnan(recent).all():
            raise ValueError("no episode succeeded: the environment's rewards are NaN or infinite")
        self._check(learner, arena, target, until, limit)
        self.steps = arena.steps
        return True

    def _next_learner(self, target: float | None) -> Learner:
        main, scout = self.learners[0], self.learners[-1]
        opening = _PROMISING_OPENING if scout.is_promising(target) else _SCOUT_OPENING
        return scout if scout.steps < opening + self._scout_allowance else main

    def _check(
        self, learner: Learner, arena: Arena, target: float | None, until: int, limit: int
    ) -> None:
        promising = learner.is_promising(target)
        share = _PROMISING_CHECK_SHARE if promising else _CHECK_SHARE
        # Where training is quick, a few failed confirmations must not hold up the next.
        grace = (20 if promising else 3) * learner.max_steps
        agents = [learner.champion] if promising and learner.champion else []
        for agent in [learner.agent(), *agents]:
            overdrawn = learner.check_steps > share * learner.steps + grace
            if overdrawn and not (target is not None and learner.levels[-1] >= target):
                return
            score = Score(agent, learner.method)
            if target is not None:
                score.test(target, arena, self._rng, limit)
            elif score.extend(1, arena, self._rng, until) and self._is_best(score):
                score.extend(4, arena, self._rng, until)  # one lucky episode proves little
            learner.check_steps += score.steps
            if score.confirms(target) or self._is_best(score):
                self.best = score
            if score.confirms(target):
                return

    def _is_best(self, score: Score) -> bool:
        return self.best is None or score.rank > self.best.rank

    def final_score(self, arena: Arena, target: float | None, limit: int) -> Score:
        """Choose among the best checked agent and the latest ones, then score it afresh."""
        if self.best and self.best.confirms(target):
            return self.best
        started = [learner for learner in self.learners if learner.steps] or self.learners[:1]
        scores = [Score(each.agent(), each.method) for each in started]
        if self.best is not None:
            scores.insert(0, Score(self.best.agent, self.best.method))
        half = (arena.steps + limit) // 2
        cheap = arena.steps * _CHEAP_SHARE / 4
        for episodes in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512):
            if episodes > 8 and sum(score.steps for score in scores) > cheap:
                break
            for score in scores:
                score.extend(episodes, arena, self._rng, half)
        chosen = max(scores, key=lambda score: score.rank)
        fresh = Score(chosen.agent, chosen.method)
        fresh.extend(EPISODES_TO_CONFIRM, arena, self._rng, limit)
        if fresh.returns:
            affordable = int(arena.steps * _CHEAP_SHARE / fresh.steps * len(fresh.returns))
            fresh.extend(min(affordable, 1000), arena, self._rng, limit)
            return fresh
        return chosen if chosen.returns else self.best or chosen
