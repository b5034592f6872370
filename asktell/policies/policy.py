"""A policy is a model and a distribution. It holds no parameters: candidates do."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from asktell.storage import Record, Recordable

from .distributions import Categorical, Distribution
from .models import Model, Perceptron, Table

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
    def from_record(cls, record: Record) -> "Policy":
        policy = object.__new__(cls)  # subclasses differ only in how they are constructed
        Policy.__init__(policy, record["model"], record["distribution"])
        policy.x0 = policy.read_parameters(record["x0"])
        return policy

    def act(
        self, x: ArrayLike, observation: ArrayLike, rng: np.random.Generator | None = None
    ) -> int | np.ndarray:
        """Choose an action.

        Args:
            x: The parameters.
            observation: One observation.
            rng: Draws the action. Without it, the most likely one is taken.

        Returns:
            A whole number for one discrete action, and otherwise an array.
        """
        xs = self.read_parameters(x)
        inputs = self.model.read(np.asarray(observation)[None])
        outputs = self.model.population(xs[None, : self.model.size])(inputs)
        if rng is not None:
            outputs = outputs + self.distribution.noise(xs[self.model.size :], rng, 1)
        action = self.distribution.mode(outputs)[0]
        return action if action.ndim else int(action)

    def probabilities(self, x: ArrayLike, observations: ArrayLike) -> np.ndarray:
        """The chances of discrete actions.

        Args:
            x: The parameters.
            observations: One for each row of the result.

        Returns:
            A row of probabilities for each observation.
        """
        if not isinstance(self.distribution, Categorical):
            raise TypeError("only discrete actions have probabilities; use log_prob for a density")
        return np.exp(self.distribution.log_probabilities(self._at(x, observations).statistics))

    def log_prob(self, x: ArrayLike, observations: ArrayLike, actions: ArrayLike) -> np.ndarray:
        """How likely some actions are.

        Args:
            x: The parameters.
            observations: One a step.
            actions: One a step.

        Returns:
            `log pi(actions[t] | observations[t])` for each step.
        """
        return self._at(x, observations).log_prob(self.distribution.read(np.asarray(actions)))

    def score(
        self, x: ArrayLike, observations: ArrayLike, actions: ArrayLike, weights: ArrayLike = 1.0
    ) -> np.ndarray:
        """The direction that makes some actions likelier.

        Args:
            x: The parameters.
            observations: One a step.
            actions: One a step.
            weights: One a step, or one for all.

        Returns:
            The gradient of `sum(weights * log_prob(x, observations, actions))`.
        """
        rows = self.distribution.read(np.asarray(actions))
        return self._at(x, observations).score(rows, np.broadcast_to(weights, len(rows)))

    def read_parameters(self, x: ArrayLike) -> np.ndarray:
        vector = np.asarray(x, dtype=float).ravel()
        if vector.size != self.x0.size:
            raise ValueError(f"this policy has {self.x0.size} parameters; got {vector.size}")
        return vector

    def _at(self, x: ArrayLike, observations: ArrayLike) -> "Decisions":
        return Decisions(self, self.read_parameters(x), self.model.read(np.asarray(observations)))


class Decisions:
    """The action distributions of one parameter vector on many inputs, with their derivatives."""

    def __init__(self, policy: Policy, x: np.ndarray, inputs: np.ndarray) -> None:
        self._model, self._distribution = policy.model, policy.distribution
        outputs, self._tape = self._model.forward(x[: self._model.size], inputs)
        self.statistics = self._join(outputs, x)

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

    def kl(self, new: "Decisions") -> float:
        return float(self._distribution.kl(self.statistics, new.statistics).mean())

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
