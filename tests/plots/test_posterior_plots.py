import numpy as np
import pytest
from helpers import call_without_warnings, make_datatree, make_normal_draws
from matplotlib.figure import Figure
from scipy import stats

import gridstan as gs
from gridstan import plots
from gridstan.distributions.parametric import Beta


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.slow
def test_mass_and_density_have_different_labels_and_bars_do_not_alias(coin_model):
    grid = gs.fit_grid(coin_model, 101)
    assert plots.grid(grid).axes[0].get_ylabel() == "Posterior probability"
    figure = plots.histogram(grid)
    assert figure.axes[0].get_ylabel() == "Density"
    assert "Kernel density" in get_legend_labels(figure)
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xdata() * 100 % 1, 0.5)


def test_update_draws_the_prior_likelihood_and_posterior(coin_model):
    ax = Figure().subplots()
    assert plots.update(gs.fit_exact(coin_model), ax=ax) is ax.figure
    for line, shapes in zip(ax.lines, [(2, 2), (10, 2), (11, 3)], strict=True):
        np.testing.assert_allclose(
            line.get_ydata(), stats.beta.pdf(line.get_xdata(), *shapes), rtol=1e-3
        )


@pytest.mark.parametrize("points", [None, 80])
@pytest.mark.slow
def test_inner_contour_contains_half_of_the_mass(points):
    model = gs.custom_model({"a": stats.norm(), "b": stats.norm(0, 3)}, lambda p: 0)
    contours = plots.grid(gs.fit_grid(model, points)).axes[0].collections[0]
    inner_contour = contours.get_paths()[-1].vertices
    np.testing.assert_allclose(
        np.hypot(inner_contour[:, 0], inner_contour[:, 1] / 3), 1.1774, rtol=0.03
    )


def test_update_limits_cover_a_prior_data_conflict():
    model = gs.normal_normal(50, sigma=1, prior_mean=0, prior_sd=1)
    ax = plots.update(call_without_warnings(gs.fit_exact, model)).axes[0]
    assert ax.get_xlim()[0] < -2
    assert ax.get_xlim()[1] > 52
    assert ax.lines[1].get_ydata().max() == pytest.approx(stats.norm.pdf(0), rel=0.01)


def test_coarse_grid_has_no_kernel_density(coin_model):
    figure = plots.histogram(call_without_warnings(gs.fit_grid, coin_model, 6))
    assert set(get_legend_labels(figure)) == {"10,000 draws", "Exact Beta(11, 3)"}


def test_histogram_counts_sum_to_size(coin_model):
    outline = plots.histogram(gs.fit_exact(coin_model), density=False, size=500).axes[0].lines[0]
    assert outline.get_ydata()[:-1].sum() == 500


def test_update_without_data_draws_only_the_prior():
    figure = plots.update(gs.fit_exact(gs.beta_binomial(0, 0, alpha=3, beta=5)))
    (line,) = figure.axes[0].lines
    assert get_legend_labels(figure) == ["Prior"]
    np.testing.assert_allclose(line.get_ydata(), stats.beta.pdf(line.get_xdata(), 3, 5))


def test_few_groups_share_one_panel():
    fit = gs.fit_exact(gs.beta_binomial([3, 9], 20, groups=["_a", "$b$"]))
    figure = plots.density(fit)
    (ax,) = figure.axes
    assert get_legend_labels(figure) == [" _a", r"\$b\$"]
    for line, shapes in zip(ax.lines, [(4, 18), (10, 12)], strict=True):
        np.testing.assert_allclose(line.get_ydata(), stats.beta.pdf(line.get_xdata(), *shapes))


def test_many_groups_have_separate_panels():
    fit = gs.fit_exact(gs.beta_binomial(range(12), 20, groups=list("abcdefghijkl")))
    assert len(plots.density(fit).axes) == 6


@pytest.mark.parametrize("name", ["density", "histogram", "update", "compare"])
def test_marginal_is_labeled_with_its_name(name):
    fit = gs.fit_exact(gs.beta_binomial([3, 9], 20, groups=["A", "B"]))
    assert [ax.get_xlabel() for ax in getattr(plots, name)(fit["theta[B]"]).axes] == ["θ[B]"]


def test_marginal_without_a_fit_is_labeled_with_its_formula():
    figure = plots.density(Beta(2, 5))
    x, y = figure.axes[0].lines[0].get_data()
    assert get_legend_labels(figure) == ["Beta(2, 5)"]
    np.testing.assert_allclose(y, stats.beta.pdf(x, 2, 5))


def test_predicted_count_has_stems_and_integer_ticks(coin_model):
    ax = plots.density(gs.predict(gs.fit_exact(coin_model), trials=2)).axes[0]
    assert ax.get_ylabel() == "Probability"
    assert (ax.get_xticks() % 1 == 0).all()
    heights = [stem[1, 1] for stem in ax.collections[0].get_segments()]
    np.testing.assert_allclose(heights, stats.betabinom.pmf([0, 1, 2], 2, 11, 3))


