"""Errors and notes that are extracted from CmdStan's console output."""

import numpy as np
import pytest
from helpers import assert_fit_warns, call_without_warnings
from programs import REJECTING_PROGRAM, make_scenario_model

import gridstan as gs


@pytest.mark.stan
def test_failed_generated_quantities_are_not_rejections():
    fit = assert_fit_warns(gs.fit_mcmc, make_scenario_model("overflow"))
    failed_indices = np.argwhere(np.isnan(fit.draws["y"])) + 1
    (problem,) = fit.diagnosis.problems
    first_failed_draw = failed_indices[0, 1]
    assert f"{len(failed_indices)} of 20,000 draws (draw {first_failed_draw} of chain 1" in problem
    assert "poisson_rng" in problem
    assert "rejected" not in fit.diagnosis.to_text()


@pytest.mark.stan
def test_eigen_size_assertion_raises_input_error():
    model = gs.stan_model("""
        parameters { real x; }
        model { x ~ std_normal(); }
        generated quantities {
          vector[4] y = multi_normal_cholesky_rng(rep_vector(x, 4), identity_matrix(2));
        }""")
    with pytest.raises(gs.InputError, match=r"(?s)incompatible sizes.*rows\(\)"):
        gs.fit_mcmc(model)


@pytest.fixture
def make_rejecting_model(tmp_path):
    path = tmp_path / "model.stan"
    path.write_text(REJECTING_PROGRAM)
    return lambda limit, fatal=99: gs.stan_model(path, {"limit": limit, "fatal": fatal})


@pytest.mark.stan
def test_initialization_failure_reason_is_reported_once(make_rejecting_model, capfd):
    pattern = r"(?s)no starting values.*'model.stan', line 4"
    with pytest.raises(gs.InputError, match=pattern) as exc_info:
        gs.fit_mcmc(make_rejecting_model(limit=-9))
    assert len(str(exc_info.value).splitlines()) == 2
    assert "too big" not in "".join(capfd.readouterr())


@pytest.mark.stan
def test_rejection_reason_is_reported_in_one_note(make_rejecting_model, capfd):
    fit = call_without_warnings(gs.fit_mcmc, make_rejecting_model(limit=1))
    assert sum("x is too big" in note for note in gs.diagnose(fit).notes) == 1
    assert "too big" not in "".join(capfd.readouterr())


@pytest.mark.stan
def test_fatal_error_raises_stan_error(make_rejecting_model):
    with pytest.raises(gs.StanError, match=r"(?s)Sampling failed.*the end"):
        gs.fit_mcmc(make_rejecting_model(limit=1e300, fatal=3))


@pytest.mark.stan
def test_invalid_option_error_names_the_option(make_rejecting_model):
    with pytest.raises(gs.InputError, match="adapt_delta"):
        gs.fit_mcmc(make_rejecting_model(limit=9), adapt_delta=2)
