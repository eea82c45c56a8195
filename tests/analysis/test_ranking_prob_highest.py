import numpy as np
import pytest
from helpers import call_without_warnings, make_datatree
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import gridstan as gs
from gridstan.analysis.ranking import compute_prob_best


def create_grouped_model(successes, trials):
    return gs.beta_binomial(successes, trials, groups=range(len(successes)))


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
def test_one_wide_group_among_many_narrow_groups(fit_model):
    model = create_grouped_model([1] + [100] * 99, [10] + [1000] * 99)
    probabilities = gs.prob_highest(fit_model(model))
    assert probabilities.iloc[0] == pytest.approx(0.5878, abs=1e-4)
    assert probabilities.sum() == pytest.approx(1)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(2, 12))
def test_independent_groups_match_quadrature_in_any_order(seed, group_count):
    rng = np.random.default_rng(seed)
    trials = np.round(10 ** rng.uniform(0, 5, group_count)).astype(int)
    successes = rng.binomial(trials, 0.2)
    failures = trials - successes
    levels = np.linspace(0, 1, 20_001)
    first_quantiles = stats.beta.ppf(levels, successes[0] + 1, failures[0] + 1)
    other_cdfs = stats.beta.cdf(first_quantiles[:, None], successes[1:] + 1, failures[1:] + 1)
    expected = integrate.trapezoid(other_cdfs.prod(axis=1), levels)

    fit = call_without_warnings(gs.fit_exact, create_grouped_model(successes, trials))
    probabilities = gs.prob_highest(fit)
    assert probabilities.iloc[0] == pytest.approx(expected, abs=1e-4)
    shuffled = gs.prob_highest(fit, list(rng.permutation(fit.parameters)))
    assert dict(shuffled) == pytest.approx(dict(probabilities), abs=1e-12)


@pytest.mark.slow
def test_pooled_groups_are_order_invariant():
    fit = gs.fit_grid(gs.pooled_beta_binomial([5] * 6, 50))
    probabilities = gs.prob_highest(fit)
    assert list(probabilities) == pytest.approx([1 / 6] * 6, abs=0.003)
    reordered = gs.prob_highest(fit, list(probabilities.index[::-1]))
    assert dict(reordered) == pytest.approx(dict(probabilities))


def test_group_without_data_is_noted_and_omitted():
    model = gs.gamma_poisson([3, 0, 9], exposure=[1, 0, 1], shape=1, rate=1e-6, groups=list("abc"))
    fit = gs.fit_exact(model)
    assert list(gs.prob_highest(fit).index) == ["lambda[a]", "lambda[c]"]
    assert "no data for b" in gs.diagnose(fit).notes[0]
    assert gs.prob_highest(fit, "lambda")["lambda[b]"] > 0.99


def test_fit_without_groups_requires_parameters():
    mu, tau = np.random.default_rng(0).normal(size=(2, 4, 100))
    with pytest.raises(gs.InputError, match=r"parameters is required.*from mu, tau"):
        gs.prob_highest(make_datatree(mu=mu, tau=tau))


def test_single_element_raises(coin_model):
    with pytest.raises(gs.InputError, match="two or more elements, got theta"):
        gs.prob_highest(gs.fit_exact(coin_model), "theta")


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
def test_lowest_success_rate_is_highest_failure_rate(fit_model):
    successes = np.array([3, 50, 40, 0])
    trials = np.array([20, 300, 200, 2])
    success_fit = fit_model(create_grouped_model(successes, trials))
    failure_fit = fit_model(create_grouped_model(trials - successes, trials))
    prob_lowest = compute_prob_best(success_fit, success_fit.parameters, lower_is_better=True)
    assert prob_lowest == pytest.approx(list(gs.prob_highest(failure_fit)), abs=1e-5)


def test_thousands_of_groups_match_quadrature():
    model = create_grouped_model([1] + [100] * 4999, [10] + [1000] * 4999)
    levels = np.linspace(0, 1, 100_001)
    other_cdf = stats.beta.cdf(stats.beta.ppf(levels, 2, 10), 101, 901)
    expected = integrate.trapezoid(other_cdf**4999, levels)
    assert gs.prob_highest(gs.fit_exact(model)).iloc[0] == pytest.approx(expected, abs=1e-4)
