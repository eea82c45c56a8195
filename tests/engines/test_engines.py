"""Engine selection, and agreement between the posteriors of the two engines."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from benchmarks.peers.worker import HEAVY, PROGRAMS, SUCCESSES, TRIALS
from helpers import call_without_warnings, start_python, wait_for_success
from model_cases import BASEBALL_HITS, CONJUGATE_CASES, GROUPED_MODEL, HIERARCHICAL_MODEL

import gridstan as gs
from gridstan.stan import install, program

# A tenth of the benchmark's rows, so that each program samples quickly.
SMALL_DATA = HEAVY | {"N": 150, "M": 12}
SMALL_DATA |= {name: HEAVY[name][:150] for name in ("x", "g", "y", "w")}
SMALL_DATA |= {name: HEAVY[name][::5] for name in ("t", "v")}
DATA_BY_PROGRAM = {
    "binomial": {"N": 10, "y": 9},
    "poisson": {"N": 2, "y": [2, 8]},
    "pooled": {"G": 10, "n": TRIALS[:10], "y": SUCCESSES[:10], "prior": [1, 1]},
    "schools": {"J": 4, "effect": [28, 8, -3, 7], "error": [15, 10, 16, 11]},
}
MODELS = {name: make_model() for name, (make_model, _) in CONJUGATE_CASES.items()}
MODELS |= {
    "groups": GROUPED_MODEL,
    "pooled counts": HIERARCHICAL_MODEL,
    "pooled": gs.pooled_beta_binomial(BASEBALL_HITS, 45),
}
MAX_Z_SCORE = 4.5  # Over about 250 comparisons, the false positive rate is 1 in 500 seeds.


def compute_max_z_score(first_fit, second_fit):
    """Return the largest difference between means or sds, in Monte Carlo standard errors."""
    z_scores = []
    for name in first_fit.draws:
        first = first_fit[name]
        second = second_fit[name]
        first_mcse = first.compute_monte_carlo_error()
        second_mcse = second.compute_monte_carlo_error()
        mean_z_score = (first.mean() - second.mean()) / np.hypot(first_mcse.mean, second_mcse.mean)
        sd_z_score = (first.std() - second.std()) / np.hypot(first_mcse.sd, second_mcse.sd)
        z_scores += [np.ravel(mean_z_score), np.ravel(sd_z_score)]
    return abs(np.concatenate(z_scores)).max()


def fit_with_engine(engine, model):
    """Use a different seed per engine, because the same seed can give identical draws."""
    options = {"iterations": 2000, "warmup": 500, "seed": len(engine), "show_progress": False}
    return call_without_warnings(gs.fit_mcmc, model, engine=engine, **options)


@pytest.mark.stan
@pytest.mark.parametrize("name", MODELS)
def test_engines_agree_on_built_in_model(name):
    cmdstan_fit = fit_with_engine("cmdstan", MODELS[name])
    stanli_fit = fit_with_engine("stanli", MODELS[name])
    assert compute_max_z_score(cmdstan_fit, stanli_fit) < MAX_Z_SCORE


@pytest.mark.stan
@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*.stan")), ids=lambda path: path.stem)
def test_engines_agree_on_benchmark_program(path):
    model = gs.stan_model(path, DATA_BY_PROGRAM.get(path.stem, SMALL_DATA))
    cmdstan_fit = fit_with_engine("cmdstan", model)
    stanli_fit = fit_with_engine("stanli", model)
    assert cmdstan_fit.parameters == stanli_fit.parameters
    assert compute_max_z_score(cmdstan_fit, stanli_fit) < MAX_Z_SCORE


def test_z_score_threshold_detects_one_extra_success():
    fits = [fit_with_engine("stanli", gs.beta_binomial(successes, 50)) for successes in (20, 21)]
    assert compute_max_z_score(*fits) > MAX_Z_SCORE


@pytest.mark.stan
def test_fit_report_and_saved_file_record_engine(engine, coin_model, tmp_path):
    original_fit = gs.fit_mcmc(coin_model)
    original_fit.save(tmp_path / "fit.nc")
    gs.write_report(tmp_path / "report.html", original_fit)
    for fit in (original_fit, gs.load(tmp_path / "fit.nc")):
        assert fit.settings["engine"] == engine
        assert fit.method_description.lower().endswith(f"by {engine}")
    assert f"engine = {engine}" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("argument", "environment_value", "platform", "expected"),
    [
        (None, "", "linux", "cmdstan"),
        (None, "", "win32", "stanli"),
        (None, "stanli", "linux", "stanli"),
        (None, "cmdstan", "win32", "cmdstan"),
        ("cmdstan", "stanli", "linux", "cmdstan"),
    ],
)
def test_engine_resolution_order(argument, environment_value, platform, expected, monkeypatch):
    monkeypatch.setenv("GRIDSTAN_ENGINE", environment_value)
    monkeypatch.setattr(sys, "platform", platform)
    assert program.resolve_engine(argument, is_built_in=True) == expected


def test_user_program_never_defaults_to_stanli(monkeypatch):
    monkeypatch.delenv("GRIDSTAN_ENGINE", raising=False)
    monkeypatch.setattr(sys, "platform", "win32")
    assert program.resolve_engine() == "cmdstan"


def test_toolchain_error_on_windows_names_wsl_and_stanli(monkeypatch):
    monkeypatch.setattr(install, "find_toolchain", lambda: None)
    monkeypatch.setattr(install, "os", SimpleNamespace(name="nt"))
    with pytest.raises(gs.StanError, match=r"WSL.*engine='stanli'"):
        install.require_toolchain()


@pytest.mark.stan
def test_timeout_is_one_deadline_for_all_chains(coin_model, coin_mcmc_fit, engine, monkeypatch):
    """With a clock that advances one second for each reading, no chain exceeds the timeout."""
    clock = SimpleNamespace(monotonic=itertools.count().__next__)
    monkeypatch.setattr("gridstan.engines.sampler_config.time", clock)
    monkeypatch.setattr(f"gridstan.engines.{engine}.time", clock)
    options = {"chains": 200, "parallel_chains": 1, "iterations": 100_000, "warmup": 99_990}
    with pytest.raises(gs.StanError, match="timed out after 5 s"):
        gs.fit_mcmc(coin_model, timeout=5, **options)
    assert clock.monotonic() == 7


def test_unknown_engine_is_rejected(coin_model, monkeypatch):
    monkeypatch.setenv("GRIDSTAN_ENGINE", "stanley")
    with pytest.raises(gs.InputError, match=r"GRIDSTAN_ENGINE must be one of .*got 'stanley'"):
        gs.fit_mcmc(coin_model)


@pytest.mark.slow
def test_missing_stanli_error_gives_install_command(tmp_path):
    code = """
import gridstan as gs, gridstan.stan.program
gridstan.stan.program.has_supported_stanli = lambda: False
for call in (lambda: gs.fit_mcmc(gs.beta_binomial(9, 10)), lambda: gs.stan_model("model { }")):
    try:
        call()
    except gs.StanError as error:
        print(error)
"""
    process = start_python(code, GRIDSTAN_ENGINE="stanli", GRIDSTAN_CACHE=tmp_path)
    stdout, _ = wait_for_success(process)
    assert stdout.count("pip install 'stanli==0.24.*'") == 2
    assert not list(tmp_path.iterdir())
