"""The runs behind the saved files in `fixtures/`, in terms of the documented interface alone.

`python tests/saved_runs.py FOLDER` writes the files with whichever asktell is installed, and
beside them `expected.json`: what each must show to every later release.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import asktell

FIXTURES = Path(__file__).parent / "fixtures"
START = [3.1, -2.2, 1.37]
ROTATION = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3


def ellipsoid(x):
    return float([1, 30, 900] @ (ROTATION @ (np.ravel(x) - 1)) ** 2)


def rastrigin(x):
    return float(np.sum((x - 1) ** 2 + 10 * (1 - np.cos(2 * np.pi * (x - 1)))))


def staircase(x):
    return float(np.sum(np.rint(3 * ROTATION @ (x - 1)) ** 2))


def bowl(x):
    return float(((x - 1) ** 2).sum())


def hill(x):
    return -bowl(x)


def fragile(x):
    if x[0] > 3.5:
        raise ValueError("the mesh folded")
    return bowl(x)


def noisy_bowl(x, seed):
    return bowl(x) + np.random.default_rng([seed, abs(hash(tuple(x)))]).normal()


def tuning_loss(x):
    return (np.log10(x["rate"]) + 4) ** 2 + (x["layers"] - 7) ** 2 + (x["act"] != (1, 2))


def in_ball(x):
    return [x @ x - 1, x[0] - 0.4]


def named_space():
    return {
        "rate": asktell.Float(1e-5, 1e-1, log=True),
        "layers": asktell.Int(1, 8, start=2),
        "act": asktell.Choice(["relu", None, (1, 2), 0.5], start="relu"),
        "shift": asktell.Float(start=2.5),
        "fixed": asktell.Float(2, 2),
    }


class BestOfEight(asktell.Optimizer):
    """The method of the manual's page on adding one."""

    def __init__(self, x0, **options):
        super().__init__(x0, **options)
        self._scale = 1.0

    def _propose(self):
        noise = self._rng.standard_normal((8, self._space.dim))
        return self._mean + self._scale * self._sigma0 * noise

    def _update(self, generation):
        self._mean = generation.points[np.nanargmin(generation.losses)]
        self._scale *= 0.95


class CountingCMAES(asktell.CMAES):
    def __init__(self, x0, label, **options):
        super().__init__(x0, **options)
        self.label, self.updates = label, 0

    def _update(self, generation):
        super()._update(generation)
        self.updates += 1


class Case(NamedTuple):
    """`make()` is run for `generations`, or until its latest note holds `stage`."""

    make: object
    f: object = ellipsoid
    generations: int = 12
    stage: str | None = None
    constraints: object = None
    surplus: int = 0


def method(name, x0=START, **options):
    return lambda: asktell.methods.create(name, x0() if callable(x0) else x0, seed=0, **options)


def tensor_start():
    import torch

    return torch.tensor(START)


def table():
    return asktell.SoftmaxTable(2, 2)


