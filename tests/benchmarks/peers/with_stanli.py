"""The benchmark tasks in stanli, without gridstan."""

import functools
import json

import stanli
from worker import COUNTS, DATA_BY_PROGRAM, HEAVY, SUCCESSES, TRIALS, read_program, run_worker

SAMPLER_OPTIONS = {"warmup": 5000, "samples": 5000, "seed": 89756, "refresh": 0}


@functools.cache
def build_cached(name, data):
    return stanli.Model(stan_code=read_program(name), data=data)


def sample_and_diagnose(model, **options):
    result = model.sample(**options)
    result.diagnose()
    return result


def fit_poisson(counts=(2, 8)):
    model = build_cached("poisson", json.dumps({"N": len(counts), "y": counts}))
    return sample_and_diagnose(model, **SAMPLER_OPTIONS)["lambda"].mean()


def fit_counts():
    return fit_poisson(COUNTS.tolist())


def fit_edited(name, parameter):
    model = stanli.Model(stan_code=read_program(name, edited=True), data=DATA_BY_PROGRAM[name])
    return sample_and_diagnose(model, **SAMPLER_OPTIONS)[parameter].mean()


def fit_with_cold_cache():
    build_cached.cache_clear()
    fit_edited("binomial", "theta")
    return fit_poisson()


def fit_heavy(name, parameter):
    result = stanli.Model(stan_code=read_program(name), data=HEAVY).sample(seed=1, refresh=0)
    return result[parameter].mean(), result.summary().ess_bulk.min()


def fit_pooled(draw_groups=False):
    data = {"G": len(TRIALS), "n": TRIALS, "y": SUCCESSES, "prior": [1, 1]}
    result = stanli.Model(stan_code=read_program("pooled"), data=data).sample(**SAMPLER_OPTIONS)
    return result["spread"].mean(), result.summary(["mean", "spread"]).ess_bulk.min()


run_worker(globals())
