import numpy as np
import pytest
from densities import compute_normal_logpdf, create_density

from gridstan.errors import InputError
from gridstan.grid.adaptive import compute_adaptive_grid


def test_nan_adjacent_to_mass_raises():
    density = create_density(lambda x: np.where(x > 1, np.nan, compute_normal_logpdf(x)))
    with pytest.raises(InputError, match="NaN at x = 1"):
        compute_adaptive_grid(density)
