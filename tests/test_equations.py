"""Single steps of Adam and CMA-ES against their papers' equations, written out plainly."""

import numpy as np
import pytest

import asktell
from asktell.methods.cma.distribution import SearchDistribution
from asktell.methods.cma.surrogate import QuadraticModel
from asktell.methods.posterior import Posterior


def test_adam_follows_algorithm_1_of_kingma_and_ba():
    rate, beta1, beta2, epsilon = 0.1, 0.8, 0.9, 1e-3
    rule, first, second = asktell.Adam(rate, beta1, beta2, epsilon), 0, 0
    for time, gradient in enumerate(np.random.default_rng(0).normal(size=(5, 3)), 1):
        first = beta1 * first + (1 - beta1) * gradient
        second = beta2 * second + (1 - beta2) * gradient**2
        corrected = first / (1 - beta1**time), second / (1 - beta2**time)
        expected = rate * corrected[0] / (np.sqrt(corrected[1]) + epsilon)
        np.testing.assert_allclose(rule(gradient), expected, rtol=1e-12)


def first_cma_update(points, losses, mean, sigma):
    """The mean, the covariance and h_sigma after one generation. Numbers follow the tutorial."""
    count, n = points.shape
    y = ((points - mean) / sigma)[np.argsort(losses)]
    raw = np.log((count + 1) / 2) - np.log(np.arange(1, count + 1))  # (49)
    positive, negative = raw[raw > 0], raw[raw < 0]
    mueff = positive.sum() ** 2 / (positive**2).sum()
    mueff_negative = negative.sum() ** 2 / (negative**2).sum()
    c_1 = 2 / ((n + 1.3) ** 2 + mueff)  # (57)
    c_mu = min(1 - c_1, 2 * (0.25 + mueff + 1 / mueff - 2) / ((n + 2) ** 2 + mueff))  # (58)
    alpha = min(1 + c_1 / c_mu, 1 + 2 * mueff_negative / (mueff + 2), (1 - c_1 - c_mu) / (n * c_mu))
    weights = np.where(raw > 0, raw / positive.sum(), alpha * raw / -negative.sum())  # (53)
    c_sigma = (mueff + 2) / (n + mueff + 3)  # pycma's; the tutorial has 5 for 3
    d_sigma = 1 + 2 * max(0, np.sqrt((mueff - 1) / (n + 1)) - 1) + c_sigma  # (55)
    c_c = (4 + mueff / n) / (n + 4 + 2 * mueff / n)  # (56)
    expected_length = np.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))

    y_w = np.maximum(weights, 0) @ y  # (41)
    length = np.linalg.norm(np.sqrt(c_sigma * (2 - c_sigma) * mueff) * y_w)  # (43)
    new_sigma = sigma * np.exp(c_sigma / d_sigma * (length / expected_length - 1))  # (44)
    h_sigma = length / np.sqrt(1 - (1 - c_sigma) ** 2) < (1.4 + 2 / (n + 1)) * expected_length
    p_c = h_sigma * np.sqrt(c_c * (2 - c_c) * mueff) * y_w  # (45)
    active = np.where(weights >= 0, weights, weights * n / (y**2).sum(axis=1))  # (46)
    matrix = (1 - c_1 - c_mu * weights.sum()) * np.eye(n)  # (47), without its tiny delta(h_sigma)
    matrix += c_1 * np.outer(p_c, p_c) + c_mu * (y.T * active) @ y
    return mean + sigma * y_w, new_sigma**2 * matrix, h_sigma


@pytest.mark.parametrize(("slope", "h_sigma"), [(0, True), (100, False)])
def test_cmaes_follows_hansens_tutorial(slope, h_sigma):
    """With so large a population the matrix is renewed in every generation."""
    mean, sigma = np.array([1.0, -2.0, 0.5]), 0.3
    opt = asktell.CMAES(mean, sigma, popsize=60, seed=0)
    points = (batch := opt.ask()).stacked()
    losses = (points - mean) ** 2 @ [1, 5, 25] + slope * points @ [1, 1, 0]
    opt.tell(batch, losses)
    new_mean, covariance, stalls_not = first_cma_update(points, losses, mean, sigma)
    assert stalls_not == h_sigma
    np.testing.assert_allclose(opt.x, new_mean, rtol=1e-12)
    np.testing.assert_allclose(opt.sigma**2, covariance.diagonal(), rtol=1e-12)
    shape = opt.to_record()["summary"]["shape"]
    np.testing.assert_allclose(shape / shape[0, 0], covariance / covariance[0, 0], rtol=1e-10)


def test_ars_takes_the_step_that_the_manual_gives():
    sigma, rate, top = 0.3, 0.1, 2
    options = {"popsize": 8, "shaping": "ars", "top": top, "step": rate, "maximize": True}
    opt = asktell.GaussianES(np.zeros(3), sigma, seed=0, **options)
    points = (batch := opt.ask()).stacked()
    returns = (points @ [1, -2, 3] - (points**2).sum(axis=1)).reshape(-1, 2)
    opt.tell(batch, returns.ravel())
    best = np.argsort(-returns.max(axis=1))[:top]
    pull = (returns[best, 0] - returns[best, 1]) @ points[::2][best] / sigma
    papers_step = rate / (top * returns[best].std()) * pull
    np.testing.assert_allclose(opt.x, papers_step / (2 * sigma))


def test_a_wary_surrogate_does_not_agree_with_pure_noise():
    """With 21 terms for 24 points, a fit passes near every one of them."""
    rng = np.random.default_rng(0)
    state = SearchDistribution(np.zeros(5), np.ones(5), 8, "full", False)
    agreements = {False: [], True: []}
    for _ in range(20):
        points, losses = rng.normal(size=(24, 5)), rng.normal(size=24)
        for wary, found in agreements.items():
            model = QuadraticModel(5, 8, wary)
            model.add(points, losses)
            found.append(np.corrcoef(model.fit(state, points[:0], 24), model.losses)[0, 1])
    assert np.mean(agreements[False]) > 0.6 and abs(np.mean(agreements[True])) < 0.25


def test_a_posterior_agrees_with_dense_algebra():
    rng = np.random.default_rng(0)
    root, values = rng.normal(size=(6, 9)) * np.geomspace(1, 100, 6)[:, None], rng.normal(size=6)
    covariance = root @ root.T
    posterior, weights = Posterior(covariance), np.linalg.solve(covariance, values)
    np.testing.assert_allclose(posterior.weights(values), weights)
    wanted = -(np.linalg.slogdet(covariance)[1] + values @ weights) / 2
    assert posterior.log_likelihood(values) == pytest.approx(wanted)
    from_the_rest = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], values[1:])
    assert posterior.misses(weights)[0] == pytest.approx(values[0] - from_the_rest)
