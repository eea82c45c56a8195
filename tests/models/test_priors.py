import pickle

import pytest
from scipy import stats

import gridstan as gs


@pytest.mark.parametrize(
    ("model", "posterior"),
    [
        (gs.beta_binomial(2, 10, prior=stats.beta(3, 8)), "Beta(5, 16)"),
        (gs.beta_binomial(2, 10, prior=stats.uniform()), "Beta(3, 9)"),
        (gs.gamma_poisson([0, 1, 0], prior=stats.gamma(20, scale=0.2)), "Gamma(21, 8)"),
        (gs.normal_normal([], sigma=1, prior=stats.Normal(mu=3, sigma=2)), "Normal(3, 2)"),
    ],
)
def test_conjugate_scipy_prior_supports_every_method(model, posterior):
    assert model.methods == ("exact", "grid", "mcmc")
    assert posterior in gs.fit_exact(model).method_description


@pytest.mark.parametrize(
    ("model", "mean", "sd"),
    [
        (gs.beta_binomial(9, 10, prior=stats.triang(0.5)), 0.770456, 0.110790),
        (gs.gamma_poisson([2, 8], prior=stats.lognorm(1)), 4.297329, 1.387739),
        (gs.beta_binomial(1, 1, prior=stats.uniform(0.5, 0.5)), 7 / 9, (5 / 8 - 49 / 81) ** 0.5),
        (gs.gamma_poisson([], prior=stats.gamma(4, loc=1)), 5, 2),
        (gs.beta_binomial(3e7, 3e9, prior=stats.triang(0.5)), 0.01, 1.8166e-6),
    ],
)
def test_non_conjugate_prior_supports_only_grid(model, mean, sd):
    row = gs.fit_grid(pickle.loads(pickle.dumps(model))).summary().iloc[0]
    assert [row["mean"], row["sd"]] == pytest.approx([mean, sd], rel=2e-5)
    with pytest.raises(gs.InputError, match="Use fit_grid"):
        gs.fit_exact(model)


@pytest.mark.parametrize(
    ("create_model", "message"),
    [
        (lambda: gs.beta_binomial(1, 2, alpha=2, prior=stats.beta(2, 2)), "excludes alpha"),
        (lambda: gs.beta_binomial(1, 2, prior=stats.norm(0.5, 0.5)), "0.32 of its mass outside"),
        (lambda: gs.beta_binomial(1, 2, prior=gs.gamma_prior(2, 7)), "must be a Beta"),
        (lambda: gs.beta_binomial(1, 2, prior=gs.fit_grid(gs.beta_binomial(1, 2))), "together"),
        (lambda: gs.beta_binomial(1, 2, prior=(2, 2)), "SciPy distribution"),
        (lambda: gs.gamma_poisson(1, shape=2), "rate is missing"),
    ],
)
def test_invalid_prior_raises(create_model, message):
    with pytest.raises(gs.InputError, match=message):
        create_model()
