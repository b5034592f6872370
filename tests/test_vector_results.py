"""Residuals and several objectives on their way from a function to an algorithm and a result."""

import math

import numpy as np
import pytest

import asktell

TIMES = np.linspace(0, 1, 7)
BOX = [(-2, 2)] * 2


class Sampler(asktell.Optimizer):
    """Keeps what it is shown."""

    serves_fronts = True

    def __init__(self, x0=None, **options):
        super().__init__(x0, **options)
        self.seen = []

    def _propose(self):
        return self._mean + self._sigma0 * self._rng.normal(size=(4, self._space.dim))

    def _update(self, generation):
        self.seen.append((generation.losses.copy(), generation.vectors))


def misfit(x):
    return x[0] + x[1] * TIMES - (1 - 0.5 * TIMES)


def distances(x):
    return x @ x, -((x - 1) @ (x - 1))


def test_an_algorithm_gets_softened_residuals_whose_squares_sum_to_the_loss():
    opt = Sampler([3.0, 3.0], residuals=True, loss="cauchy", f_scale=2.0, seed=0)
    batch = opt.ask()
    told = [misfit(x) for x in batch]
    opt.tell(batch[2:], [math.nan, told[3]])
    opt.tell(batch[:2], np.array(told[:2]))
    ((losses, vectors),) = opt.seen
    np.testing.assert_array_equal(losses, (vectors**2).sum(axis=1))
    assert np.isnan(vectors[2]).all()
    assert losses[0] == pytest.approx((4 * np.log1p(told[0] ** 2 / 4)).sum())
    assert opt.result.trials["residual1"][0] == told[0][1]


def test_an_algorithm_gets_objectives_that_are_all_minimized():
    opt = Sampler([0.0], objectives=["cost", "gain"], maximize=[False, True])
    opt.tell(opt.ask(), [(1, 2), {"gain": 4, "cost": 3}, [5, math.nan], math.inf])
    np.testing.assert_array_equal(opt.seen[0][1], [[1, -2], [3, -4], *[[math.nan] * 2] * 2])
    assert list(opt.result.trials) == ["candidate", "cost", "gain", "x0"]
    assert opt.result.trials["gain"][:2].tolist() == [2, 4]
    assert opt.result.failures == 2 and opt.maximize == [False, True]


@pytest.mark.parametrize("method", ["auto", "cmaes", "trust"])
def test_any_method_minimizes_the_sum_of_squares(method):
    result = asktell.minimize(misfit, [0, 0], method=method, residuals=True, budget=400, seed=0)
    assert result.value == pytest.approx((misfit(result.x) ** 2).sum())
    assert result.x == pytest.approx([1, -0.5], abs=1e-3)


def test_the_value_of_several_objectives_is_what_the_function_gives_at_x():
    options = {"objectives": 2, "maximize": [False, True], "budget": 20}
    result = asktell.minimize(distances, bounds=BOX, method=Sampler, **options)
    assert result.value.tolist() == result.values.tolist() == list(distances(result.x))
    assert repr(result).startswith("Result(value=[")
