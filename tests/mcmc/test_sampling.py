"""`fit_mcmc` from model to fit, with each engine."""

import numpy as np
import pytest
from distributed import Client, LocalCluster
from programs import MIXED_TYPES_PROGRAM, make_mixed_types_data
from scipy import stats

import gridstan as gs

pytestmark = pytest.mark.stan


@pytest.fixture
def default_fit(coin_model, engine):
    return gs.fit_mcmc(coin_model)


def test_default_run_has_four_chains_of_5000_draws(default_fit):
    array = default_fit.to_array()
    assert array.shape == (5000, 4, 2)
    assert 0.3 < gs.neff_ratio(default_fit)["theta"] < 0.45
    np.testing.assert_array_equal(default_fit.head(), array[:5, :, 0])


def test_draws_have_full_precision(default_fit):
    theta, lp = default_fit.to_array().T
    np.testing.assert_allclose(lp, 11 * np.log(theta) + 3 * np.log1p(-theta), rtol=1e-12)


def test_sequential_and_parallel_chains_give_identical_draws(coin_model, default_fit):
    sequential_fit = gs.fit_mcmc(coin_model, parallel_chains=1)
    np.testing.assert_array_equal(sequential_fit.to_array(), default_fit.to_array())


def test_seed_zero_is_reproducible_and_not_the_default(coin_model, default_fit):
    draws = gs.fit_mcmc(coin_model, seed=0).to_array()
    np.testing.assert_array_equal(gs.fit_mcmc(coin_model, seed=0).to_array(), draws)
    assert not np.array_equal(draws, default_fit.to_array())


def test_fit_prints_nothing_and_writes_no_file(
    coin_model, default_fit, capfd, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    gs.fit_mcmc(coin_model)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_thinning_applies_to_saved_warmup(engine, poisson_model):
    fit = gs.fit_mcmc(poisson_model, warmup=1001, thin=3, save_warmup=True)
    assert fit.size == (4, 3000)
    assert fit.datatree["warmup_posterior"].sizes["draw"] == 334


def test_dask_and_sequential_fits_give_identical_draws():
    models = [gs.beta_binomial(3, 10), gs.beta_binomial(7, 10), gs.pooled_gamma_poisson([2, 8, 5])]
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        for engine in ("cmdstan", "stanli"):  # A cluster is slow to start, so they share one.
            fits = client.gather(client.map(gs.fit_mcmc, models, engine=engine))
            for model, fit in zip(models, fits, strict=True):
                expected = gs.fit_mcmc(model, engine=engine)
                np.testing.assert_array_equal(fit.to_array(), expected.to_array())


def test_run_that_exceeds_memory_is_rejected():
    with pytest.raises(gs.InputError, match=r"quantities need about .* GB"):
        gs.fit_mcmc(
            gs.stan_model(MIXED_TYPES_PROGRAM, make_mixed_types_data(10_000)), iterations=10**7
        )


def test_ode_program_agrees_with_grid(engine):
    program = """
    functions { vector decay(real t, vector y, real k) { return -k * y; } }
    parameters { real<lower=0> k; }
    model { k ~ lognormal(0, 0.5); 0.4 ~ normal(ode_bdf(decay, [1]', 0, {1.0}, k)[1, 1], 0.05); }"""
    fit = gs.fit_mcmc(gs.stan_model(program), iterations=1000, show_progress=False)
    model = gs.custom_model(
        {"k": stats.lognorm(0.5)}, lambda point: stats.norm.logpdf(0.4, np.exp(-point["k"]), 0.05)
    )
    assert gs.compare(gs.fit_grid(model), fit)["agrees"].all()
