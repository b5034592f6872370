"""Spaces of floats, integers and choices at 100 and 300 evaluations, against Optuna's default
sampler. The figure is the best value found, whose optimum is 0: the median over seeds.

Each seed moves the optimum, so that no method gains by starting in the middle.
"""

import math

import numpy as np
from contest import arguments, print_table

import asktell

BUDGETS = (100, 300)
PEER = "Optuna's default"

# A space maps each name to a list of choices or to (low, high, log); ints make an integer.


def network(rng):
    """Like a validation loss: the best rate depends on the other settings, and a high one fails."""
    optimizers = ["sgd", "momentum", "adam"]
    space = {
        "rate": (1e-6, 1.0, True),
        "decay": (1e-8, 0.1, True),
        "dropout": (0.0, 0.8, False),
        "layers": (1, 10, False),
        "batch": (8, 1024, True),
        "optimizer": optimizers,
        "activation": ["relu", "tanh", "gelu", "sigmoid"],
    }
    rate, decay, dropout = rng.uniform([-4.5, -7, 0.1], [-2, -2, 0.6])
    layers, batch = rng.integers([2, 16], [10, 512])
    shift = dict(zip(optimizers, rng.uniform(-1, 1, 3)))
    cost = dict(zip(optimizers, rng.permutation([0, 0.1, 0.3])))
    cost |= dict(zip(space["activation"], rng.permutation([0, 0.05, 0.2, 0.5])))

    def loss(x):
        larger = math.log10(x["batch"] / batch)
        miss = math.log10(x["rate"]) - rate - shift[x["optimizer"]] - 0.5 * larger
        if miss > 2:
            return 5.0
        regular = (math.log10(x["decay"]) - decay) / 4 + 2 * (x["dropout"] - dropout)
        smooth = 0.4 * miss**2 + regular**2 + (x["dropout"] - dropout) ** 2 + 0.2 * larger**2
        depth = 0.3 * math.log(x["layers"] / layers) ** 2
        return math.log1p(smooth + depth) + cost[x["optimizer"]] + cost[x["activation"]]

    return space, loss


def numeric(rng, floats, integers):
    """A space, and a function that gives a candidate's offset from a random optimum."""
    space = {f"x{i}": (-5.0, 5.0, False) for i in range(floats)}
    space |= {f"n{i}": (-5, 5, False) for i in range(integers)}
    names, optimum = list(space), np.r_[rng.uniform(-4, 4, floats), rng.integers(-4, 5, integers)]
    return space, lambda x: np.array([x[name] for name in names]) - optimum


def valley(rng):
    """A rotated ellipsoid that couples floats with integers."""
    space, offset = numeric(rng, 4, 4)
    axes = np.geomspace(1, 10, 8)[:, None] * np.linalg.qr(rng.standard_normal((8, 8)))[0]
    return space, lambda x: float(np.sum((axes @ offset(x)) ** 2))


def rugged(rng):
    """Ackley's function, moved and raised by two choices."""
    space, offset = numeric(rng, 3, 2)
    space |= {"a": list("pqrs"), "b": list("tuv")}
    cost = dict(zip("pqrstuv", [*rng.permutation(4), *rng.permutation(3)]))

    def ackley(x):
        z = offset(x) + 0.3 * cost[x["a"]]
        bowl = 20 - 20 * math.exp(-0.2 * math.sqrt(np.mean(z**2)))
        ripples = math.e - math.exp(np.mean(np.cos(2 * math.pi * z)))
        return bowl + ripples + 0.5 * (cost[x["a"]] + cost[x["b"]])

    return space, ackley


def switches(rng):
    """Mostly choices, with costs for neighbouring pairs, and few of the numbers matter."""
    space, offset = numeric(rng, 3, 1)
    names = [f"c{i}" for i in range(6)]
    space |= {name: list("abcd") for name in names}
    right = rng.choice(list("abcd"), 6)

    def cost(x):
        wrong = np.array([x[name] for name in names]) != right
        numbers = offset(x) ** 2 @ [0.3, 0.01, 0, 0.1]
        return float(wrong.sum() + 0.5 * (wrong[1:] | wrong[:-1]).sum() + numbers)

    return space, cost


def ours(method, space, f, seed):
    def variable(entry):
        if isinstance(entry, list):
            return asktell.Choice(entry)
        kind = asktell.Int if isinstance(entry[0], int) else asktell.Float
        return kind(*entry[:2], log=entry[2])

    variables = {name: variable(entry) for name, entry in space.items()}
    values = []
    for budget in BUDGETS:
        optimizer = method.create(variables, budget=budget, seed=seed)
        while not optimizer.stop_reason:
            batch = optimizer.ask()
            optimizer.tell(batch, [f(x) for x in batch])
        values.append(f(optimizer.result.x))
    return values


def optuna_default(space, f, seed):
    import optuna

    def suggest(trial, name, entry):
        if isinstance(entry, list):
            return trial.suggest_categorical(name, entry)
        draw = trial.suggest_int if isinstance(entry[0], int) else trial.suggest_float
        return draw(name, *entry[:2], log=entry[2])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=type(optuna.create_study().sampler)(seed=seed))
    study.optimize(lambda t: f({n: suggest(t, n, e) for n, e in space.items()}), max(BUDGETS))
    return [min(trial.value for trial in study.trials[:budget]) for budget in BUDGETS]


def main():
    args = arguments(__doc__, "auto", seeds=5)
    runs = {m.label: lambda *given, m=m: ours(m, *given) for m in args.methods}
    runs |= {} if args.only_ours else {PEER: optuna_default}
    rows = []
    for make in (network, valley, rugged, switches):
        seeds = range(1, args.seeds + 1)
        values = np.array(
            [[run(*make(np.random.default_rng(s)), s) for s in seeds] for run in runs.values()]
        )
        for budget, each in zip(BUDGETS, values.T):
            if args.details:
                rows += [[f"seed {seed}", budget, *row] for seed, row in zip(seeds, each)]
            medians = np.median(each, axis=0)
            rows.append([make.__name__, budget, *medians])
    print_table(["problem", "evaluations", *runs], rows)


if __name__ == "__main__":
    main()
