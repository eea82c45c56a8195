"""R-hat, effective sample size, and the chains for which those are undefined."""

import numpy as np
import pytest
from helpers import assert_fit_warns, join_problems, make_datatree, make_normal_draws

import gridstan as gs
from gridstan.diagnosis import ProblemCode


def make_draws_containing(value):
    draws = make_normal_draws()
    draws[2, 7] = value
    return draws


# These checks share one code, so the message identifies the check.
@pytest.mark.parametrize(
    ("draws", "expected_text"),
    [
        ({"x": make_normal_draws()[:1]}, "1 chain"),
        ({"x": make_normal_draws()[[0, 1, 2, 0]]}, "copies"),
        ({"x": np.ones((4, 1000))}, "stuck"),
        ({"x": np.arange(4.0)[:, None] * np.ones(1000), "y": make_normal_draws()}, "stuck: x"),
        ({"x": make_normal_draws() * [[0], [1], [1], [1]]}, "R-hat of x"),
        ({"x": make_draws_containing(np.nan)}, "NaN or infinite"),
        ({"x": make_draws_containing(np.inf)}, "NaN or infinite"),
        ({"x": make_normal_draws()[:, :3]}, "too few"),
    ],
)
def test_defective_chains_fail(draws, expected_text):
    tree = make_datatree(**draws)
    assert {failure.code for failure in gs.diagnose(tree).failures} == {ProblemCode.CONVERGENCE}
    assert expected_text in join_problems(tree)


def test_constants_indicators_and_small_units_pass():
    matrix = make_normal_draws(2, 2)
    matrix[:, :, [0, 1], [0, 1]] = 1 + 2e-16 * (make_normal_draws(2) > 0)
    tree = make_datatree(
        omega=matrix,
        constant=np.full((4, 1000), 3),
        scaled=make_normal_draws() * 1e-20,
        indicator=make_normal_draws() > 2,
    )
    assert gs.diagnose(tree).ok
    ratios = gs.neff_ratio(tree)
    unscaled_ratio = gs.neff_ratio(make_datatree(x=make_normal_draws()))["x"]
    assert np.isnan(ratios["constant"])
    assert ratios["scaled"] == pytest.approx(unscaled_ratio)


@pytest.mark.slow
def test_failures_of_many_parameters_are_summarized():
    diagnosis = gs.diagnose(make_datatree(x=make_normal_draws(200).cumsum(axis=1)))
    assert [failure.code for failure in diagnosis.failures] == [ProblemCode.CONVERGENCE] * 3
    assert "worst of 200" in diagnosis.problems[0]
    assert len(diagnosis.table) == 200
    assert len(repr(diagnosis)) < 4000


def test_tree_depth_and_slow_mixing_are_notes():
    draws = np.repeat(make_normal_draws(), 15, axis=1)
    diagnosis = gs.diagnose(make_datatree({"tree_depth": np.full(draws.shape, 10)}, x=draws))
    assert diagnosis.ok
    assert "n_eff ratio of x" in diagnosis.notes[0]
    assert "depth" in diagnosis.notes[-1]


@pytest.mark.stan
def test_short_run_fails_on_effective_sample_size(engine, poisson_model):
    fit = assert_fit_warns(gs.fit_mcmc, poisson_model, iterations=100)
    assert fit.to_array().shape == (50, 4, 2)
    assert ProblemCode.CONVERGENCE in [failure.code for failure in fit.diagnosis.failures]
    assert "below 400" in fit._repr_html_()


@pytest.mark.stan
@pytest.mark.parametrize("iterations", [1, 2, 9])
def test_run_of_under_ten_iterations_fails(engine, poisson_model, iterations):
    assert "Do not trust" in repr(
        assert_fit_warns(gs.fit_mcmc, poisson_model, iterations=iterations)
    )


@pytest.mark.stan
def test_posterior_mass_that_underflows_fails(engine):
    assert_fit_warns(gs.fit_mcmc, gs.gamma_poisson([0] * 5, shape=0.001, rate=0.001))
