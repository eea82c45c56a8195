"""The checks of a prior, and of a sequence of updates."""

from functools import partial

import numpy as np

import gridstan as gs
from error_rates.scenario import Error, Scenario
from gridstan.diagnosis import ProblemCode

CONFLICT = "Prior-data conflict"
RANKING = "Prior-driven ranking"
UPDATES = "Daily updates"
ARMS = ["a", "b"]
DAY_COUNT = 30


def simulate_conflict(group_count, rate_ratio, rng):
    """Draw rates from the prior, and multiply them by `rate_ratio`."""
    successes = rng.binomial(1000, rate_ratio * rng.beta(50, 950, group_count))
    model = gs.beta_binomial(successes, 1000, alpha=50, beta=950, groups=range(group_count))
    return ProblemCode.PRIOR_DATA_CONFLICT in dict(model.check_failures)


def simulate_ranking(rates, exposure, rng):
    counts = rng.poisson(np.multiply(rates, exposure))
    model = gs.gamma_poisson(counts, exposure=exposure, groups=ARMS)
    return ProblemCode.PRIOR_DRIVEN_RANKING in dict(model.check_failures)


def simulate_updates(final_rate, rng):
    """Return whether the last update fails. The rate is 10%, and `final_rate` in the last half."""
    fit = None
    for rate in np.repeat([0.1, final_rate], DAY_COUNT // 2):
        successes = rng.binomial(1000, rate, len(ARMS))
        fit = gs.fit_exact(gs.beta_binomial(successes, 1000, groups=ARMS, prior=fit))
    return not fit.diagnosis.ok


SCENARIOS = [
    Scenario(
        CONFLICT, Error.FALSE_ALARM, "a rate from the prior", partial(simulate_conflict, 1, 1), 0.01
    ),
    Scenario(
        CONFLICT,
        Error.FALSE_ALARM,
        "50 rates from the prior",
        partial(simulate_conflict, 50, 1),
        0.01,
    ),
    Scenario(
        CONFLICT, Error.MISS, "a rate 4 times the prior's", partial(simulate_conflict, 1, 4), 0.02
    ),
    Scenario(
        RANKING,
        Error.FALSE_ALARM,
        "a 95/5 split with 100 events",
        partial(simulate_ranking, 0.01, [9500, 500]),
        0.01,
    ),
    Scenario(
        RANKING,
        Error.FALSE_ALARM,
        "a small group with 80 times the rate",
        partial(simulate_ranking, [0.001, 0.08], [10_000, 100]),
        0.01,
    ),
    Scenario(
        RANKING,
        Error.MISS,
        "equal rates, with 0.1 events expected in one group",
        partial(simulate_ranking, 0.001, [20_000, 100]),
        0.025,
    ),
    Scenario(
        UPDATES,
        Error.FALSE_ALARM,
        f"two constant arms for {DAY_COUNT} days",
        partial(simulate_updates, 0.1),
        0.01,
        run_count=300,
        quick_run_count=15,
    ),
    Scenario(
        UPDATES,
        Error.MISS,
        "a step from 10% to 13%",
        partial(simulate_updates, 0.13),
        0.02,
        run_count=100,
        quick_run_count=10,
    ),
]
