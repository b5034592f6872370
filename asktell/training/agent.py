"""A trained policy with everything that it needs to act."""

import copy
import os
import reprlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from asktell import storage
from asktell.core.trajectory import Trajectory
from asktell.errors import check_flag
from asktell.policies import Categorical, MLPPolicy, Policy, SoftmaxTable
from asktell.policies.normalizer import Normalizer, PixelScale
from asktell.policies.policy import Actor
from asktell.storage import Record, Recordable
from asktell.storage.fingerprint import describe

from .layout import MISFITS, ActionLayout, Mask, NumbersPart, Observation, ObservationLayout


class Interface(Recordable):
    """What lies between an environment and a policy.

    `env_id` is `None` for an environment that has no name, and `max_steps` limits an episode.
    Where observations are indices, `allowed` marks the actions that a mask has allowed in each.
    """

    state_version = 2

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        normalizer: Normalizer | None,
        env_id: str | None,
        max_steps: int,
        env_kwargs: Mapping[str, object] | None = None,
        allowed: np.ndarray | None = None,
    ) -> None:
        self.observations, self.actions, self.normalizer = observations, actions, normalizer
        self.env_id, self.max_steps = env_id, max_steps
        self.env_kwargs, self.allowed = dict(env_kwargs or {}), allowed

    def to_record(self) -> Record:
        return {
            "observations": self.observations,
            "actions": self.actions,
            "normalizer": self.normalizer,
            "env_id": self.env_id,
            "max_steps": self.max_steps,
            "env_kwargs": self.env_kwargs,
            "allowed": self.allowed,
        }

    def keep_shape(self) -> None:
        """Pass on an observation that is one array in its own shape. Only before any is noted."""
        part = self.observations.parts[0]
        if part.path or not isinstance(part, NumbersPart) or not part.shape or len(part.shape) < 2:
            return
        self.observations = ObservationLayout([part], shape=part.shape)
        if self.normalizer and part.largest:
            self.normalizer = PixelScale(part.largest)
        elif self.normalizer:
            self.normalizer = Normalizer(self.normalizer.continuous.reshape(part.shape))

    def normalized(self, rows: np.ndarray) -> np.ndarray:
        return self.normalizer(rows) if self.normalizer else rows

    def absorb(self, episodes: list[Trajectory]) -> list[Trajectory]:
        """Note the episodes' observations, and replace them with what the policy saw."""
        if self.observations.states:
            self._note_masks(episodes)
        if self.normalizer:
            self.normalizer.observe(np.concatenate([episode.observations for episode in episodes]))
            for episode in episodes:
                episode.observations = self.normalizer(episode.observations)
                episode.scaling = self.normalizer.shift, self.normalizer.scale
        return episodes

    def _note_masks(self, episodes: list[Trajectory]) -> None:
        for episode in episodes:
            if episode.masks is None:
                continue
            if self.allowed is None:
                self.allowed = np.zeros((self.observations.states, episode.masks.shape[1]), bool)
            steps, actions = episode.masks[: len(episode)].nonzero()
            self.allowed[episode.observations[steps], actions] = True

    def remembered_masks(self, rows: np.ndarray) -> np.ndarray | None:
        """For acting without a mask: a table has learned nothing of actions that were forbidden."""
        if self.allowed is None:
            return None
        masks = self.allowed[rows]
        return masks | ~masks.any(1, keepdims=True)

    def refresh(self) -> None:
        """Start using the statistics noted so far. Only between generations."""
        if self.normalizer:
            self.normalizer.refresh()

    def make_policy(
        self, hidden: int | Sequence[int], learn_std: bool = True, seed: int = 0
    ) -> Policy:
        """A table for observations that are indices, and otherwise a network."""
        actions = self.actions.distribution(learn_std)
        if self.observations.states:
            return SoftmaxTable(self.observations.states, actions)
        return MLPPolicy(self.observations.width, actions, hidden, seed)

    def check_policy(self, policy: Policy) -> None:
        needed, given = self.actions.distribution(learn_std=True), policy.distribution
        choices = [d.choices if isinstance(d, Categorical) else None for d in (needed, given)]
        if needed.width != given.width or choices[0] != choices[1]:
            wanted = self.actions.choices or f"Gaussian({needed.width})"
            raise ValueError(f"this environment needs a policy with actions={wanted}")
        layout = self.observations
        example = layout.states - 1 if layout.states else np.zeros(layout.shape or layout.width)
        policy.model.read(np.array([example]))


