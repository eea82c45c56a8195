"""How often a command's default model names a winner, in experiments as they are really run."""

from functools import partial

import numpy as np
import pandas as pd

import gridstan as gs
from error_rates.scenario import Error, Scenario
from gridstan.cli.adjustments import create_adjusted_model

DAY_COUNT = 14
DAY_RATES = np.where(np.arange(DAY_COUNT) % 7 < 5, 0.055, 0.04)
EVEN_SIZES = np.full((2, DAY_COUNT), 10_000)


def create_ramp_up_sizes(shares):
    """Return the trials by arm and day, for the second arm's `shares` over 3, 4 and 7 days."""
    daily_shares = np.repeat(shares, [3, 4, 7])
    return (20_000 * np.array([1 - daily_shares, daily_shares])).astype(int)


RAMP_UP_SIZES = create_ramp_up_sizes([0.01, 0.1, 0.5])


def has_winner(create_model, **other_columns):
    columns = {name: pd.Series(values, name=name) for name, values in other_columns.items()}
    fit = gs.fit_exact(create_adjusted_model(create_model, None, columns))
    first, second = (fit[name] for name in fit.parameters[:2])
    return abs(gs.contrast(first, second).prob_greater - 0.5) >= 0.475


def simulate_daily_rates(sizes, lift, rng):
    successes = rng.binomial(sizes, DAY_RATES * np.c_[[1, 1 + lift]])
    arms, days = np.indices(sizes.shape).reshape(2, -1)
    create_model = partial(gs.beta_binomial, successes.ravel(), sizes.ravel(), groups=arms)
    return has_winner(create_model, day=days)


def simulate_daily_means(rng):
    values = 1000 * DAY_RATES + rng.normal(size=(2, DAY_COUNT))
    arms, days = np.indices(values.shape).reshape(2, -1)
    return has_winner(partial(gs.normal_mean, values.ravel(), groups=arms), day=days)


def simulate_ramp_up_of_means(rng):
    """Each order is a row, so no column has the pattern of strata, and they are named."""
    arms, days = np.indices(RAMP_UP_SIZES.shape).reshape(2, -1)
    arms, days = np.repeat([arms, days], RAMP_UP_SIZES.ravel() // 100, axis=1)
    values = rng.normal(days, 3)
    return has_winner(partial(gs.normal_mean, values, groups=arms, strata=days))


def simulate_repeated_users(is_rate, rng):
    users = np.repeat(np.arange(200), np.ceil(rng.lognormal(1.5, 1, 200)).astype(int))
    if is_rate:
        create_model = partial(
            gs.beta_binomial, rng.random(len(users)) < rng.beta(1, 3, 200)[users]
        )
    else:
        create_model = partial(gs.normal_mean, rng.normal(rng.normal(10, 1, 200)[users]))
    return has_winner(partial(create_model, groups=users % 2), user=users)


def simulate_row_numbers(is_sorted, rng):
    outcomes = rng.random((2, 500)) < 0.2
    if is_sorted:
        outcomes.sort(axis=1)
    arms, row_numbers = np.indices(outcomes.shape).reshape(2, -1)
    return has_winner(partial(gs.beta_binomial, outcomes.ravel(), groups=arms), row=row_numbers)


def create_null_scenario(check, description, simulate, min_rate=0.03):
    return Scenario(check, Error.FALSE_ALARM, description, simulate, 0.08, min_rate, run_count=2000)


BY_STRATA = "A winner, by strata"
BY_CLUSTERS = "A winner, by clusters"
SCENARIOS = [
    create_null_scenario(BY_STRATA, "daily rates", partial(simulate_daily_rates, EVEN_SIZES, 0)),
    create_null_scenario(
        BY_STRATA,
        "rates ramped up from 10%",
        partial(simulate_daily_rates, create_ramp_up_sizes([0.1, 0.25, 0.5]), 0),
    ),
    # The three smallest cells drive both the error and the dispersion, which is conservative.
    create_null_scenario(
        BY_STRATA,
        "rates ramped up from 1%",
        partial(simulate_daily_rates, RAMP_UP_SIZES, 0),
        min_rate=0.02,
    ),
    create_null_scenario(BY_STRATA, "daily means", simulate_daily_means),
    create_null_scenario(BY_STRATA, "means ramped up from 1%", simulate_ramp_up_of_means),
    create_null_scenario(BY_STRATA, "row numbers", partial(simulate_row_numbers, False)),
    create_null_scenario(BY_STRATA, "sorted row numbers", partial(simulate_row_numbers, True)),
    Scenario(
        BY_STRATA,
        Error.MISS,
        "a 6% lift over 14 days",
        partial(simulate_daily_rates, EVEN_SIZES, 0.06),
        max_rate=0.15,
    ),
    create_null_scenario(BY_CLUSTERS, "rates of 200 users", partial(simulate_repeated_users, True)),
    create_null_scenario(
        BY_CLUSTERS, "means of 200 users", partial(simulate_repeated_users, False)
    ),
]
