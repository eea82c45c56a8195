import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, call_without_warnings, make_datatree, make_normal_draws
from matplotlib import pyplot
from model_cases import BASEBALL_HITS
from programs import CITIES_DATA, make_cities_model

import gridstan as gs


def create_rng():
    return np.random.default_rng(0)


def fit_counts(values, **options):
    return call_without_warnings(
        gs.fit_exact, gs.gamma_poisson(values, shape=1, rate=0.1, **options)
    )


def get_observations(figure):
    """Return the observations in row order, and the fraction outside their intervals."""
    inside, outside = (
        line.get_xydata() for line in figure.axes[0].lines if line.get_marker() in ("o", "D")
    )
    points = np.vstack([inside, outside])
    return points[points[:, 0].argsort(), 1], len(outside) / len(points)


def test_single_row_has_its_predictive_interval(coin_model):
    figure = gs.plots.predictive(gs.fit_exact(coin_model))
    assert figure.axes[0].collections[0].get_segments()[0][:, 1].tolist() == [4, 10]
    assert get_observations(figure) == (9, 0)


@pytest.mark.parametrize("method", FIT_FUNCTIONS)
def test_counts_from_the_model_are_inside_their_intervals(method):
    values = create_rng().poisson(40, 100)
    figure = gs.plots.predictive(method(gs.gamma_poisson(values, shape=1, rate=0.1)))
    observed, outside_fraction = get_observations(figure)
    assert observed.tolist() == values.tolist()
    assert outside_fraction < 0.1
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)
    assert figure.legends


def test_overdispersed_counts_are_outside_their_intervals():
    fit = fit_counts(create_rng().negative_binomial(5, 0.1, 100))
    _, outside_fraction = get_observations(gs.plots.predictive(fit))
    assert outside_fraction > 0.3


def test_rows_of_unequal_size_are_rates():
    figure = gs.plots.predictive(fit_counts([900, 2, 0, 50], exposure=[300, 2, 0, 25]))
    assert get_observations(figure)[0].tolist() == [3, 1, 2]


def test_binary_rows_are_batched_to_reveal_a_change_point():
    model = gs.beta_binomial(create_rng().random(400) < np.repeat([0.1, 0.7], 200), 1)
    assert get_observations(gs.plots.predictive(gs.fit_exact(model)))[1] > 0.7


@pytest.mark.parametrize("row_count", [40, 1_000_000])
@pytest.mark.slow
def test_rows_are_replicated_from_their_group(row_count):
    group = np.arange(row_count) % 2
    figure = gs.plots.predictive(fit_counts(create_rng().poisson(5 + 95 * group), groups=group))
    assert get_observations(figure)[1] < 0.15
    assert [text.get_text() for text in figure.axes[0].get_xticklabels()] == ["0", "1"]


def test_many_observations_are_averaged_in_batches():
    model = gs.normal_normal(create_rng().normal(size=9000), sigma=1, prior_mean=0, prior_sd=1)
    figure = gs.plots.predictive(gs.fit_exact(model))
    assert len(get_observations(figure)[0]) == 50
    assert get_observations(figure)[1] < 0.15


def test_truncation_of_many_groups_is_stated_in_the_label():
    figure = gs.plots.predictive(fit_counts(np.arange(1000), groups=np.arange(1000)))
    assert "the first 400 of 1,000" in figure.axes[0].get_xlabel()


@pytest.mark.slow
def test_pooled_fit_is_drawn_on_existing_axes():
    _, ax = pyplot.subplots()
    fit = gs.fit_grid(gs.pooled_beta_binomial(BASEBALL_HITS, 45))
    observed, _ = get_observations(gs.plots.predictive(fit, ax=ax))
    assert observed.tolist() == BASEBALL_HITS


@pytest.mark.stan
def test_stan_fit_and_its_datatree_have_the_same_observations():
    fit = call_without_warnings(gs.fit_mcmc, make_cities_model(), iterations=400)
    for source in (fit, fit.datatree):
        assert (
            get_observations(gs.plots.predictive(source))[0].tolist() == CITIES_DATA["y"].tolist()
        )


@pytest.mark.parametrize(
    ("create_input", "variable", "message"),
    [
        (lambda: fit_counts([]), None, "no data to replicate"),
        (lambda: fit_counts([1]), "y", "must be one of counts"),
        (lambda: make_datatree(x=make_normal_draws()), None, "generate y_rep"),
    ],
)
def test_input_without_replications_is_rejected(create_input, variable, message):
    with pytest.raises(gs.InputError, match=message):
        gs.plots.predictive(create_input(), variable)
