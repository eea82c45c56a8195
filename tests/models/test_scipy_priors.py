import pickle

import numpy as np
import pytest
from densities import create_one_parameter_model
from helpers import assert_fit_warns
from scipy import stats

import gridstan as gs


def create_unnormalized_uniform(total_mass):
    class UnnormalizedUniform(stats.rv_continuous):
        def _pdf(self, x):
            return np.full(np.shape(x), total_mass)

    return UnnormalizedUniform(a=0, b=1)()


@pytest.mark.parametrize("total_mass", [2.0, 0.5])
def test_unnormalized_prior_raises(total_mass):
    prior = create_unnormalized_uniform(total_mass)
    with pytest.raises(gs.InputError, match=r"priors\['x'\].*integrates? to 1"):
        create_one_parameter_model(prior, np.zeros_like)


@pytest.mark.parametrize(
    ("prior", "expected_mean_and_variance"),
    [
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2).stats()),
        (stats.truncate(stats.Normal(), 0, 3), stats.truncnorm(0, 3).stats()),
        (stats.Mixture([stats.Normal(mu=-9, sigma=1), stats.Normal(mu=9, sigma=1)]), (0, 82)),
    ],
)
def test_new_style_distribution_is_accepted(prior, expected_mean_and_variance):
    model = pickle.loads(pickle.dumps(create_one_parameter_model(prior, np.zeros_like)))
    marginal = gs.fit_grid(model)["x"]
    mean, variance = expected_mean_and_variance
    assert [marginal.mean(), marginal.std()] == pytest.approx([mean, variance**0.5], abs=1e-8)
    assert "Normal(" in model.description["Prior"]
    assert "\n" not in model.description["Prior"]


@pytest.mark.parametrize("prior", [stats.norm(0, 1e120), stats.t(3, 0, 1e120)])
def test_extremely_wide_prior_acts_as_flat(prior):
    mu = gs.fit_grid(gs.normal_normal([1.0], sigma=2, prior=prior))["mu"]
    assert (mu.mean(), mu.std()) == pytest.approx((1, 2))


def test_prior_sd_whose_square_overflows_raises():
    with pytest.raises(gs.InputError, match=r"prior_sd must be in .*got 1e\+200"):
        gs.normal_normal([1.0], sigma=1, prior_mean=0, prior_sd=1e200)


@pytest.mark.parametrize("weight", [0.01, 0.0005])
def test_grid_finds_low_weight_spike_in_mixture_prior(weight):
    components = [stats.Normal(mu=2.3, sigma=1e-7), stats.Normal(mu=0, sigma=100)]
    prior = stats.Mixture(components, weights=[weight, 1 - weight])
    spike_mass = weight * stats.norm.pdf(1, 2.3)
    slab_mass = (1 - weight) * stats.norm.pdf(1, 0, np.hypot(100, 1))
    expected = (spike_mass * 2.3 + slab_mass * 1e4 / 10_001) / (spike_mass + slab_mass)
    built_in = gs.normal_normal([1], sigma=1, prior=prior)
    custom = gs.custom_model(
        {"mu": prior}, lambda parameters: stats.norm.logpdf(1, parameters["mu"])
    )
    for model in (built_in, custom):
        assert gs.fit_grid(model)["mu"].mean() == pytest.approx(expected, abs=1e-5)


def test_periodic_prior_fails_diagnostics():
    assert_fit_warns(gs.fit_grid, create_one_parameter_model(stats.vonmises(2), np.zeros_like))
