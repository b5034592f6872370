"""A policy is a model and a distribution. It holds no parameters: candidates do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asktell.storage import Record, Recordable

from .distributions import Categorical, Distribution
from .models import Model, Perceptron, Table


class Policy(Recordable):
    """Parameters are the model's, then the distribution's. `x0` is a neutral start.

    `actions` is a number of discrete actions, a list of such numbers, or a `Gaussian`.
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

    def act(self, x: Any, observation: Any, rng: np.random.Generator | None = None) -> Any:
        """An action drawn with `rng`; without one, the most likely action."""
        xs = self.read_parameters(x)
        inputs = self.model.read(np.asarray(observation)[None])
        outputs = self.model.population(xs[None, : self.model.size])(inputs)
        if rng is not None:
            outputs = outputs + self.distribution.noise(xs[self.model.size :], rng, 1)
        action = self.distribution.mode(outputs)[0]
        return action if action.ndim else int(action)

    def probabilities(self, x: Any, observations: Any) -> np.ndarray:
        """One row of action probabilities an observation, for discrete actions."""
        if not isinstance(self.distribution, Categorical):
            raise TypeError("only discrete actions have probabilities; use log_prob for a density")
        return np.exp(self.distribution.log_probabilities(self._at(x, observations).statistics))

    def log_prob(self, x: Any, observations: Any, actions: Any) -> np.ndarray:
        """`log pi(actions[t] | observations[t])` for each step."""
        return self._at(x, observations).log_prob(self.distribution.read(np.asarray(actions)))

    def score(self, x: Any, observations: Any, actions: Any, weights: Any = 1.0) -> np.ndarray:
        """The gradient of `sum(weights * log_prob(x, observations, actions))`."""
        rows = self.distribution.read(np.asarray(actions))
        return self._at(x, observations).score(rows, np.broadcast_to(weights, len(rows)))

    def read_parameters(self, x: Any) -> np.ndarray:
        vector = np.asarray(x, dtype=float).ravel()
        if vector.size != self.x0.size:
            raise ValueError(f"this policy has {self.x0.size} parameters; got {vector.size}")
        return vector

    def _at(self, x: Any, observations: Any) -> "Decisions":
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
        return np.exp(np.minimum(self.log_prob(actions) - old_log_prob, 30))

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
    """`pi(a | s) = softmax(x.reshape(actions, states)[:, s])[a]`, for states 0 to `states - 1`."""

    def __init__(self, states: int, actions: Actions) -> None:
        distribution = read_distribution(actions)
        super().__init__(Table(states, distribution.width), distribution)


class MLPPolicy(Policy):
    """A tanh network on `observations` numbers. `seed` draws the hidden layers of `x0`."""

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
    """Logits or means that are affine in `observations` numbers."""

    def __init__(self, observations: int, actions: Actions) -> None:
        super().__init__(observations, actions, hidden=())
