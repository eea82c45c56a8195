import numpy as np
import pytest
from helpers import call_without_warnings
from programs import REAL_SUPPORT

import gridstan as gs


@pytest.mark.stan
def test_random_transformed_data_is_equal_across_batches_and_mcmc():
    program = """transformed data { vector[20] y; for (i in 1:20) y[i] = normal_rng(0, 1); }
    parameters { real mu; }
    model { y ~ normal(mu, 1); }
    generated quantities { real average = mean(y); }"""
    model = gs.stan_model(program, support={"mu": (-np.inf, np.inf)})
    mu = gs.fit_grid(model)["mu"]
    assert mu.std() == pytest.approx(20**-0.5, rel=1e-8)
    assert mu.mean() == pytest.approx(gs.fit_mcmc(model)["average"].mean(), abs=1e-8)


@pytest.mark.stan
def test_grid_tolerates_rejected_extreme_points():
    program = """parameters { real mu; real log_sigma; }
    model { mu ~ normal(500, 10); log_sigma ~ normal(0, 1);
            [501, 503, 502]' ~ normal(mu, exp(log_sigma)); }"""
    model = gs.stan_model(program, support={"mu": REAL_SUPPORT, "log_sigma": REAL_SUPPORT})
    grid_fit = gs.fit_grid(model)
    mcmc_fit = call_without_warnings(gs.fit_mcmc, model, adapt_delta=0.95)
    assert gs.compare(grid_fit, mcmc_fit)["agrees"].all()


@pytest.mark.stan
def test_grid_accepts_singleton_tuple_array():
    program = """data { array[1] tuple(int, int) rows; }
    parameters { real<lower=0, upper=1> theta; }
    model { rows[1].1 ~ binomial(rows[1].2, theta); }"""
    model = gs.stan_model(program, {"rows": [(9, 10)]}, support={"theta": (0, 1)})
    assert gs.fit_grid(model)["theta"].mean() == pytest.approx(10 / 12)
