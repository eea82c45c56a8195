"""The checks of chains, on synthetic draws, and the check of a custom model's likelihood."""

from functools import partial

import numpy as np
from helpers import make_datatree
from scipy import signal, stats

import gridstan as gs
from error_rates.scenario import Error, Scenario
from gridstan.diagnosis import ProblemCode
from gridstan.mcmc.diagnostics import _check_bfmi

SHAPE = (4, 1000)  # Chains and draws, as in a default fit.


def draw_autoregressive(rng, correlation):
    """Return stationary standard normal AR(1) chains."""
    innovations = rng.normal(size=SHAPE)
    innovations[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], innovations)


def has_failure(draws, code):
    failures = gs.diagnose(make_datatree(x=draws)).failures
    return any(failure.code is code for failure in failures)


def simulate_convergence(rng, correlation, shift=0):
    draws = draw_autoregressive(rng, correlation)
    draws[0] += shift
    return has_failure(draws, ProblemCode.CONVERGENCE)


def simulate_tail(rng, distribution):
    return has_failure(distribution.rvs(SHAPE, random_state=rng), ProblemCode.HEAVY_TAIL)


def simulate_energy(rng, bfmi):
    energy = draw_autoregressive(rng, correlation=1 - bfmi / 2)
    return bool(_check_bfmi(energy).failures)


def has_unlogged_failure(priors, log_likelihood):
    return bool(gs.custom_model(priors, log_likelihood)._check_likelihood())


def simulate_binomial_likelihood(rng, is_logged):
    trials = rng.integers(1, 200)
    successes = rng.binomial(trials, rng.uniform())
    function = stats.binom.logpmf if is_logged else stats.binom.pmf
    return has_unlogged_failure(
        {"theta": stats.beta(2, 2)}, lambda point: function(successes, trials, point["theta"])
    )


def simulate_normal_likelihood(rng, is_logged):
    """Use scales from 0.001 to 1,000. At small ones the log likelihood is positive."""
    scale = 10 ** rng.uniform(-3, 3)
    values = rng.normal(rng.normal(0, scale), scale, rng.integers(2, 50))

    def compute_likelihood(point):
        terms = stats.norm.logpdf(values, point["mu"][..., None], point["sigma"][..., None])
        return terms.sum(axis=-1) if is_logged else np.exp(terms.sum(axis=-1))

    priors = {"mu": stats.norm(0, 2 * scale), "sigma": stats.expon(0, scale)}
    return has_unlogged_failure(priors, compute_likelihood)


# A diagnosis takes about 15 ms, so these have fewer runs than the default.
convergence_scenario = partial(Scenario, "R-hat and ESS", run_count=400, quick_run_count=30)
tail_scenario = partial(Scenario, "Pareto k", run_count=400, quick_run_count=30)
likelihood_scenario = partial(Scenario, "Unlogged likelihood")

SCENARIOS = [
    convergence_scenario(
        Error.FALSE_ALARM,
        "an autocorrelation of 0.5",
        partial(simulate_convergence, correlation=0.5),
        max_rate=0.01,
    ),
    convergence_scenario(
        Error.MISS,
        "one chain shifted by 0.5 sd",
        partial(simulate_convergence, correlation=0.5, shift=0.5),
        max_rate=0.05,
    ),
    convergence_scenario(
        Error.MISS,
        "an autocorrelation of 0.9",
        partial(simulate_convergence, correlation=0.9),
        max_rate=0.01,
    ),
    tail_scenario(
        Error.FALSE_ALARM,
        "Student t with 4 df",
        partial(simulate_tail, distribution=stats.t(4)),
        max_rate=0.01,
    ),
    tail_scenario(
        Error.FALSE_ALARM,
        "a lognormal with sigma 1",
        partial(simulate_tail, distribution=stats.lognorm(1)),
        max_rate=0.01,
    ),
    tail_scenario(
        Error.MISS,
        "a Cauchy",
        partial(simulate_tail, distribution=stats.cauchy()),
        max_rate=0.05,
    ),
    Scenario(
        "E-BFMI",
        Error.FALSE_ALARM,
        "a true E-BFMI of 0.5",
        partial(simulate_energy, bfmi=0.5),
        max_rate=0.01,
    ),
    Scenario(
        "E-BFMI",
        Error.MISS,
        "a true E-BFMI of 0.2",
        partial(simulate_energy, bfmi=0.2),
        max_rate=0.01,
    ),
    likelihood_scenario(
        Error.FALSE_ALARM,
        "a binomial log PMF",
        partial(simulate_binomial_likelihood, is_logged=True),
        max_rate=0.01,
    ),
    likelihood_scenario(
        Error.FALSE_ALARM,
        "a normal log density at any scale",
        partial(simulate_normal_likelihood, is_logged=True),
        max_rate=0.01,
    ),
    likelihood_scenario(
        Error.MISS,
        "a binomial PMF",
        partial(simulate_binomial_likelihood, is_logged=False),
        max_rate=0.01,
    ),
    likelihood_scenario(
        Error.MISS,
        "a normal density at any scale",
        partial(simulate_normal_likelihood, is_logged=False),
        max_rate=0.01,
    ),
]
