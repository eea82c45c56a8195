import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridstan.distributions.transforms import Support


@given(
    st.sampled_from([Support(), Support(2), Support(upper=-1), Support(-3, 5)]), st.floats(-8, 8)
)
def test_transform_round_trips_and_matches_its_jacobian(support, u):
    constrained = support.constrain(u)
    assert support.unconstrain(constrained.value) == pytest.approx(u, abs=1e-9)
    derivative = np.diff(support.constrain([u - 1e-5, u + 1e-5]).value).item() / 2e-5
    assert np.exp(support.compute_log_jacobian(constrained)) == pytest.approx(derivative, rel=1e-5)
