import numpy as np
import pytest
from scipy import stats

import gridstan as gs


def create_rate_marginal(means, spreads):
    """Return two groups' rates under an equally weighted mixture of populations."""
    groups = gs.pooled_gamma_poisson([2, 8]).groups
    population_values = {"mean": np.array(means), "spread": np.array(spreads)}
    return groups.create_rate_marginal(population_values, np.ones(len(means)), np.inf)


def test_single_population_gives_conjugate_posterior():
    rates = create_rate_marginal([4.0], [0.5])
    assert rates.ppf(0.1) == pytest.approx(stats.gamma([6, 12], scale=0.5).ppf(0.1), rel=1e-5)


def test_zero_spread_gives_complete_pooling():
    rates = create_rate_marginal([4.0, 5.0], [0.0, 0.0])
    assert rates.mean() == pytest.approx([4.5, 4.5])
    assert rates.cdf(4.5) == pytest.approx([0.5, 0.5], abs=0.001)
