from functools import partial

import pytest
from helpers import call_without_warnings
from programs import BIMODAL_PROGRAM, REAL_SUPPORT

import gridstan as gs
from gridstan.stan.shape_checks import instrument_with_shape_checks


@pytest.mark.stan
@pytest.mark.parametrize(
    "fit", [partial(gs.fit_mcmc, iterations=100), gs.fit_grid], ids=["mcmc", "grid"]
)
def test_fit_notes_modified_source_file(fit, tmp_path):
    path = tmp_path / "model.stan"
    path.write_text(BIMODAL_PROGRAM)
    model = gs.stan_model(path, support={"mu": REAL_SUPPORT})
    assert "has changed" not in repr(call_without_warnings(fit, model))
    path.write_text(BIMODAL_PROGRAM.replace("10", "20"))
    assert "'model.stan' has changed" in repr(call_without_warnings(fit, model))


@pytest.mark.stan
def test_error_names_missing_file():
    with pytest.raises(gs.InputError, match=r"source file 'none\.stan'"):
        gs.stan_model("none.stan")


@pytest.mark.stan
def test_syntax_error_reports_stan_message(tmp_path, forbid_compilation):
    (tmp_path / "old model.stan").write_text("data {\n  int Y[2];\n}")
    with pytest.raises(gs.InputError, match=r"(?s)'old model.stan', line 2.*array\[2\] int Y;$"):
        gs.stan_model(tmp_path / "old model.stan")


@pytest.fixture(scope="module")
def edge_case_model():
    return gs.stan_model("""
    parameters { tuple(real<lower=0, upper=1>, real) p; vector[2] a; }
    model { p.1 ~ beta(3, 1); p.2 ~ std_normal(); a ~ normal(1, 0.1); }
    generated quantities {
      real a_dim_0 = 2, a_dim_0_ = 3, chain = 4, chain_ = 5;
      tuple(real<lower=0, upper=1>, real) q = p; vector[2] b = a;
    }""")


@pytest.mark.stan
def test_tuple_member_with_lower_and_upper_bounds(edge_case_model):
    assert gs.fit_mcmc(edge_case_model)["p.1"].mean() == pytest.approx(0.75, abs=0.01)
    assert "upper = 1 > , real ) q;" in instrument_with_shape_checks(edge_case_model.program, {})


@pytest.mark.stan
def test_dimension_names_do_not_shadow_variables_in_datatree(edge_case_model, tmp_path):
    fit = gs.fit_mcmc(edge_case_model)
    posterior = fit.datatree["posterior"]
    expected_means = {"a": 1, "a_dim_0": 2, "a_dim_0_": 3, "chain__": 4, "chain_": 5}
    assert {name: round(float(posterior[name].mean())) for name in expected_means} == expected_means
    fit.save(tmp_path / "fit.nc")
    loaded = gs.load(tmp_path / "fit.nc")
    assert loaded.parameters == fit.parameters
    assert loaded["chain"].mean() == 4
    assert loaded["chain_"].mean() == 5
