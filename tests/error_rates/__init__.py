"""Seeded simulations of how often each check, and each decision, is wrong."""

from error_rates import chains, design, means, priors, rows, summary_rows

SCENARIOS = [
    *design.SCENARIOS,
    *rows.SCENARIOS,
    *means.SCENARIOS,
    *priors.SCENARIOS,
    *summary_rows.SCENARIOS,
    *chains.SCENARIOS,
]
