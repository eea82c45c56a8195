import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridstan.distributions.point_mass import PointMassMarginal


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10), min_size=2, max_size=20))
def test_point_mass_marginal_is_consistent(counts):
    x = np.arange(len(counts), dtype=float)
    mass = np.divide(counts, sum(counts))
    marginal = PointMassMarginal(x, mass)
    assert list(marginal.ppf(np.cumsum(counts) / sum(counts))) == list(x)
    assert np.cumsum(marginal.pdf(x)) == pytest.approx(marginal.cdf(x))
    if len(set(counts)) > 1:
        assert marginal.pdf(marginal.mode()) == mass.max()
