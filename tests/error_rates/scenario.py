"""One kind of simulated data, and the limits on how often a check fires on it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

import gridstan as gs


class Error(StrEnum):
    """The error that a scenario measures."""

    FALSE_ALARM = "False alarms"  # The data are sound, and the check fires.
    MISS = "Misses"  # The data have the fault, and the check does not fire.


@dataclass(frozen=True)
class Scenario:
    check: str  # Scenarios of one check share a row of the table.
    error: Error
    description: str  # Of the data, in a few words.
    simulate: Callable[[np.random.Generator], bool]  # Returns whether the check fires.
    max_rate: float
    min_rate: float = 0  # For a decision, whose false alarms should not be too rare either.
    run_count: int = 1000
    quick_run_count: int = 100  # For the test, which should take under a second.

    def count_errors(self, run_count):
        rng = np.random.default_rng(89756)
        with warnings.catch_warnings(action="ignore", category=gs.ApproximationWarning):
            fired_count = sum(bool(self.simulate(rng)) for _ in range(run_count))
        return fired_count if self.error is Error.FALSE_ALARM else run_count - fired_count


def measure_rate(scenario):
    return scenario.count_errors(scenario.run_count) / scenario.run_count
