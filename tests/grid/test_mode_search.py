from functools import partial

import numpy as np
import pytest
from densities import REAL_LINE, compute_normal_logpdf, create_density, create_one_parameter_model
from scipy import stats

import gridstan as gs
from gridstan.grid.adaptive import compute_adaptive_grid
from gridstan.models.log_density import LogDensitySpec

SPIKE_HINTS = {"may_be_multimodal": True, "may_have_spikes": True}


def compute_spike_logpdf(x, center, sd):
    """Return the unnormalized log density of a standard normal plus a spike of equal mass."""
    return np.logaddexp(compute_normal_logpdf(x), compute_normal_logpdf(x, center, sd))


def test_spike_of_documented_minimum_width_is_detected():
    for center in np.random.default_rng(1).uniform(-3, 3, 12):
        logpdf = partial(compute_spike_logpdf, center=center, sd=2e-5)
        result = compute_adaptive_grid(create_density(logpdf, **SPIKE_HINTS))
        assert result.marginals["x"].mean() == pytest.approx(center / 2, abs=1e-6)


def test_spike_in_one_of_two_parameters_is_detected():
    def log_density(point):
        spike = compute_spike_logpdf(point["b"].value, 0.577, 4e-5)
        return compute_normal_logpdf(point["a"].value) + spike

    density = LogDensitySpec({"a": REAL_LINE, "b": REAL_LINE}, log_density, **SPIKE_HINTS)
    result = compute_adaptive_grid(density)
    assert result.marginals["b"].mean() == pytest.approx(0.577 / 2, abs=1e-4)


@pytest.mark.parametrize(("center", "sd"), [(17.3, 0.001), (-3.21, 0.0006), (251.7, 0.001)])
def test_spike_in_broad_likelihood_is_detected(center, sd):
    def log_likelihood(x):
        return np.logaddexp(stats.norm.logpdf(x, 0, 30), stats.norm.logpdf(x, center, sd))

    means = np.array([0, center])
    sds = np.array([30, sd])
    weights = stats.norm.pdf(means, 0, np.hypot(100, sds))
    expected_mean = np.average(means / (1 + (sds / 100) ** 2), weights=weights)
    fit = gs.fit_grid(create_one_parameter_model(stats.norm(0, 100), log_likelihood))
    assert fit["x"].mean() == pytest.approx(expected_mean, abs=1e-5)
