import numpy as np
import pytest
from densities import REAL_LINE, compute_normal_logpdf, create_density, create_one_parameter_model
from helpers import assert_fit_warns, join_problems
from scipy import stats

import gridstan as gs
from gridstan.distributions.transforms import Support
from gridstan.grid.adaptive import compute_adaptive_grid
from gridstan.models.log_density import LogDensitySpec


@pytest.mark.parametrize(
    "exact", [stats.norm(3e3, 0.01), stats.gamma(0.3), stats.beta(2, 7), stats.laplace(1)]
)
def test_moments_quantiles_and_log_total_are_accurate(exact):
    density = create_density(lambda x: exact.logpdf(x) + 7, Support(*exact.support()))
    result = compute_adaptive_grid(density)
    marginal = result.marginals["x"]
    levels = [0.001, 0.3, 0.999]
    actual = [marginal.mean(), marginal.std(), *marginal.ppf(levels)]
    expected = [exact.mean(), exact.std(), *exact.ppf(levels)]
    assert actual == pytest.approx(expected, abs=1e-6 * exact.std(), rel=0)
    assert result.log_total == pytest.approx(7, abs=1e-8)
    assert not result.problems


def test_shear_preserves_log_total():
    def log_density(point):
        a = point["a"].value
        return compute_normal_logpdf(a, 5) + compute_normal_logpdf(point["b"].value, 3 * a, 0.01)

    result = compute_adaptive_grid(LogDensitySpec({"a": REAL_LINE, "b": REAL_LINE}, log_density))
    assert result.log_total == pytest.approx(0, abs=1e-6)
    assert result.marginals["b"].std() == pytest.approx(np.hypot(3, 0.01), rel=1e-5)


def test_mass_outside_support_is_reported():
    regions = [("x", create_density(compute_normal_logpdf, Support(upper=-1)))]
    density = create_density(
        compute_normal_logpdf, Support(-1), find_outside_regions=lambda medians: regions
    )
    assert "0.16 of the mass" in compute_adaptive_grid(density).problems[0]


@pytest.mark.parametrize(
    ("prior", "log_likelihood", "message"),
    [
        (
            stats.uniform(),
            lambda x: -np.log(x),
            "improper: its integral diverges as x approaches 0",
        ),
        (stats.norm(), lambda x: x**2, "improper"),
        (stats.norm(), lambda x: -np.log(abs(x - 0.3)), "improper"),
        (stats.expon(), lambda x: x, "improper"),
        (stats.cauchy(), lambda x: 0.0, "too heavy"),
        (stats.beta(2, 0.05), lambda x: 0.0, "closer to 1"),
        (stats.gamma(0.001), lambda x: 0.0, "closer to 0"),
        (stats.norm(0, 50), lambda x: 300 * np.cos(20 * x), "separate modes"),
    ],
)
@pytest.mark.slow
def test_intractable_posterior_fails_diagnostics(prior, log_likelihood, message):
    fit = assert_fit_warns(gs.fit_grid, create_one_parameter_model(prior, log_likelihood))
    assert message in join_problems(fit)
    assert "Do not trust" in repr(fit)


@pytest.mark.parametrize(("ndim", "rho"), [(2, 0), (2, 0.9), (2, 0.999999), (3, 0.999)])
def test_correlated_parameters_match_closed_form(ndim, rho):
    sds = np.array([1, 100, 0.01])[:ndim]
    center = np.array([5, -3000, 1])[:ndim]
    precision = np.linalg.inv(((1 - rho) * np.eye(ndim) + rho) * np.outer(sds, sds))

    def log_likelihood(parameters):
        x = np.column_stack(list(parameters.values())) - center
        return -((x @ precision) * x).sum(axis=1) / 2

    priors = dict.fromkeys("abc"[:ndim], stats.norm(0, 1e4))
    fit = gs.fit_grid(gs.custom_model(priors, log_likelihood))
    covariance = np.linalg.inv(precision + np.eye(ndim) / 1e8)
    exact = stats.norm(covariance @ precision @ center, np.sqrt(np.diag(covariance)))
    expected = np.transpose([exact.mean(), exact.std(), *exact.interval(0.95)])
    error = (fit.summary()[["mean", "sd", "lower", "upper"]] - expected) / exact.std()[:, None]
    assert error.abs().max(axis=None) < 1e-4
    sample = fit.sample(20_000)
    assert sample.corr().iloc[0, 1] == pytest.approx(rho, abs=0.03 * (1 - rho**2))
    np.testing.assert_allclose(sample.std(), exact.std(), rtol=0.02)


def test_nonlinear_dependence_has_accurate_moments():
    def log_likelihood(parameters):
        return stats.norm.logpdf(parameters["b"], parameters["a"] ** 2, 0.3)

    priors = {"a": stats.norm(), "b": stats.norm(0, 1e5)}
    fit = gs.fit_grid(gs.custom_model(priors, log_likelihood))
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]], [[0, 1], [1, 2.09**0.5]], atol=1e-5)


@pytest.mark.parametrize("prior", [stats.uniform(0, 100), stats.expon(scale=50)])
def test_mode_at_discontinuity_is_not_moved_to_prior_bound(prior):
    model = create_one_parameter_model(prior, lambda x: stats.uniform.logpdf(6, 0, x))
    assert gs.fit_grid(model)["x"].mode() == pytest.approx(6)
