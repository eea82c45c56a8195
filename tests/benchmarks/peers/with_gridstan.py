"""The benchmark tasks in gridstan, on the engine that GRIDSTAN_ENGINE selects."""

import os
import shutil
import warnings

import numpy as np
from worker import ARMS, COUNTS, DATA_BY_PROGRAM, HEAVY, SUCCESSES, TRIALS, read_program, run_worker

import gridstan as gs
from gridstan.stan import compilation, install

warnings.simplefilter("ignore", gs.ApproximationWarning)
TILED_COUNTS = np.tile(COUNTS, 100)


def fit_poisson(counts=(2, 8)):
    result = gs.fit_mcmc(gs.gamma_poisson(counts, shape=3, rate=1))
    gs.diagnose(result)
    gs.rhat(result)
    gs.neff_ratio(result)
    return result["lambda"].mean()


def compare_arms():
    for successes, trials in ARMS:
        result = gs.fit_exact(gs.beta_binomial(successes, trials, groups=["A", "B"]))
        contrast = gs.contrast(result["theta[A]"], result["theta[B]"])
        result.summary()
        _ = contrast.expected_loss
    return contrast.prob_greater


def fit_counts():
    return fit_poisson(COUNTS)


def fit_tiled_counts():
    return fit_poisson(TILED_COUNTS)


def compile_edited(name):
    model = gs.stan_model(read_program(name, edited=True), DATA_BY_PROGRAM[name])
    compilation.get_executable(model.program)
    return 1


def fit_edited(name, parameter):
    model = gs.stan_model(read_program(name, edited=True), DATA_BY_PROGRAM[name])
    return gs.fit_mcmc(model)[parameter].mean()


def fit_with_cold_cache():
    if os.environ["GRIDSTAN_ENGINE"] == "cmdstan":
        cmdstan_directory = install.require_toolchain().cmdstan
        shutil.rmtree(cmdstan_directory / "stan/src/stan/model/model_header.hpp.gch")
        shutil.rmtree(install.get_executable_cache_directory(), ignore_errors=True)
    gs.fit_mcmc(gs.beta_binomial(9, 10, alpha=2, beta=2))
    return fit_poisson()


def fit_heavy(name, parameter):
    result = gs.fit_mcmc(gs.stan_model(read_program(name), HEAVY), iterations=2000, seed=1)
    return result[parameter].mean(), gs.diagnose(result).table["ess_bulk"].drop("lp__").min()


def fit_pooled(draw_groups=False):
    result = gs.fit_mcmc(gs.pooled_beta_binomial(SUCCESSES, TRIALS))
    if draw_groups:  # The peers always sample every group's rate; gridstan does so lazily.
        result.to_array()
    return result["spread"].mean(), gs.diagnose(result).table["ess_bulk"][["mean", "spread"]].min()


run_worker(globals())