@pytest.mark.slow
def test_histogram_of_a_predicted_count_has_bars(coin_model):
    ax = plots.histogram(gs.predict(gs.fit_exact(coin_model), trials=2), size=500).axes[0]
    assert ax.get_ylabel() == "Density"
    assert ax.lines[0].get_xdata().tolist() == [-0.5, 0.5, 1.5, 2.5]


def test_predicted_count_with_many_values_is_a_line(coin_model):
    ax = plots.density(gs.predict(gs.fit_exact(coin_model), trials=10**9)).axes[0]
    assert not ax.collections
    assert ax.lines[0].get_linestyle() == "-"


def test_compare_labels_a_prior_with_its_formula(coin_model):
    assert get_legend_labels(plots.compare(Beta(2, 1 / 3), gs.fit_exact(coin_model))) == [
        "Beta(2, 0.333333)",
        "Exact",
    ]


@pytest.mark.slow
def test_model_checking_variables_are_omitted_unless_requested():
    draws = make_datatree(
        mu=make_normal_draws(), y_rep=make_normal_draws(2), log_lik=make_normal_draws(2)
    )
    assert [ax.get_xlabel() for ax in plots.density(draws).axes] == ["μ"]
    assert len(plots.density(draws, "y_rep").axes) == 2


@pytest.mark.slow
def test_contrast_has_the_density_of_the_difference():
    a, b = (gs.fit_exact(gs.normal_normal(y, sigma=1, prior_mean=0, prior_sd=1)) for y in (0, 2))
    figure = plots.density(gs.contrast(a, b))
    x, y = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.pdf(x, 1, 1), atol=0.006)  # The KDE is 1% lower.
    assert "P(difference > 0) = 0.841" in get_legend_labels(figure)


@pytest.mark.slow
def test_pooled_contrast_preserves_the_dependence():
    fit = gs.fit_grid(gs.pooled_gamma_poisson([0, 1, 1, 2, 3, 5, 8, 20, 60], groups=[*"ABCDEFGHI"]))
    result = gs.contrast(fit["lambda[A]"], fit["lambda[C]"])
    ax = plots.intervals(result).axes[0]
    assert ax.get_yticklabels()[0].get_text() == "λ[C] − λ[A]"
    limits = ax.collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(limits, [result.difference.lower, result.difference.upper])


def test_named_models_have_distinct_colors():
    fits = {f"alpha {a}": gs.fit_exact(gs.beta_binomial(9, 10, alpha=a)) for a in (1, 5, 20)}
    figure = plots.compare(fits)
    assert get_legend_labels(figure) == list(fits)
    assert len({line.get_color() for line in figure.axes[0].lines}) == 3


def test_compare_labels_fits_by_method(coin_model):
    assert get_legend_labels(plots.compare(gs.fit_exact(coin_model), gs.fit_grid(coin_model))) == [
        "Exact",
        "Grid",
    ]


def test_compare_labels_marginals_by_name_and_numbers_duplicates(coin_model):
    exact = gs.fit_exact(coin_model)
    grid = gs.fit_grid(coin_model)
    figure = plots.compare(exact["theta"], grid["theta"], grid["theta"])
    assert get_legend_labels(figure) == ["θ, Beta(11, 3)", "θ, Grid", "θ, Grid 2"]


@pytest.mark.slow
def test_group_predictions_have_the_group_labels():
    prediction = gs.predict(gs.fit_exact(gs.beta_binomial([3, 9], 20, groups=["A", "B"])), trials=9)
    assert get_legend_labels(plots.density(prediction)) == ["A", "B"]
    assert len(plots.histogram(prediction, size=99).axes) == 2
    rows = [text.get_text() for text in plots.intervals(prediction).axes[0].get_yticklabels()]
    assert [row[-3:] for row in rows] == ["[B]", "[A]"]


def test_compare_rejects_fits_without_a_common_parameter(coin_model, poisson_model):
    with pytest.raises(gs.InputError, match="no parameter in common"):
        plots.compare({"a": gs.fit_exact(coin_model), "b": gs.fit_exact(poisson_model)})


@pytest.mark.parametrize(
    ("shade", "limits"), [(0.9, (0.05**0.1, 0.95**0.1)), ((0.9, np.inf), (0.9, 1))]
)
def test_density_shades_an_interval(shade, limits):
    fit = gs.fit_exact(gs.beta_binomial(9, 9))
    band = gs.plots.density(fit, shade=shade).axes[0].collections[-1]
    x = band.get_paths()[0].vertices[:, 0]
    assert (x.min(), x.max()) == pytest.approx(limits)
    assert band.get_label() == f"{limits[1] ** 10 - limits[0] ** 10:.1%}"
    with pytest.raises(gs.InputError, match="shade"):
        gs.plots.density(fit, shade=(0.9, 0.1))


@pytest.mark.parametrize("prior_mean", [1, 9])
def test_intervals_mark_zero_only_in_range(prior_mean):
    fit = gs.fit_exact(gs.normal_normal([], sigma=1, prior_mean=prior_mean, prior_sd=1))
    labels = [line.get_label() for line in gs.plots.intervals(fit).axes[0].lines]
    assert ("Zero" in labels) == (prior_mean == 1)
