"""The training loop: from a source of episodes to an agent."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np
lazy from tqdm import tqdm

from asktell.errors import check_count, check_number
from asktell.methods.policy.for_policies import policy_method_name
from asktell.policies.modules import supplying
from asktell.running.pool import Pool
from asktell.steps import RateSchedule
from asktell.storage.checkpoint import Checkpoint
from asktell.storage.database import located

from .checker import Checker
from .episodes import EpisodeRunner, EpisodeSource, StepBudget
from .final_score import play_off, score_afresh
from .log import check_log, open_log
from .portfolio import Portfolio, start_portfolio
from .references import ReferenceEpisodes
from .result import CURVE_COLUMNS, CurvePoint, TrainResult
from .scoring import Score, cautious_error
from .start import Start

DEFAULT_STEPS = 1_000_000
Callback = Callable[[CurvePoint], object]


@dataclass
class TrainingPlan:
    """What to train, and for how long. The fields are `train`'s options, and are checked."""

    method: str = "auto"
    steps: int = DEFAULT_STEPS
    target: float | None = None
    seed: int | None = None
    hidden: Sequence[int] | None = None
    method_options: Mapping[str, object] = field(default_factory=dict)
    start: Start | None = None

    def __post_init__(self) -> None:
        self.method = policy_method_name(self.method)
        self.steps = check_count("steps", self.steps)
        if self.target is not None:
            self.target = check_number("target", self.target)
        if self.seed is not None:
            self.seed = check_count("seed", self.seed, 0)
        if "budget" in self.method_options:
            raise ValueError("train is limited by steps, not by budget")
        if self.start and self.hidden is not None:
            raise ValueError("hidden is for a new policy; a given policy or agent has its layers")
        if isinstance(shape := self.method_options.get("schedule"), str):
            schedule = RateSchedule(shape, self.steps)
            self.method_options = {**self.method_options, "schedule": schedule}


@dataclass
class CheckpointPlan:
    """Where a run is recorded. `environment` holds the settings that identify its source."""

    path: str | os.PathLike[str]
    environment: Mapping[str, object]
    allow_changed_environment: bool = False


def train_on(
    source: EpisodeSource,
    plan: TrainingPlan,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    checkpoint: CheckpointPlan | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    log: str | os.PathLike[str] | None = None,
) -> TrainResult:
    """Train until the target is confirmed, the steps run out or `callback` returns `True`."""
    log_file = None if log is None else check_log(log)
    if log_file and checkpoint and log_file.resolve() == located(checkpoint.path):
        raise ValueError(f"{log} is named twice; give the log a name of its own")
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(Pool(source, workers, executor))
        runner = EpisodeRunner(source, pool.map, pool.workers)
        portfolio = start_portfolio(
            source, plan.method, plan.hidden, plan.seed, plan.method_options, plan.start
        )
        callbacks: list[Callback] = []
        if checkpoint:
            file = stack.enter_context(_open_checkpoint(checkpoint, plan))
            with supplying(plan.start.agent.policy if plan.start else None):
                portfolio = _resume(file, checkpoint, source) or portfolio
            runner.steps, runner.checking_steps = portfolio.steps, portfolio.checking_steps
            runner.listeners.append(portfolio.references.add)
            callbacks.append(lambda latest: file.save(portfolio, [[*latest._asdict().values()]]))
        runner.listeners.append(portfolio.checker.recent.add)
        if log_file:
            callbacks.append(stack.enter_context(open_log(log_file, portfolio.history)))
        if progress:
            callbacks.append(stack.enter_context(_progress_bar(runner.steps, plan.steps)))
        if callback:
            callbacks.append(callback)

        try:
            reason = _learn(portfolio, runner, plan, callbacks)
            return _conclude(portfolio, runner, plan, reason)
        except KeyboardInterrupt as interrupt:
            result = _result(*_scored_so_far(portfolio), portfolio, runner, plan, "interrupted")
            interrupt.result = result  # type: ignore[attr-defined]
            raise


def _learn(
    portfolio: Portfolio, runner: EpisodeRunner, plan: TrainingPlan, callbacks: list[Callback]
) -> str:
    """Returns the reason for stopping, in case the target is not confirmed."""
    if plan.start and plan.start.is_trained and not portfolio.steps:
        portfolio.check_start(plan.start.agent, runner, plan.target, plan.steps)
    while not portfolio.checker.confirms(runner.target(plan.target)):
        if not portfolio.advance(runner, plan.target, plan.steps):
            break
        for callback in callbacks:
            # Only a boolean stops the run: a logging call may well return a count.
            answer = callback(portfolio.latest)
            if isinstance(answer, bool | np.bool_) and answer:
                return "stopped by the callback"
    return "out of steps"


