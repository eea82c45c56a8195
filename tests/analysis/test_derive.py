import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, assert_fit_warns, call_without_warnings, join_problems
from scipy import stats

import gridstan as gs

AB_MODEL = gs.beta_binomial([120, 145], 1000, groups=["A", "B"])


def compute_odds(draws):
    return draws["theta"] / (1 - draws["theta"])


def compute_ratio(draws):
    return draws["theta[B]"] / draws["theta[A]"]


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_odds_match_beta_prime(fit_model):
    source = fit_model(gs.beta_binomial(2, 10, alpha=3, beta=8))
    odds = gs.derive(source, odds=compute_odds)["odds"]
    expected = stats.betaprime(5, 16)
    error = odds.compute_monte_carlo_error()
    assert odds.mean() == pytest.approx(expected.mean(), abs=4 * error.mean)
    assert odds.std() == pytest.approx(expected.std(), abs=4 * error.sd)


def test_function_of_two_elements():
    fit = gs.derive(gs.fit_exact(AB_MODEL), lift=lambda draws: compute_ratio(draws) - 1)
    row = fit.summary().loc["lift", ["median", "lower", "upper"]]
    assert list(row) == pytest.approx([0.207, -0.035, 0.513], abs=0.003)


def test_array_result_has_numbered_elements():
    fit = gs.derive(gs.fit_grid(AB_MODEL), odds=compute_odds)
    result = gs.contrast(fit["odds[1]"], fit["odds[2]"])
    assert result.prob_greater == pytest.approx(0.9502, abs=0.002)


def test_functions_share_draws():
    fit = gs.derive(
        gs.fit_grid(gs.pooled_gamma_poisson([2, 8, 5])),
        by_name=lambda draws: draws["lambda[2]"],
        by_index=lambda draws: draws["lambda"][:, 1],
    )
    assert gs.contrast(fit["by_name"], fit["by_index"]).difference == (0, 0, 0)


@pytest.mark.stan
def test_chains_and_diagnostics_are_preserved(coin_mcmc_fit):
    fit = gs.derive(coin_mcmc_fit, double=lambda draws: 2 * draws["theta"])
    np.testing.assert_array_equal(fit.head(), 2 * coin_mcmc_fit.head().to_numpy())
    assert gs.rhat(fit)["double"] == pytest.approx(gs.rhat(coin_mcmc_fit)["theta"])


def test_source_failure_is_inherited():
    source = call_without_warnings(gs.fit_exact, gs.beta_binomial([1, 90], 99))
    assert "rows vary" in join_problems(assert_fit_warns(gs.derive, source, odds=compute_odds))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda draws: 1 / draws["mu"], "too heavy"),
        (lambda draws: np.log(draws["mu"]), "NaN or infinite"),
    ],
)
def test_quantity_with_undefined_moments_fails(function, message):
    source = gs.fit_exact(gs.normal_normal([], sigma=1, prior_mean=1, prior_sd=1))
    assert message in join_problems(assert_fit_warns(gs.derive, source, x=function))


def test_report_accepts_derived_fit(tmp_path):
    fit = gs.derive(gs.fit_exact(AB_MODEL), lift=compute_ratio)
    page = gs.write_report(tmp_path / "a.html", fit).read_text()
    assert "lift is about 1.2" in page
    assert "Traces" not in page


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({}, "needs a function"),
        ({"x": 3}, "x must be a function.*got 3"),
        ({"x": lambda draws: draws["theta"].mean()}, r"shape \(\)"),
    ],
)
def test_invalid_functions_raise(functions, message):
    with pytest.raises(gs.InputError, match=message):
        gs.derive(gs.fit_exact(AB_MODEL), **functions)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
@pytest.mark.slow
def test_quantities_from_one_fit_stay_dependent(fit_model):
    source = fit_model(AB_MODEL)
    child = gs.derive(source, x=lambda draws: 1.01 * draws["theta[A]"])
    grandchild = gs.derive(child, x=lambda draws: 2 * draws["x"])
    sibling = gs.derive(source, x=lambda draws: 3 * draws["theta[A]"])
    for derived, ratio in ((child, 1.01), (grandchild, 2.02), (sibling, 3)):
        assert gs.contrast(source["theta[A]"], derived["x"]).ratio == pytest.approx([ratio] * 3)
    assert gs.contrast(sibling, child).ratio == pytest.approx([1.01 / 3] * 3)


@pytest.mark.stan
@pytest.mark.parametrize("threshold", [0.12, 0.15, 0.9])
def test_rare_indicator_in_converged_chains_passes(threshold):
    fit = gs.derive(gs.fit_mcmc(AB_MODEL), is_high=lambda draws: draws["theta[A]"] > threshold)
    assert fit.diagnosis.ok
    assert fit["is_high"].mean() == pytest.approx(stats.beta.sf(threshold, 121, 881), abs=0.02)


@pytest.mark.parametrize("name", ["draw", "a/b", "x[1]"])
def test_unserializable_name_raises(name):
    with pytest.raises(gs.InputError, match="name must have no slash"):
        gs.derive(gs.fit_exact(AB_MODEL), **{name: compute_odds})
