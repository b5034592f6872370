"""Workers draw noise of their own from the function's generators, and agree on its fixed data."""

import copy
import functools
import multiprocessing
import os
import random
import subprocess
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from asktell import minimize, read_history

RNG = np.random.default_rng(0)
BUDGET = 12


@pytest.fixture
def values(tmp_path):
    """What `f` returns in a run, without the failures."""

    def run(f, **options):
        options = {"method": "cmaes", "noisy": True, "budget": BUDGET, "seed": 0, **options}
        minimize(f, [0, 0], checkpoint=tmp_path / "run.db", **options)
        return [value for value in read_history(tmp_path / "run.db")["value"] if value is not None]

    return run


class Simulator:
    def __init__(self, generator):
        self.generator, self.calls = generator, 0

    def noise(self):
        return self.generator.random()

    def __call__(self, x):
        self.calls += 1
        return self.noise()


def through_a_helper(x):
    return module_level(x)


def module_level(x):
    return RNG.normal()


def captured(generator):
    draw = generator.random
    return lambda x: draw()


def legacy_with_a_spare_normal():
    state = np.random.RandomState(0)
    state.normal()
    return lambda x: state.normal()


def from_torch():
    torch = pytest.importorskip("torch")
    generator = torch.Generator().manual_seed(0)
    return lambda x: torch.rand(1, generator=generator)


NOISY = {
    "global": lambda: through_a_helper,
    "closure": lambda: captured(np.random.default_rng(0)),
    "Random": lambda: captured(random.Random(0)),
    "RandomState": legacy_with_a_spare_normal,
    "attribute": lambda: Simulator(np.random.Generator(np.random.Philox(0))),
    "partial": lambda: functools.partial(lambda x, rng: rng.random(), rng=random.Random(0)),
    "children": lambda: lambda x: RNG.spawn(1)[0].random(),
    "torch": from_torch,
}


@pytest.mark.parametrize("kind", NOISY)
def test_no_two_workers_draw_the_same(values, kind):
    before = RNG.bit_generator.state
    assert len(set(values(NOISY[kind](), workers=3))) == BUDGET
    assert RNG.bit_generator.state == before


@pytest.mark.parametrize("f", [module_level, lambda x: np.random.random()])  # noqa: NPY002
def test_the_workers_of_an_executor_do_not_either(values, f):
    with ProcessPoolExecutor(3) as executor:
        assert len(set(values(f, executor=executor))) == BUDGET


def test_a_replaced_worker_does_not_start_the_stream_again(values):
    calls = iter(range(1, BUDGET))
    drawn = values(lambda x: os._exit(1) if next(calls) % 3 == 0 else RNG.normal(), timeout=60)
    assert len(set(drawn)) == len(drawn) == 8


@pytest.fixture
def forking():
    """A local function's cache cannot be pickled, so only a forked worker can have one."""
    usual = multiprocessing.get_start_method()
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(usual, force=True)


def memoized(rng):
    data = functools.cache(lambda: rng.random())
    return lambda x: data()


def made_on_first_use(rng):
    data = None

    def f(x):
        nonlocal data
        if data is None:
            data = rng.random()
        return data

    return f


@pytest.mark.parametrize(
    "make",
    [
        memoized,
        made_on_first_use,
        lambda rng: lambda x: copy.deepcopy(rng).random(),
        lambda rng: lambda x: np.random.default_rng(5).random(),
    ],
)
def test_fixed_data_are_the_same_in_every_worker(values, make, forking):
    expected = make(np.random.default_rng(5))(None)
    assert set(values(make(np.random.default_rng(5)), workers=3)) == {expected}


def test_one_generator_may_make_the_data_and_then_the_noise(values, forking):
    rng = np.random.default_rng(5)
    data = functools.cache(lambda: rng.integers(10**6))
    drawn = values(lambda x: data() + rng.random(), workers=3)
    assert {int(value) for value in drawn} == {data()}
    assert len(set(drawn)) >= BUDGET - 2  # each worker's first evaluation has the same noise


def test_workers_that_import_the_generator(tmp_path):
    (tmp_path / "model.py").write_text(
        textwrap.dedent("""
        import numpy as np
        rng = np.random.default_rng(0)
        OFFSET = rng.integers(10**6)
        def simulate(x):
            return OFFSET + rng.random()
        """)
    )
    (tmp_path / "script.py").write_text(
        textwrap.dedent("""
        import multiprocessing, asktell, model
        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            options = dict(method="cmaes", noisy=True, budget=12, workers=2, checkpoint="run.db")
            asktell.minimize(lambda x: model.simulate(x) - model.OFFSET, [0, 0], **options)
        """)
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=120)
    drawn = read_history(tmp_path / "run.db")["value"]
    assert len(set(drawn)) == 12 and all(0 <= value < 1 for value in drawn)


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_a_generator_behind_a_lazy_import(tmp_path, start_method):
    (tmp_path / "model.py").write_text("import random; rng = random.Random(0)")
    (tmp_path / "script.py").write_text(
        textwrap.dedent(f"""
        import multiprocessing, asktell, model
        lazy import fractions
        lazy from model import rng
        if __name__ == "__main__":
            multiprocessing.set_start_method("{start_method}")
            options = dict(method="cmaes", noisy=True, budget=12, workers=2, checkpoint="run.db")
            asktell.minimize(lambda x: float(fractions.Fraction(rng.random())), [0, 0], **options)
        """)
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=120)
    assert len(set(read_history(tmp_path / "run.db")["value"])) == 12