def _conclude(
    portfolio: Portfolio, runner: EpisodeRunner, plan: TrainingPlan, reason: str
) -> TrainResult:
    checker = portfolio.checker
    budget = StepBudget(runner, portfolio.rng, plan.steps, plan.steps)
    if checker.best and checker.confirms(runner.target(plan.target)):
        chosen = checker.best
    else:
        chosen = play_off(portfolio.learners, checker, budget)
    fresh = score_afresh(chosen, budget)
    if not fresh.returns and checker.held_out and checker.held_out.returns:
        chosen, fresh = _scored_so_far(portfolio)
    return _result(chosen, fresh, portfolio, runner, plan, reason)


def _scored_so_far(portfolio: Portfolio) -> tuple[Score, Score]:
    """The score that chose the best agent and its held-out one, without playing any more."""
    checker = portfolio.checker
    learner = max(portfolio.learners, key=lambda learner: learner.steps)
    chosen = checker.best or Score(learner.agent(), learner.method)
    return chosen, checker.held_out or Score(chosen.agent, chosen.method)


def _result(
    chosen: Score,
    fresh: Score,
    portfolio: Portfolio,
    runner: EpisodeRunner,
    plan: TrainingPlan,
    reason: str,
) -> TrainResult:
    checker, target = portfolio.checker, runner.target(plan.target)
    confirmed = checker.confirms(target)
    scores = dict.fromkeys([chosen, checker.best, checker.held_out])  # each once
    earlier = [score for score in scores if score and score is not fresh]
    value, error = fresh.mean, cautious_error(fresh, earlier, checker.recent)
    if not fresh.returns:
        value, error = _unmeasured_value(chosen, portfolio), math.inf
    return TrainResult(
        agent=fresh.agent,
        value=value,
        standard_error=error,
        episodes=len(fresh.returns),
        steps=runner.steps,
        learning_steps=runner.learning_steps,
        checking_steps=runner.checking_steps,
        target=target,
        confirmed=confirmed,
        method=fresh.method,
        stop_reason="target confirmed" if confirmed else reason,
        history=portfolio.history,
    )


def _unmeasured_value(chosen: Score, portfolio: Portfolio) -> float:
    """From episodes that chose or trained the agent, which may flatter it by any amount."""
    levels = [point.value for point in portfolio.history if point.method == chosen.method]
    return levels[-1] if levels and not chosen.returns else chosen.mean


def _open_checkpoint(checkpoint: CheckpointPlan, plan: TrainingPlan) -> Checkpoint:
    chosen: dict[str, object] = {"method": plan.method, "seed": plan.seed, "hidden": plan.hidden}
    if plan.start:
        agent = plan.start.agent
        # A module is made anew in each process, mostly with other first weights.
        chosen |= {"agent": agent.x} if plan.start.is_trained else {"policy": agent.x.size}
    settings = {**checkpoint.environment, **chosen, **plan.method_options}
    may_change = ["env", "env_kwargs"] if checkpoint.allow_changed_environment else []
    return Checkpoint(checkpoint.path, settings, CURVE_COLUMNS, may_change)


def _resume(
    file: Checkpoint, checkpoint: CheckpointPlan, source: EpisodeSource
) -> Portfolio | None:
    portfolio = file.load(Portfolio)
    if portfolio and (change := portfolio.references.find_change(source)):
        if not checkpoint.allow_changed_environment:
            raise ValueError(
                f"{checkpoint.path} belongs to a run on another environment: {change}. Restore "
                "the environment, name another checkpoint file, or pass "
                "allow_changed_environment=True to go on from what was learned"
            )
        # What was learned is a start, but what was measured no longer holds.
        portfolio.checker = Checker(tests=portfolio.checker.tests)
        portfolio.references = ReferenceEpisodes()
    return portfolio


@contextlib.contextmanager
def _progress_bar(start: int, limit: int) -> Iterator[Callback]:
    with tqdm(total=limit, initial=start, unit=" steps", unit_scale=True, leave=False) as bar:

        def show(latest: CurvePoint) -> None:
            bar.set_postfix_str(f"{latest.method} return {latest.value:.4g}", refresh=False)
            bar.update(latest.steps - bar.n)

        yield show
