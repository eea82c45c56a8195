import numpy as np
import pytest
from consistency import assert_consistent
from hypothesis import given, settings
from hypothesis import strategies as st
from model_cases import BASEBALL_HITS, create_random_hierarchical_model
from scipy import special, stats

import gridstan as gs
from gridstan.distributions.population import PopulationPosterior


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([1, 2, 10, 50, 99, 999]), min_size=2, max_size=5), st.booleans())
def test_pooled_rate_is_consistent(events, is_binomial):
    if is_binomial:
        model = gs.pooled_beta_binomial(events, 2000)
    else:
        model = gs.pooled_gamma_poisson(events)
    assert_consistent(gs.fit_grid(model)[model.groups.variable].select((0,)), 1e-5)


def integrate_by_brute_force(model, group_index, x):
    """Return one group's CDF and density, by a midpoint rule finer than any component."""
    data = model.stan.data
    density = model.densities[0]
    support = density.supports["mean"]
    scale = min(np.sqrt(data["variance"]), 0.5)
    blocks = []
    for u in np.arange(0.025, np.arcsinh(6 / scale), 0.05):
        spread = scale * np.sinh(u)
        sd = np.sqrt(data["variance"] + spread**2 / np.sqrt(data["groups"]))
        step = min(spread, sd / 8)
        location = data["overall"] + np.arange(-14 * sd, 10 * sd, step)
        location = location[abs(location) < 30]
        blocks.append(np.broadcast_arrays(location, spread, step * np.cosh(u)))
    location, spread, area = np.hstack(blocks)
    point = {
        "mean": support.constrain(location),
        "spread": density.supports["spread"].wrap_value(spread),
    }
    log_jacobian = support.compute_log_jacobian(point["mean"])
    mass = special.softmax(density.log_density(point) + log_jacobian + np.log(area))
    has_mass = mass > 1e-9
    mass = mass[has_mass]
    mean = point["mean"].value[has_mass]
    spread = spread[has_mass]
    events = model.groups.totals.events[group_index]
    size = model.groups.totals.size[group_index]
    if model.groups.variable == "theta":
        alpha = 1 / (spread**2 * (1 - mean)) + events
        beta = 1 / (spread**2 * mean) + size - events
        posteriors = stats.beta(alpha, beta)
    else:
        posteriors = stats.gamma(spread**-2 + events, scale=1 / (spread**-2 / mean + size))
    return posteriors.cdf(x[:, None]) @ mass, posteriors.pdf(x[:, None]) @ mass


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        gs.pooled_beta_binomial(BASEBALL_HITS, 45),
        gs.pooled_beta_binomial([0] * 5000, 20),
        gs.pooled_beta_binomial([1e8, 1e8], 1e9),
        gs.pooled_beta_binomial([5] * 200, 50),
    ]
    + [create_random_hierarchical_model(seed) for seed in range(4)],
)
def test_group_rate_matches_brute_force(model):
    rate = gs.fit_grid(model)[model.groups.variable].select((0,))
    x = rate.ppf(np.linspace(0.05, 0.95, 13))
    expected_cdf, expected_pdf = integrate_by_brute_force(model, 0, x)
    assert abs(rate.cdf(x) - expected_cdf).max() < 0.001
    assert abs(rate.pdf(x) - expected_pdf).max() / expected_pdf.max() < 0.02


def count_local_extrema(rate):
    is_increasing = np.diff(rate.pdf(np.linspace(0.15, 0.5, 200))) > 0
    return np.count_nonzero(np.diff(is_increasing))


def test_rate_of_highest_group_is_unimodal():
    rate = gs.fit_grid(gs.pooled_beta_binomial(BASEBALL_HITS, 45))["theta[1]"]
    assert count_local_extrema(rate) == 1
    assert rate.mode() == pytest.approx(0.272, abs=0.0005)


def test_unsmoothed_mixture_is_multimodal(monkeypatch):
    all_components = property(lambda self: self.all_components)
    monkeypatch.setattr(PopulationPosterior, "thinned_components", all_components)
    assert (
        count_local_extrema(gs.fit_grid(gs.pooled_beta_binomial(BASEBALL_HITS, 45))["theta[1]"]) > 1
    )


@pytest.mark.stan
def test_mcmc_density_matches_grid():
    model = gs.pooled_beta_binomial(BASEBALL_HITS, 45)
    x = np.linspace(0.15, 0.5, 200)
    grid_pdf = gs.fit_grid(model)["theta[1]"].pdf(x)
    mcmc_pdf = gs.fit_mcmc(model)["theta[1]"].pdf(x)
    assert abs(mcmc_pdf - grid_pdf).max() < 0.05 * grid_pdf.max()


def test_fixed_grid_rates_match_adaptive_grid():
    model = gs.pooled_beta_binomial(BASEBALL_HITS, 45)
    x = np.linspace(0.15, 0.5, 50)
    points = {"mean": np.linspace(0.15, 0.4, 400), "spread": np.arange(0.002, 1, 0.004)}
    fixed_cdf = gs.fit_grid(model, points)["theta[1]"].cdf(x)
    adaptive_cdf = gs.fit_grid(model)["theta[1]"].cdf(x)
    assert abs(fixed_cdf - adaptive_cdf).max() < 0.01