BOX = [(-5, 4), (-2.2, -2.2), (0, None)]
OPTIMIZERS = {
    "bounds-cmaes": Case(method("cmaes", bounds=BOX, popsize=9), generations=40),
    "bounds-fd": Case(method("fd", bounds=BOX, scheme="central"), generations=0),
    "bounds-es": Case(method("es", bounds=BOX), surplus=5),
    "matrix-cem": Case(method("cem", np.reshape(START, (3, 1)), elite_fraction=0.3)),
    "named-cmaes": Case(method("cmaes", named_space), tuning_loss),
    "named-fd": Case(method("fd", named_space), tuning_loss, 0),
    "named-grid": Case(method("grid", named_space, levels=4), tuning_loss, 2),
    "named-auto": Case(method("auto", named_space, budget=300), tuning_loss, 20),
    "constraints-cmaes": Case(method("cmaes"), bowl, 25, constraints=in_ball),
    "constraints-auto": Case(method("auto", budget=2000), bowl, 4, constraints=in_ball),
    "constraints-model": Case(method("model"), bowl, 12, constraints=in_ball),
    "asynchronous-cmaes": Case(method("cmaes", asynchronous=True), surplus=4),
    "asynchronous-cem": Case(method("cem", asynchronous=True), surplus=4),
    "auto-descent": Case(method("auto", budget=2000), generations=8),
    "auto-probe": Case(method("auto", budget=2000), bowl, 3),
    "auto-coordinate": Case(method("auto", bounds=(-5, 5), budget=2000), rastrigin, 3, "coord"),
    "auto-global": Case(method("auto", bounds=(-5, 5), budget=3000), staircase, 30, "CMA-ES"),
    "auto-model": Case(method("auto", bounds=(-5, 5), budget=300), staircase, 6, "Gaussian"),
    "auto-noise": Case(method("auto", budget=3000), noisy_bowl, 20, "noisy"),
    "noisy-finished": Case(method("cmaes", noisy=True, budget=400), noisy_bowl, 10**6),
    "restarts": Case(method("cmaes", restarts="ipop"), bowl, 5, "restart"),
    "maximize": Case(method("cmaes", maximize=True, target=-1e-3, patience=900), hill, 5),
    "guesses": Case(method("cem", guesses=[[1, 1, 2]], warm_start=[([1, 1, 1], 0)]), bowl, 0),
    "momentum": Case(method("fd", step=asktell.Momentum(1e-4, decay=0.5)), generations=5),
    "float32": Case(method("es", np.float32(START), step="adam"), bowl),
    "tensor": Case(method("es", tensor_start), bowl),
    "subclass": Case(lambda: BestOfEight(START, seed=0, bounds=(-5, 5)), bowl),
    "subclass-of-cmaes": Case(lambda: CountingCMAES(START, "mine", seed=0, popsize=10)),
    "reinforce": Case(method("reinforce", table, episodes=4, baseline="value", gamma=0.9), None),
    "ppo": Case(method("ppo", lambda: asktell.MLPPolicy(1, 2, hidden=4), episodes=4), None, 3),
}


def tell(opt, batch, case):
    if batch.sample_actions:
        moves = [np.random.default_rng(seed).integers(2, size=(2, 3)) for seed in batch.seeds]
        results = [asktell.Trajectory(seen, taken, seen == taken) for seen, taken in moves]
    elif case.f is noisy_bowl:
        results = [noisy_bowl(x, number) for x, number in zip(batch, batch.ids)]
    else:
        results = [case.f(x) for x in batch]
    opt.tell(batch, results, case.constraints and [case.constraints(x) for x in batch])


def run(case):
    """The case's optimizer, in mid-generation unless it has stopped."""
    opt = case.make()
    while case.stage and case.stage not in "".join(opt.result.notes[-1:]):
        tell(opt, opt.ask(), case)
    for _ in range(case.generations):
        if opt.stop_reason:
            return opt
        tell(opt, opt.ask(), case)
    batch = opt.ask()
    tell(opt, batch[1:2], case)
    opt.ask(case.surplus)
    return opt


def plain(thing):
    """`thing` as JSON gives it back."""
    return json.loads(json.dumps(thing, default=lambda item: item.tolist()))


def same(found, expected):
    """Equal up to rounding, which may differ between platforms."""
    if isinstance(expected, dict):
        return all(name in found and same(found[name], expected[name]) for name in expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(same, found, expected))
    if isinstance(expected, float):
        return found is not None and np.isclose(found, expected, 1e-6, 1e-12, equal_nan=True)
    return found == expected


def shown(opt):
    """All that a user can see of an optimizer."""
    result, pending = opt.result, opt.pending
    fields = "x value standard_error feasible evaluations failures stop_reason notes history names"
    attributes = "x budget maximize noisy sigma popsize gamma episodes label updates _scale"
    return plain(
        {
            "class": type(opt).__name__,
            "result": {name: getattr(result, name) for name in fields.split()},
            "pending": {"ids": pending.ids, "seeds": pending.seeds, "x": list(pending)},
            **{name: getattr(opt, name) for name in attributes.split() if hasattr(opt, name)},
        }
    )


class Killed:
    """`f`, whose process dies without cleaning up in its call number `fatal`."""

    def __init__(self, f, fatal=None):
        self.f, self.fatal, self.calls = f, fatal, 0

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.fatal:
            os._exit(0)
        return self.f(x)


