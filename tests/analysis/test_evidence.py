import math

import numpy as np
import pytest
from helpers import call_without_warnings, log_uniform_floats
from hypothesis import given
from hypothesis import strategies as st
from programs import BIMODAL_PROGRAM
from scipy import stats

import gridstan as gs

OBSERVATIONS = np.array([7.1, 8.9, 8.4, 8.6])


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (gs.beta_binomial(9, 10, alpha=2, beta=2), -2.660260),
        (gs.beta_binomial([4, 5], 5, alpha=2, beta=2), -3.353407),
        (gs.gamma_poisson([2, 8], shape=3, rate=1), -6.285643),
        (gs.gamma_poisson([2, 8, 0], exposure=[1, 1, 0], shape=3, rate=1), -6.285643),
        (gs.beta_binomial(3e7, 3e9), -math.log(3e9 + 1)),
        (gs.beta_binomial([], []), 0),
        (gs.beta_binomial([1, 30], [9, 99], groups=["a", "b"]), -math.log(1000)),
        (
            gs.normal_normal(OBSERVATIONS, sigma=1.3, prior_mean=10, prior_sd=1.2),
            stats.multivariate_normal([10] * 4, 1.69 * np.eye(4) + 1.44).logpdf(OBSERVATIONS),
        ),
    ],
)
def test_evidence_matches_known_values(fit_model, model, expected):
    assert gs.log_evidence(fit_model(model)) == pytest.approx(expected, abs=1e-6)


def test_nonconjugate_prior_matches_custom_model():
    prior = stats.triang(0.5)
    custom = gs.custom_model({"x": prior}, lambda values: stats.binom.logpmf(9, 10, values["x"]))
    for model in (custom, gs.beta_binomial(9, 10, prior=prior)):
        for points in (None, 201):
            assert gs.log_evidence(gs.fit_grid(model, points)) == pytest.approx(-2.806784, abs=1e-6)


@given(
    log_uniform_floats(0.05, 1e4),
    log_uniform_floats(1e-3, 1e3),
    st.lists(
        st.tuples(st.integers(0, 10**5), log_uniform_floats(0.01, 100), st.booleans()),
        min_size=1,
        max_size=5,
    ),
)
def test_grid_matches_closed_form(shape, rate, rows):
    counts, exposure, groups = zip(*rows, strict=True)
    model = gs.gamma_poisson(counts, exposure=exposure, groups=groups, shape=shape, rate=rate)
    expected = gs.log_evidence(call_without_warnings(gs.fit_exact, model))
    actual = gs.log_evidence(call_without_warnings(gs.fit_grid, model))
    assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("create_model", "message"),
    [
        (lambda: gs.pooled_gamma_poisson([2, 8]), "scale from the data"),
        (lambda: gs.beta_binomial([1, 90], 99, overdispersed=True), "not a likelihood"),
        (
            lambda: gs.custom_model({"x": stats.norm()}, lambda values: values["x"] ** 2),
            "failed its diagnostics",
        ),
        pytest.param(
            lambda: gs.stan_model(BIMODAL_PROGRAM, support={"mu": (-math.inf, math.inf)}),
            "Stan drops constants",
            marks=pytest.mark.stan,
        ),
    ],
)
def test_invalid_evidence_raises(create_model, message):
    with pytest.raises(gs.InputError, match=message):
        gs.log_evidence(call_without_warnings(gs.fit_grid, create_model()))
