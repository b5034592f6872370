"""Rock-paper-scissors against a computer whose habits can be learned."""

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.trajectory import Trajectory
from asktell.errors import check_choice, check_count
from asktell.policies import SoftmaxTable
from asktell.policies.sources import PolicySource
from asktell.storage import make_generator

MOVES = ("rock", "scissors", "paper")  # each beats the next
PAYOFF = np.array([[0.0, 1, -1], [-1, 0, 1], [1, -1, 0]])  # [agent, computer]
_UNIFORM = np.full((3, 3), 1 / 3)
_MATRICES = {
    "uniform": _UNIFORM,
    "constant": np.array([[1.0, 0, 0]] * 3),
    "cycle": np.roll(np.eye(3), 1, axis=1),
    "biased": np.array([[0.6, 0.2, 0.2]] * 3),
}
OPPONENTS = (*_MATRICES, "counter")
_SUM_TOLERANCE = 0.0101  # wide enough for thirds typed as 0.33


class RockPaperScissors(PolicySource):
    """Games of `rounds` rounds, in which the agent sees the computer's previous move.

    `game(batch)` plays one game for each candidate.

    Args:
        opponent: "uniform", "constant", "cycle", "biased", "counter", or a matrix whose row `i`
            gives the chances of its moves after its move `i`.
        rounds: The rounds of one game.
        seed: Seeds the games of plain arrays; a batch brings its own seeds.

    Attributes:
        policy: A table of nine parameters, for methods that learn from episodes.
        x0: Its first parameters, for the other methods.

    Examples:
        >>> import asktell
        >>> game = RockPaperScissors("cycle", rounds=10)
        >>> opt = asktell.Reinforce(game.policy, budget=500, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, game(batch))
        >>> game.expected_return(opt.result.x) > 9
        True
    """

    def __init__(
        self, opponent: str | ArrayLike = "cycle", rounds: int = 50, *, seed: int | None = None
    ) -> None:
        super().__init__(SoftmaxTable(3, 3), seed)
        self.rounds = check_count("rounds", rounds)
        if isinstance(opponent, str):
            opponent = check_choice("opponent", opponent.strip().lower(), OPPONENTS)
        # Chances of the computer's move: `_opening[c]`, later `_reply[c, a]`, after its own move
        # `c` and the agent's move `a`.
        if isinstance(opponent, str) and opponent == "counter":
            self._opening = _UNIFORM
            self._reply = np.broadcast_to(PAYOFF < 0, (3, 3, 3)).astype(float)
        else:
            matrix = _MATRICES[opponent] if isinstance(opponent, str) else _read_matrix(opponent)
            self._opening, self._reply = matrix, np.broadcast_to(matrix[:, None], (3, 3, 3))

    def probabilities(self, x: ArrayLike) -> np.ndarray:
        """How a policy replies.

        Args:
            x: Its parameters.

        Returns:
            At `[c, a]`, the chance that it plays `a` after the computer played `c`.
        """
        return self.policy.probabilities(x, [0, 1, 2])

    def expected_return(self, x: ArrayLike) -> float:
        """How well a policy plays.

        Args:
            x: Its parameters.

        Returns:
            The exact mean score of a game.
        """
        plays, total = self.probabilities(x), 0.0
        ahead = self._opening / 3  # [c, m]: the computer's previous move and its coming one
        for _ in range(self.rounds):
            joint = np.einsum("cm,ca->ma", ahead, plays)
            total += float((joint * PAYOFF.T).sum())
            ahead = np.einsum("ma,man->mn", joint, self._reply)
        return total

    def _play(self, xs: np.ndarray, seeds: list[int], batch: object) -> list[Trajectory]:
        rngs = [make_generator(seed) for seed in seeds]
        distribution = self.policy.distribution
        noise = np.stack([distribution.noise(distribution.x0, rng, self.rounds) for rng in rngs], 1)
        dice = np.stack([rng.random((self.rounds + 1, 1)) for rng in rngs], axis=1)
        moves = np.empty((self.rounds + 1, len(xs)), dtype=np.intp)
        actions = np.empty_like(moves[1:])
        moves[0] = 3 * dice[-1, :, 0]
        logits_for = self.policy.model.population(xs)
        # The computer's move is the number of these cumulative chances that its die passes.
        limits = self._opening.cumsum(-1)[moves[0], :2]
        later_limits = self._reply.cumsum(-1)[..., :2]
        for now in range(self.rounds):
            actions[now] = distribution.mode(logits_for(moves[now]) + noise[now])
            moves[now + 1] = (dice[now] >= limits).sum(1)
            limits = later_limits[moves[now + 1], actions[now]]
        rewards = PAYOFF[actions, moves[1:]]
        return [Trajectory(*game) for game in zip(moves[:-1].T, actions.T, rewards.T)]


def _read_matrix(opponent: ArrayLike) -> np.ndarray:
    problem = f"opponent must be a 3x3 matrix of probabilities or one of {', '.join(OPPONENTS)}"
    try:
        matrix = np.array(opponent, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{problem}; got {opponent!r}") from error
    if matrix.shape != (3, 3):
        raise ValueError(f"{problem}; got shape {matrix.shape}")
    for number, row in enumerate(matrix):
        if not ((row >= 0).all() and abs(row.sum() - 1) < _SUM_TOLERANCE):
            raise ValueError(
                f"row {number} of the opponent's matrix must be probabilities that sum to 1; "
                f"got {row.tolist()}"
            )
    return matrix / matrix.sum(1, keepdims=True)
