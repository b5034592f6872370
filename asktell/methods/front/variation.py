"""New points from old ones, without a model."""

import numpy as np
import scipy  # loads its parts when they are first used

from asktell.spaces.space import Space

from .evaluated import Evaluated

_CROSSOVER_INDEX, _MUTATION_INDEX = 15.0, 20.0  # the larger, the nearer a child is to its parent
_SIGMAS_IN_A_RANGE = 5
_SHORTEST_MUTATION = -2.0  # a power of ten, in ranges


class Variation:
    """Each operator returns `count` points, and the row of each one's parent."""

    def __init__(
        self, space: Space, sigma: np.ndarray, known: Evaluated, rng: np.random.Generator
    ) -> None:
        self.space, self.sigma, self.known, self.rng = space, sigma, known, rng
        self._chances = known.chances()

    def front_parents(self, count: int) -> np.ndarray:
        return self.rng.choice(self.known.front, count, p=self._chances)

    def neighbours(self, parents: np.ndarray) -> np.ndarray:
        """For each parent, a point of the front that is next to it on some side."""
        known = self.known
        front, own = known.scaled(known.front), known.scaled(parents)
        sides = self.rng.integers(known.objectives, size=len(parents))
        is_beyond = front.T[sides] < own[np.arange(len(own)), sides, None]
        distances = scipy.spatial.distance.cdist(own, front)
        distances[distances == 0] = np.inf
        is_beyond |= ~is_beyond.any(axis=1, keepdims=True)  # an end has only one side
        return known.front[np.where(is_beyond, distances, np.inf).argmin(axis=1)]

    def _winners(self, count: int) -> np.ndarray:
        """Of tournaments between two members of the population."""
        known = self.known
        first, second = self.rng.choice(known.population, (2, count))
        is_dominated = (known.scaled(second) <= known.scaled(first)).all(axis=1)
        excess = known.violations(first) - known.violations(second)
        return np.where((excess > 0) | ((excess == 0) & is_dominated), second, first)

    def breed(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Simulated binary crossover and polynomial mutation, as in NSGA-II."""
        rng, space, parents = self.rng, self.space, self._winners(count)
        first, second = self.known.points[parents], self.known.points[self._winners(count)]
        draws = rng.random(first.shape)
        spread = np.where(draws < 0.5, 2 * draws, 0.5 / (1 - draws)) ** (1 / (_CROSSOVER_INDEX + 1))
        spread *= rng.choice([-1, 1], first.shape)
        crossed = (first + second + spread * (first - second)) / 2
        children = np.where(rng.random(first.shape) < 0.5, crossed, first)
        if space.one_hot.any():  # a choice is inherited whole
            from_first = rng.random((count, space.size)) < 0.75
            mixed = space.encode(np.where(from_first, space.rows(first), space.rows(second)))
            children = np.where(space.one_hot, mixed, children)
        return self._mutated(children, rng.random(first.shape) < min(1 / space.dim, 0.5)), parents

    def mutate(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Change one coordinate of a point of the front, by any amount."""
        parents = self.front_parents(count)
        moved = np.arange(self.space.dim) == self.rng.integers(self.space.dim, size=(count, 1))
        lengths = _SIGMAS_IN_A_RANGE * 10 ** self.rng.uniform(_SHORTEST_MUTATION, 0, (count, 1))
        lengths *= self.rng.choice([-1, 1], (count, 1))
        return self._moved(self.known.points[parents], moved * lengths), parents

    def _mutated(self, points: np.ndarray, moved: np.ndarray) -> np.ndarray:
        lengths = 1 - self.rng.random(points.shape) ** (1 / (_MUTATION_INDEX + 1))
        signs = self.rng.choice([-1, 1], points.shape)
        return self._moved(points, moved * signs * _SIGMAS_IN_A_RANGE * lengths)

    def _moved(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """`steps` are in first step sizes. A discrete coordinate that moves takes a new value."""
        space, moves = self.space, steps * self.sigma
        if space.discrete is None:
            return points + moves
        whole = np.sign(moves) * np.maximum(np.abs(moves), space.unit(points[0]))
        whole[(points + whole < space.low) | (points + whole > space.high)] *= -1
        options = np.where(moves, 1, points / 2)  # of a choice, the one that is moved wins
        return np.where(space.one_hot, options, points + np.where(space.discrete, whole, moves))

    def blend(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Between a point of the front and its neighbour, or now and then beyond it."""
        parents = self.front_parents(count)
        return self.blends(parents), parents

    def blends(self, parents: np.ndarray) -> np.ndarray:
        count, points = len(parents), self.known.points
        shares = self.rng.uniform(0.3, 0.7, (count, 1))
        shares *= np.where(self.rng.random((count, 1)) < 0.2, -2, 1)
        return points[parents] + shares * (points[self.neighbours(parents)] - points[parents])

    def differ(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Differential evolution: the population's differences have the landscape's shape."""
        parents, points = self.front_parents(count), self.known.points
        first, second = self.rng.choice(self.known.population, (2, count))
        factors = 10 ** self.rng.uniform(-1.3, 0, (count, 1))
        return points[parents] + factors * (points[first] - points[second]), parents

    def perturb(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """A Gaussian step of the parent's own size."""
        parents = self.front_parents(count)
        noise = self.rng.standard_normal((count, self.space.dim)) / self.space.dim**0.5
        steps = self.known.steps[parents, None] * self.sigma * noise
        return self.known.points[parents] + steps, parents
