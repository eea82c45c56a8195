import pytest
from consistency import assert_consistent
from helpers import call_without_warnings
from hypothesis import given, settings
from hypothesis import strategies as st

import gridstan as gs
from gridstan.distributions.piecewise_polynomial import compute_lobatto_rule


@pytest.mark.parametrize("order", [9, 15])
def test_lobatto_rule_is_exact_only_up_to_its_degree(order):
    nodes, weights, _ = compute_lobatto_rule(order)

    def compute_error(degree):
        return abs(weights @ (2 * nodes - 1) ** degree - 1 / (degree + 1))

    assert compute_error(2 * order - 4) < 1e-14
    assert compute_error(2 * order - 2) > 1e-10


def fit_binomial_marginal(successes, failures):
    model = gs.beta_binomial(successes, successes + failures + 1)
    return call_without_warnings(gs.fit_grid, model)["theta"]


def fit_poisson_marginal(count):
    model = gs.gamma_poisson([count], shape=1, rate=1)
    return call_without_warnings(gs.fit_grid, model)["lambda"]


COUNTS = st.sampled_from([0, 1, 2, 10, 99, 999, 1000, 10**6])
GRID_MARGINALS = st.one_of(
    st.builds(fit_binomial_marginal, COUNTS, COUNTS), st.builds(fit_poisson_marginal, COUNTS)
)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(GRID_MARGINALS)
def test_grid_marginal_is_consistent(marginal):
    assert_consistent(marginal, 1e-5)
