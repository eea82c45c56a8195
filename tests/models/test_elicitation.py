import numpy as np
import pytest
from helpers import log_uniform_floats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gridstan as gs


def test_interval_priors_match_reference_values():
    expected_beta = {"alpha": 42.0195, "beta": 51.5721}
    expected_gamma = {"shape": 10.2723, "rate": 2.49168}
    assert gs.beta_prior(0.35, 0.55).params == pytest.approx(expected_beta, abs=1e-4)
    assert gs.gamma_prior(2, 7).params == pytest.approx(expected_gamma, abs=1e-4)


@given(log_uniform_floats(1e-7, 0.99), st.floats(0.001, 0.999), st.sampled_from([0.5, 0.9, 0.99]))
def test_beta_prior_has_requested_tails(lower, log_fraction, prob):
    upper = lower ** (1 - log_fraction)
    prior = stats.beta(*gs.beta_prior(lower, upper, prob).params.values())
    assert [prior.cdf(lower), prior.sf(upper)] == pytest.approx([(1 - prob) / 2] * 2, rel=1e-6)


@given(log_uniform_floats(1e-9, 1e9), log_uniform_floats(1.001, 1e9))
def test_gamma_prior_has_requested_interval(lower, ratio):
    assert gs.gamma_prior(lower, lower * ratio).interval() == pytest.approx((lower, lower * ratio))


@pytest.mark.parametrize("create_prior", [gs.beta_prior, gs.gamma_prior])
def test_prior_has_requested_moments(create_prior):
    prior = create_prior(mean=0.3, sd=0.07)
    assert (prior.mean(), prior.std()) == pytest.approx((0.3, 0.07))


@pytest.mark.parametrize(
    ("create_prior", "message"),
    [
        (lambda: gs.beta_prior(35, 55), "Write 35% as 0.35"),
        (lambda: gs.beta_prior(-0.1, 0.2), "0 <= lower"),
        (lambda: gs.beta_prior(0, 1), "exclude some values, got 0 and 1"),
        (lambda: gs.gamma_prior(7, 2), "lower < upper.*got 7 and 2"),
        (lambda: gs.gamma_prior(2, 7, 95), "prob must be in .*got 95"),
        (lambda: gs.gamma_prior(2, mean=3), "lower and upper, or mean and sd, got lower, mean"),
        (lambda: gs.beta_prior(mean=0.5, sd=0.6), "less than 0.5"),
        (lambda: gs.gamma_prior(1, 1 + 1e-12), "too narrow"),
    ],
)
def test_invalid_arguments_raise(create_prior, message):
    with pytest.raises(gs.InputError, match=message):
        create_prior()


@pytest.mark.parametrize("create_prior", [gs.beta_prior, gs.gamma_prior])
def test_overflowing_shape_raises(create_prior):
    with pytest.raises(gs.InputError, match="mean / sd"):
        create_prior(mean=0.5, sd=1e-200)


def test_one_sided_intervals():
    assert gs.beta_prior(0, 0.1).params == pytest.approx({"alpha": 1, "beta": 28.4332}, abs=1e-4)
    assert gs.beta_prior(0.9, 1, 0.8).sf(0.9) == pytest.approx(0.8)
    assert gs.gamma_prior(0, 5).params == pytest.approx({"shape": 1, "rate": 0.599146}, abs=1e-6)
    assert gs.gamma_prior(5, np.inf).sf(5) == pytest.approx(0.95)
