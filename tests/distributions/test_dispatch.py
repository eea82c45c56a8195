"""The members of a marginal that replace type tests in its callers."""

import math

import numpy as np
import pytest
from scipy import stats

import gridstan as gs
from gridstan.distributions.discrete import DiscreteMarginal
from gridstan.distributions.empirical import EmpiricalMarginal
from gridstan.distributions.marginal import MarginalArray
from gridstan.distributions.parametric import Beta, Gamma, Normal
from gridstan.distributions.point_mass import PointMassMarginal
from gridstan.distributions.scipy_prior import parse_scipy_prior
from gridstan.distributions.student_t import StudentT

POINTS = np.array([0.1, 0.2, 0.1 + 0.2, 0.4])
MASS = np.array([0.1, 0.2, 0.3, 0.4])
DRAWS = np.repeat(POINTS, [1, 2, 3, 4]).reshape(2, 5)
DISCRETE = DiscreteMarginal(POINTS, np.log(MASS))
FIXED_GRID = PointMassMarginal(POINTS, MASS)
EMPIRICAL = EmpiricalMarginal(DRAWS)


def predict_count(successes=3, **options):
    return gs.predict(gs.fit_exact(gs.beta_binomial(successes, 10, **options)), trials=5)


def fit_grid_marginal():
    return gs.fit_grid(gs.beta_binomial(3, 10))["theta"]


@pytest.mark.parametrize(
    ("create_marginal", "expected"),
    [
        (lambda: Beta(2, 3), {"is_closed_form", "formula"}),
        (lambda: StudentT(5, 0, 1), {"is_closed_form", "formula"}),
        (lambda: DISCRETE, {"is_discrete", "has_step_cdf", "point_masses"}),
        (lambda: FIXED_GRID, {"has_step_cdf", "point_masses"}),
        (lambda: EMPIRICAL, {"has_step_cdf", "draws"}),
        (predict_count, {"is_discrete", "has_step_cdf"}),
        (fit_grid_marginal, set()),
        (lambda: gs.fit_grid(gs.pooled_gamma_poisson([2, 8]))["lambda[1]"], set()),
        (lambda: parse_scipy_prior("prior", stats.norm()), set()),
    ],
)
def test_properties_identify_representation(create_marginal, expected):
    marginal = create_marginal()
    flags = {
        "is_closed_form": marginal.is_closed_form,
        "is_discrete": marginal.is_discrete,
        "has_step_cdf": marginal.has_step_cdf,
        "point_masses": marginal.point_masses is not None,
        "draws": marginal.draws is not None,
        "formula": marginal.format_formula() is not None,
    }
    assert {name for name, is_set in flags.items() if is_set} == expected


def test_array_is_discrete_if_all_parts_are():
    assert MarginalArray([DISCRETE, DISCRETE]).is_discrete
    assert not MarginalArray([DISCRETE, FIXED_GRID]).is_discrete
    assert predict_count([3, 7], groups=["A", "B"]).is_discrete


def test_point_masses_and_draws_return_stored_arrays():
    assert FIXED_GRID.point_masses.points is POINTS
    assert FIXED_GRID.point_masses.weights is MASS
    assert EMPIRICAL.draws is DRAWS


def test_formula_keeps_integer_digits_and_rounds_fractions():
    assert Beta(123456789, 1 / 3).format_formula() == "Beta(123456789, 0.333333)"


@pytest.mark.parametrize("create_marginal", [lambda: Beta(4, 8), fit_grid_marginal])
@pytest.mark.parametrize(
    ("lower", "upper"), [(0.1, 0.2), (0.5, 0.7), (-math.inf, 0.4), (0.4, math.inf)]
)
def test_log_probability_matches_scipy(create_marginal, lower, upper):
    expected = np.ptp(stats.beta(4, 8).cdf([lower, upper]))
    result = create_marginal().log_probability(lower, upper)
    assert np.exp(result) == pytest.approx([expected, 1 - expected], rel=1e-5)
    assert result.log_odds == pytest.approx(math.log(expected / (1 - expected)), rel=1e-5)


@pytest.mark.parametrize("marginal", [DISCRETE, FIXED_GRID, EMPIRICAL])
@pytest.mark.parametrize(("lower", "upper", "expected"), [(0.2, 0.3, 0.5), (0.3, 0.3, 0.3)])
def test_log_probability_includes_mass_at_both_limits(marginal, lower, upper, expected):
    result = marginal.log_probability(lower, upper)
    assert np.exp(result) == pytest.approx([expected, 1 - expected])


def test_log_probability_of_count_includes_both_limits():
    expected = stats.betabinom(5, 4, 8).pmf([1, 2]).sum()
    assert np.exp(predict_count().log_probability(1, 2).inside) == pytest.approx(expected)


def test_closed_form_log_probability_is_finite_where_cdf_underflows():
    normal = Normal(0, 1)
    expected = stats.norm.logsf(50)
    assert normal.log_probability(50, math.inf).inside == pytest.approx(expected)
    assert normal.log_probability(-math.inf, -50).inside == pytest.approx(expected)
    assert normal.log_probability(-50, 50).outside == pytest.approx(expected + math.log(2))


def test_discrete_log_probability_is_finite_where_mass_underflows():
    marginal = DiscreteMarginal(np.array([0.0, 1.0]), np.array([0.0, -2000.0]))
    assert marginal.log_probability(1, 1) == (-2000, 0)


@pytest.mark.parametrize("marginal", [Gamma(2, 3), DISCRETE, FIXED_GRID, EMPIRICAL])
def test_log_odds_are_infinite_outside_support(marginal):
    assert marginal.log_probability(-2, -1).log_odds == -math.inf
    assert marginal.log_probability(-1, math.inf).log_odds == math.inf