class Agent(Recordable):
    """A policy that is ready to act. `train`, `GymTask.agent` and `load_agent` give one.

    Attributes:
        policy: The form of the policy.
        x: Its parameters.
        interface: The layout of both spaces, and the observation statistics.
        stochastic: Whether the agent draws its actions. Otherwise it takes the most likely.

    Examples:
        >>> from asktell.adapters.gymnasium import GymTask
        >>> task = GymTask("CartPole-v1")
        >>> agent = task.agent(task.x0)
        >>> agent
        Agent(MLPPolicy of 10 parameters, most likely actions, for CartPole-v1)
        >>> agent.act([0.0, 0.0, 0.1, 0.0])
        0
    """

    _transient = ("_rng", "_actor")
    _actor: Actor | None = None  # of a recurrent policy, in mid-episode
    _rng: np.random.Generator | None = None

    def __init__(
        self, policy: Policy, x: np.ndarray, interface: Interface, stochastic: bool = False
    ) -> None:
        self.policy, self.x, self.interface = policy, x, interface
        self.stochastic = check_flag("stochastic", stochastic)

    def to_record(self) -> Record:
        return {
            "policy": self.policy,
            "x": self.x,
            "interface": self.interface,
            "stochastic": self.stochastic,
        }

    def __repr__(self) -> str:
        policy = f"{type(self.policy).__name__} of {self.x.size:,} parameters"
        acting = "sampled" if self.stochastic else "most likely"
        env = f", for {self.interface.env_id}" if self.interface.env_id else ""
        return f"Agent({policy}, {acting} actions{env})"

    def act(
        self,
        observation: Observation,
        rng: np.random.Generator | None = None,
        mask: Mask | None = None,
    ) -> int | np.ndarray:
        """Choose an action, or one for each observation of a batch.

        A recurrent agent takes each call for the next step of its episodes, until `reset`.

        Args:
            observation: As the environment gives it. A batch is a list of them, an array with
                one more axis, or what a vector environment gives.
            rng: Draws the action from the policy. Without it the agent acts as it was scored:
                it takes the most likely action, or if `stochastic` draws from its own generator.
            mask: Which discrete actions are allowed, such as `info["action_mask"]`. For a batch,
                one for each observation.

        Returns:
            The action, in the form that `env.step` takes. For a batch, an array of them.
        """
        interface = self.interface
        try:
            rows, is_batch = interface.observations.encode_one_or_many(observation)
        except MISFITS as error:
            raise ValueError(
                "the agent needs one observation like those it was trained on, or a batch of "
                f"them; got {reprlib.repr(observation)}"
            ) from error
        inputs = self.policy.model.read(interface.normalized(rows))
        if mask is None:
            masks = interface.remembered_masks(rows)
        elif is_batch and len(mask) != len(rows):
            raise ValueError(f"{len(rows)} observations need a mask each; got {len(mask)}")
        else:
            masks = interface.actions.encode_masks(mask if is_batch else [mask])
        if rng is None and self.stochastic:
            rng = self._rng = self._rng or storage.make_generator(0)
        actions = self._actor_for(len(rows)).act_on_all(inputs, rng, masks)
        decoded = interface.actions.decode(actions)
        if is_batch:
            return decoded
        return int(decoded[0]) if actions.ndim == 1 else np.asarray(decoded[0])

    def _actor_for(self, episodes: int) -> Actor:
        actor = self._actor or Actor(self.policy, self.policy.read_parameters(self.x), episodes)
        if len(actor.players) != episodes:
            raise ValueError(
                f"the agent remembers {len(actor.players)} episode(s), and got {episodes} "
                "observation(s); call agent.reset() to begin new ones"
            )
        if self.policy.model.recurrent:
            self._actor = actor
        return actor

    def reset(self, done: ArrayLike | None = None) -> None:
        """Make a recurrent agent forget its episodes. Others have nothing to forget.

        Args:
            done: For each episode of a batch, whether to forget it. By default all are.
        """
        if done is None or self._actor is None:
            self._actor = None
            return
        flags, players = np.ravel(done), self._actor.players
        if flags.dtype != bool or len(flags) != len(players):
            raise ValueError(f"done needs True or False for each of {len(players)} episode(s)")
        players.restart(np.flatnonzero(flags).tolist())

    def moved_to(self, theirs: Interface) -> Agent:
        """A copy for the environment behind `theirs`, which must have the same spaces."""
        ours = copy.deepcopy(self.interface)
        observations, shape = theirs.observations, ours.observations.shape
        is_reshaped = shape and shape != observations.parts[0].shape
        if ours.observations.signature() != observations.signature() or is_reshaped:
            raise ValueError("this environment's observations are not those of the agent's")
        if ours.actions.signature() != theirs.actions.signature():
            raise ValueError("this environment's actions are not those of the agent's")
        if (ours.env_id, describe(ours.env_kwargs)) != (theirs.env_id, describe(theirs.env_kwargs)):
            ours.allowed = None
        ours.env_id, ours.env_kwargs = theirs.env_id, theirs.env_kwargs
        ours.max_steps = theirs.max_steps
        return Agent(self.policy, self.x, ours, self.stochastic)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent, atomically, for `load_agent` and `asktell play`.

        Args:
            path: The file.
        """
        storage.save(self, path)
