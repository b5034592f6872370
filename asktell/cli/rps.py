"""Learn to beat a computer at rock-paper-scissors."""

import argparse
from fractions import Fraction

lazy from tqdm import tqdm

from asktell.methods import METHODS
lazy from asktell.adapters.rps import MOVES, RockPaperScissors
lazy from asktell.methods.policy.for_policies import create_for_policy, optimizer_class
lazy from asktell.methods.replay.off_policy import OffPolicyLearner

from .common import Outcome, add_method_options, count, words

_GAMES, _GAMES_WITH_REPLAY = 3000, 200  # replay gets more from a game, and takes longer over it
_MARKOV = "0.1,0.7,0.2; 0.6,0.2,0.2; 0.1,0.2,0.7"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--opponent",
        nargs="+",
        default=[_MARKOV],
        help="uniform, constant, cycle, biased, counter, or nine probabilities: of rock, scissors "
        f"and paper after each of its own moves in that order (default: {_MARKOV})",
    )
    add("--method", default="reinforce", help=f"one of {', '.join(METHODS)}, ars")
    add("--rounds", type=count, default=50, help="of one game (default: 50)")
    add("--budget", "--games", type=count, help="games to play (default: 3000; for q and sac 200)")
    add("--seed", type=int, help="makes the run repeatable")
    add_method_options(parser)


def run(args: argparse.Namespace) -> Outcome:
    game = RockPaperScissors(_read_opponent(" ".join(args.opponent)), args.rounds)
    replays = issubclass(optimizer_class(args.method), OffPolicyLearner)
    budget = args.budget or (_GAMES_WITH_REPLAY if replays else _GAMES)
    options = {"budget": budget, "seed": args.seed} | dict(args.option)
    opt = create_for_policy(args.method, game.policy, **options)
    with tqdm(total=budget, unit=" games", leave=False, disable=not args.progress) as bar:
        while not opt.stop_reason:
            batch = opt.ask()
            opt.tell(batch, game(batch))
            bar.update(len(batch))

    result = opt.result
    chances, score = game.probabilities(result.x), game.expected_return(result.x) / game.rounds
    lines = [f"{'computer played':<17}" + "".join(f"{move:>10}" for move in MOVES)]
    lines += [
        f"{move:<17}" + "".join(f"{chance:>10.3f}" for chance in row)
        for move, row in zip(MOVES, chances)
    ]
    lines.append(f"expected score {score:+.3f} a round, after {result.evaluations:,} games")
    data = {"moves": MOVES, "probabilities": chances, "score_per_round": score, "x": result.x}
    data |= {"method": args.method, "games": result.evaluations}
    return Outcome("\n".join([f"{'':<17}{'chance of the reply':>30}", *lines]), data)


def _read_opponent(text: str) -> str | list[list[float]]:
    parts = words(text)
    if len(parts) == 1 and parts[0].isalpha():
        return parts[0]
    problem = f"--opponent takes a name or nine probabilities; got {text!r}"
    if len(parts) != 9:
        raise ValueError(problem)
    try:
        chances = [float(Fraction(part) if "/" in part else part) for part in parts]
    except ValueError, ZeroDivisionError:
        raise ValueError(problem) from None
    return [chances[:3], chances[3:6], chances[6:]]
