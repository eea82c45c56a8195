import pickle
from itertools import pairwise

import numpy as np
import pytest
from densities import create_one_parameter_model
from scipy import integrate, special, stats

import gridstan as gs

HISTOGRAM_PRIOR = stats.rv_histogram(([1, 0, 5, 2, 0.1], np.linspace(0, 1, 6)))


def create_mixture_logpdf(means, sds):
    def compute_logpdf(x):
        return special.logsumexp(stats.norm.logpdf(x[..., None], means, sds), -1, b=[0.3, 0.7])

    return compute_logpdf


@pytest.mark.parametrize(
    ("prior", "log_likelihood", "breakpoints"),
    [
        (stats.triang(0.5), lambda x: stats.binom.logpmf(9, 10, x), [0, 0.5, 1]),
        (stats.lognorm(1), lambda x: 10 * np.log(x) - 2 * x, [0, 4, 99]),
        (HISTOGRAM_PRIOR, lambda x: stats.binom.logpmf(3, 10, x), np.linspace(0, 1, 6)),
        (stats.uniform(-5, 8), lambda x: 3 * x, [-5, 3]),
        (stats.weibull_max(2), lambda x: x, [-9, 0]),
        (stats.t(3), lambda x: 0.0, [-np.inf, 0, np.inf]),
        (stats.cauchy(), lambda x: stats.cauchy.logpdf(40 - x), [-np.inf, 0, 20, 40, np.inf]),
        (
            stats.norm(0, 1e4),
            create_mixture_logpdf([-50, 70], [0.01, 0.5]),
            [-51, -50, -49, 60, 80],
        ),
        (stats.norm(0, 1e4), create_mixture_logpdf([0, 20], [30, 0.1]), [-300, 19, 21, 300]),
        (stats.norm(), lambda x: np.where(abs(x - 0.5) < 0.3, -np.inf, 0), [-9, 0.2, 0.8, 9]),
        (stats.norm(0, 100), lambda x: np.where(abs(x - 5) < 0.001, 0, -np.inf), [4.999, 5.001]),
    ],
)
@pytest.mark.slow
def test_posterior_moments_match_scipy_quadrature(prior, log_likelihood, breakpoints):
    def integrate_over_posterior(function):
        def compute_integrand(x):
            return function(x) * prior.pdf(x) * np.exp(log_likelihood(np.array(x)))

        return sum(integrate.quad(compute_integrand, *ends)[0] for ends in pairwise(breakpoints))

    evidence = integrate_over_posterior(lambda x: 1)
    mean = integrate_over_posterior(lambda x: x) / evidence
    sd = np.sqrt(integrate_over_posterior(lambda x: (x - mean) ** 2) / evidence)
    fit = gs.fit_grid(create_one_parameter_model(prior, log_likelihood))
    marginal = pickle.loads(pickle.dumps(fit))["x"]
    assert [marginal.mean(), marginal.std()] == pytest.approx([mean, sd], abs=1e-5 * sd)


def test_two_parameter_pump_model_matches_reference_values(pump_failure_data):
    counts = pump_failure_data.failures.to_numpy()
    exposure = pump_failure_data.thousand_hours.to_numpy()

    def compute_log_likelihood(parameters):
        shape = parameters["shape"][..., None]
        rate = parameters["rate"][..., None]
        terms = special.gammaln(shape + counts) - special.gammaln(shape)
        terms += shape * np.log(rate) - (shape + counts) * np.log(rate + exposure)
        return terms.sum(axis=-1)

    priors = {"shape": stats.expon(), "rate": stats.gamma(0.1)}
    model = gs.custom_model(priors, compute_log_likelihood)
    fit = gs.fit_grid(model)
    expected = [[0.69717, 0.27078], [0.92681, 0.54282]]
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]], expected, atol=2e-5)
    table = fit.table()
    pump_rates = [
        table["posterior"] @ ((table["shape"] + counts[index]) / (table["rate"] + exposure[index]))
        for index in (0, 9)
    ]
    assert pump_rates == pytest.approx([0.0598, 1.9898], abs=1e-4)
    assert gs.compare(fit, gs.fit_grid(model, 201))["agrees"].all()


@pytest.mark.parametrize(
    ("log_likelihood", "message"),
    [
        (np.log, "NaN at x = -"),
        (lambda x: np.where(x > 9, np.nan, 20 * x), "NaN at x = 9"),
        (lambda x: (-(x**2)).sum(), r"returned shape \(\) for points"),
        (lambda x: x[:, None], "returned shape"),
        (lambda x: None, "returned shape"),
        (lambda x: x - [1, 2], "failed on arrays of shape"),
        (lambda x: x - np.inf, "zero or infinite at every point"),
        (lambda x: x > 0, "True or False"),
    ],
)
def test_invalid_log_likelihood_raises(log_likelihood, message):
    with pytest.raises(gs.InputError, match=message):
        gs.fit_grid(create_one_parameter_model(stats.norm(), log_likelihood))
