"""Divergences, E-BFMI, tree depth and heavy tails."""

import arviz_stats
import numpy as np
import pytest
import xarray as xr
from helpers import (
    assert_fit_warns,
    call_without_warnings,
    make_datatree,
    make_normal_draws,
)
from programs import FUNNEL_PROGRAM, make_scenario_model

import gridstan as gs
from gridstan.diagnosis import ProblemCode


def join_notes(fit):
    return " ".join(gs.diagnose(fit).notes)


def join_messages(fit, code):
    return " ".join(
        failure.message for failure in gs.diagnose(fit).failures if failure.code == code
    )


def test_one_divergence_fails():
    is_divergent = np.zeros((4, 1000), dtype=bool)
    is_divergent[2, 7] = True
    tree = make_datatree({"diverging": is_divergent}, x=make_normal_draws())
    assert "1 of 4,000 transitions diverged" in join_messages(tree, ProblemCode.TRANSITIONS)


def test_low_bfmi_fails():
    tree = make_datatree({"energy": make_normal_draws().cumsum(axis=1)}, x=make_normal_draws())
    assert "E-BFMI" in join_messages(tree, ProblemCode.TRANSITIONS)


def test_missing_divergence_statistic_is_a_note():
    diagnosis = gs.diagnose(make_datatree(x=make_normal_draws()))
    assert "diverged" not in diagnosis.headline
    assert "no record of divergences" in diagnosis.to_text()


@pytest.mark.stan
def test_thinned_run_checks_every_transition(engine, tmp_path):
    model = make_scenario_model("funnel", size=1)
    options = {"seed": 2, "max_treedepth": 4}
    unthinned = assert_fit_warns(gs.fit_mcmc, model, **options)
    thinned = assert_fit_warns(gs.fit_mcmc, model, thin=7, save_warmup=True, **options)
    np.testing.assert_array_equal(thinned.draws["x"], unthinned.draws["x"][:, ::7])

    thinned.datatree.to_netcdf(tmp_path / "draws.nc")
    loaded = call_without_warnings(gs.load, [tmp_path / "draws.nc"])
    assert loaded.settings["thin"] == 7
    assert loaded.settings["seed"] == 2
    assert isinstance(arviz_stats.rhat(loaded.datatree), xr.DataTree)

    statistics = unthinned.statistics
    divergence_count = statistics["diverging"].sum()
    saturated_count = (statistics["tree_depth"] == 4).sum()
    for fit in (thinned, loaded):
        messages = join_messages(fit, ProblemCode.TRANSITIONS)
        assert f"{divergence_count} of 20,000 transitions diverged" in messages
        assert f"{saturated_count:,} transitions reached" in join_notes(fit)
        np.testing.assert_array_equal(fit.output.transitions["energy"], statistics["energy"])


@pytest.mark.stan
def test_warmup_divergences_are_not_counted(engine):
    model = gs.stan_model(FUNNEL_PROGRAM)
    without_warmup = call_without_warnings(gs.fit_mcmc, model, iterations=2000, save_warmup=False)
    with_warmup = call_without_warnings(gs.fit_mcmc, model, iterations=2000, save_warmup=True)
    assert with_warmup.output.warmup_statistics["diverging"].any()
    assert not without_warmup.diagnosis.ok
    assert with_warmup.diagnosis.failures == without_warmup.diagnosis.failures
    assert gs.diagnose(with_warmup.datatree).failures == without_warmup.diagnosis.failures


@pytest.mark.stan
def test_heavy_tail_of_parameter_fails(engine):
    fit = assert_fit_warns(gs.fit_mcmc, make_scenario_model("student", 1))
    assert "tail of x is too heavy" in join_messages(fit, ProblemCode.HEAVY_TAIL)


@pytest.mark.stan
def test_heavy_tail_of_generated_quantity_fails_only_when_derived(engine):
    fit = gs.fit_mcmc(make_scenario_model("reciprocal"))
    assert fit.diagnosis.ok
    assert "tail of y may be too heavy" in join_notes(fit)
    assert gs.derive(fit, twice=lambda draws: 2 * draws["x"]).diagnosis.ok
    derived = assert_fit_warns(gs.derive, fit, z=lambda draws: draws["y"])
    assert "tail of z is too heavy" in join_messages(derived, ProblemCode.HEAVY_TAIL)


