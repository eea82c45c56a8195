"""The draws, summaries and displays of an `McmcFit`."""

import arviz_stats
import numpy as np
import pytest
from helpers import assert_fit_warns, call_without_warnings
from programs import MIXED_TYPES_PROGRAM, make_mixed_types_data

import gridstan as gs
from gridstan.diagnosis import ProblemCode

pytestmark = pytest.mark.stan

# It has a parameter named like a dimension, a constant parameter, and a quantity that overflows.
EDGE_CASE_PROGRAM = """data { complex z; }
    parameters { real draw; simplex[1] w; } model { draw ~ normal(get_imag(z), 1); }
    generated quantities { real overflowing = exp(cauchy_rng(0, 5)); real three = 3; }"""


@pytest.fixture(scope="module")
def pooled_model():
    return gs.pooled_gamma_poisson([2, 8, 5], groups=list("xyz"))


@pytest.fixture(scope="module")
def wide_fit():
    return gs.fit_mcmc(
        gs.stan_model(MIXED_TYPES_PROGRAM, make_mixed_types_data(1500)), iterations=2000
    )


@pytest.fixture(scope="module")
def edge_case_fit():
    model = gs.stan_model(EDGE_CASE_PROGRAM, {"z": [1, 2]})
    return assert_fit_warns(gs.fit_mcmc, model, inits=lambda: {"draw": 0})


def test_pooled_rate_has_chains(pooled_model):
    fit = call_without_warnings(gs.fit_mcmc, pooled_model, iterations=1000, save_warmup=True)
    expected = fit.datatree["posterior"]["lambda"].sel(group="x")
    np.testing.assert_array_equal(fit.get_draws("lambda[x]").values, expected)
    assert gs.plots.trace(fit, "lambda[x]", warmup=True).axes[0].get_xlim() == (0, 1000)
    for plot in (gs.plots.rank, gs.plots.density_overlay, gs.plots.autocorrelation):
        assert len(plot(fit, "lambda[x]").axes) == 1


def test_array_and_datatree_include_pooled_rates(pooled_model):
    fit = gs.fit_mcmc(pooled_model)
    assert fit.to_array().shape == (5000, 4, 6)
    draws = fit.datatree["posterior"]["lambda"].sel(group="y")
    assert float(draws.mean()) == pytest.approx(fit["lambda[y]"].mean(), abs=0.1)


@pytest.mark.xdist_group("wide")
def test_summary_covers_every_variable_type(wide_fit):
    summary = wide_fit.summary()
    assert summary.loc["m[2,3]", "mean"] == pytest.approx(23, abs=0.02)
    np.testing.assert_allclose(wide_fit["m"].mean(), [[11, 12, 13], [21, 22, 23]], atol=0.02)
    assert summary.loc["w[3]", "mean"] == pytest.approx(0.5, abs=0.02)
    assert summary.loc[["constant", "z.real", "pair.2[2]"], "mean"].tolist() == [3, 1, 5]
    assert "y_rep[1500]" in summary.index
    assert wide_fit.to_array().shape == (1000, 4, len(summary) + 1)


@pytest.mark.xdist_group("wide")
def test_convergence_is_checked_only_on_parameters(wide_fit):
    table = wide_fit.diagnosis.table
    assert {name.split("[")[0] for name in table.index} == {"beta", "m", "w", "omega", "lp__"}
    assert gs.diagnose(wide_fit.datatree).table.equals(table)


@pytest.mark.xdist_group("wide")
def test_arviz_reads_datatree(wide_fit):
    assert np.isfinite(arviz_stats.loo(wide_fit.datatree).elpd)
    element = wide_fit.datatree["posterior"]["m"].sel(m_dim_0=2, m_dim_1=1)
    assert float(element.mean()) == pytest.approx(21, abs=0.02)


@pytest.mark.xdist_group("wide")
def test_fit_with_many_variables_has_trace_plot_and_report(wide_fit, tmp_path):
    assert "6 worst-behaved of 15" in gs.plots.trace(wide_fit).get_supxlabel()
    assert "y_rep" in gs.write_report(tmp_path / "report.html", wide_fit).read_text()


def test_parameter_named_draw_is_renamed_in_datatree(edge_case_fit):
    draws = edge_case_fit.datatree["posterior"]["draw_"]
    assert float(draws.mean()) == pytest.approx(2, abs=0.06)


def test_overflowing_quantity_is_the_only_failure(edge_case_fit):
    (failure,) = edge_case_fit.diagnosis.failures
    assert failure.code == ProblemCode.NON_FINITE
    assert "overflowing" in failure.message
    assert gs.diagnose(edge_case_fit.datatree).failures == [failure]


def test_overflowing_and_constant_quantities_have_plots_and_report(edge_case_fit, tmp_path):
    for plot in (gs.plots.density, gs.plots.density_overlay, gs.plots.histogram):
        assert len(plot(edge_case_fit, edge_case_fit.parameters).axes) == 4
    assert "overflowing" in gs.write_report(tmp_path / "report.html", edge_case_fit).read_text()
