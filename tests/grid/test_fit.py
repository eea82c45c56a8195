from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_fit_warns, call_without_warnings
from scipy import stats

import gridstan as gs
from gridstan.grid.adaptive import compute_adaptive_grid


def test_table_has_prior_likelihood_and_posterior():
    model = gs.gamma_poisson([0, 1, 0], shape=20, rate=5)
    fixed_table = assert_fit_warns(gs.fit_grid, model, range(9)).table()
    expected_mass = [0.44646, 0.49803, 0.05268]
    assert list(fixed_table["posterior"][2:5]) == pytest.approx(expected_mass, abs=1e-5)
    adaptive_table = gs.fit_grid(model).table()
    for table in (fixed_table, adaptive_table):
        x = table["lambda"].to_numpy()
        expected_likelihood = stats.poisson.pmf([[0], [1], [0]], x).prod(0)
        np.testing.assert_allclose(table["prior"], stats.gamma(20, scale=0.2).pdf(x))
        np.testing.assert_allclose(table["likelihood"], expected_likelihood)
        np.testing.assert_allclose(table["unnormalized"], table["prior"] * table["likelihood"])
    expected_density = stats.gamma(21, scale=1 / 8).pdf(adaptive_table["lambda"])
    np.testing.assert_allclose(adaptive_table["density"], expected_density, rtol=1e-8)


def test_table_renames_parameter_that_collides_with_column():
    priors = {"density": stats.norm(5), "density_": stats.norm(-5)}
    table = gs.fit_grid(gs.custom_model(priors, lambda parameters: 0)).table()
    assert table.columns.is_unique
    assert (table["density"] >= 0).all()
    means = table["posterior"] @ table[["density__", "density_"]]
    assert list(means) == pytest.approx([5, -5], abs=1e-4)


@pytest.mark.parametrize("shape", [0.05, 1, 1e4])
def test_grids_from_initial_estimates_are_accurate(shape):
    trials = np.repeat([0, 1, 7, 300, 10**5, 10**10], 4)
    successes = np.floor(trials * np.tile([0, 0.01, 0.5, 1], 6))
    groups = range(24)
    for model in (
        gs.beta_binomial(successes, trials, alpha=shape, beta=shape, groups=groups),
        gs.gamma_poisson(successes, exposure=trials, shape=shape, rate=2, groups=groups),
    ):
        fit = call_without_warnings(gs.fit_grid, model)
        expected = call_without_warnings(gs.fit_exact, model).summary()
        assert fit.diagnosis.problems == model.problems
        errors = abs(fit.summary() - expected)[["mean", "sd", "median"]].div(expected["sd"], axis=0)
        assert errors.max(axis=None) < 1e-5


def test_wrong_initial_estimate_does_not_change_result():
    density = gs.beta_binomial(30, 100).densities[0]
    density = replace(density, initial_estimate=lambda: (np.array(0.5), np.array(0.05)))
    result = compute_adaptive_grid(density)
    assert result.marginals["theta"].mean() == pytest.approx(31 / 102, abs=1e-8)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        (dict.fromkeys("abcd", stats.norm()), "MCMC"),
        ({"a": stats.poisson(3)}, "non-negligible probability"),
        ({"a": stats.beta(-1, 2)}, r"beta\(-1, 2\)"),
    ],
)
def test_unsupported_priors_are_rejected(priors, message):
    with pytest.raises(gs.InputError, match=message):
        gs.custom_model(priors, len)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (10**12, "MCMC"),
        ([2, 3], "inside the prior's support"),
        ([0.5, 0.5], "all distinct"),
        ({"p": [0, 1]}, "exactly the keys theta"),
    ],
)
def test_invalid_points_are_rejected(points, message):
    with pytest.raises(gs.InputError, match=message):
        gs.fit_grid(gs.beta_binomial(1, 2), points)


@pytest.mark.parametrize(
    ("points", "message"), [(999, "MCMC"), ([0, 1], "an integer or a mapping")]
)
def test_invalid_points_for_three_parameters_are_rejected(points, message):
    model = gs.custom_model(dict.fromkeys("abc", stats.norm()), len)
    with pytest.raises(gs.InputError, match=message):
        gs.fit_grid(model, points)


def test_zero_dimensional_array_is_a_point_count(coin_model):
    assert len(gs.fit_grid(coin_model, np.array(101)).table()) == 101
