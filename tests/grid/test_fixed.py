import numpy as np
import pytest
from helpers import assert_fit_warns
from scipy import stats

import gridstan as gs


@pytest.mark.parametrize(
    ("model", "points", "expected_mass"),
    [
        (
            gs.beta_binomial(9, 10, alpha=2, beta=2),
            6,
            [0, 1.23647e-5, 0.00712208, 0.182531, 0.810334, 0],
        ),
        (gs.beta_binomial(2, 10, alpha=3, beta=8), 5, [0, 0.964744, 0.035250, 5.446e-6, 0]),
        (gs.beta_binomial(1, 1, alpha=0.5), [-1, 0, 0.25, 1], [0, 0, 1 / 3, 2 / 3]),
    ],
)
def test_mass_is_proportional_to_density(model, points, expected_mass):
    table = assert_fit_warns(gs.fit_grid, model, points).table()
    assert list(table["posterior"]) == pytest.approx(expected_mass, rel=1e-4)


def test_reference_analysis_is_reproduced_without_warning(coin_model):
    fit = gs.fit_grid(coin_model, np.linspace(0, 1, 101))
    table = fit.table()
    assert fit["theta"].mean() == pytest.approx(0.78571406, abs=1e-8)
    assert table["posterior"][83] == table["posterior"].max() == pytest.approx(0.03847391)
    np.testing.assert_allclose(table["likelihood"], stats.binom.pmf(9, 10, table["theta"]))
    assert fit.sample(1000)["theta"].isin(table["theta"]).all()
    assert fit["theta"].hdi() == pytest.approx((0.58, 0.96), abs=0.011)
