import numpy as np
from densities import compute_normal_logpdf, create_density
from hypothesis import given
from hypothesis import strategies as st

from gridstan.grid.optimization import find_local_mode
from gridstan.models.log_density import UnconstrainedLogDensity


@given(st.floats(-1e4, 1e4), st.floats(-3, 4))
def test_find_local_mode_recovers_location_and_width(mean, log_sd):
    sd = 10**log_sd
    target = UnconstrainedLogDensity(create_density(lambda x: compute_normal_logpdf(x, mean, sd)))
    mode = find_local_mode(target, np.zeros(1), np.ones(1))
    assert abs(mode.location[0] - mean) < 0.2 * sd
    assert 0.5 < mode.widths[0] / sd < 2
