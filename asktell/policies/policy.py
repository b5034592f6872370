"""A policy is a model and a distribution. It holds no parameters: candidates do."""

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from asktell.storage import Record, Recordable

from .distributions import Categorical, Distribution, masked
from .models import Model, Perceptron, Players, Table

_LARGEST_LOG_WEIGHT = 30  # far from overflow in single precision, even in a sum


class Policy(Recordable):
    """How a vector of parameters turns observations into actions.

    The parameters are the model's, then the distribution's. `SoftmaxTable`, `LinearPolicy` and
    `MLPPolicy` are the usual ways to make one.

    Args:
        model: Maps observations to logits or means.
        distribution: Turns those into actions.
        seed: Draws the hidden layers of `x0`.

    Attributes:
        x0: A neutral start.

    Examples:
        >>> policy = SoftmaxTable(states=2, actions=2)
        >>> x = [0.0, 5.0, 5.0, 0.0]
        >>> policy.act(x, 0), policy.act(x, 1)
        (1, 0)
        >>> policy.log_prob(policy.x0, [0, 1], [1, 1]).round(3)
        array([-0.693, -0.693])
    """

    def __init__(self, model: Model, distribution: Distribution, seed: int = 0) -> None:
        self.model = model
        self.distribution = distribution
        self.x0 = np.concatenate([model.start(seed, gain=0.0), distribution.x0])

    def to_record(self) -> Record:
        return {"model": self.model, "distribution": self.distribution, "x0": self.x0}

    @classmethod
    def from_record(cls, record: Record) -> Policy:
        policy = object.__new__(cls)  # subclasses differ only in how they are constructed
        Policy.__init__(policy, record["model"], record["distribution"])
        policy.x0 = policy.read_parameters(record["x0"])
        return policy

    def act(
        self,
        x: ArrayLike,
        observation: ArrayLike,
        rng: np.random.Generator | None = None,
        mask: ArrayLike | None = None,
    ) -> int | np.ndarray:
        """Choose an action.

        Args:
            x: The parameters.
            observation: One observation.
            rng: Draws the action. Without it, the most likely one is taken.
            mask: For each discrete action, whether it is allowed.

        Returns:
            A whole number for one discrete action, and otherwise an array.
        """
        action = self.actor(x)(observation, rng, mask)
        if self.model.recurrent:
            raise TypeError(
                "a recurrent policy must remember its episode: make act = policy.actor(x) at the "
                "start of each, and call act(observation, rng)"
            )
        return action

    def actor(self, x: ArrayLike) -> Actor:
        """`act` for one episode, through which it carries the state of a recurrent policy.

        Args:
            x: The parameters.

        Returns:
            A function of `observation`, `rng` and `mask`.
        """
        return Actor(self, self.read_parameters(x))

    def probabilities(
        self, x: ArrayLike, observations: ArrayLike, masks: ArrayLike | None = None
    ) -> np.ndarray:
        """The chances of discrete actions.

        Args:
            x: The parameters.
            observations: One for each row of the result; to a recurrent policy, an episode.
            masks: For each observation, which actions are allowed.

        Returns:
            A row of probabilities for each observation.
        """
        if not isinstance(self.distribution, Categorical):
            raise TypeError("only discrete actions have probabilities; use log_prob for a density")
        logits = self._at(x, observations, masks).statistics
        return np.exp(self.distribution.log_probabilities(logits))

    def log_prob(
        self,
        x: ArrayLike,
        observations: ArrayLike,
        actions: ArrayLike,
        masks: ArrayLike | None = None,
    ) -> np.ndarray:
        """How likely some actions are.

        Args:
            x: The parameters.
            observations: One a step.
            actions: One a step.
            masks: One a step.

        Returns:
            `log pi(actions[t] | observations[t])` for each step.
        """
        rows = self.distribution.read(np.asarray(actions))
        return self._at(x, observations, masks).log_prob(rows)

    def score(
        self,
        x: ArrayLike,
        observations: ArrayLike,
        actions: ArrayLike,
        weights: ArrayLike = 1.0,
        masks: ArrayLike | None = None,
    ) -> np.ndarray:
        """The direction that makes some actions likelier.

        Args:
            x: The parameters.
            observations: One a step.
            actions: One a step.
            weights: One a step, or one for all.
            masks: One a step.

        Returns:
            The gradient of `sum(weights * log_prob(x, observations, actions))`.
        """
        rows = self.distribution.read(np.asarray(actions))
        return self._at(x, observations, masks).score(rows, np.broadcast_to(weights, len(rows)))

    def read_parameters(self, x: ArrayLike) -> np.ndarray:
        vector = np.asarray(x, dtype=float).ravel()
        if vector.size != self.x0.size:
            raise ValueError(f"this policy has {self.x0.size} parameters; got {vector.size}")
        return vector

    def starting_at(self, x: np.ndarray, distribution: Distribution) -> Policy:
        """A copy with `distribution`, whose `x0` takes from `x` the parameters that both have."""
        other = copy.copy(self)
        weights, own = np.split(x, [self.model.size])
        other.distribution = distribution
        other.x0 = np.append(weights, own if own.size == distribution.x0.size else distribution.x0)
        return other

    def _at(self, x: ArrayLike, observations: ArrayLike, masks: ArrayLike | None) -> Decisions:
        inputs = self.model.read(np.asarray(observations))
        allowed = None if masks is None else self.distribution.read_masks(masks)
        return Decisions(self, self.read_parameters(x), inputs, allowed)


