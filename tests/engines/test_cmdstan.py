"""Behavior that is specific to the CmdStan engine."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from programs import fit_short_run, get_initial_values, make_cities_model, make_scenario_model

import gridstan as gs


@pytest.mark.stan
def test_chain_ids_select_rng_streams_and_preserve_inits_order():
    model = make_scenario_model("normal")
    inits = [{"x": x} for x in (1, 2, 3)]
    assert get_initial_values(model, "x", chains=3, chain_ids=9, inits=inits) == [1, 2, 3]
    single_chain = fit_short_run(model, chains=1, chain_ids=20).draws["x"][0]
    three_chains = fit_short_run(model, chains=3, chain_ids=[5, 20, 9]).draws["x"]
    np.testing.assert_array_equal(three_chains[1], single_chain)


@pytest.mark.stan
@pytest.mark.parametrize("thread_count", [None, "3"])
def test_logger_and_environment_are_restored(thread_count, coin_model, monkeypatch, caplog):
    monkeypatch.delenv("STAN_NUM_THREADS", raising=False)
    if thread_count:
        monkeypatch.setenv("STAN_NUM_THREADS", thread_count)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(gs.fit_mcmc, [coin_model] * 3))
    assert os.environ.get("STAN_NUM_THREADS") == thread_count
    assert not logging.getLogger("cmdstanpy").disabled
    assert "cmdstanpy" not in caplog.text


@pytest.mark.stan
def test_mismatched_coords_are_rejected_before_sampling(engine):
    model = make_cities_model(dims={"m": ["city", "side"]}, coords={"side": ["a", "b", "c"]})
    with pytest.raises(gs.InputError, match="side"):
        gs.fit_mcmc(model, iterations=10**9, warmup=10**9 - 100, timeout=20)


@pytest.mark.stan
def test_sd_is_accurate_for_large_mean():
    fit = gs.fit_mcmc(gs.stan_model("parameters { real mu; } model { mu ~ normal(1e9, 1); }"))
    tolerance = 4 * fit["mu"].compute_monte_carlo_error().sd
    assert fit["mu"].std() == pytest.approx(1, abs=tolerance)


@pytest.mark.stan
def test_threads_per_chain_is_passed_to_cmdstan(capsys):
    program = """
    functions { real part(array[] real y, int start, int end, real mu) {
      return normal_lpdf(y | mu, 1); } }
    parameters { real mu; } model { target += reduce_sum(part, {1.0, 2, 3, 6}, 1, mu); }"""
    model = gs.stan_model(program)
    fit = fit_short_run(model, threads_per_chain=2, show_console=True, iterations=1000)
    assert capsys.readouterr().out.count("num_threads = 2") == 4
    tolerance = 4 * fit["mu"].compute_monte_carlo_error().mean
    assert fit["mu"].mean() == pytest.approx(3, abs=tolerance)


@pytest.mark.parametrize(
    ("options", "expected"), [({}, True), ({"parallel_chains": 1}, False), ({"chains": 1}, False)]
)
def test_parallel_chains_in_one_process_compile_with_threads(
    coin_model, options, expected, monkeypatch
):
    def stop_before_compiling(_, *, threads):
        raise InterruptedError(threads)

    monkeypatch.setattr("gridstan.engines.cmdstan.get_executable", stop_before_compiling)
    with pytest.raises(InterruptedError) as exc_info:
        gs.fit_mcmc(coin_model, force_one_process_per_chain=False, **options)
    assert exc_info.value.args == (expected,)