# The function, the call that is fatal, and the rest of the call.
CHECKPOINTS = {
    "killed": (ellipsoid, 58, {"x0": START, "method": "cmaes", "budget": 900}),
    "finished": (ellipsoid, None, {"x0": START, "budget": 80}),
    "named": (tuning_loss, 25, {"x0": named_space, "budget": 60}),
    "constraints": (bowl, 12, {"x0": START, "budget": 200, "constraints": in_ball}),
    "failures": (fragile, 70, {"x0": START, "method": "cem", "budget": 600, "on_error": "fail"}),
    "asynchronous": (bowl, 40, {"x0": START, "method": "es", "budget": 600, "asynchronous": True}),
}


def minimize(name, path, killed=False, **changes):
    """The result of the call that makes the checkpoint `name`, and its calls of the function."""
    f, fatal, options = CHECKPOINTS[name]
    options = options | changes | {"seed": 0, "checkpoint": path}
    x0, f = options.pop("x0"), Killed(f, fatal if killed else None)
    return asktell.minimize(f, x0() if callable(x0) else x0, **options), f.calls


def every_space():
    """An environment with each kind of observation that can be flattened."""
    import gymnasium
    from gymnasium import spaces

    class EverySpace(gymnasium.Env):
        action_space = spaces.MultiDiscrete([2, 3], start=[1, -1])
        observation_space = spaces.Dict(
            where=spaces.Box(5, 9, (2, 2)),
            parts=spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiBinary(2)]),
            dials=spaces.MultiDiscrete([2, 2]),
            word=spaces.Text(3, charset="a"),
            either=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
        )

        def reset(self, *, seed=None, options=None):
            self.observation_space.seed(seed)
            return self.observation_space.sample(), {}

        def step(self, action):
            return self.observation_space.sample(), float(action[0] == 2), False, False, {}

    return EverySpace()


TRAINING = {
    "cartpole": {"env": "CartPole-v1", "target": 1000},
    "pendulum": {"env": "Pendulum-v1", "method": "npg", "hidden": 4},
    "lake": {"env": "FrozenLake-v1", "method": "reinforce"},
    "every-space": {"env": every_space, "method": "cem", "max_steps": 5},
}
TRAINING_STEPS = 6000


def train(name, path, **changes):
    options = TRAINING[name] | {"steps": TRAINING_STEPS, "seed": 0, "checkpoint": path} | changes
    return asktell.train(options.pop("env"), **options)


def actions(agent, name):
    """What the agent does in a few episodes of the environment that it was trained on."""
    import gymnasium

    source, taken = TRAINING[name]["env"], []
    env = source() if callable(source) else gymnasium.make(source)
    for seed in range(4):
        observation, _ = env.reset(seed=seed)
        for _ in range(6):
            taken.append(agent.act(observation))
            observation, *_ = env.step(taken[-1])
    return plain(taken)


def history(path):
    return plain(asktell.read_history(path))


def write(folder):
    expected = {}
    for name, case in OPTIMIZERS.items():
        opt = run(case)
        opt.save(folder / f"{name}.zip")
        expected[f"{name}.zip"] = shown(opt)
    for name in CHECKPOINTS:
        path = folder / f"{name}.db"
        process = multiprocessing.Process(target=minimize, args=(name, path, True))
        process.start()
        process.join()
        # Read from a copy: reading would tidy up what the killed run left.
        for file in folder.glob(f"{name}.db*"):
            file.with_name(f"copy-{file.name}").write_bytes(file.read_bytes())
        expected[path.name] = history(folder / f"copy-{name}.db")
    for name in TRAINING:
        result = train(name, folder / f"{name}.db")
        result.agent.save(folder / f"{name}.agent")
        expected[f"{name}.agent"] = actions(result.agent, name)
        expected[f"{name}.db"] = history(folder / f"{name}.db")
    for pattern in "copy-*", "*-lock", "*-shm":
        for file in folder.glob(pattern):
            file.unlink()
    lines = [f"{json.dumps(name)}: {json.dumps(content)}" for name, content in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    write(Path(sys.argv[1]))
