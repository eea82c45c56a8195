import numpy as np
import pytest
from consistency import LEVELS, assert_consistent
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import gridstan as gs
from gridstan.distributions.parametric import Beta, Gamma, Normal

# Libraries switch algorithms at round numbers, so errors concentrate there.
SHAPES = st.one_of(
    st.sampled_from([1, 2, 50, 999, 1000, 1001, 1e5, 1e6, 1e9, 1e12]),
    st.floats(0, 12).map(lambda exponent: 10**exponent),
)

FAMILIES = st.one_of(
    st.builds(lambda a, b: Beta(*sorted([a, b])), SHAPES, SHAPES),
    st.builds(Beta, st.floats(1, 1e4), st.floats(1, 1e4)),
    st.builds(Gamma, SHAPES, SHAPES),
    st.builds(Normal, st.floats(-1e3, 1e3), st.floats(1e-3, 1e3)),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(FAMILIES)
def test_family_is_consistent(family):
    assert_consistent(family, 1e-7)


def test_beta_quantiles_for_999_successes_in_1e9_trials():
    rate = gs.fit_exact(gs.beta_binomial(999, 10**9))["theta"]
    expected = [9.38973e-7, 9.99667e-7, 1.062921e-6]
    assert rate.ppf([0.025, 0.5, 0.975]) == pytest.approx(expected, rel=1e-6)


def test_ppf_bisects_when_scipy_inverse_is_wrong(monkeypatch):
    monkeypatch.setattr(special, "gammaincinv", lambda shape, q: shape + 0 * q)
    quantiles = Gamma([1, 1], [1, 4]).ppf(LEVELS[:, None])
    assert quantiles == pytest.approx(-np.log1p(-LEVELS[:, None]) / [1, 4], rel=1e-12)


@pytest.mark.parametrize("family", [Beta(1e15, 3e15), Beta(1e15, 1e15), Gamma(1e15, 7)])
def test_large_shapes_match_normal_limit(family):
    z = np.arange(-3, 4)
    x = family.mean() + z * family.std()
    assert family.pdf(x) * family.std() == pytest.approx(stats.norm.pdf(z), rel=1e-5)
    assert family.cdf(x) == pytest.approx(stats.norm.cdf(z), rel=1e-5)


@pytest.mark.parametrize("family", [Beta(1e9, 3e9), Gamma(2e5, 1), Gamma(1e9, 1), Normal(0, 1)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_far_tails_match_integrated_density(family, sign):
    x = family.mean() + sign * family.std() * np.linspace(6, 12, 2001)
    tail = family.sf(x[0]) if sign > 0 else family.cdf(x[0])
    assert tail / abs(integrate.simpson(family.pdf(x), x=x)) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("shape", [0.01, 0.5, 1, 3, 60])
def test_logpdf_matches_scipy_for_small_shapes(shape):
    x = np.array([-1, 0, 1e-200, 0.01, 0.5, 1 - 1e-12, 1, 2])
    assert Beta(shape, 1).logpdf(x) == pytest.approx(stats.beta(shape, 1).logpdf(x))
    assert Gamma(shape, 2).logpdf(x) == pytest.approx(stats.gamma(shape, scale=0.5).logpdf(x))


def test_params_use_conventional_keys():
    assert Beta(2, 3).params == {"alpha": 2, "beta": 3}
    assert Gamma(2, 3).params == {"shape": 2, "rate": 3}
    assert Normal(2, 3).params == {"mean": 2, "sd": 3}


def test_cdf_is_defined_near_mean_for_largest_shapes():
    family = Beta(3e15, 2e16)
    z = np.linspace(-0.02, 0.02, 5)
    assert family.cdf(family.mean() + z * family.std()) == pytest.approx(stats.norm.cdf(z))
