"""Tables with and without summary rows."""

from functools import partial

import numpy as np
import pandas as pd

from error_rates.scenario import Error, Scenario
from gridstan.readers.summary_rows import find_summary_row

CHECK = "Summary rows in a file"
ROW_COUNTS = [4, 6, 10, 20, 50, 200]


def is_rejected(columns, labels, groups=None):
    categorical = None if groups is None else pd.Categorical(groups)
    cells = pd.DataFrame({"label": np.asarray(labels, dtype=object)})
    return find_summary_row(columns, categorical, cells, use_labels=True) is not None


def draw_changes(rng, row_count):
    return rng.normal(0, rng.choice([3, 10, 30, 100]), row_count).round()


def draw_sparse_revenue(rng, row_count):
    is_buyer = rng.random(row_count) < rng.choice([0.05, 0.2, 0.5])
    return is_buyer * rng.choice([10, 20, 30], row_count)


def draw_scores(rng, row_count):
    return rng.integers(1, rng.choice([6, 11, 101]), row_count)


def simulate_sound_table(draw_values, levels, rng):
    row_count = rng.choice(ROW_COUNTS)
    columns = {"observations": draw_values(rng, row_count)}
    groups = rng.integers(rng.choice([1, 2, 5]), size=row_count)
    return is_rejected(columns, rng.choice(levels, row_count), groups)


def simulate_totals_by_arm(rng):
    week_count = rng.integers(2, 13)
    trials = rng.integers(100, 3000, (week_count, 2))
    successes = rng.binomial(trials, 0.1)
    columns = {
        option: np.append(values, values.sum(axis=0))
        for option, values in {"successes": successes, "trials": trials}.items()
    }
    return is_rejected(columns, [""] * (2 * week_count + 2), [0, 1] * (week_count + 1))


def simulate_inexact_total(rng):
    counts = rng.lognormal(4, 1, rng.choice(ROW_COUNTS)).round()
    total = round(counts.sum() * rng.uniform(0.9, 1.1))
    label = rng.choice(["State Totals", "March total", "All", "Overall"])
    return is_rejected({"counts": np.append(counts, total)}, [""] * len(counts) + [label])


SCENARIOS = [
    *(
        Scenario(
            CHECK,
            Error.FALSE_ALARM,
            description,
            partial(simulate_sound_table, draw_values, levels),
            max_rate=0.005,
            run_count=4000,
            quick_run_count=300,
        )
        for description, draw_values, levels in [
            ("integer changes around zero", draw_changes, [""]),
            ("sparse revenue", draw_sparse_revenue, [""]),
            ("a column of ratings", draw_scores, ["Good", "Average", "Poor"]),
        ]
    ),
    Scenario(CHECK, Error.MISS, "unlabeled totals by arm", simulate_totals_by_arm, 0.01),
    Scenario(CHECK, Error.MISS, "a labeled total within 10%", simulate_inexact_total, 0.01),
]
