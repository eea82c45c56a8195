"""Combinations of features that can fail even if each feature passes its unit tests."""

import pickle
from functools import partial

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import FIT_FUNCTIONS, make_datatree, make_normal_draws
from scipy import special, stats

import gridstan as gs

TWO_ARM_MODEL = gs.beta_binomial([120, 145], 1000, groups=["A", "B"])


@pytest.mark.parametrize("method", FIT_FUNCTIONS)
def test_hypothesis_selects_second_group(method):
    result = gs.hypothesis(method(TWO_ARM_MODEL), "theta[B]", lower=0.13)
    assert result.prob == pytest.approx(0.924046)


@pytest.fixture(params=["pickled", "loaded"])
def round_trip(request, tmp_path):
    """Return a function that serializes and deserializes a fit."""
    if request.param == "pickled":
        return lambda fit: pickle.loads(pickle.dumps(fit))
    return lambda fit: gs.load(fit.save(tmp_path / "fit.nc"))


@pytest.mark.parametrize(
    "create_source",
    [lambda: gs.fit_exact(TWO_ARM_MODEL), lambda: make_datatree(theta=make_normal_draws(2))],
)
def test_fits_derived_from_one_source_stay_aligned_after_round_trip(create_source, round_trip):
    source = create_source()
    unshifted = gs.derive(source, x=lambda draws: draws["theta"][:, 0])
    shifted = gs.derive(source, x=lambda draws: draws["theta"][:, 0] + 0.001)
    assert gs.contrast(round_trip(unshifted), round_trip(shifted)).prob_greater == 1


@pytest.mark.slow
def test_contrast_across_copies_of_hierarchical_fit_uses_joint_draws(round_trip):
    fit = gs.fit_grid(gs.pooled_beta_binomial([12, 14, 9], 100))
    across_copies = gs.contrast(round_trip(fit)["theta[1]"], round_trip(fit)["theta[2]"])
    assert repr(across_copies) == repr(gs.contrast(fit["theta[1]"], fit["theta[2]"]))


def test_separate_fits_of_equal_data_are_independent():
    first, second = (gs.fit_exact(gs.beta_binomial(9, 10)) for _ in range(2))
    assert gs.contrast(first, second).difference.upper > 0.25


def test_derived_array_does_not_inherit_group_labels():
    derived = gs.derive(gs.fit_exact(TWO_ARM_MODEL), ordered=lambda draws: np.sort(draws["theta"]))
    assert derived.parameters == ["ordered[1]", "ordered[2]"]


CITY_PROGRAM = "data { vector[3] y; } parameters { vector[3] a; } model { a ~ normal(y, 0.01); }"
CITY_VALUES = pd.Series([1.0, 2, 3], ["Bath", "Leeds", "York"])


@pytest.mark.stan
@pytest.mark.parametrize(
    "y", [CITY_VALUES, CITY_VALUES.rename_axis("location").to_xarray()], ids=["pandas", "xarray"]
)
def test_labeled_data_are_aligned_with_coords(y):
    create_model = partial(gs.stan_model, CITY_PROGRAM, {"y": y}, dims={"y": "city", "a": "city"})
    fit = gs.fit_mcmc(create_model(coords={"city": ["York", "Leeds", "Bath"]}), engine="stanli")
    assert fit["a[York]"].mean() == pytest.approx(3, abs=0.01)
    with pytest.raises(gs.InputError, match=r"y .* Bath, Leeds, York, but"):
        create_model(coords={"city": ["York", "Leeds", "Hull"]})
    with pytest.raises(gs.InputError, match="Name its axis in dims"):
        create_model(coords={"city": ["York", "Leeds", "Bath"]}, dims={"a": "city"})


def test_fit_is_unaffected_by_later_change_to_likelihood_closure():
    models = []
    fits = []

    def compute_log_likelihood(point):
        return stats.binom.logpmf(successes, 10, point["p"])

    for successes in (1, 5):  # noqa: B007
        models.append(gs.custom_model({"p": stats.uniform()}, compute_log_likelihood))
        fits.append(gs.fit_grid(models[-1], 101))
    assert gs.hypothesis(fits[0], lower=0.65).prob == pytest.approx(stats.beta(2, 10).sf(0.65))
    table = fits[0].table()
    assert np.allclose(table["likelihood"], stats.binom.pmf(1, 10, table["p"]))
    x, likelihood = gs.plots.update(fits[0]).axes[0].lines[1].get_data()
    assert x[np.nanargmax(likelihood)] == pytest.approx(0.1, abs=0.02)
    with pytest.raises(gs.InputError, match="lambda p, y=y"):
        gs.fit_grid(models[0])


