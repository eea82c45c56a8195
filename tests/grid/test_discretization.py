import re

import numpy as np
import pytest
from densities import compute_normal_logpdf, create_density
from helpers import assert_fit_warns, call_without_warnings, join_problems
from scipy import stats

import gridstan as gs
from gridstan.grid.adaptive import compute_adaptive_grid
from gridstan.grid.discretization import check_discretization
from gridstan.grid.fixed import FixedGrid


def test_median_between_two_modes_is_not_checked():
    def logpdf(x):
        return np.logaddexp(compute_normal_logpdf(x, -20), compute_normal_logpdf(x, 20))

    density = create_density(logpdf, may_be_multimodal=True)
    marginal = FixedGrid(density, {"x": np.linspace(-30, 30, 600)}).compute_marginals()["x"]
    reference = compute_adaptive_grid(density).marginals["x"]
    assert check_discretization("x", marginal, reference).problem is None


@pytest.mark.parametrize(
    ("model", "expected_mean", "points", "message"),
    [
        (gs.gamma_poisson([5] * 1000, shape=3, rate=1), 4.998002, np.arange(11), "too coarse"),
        (gs.beta_binomial(0, 10, alpha=0.5, beta=0.5), 0.0454545, 101, "infinite at theta = 0"),
        (gs.gamma_poisson([40, 50], shape=3, rate=1), 31, np.linspace(0, 15, 501), "truncate 100"),
        (gs.beta_binomial(50, 1e6), 5.09999e-5, 101, "0.01 and sd"),
        (gs.gamma_poisson([0] * 5, shape=0.001, rate=0.001), 1.9996e-4, [0, 1, 2], "infinite"),
        (gs.beta_binomial(9, 10), 10 / 12, np.linspace(0, 1, 500) ** 4, "unevenly"),
    ],
)
def test_inadequate_points_fail_where_adaptive_grid_passes(model, expected_mean, points, message):
    adaptive_fit = call_without_warnings(gs.fit_grid, model)
    assert adaptive_fit.summary()["mean"].item() == pytest.approx(expected_mean, rel=1e-5)
    fixed_fit = assert_fit_warns(gs.fit_grid, model, points)
    assert message in join_problems(fixed_fit)
    assert message in repr(fixed_fit)
    assert fixed_fit.table()["posterior"].sum() == pytest.approx(1)


def test_reported_error_bounds_interval_error():
    fit = gs.fit_grid(gs.beta_binomial(6, 9), 20)
    exact = stats.beta(7, 4)
    difference = np.subtract(fit["theta"].interval(), exact.interval(0.95))
    interval_error = abs(difference).max() / exact.std()
    reported_error = gs.diagnose(fit).table["error_in_sds"].item()
    assert 0.1 < interval_error <= reported_error + 1e-6 < 0.2


@pytest.mark.parametrize(("successes", "trials"), [(6, 9), (0, 10), (50, 1e6)])
def test_recommended_spacing_passes_and_coarser_spacing_fails(successes, trials):
    model = gs.beta_binomial(successes, trials)
    problems = join_problems(assert_fit_warns(gs.fit_grid, model, 8))
    match = re.search(r"spacing below (\S+) from (\S+) to (\S+),", problems)
    spacing, lower, upper = map(float, match.groups())
    point_count = int((upper - lower) / spacing) + 2
    assert gs.diagnose(gs.fit_grid(model, np.linspace(lower, upper, point_count))).ok
    assert_fit_warns(gs.fit_grid, model, np.linspace(lower, upper, point_count // 12))
