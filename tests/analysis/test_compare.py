from functools import partial

import pytest
from helpers import call_without_warnings
from scipy import stats

import gridstan as gs
from gridstan.analysis.compare import describe_disagreements
from gridstan.distributions.parametric import Beta


@pytest.mark.parametrize("groups", [None, ["a"]])
def test_incorrect_quantiles_disagree(groups, monkeypatch):
    model = gs.beta_binomial(999, 1e9, groups=groups)
    assert gs.compare(gs.fit_exact(model), gs.fit_grid(model))["agrees"].all()
    correct_ppf = Beta.ppf
    monkeypatch.setattr(Beta, "ppf", lambda self, q: 1.01 * correct_ppf(self, q))
    assert not gs.compare(gs.fit_exact(model), gs.fit_grid(model))["agrees"].all()


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid, partial(gs.fit_grid, points=101)])
def test_slightly_different_model_disagrees(coin_model, fit_model):
    other = fit_model(gs.beta_binomial(9, 10, alpha=2.2, beta=2))
    assert list(gs.compare(gs.fit_exact(coin_model), other)["agrees"]) == [True, False]


@pytest.mark.stan
def test_draws_of_different_model_disagree(coin_model):
    other = gs.fit_mcmc(gs.beta_binomial(9, 10, alpha=3, beta=2))
    row = gs.compare(gs.fit_exact(coin_model), other).iloc[1]
    assert not row["agrees"]
    assert row["mean_in_mcses"] > 6


@pytest.mark.parametrize(("point_count", "expected"), [(101, True), (6, False)])
def test_fixed_grid_agrees_only_with_enough_points(coin_model, point_count, expected):
    grid = call_without_warnings(gs.fit_grid, coin_model, point_count)
    assert gs.compare(gs.fit_exact(coin_model), grid)["agrees"].all() == expected


def test_different_shape_with_equal_moments_disagrees():
    normal = gs.fit_exact(gs.normal_normal([], sigma=1, prior_mean=0, prior_sd=1))
    uniform_model = gs.custom_model({"mu": stats.uniform(-(3**0.5), 12**0.5)}, lambda _: 0)
    row = gs.compare(normal, gs.fit_grid(uniform_model)).iloc[1]
    assert abs(row["sd_in_sds"]) < 1e-8
    assert row["cdf_gap"] == pytest.approx(0.0572, abs=1e-3)
    assert not row["agrees"]


def test_disagreement_message_numbers_repeated_methods(coin_model):
    other = gs.fit_exact(gs.beta_binomial(5, 10))
    (message,) = describe_disagreements(gs.compare(gs.fit_exact(coin_model), other))
    assert message.startswith("exact 2 and exact disagree on theta: the means are")


def test_invalid_arguments_raise(coin_model):
    fit = gs.fit_exact(coin_model)
    with pytest.raises(gs.InputError, match="at least one other fit"):
        gs.compare(fit)
    with pytest.raises(gs.InputError, match=r"reference must be a fit, .* got a float"):
        gs.compare(0.5, fit)
    with pytest.raises(gs.InputError, match=r"parameters differ \(theta; lambda\)"):
        gs.compare(fit, gs.fit_exact(gs.gamma_poisson(3, shape=1, rate=1)))
