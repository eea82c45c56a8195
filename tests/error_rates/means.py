"""The checks of `normal_mean`."""

from functools import partial

import numpy as np

import gridstan as gs
from error_rates.scenario import Error, Scenario
from gridstan.diagnosis import ProblemCode

SKEWNESS_CHECK = "Skewed means"
KURTOSIS_CHECK = "Heavy tails for sigma"


def draw_revenue(rng, row_count):
    is_buyer = rng.random(row_count) < rng.uniform(0.03, 0.1)
    return is_buyer * rng.lognormal(3, rng.uniform(0.5, 1), row_count)


def draw_ratings(rng, row_count):
    return rng.choice([1, 2, 3, 4, 5], row_count, p=[0.05, 0.05, 0.1, 0.25, 0.55])


def draw_scores(rng, row_count):
    return rng.choice([-2, -1, 0, 1, 2], row_count, p=[0.1, 0.2, 0.4, 0.2, 0.1])


def draw_normal(rng, row_count):
    return rng.normal(size=row_count)


def create_arms(rng, draw_values, row_count_range, first_share=0.5):
    """Return the model of two arms from one distribution. `row_count_range` is of their total."""
    row_count = rng.integers(*row_count_range, endpoint=True)
    is_second = np.arange(row_count) >= first_share * row_count
    return gs.normal_mean(draw_values(rng, row_count), groups=is_second)


def fails_skewness_check(draw_values, row_count_range, rng):
    return ProblemCode.SKEWNESS in dict(
        create_arms(rng, draw_values, row_count_range).check_failures
    )


def avoids_false_winner(rng):
    """Return whether a 95/5 split of revenue fails, or else names no winner."""
    model = create_arms(rng, draw_revenue, (4000, 20_000), first_share=0.05)
    mu = model.closed_form["mu"]
    return bool(model.check_failures) or np.ptp(mu.loc) < 1.96 * np.hypot(*mu.std())


def has_sigma_note(draw_values, row_count_range, rng):
    notes = create_arms(rng, draw_values, row_count_range).notes
    return any("interval for sigma" in note for note in notes)


SCENARIOS = [
    Scenario(
        SKEWNESS_CHECK,
        Error.FALSE_ALARM,
        "equal arms of revenue",
        partial(fails_skewness_check, draw_revenue, (4000, 20_000)),
        max_rate=0.05,
    ),
    Scenario(
        SKEWNESS_CHECK,
        Error.FALSE_ALARM,
        "five-star ratings",
        partial(fails_skewness_check, draw_ratings, (80, 80)),
        max_rate=0.05,
    ),
    Scenario(
        SKEWNESS_CHECK,
        Error.FALSE_ALARM,
        "symmetric scores",
        partial(fails_skewness_check, draw_scores, (80, 80)),
        max_rate=0.01,
    ),
    Scenario(
        SKEWNESS_CHECK,
        Error.MISS,
        "a 95/5 split of revenue (passes with a false winner)",
        avoids_false_winner,
        max_rate=0.02,
    ),
    Scenario(
        KURTOSIS_CHECK,
        Error.FALSE_ALARM,
        "normal data",
        partial(has_sigma_note, draw_normal, (20, 1000)),
        max_rate=0.01,
    ),
    Scenario(
        KURTOSIS_CHECK,
        Error.MISS,
        "revenue",
        partial(has_sigma_note, draw_revenue, (400, 4000)),
        max_rate=0.01,
    ),
]
