import pytest
from consistency import LEVELS

from gridstan.distributions.marginal import MarginalArray
from gridstan.distributions.parametric import Beta


def test_marginal_array_matches_vectorized_family():
    array = MarginalArray([Beta(2, 3), Beta(1000, 1e9)])
    expected = Beta([2, 1000], [3, 1e9])
    x = expected.ppf(LEVELS[:, None])
    assert array.ppf(LEVELS[:, None]) == pytest.approx(x)
    assert array.mode() == pytest.approx(expected.mode())
    for method_name in ("pdf", "cdf", "sf"):
        assert getattr(array, method_name)(x) == pytest.approx(getattr(expected, method_name)(x))
