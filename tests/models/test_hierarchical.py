import dataclasses
import pickle
from itertools import cycle

import numpy as np
import pytest
from model_cases import create_random_hierarchical_model
from scipy import special, stats

import gridstan as gs
from gridstan.stan.log_prob import evaluate_log_density

EDGE_CASE_MODELS = [
    gs.pooled_beta_binomial([120, 145], 1000),
    gs.pooled_beta_binomial([5] * 20, 50),
    gs.pooled_beta_binomial([0] * 5, 20),
    gs.pooled_beta_binomial([20] * 5, 20),
    gs.pooled_beta_binomial([1, 0, 3e6, 2], [2, 1, 1e9, 1000]),
    gs.pooled_beta_binomial([10, 25, 0], [1e6, 1e6, 0]),
    gs.pooled_gamma_poisson([2, 8]),
    gs.pooled_gamma_poisson([7] * 30),
    gs.pooled_gamma_poisson([0, 0, 0], exposure=[1, 10, 100]),
    gs.pooled_gamma_poisson([0, 1, 1e7], exposure=[0.001, 2, 1e6]),
]


@pytest.mark.slow
def test_rat_posterior_matches_reference_values_and_its_draws(rat_tumor_data):
    fit = gs.fit_grid(
        gs.pooled_beta_binomial(
            rat_tumor_data.tumours, rat_tumor_data.rats, groups=rat_tumor_data.experiment
        )
    )
    assert round(fit["mean"].mean(), 3) == 0.144
    assert round(fit["theta[71]"].mean(), 2) == 0.21
    sample = pickle.loads(pickle.dumps(fit)).sample(100_000, parameters=["theta[1]", "theta[71]"])
    for name, draws in sample.items():
        row = fit.summary().loc[name]
        actual = list(row[["mean", "sd", "lower", "upper"]])
        expected = [draws.mean(), draws.std(), *draws.quantile([0.025, 0.975])]
        assert actual == pytest.approx(expected, abs=0.04 * row["sd"])
        assert fit[name].pdf(row["mode"]) >= fit[name].pdf(np.linspace(0.01, 0.5, 99)).max()
    lower, upper = fit["theta[71]"].hdi()
    assert fit["theta[71]"].pdf(lower) == pytest.approx(fit["theta[71]"].pdf(upper), rel=1e-4)


@pytest.mark.stan
@pytest.mark.parametrize(
    ("model", "engine"), list(zip(EDGE_CASE_MODELS, cycle(["cmdstan", "stanli"])))
)
def test_grid_and_mcmc_agree(model, engine):
    mcmc_fit = gs.fit_mcmc(model, engine=engine, iterations=3000, warmup=1000)
    assert gs.compare(gs.fit_grid(model), mcmc_fit)["agrees"].all()


@pytest.mark.stan
def test_grid_agrees_with_unmarginalized_stan_program(pump_failure_data):
    program = """
    data { array[10] int y; vector[10] t; real prior_mean; }
    parameters { real<lower=0> mean; real<lower=0> spread; vector<lower=0>[10] lambda; }
    model {
      mean ~ exponential(1 / prior_mean); spread ~ normal(0, 1);
      lambda ~ gamma(spread ^ -2, spread ^ -2 / mean); y ~ poisson(lambda .* t);
    }"""
    prior_mean = 5 * (pump_failure_data.failures / pump_failure_data.thousand_hours).mean()
    data = {
        "y": pump_failure_data.failures,
        "t": pump_failure_data.thousand_hours,
        "prior_mean": prior_mean,
    }
    grid_fit = gs.fit_grid(
        gs.pooled_gamma_poisson(
            pump_failure_data.failures, exposure=pump_failure_data.thousand_hours
        )
    )
    mcmc_fit = gs.fit_mcmc(gs.stan_model(program, data), adapt_delta=0.95)
    comparison = gs.compare(grid_fit, mcmc_fit)
    assert len(comparison) == 24
    assert comparison["agrees"].all()