class Actor:
    """One parameter vector that acts in `episodes` episodes side by side."""

    def __init__(self, policy: Policy, x: np.ndarray, episodes: int = 1) -> None:
        self._model, self._distribution = policy.model, policy.distribution
        weights, self._own = x[: self._model.size], x[self._model.size :]
        rows = (
            weights[None] if episodes == 1 else np.broadcast_to(weights, (episodes, weights.size))
        )
        self.players: Players = self._model.players(rows)

    def __call__(
        self,
        observation: ArrayLike,
        rng: np.random.Generator | None = None,
        mask: ArrayLike | None = None,
    ) -> int | np.ndarray:
        masks = None if mask is None else np.asarray(mask)[None]
        action = self.act_on_all(self._model.read(np.asarray(observation)[None]), rng, masks)[0]
        return action if action.ndim else int(action)

    def act_on_all(
        self, inputs: np.ndarray, rng: np.random.Generator | None, masks: np.ndarray | None
    ) -> np.ndarray:
        """An action for each episode, from inputs that the model has read."""
        allowed = None if masks is None else self._distribution.read_masks(masks)
        outputs = self.players.step(inputs)
        if rng is not None:
            outputs = outputs + self._distribution.noise(self._own, rng, len(outputs))
        return self._distribution.mode(masked(outputs, allowed))


class Decisions:
    """The action distributions of one parameter vector on many inputs, with their derivatives.

    A recurrent model needs each input's time in its episode; by default they are one episode.
    """

    def __init__(
        self,
        policy: Policy,
        x: np.ndarray,
        inputs: np.ndarray,
        masks: np.ndarray | None = None,
        times: np.ndarray | None = None,
    ) -> None:
        self._model, self._distribution = policy.model, policy.distribution
        times = np.arange(len(inputs)) if times is None else times
        outputs, self._tape = self._model.unroll(x[: self._model.size], inputs, times)
        self.statistics = self._join(masked(outputs, masks), x)

    def log_prob(self, actions: np.ndarray) -> np.ndarray:
        return self._distribution.log_prob(self.statistics, actions)

    def importance_weights(self, actions: np.ndarray, old_log_prob: np.ndarray) -> np.ndarray:
        """How much likelier each action is here than where it was drawn; capped, to stay finite."""
        return np.exp(np.minimum(self.log_prob(actions) - old_log_prob, _LARGEST_LOG_WEIGHT))

    def score(self, actions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._pull_back(
            weights[:, None] * self._distribution.score(self.statistics, actions)
        )

    def fisher_product(self, direction: np.ndarray) -> np.ndarray:
        """The Fisher matrix, averaged over the inputs, times `direction`."""
        outputs = self._model.tangent(self._tape, direction[: self._model.size])
        product = self._distribution.fisher(self.statistics, self._join(outputs, direction))
        return self._pull_back(product) / len(product)

    def kl(self, new: Decisions) -> float:
        return float(self._distribution.kl(self.statistics, new.statistics).mean())

    def entropy(self) -> float:
        return float(self._distribution.entropy(self.statistics).mean())

    def _join(self, outputs: np.ndarray, x: np.ndarray) -> np.ndarray:
        own = x[self._model.size :]
        if not own.size:
            return outputs
        joined = np.empty((len(outputs), outputs.shape[1] + own.size), outputs.dtype)
        joined[:, : -own.size], joined[:, -own.size :] = outputs, own
        return joined

    def _pull_back(self, weights: np.ndarray) -> np.ndarray:
        width = self._distribution.width
        by_model = self._model.backward(self._tape, weights[:, :width])
        return np.concatenate([by_model, weights[:, width:].sum(0)], dtype=by_model.dtype)


Actions = int | Sequence[int] | Distribution


def read_distribution(actions: Actions) -> Distribution:
    return actions if isinstance(actions, Distribution) else Categorical(actions)


class SoftmaxTable(Policy):
    """`pi(a | s) = softmax(x.reshape(actions, states)[:, s])[a]`, for states 0 to `states - 1`.

    Args:
        states: The number of states.
        actions: A number of discrete actions, a list of such numbers, or a `Gaussian`.

    Examples:
        >>> policy = SoftmaxTable(states=3, actions=2)
        >>> policy.probabilities(policy.x0, [2])
        array([[0.5, 0.5]])
    """

    def __init__(self, states: int, actions: Actions) -> None:
        distribution = read_distribution(actions)
        super().__init__(Table(states, distribution.width), distribution)


class MLPPolicy(Policy):
    """A tanh network. Each layer's parameters are an (inputs, outputs) matrix, then its biases.

    Args:
        observations: The numbers in an observation.
        actions: A number of discrete actions, a list of such numbers, or a `Gaussian`.
        hidden: The widths of the hidden layers.
        seed: Draws the hidden layers of `x0`. Its last layer is zero.

    Examples:
        >>> MLPPolicy(observations=4, actions=2, hidden=8).x0.size
        58
    """

    def __init__(
        self,
        observations: int,
        actions: Actions,
        hidden: int | Sequence[int] = (32, 32),
        seed: int = 0,
    ) -> None:
        distribution = read_distribution(actions)
        widths = [observations, *np.ravel(hidden).tolist(), distribution.width]
        super().__init__(Perceptron(widths), distribution, seed)


class LinearPolicy(MLPPolicy):
    """Affine logits or means. The parameters are an (inputs, outputs) matrix, then the biases.

    Args:
        observations: The numbers in an observation.
        actions: A number of discrete actions, a list of such numbers, or a `Gaussian`.

    Examples:
        >>> LinearPolicy(observations=1, actions=2).act([-1.0, 1.0, 0.0, 0.0], [0.3])
        1
    """

    def __init__(self, observations: int, actions: Actions) -> None:
        super().__init__(observations, actions, hidden=())
