import numpy as np
import pytest
from densities import create_one_parameter_model
from helpers import assert_fit_warns, join_problems
from scipy import stats

import gridstan as gs
from gridstan.diagnosis import ProblemCode


@pytest.mark.parametrize(
    ("prior", "likelihood"),
    [
        (stats.beta(2, 2), lambda x: stats.binom.pmf(9, 10, x)),
        (stats.beta(2, 2), lambda x: x**9 * (1 - x)),
        (stats.uniform(0.4, 0.2), lambda x: stats.binom.pmf(5, 10, x)),
        (stats.norm(0, 0.1), lambda x: stats.norm.pdf(0.1, x, 0.05)),
        (stats.expon(), lambda x: stats.norm.pdf(0.1, 0, x)),
        (stats.gamma(3), lambda x: stats.poisson.pmf([2, 8], x[:, None]).prod(axis=1)),
        (stats.norm(), lambda x: np.where(x > 0, 1, 0)),
    ],
)
def test_unlogged_likelihood_fails_diagnostics(prior, likelihood):
    fit = assert_fit_warns(gs.fit_grid, create_one_parameter_model(prior, likelihood))
    assert ProblemCode.GRID in dict(fit.diagnosis.failures)
    assert "not its log" in join_problems(fit)


@pytest.mark.parametrize(
    ("prior", "log_likelihood"),
    [
        (stats.uniform(-0.05, 0.1), lambda x: stats.norm.logpdf(0, x, 0.2)),
        (stats.norm(0, 0.001), lambda x: stats.norm.logpdf(0, x, 0.01)),
        (stats.uniform(), lambda x: stats.uniform.logpdf(0.3, 0, x)),
        (stats.uniform(), lambda x: 3 * x),
        (stats.expon(), lambda x: x / 2),
        (stats.norm(), lambda x: x**2 / 4),
        (stats.norm(), lambda x: np.ones_like(x)),
    ],
)
def test_positive_log_likelihood_passes_diagnostics(prior, log_likelihood):
    assert gs.diagnose(gs.fit_grid(create_one_parameter_model(prior, log_likelihood))).ok
