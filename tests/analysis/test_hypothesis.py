import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, make_datatree
from scipy import stats

import gridstan as gs

POLL_MODEL = gs.beta_binomial(14, 100, alpha=4, beta=6)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_poll_matches_textbook(fit_model):
    is_mcmc = fit_model is gs.fit_mcmc
    result = gs.hypothesis(fit_model(POLL_MODEL), upper=0.2)
    assert result.prior_prob == pytest.approx(0.085642, abs=1e-6)
    assert result.prob == pytest.approx(0.848986, abs=0.017 if is_mcmc else 1e-6)
    assert result.bayes_factor == pytest.approx(60.0223, rel=0.13 if is_mcmc else 1e-5)
    assert "Bayes factor" in repr(result)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
@pytest.mark.parametrize(("lower", "upper"), [(0.6, 1), (0.5, 0.6), (0, 0.001), (0.001, 0.7)])
def test_bayes_factor_is_accurate_in_far_tails(fit_model, lower, upper):
    def compute_odds(distribution):
        if lower > 0.2:
            inside = distribution.sf(lower) - distribution.sf(upper)
        else:
            inside = distribution.cdf(upper) - distribution.cdf(lower)
        return inside / (distribution.cdf(lower) + distribution.sf(upper))

    expected = compute_odds(stats.beta(18, 92)) / compute_odds(stats.beta(4, 6))
    result = gs.hypothesis(fit_model(POLL_MODEL), lower=lower, upper=upper)
    assert result.bayes_factor == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
def test_log_bayes_factor_is_accurate_where_tails_underflow(fit_model):
    fit = fit_model(gs.normal_normal(0, sigma=100, prior_mean=0, prior_sd=1))
    expected = stats.norm.logsf(50 * 1.0001**0.5) - stats.norm.logsf(50)
    assert gs.hypothesis(fit, lower=50).log_bayes_factor == pytest.approx(expected, abs=1e-5)


def test_group_prior_is_selected_by_label():
    prior = gs.fit_exact(gs.beta_binomial([50, 3], [60, 8], groups=["a", "b"]))["theta"]
    fit = gs.fit_exact(gs.beta_binomial([14, 81], 100, prior=prior, groups=["b", "a"]))
    assert gs.hypothesis(fit, "theta[b]", upper=0.2).bayes_factor == pytest.approx(60.0223)


def test_one_parameter_of_two_dimensional_grid():
    priors = {"a": stats.norm(), "b": stats.norm()}
    model = gs.custom_model(priors, lambda values: stats.norm.logpdf(3, values["a"] + values["b"]))
    fit = gs.fit_grid(model)
    result = gs.hypothesis(fit, "a", upper=-2)
    assert result.prob == pytest.approx(stats.norm.cdf(-2, 1, (2 / 3) ** 0.5), rel=1e-2, abs=0)
    with pytest.raises(gs.InputError, match="too small for a grid"):
        _ = gs.hypothesis(fit, "a", upper=-6).bayes_factor


def test_unavailable_prior_gives_probability_and_reason():
    result = gs.hypothesis(gs.fit_grid(gs.pooled_gamma_poisson([2, 8, 5])), "mean", lower=5)
    assert 0.4 < result.prob < 0.8
    assert "scale from the data" in repr(result)
    with pytest.raises(gs.InputError, match="scale from the data"):
        _ = result.bayes_factor


def test_limits_are_inclusive_for_integer_draws():
    counts = np.random.default_rng(0).poisson(2, (4, 500))
    result = gs.hypothesis(make_datatree(k=counts), lower=2)
    assert result.prob == pytest.approx((counts >= 2).mean())


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({}, "one limit must be finite"),
        ({"lower": 0.5, "upper": 0.5}, "below upper"),
        ({"lower": 20}, "no data can change"),
        ({"upper": np.nan}, "upper must be a number, got nan"),
    ],
)
def test_invalid_limits_raise(limits, message):
    with pytest.raises(gs.InputError, match=message):
        _ = gs.hypothesis(gs.fit_exact(POLL_MODEL), **limits).bayes_factor


def test_support_bound_has_no_mass():
    result = gs.hypothesis(gs.fit_exact(gs.beta_binomial(3, 3, alpha=0.01, beta=0.01)), lower=1)
    assert result.prob == result.prior_prob == 0


def test_number_as_parameter_raises():
    with pytest.raises(gs.InputError, match="must be one of theta"):
        gs.hypothesis(gs.fit_exact(POLL_MODEL), 0.2)


def test_marginal_as_fit_raises():
    with pytest.raises(gs.InputError, match="Pass the fit and the parameter's name"):
        gs.hypothesis(gs.fit_exact(POLL_MODEL)["theta"], upper=0.2)


def test_nan_draws_raise():
    with pytest.raises(gs.InputError, match="x is NaN"):
        gs.hypothesis(make_datatree(x=np.full((4, 100), np.nan)), lower=0)
