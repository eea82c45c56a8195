"""Discrete priors. The worked examples are from Bayes Rules! (chapter 2) and Think Bayes."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_fit_warns, call_without_warnings, join_problems
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gridstan as gs
from gridstan.diagnosis import ProblemCode

CHESS_PRIOR = {0.2: 0.1, 0.5: 0.25, 0.8: 0.65}
THETA_VALUES = list(CHESS_PRIOR)
THETA_WEIGHTS = list(CHESS_PRIOR.values())


def fit_chess_model(successes=1, trials=6, prior=CHESS_PRIOR, **options):
    return gs.fit_grid(gs.beta_binomial(successes, trials, prior=prior, **options))


def fit_die_model(roll, prior):
    def compute_log_likelihood(parameters):
        return np.where(roll <= parameters["sides"], -np.log(parameters["sides"]), -np.inf)

    return gs.fit_grid(gs.custom_model({"sides": prior}, compute_log_likelihood))


def test_table_matches_textbook():
    fit = fit_chess_model()
    table = fit.table()
    assert list(table) == ["theta", "prior", "likelihood", "unnormalized", "posterior"]
    assert table["prior"].tolist() == pytest.approx(THETA_WEIGHTS)
    assert table["likelihood"].tolist() == pytest.approx(stats.binom.pmf(1, 6, THETA_VALUES))
    assert table["posterior"].tolist() == pytest.approx([0.616737, 0.367604, 0.015659], abs=1e-6)
    assert fit.diagnosis.ok
    assert np.exp(gs.log_evidence(fit)) == pytest.approx(0.0637575)


@pytest.mark.parametrize(("trials", "count"), [(6, 3), (10**6, 500_100)])
def test_prediction_is_weighted_sum_over_values(trials, count):
    fit = fit_chess_model()
    mass = fit.table()["posterior"]
    conditional = stats.binom(trials, THETA_VALUES)
    prediction = gs.predict(fit, trials=trials)
    assert prediction.pmf(count) == pytest.approx(mass @ conditional.pmf(count))
    assert prediction.cdf(count) == pytest.approx(mass @ conditional.cdf(count))


def test_values_on_support_bounds_keep_their_mass():
    rate_fit = gs.fit_grid(gs.gamma_poisson([0], prior={0: 1, 2: 1}))
    assert gs.log_evidence(rate_fit) == pytest.approx(np.log(0.5 + 0.5 * np.exp(-2)))
    assert gs.predict(rate_fit).pmf(0) == pytest.approx((1 + np.exp(-4)) / (1 + np.exp(-2)))
    proportion_fit = fit_chess_model(3, 3, {0.5: 1, 1: 1})
    assert gs.predict(proportion_fit, trials=2).pmf(2) == pytest.approx(8.25 / 9)


def test_custom_model_accepts_weights_fit_or_scipy_distribution():
    first_fit = fit_die_model(1, {6: 1, 8: 1, 12: 1})
    assert first_fit["sides"].pmf([6, 7, 8, 12]) == pytest.approx([4 / 9, 0, 1 / 3, 2 / 9])
    second_fit = fit_die_model(7, first_fit)
    assert second_fit["sides"].pmf([6, 8, 12]) == pytest.approx([0, 9 / 13, 4 / 13])
    assert fit_die_model(60, stats.randint(1, 1001))["sides"].mean() == pytest.approx(333.41989)


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 3000)), min_size=2, max_size=3))
def test_sequential_updates_equal_batch_fit_despite_underflow(steps):
    prior = CHESS_PRIOR
    for successes, failures in steps:
        prior = call_without_warnings(fit_chess_model, successes, successes + failures, prior)
    successes, failures = np.sum(steps, axis=0)
    batch_fit = call_without_warnings(fit_chess_model, successes, successes + failures)
    assert prior["theta"].mass == pytest.approx(batch_fit["theta"].mass, abs=1e-9)


def test_hypothesis_bounds_are_inclusive():
    prior = pd.Series(1, np.linspace(0, 1, 11))  # Its 0.3 is 0.30000000000000004.
    fit = fit_chess_model(prior=prior)
    mass = fit.table()["posterior"]
    point_hypothesis = gs.hypothesis(fit, lower=0.3, upper=0.3)
    assert (point_hypothesis.prob, point_hypothesis.prior_prob) == pytest.approx((mass[3], 1 / 11))
    assert gs.hypothesis(fit, lower=0.1, upper=0.3).prob == pytest.approx(mass[1:4].sum())
    with pytest.raises(gs.InputError, match="lower below upper"):
        gs.hypothesis(gs.fit_exact(gs.beta_binomial(1, 6)), lower=0.3, upper=0.3)


def test_contrast_splits_ties():
    fit = fit_chess_model([1, 4], groups=["a", "b"])
    first = fit["theta[a]"]
    second = fit["theta[b]"]
    tie_probability = first.mass @ second.mass
    expected = np.triu(np.outer(first.mass, second.mass), 1).sum() + tie_probability / 2
    assert gs.contrast(first, second).prob_greater == pytest.approx(expected)


def test_two_parameters_have_joint_posterior():
    def compute_log_likelihood(parameters):
        return stats.binom.logpmf(3, parameters["n"], parameters["p"])

    priors = {"n": stats.randint(3, 9), "p": CHESS_PRIOR}
    fit = gs.fit_grid(gs.custom_model(priors, compute_log_likelihood))
    joint = stats.binom.pmf(3, np.arange(3, 9)[:, None], THETA_VALUES) * THETA_WEIGHTS / 6
    assert fit["p"].mass == pytest.approx(joint.sum(axis=0) / joint.sum())
    assert gs.log_evidence(fit) == pytest.approx(np.log(joint.sum()))
    with pytest.raises(gs.InputError, match="depend on each other"):
        gs.custom_model({"n": fit["n"], "p": fit["p"]}, compute_log_likelihood)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({0.2: -1, 0.5: 2}, "gives 0.2 a weight of -1"),
        ({0.5: 0}, "at least one that is positive"),
        ({20: 1, 50: 1}, r"prior must have values in \[0, 1\], got 20"),
        ({0: 1, 1: 1}, "impossible at every value"),
        ({"fair": 1}, "must be a number, got 'fair'"),
        ({}, "number of values"),
        (pd.Series([1, 2], [0.5, 0.5]), "0.5 twice"),
        (stats.poisson(3), "the limit is 1,000,000"),
    ],
)
def test_invalid_prior_raises(prior, message):
    with pytest.raises(gs.InputError, match=message):
        fit_chess_model(prior=prior)


def test_mixed_discrete_and_continuous_priors_raise():
    with pytest.raises(gs.InputError, match="all discrete or all continuous, got only a discrete"):
        gs.custom_model({"a": CHESS_PRIOR, "b": stats.norm()}, lambda parameters: 0)


def test_fixed_grid_points_raise():
    with pytest.raises(gs.InputError, match="leave points out"):
        gs.fit_grid(fit_chess_model().model, 11)


def test_update_inherits_unlogged_likelihood_failure():
    model = gs.custom_model({"sides": {6: 1, 8: 1}}, lambda parameters: 1 / parameters["sides"])
    fit = assert_fit_warns(gs.fit_grid, model)
    assert "not its log" in join_problems(fit)
    updated_fit = call_without_warnings(fit_die_model, 1, fit["sides"])
    assert "not its log" in dict(updated_fit.diagnosis.failures)[ProblemCode.INHERITED]


@pytest.mark.parametrize("plot_name", ["update", "density", "histogram", "grid"])
def test_plots_draw_stems(plot_name):
    (ax,) = getattr(gs.plots, plot_name)(fit_chess_model()).axes
    heights = [stem[1, 1] for stem in ax.collections[-1].get_segments()]
    assert heights == pytest.approx([0.6167, 0.3676, 0.0157], abs=0.02)
