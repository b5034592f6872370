import numpy as np
import pytest
from asktell.adapters.scipy import scipy_method
from scipy import optimize

CMAES = scipy_method("cmaes", seed=0)


def shifted(x, centre=1.0):
    return float(np.sum((x - centre) ** 2))


def test_default_method_gives_an_optimize_result():
    result = optimize.minimize(optimize.rosen, [-1.2, 1], method=scipy_method(seed=0))
    assert isinstance(result, optimize.OptimizeResult) and result.success and result.status == 0
    assert result.x == pytest.approx([1, 1], abs=1e-3) and result.fun == optimize.rosen(result.x)
    assert result.nfev >= result.nit > 0 and result.message


@pytest.mark.parametrize("bounds", [[(None, 2), (0, 9)], optimize.Bounds([-9, 0], [2, 9])])
def test_args_and_bounds(bounds):
    result = optimize.minimize(shifted, [0, 1], args=(3,), bounds=bounds, method=CMAES)
    assert result.x == pytest.approx([2, 3], abs=1e-4)


@pytest.mark.parametrize(
    "constraints",
    [
        {"type": "ineq", "fun": lambda x, most: most - x.sum(), "args": (1,)},
        [{"type": "eq", "fun": lambda x: x.sum() - 1}],
        optimize.LinearConstraint([[1, 1]], ub=1),
        [optimize.NonlinearConstraint(np.sum, -np.inf, 1)],
    ],
)
def test_constraints(constraints):
    result = optimize.minimize(shifted, [0, 0], constraints=constraints, method=CMAES)
    assert result.success and result.x == pytest.approx([0.5, 0.5], abs=1e-2)


def test_no_success_without_a_feasible_or_a_finite_result():
    never = {"type": "ineq", "fun": lambda x: -1.0}
    small = {"method": CMAES, "options": {"maxfev": 60}}
    assert not optimize.minimize(shifted, [0, 0], constraints=never, **small).success
    assert not optimize.minimize(lambda x: np.nan, [0, 0], **small).success


def test_both_forms_of_callback():
    points = []
    result = optimize.minimize(
        shifted, [0, 0], method=CMAES, callback=lambda xk: points.append(xk), options={"maxiter": 4}
    )
    assert len(points) == result.nit == 4 and (points[-1] == result.x).all()

    def stop(intermediate_result):
        if intermediate_result.fun < 0.01:
            raise StopIteration

    result = optimize.minimize(shifted, [0, 0], method=CMAES, callback=stop)
    assert 1e-8 < result.fun < 0.01 and result.status == 99 and not result.success


def test_options_tol_and_a_function_that_also_returns_its_gradient():
    def run(**given):
        return optimize.minimize(lambda x: (shifted(x), x), [0, 0], jac=True, method=CMAES, **given)

    assert run(options={"maxfev": 50}).nfev == 50
    assert run(options={"maxiter": 3, "popsize": 10}).nfev == 30
    assert run(tol=1e-2).nfev < run().nfev
    with pytest.raises(TypeError, match="popsize"):
        run(options={"popsze": 10})


@pytest.mark.parametrize("method", ["auto", "cmaes", "fd"])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda x: np.inf, {"maxfev": 60}),
        (lambda x: -np.inf, {"maxfev": 60}),
        (lambda x: x[0], {}),
        (shifted, {"maxiter": 1}),
        (shifted, {"maxfev": 5}),
        (lambda x: -np.log1p(x @ x), {"maxfev": 100}),
    ],
    ids=["infinite", "minus infinity", "diverges", "maxiter", "maxfev", "diverges slowly"],
)
def test_no_success_without_a_minimum(method, function, options):
    method = scipy_method(method, seed=0)
    result = optimize.minimize(function, [0, 0], method=method, options=options)
    assert result.success is False and result.status > 0


def test_limits_and_bounds_as_scipy_takes_them():
    for bounds in (zip([0, 0], [0.5, 0.5]), [(0, 0.5)], optimize.Bounds(0, 0.5)):
        options = {"maxiter": np.inf, "maxfev": np.inf}
        result = optimize.minimize(shifted, [9, 0], bounds=bounds, method=CMAES, options=options)
        assert result.success and result.x == pytest.approx([0.5, 0.5], abs=1e-4)
    with pytest.raises(TypeError, match="give bounds to scipy"):
        scipy_method(bounds=(0, 1))


def test_basinhopping_jumps_out_of_the_bounds():
    local = {"method": scipy_method("fd"), "bounds": [(0, 0.5)] * 2}
    result = optimize.basinhopping(shifted, [0, 0], 3, stepsize=5, minimizer_kwargs=local, seed=0)
    assert result.success and result.x == pytest.approx([0.5, 0.5])


def test_a_callback_whose_annotation_only_a_type_checker_can_read():
    def stop(intermediate_result: OnlyForTypeCheckers):  # noqa: F821
        raise StopIteration

    assert optimize.minimize(shifted, [0, 0], method=CMAES, callback=stop).status == 99


def test_keep_feasible_is_refused():
    constraint = optimize.NonlinearConstraint(sum, -np.inf, 1, keep_feasible=True)
    with pytest.raises(ValueError, match="keep_feasible"):
        optimize.minimize(shifted, [0, 0], constraints=constraint, method=CMAES)
