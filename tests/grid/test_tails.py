import numpy as np
import pytest
from densities import create_density
from scipy import special, stats

from gridstan.distributions.transforms import Support
from gridstan.grid.adaptive import compute_adaptive_grid
from gridstan.models.log_density import LogDensitySpec


def test_exact_logs_resolve_mass_near_bound():
    def log_density(point):
        return -0.95 * point["x"].log_from_upper

    supports = {"x": Support(0, 1)}
    result = compute_adaptive_grid(LogDensitySpec(supports, log_density))
    assert "closer to 1" in result.problems[0]
    result = compute_adaptive_grid(LogDensitySpec(supports, log_density, uses_exact_logs=True))
    assert result.log_total == pytest.approx(special.betaln(1, 0.05))
    assert not result.problems


@pytest.mark.parametrize(
    ("degrees_of_freedom", "expected_is_finite"), [(1, [False, False]), (2, [True, False])]
)
def test_heavy_tail_makes_moments_non_finite(degrees_of_freedom, expected_is_finite):
    result = compute_adaptive_grid(create_density(stats.t(degrees_of_freedom).logpdf))
    marginal = result.marginals["x"]
    assert list(np.isfinite([marginal.mean(), marginal.std()])) == expected_is_finite
    assert "too heavy" in result.problems[0]
