"""The benchmark tasks in PyMC with nutpie."""

import functools

import arviz as az
import nutpie
import pymc as pm
from worker import SUCCESSES, TRIALS, run_worker

SAMPLER_OPTIONS = {"tune": 5000, "draws": 5000, "chains": 4, "seed": 89756, "progress_bar": False}


@functools.cache
def compile_cached(name):
    with pm.Model() as model:
        if name == "poisson":
            pm.Poisson("y", pm.Gamma("rate", 3, 1), observed=[2, 8])
        else:
            mean = pm.Beta("mean", 1, 1)
            spread = pm.HalfNormal("spread", 1)
            alpha = 1 / (spread**2 * (1 - mean))
            beta = 1 / (spread**2 * mean)
            theta = pm.Beta("theta", alpha, beta, shape=len(TRIALS))
            pm.Binomial("y", TRIALS, theta, observed=SUCCESSES)
    return nutpie.compile_pymc_model(model)


def fit_poisson():
    trace = nutpie.sample(compile_cached("poisson"), **SAMPLER_OPTIONS)
    return az.summary(trace, var_names=["rate"], round_to="none")["mean"].iloc[0]


def fit_pooled(draw_groups=False):
    trace = nutpie.sample(compile_cached("pooled"), save_warmup=False, **SAMPLER_OPTIONS)
    ess = az.ess(trace, var_names=["mean", "spread"])
    return float(trace.posterior["spread"].mean()), min(float(ess["mean"]), float(ess["spread"]))


run_worker(globals())
