"""The data that all runners share, and the loop that times their tasks for bench.py."""

import json
import os
import sys
import time
import uuid
from pathlib import Path

import numpy as np

PROGRAMS = Path(__file__).parents[1] / "programs"


def simulate_heavy_data(rng):
    """Return one data set that has the variables of every program in the group "heavy"."""
    predictors = rng.normal(size=(1500, 8))
    group_indexes = rng.integers(1, 51, 1500)
    times = np.linspace(0, 10, 60)
    logistic_noise = rng.logistic(size=1500)
    group_effects = rng.normal(size=51)
    innovations = np.random.default_rng(3).normal(size=230)
    impulse_response = np.append(1, 0.9 * 0.6 ** np.arange(30))  # ARMA(1, 1), with 0.6 and 0.3.
    return {
        "N": 1500,
        "J": 50,
        "K": 8,
        "M": 60,
        "x": predictors,
        "g": group_indexes,
        "t": times,
        "y": (logistic_noise < predictors[:, 0] + group_effects[group_indexes]).astype(int),
        "v": np.sin(times) + rng.normal(0, 0.3, 60),
        "w": rng.normal(size=1500) + 4 * (rng.random(1500) < 0.4),
        "T": 200,
        "series": 1 + np.convolve(innovations, impulse_response, "valid"),
    }


def simulate_arms(rng):
    """Return (successes, trials) for 100 two-arm tests, with 100 to a million trials per arm."""
    mean_trials = 10 ** rng.uniform(2, 6, (99, 1))
    trials = np.round(mean_trials * rng.uniform(0.8, 1.2, (99, 2))).astype(int)
    successes = rng.binomial(trials, rng.uniform(0.01, 0.3, (99, 1)))
    last_test = ([120, 145], [1000, 1000])  # Its result is compared between runners.
    return [*zip(successes.tolist(), trials.tolist(), strict=True), last_test]


# These share a generator, so their order determines their values.
_rng = np.random.default_rng(2)
COUNTS = _rng.poisson(4, 100_000)
TRIALS = _rng.integers(10, 200, 1000)
SUCCESSES = _rng.binomial(TRIALS, _rng.beta(3, 9, 1000))
HEAVY = simulate_heavy_data(_rng)
ARMS = simulate_arms(_rng)

DATA_BY_PROGRAM = {
    "binomial": {"N": 10, "y": 9},
    # Rubin (1981).
    "schools": {
        "J": 8,
        "effect": [28, 8, -3, 7, -1, 1, 18, 12],
        "error": [15, 10, 16, 11, 9, 11, 10, 18],
    },
    "regression": HEAVY,
}


def read_program(name, edited=False):
    """Return a program's source. If `edited`, append a unique comment, which misses every cache."""
    source = (PROGRAMS / f"{name}.stan").read_text()
    if edited:
        source += f"// {uuid.uuid4()}\n"
    return source


def run_worker(tasks):
    """Time the task on each input line, which is a key of `tasks` and its string arguments.

    A task returns a result, or a result and its effective sample size. The reply is a JSON list
    of the seconds and those values.
    """
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever the libraries print goes to the log.
    for line in sys.stdin:
        name, *arguments = line.split()
        start = time.perf_counter()
        values = np.ravel(tasks[name](*arguments)).tolist()
        print(json.dumps([time.perf_counter() - start, *values]), file=replies)
