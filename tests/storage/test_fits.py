"""Fits round-trip exactly. test_api_matrix.py calls every public function on a loaded fit."""

import pickle
from functools import cache

import arviz_stats
import numpy as np
import pytest
import xarray as xr
from helpers import (
    call_without_warnings,
    make_datatree,
    make_normal_draws,
    start_python,
    wait_for_success,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

import gridstan as gs
from gridstan.mcmc.converters import from_datatree
from gridstan.models import overdispersion

pytestmark = pytest.mark.filterwarnings("error", "ignore::gridstan.errors.ApproximationWarning")

LABELS = ["Zoë", "東京", "a/b, [c]", "Zoë"]
SHORT_RUN = {"chains": 2, "iterations": 600}
PROGRAM = """
data { int<lower=0> y; }
parameters { real<lower=0, upper=1> theta; }
model { theta ~ beta(2, 2); y ~ binomial(10, theta); }
"""


def make_ungrouped_model(**options):
    return gs.beta_binomial(9, 10, **options)


def make_grouped_model(**options):
    return gs.beta_binomial([3, 9, 14, 2], [20, 30, 40, 25], groups=LABELS, **options)


def make_pooled_model():
    counts = [3, 40, 14, 29, 5, 9]
    return gs.pooled_gamma_poisson(counts, exposure=1.5, groups=[*"aabbcc"], overdispersed=True)


def make_custom_model():
    priors = {"draw": stats.norm(0, 2), "a/b": stats.Uniform(a=0.5, b=2)}
    return gs.custom_model(priors, lambda point: stats.norm.logpdf(1, point["draw"], point["a/b"]))


def make_stan_model():
    return gs.stan_model(PROGRAM, {"y": 9}, support={"theta": (0, 1)})


FACTORIES_WITHOUT_STAN = {
    "grouped update": lambda: gs.fit_exact(
        make_grouped_model(prior=gs.fit_exact(make_grouped_model()))
    ),
    "grouped grid": lambda: gs.fit_grid(make_grouped_model(overdispersed=True)),
    "fixed grid": lambda: gs.fit_grid(make_ungrouped_model(), 6),
    "grouped fixed grid": lambda: gs.fit_grid(make_grouped_model(), 101),
    "scipy prior": lambda: gs.fit_grid(make_ungrouped_model(prior=stats.triang(0.3))),
    "unserializable prior": lambda: gs.fit_grid(
        make_ungrouped_model(prior=stats.truncate(stats.Normal(), 0, 1))
    ),
    "pooled grid": lambda: gs.fit_grid(make_pooled_model()),
    "custom": lambda: gs.fit_grid(make_custom_model()),
    "imported": lambda: from_datatree(make_datatree(x=make_normal_draws(2, 3))),
    "derived from chains": lambda: gs.derive(
        make_datatree(x=make_normal_draws()), y=lambda draws: np.exp(draws["x"])
    ),
    "derived from closed form": lambda: gs.derive(
        gs.fit_exact(make_ungrouped_model()), square=lambda draws: draws["theta"] ** 2
    ),
}
FACTORIES_WITH_STAN = {
    "thinned": lambda: gs.fit_mcmc(make_grouped_model(), thin=2, save_warmup=True, **SHORT_RUN),
    "program grid": lambda: gs.fit_grid(make_stan_model()),
    "program": lambda: gs.fit_mcmc(make_stan_model(), inits={"theta": 0.5}, **SHORT_RUN),
}
CASES = [
    *(pytest.param(case, marks=pytest.mark.slow) for case in FACTORIES_WITHOUT_STAN),
    *(pytest.param(case, marks=pytest.mark.stan) for case in FACTORIES_WITH_STAN),
]


@cache
def get_fit(case):
    return call_without_warnings((FACTORIES_WITHOUT_STAN | FACTORIES_WITH_STAN)[case])


@pytest.fixture
def save_and_load(tmp_path):
    return lambda fit: gs.load(fit.save(tmp_path / "fit.nc"))


@pytest.mark.parametrize("case", CASES)
def test_fit_round_trips_and_arviz_reads_the_file(case, save_and_load, tmp_path):
    fit = get_fit(case)
    summary = fit.summary()
    loaded = save_and_load(fit)
    assert type(loaded) is type(fit)
    assert repr(loaded) == repr(fit)
    assert_frame_equal(loaded.summary(), summary, check_exact=True)
    assert_frame_equal(loaded.sample(20, seed=3), fit.sample(20, seed=3), check_exact=True)
    table = fit.diagnosis.table
    assert_frame_equal(loaded.diagnosis.table, table, check_exact=True, check_dtype=not table.empty)
    assert loaded.diagnosis.failures == fit.diagnosis.failures
    assert repr(loaded.model) == repr(fit.model)
    if fit.model:
        assert loaded.model.fingerprint == fit.model.fingerprint
    np.testing.assert_equal(getattr(loaded, "settings", None), getattr(fit, "settings", None))

    tree = xr.load_datatree(tmp_path / "fit.nc")
    arviz_means = arviz_stats.summary(tree, kind="stats", round_to="none")["mean"].to_numpy()
    standard_errors = summary["sd"] / np.sqrt(300)  # The shortest run has 300 draws.
    assert np.all(abs(arviz_means - summary["mean"]) < 4 * standard_errors)


@pytest.mark.parametrize("case", ["unserializable prior", "custom", "scipy prior"])
def test_loaded_fit_can_be_saved_and_pickled(case, save_and_load):
    fit = get_fit(case)
    loaded_twice = save_and_load(save_and_load(fit))
    unpickled = pickle.loads(pickle.dumps(loaded_twice))
    assert_frame_equal(unpickled.summary(), fit.summary(), check_exact=True)


def test_loaded_fit_with_unserializable_prior_has_report(save_and_load, tmp_path):
    loaded = save_and_load(get_fit("unserializable prior"))
    report = gs.write_report(tmp_path / "report.html", loaded).read_text(encoding="utf-8")
    assert loaded.method_description in report


def test_loaded_fixed_grid_has_same_table(save_and_load):
    fit = get_fit("fixed grid")
    assert_frame_equal(save_and_load(fit).table(), fit.table())


@pytest.mark.parametrize(
    "case", ["scipy prior", "grouped grid", pytest.param("program grid", marks=pytest.mark.stan)]
)
def test_loaded_model_can_be_refitted(case, save_and_load):
    fit = get_fit(case)
    assert_frame_equal(gs.fit_grid(save_and_load(fit).model).summary(), fit.summary())


@pytest.mark.parametrize(
    ("case", "argument"), [("custom", "log_likelihood"), ("unserializable prior", "prior")]
)
def test_refit_that_needs_unserialized_code_raises_with_hint(case, argument, save_and_load):
    loaded = save_and_load(get_fit(case))
    with pytest.raises(gs.InputError, match=f"needs the .*{argument}.*Create the model again"):
        gs.fit_grid(loaded.model)


def test_user_distribution_with_scipy_name_is_not_restored_as_scipy(save_and_load):
    class LinearDensity(stats.rv_continuous):
        def _pdf(self, x):
            return 2 * x

        def _cdf(self, x):
            return x**2

    prior = LinearDensity(a=0, b=1, name="arcsine")()
    loaded = save_and_load(gs.fit_grid(make_ungrouped_model(prior=prior)))
    assert loaded["theta"].mean() == pytest.approx(11 / 13)
    with pytest.raises(gs.InputError, match="Create the model again"):
        gs.fit_grid(loaded.model)


@pytest.mark.parametrize(
    ("fit_model", "model"),
    [(gs.fit_exact, make_grouped_model(overdispersed=True)), (gs.fit_grid, make_pooled_model())],
    ids=["exact", "pooled grid"],
)
@pytest.mark.slow
def test_algorithm_change_does_not_affect_saved_results(fit_model, model, tmp_path, monkeypatch):
    fit = fit_model(model)
    path = fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr(
        overdispersion,
        "compute_design_effects",
        lambda observations: np.full(observations.group_count, 9.0),
    )
    monkeypatch.setattr("gridstan.grid.quadrature.PANEL_ORDER", {1: 7, 2: 7})
    loaded = gs.load(path)
    assert repr(loaded) == repr(fit)
    assert loaded.summary().equals(fit.summary())
    assert not np.allclose(fit_model(loaded.model).summary()["sd"], fit.summary()["sd"])


@pytest.mark.slow
@settings(max_examples=3)
@given(st.lists(st.text(), min_size=1, max_size=3, unique=True))
@example(["a\0b", "", "nan", " 🎲\n"])
def test_arbitrary_labels_round_trip(tmp_path_factory, labels):
    fit = gs.fit_exact(gs.beta_binomial(range(len(labels)), 9, groups=labels))
    loaded = gs.load(fit.save(tmp_path_factory.mktemp("labels") / "fit.nc"))
    assert loaded.groups.labels == fit.groups.labels
    assert loaded.summary().equals(fit.summary())


def test_million_binary_rows_take_under_400_kb(tmp_path):
    fit = gs.fit_exact(gs.beta_binomial(np.random.default_rng(1).integers(2, size=10**6), 1))
    assert fit.save(tmp_path / "fit.nc").stat().st_size < 400_000


def test_20000_groups_round_trip_in_under_10_mb(tmp_path):
    fit = gs.fit_exact(gs.beta_binomial(np.arange(20_000) % 7, 9, groups=range(20_000)))
    path = fit.save(tmp_path / "fit.nc")
    assert path.stat().st_size < 10**7
    assert np.array_equal(gs.load(path)["theta"].mean(), fit["theta"].mean())


@pytest.mark.stan
def test_loading_does_not_need_stan(tmp_path):
    fits = {case: get_fit(case) for case in FACTORIES_WITH_STAN}
    paths = [fit.save(tmp_path / f"{case}.nc") for case, fit in fits.items()]
    script = "import sys, gridstan as gs\nfor path in sys.argv[1:]: print(gs.load(path))"
    cache_directory = tmp_path / "cache"
    process = start_python(
        script, *paths, GRIDSTAN_CACHE=cache_directory, CMDSTAN=tmp_path / "none"
    )
    stdout, _ = wait_for_success(process)
    assert stdout == "".join(f"{fit}\n" for fit in fits.values())
    assert not cache_directory.exists()
