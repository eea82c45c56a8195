import json
import math
import pickle

import numpy as np
import pytest
from helpers import assert_fit_warns, call_without_warnings
from programs import (
    BIMODAL_PROGRAM,
    FUNNEL_PROGRAM,
    NORMAL_DATA,
    NORMAL_PROGRAM,
    POSITIVE_SUPPORT,
    REAL_SUPPORT,
    REJECTING_PROGRAM,
)
from scipy import stats

import gridstan as gs
from gridstan.diagnosis import ProblemCode

pytestmark = pytest.mark.stan


@pytest.fixture
def reduced_spike_search(monkeypatch):
    """Shrink the search for narrow modes, which would dominate the test's run time."""
    monkeypatch.setattr("gridstan.grid.mode_search._SPIKE_POINTS", 8000)


def collect_grid_problems(model):
    """Fit `model`, which must fail, and join the messages of the grid's checks."""
    failures = assert_fit_warns(gs.fit_grid, model).diagnosis.failures
    return " ".join(message for code, message in failures if code == ProblemCode.GRID)


def test_grid_requires_support(forbid_compilation):
    with pytest.raises(gs.InputError, match="support="):
        gs.fit_grid(gs.stan_model(BIMODAL_PROGRAM))


def test_support_must_name_every_parameter(forbid_compilation):
    with pytest.raises(gs.InputError, match="exactly mu, sigma"):
        gs.stan_model(NORMAL_PROGRAM, NORMAL_DATA, support={"mu": REAL_SUPPORT})


def test_support_requires_scalar_parameters(forbid_compilation):
    with pytest.raises(gs.InputError, match="scalar"):
        gs.stan_model(FUNNEL_PROGRAM, support={"y": REAL_SUPPORT, "x": REAL_SUPPORT})


@pytest.fixture(scope="module")
def grid_fit(tmp_path_factory):
    """Fit a pickled model with data from a file, and `support` not in declaration order."""
    path = tmp_path_factory.mktemp("data") / "data.json"
    path.write_text(json.dumps(NORMAL_DATA))
    model = gs.stan_model(
        NORMAL_PROGRAM, path, support={"sigma": POSITIVE_SUPPORT, "mu": REAL_SUPPORT}
    )
    return gs.fit_grid(pickle.loads(pickle.dumps(model)))


def test_grid_matches_equivalent_custom_model(grid_fit):
    def compute_log_likelihood(parameters):
        mu = parameters["mu"][:, None]
        sigma = parameters["sigma"][:, None]
        return stats.norm.logpdf(NORMAL_DATA["y"], mu, sigma).sum(axis=1)

    priors = {"mu": stats.norm(0, 10), "sigma": stats.expon()}
    expected = gs.fit_grid(gs.custom_model(priors, compute_log_likelihood)).summary()
    np.testing.assert_allclose(grid_fit.summary(), expected, atol=1e-4)


def test_grid_agrees_with_mcmc(grid_fit):
    mcmc_fit = call_without_warnings(gs.fit_mcmc, grid_fit.model)
    assert gs.compare(grid_fit, mcmc_fit)["agrees"].all()


def test_fixed_grid_agrees_with_adaptive_grid(grid_fit):
    points = {"mu": np.linspace(-5, 8, 330), "sigma": np.linspace(0, 8, 330)}
    assert gs.compare(grid_fit, gs.fit_grid(grid_fit.model, points))["agrees"].all()


def test_support_that_excludes_a_mode_fails(reduced_spike_search):
    model = gs.stan_model(BIMODAL_PROGRAM, support={"mu": POSITIVE_SUPPORT})
    assert "0.3 of the mass" in collect_grid_problems(model)


def test_support_that_excludes_negligible_mass_adds_note(reduced_spike_search):
    fit = gs.fit_grid(gs.stan_model(BIMODAL_PROGRAM, support={"mu": (-20, 20)}))
    assert "negligible mass" in gs.diagnose(fit).notes[0]


def test_support_narrower_than_declared_bounds_fails(reduced_spike_search):
    model = gs.stan_model(
        NORMAL_PROGRAM, NORMAL_DATA, support={"mu": REAL_SUPPORT, "sigma": (0.6, math.inf)}
    )
    assert "support restricts sigma" in collect_grid_problems(model)


def test_support_wider_than_declared_bounds_raises(reduced_spike_search):
    model = gs.stan_model(
        NORMAL_PROGRAM, NORMAL_DATA, support={"mu": REAL_SUPPORT, "sigma": REAL_SUPPORT}
    )
    with pytest.raises(gs.InputError, match="support disagrees"):
        gs.fit_grid(model)


def test_reject_inside_support_raises_with_its_message(reduced_spike_search):
    model = gs.stan_model(
        REJECTING_PROGRAM, {"limit": 1, "fatal": 1e300}, support={"x": REAL_SUPPORT}
    )
    with pytest.raises(gs.InputError, match=r"(?s)support disagrees.*too big"):
        gs.fit_grid(model)


def test_grid_detects_mode_that_rhat_misses():
    model = gs.stan_model(BIMODAL_PROGRAM, support={"mu": REAL_SUPPORT})
    mcmc_fit = gs.fit_mcmc(model, inits={"mu": 10})
    grid_fit = gs.fit_grid(model)
    assert mcmc_fit.diagnosis.ok
    assert grid_fit["mu"].mean() == pytest.approx(4, abs=1e-6)
    row = gs.compare(grid_fit, mcmc_fit).iloc[1]
    assert not row["agrees"]
    assert row["cdf_gap"] == pytest.approx(0.3, abs=0.01)


def test_improper_posterior_fails(reduced_spike_search):
    model = gs.stan_model(
        "parameters { real x; } model { target += log_inv_logit(x); }", support={"x": REAL_SUPPORT}
    )
    assert "improper" in collect_grid_problems(model)
