import dataclasses

import numpy as np
import pytest
from model_cases import CONJUGATE_CASES

import gridstan as gs
from gridstan.stan.log_prob import evaluate_log_density
from gridstan.stan.program import PROGRAM_DIRECTORY, read_program


@pytest.fixture(params=CONJUGATE_CASES)
def case(request):
    """Return a model, and its expected posterior as a SciPy distribution."""
    create_model, posterior = CONJUGATE_CASES[request.param]
    return create_model(), posterior


def test_every_conjugate_program_has_a_test_case():
    paths = PROGRAM_DIRECTORY.glob("*.stan")
    names = {path.name for path in paths if "\nmodel {" in path.read_text()}
    expected = {name for name in names if not name.startswith(("pooled_", "normal_mean"))}
    assert {create_model().program.name for create_model, _ in CONJUGATE_CASES.values()} == expected


def test_closed_form_matches_scipy(case):
    model, posterior = case
    expected = [posterior.mean(), posterior.std(), posterior.median(), *posterior.interval(0.95)]
    actual = gs.fit_exact(model).summary().drop(columns="mode").iloc[0]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * posterior.std())


@pytest.mark.stan
def test_three_methods_agree(case):
    model, _ = case
    comparison = gs.compare(gs.fit_exact(model), gs.fit_grid(model), gs.fit_mcmc(model))
    assert comparison["agrees"].all()
    assert comparison["trusted"].all()
    assert abs(comparison["mean_in_mcses"].iloc[2]) < 4


@pytest.mark.stan
def test_stan_and_numpy_log_densities_differ_by_a_constant(case):
    model, posterior = case
    values = posterior.ppf(np.linspace(0.001, 0.999, 25))
    density = model.densities[0]
    ((name, support),) = density.supports.items()
    numpy_log_density = density.log_density({name: support.wrap_value(values)})

    is_array = name in read_program(model.program.text).non_scalar_parameters
    program = dataclasses.replace(model.program, parameters=(f"{name}.1" if is_array else name,))
    stan_log_density = evaluate_log_density(program, model.stan.data, values[:, None])

    rounding_error = 16 * np.spacing(abs(stan_log_density).max())  # Matters for 1e9 trials.
    assert np.ptp(stan_log_density) > 1
    assert np.ptp(stan_log_density - numpy_log_density) < 1e-10 + rounding_error


def test_default_gamma_prior_is_negligible_for_tiny_exposures():
    fit = gs.fit_exact(gs.gamma_poisson([5, 1, 5], exposure=[0.002, 0.001, 0.003]))
    assert fit["lambda"].mean() == pytest.approx(2000, rel=1e-6)
    with pytest.raises(gs.InputError, match="scale from the data"):
        gs.log_evidence(fit)
    with pytest.raises(gs.InputError, match="rate is missing"):
        gs.gamma_poisson(3, shape=1)
