"""Quick versions of the simulations that `make error-rates` runs."""

import pytest
from error_rates import SCENARIOS
from scipy import stats


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario", SCENARIOS, ids=lambda scenario: f"{scenario.check}, {scenario.description}"
)
def test_error_count_is_consistent_with_limits(scenario):
    run_count = scenario.quick_run_count
    min_count = stats.binom.ppf(0.01, run_count, scenario.min_rate)
    max_count = stats.binom.ppf(0.99, run_count, scenario.max_rate)
    assert min_count <= scenario.count_errors(run_count) <= max_count
