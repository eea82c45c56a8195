"""Simulation-based calibration of all three methods, and resource leaks over many fits."""

import gc
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import psutil
import pytest
from helpers import call_without_warnings
from scipy import stats

import gridstan as gs

# All tests run on one worker, so that the simulations run once.
pytestmark = [pytest.mark.stan, pytest.mark.xdist_group("calibration")]
ENGINES = ["cmdstan", *["stanli"] * 7]  # Used in rotation. CmdStan is several times slower.
FAMILIES = ["beta", "gamma", "normal"]
REPLICATE_COUNT = 30


class SimulationResults(NamedTuple):
    ranks: np.ndarray  # The posterior CDF at the true value, by (replicate, family, method).
    failure_count: int  # The number of data sets on which any method failed its diagnostics.
    state_before: dict
    state_after: dict
    rss_growth_bytes: int


def simulate_model(family, rng):
    """Return a model with a random prior and data drawn from it, and the true parameter value."""
    a, b, size = np.exp(rng.uniform(np.log([0.5, 0.5, 1]), np.log([50, 50, 1000])))
    if family == "beta":
        theta = rng.beta(a, b)
        successes = rng.binomial(int(size), theta)
        return gs.beta_binomial(successes, int(size), alpha=a, beta=b), theta
    if family == "gamma":
        rate = rng.gamma(a, 1 / b)
        count = rng.poisson(rate * size)
        return gs.gamma_poisson(count, shape=a, rate=b, exposure=size), rate
    mu = rng.normal(5, a)
    observations = rng.normal(mu, b, int(size))
    return gs.normal_normal(observations, sigma=b, prior_mean=5, prior_sd=a), mu


def capture_process_state(temporary_directory):
    """Return the resources and global settings that a fit must leave unchanged."""
    gc.collect()
    process = psutil.Process()
    return {
        "temporary_files": list(temporary_directory.iterdir()),
        "environment": dict(os.environ),
        "working_directory": Path.cwd(),
        "rc_params": dict(matplotlib.rcParams.copy()),
        "file_descriptor_count": process.num_fds(),
        "child_processes": process.children(),
    }


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Fit 90 simulated data sets by each method, and record the process state before and after."""
    rng = np.random.default_rng(3)
    failure_count = 0
    ranks = np.empty((REPLICATE_COUNT, len(FAMILIES), 3))
    temporary_directory = tmp_path_factory.mktemp("temporary")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(temporary_directory))
        for engine in ENGINES[:2]:  # Load the libraries and fill the caches before measuring.
            gs.plots.overview(gs.fit_mcmc(gs.beta_binomial(9, 10), engine=engine)).render_png()
        state_before = capture_process_state(temporary_directory)
        rss_before = psutil.Process().memory_info().rss
        for seed, (replicate, family_index) in enumerate(np.ndindex(ranks.shape[:2])):
            model, true_value = simulate_model(FAMILIES[family_index], rng)
            engine = ENGINES[replicate % len(ENGINES)]
            mcmc_fit = call_without_warnings(gs.fit_mcmc, model, seed=seed, engine=engine)
            exact_fit = call_without_warnings(gs.fit_exact, model)
            grid_fit = call_without_warnings(gs.fit_grid, model)
            fits = (exact_fit, grid_fit, mcmc_fit)
            (name,) = exact_fit.parameters
            ranks[replicate, family_index] = [fit[name].cdf(true_value) for fit in fits]
            failure_count += not all(gs.diagnose(fit).ok for fit in fits)
        gs.plots.overview(mcmc_fit).render_png()
        state_after = capture_process_state(temporary_directory)
        rss_growth_bytes = psutil.Process().memory_info().rss - rss_before
    return SimulationResults(ranks, failure_count, state_before, state_after, rss_growth_bytes)


def test_posterior_rank_of_true_value_is_uniform(results):
    assert stats.kstest(results.ranks, "uniform", axis=0).pvalue.min() > 0.005
    # The same test has the power to reject distorted ranks.
    assert stats.kstest(results.ranks.ravel() ** 2, "uniform").pvalue < 0.005


def test_diagnostics_rarely_fail_correctly_specified_models(results):
    assert results.failure_count <= 1


def test_repeated_fits_leak_no_resources(results):
    assert results.state_after == results.state_before
    assert results.rss_growth_bytes < 50e6  # Retaining every fit's draws would take 110 MB.
