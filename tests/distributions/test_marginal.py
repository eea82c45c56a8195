import numpy as np
import pytest
from helpers import FIT_FUNCTIONS

import gridstan as gs
from gridstan.distributions.marginal import MarginalArray
from gridstan.distributions.parametric import Beta, Gamma, Normal
from gridstan.distributions.point_mass import PointMassMarginal


@pytest.mark.parametrize(
    "create_marginal",
    [
        lambda: Beta(1, 1),
        lambda: Gamma(1, 3),
        lambda: Normal(0, 1),
        lambda: PointMassMarginal(np.array([0.0, 1.0]), np.array([0.4, 0.6])),
        lambda: MarginalArray([Beta(2, 3), Beta(3, 2)]),
        lambda: gs.fit_grid(gs.beta_binomial(3, 10))["theta"],
        lambda: gs.fit_grid(gs.pooled_gamma_poisson([2, 8]))["lambda"],
    ],
)
def test_nan_argument_returns_nan(create_marginal):
    marginal = create_marginal()
    for method in (marginal.pdf, marginal.cdf, marginal.sf, marginal.ppf):
        assert np.isnan(method(np.nan)).all()


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
@pytest.mark.parametrize(
    ("arguments", "mode", "hdi"),
    [((3, 3, 1, 1), 1, (0.47287, 1)), ((9, 10, 2, 2), 10 / 12, (0.578966, 0.967729))],
)
def test_summary_reports_mode_and_hdi(fit_model, arguments, mode, hdi):
    successes, trials, alpha, beta = arguments
    model = gs.beta_binomial(successes, trials, alpha=alpha, beta=beta)
    row = fit_model(model).summary(interval="hdi").iloc[0]
    tolerance = 0.03 if fit_model is gs.fit_mcmc else 1e-5
    assert list(row[["mode", "lower", "upper"]]) == pytest.approx([mode, *hdi], abs=tolerance)


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
@pytest.mark.parametrize(
    ("alpha", "beta", "mode"), [(0.5, 2, 0), (2, 0.5, 1), (1, 1, np.nan), (0.5, 0.7, np.nan)]
)
def test_mode_is_bound_or_nan_without_interior_maximum(fit_model, alpha, beta, mode):
    actual = fit_model(gs.beta_binomial(0, 0, alpha=alpha, beta=beta))["theta"].mode()
    np.testing.assert_equal(actual, mode)