log = np.zeros(5000)  # A large global with the name of an attribute that the likelihood uses.


def test_narrow_mode_search_ignores_globals_of_likelihood():
    def compute_log_likelihood(point):
        return np.log(stats.norm.pdf(point["x"]) + stats.norm.pdf(point["x"], 1.234, 3e-4))

    fit = gs.fit_grid(gs.custom_model({"x": stats.uniform(-10, 20)}, compute_log_likelihood))
    assert fit["x"].mean() == pytest.approx(0.617, abs=1e-4)


def test_scipy_normal_keeps_its_parameters_after_pickling():
    prior = stats.exp(stats.Normal(mu=-1, sigma=0.3))
    likelihood = stats.Normal(mu=0.4, sigma=0.2)
    model = gs.custom_model({"x": prior}, lambda point: likelihood.logpdf(point["x"]))
    unpickled_fit = gs.fit_grid(pickle.loads(pickle.dumps(model)))
    assert gs.hypothesis(unpickled_fit, lower=0.4).prior_prob == pytest.approx(prior.ccdf(0.4))
    assert unpickled_fit["x"].mean() == gs.fit_grid(model)["x"].mean()


@pytest.mark.stan
def test_loo_ignores_row_without_trials():
    fit = gs.fit_mcmc(gs.beta_binomial([3, 0, 5, 4, 2], [10, 0, 10, 10, 10]))
    assert arviz_stats.loo(fit.datatree).elpd == pytest.approx(-7.35, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("group_count", [8, 600])
@pytest.mark.parametrize(
    ("create_model", "method"),
    [(gs.gamma_poisson, gs.fit_exact), (gs.pooled_gamma_poisson, gs.fit_grid)],
)
def test_nearly_tied_groups_are_ranked_in_true_order(create_model, method, group_count):
    exposure = np.random.default_rng(1).permutation(np.linspace(100, 101, group_count))
    fit = method(create_model([0] * group_count, exposure=exposure, groups=range(group_count)))
    highest_first = gs.ranks(fit).index.astype(int)
    assert list(highest_first) == list(np.argsort(exposure))
    lowest_first = gs.ranks(fit, lower_is_better=True).index.astype(int)
    assert list(lowest_first) == list(np.argsort(-exposure))


def test_expected_ranks_of_independent_groups_have_no_monte_carlo_error():
    fit = gs.fit_exact(gs.gamma_poisson([10, 20], exposure=[1000, 1936], groups=["A", "B"]))
    expected = 1 + special.betainc(11, 21, 1000 / 2936)
    assert gs.ranks(fit).loc["A", "rank"] == pytest.approx(expected, abs=1e-5)


def test_compare_ignores_rounding_error_in_constant():
    def simulate_chains(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(4, 1000))
        rounding_error = 1e-16 * rng.integers(seed, size=(4, 1000))
        return make_datatree(x=x, one=1 - rounding_error)

    assert gs.compare(simulate_chains(2), simulate_chains(4))["agrees"].all()


def test_calibration_plot_reveals_misspecified_logistic_model():
    x = np.linspace(-3, 3, 100)
    replicates = np.random.default_rng(1).binomial(1, special.expit(x), (2, 200, 100))
    groups = {
        "observed_data": xr.Dataset({"y": ("row", (abs(x) > 1.5).astype(int))}),
        "posterior_predictive": make_datatree(y=replicates)["posterior"],
    }
    ax = gs.plots.predictive(xr.DataTree.from_dict(groups)).axes[0]
    predicted, observed = ax.lines[-1].get_data()
    assert ax.get_xlabel().startswith("Predicted")
    assert abs(predicted - observed).max() > 0.25


@pytest.mark.stan
def test_plots_show_transformed_parameters_or_list_them_as_omitted():
    code = """parameters { real z; } transformed parameters { real t = 2 * z; }
    model { z ~ std_normal(); }"""
    fit = gs.fit_mcmc(gs.stan_model(code), engine="stanli")
    labels = gs.plots.intervals(fit).axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["z", "t"]
    assert gs.plots.trace(fit).get_supxlabel() == "Not shown: t"


@pytest.mark.parametrize("prior", [stats.beta(45, 55), stats.Normal(mu=0.45, sigma=0.05)])
def test_scipy_prior_can_be_plotted(prior):
    x, density = gs.plots.density(prior).axes[0].lines[0].get_data()
    assert np.allclose(density, prior.pdf(x))
    assert gs.plots.histogram(prior).axes[0].has_data()
    assert gs.plots.intervals(prior).axes[0].has_data()