@pytest.mark.stan
@pytest.mark.parametrize("is_binomial", [True, False])
def test_numpy_scipy_and_stan_log_densities_differ_by_a_constant(is_binomial):
    """NumPy and Stan sum over compressed values, and SciPy over every group."""
    rng = np.random.default_rng(0)
    size = rng.integers(1, 5000, 2000)
    counts = rng.binomial(size, rng.beta(3, 20, 2000))
    mean = rng.uniform(0.05, 0.3, 12)
    spread = np.geomspace(0.02, 3, 12)
    if is_binomial:
        model = gs.pooled_beta_binomial(counts, size)
        location_name = "log_odds"
        alpha = 1 / (spread**2 * (1 - mean))
        beta = 1 / (spread**2 * mean)
        scipy_terms = stats.betabinom.logpmf(counts[:, None], size[:, None], alpha, beta)
    else:
        model = gs.pooled_gamma_poisson(counts, exposure=size)
        location_name = "log_mean"
        probability = 1 / (1 + spread**2 * mean * size[:, None])
        scipy_terms = stats.nbinom.logpmf(counts[:, None], spread**-2, probability)
    (density,) = model.densities
    mean_support = density.supports["mean"]
    point = {
        "mean": mean_support.wrap_value(mean),
        "spread": density.supports["spread"].wrap_value(spread),
    }
    assert np.ptp(density.log_likelihood(point) - scipy_terms.sum(axis=0)) < 1e-5

    raw_spread = np.log(np.expm1(spread))
    stan_points = np.column_stack([raw_spread, mean_support.unconstrain(mean)])
    program = dataclasses.replace(model.program, parameters=("raw_spread", location_name))
    stan_log_density = evaluate_log_density(program, model.stan.data, stan_points)
    log_jacobian = special.log_expit(raw_spread) + mean_support.compute_log_jacobian(point["mean"])
    assert np.ptp(stan_log_density - log_jacobian - density.log_density(point)) < 1e-5


def test_exposure_unit_only_rescales_rates(pump_failure_data):
    def summarize_fit(exposure):
        return gs.fit_grid(
            gs.pooled_gamma_poisson(pump_failure_data.failures, exposure=exposure)
        ).summary()

    unit_ratio = 3.6e6
    original = summarize_fit(pump_failure_data.thousand_hours)
    rescaled = summarize_fit(pump_failure_data.thousand_hours * unit_ratio)
    rescaled.loc[rescaled.index != "spread"] *= unit_ratio
    np.testing.assert_allclose(original, rescaled, rtol=2e-3, atol=1e-6)
    np.testing.assert_allclose(original[["mean", "sd"]], rescaled[["mean", "sd"]], rtol=1e-6)


@pytest.mark.slow
def test_intervals_of_ten_thousand_groups_are_calibrated():
    rng = np.random.default_rng(0)
    true_rates = rng.beta(3, 17, 10_000)
    trials = rng.integers(1, 300, 10_000)
    fit = gs.fit_grid(gs.pooled_beta_binomial(rng.binomial(trials, true_rates), trials))
    rates = fit.summary().iloc[2:]
    contrast = gs.contrast(fit["theta[1]"], fit["theta[2]"])
    expected_difference = rates["mean"].iloc[1] - rates["mean"].iloc[0]
    assert contrast.difference.median == pytest.approx(expected_difference, abs=0.01)
    is_covered = (rates["lower"] < true_rates) & (true_rates < rates["upper"])
    assert is_covered.mean() == pytest.approx(0.95, abs=0.01)


@pytest.mark.stan
@pytest.mark.parametrize("seed", range(4))
def test_default_sampler_settings_give_no_divergences(seed):
    assert not gs.fit_mcmc(create_random_hierarchical_model(seed)).statistics["diverging"].any()
