"""`train`: from an environment to an agent."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asktell.errors import check_count, check_number, unknown_name
from asktell.methods.policy.for_policies import method_name
from asktell.running.pool import Pool
from asktell.storage.checkpoint import Checkpoint

from .agent import Agent
from .arena import Arena
from .contest import Contest, Generation
from .lanes import Source, registered_name
from .player import Player
from .scoring import Score


@dataclass(frozen=True)
class TrainResult:
    """`value` is the agent's mean return on `episodes` fresh episodes; `steps` counts them too."""

    agent: Agent = field(repr=False)
    value: float
    standard_error: float
    episodes: int
    steps: int
    target: float | None
    confirmed: bool
    method: str
    stop_reason: str
    history: list[Generation] = field(repr=False)


def train(
    env: Source,
    *,
    method: str = "auto",
    steps: int | None = None,
    target: float | None = None,
    seed: int | None = None,
    hidden: int | Sequence[int] | None = None,
    max_steps: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    callback: Callable[[Generation], Any] | None = None,
    progress: bool = False,
    **method_options: Any,
) -> TrainResult:
    """Train until fresh episodes confirm `target`, in at most `steps` steps (a million).

    `target` is by default the environment's own threshold. `callback` gets each generation's
    record and stops the run by returning true. After Ctrl-C, the exception's `result` holds the
    best agent so far.
    """
    method = method_name(method)
    limit = 1_000_000 if steps is None else check_count("steps", steps)
    target = None if target is None else check_number("target", target)
    seed = None if seed is None else check_count("seed", seed, 0)
    _check_options(method, method_options)
    with contextlib.ExitStack() as stack:
        player = stack.enter_context(contextlib.closing(Player(env, max_steps)))
        pool = stack.enter_context(Pool(player, workers, executor))
        if not (pool.is_serial or isinstance(env, str) or callable(env)):
            raise ValueError("workers make their own environments: pass an id or a factory")
        target = player.lanes.threshold if target is None else target
        arena = Arena(player, pool.map, pool.workers)
        contest = Contest(player, arena.wave, method, hidden, seed, method_options)
        record = None
        if checkpoint is not None:
            settings = _settings(player, method, seed, hidden) | method_options
            record = stack.enter_context(Checkpoint(checkpoint, settings, Generation._fields))
            contest = record.load(Contest) or contest
            arena.steps = contest.steps
        show = _progress_bar(stack, contest.steps, limit) if progress else None

        reason = "out of steps"
        try:
            while not (contest.best and contest.best.confirms(target)):
                if not contest.advance(arena, target, limit):
                    break
                latest = contest.latest
                if record:
                    record.save(contest, rows=[latest])
                if show:
                    show(latest)
                if callback and callback(latest):
                    reason = "stopped by the callback"
                    break
            score = contest.final_score(arena, target, limit)
        except KeyboardInterrupt as interrupt:
            if contest.best:
                result = _result(contest.best, contest, arena, target, "interrupted")
                interrupt.result = result  # type: ignore[attr-defined]
            raise
        return _result(score, contest, arena, target, reason)


def _check_options(method: str, options: dict[str, Any]) -> None:
    if method == "auto" and options:
        problem = unknown_name("option", next(iter(options)), train.__kwdefaults__ or ())
        raise TypeError(f"{problem} (a method's own options need the method to be named)")
    if "budget" in options:
        raise ValueError("train is limited by steps, not by budget")


def _settings(player: Player, method: str, seed: int | None, hidden: Any) -> dict[str, Any]:
    source, lanes = player.source, player.lanes
    if not (isinstance(source, str) or callable(source)):
        source = str(source)
    return {
        "env": registered_name(source) if isinstance(source, str) else source,
        "spaces": f"{lanes.observation_space}, {lanes.action_space}",
        "max_steps": player.max_steps,
        "method": method,
        "seed": seed,
        "hidden": None if hidden is None else np.ravel(hidden),
    }


def _progress_bar(stack: contextlib.ExitStack, start: int, limit: int) -> Callable[..., None]:
    from tqdm import tqdm

    bar = stack.enter_context(
        tqdm(total=limit, initial=start, unit=" steps", unit_scale=True, leave=False)
    )

    def show(latest: Generation) -> None:
        bar.set_postfix_str(f"{latest.method} return {latest.value:.4g}", refresh=False)
        bar.update(latest.steps - bar.n)

    return show


def _result(
    score: Score, contest: Contest, arena: Arena, target: float | None, reason: str
) -> TrainResult:
    confirmed = score.confirms(target)
    return TrainResult(
        agent=score.agent,
        value=score.mean,
        standard_error=score.standard_error,
        episodes=len(score.returns),
        steps=arena.steps,
        target=target,
        confirmed=confirmed,
        method=score.method,
        stop_reason="target confirmed" if confirmed else reason,
        history=contest.history,
    )
