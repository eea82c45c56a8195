"""The checks that rows have the spread that their likelihood implies."""

from functools import partial

import numpy as np

import gridstan as gs
from error_rates.design import has_winner
from error_rates.scenario import Error, Scenario
from gridstan.diagnosis import ProblemCode


def simulate_daily_counts(rate_cv, rng):
    exposure = rng.lognormal(0, 0.5, 30)
    rates = 20 * rng.gamma(rate_cv**-2, rate_cv**2, 30) if rate_cv else 20
    model = gs.gamma_poisson(rng.poisson(rates * exposure), exposure=exposure)
    return ProblemCode.OVERDISPERSION in dict(model.check_failures)


def simulate_rare_successes(rng):
    trials = rng.integers(1, 200, 30)
    model = gs.beta_binomial(rng.binomial(trials, 0.01), trials)
    return ProblemCode.OVERDISPERSION in dict(model.check_failures)


def simulate_unequal_periods(rng):
    exposure = rng.lognormal(0, 1, 50)
    counts = rng.poisson(20 * exposure * rng.gamma(0.45**-2, 0.45**2, 50))
    periods = np.arange(50) < 45
    return has_winner(partial(gs.gamma_poisson, counts, exposure=exposure, groups=periods))


def simulate_observations(sd, rng):
    model = gs.normal_normal(rng.normal(0, sd, 30), sigma=1, prior_mean=0, prior_sd=10)
    return ProblemCode.SIGMA_MISMATCH in dict(model.check_failures)


SCENARIOS = [
    Scenario(
        "Overdispersion",
        Error.FALSE_ALARM,
        "30 daily counts",
        partial(simulate_daily_counts, 0),
        0.01,
        run_count=4000,
    ),
    Scenario(
        "Overdispersion",
        Error.FALSE_ALARM,
        "rare successes",
        simulate_rare_successes,
        0.01,
        run_count=4000,
    ),
    Scenario(
        "Overdispersion",
        Error.MISS,
        "a rate that varies by 30%",
        partial(simulate_daily_counts, 0.3),
        0.1,
    ),
    Scenario(
        "A winner, with overdispersion",
        Error.FALSE_ALARM,
        "45 unequal rows against 5",
        simulate_unequal_periods,
        0.1,
    ),
    Scenario(
        "A wrong `sigma`",
        Error.FALSE_ALARM,
        "30 normal values",
        partial(simulate_observations, 1),
        0.01,
        run_count=4000,
    ),
    Scenario(
        "A wrong `sigma`", Error.MISS, "twice the sd", partial(simulate_observations, 2), 0.01
    ),
]
