"""The replay memory: the latest steps, each with what followed it."""

from typing import NamedTuple

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.errors import check_memory
from asktell.policies import Categorical, Policy
from asktell.storage import Record, Recordable

MOST_STEPS, MOST_BYTES = 1_000_000, 500_000_000  # unless a capacity is given
LEAST_BYTES_A_STEP = 32
_GROWTH = 1.5  # of the arrays, so that a short run takes little room and saves quickly


class Transitions(NamedTuple):
    """Steps, one a row. A step's target is `returns + discounts * value(next_inputs)`."""

    inputs: np.ndarray
    actions: np.ndarray
    masks: np.ndarray  # without columns, for continuous actions
    returns: np.ndarray  # the discounted rewards up to `next_inputs`
    discounts: np.ndarray  # 0 where the episode has ended by then
    next_inputs: np.ndarray
    next_masks: np.ndarray

    def rows(self, chosen: np.ndarray | slice) -> Transitions:
        return Transitions(*(column[chosen] for column in self))


def transitions(episode: Trajectory, policy: Policy, gamma: float, n_steps: int) -> Transitions:
    """The steps of an episode or of a part of one, with its observations as they were raw.

    If it was cut short without a last observation, its last step has no successor and is dropped.
    """
    inputs = policy.model.read(episode.observations)
    if episode.scaling is not None:
        shift, scale = episode.scaling
        inputs = (episode.observations / scale + shift).reshape(inputs.shape)
    actions = policy.distribution.read(episode.actions)
    masks = _masks(episode, policy, len(inputs))
    count = len(episode) if episode.terminated else len(inputs) - 1
    now = np.arange(count)
    later = np.minimum(now + n_steps, count)
    returns = np.zeros(count)
    for ahead in range(min(n_steps, count)):
        returns[: count - ahead] += gamma**ahead * episode.rewards[ahead:count]
    has_ended = (later == count) & episode.terminated
    discounts = np.where(has_ended, 0.0, gamma ** (later - now))
    later = np.where(has_ended, now, later)  # any valid row will do, since it counts for nothing
    return Transitions(
        inputs[now], actions[now], masks[now], returns, discounts, inputs[later], masks[later]
    )


def _masks(episode: Trajectory, policy: Policy, count: int) -> np.ndarray:
    """A row for each observation. Where the trajectory has none, all actions are allowed."""
    distribution = policy.distribution
    masks = np.ones((count, distribution.width * isinstance(distribution, Categorical)), bool)
    if episode.masks is not None:
        given = episode.masks[: len(episode)] if episode.terminated else episode.masks
        masks[: len(given)] = distribution.read_masks(given)
    return masks


class ReplayMemory(Recordable):
    """Holds up to `capacity` steps, and then forgets the oldest.

    By default that is `MOST_STEPS`, or as many as fit in `MOST_BYTES`. Observations are kept in
    single precision, as differences from `origin`, so that a large offset costs no digits.
    """

    def __init__(
        self,
        capacity: int | None = None,
        columns: dict[str, np.ndarray] | None = None,
        origin: np.ndarray | None = None,
        added: int = 0,
    ) -> None:
        self.capacity, self._origin, self._added = capacity, origin, added
        self._columns = columns or {}

    def to_record(self) -> Record:
        held = {"columns": self._columns, "origin": self._origin, "added": self._added}
        return {"capacity": self.capacity, **held}

    def __len__(self) -> int:
        return min(self._added, self.capacity or 0)

    def add(self, steps: Transitions, are_indices: bool) -> None:
        if not len(steps.returns):
            return
        if not are_indices:
            steps = self._compact(steps)
        if not self._columns:
            self._open(steps)
        assert self.capacity is not None
        steps = steps.rows(slice(-self.capacity, None))
        places = (self._added + np.arange(len(steps.returns))) % self.capacity
        self._make_room(int(places.max()) + 1, self.capacity)
        for column, new in zip(self._columns.values(), steps):
            column[places] = new
        self._added += len(places)

    def _compact(self, steps: Transitions) -> Transitions:
        if self._origin is None:
            self._origin = steps.inputs[0].astype(float)
        return steps._replace(
            inputs=(steps.inputs - self._origin).astype(np.float32),
            next_inputs=(steps.next_inputs - self._origin).astype(np.float32),
        )

    def _open(self, example: Transitions) -> None:
        bytes_a_step = sum(column[:1].nbytes for column in example)
        self.capacity = self.capacity or max(min(MOST_STEPS, MOST_BYTES // bytes_a_step), 1)
        check_memory(f"a replay memory of {self.capacity:,} steps", self.capacity * bytes_a_step)
        self._columns = {name: column[:0] for name, column in example._asdict().items()}

    def _make_room(self, rows: int, capacity: int) -> None:
        if rows <= len(self._columns["returns"]):
            return
        rows = min(int(_GROWTH * rows), capacity)
        for name, column in self._columns.items():
            self._columns[name] = np.zeros((rows, *column.shape[1:]), column.dtype)
            self._columns[name][: len(column)] = column

    def everything(self) -> Transitions:
        """Views of all the steps, in no order, with observations as they are kept."""
        return Transitions(**self._columns).rows(slice(len(self)))

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        scaling: tuple[np.ndarray, np.ndarray] | None,
        favour_recent: bool,
    ) -> Transitions:
        """Random steps, with `scaling` applied to their observations.

        With `favour_recent`, a step's chance falls evenly to nothing as it gets older.
        """
        assert self.capacity is not None
        shares = rng.random(count)
        ranks = (len(self) * (np.sqrt(shares) if favour_recent else shares)).astype(np.intp)
        places = (self._added - len(self) + ranks) % self.capacity
        steps = Transitions(*(column.take(places, axis=0) for column in self._columns.values()))
        if self._origin is not None:
            shift, scale = (0.0, 1.0) if scaling is None else scaling
            shape = self._origin.shape
            offset = (self._origin.ravel() - np.ravel(shift)).astype(np.float32).reshape(shape)
            factor = np.broadcast_to(np.ravel(scale), offset.size).astype(np.float32).reshape(shape)
            for inputs in steps.inputs, steps.next_inputs:
                inputs += offset
                inputs *= factor
        return steps
