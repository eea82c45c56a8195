"""The benchmark tasks in NumPyro."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from worker import run_worker

numpyro.set_host_device_count(4)


def define_model(counts):
    rate = numpyro.sample("rate", dist.Gamma(3, 1))
    numpyro.sample("y", dist.Poisson(rate), obs=counts)


SAMPLER = MCMC(
    NUTS(define_model), num_warmup=5000, num_samples=5000, num_chains=4, progress_bar=False
)


def fit_poisson():
    SAMPLER.run(jax.random.PRNGKey(89756), np.array([2, 8]))
    return numpyro.diagnostics.summary(SAMPLER.get_samples(group_by_chain=True))["rate"]["mean"]


run_worker(globals())
