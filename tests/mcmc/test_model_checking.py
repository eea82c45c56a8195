"""The DataTree groups that ArviZ's predictive plots, `loo` and `psense` read."""

import arviz_plots
import arviz_stats
import numpy as np
import pytest
import xarray as xr
from helpers import call_without_warnings
from model_cases import BASEBALL_HITS
from programs import CITIES_DATA, make_cities_model
from scipy import stats

import gridstan as gs
from gridstan.mcmc.model_checking import collect_program_groups
from gridstan.models.coordinates import Coordinates, match_observed_data

pytestmark = [pytest.mark.stan, pytest.mark.filterwarnings("ignore:Estimated shape parameter")]

COUNTS = np.random.default_rng(0).poisson(4, 18)
EXPOSURES = np.tile([1, 1.5], 9)
MODEL_FACTORIES = {
    "beta": lambda: gs.beta_binomial(BASEBALL_HITS, 45, alpha=3, beta=8),
    "gamma": lambda: gs.gamma_poisson(
        COUNTS, shape=2, rate=1, exposure=EXPOSURES, groups=[*"AB"] * 9
    ),
    "normal": lambda: gs.normal_normal(np.sqrt(COUNTS), sigma=0.5, prior_mean=1, prior_sd=3),
    "pooled beta": lambda: gs.pooled_beta_binomial(BASEBALL_HITS, 45),
    "pooled gamma": lambda: gs.pooled_gamma_poisson(
        COUNTS, exposure=EXPOSURES, groups=[*"ABC"] * 6
    ),
    "program": make_cities_model,
}
OBSERVED_DATA = {
    "beta": BASEBALL_HITS,
    "gamma": COUNTS,
    "normal": np.sqrt(COUNTS),
    "pooled beta": BASEBALL_HITS,
    "pooled gamma": COUNTS,
    "program": CITIES_DATA["y"],
}


def fit_model(model, **options):
    return call_without_warnings(gs.fit_mcmc, model, iterations=1000, **options)


@pytest.fixture(scope="module")
def trees():
    return {name: fit_model(create()).datatree for name, create in MODEL_FACTORIES.items()}


def get_only_variable(group):
    (variable,) = group.data_vars.values()
    return variable


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_groups_share_variable_name_and_dims(trees, model_name):
    tree = trees[model_name]
    observed = get_only_variable(tree["observed_data"])
    np.testing.assert_array_equal(observed, OBSERVED_DATA[model_name])
    for group in ("posterior_predictive", "log_likelihood"):
        assert tree[group][observed.name].dims == ("chain", "draw", *observed.dims)


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_arviz_draws_predictive_plots(trees, model_name):
    plot_distribution = arviz_plots.plot_ppc_rootogram
    if model_name == "normal":
        plot_distribution = arviz_plots.plot_ppc_dist
    for plot in (plot_distribution, arviz_plots.plot_ppc_interval):
        figure = plot(trees[model_name], backend="matplotlib").viz["figure"].item()
        assert figure.axes[0].has_data()


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_loo_pit_has_one_value_per_observation(trees, model_name):
    pit = get_only_variable(arviz_stats.loo_pit(trees[model_name]))
    assert pit.size == len(OBSERVED_DATA[model_name])
    assert 0.3 < pit.mean() < 0.7


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_power_scaling_is_more_sensitive_to_likelihood_than_prior(trees, model_name):
    tree = trees[model_name]
    variables = {"theta", "lambda", "mu", "alpha"} & set(tree["posterior"].data_vars)
    table = arviz_stats.psense_summary(tree, var_names=list(variables))
    assert (table["prior"] < table["likelihood"]).all()


def test_power_scaling_detects_prior_data_conflict():
    tree = fit_model(gs.beta_binomial(90, 100, alpha=10, beta=90)).datatree
    assert "conflict" in arviz_stats.psense_summary(tree).loc["theta", "diagnosis"]


def test_loo_matches_closed_form(trees):
    hits = np.array(BASEBALL_HITS)
    other_hits = hits.sum() - hits
    alpha = 3 + other_hits
    beta = 8 + 17 * 45 - other_hits
    expected = stats.betabinom.logpmf(hits, 45, alpha, beta).sum()
    assert arviz_stats.loo(trees["beta"]).elpd == pytest.approx(expected, abs=0.2)


def test_compare_ranks_generating_model_first():
    hits = np.random.default_rng(0).binomial(45, np.tile([0.1, 0.3, 0.6], 6))
    models = {
        "ungrouped": gs.beta_binomial(hits, 45),
        "pooled": gs.pooled_beta_binomial(hits, 45, groups=[*"ABC"] * 6),
    }
    table = arviz_stats.compare({name: fit_model(model).datatree for name, model in models.items()})
    assert list(table.index) == ["pooled", "ungrouped"]


