import numpy as np
import pytest
from helpers import call_without_warnings, log_uniform_floats
from hypothesis import given
from hypothesis import strategies as st

import gridstan as gs
from gridstan.models.conjugate import ConjugateModel

QUANTILE_LEVELS = np.array([0.001, 0.025, 0.5, 0.975, 0.999])
SHAPES = log_uniform_floats(0.05, 1e6)
COUNTS = st.just(0) | log_uniform_floats(1, 5e9).map(int)


def assert_matches_closed_form(model):
    (name,) = model.closed_form
    fit = call_without_warnings(gs.fit_grid, model)
    assert fit.diagnosis.problems == model.problems  # A random prior may conflict with the data.
    expected = model.closed_form[name]
    actual = fit[name]
    sd = expected.std()
    rounding_error = 4 * np.spacing(abs(expected.mean()))
    quantile_error = abs(actual.ppf(QUANTILE_LEVELS) - expected.ppf(QUANTILE_LEVELS)).max()
    assert abs(actual.mean() - expected.mean()) <= 1e-8 * sd + rounding_error
    assert abs(actual.std() - sd) <= 1e-8 * sd + rounding_error
    assert quantile_error <= 1e-5 * sd + rounding_error


@given(SHAPES, SHAPES, COUNTS, st.floats(0, 1))
def test_beta_binomial_matches_closed_form(alpha, beta, trials, proportion):
    successes = int(trials * proportion)
    assert_matches_closed_form(gs.beta_binomial(successes, trials, alpha=alpha, beta=beta))


@given(SHAPES, log_uniform_floats(1e-6, 1e6), COUNTS, log_uniform_floats(1e-3, 1e9))
def test_gamma_poisson_matches_closed_form(shape, rate, events, exposure):
    assert_matches_closed_form(gs.gamma_poisson(events, shape=shape, rate=rate, exposure=exposure))


@given(
    st.floats(-1e9, 1e9),
    log_uniform_floats(1, 1e3),
    st.floats(-1e9, 1e9),
    log_uniform_floats(1, 1e9),
)
def test_normal_normal_matches_closed_form(y, sigma, mean, sd):
    assert_matches_closed_form(gs.normal_normal(y, sigma=sigma, prior_mean=mean, prior_sd=sd))


def test_grid_does_not_use_closed_form(coin_model):
    model_class = type("GridOnlyModel", (ConjugateModel,), {"closed_form": None, "posterior": None})
    fit = gs.fit_grid(model_class.from_record(coin_model.to_record()))
    assert fit["theta"].mean() == pytest.approx(11 / 14)
