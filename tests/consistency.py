"""Assert the identities that every continuous marginal must satisfy."""

import numpy as np
import pytest
from scipy import integrate

LEVELS = np.array([1e-4, 0.025, 0.25, 0.5, 0.9, 0.975, 0.9999])


def assert_consistent(marginal, tolerance):
    quantiles = marginal.ppf(LEVELS)
    assert marginal.cdf(quantiles) == pytest.approx(LEVELS, abs=tolerance)
    assert marginal.sf(quantiles) == pytest.approx(1 - LEVELS, abs=tolerance)
    nodes = np.linspace(quantiles[1:-2], quantiles[2:-1], 401)
    density = marginal.pdf(nodes)
    integrals = integrate.simpson(density, x=nodes, axis=0)
    assert integrals == pytest.approx(np.diff(LEVELS[1:-1]), abs=10 * tolerance)
    mode = marginal.mode()
    if not np.isnan(mode):
        # The mode can round to a bound where the density is 0, as for Beta(3, 1 + 2e-16).
        neighborhood = [mode, np.nextafter(mode, marginal.median())]
        assert marginal.pdf(neighborhood).max() >= density.max() * (1 - 10 * tolerance)