@pytest.mark.stan
@pytest.mark.parametrize("scenario", [("student", 4), ("lognormal", 2), ("normal", 1, 8)])
def test_long_tail_with_finite_sd_passes(engine, scenario):
    assert gs.fit_mcmc(make_scenario_model(*scenario)).diagnosis.ok


def make_heavy_tailed_tree(name, sign):
    draws = sign * abs(np.random.default_rng(0).standard_cauchy((4, 1000)))
    return make_datatree(x=make_normal_draws(), **{name: draws})


@pytest.mark.parametrize("sign", [1, -1])
def test_heavy_tail_of_imported_variable_fails(sign):
    assert "tail of z" in join_messages(make_heavy_tailed_tree("z", sign), ProblemCode.HEAVY_TAIL)


@pytest.mark.parametrize("name", ["y_rep", "log_lik"])
@pytest.mark.parametrize("sign", [1, -1])
def test_heavy_tail_of_imported_checking_variable_is_a_note(name, sign):
    tree = make_heavy_tailed_tree(name, sign)
    assert gs.diagnose(tree).ok
    assert f"tail of {name}" in join_notes(tree)


def test_tail_with_finite_mean_and_infinite_sd_is_a_note():
    levels = np.random.default_rng(0).permutation(np.arange(0.5, 4000) / 4000)
    tree = make_datatree(x=levels.reshape(4, 1000) ** -0.6)
    assert gs.diagnose(tree).ok
    assert "tail of x may be too heavy" in join_notes(tree)


def test_small_distant_mode_is_not_a_heavy_tail():
    is_in_distant_mode = make_normal_draws(2)[..., 1] > 2.33
    assert gs.diagnose(make_datatree(x=make_normal_draws() + 30 * is_in_distant_mode)).ok


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_tied_draws_are_not_heavy_tails():
    rng = np.random.default_rng(0)
    shape = (4, 1000, 50)
    tree = make_datatree(
        x=make_normal_draws(),
        constant=np.ones(shape),
        event=rng.binomial(1, np.geomspace(1e-3, 0.999, 50), shape),
        count=rng.poisson(np.geomspace(1e-3, 1e6, 50), shape),
        clipped=make_normal_draws(50).clip(-1, np.linspace(0, 3, 50)),
        rounded=make_normal_draws(50).round(2),
        zero_inflated=make_normal_draws(50) * rng.binomial(1, 0.03, shape),
        evenly_spaced=np.linspace(-1, 1, 4000).reshape(4, 1000),
    )
    diagnosis = gs.diagnose(tree)
    assert ProblemCode.HEAVY_TAIL not in [failure.code for failure in diagnosis.failures]
    assert "Pareto" not in diagnosis.to_text()


@pytest.mark.slow
def test_thousands_of_long_tailed_generated_quantities_pass():
    rng = np.random.default_rng(0)
    shape = (4, 1000, 500)
    tree = make_datatree(
        x=make_normal_draws(),
        funnel=rng.lognormal(0, 1.5, shape) * rng.normal(size=shape),
        scale=rng.lognormal(0, 1.5, shape),
        replicate=rng.standard_t(3, shape),
        count=rng.negative_binomial(0.1, 0.01, shape),
    )
    tree["posterior"].attrs["declared_parameters"] = "x"
    diagnosis = gs.diagnose(tree)
    assert diagnosis.ok
    assert "not on derived quantities" in diagnosis.headline


@pytest.mark.parametrize("scale", [1e-100, 1e-20, 1, 1e20])
def test_diagnostics_are_scale_invariant(scale):
    cauchy_draws = np.random.default_rng(1).standard_cauchy((4, 1000))
    heavy_tailed = make_datatree(x=scale * cauchy_draws)
    assert "Pareto k" in join_messages(heavy_tailed, ProblemCode.HEAVY_TAIL)
    scaled = gs.diagnose(make_datatree(x=scale * make_normal_draws()))
    unscaled = gs.diagnose(make_datatree(x=make_normal_draws()))
    assert scaled.ok
    columns = ["rhat", "ess_bulk", "ess_tail", "neff_ratio"]
    np.testing.assert_allclose(scaled.table[columns], unscaled.table[columns], rtol=1e-4)
    np.testing.assert_allclose(scaled.table["mcse_mean"], scale * unscaled.table["mcse_mean"])
