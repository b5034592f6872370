"""What the off-policy learners share: they remember steps, and replay them for their updates."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from asktell.core.algorithm import Setup, Summary
from asktell.core.generation import Generation
from asktell.core.trajectory import Trajectory
from asktell.errors import check_count, check_memory, check_number, check_positive
from asktell.methods.policy.policy_method import PolicyAlgorithm, PolicyMethod, is_usable
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.steps import RateSchedule, read_schedule
from asktell.storage import Record
from asktell.threads import one_thread

from .memory import LEAST_BYTES_A_STEP, ReplayMemory, Transitions, transitions

_BYTES_A_SAMPLE = 20_000  # of a minibatch, with its activations
_SPIKE = 6  # times the rewards' root mean square, as for a crash


class OffPolicyLearner(PolicyMethod):
    """A method that learns from a replay memory, whichever policy played the steps in it.

    A candidate is the policy that explores, and `x` the one to keep. A trajectory may be any part
    of an episode: one that goes on has `terminated=False` and ends with the next observation.

    Args:
        x0: Trained parameters to go on from. A network is then kept for 3,200 updates, while its
            values are learned. By default it starts from `policy.x0`.
        episodes: The trajectories of a generation.
        n_steps: The rewards that a target sums before it turns to a learned value.
        learning_rate: Adam's. An actor that is a table or linear takes ten times as much, and
            critics of continuous actions 1.7 times. It falls by the root of the updates, to a
            half after 60,000.
        schedule: A `RateSchedule` that scales the learning rate.
        batch_size: The steps that an update replays.
        updates_per_step: For each step that is told or added. By default 1 at first, and then
            less, by the root of the steps: after 20,000, or 1,500 for `SAC` with discrete actions.
        warm_up: The steps to remember before the first update.
        memory: The most steps to remember; beyond them the oldest are forgotten. By default a
            million, or as many as fit in 500 MB.
    """

    default_hidden = (64, 64)
    _algorithm: ReplayAlgorithm

    def _use_replay(
        self,
        make: Callable[..., ReplayAlgorithm],
        *,
        x0: Any,
        episodes: int,
        gamma: float,
        n_steps: int,
        learning_rate: float,
        schedule: RateSchedule | None,
        batch_size: int,
        updates_per_step: float | None,
        warm_up: int,
        memory: int | None,
        **options: Any,
    ) -> None:
        _refuse_recurrent(self.policy)
        if updates_per_step is not None:
            updates_per_step = check_number("updates_per_step", updates_per_step, 0, 1e6)
        self._algorithm = self._use(
            make,
            policy=self.policy,
            episodes=check_count("episodes", episodes),
            gamma=check_number("gamma", gamma, 0, 1),
            n_steps=check_count("n_steps", n_steps),
            learning_rate=check_positive("learning_rate", learning_rate),
            schedule=read_schedule(schedule),
            batch_size=check_count("batch_size", batch_size, 2),
            updates_per_step=updates_per_step,
            warm_up=check_count("warm_up", warm_up, 0),
            memory=None if memory is None else check_count("memory", memory),
            **options,
        )
        if x0 is not None:
            self._algorithm.move_to(self._algorithm.mean)

    def add(self, x: Any, value: Any = None, constraints: Any = None) -> int:
        """Learn from what another policy played, such as logged data or a demonstration.

        Call it as `add(trajectories)`, or as `add(x, trajectory)` like any other method's. The
        returns are not this policy's, so they count neither for the result nor toward the budget.

        Args:
            x: A `Trajectory` or several. With `value`, who played it, which does not matter.
            value: A `Trajectory` or several.
            constraints: Must be left out.

        Returns:
            The steps that are now `remembered`.
        """
        if constraints is not None:
            raise TypeError(f"{type(self).__name__}.add takes no constraints")
        self._algorithm.learn_from(self._checked(x if value is None else value), are_own=False)
        return self.remembered

    def remember(self, trajectories: Trajectory | Iterable[Trajectory]) -> None:
        """`add` without its updates: the steps wait in the memory for later ones.

        Args:
            trajectories: One or several.
        """
        self._algorithm.remember(self._checked(trajectories), are_own=False)

    def _checked(self, given: Any) -> list[Trajectory]:
        episodes = list(given) if np.iterable(given) else [given]
        for number, episode in enumerate(episodes):
            if not isinstance(episode, Trajectory):
                raise TypeError(
                    f"{type(self).__name__} learns from a Trajectory(observations, actions, "
                    f"rewards) or a list of them; got {type(episode).__name__}"
                )
            if len(episode) and not is_usable(episode):
                raise ValueError(f"trajectory {number} holds NaN or infinite numbers")
            self._algorithm.check_trajectory(episode)
        return [episode for episode in episodes if len(episode)]

    def replay(self, updates: int) -> None:
        """Make more updates from the memory alone, as for logged data without a simulator.

        Args:
            updates: How many.
        """
        updates = check_count("updates", updates, 0)
        if not self.remembered:
            raise ValueError("there is nothing to replay: add or tell trajectories first")
        self._algorithm.replay(updates, favour_recent=False)

    @property
    def remembered(self) -> int:
        """The steps in the replay memory."""
        return len(self._algorithm.memory)

    @property
    def updates(self) -> int:
        """How many have been made."""
        return self._algorithm.updates

    @property
    def gamma(self) -> float:
        """The discount. It can be set, and then holds for the steps that are remembered next."""
        return self._algorithm.gamma

    @gamma.setter
    def gamma(self, gamma: float) -> None:
        self._algorithm.gamma = check_number("gamma", gamma, 0, 1)

    @property
    def n_steps(self) -> int:
        """The rewards that a target sums. It can be set, like `gamma`."""
        return self._algorithm.n_steps

    @n_steps.setter
    def n_steps(self, n_steps: int) -> None:
        self._algorithm.n_steps = check_count("n_steps", n_steps)

    @property
    def learning_rate(self) -> float:
        """Before any schedule. It can be set."""
        return self._algorithm.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._algorithm.learning_rate = check_positive("learning_rate", rate)

    def to_record(self) -> Record:
        return super().to_record() | {"memory": self._algorithm.memory}

    @classmethod
    def from_record(cls, record: Record) -> OffPolicyLearner:
        self = super().from_record(record)
        assert isinstance(self, OffPolicyLearner)
        self._algorithm.adopt(record["memory"])
        return self


class ReplayAlgorithm(PolicyAlgorithm):
    """A subclass supplies `_behaviour`, `_spend` and `move_to`, and keeps `mean` up to date."""

    state_version = 2
    learns_from_surplus = True
    _steps_at_full_rate = 20_000  # each later step brings less news, and so gets fewer updates

    def __init__(
        self,
        setup: Setup,
        *,
        n_steps: int,
        learning_rate: float,
        batch_size: int,
        updates_per_step: float | None,
        warm_up: int,
        memory: int | None,
        **options: Any,
    ) -> None:
        super().__init__(setup, **options)
        check_memory(f"a minibatch of {batch_size:,} steps", _BYTES_A_SAMPLE * batch_size)
        self.n_steps, self.learning_rate, self.batch_size = n_steps, learning_rate, batch_size
        self._updates_per_step, self._warm_up = updates_per_step, warm_up
        if memory is not None:
            check_memory(f"a replay memory of {memory:,} steps", memory * LEAST_BYTES_A_STEP)
        self.memory = ReplayMemory(memory)
        self.updates, self._updates_due = 0, 0.0
        self._scaling: tuple[np.ndarray, np.ndarray] | None = None  # of what the policy sees
        self._reward_scale, self._rewards_counted = 0.0, 0  # their root mean square
        self._largest_reward = 0.0  # in size

    def summary(self) -> Summary:
        return Summary(self.mean, popsize=self.episodes, visited=self.scheduled_steps)

    def resume(self, summary: Summary) -> None:
        self.move_to(summary.centre)
        self.episodes = summary.popsize or self.episodes
        self._steps_seen = self.scheduled_steps = summary.visited

    def adopt(self, memory: ReplayMemory) -> None:
        """Go on with the memory of an earlier run."""
        self.memory = memory
        if len(memory):  # sums of a few rewards are near enough for a scale
            self._count_rewards(memory.everything().returns / self.n_steps)

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self.move_to(mean)

    def check_trajectory(self, trajectory: Trajectory) -> None:
        super().check_trajectory(trajectory)
        _refuse_recurrent(self.policy)  # a module shows this only once it has read an observation
        if trajectory.masks is not None and is_usable(trajectory) and not trajectory.terminated:
            self.policy.distribution.read_masks(trajectory.masks)

    def update(self, generation: Generation) -> None:
        self.learn_from([e for e in generation.trajectories or () if e and is_usable(e)], True)

    def take_in(self, generation: Generation) -> None:
        self.update(generation)

    def remember(self, episodes: Sequence[Trajectory], are_own: bool) -> None:
        for episode in episodes:
            steps = transitions(episode, self.policy, self.gamma, self.n_steps)
            self.memory.add(steps, self.policy.model.takes_indices)
            self._count_rewards(episode.rewards)
            if are_own or self._scaling is None:
                self._scaling = episode.scaling

    def learn_from(self, episodes: Sequence[Trajectory], are_own: bool) -> None:
        self.remember(episodes, are_own)
        for episode in episodes:
            self._steps_seen += len(episode)
            self.scheduled_steps += len(episode)
            self._updates_due += len(episode) * self._update_ratio()
        if len(self.memory) and self._rewards_counted >= self._warm_up:
            self.replay(0, favour_recent=are_own)

    @one_thread
    def replay(self, updates: float, favour_recent: bool) -> None:
        self._updates_due += updates
        made = self._spend(int(self._updates_due), favour_recent)
        self._updates_due -= made
        self.updates += made

    def _spend(self, updates: int, favour_recent: bool) -> int:
        """Make up to `updates` updates, and say how many."""
        raise NotImplementedError

    def _update_ratio(self) -> float:
        if self._updates_per_step is not None:
            return self._updates_per_step
        return min(math.sqrt(self._steps_at_full_rate / self._steps_seen), 1.0)

    def _count_rewards(self, rewards: np.ndarray) -> None:
        earlier = self._reward_scale * math.sqrt(self._rewards_counted)
        self._rewards_counted += len(rewards)
        norm = math.hypot(earlier, np.hypot.reduce(rewards))  # neither overflows nor vanishes
        self._reward_scale = norm / math.sqrt(self._rewards_counted)
        self._largest_reward = float(abs(rewards).max(initial=self._largest_reward))

    @property
    def _rewards_have_spikes(self) -> bool:
        return self._largest_reward > _SPIKE * self._reward_scale

    def _rate(self) -> float:
        return self.learning_rate * self._scheduled_share()

    def _diagnose(self, before: np.ndarray, steps: Transitions, loss: float) -> None:
        masks = steps.masks if steps.masks.size else None
        old, new = (
            Decisions(self.policy, x.astype(np.float32), steps.inputs, masks)
            for x in (before, self._behaviour())
        )
        self.diagnostics = {
            "entropy": old.entropy(),
            "kl": old.kl(new),
            "value_loss": float(loss),
            "learning_rate": self._rate(),
        }


def _refuse_recurrent(policy: Policy) -> None:
    if policy.model.recurrent:
        raise ValueError(
            "off-policy methods replay single steps, from which a recurrent policy cannot learn; "
            "use PPO"
        )
