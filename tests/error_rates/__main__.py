"""Print the table of docs/diagnostics.md. Arguments select checks by a substring of the name."""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby

from error_rates import SCENARIOS
from error_rates.scenario import Error, measure_rate


def main(substrings):
    scenarios = [
        scenario
        for scenario in SCENARIOS
        if not substrings or any(substring in scenario.check for substring in substrings)
    ]
    with ProcessPoolExecutor() as pool:
        results = list(zip(scenarios, pool.map(measure_rate, scenarios), strict=True))
    print(f"| Check | {' | '.join(Error)} |\n|---|---|---|")
    for check, check_results in groupby(results, lambda result: result[0].check):
        cells = {error: [] for error in Error}
        for scenario, rate in check_results:
            cells[scenario.error].append(f"{rate:.1%} on {scenario.description}")
        print(f"| {check} | {' | '.join('; '.join(texts) for texts in cells.values())} |")
    violations = [
        f"{scenario.check}, {scenario.description}"
        for scenario, rate in results
        if not scenario.min_rate <= rate <= scenario.max_rate
    ]
    if violations:
        sys.exit(f"Outside their limits: {'; '.join(violations)}")


if __name__ == "__main__":
    main(sys.argv[1:])