def test_rows_use_their_group_and_exposure(trees):
    tree = trees["gamma"]
    rates = tree["posterior"]["lambda"].sel(group=tree["constant_data"]["row_group"])
    means = (rates * tree["constant_data"]["exposure"]).to_numpy()
    expected = stats.poisson.logpmf(COUNTS, means)
    np.testing.assert_allclose(tree["log_likelihood"]["counts"], expected)
    residuals = (tree["posterior_predictive"]["counts"].to_numpy() - means) / np.sqrt(means)
    assert abs(residuals.mean()) < 4 / np.sqrt(residuals.size)
    assert residuals.std() == pytest.approx(1, abs=0.02)


def test_log_prior_sums_over_groups(trees):
    expected = stats.gamma.logpdf(trees["gamma"]["posterior"]["lambda"], 2).sum(axis=-1)
    np.testing.assert_allclose(trees["gamma"]["log_prior"]["lprior"], expected)


def test_pooled_log_prior_is_the_hyperprior(trees):
    tree = trees["pooled beta"]  # Neither outcome is rare, so the mean's prior is flat.
    expected = stats.halfnorm.logpdf(tree["posterior"]["spread"])
    np.testing.assert_allclose(tree["log_prior"]["lprior"], expected)


def test_program_posterior_keeps_every_variable(trees):
    tree = trees["program"]
    np.testing.assert_array_equal(tree["posterior"]["y_rep"], tree["posterior_predictive"]["y"])
    np.testing.assert_array_equal(tree["posterior"]["log_lik"], tree["log_likelihood"]["y"])
    assert tree["posterior"]["y_rep"].dims[-1] == "y_rep_dim_0"


@pytest.mark.parametrize("model_name", ["gamma", "program"])
def test_groups_round_trip_through_netcdf(trees, model_name, tmp_path):
    trees[model_name].to_netcdf(tmp_path / "tree.nc")
    assert xr.load_datatree(tmp_path / "tree.nc").equals(trees[model_name])


@pytest.mark.parametrize(("max_treedepth", "is_saturated"), [(1, True), (10, False)])
def test_arviz_detects_saturated_tree_depth(max_treedepth, is_saturated):
    tree = fit_model(MODEL_FACTORIES["beta"](), max_treedepth=max_treedepth).datatree
    assert tree["sample_stats"]["reached_max_treedepth"].any() == is_saturated
    _, diagnostics = arviz_stats.diagnose(tree, show_diagnostics=False, return_diagnostics=True)
    assert (diagnostics["treedepth"]["n_max"] > 0) == is_saturated


def test_pointwise_groups_are_omitted_above_size_limit():
    tree = fit_model(gs.gamma_poisson(np.tile(COUNTS, 6000), shape=1, rate=1)).datatree
    assert set(tree.children) == {"posterior", "sample_stats", "log_prior"}
    assert "over 10,000,000 values" in tree.attrs["left_out"]


def test_discounted_model_has_no_log_likelihood():
    tree = fit_model(gs.gamma_poisson(COUNTS**2, shape=1, rate=1, overdispersed=True)).datatree
    assert "log_likelihood" not in tree.children
    assert "discounted" in tree.attrs["left_out"]


def test_compact_datatree_has_no_checking_groups():
    tree = fit_model(MODEL_FACTORIES["beta"]()).to_datatree(compact=True)
    assert set(tree.children) == {"posterior", "sample_stats"}


@pytest.mark.parametrize(
    ("data_lengths", "draw_lengths", "expected"),
    [
        ({"k": 3, "x": 3}, {"k_rep": 3, "log_lik": 3}, {"k_rep": "k", "log_lik": "k"}),
        ({"y": 3, "x": 3}, {"log_lik": 3}, {"log_lik": "y"}),
        ({"y": 3}, {"y_rep": 5, "log_lik": 2}, {}),
        ({"a": 3, "b": 3}, {"a_rep": 3, "b_rep": 3, "log_lik": 3}, {"a_rep": "a", "b_rep": "b"}),
    ],
)
def test_observed_data_is_matched_by_name_and_shape(data_lengths, draw_lengths, expected):
    data = {name: np.zeros(length) for name, length in data_lengths.items()}
    draws = {name: np.zeros((2, 4, length)) for name, length in draw_lengths.items()}
    assert match_observed_data(data, draws) == expected


def test_scalar_observation_gets_an_axis():
    arrays = collect_program_groups({"y": 9}, {"y_rep": np.ones((2, 4))}, Coordinates()).arrays
    assert arrays["observed_data"]["y"].tolist() == [9]
    assert arrays["posterior_predictive"]["y"].shape == (2, 4, 1)


def test_checking_groups_are_recomputed_instead_of_saved(tmp_path):
    fit = fit_model(gs.gamma_poisson(np.tile(COUNTS, 20), shape=1, rate=1))
    path = fit.save(tmp_path / "fit.nc")
    assert path.stat().st_size < 1e6  # The log likelihood alone is 6 MB.
    assert gs.load(path).datatree["log_likelihood"].equals(fit.datatree["log_likelihood"])
