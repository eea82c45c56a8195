"""The benchmark tasks in CmdStanPy and ArviZ."""

import functools
import tempfile
from pathlib import Path

import arviz_base
import arviz_stats
from cmdstanpy import CmdStanModel
from worker import COUNTS, DATA_BY_PROGRAM, HEAVY, SUCCESSES, TRIALS, read_program, run_worker

TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
SAMPLER_OPTIONS = {
    "iter_warmup": 5000,
    "iter_sampling": 5000,
    "seed": 89756,
    "show_progress": False,
}


def compile_uncached(name):
    path = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY.name), f"{name}.stan")
    path.write_text(read_program(name, edited=True))
    return CmdStanModel(stan_file=path)


compile_cached = functools.cache(compile_uncached)


def fit_poisson(counts=(2, 8), compile_model=compile_cached):
    result = compile_model("poisson").sample(
        {"N": len(counts), "y": list(counts)}, **SAMPLER_OPTIONS
    )
    tree = arviz_base.from_cmdstanpy(result)
    return arviz_stats.summary(tree, round_to="none")["mean"].iloc[0]


def fit_counts():
    return fit_poisson(COUNTS.tolist())


def compile_edited(name):
    compile_uncached(name)
    return 1


def fit_edited(name, parameter):
    tree = arviz_base.from_cmdstanpy(
        compile_uncached(name).sample(DATA_BY_PROGRAM[name], **SAMPLER_OPTIONS)
    )
    return arviz_stats.summary(tree, round_to="none").loc[parameter, "mean"]


def fit_with_cold_cache():
    compile_uncached("binomial").sample({"N": 10, "y": 9}, **SAMPLER_OPTIONS)
    return fit_poisson(compile_model=compile_uncached)


def fit_heavy(name, parameter):
    result = compile_cached(name).sample(HEAVY, seed=1, show_progress=False)
    ess = arviz_stats.ess(result.draws_xr())
    min_ess = min(float(variable_ess.min()) for variable_ess in ess.values())
    return result.stan_variable(parameter).mean(), min_ess


def fit_pooled(draw_groups=False):
    data = {"G": len(TRIALS), "n": TRIALS, "y": SUCCESSES, "prior": [1, 1]}
    result = compile_cached("pooled").sample(data, **SAMPLER_OPTIONS)
    ess = arviz_stats.ess(result.draws_xr(["mean", "spread"]))
    return result.stan_variable("spread").mean(), float(ess.to_array().min())


run_worker(globals())
