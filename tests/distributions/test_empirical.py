import numpy as np
import pytest
from helpers import assert_fit_warns, join_problems, make_datatree, make_normal_draws
from programs import make_scenario_model

import gridstan as gs
from gridstan.analysis.diagnose import as_fit


@pytest.mark.stan
def test_nan_draws_make_every_summary_nan():
    fit = assert_fit_warns(gs.fit_mcmc, make_scenario_model("root"), iterations=2000)
    y = fit["y"]
    assert np.isnan([y.cdf(100), y.pdf(1), y.ppf(0.1), y.mean(), y.mode(), *y.hdi()]).all()
    nan_count = np.isnan(y.values).sum()
    expected = f"y are NaN or infinite, so their summaries are undefined: {nan_count:,} "
    assert expected in join_problems(fit)


@pytest.mark.stan
def test_nan_argument_returns_nan(coin_mcmc_fit):
    theta = coin_mcmc_fit["theta"]
    assert np.isnan([theta.cdf(np.nan), theta.pdf(np.nan), theta.ppf(np.nan)]).all()
    assert theta.cdf([np.nan, 2])[1] == 1


def test_mode_and_density_are_robust_to_heavy_tails():
    cauchy = np.random.default_rng(0).standard_cauchy((4, 5000))
    lognormal = np.exp(2 * make_normal_draws(5).reshape(4, -1))
    fit = as_fit(make_datatree(cauchy=cauchy, lognormal=lognormal))
    assert abs(fit["cauchy"].mode()) < 0.3
    assert fit["cauchy"].pdf(0) == pytest.approx(0.318, rel=0.1)
    assert fit["lognormal"].mode() < 0.3
    assert fit["lognormal"].pdf(1) == pytest.approx(0.2, rel=0.25)
