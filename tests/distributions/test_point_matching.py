"""A decimal literal matches the point that `linspace` or `arange` computed for it."""

import numpy as np
import pytest
from scipy import stats

import gridstan as gs

GRIDS = {
    "linspace": np.linspace(0, 1, 11),
    "arange": np.arange(0, 1.01, 0.1),
    "cumsum": np.cumsum([0] + [0.1] * 10),
}


@pytest.mark.parametrize("points", GRIDS.values(), ids=GRIDS)
def test_cdf_sf_pmf_and_hypothesis_match_the_same_points(points):
    fit = gs.fit_grid(gs.beta_binomial(3, 10, prior=dict.fromkeys(points, 1)))
    literals = np.arange(11) / 10
    mass = stats.binom.pmf(3, 10, literals)
    mass /= mass.sum()
    theta = fit["theta"]
    assert theta.cdf(0.3) == pytest.approx(0.578, abs=5e-4)
    np.testing.assert_allclose(theta.pmf(literals), mass, atol=1e-14)
    np.testing.assert_allclose(theta.cdf(literals), mass.cumsum(), atol=1e-14)
    np.testing.assert_allclose(theta.sf(literals), 1 - mass.cumsum(), atol=1e-14)
    for index in range(1, 9):
        result = gs.hypothesis(fit, lower=literals[index], upper=literals[index + 1])
        assert result.prob == pytest.approx(mass[index : index + 2].sum())


def test_fixed_grid_points_match_literals(coin_model):
    theta = gs.fit_grid(coin_model, np.linspace(0, 1, 101))["theta"]
    assert theta.cdf(0.7) == pytest.approx(0.2135, abs=5e-5)
    assert theta.pmf(0.83) == pytest.approx(0.03847391)


def test_zero_matches_grid_point_with_rounding_error():
    points = np.arange(-5, 5.0005, 0.001)
    assert 0 not in points
    model = gs.normal_normal([0.0], sigma=1, prior=dict.fromkeys(points, 1))
    mu = gs.fit_grid(model)["mu"]
    assert mu.pmf(0) == pytest.approx(0.001 * stats.norm.pdf(0), rel=1e-5)
    assert mu.cdf(0) == pytest.approx(0.5 + mu.pmf(0) / 2)


@pytest.mark.parametrize("points", [[1, 2, 3], [1e-20, 2e-20, 1]])
def test_value_between_points_matches_neither(points):
    rate = gs.fit_grid(gs.gamma_poisson([], prior=dict.fromkeys(points, 1)))["lambda"]
    below_point = points[1] * (1 - 1e-5)
    assert rate.pmf(below_point) == 0
    assert rate.cdf(below_point) == pytest.approx(1 / 3)


def test_derived_draws_match_literals():
    fit = gs.fit_grid(gs.beta_binomial(3, 10, prior=dict.fromkeys(GRIDS["linspace"], 1)))
    derived = gs.derive(fit, x=lambda draws: draws["theta"])
    assert derived["x"].cdf(0.3) == pytest.approx(fit["theta"].cdf(0.3), abs=0.004)
    point_probability = gs.hypothesis(derived, lower=0.3, upper=0.35).prob
    assert point_probability == pytest.approx(fit["theta"].pmf(0.3), abs=0.004)


def test_contrast_splits_ties_between_points_that_differ_by_rounding():
    literal_fit, computed_fit = (
        gs.fit_grid(gs.beta_binomial(3, 10, prior=dict.fromkeys(points, 1)))
        for points in (np.arange(11) / 10, GRIDS["linspace"])
    )
    assert gs.contrast(literal_fit, computed_fit).prob_greater == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("prior", "values", "weights"),
    [
        (stats.randint(0, 10, loc=0.1), np.arange(10) + 0.1, np.ones(10)),
        (stats.binom(9, 0.3, 0.7), np.arange(10) + 0.7, stats.binom.pmf(range(10), 9, 0.3)),
        (stats.rv_discrete(values=([1, 4], [0.2, 0.8]))(loc=0.1), [1.1, 4.1], [0.2, 0.8]),
        (stats.rv_discrete(values=([1.1, 4.1], [0.2, 0.8])), [1.1, 4.1], [0.2, 0.8]),
    ],
)
def test_shifted_scipy_prior_preserves_masses(prior, values, weights):
    expected = weights * stats.poisson.pmf(3, values) * stats.poisson.pmf(4, values)
    rate = gs.fit_grid(gs.gamma_poisson([3, 4], prior=prior))["lambda"]
    np.testing.assert_allclose(rate.pmf(values), expected / expected.sum())


def test_mode_of_single_point_is_that_point():
    summary = gs.fit_grid(gs.beta_binomial(3, 10, prior={0.3: 1})).summary()
    assert summary.loc["theta"].tolist() == [0.3, 0, 0.3, 0.3, 0.3, 0.3]
