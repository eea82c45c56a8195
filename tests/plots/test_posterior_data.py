"""The coordinates in the plots of exact and grid fits and in the report's, against SciPy."""

import numpy as np
import pandas as pd
import pytest
from helpers import call_without_warnings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gridstan as gs
from gridstan import plots
from gridstan.report import figures
from gridstan.report.formatting import Unit

POSTERIOR = stats.beta(11, 3)  # Of the fixture `coin_model`.
POINTS = np.linspace(0, 1, 11)
MASSES = POSTERIOR.pdf(POINTS) / POSTERIOR.pdf(POINTS).sum()
PRIOR = {0.2: 0.1, 0.5: 0.25, 0.8: 0.65}


def get_artist(ax, label):
    (artist,) = [artist for artist in [*ax.lines, *ax.collections] if artist.get_label() == label]
    return artist


def assert_density(line, distribution, scale=1):
    x, y = line.get_data()
    assert distribution.cdf(x[-1]) - distribution.cdf(x[0]) > 0.999
    assert_allclose(y, scale * distribution.pdf(x), atol=1e-3 * y.max())


def test_grid_has_a_stem_for_each_point(coin_model):
    ax = plots.grid(call_without_warnings(gs.fit_grid, coin_model, POINTS)).axes[0]
    assert_allclose(ax.lines[0].get_data(), [POINTS, MASSES])
    stems = [[[x, 0], [x, mass]] for x, mass in zip(POINTS, MASSES, strict=True)]
    assert_allclose(ax.collections[0].get_segments(), stems)


def test_grid_of_many_points_has_a_line_of_masses(coin_model):
    ax = plots.grid(gs.fit_grid(coin_model, 1001)).axes[0]
    assert not ax.collections
    assert_density(ax.lines[0], POSTERIOR, scale=1e-3)


@pytest.mark.parametrize("plot", [plots.grid, plots.density])
def test_adaptive_grid_has_its_density_and_the_exact_curve(plot, coin_model):
    ax = plot(gs.fit_grid(coin_model)).axes[0]
    assert_density(get_artist(ax, "Grid"), POSTERIOR)
    assert_density(get_artist(ax, "Exact Beta(11, 3)"), POSTERIOR)


@pytest.mark.slow
@pytest.mark.parametrize(
    "points", [None, {"a": np.linspace(-4, 6, 90), "b": np.linspace(-25, 15, 131)}]
)
def test_contours_are_the_ellipses_of_a_correlated_normal(points):
    def compute_log_likelihood(p):
        return stats.norm.logpdf(-6, p["b"] - p["a"], 2)

    priors = {"a": stats.norm(1, 1), "b": stats.norm(-5, 3)}
    ax = plots.grid(gs.fit_grid(gs.custom_model(priors, compute_log_likelihood), points)).axes[0]
    precision = np.diag([1, 1 / 9]) + np.array([[1, -1], [-1, 1]]) / 4
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    for path, mass in zip(ax.collections[0].get_paths(), [0.99, 0.95, 0.8, 0.5], strict=True):
        offsets = path.vertices - [1, -5]
        squared_radius = np.einsum("ni,ij,nj->n", offsets, precision, offsets)
        assert stats.chi2(2).cdf(squared_radius.max()) == pytest.approx(mass, abs=0.015)
    assert [patch.get_label()[:3] for patch in ax.patches] == ["50%", "80%", "95%", "99%"]


def test_update_has_the_curves_of_each_group():
    model = gs.gamma_poisson([4, 30], shape=3, rate=0.5, exposure=[2, 5], groups=["a", "b"])
    axes = plots.update(gs.fit_exact(model)).axes
    for ax, count, exposure in zip(axes, [4, 30], [2, 5], strict=True):
        assert_density(get_artist(ax, "Prior"), stats.gamma(3, scale=2))
        likelihood = stats.gamma(count + 1, scale=1 / exposure)
        assert_density(get_artist(ax, "Likelihood, scaled"), likelihood)
        posterior = stats.gamma(count + 3, scale=1 / (exposure + 0.5))
        assert_density(get_artist(ax, "Posterior"), posterior)


def test_update_recovers_the_likelihood_of_a_custom_model():
    model = gs.custom_model({"mu": stats.norm(0, 2)}, lambda p: stats.norm.logpdf(1, p["mu"], 0.5))
    ax = plots.update(gs.fit_grid(model)).axes[0]
    assert_density(get_artist(ax, "Prior"), stats.norm(0, 2))
    assert_density(get_artist(ax, "Posterior"), stats.norm(4 / 4.25, 4.25**-0.5))
    x, y = get_artist(ax, "Likelihood, scaled").get_data()
    assert_allclose(np.nan_to_num(y), stats.norm.pdf(x, 1, 0.5), atol=0.002)


def test_update_of_a_discrete_prior_has_three_sets_of_stems():
    ax = plots.update(gs.fit_grid(gs.beta_binomial(1, 6, prior=PRIOR))).axes[0]
    points, prior = np.transpose(list(PRIOR.items()))
    likelihood = stats.binom.pmf(1, 6, points)
    expected = {"Prior": prior, "Likelihood, scaled": likelihood, "Posterior": prior * likelihood}
    for label, weights in expected.items():
        x, y = get_artist(ax, label).get_data()
        assert_allclose(x, points, atol=0.03)
        assert_allclose(y, weights / weights.sum())


@pytest.mark.parametrize("density", [True, False])
def test_histogram_of_an_exact_fit_matches_its_scaled_curve(coin_model, density):
    ax = plots.histogram(gs.fit_exact(coin_model), density=density, size=40_000).axes[0]
    edges, heights = ax.lines[0].get_data()
    width = edges[1] - edges[0]
    scale = 1 if density else 40_000 * width
    expected = scale * np.diff(POSTERIOR.cdf(edges)) / width
    assert_allclose(heights[:-1], expected, atol=0.06 * expected.max())
    assert_density(get_artist(ax, "Exact Beta(11, 3)"), POSTERIOR, scale)


def test_histogram_of_a_grid_has_a_kernel_density(coin_model):
    ax = plots.histogram(gs.fit_grid(coin_model, 101), size=200_000).axes[0]
    x, y = get_artist(ax, "Kernel density").get_data()
    points = np.linspace(0, 1, 101)
    kernel = stats.norm(points, POSTERIOR.std() * 200_000**-0.2)  # Scott's bandwidth.
    reflected = kernel.pdf(x[:, None]) + kernel.pdf(2 - x[:, None])
    # ArviZ bins the draws into 512 cells, which alias with the grid points by up to 4%.
    assert_allclose(y, reflected @ POSTERIOR.pdf(points) / 100, rtol=0.04, atol=0.03)


def test_histogram_of_a_discrete_posterior_has_stems():
    fit = gs.fit_grid(gs.beta_binomial(2, 6, prior=PRIOR))
    points, prior = np.transpose(list(PRIOR.items()))
    weights = prior * stats.binom.pmf(2, 6, points)
    stems = plots.histogram(fit).axes[0].lines[0]
    assert_allclose(stems.get_data(), [points, weights / weights.sum()], atol=0.015)


@pytest.mark.parametrize("is_discrete_prior", [True, False])
def test_shade_includes_the_points_at_both_ends(coin_model, is_discrete_prior):
    if is_discrete_prior:
        fit = gs.fit_grid(gs.beta_binomial(10, 12, prior=dict.fromkeys(POINTS, 1)))
    else:
        fit = call_without_warnings(gs.fit_grid, coin_model, POINTS)
    band = plots.density(fit, shade=(0.6, 0.7)).axes[0].collections[-1]
    assert_allclose(band.get_paths()[0].get_extents().intervalx, [0.6, 0.7])
    assert band.get_label() == f"{MASSES[6:8].sum():.1%}"


def test_shade_includes_the_counts_at_both_ends(coin_model):
    figure = plots.density(gs.predict(gs.fit_exact(coin_model), trials=9), shade=(5, 7))
    expected = stats.betabinom.pmf([5, 6, 7], 9, 11, 3).sum()
    assert figure.axes[0].collections[-1].get_label() == f"{expected:.1%}"


def test_compare_has_the_density_of_each_method(coin_model):
    fits = (
        gs.fit_exact(coin_model),
        gs.fit_grid(coin_model),
        call_without_warnings(gs.fit_grid, coin_model, POINTS),
    )
    ax = plots.compare(*fits).axes[0]
    assert_density(get_artist(ax, "Exact"), POSTERIOR)
    assert_density(get_artist(ax, "Grid"), POSTERIOR)
    assert_allclose(get_artist(ax, "Grid 2").get_data(), [POINTS, MASSES / 0.1])


def test_compare_has_the_density_of_each_named_model():
    fits = {f"alpha {a}": gs.fit_exact(gs.beta_binomial(9, 12, alpha=a)) for a in (1, 20)}
    ax = plots.compare(fits).axes[0]
    assert_density(get_artist(ax, "alpha 1"), stats.beta(10, 4))
    assert_density(get_artist(ax, "alpha 20"), stats.beta(29, 4))


def assert_intervals(ax, labels, quantiles, rtol=1e-7):
    """`quantiles` has the levels 0.025, 0.25, 0.5, 0.75 and 0.975 for each row, from the top."""
    assert [text.get_text() for text in ax.get_yticklabels()] == labels
    assert ax.yaxis_inverted()
    rows = np.arange(len(labels))
    assert_allclose(get_artist(ax, "Median").get_data(), [quantiles[:, 2], rows], rtol)
    for label, columns in {"95%": [0, 4], "50%": [1, 3]}.items():
        segments = np.array(get_artist(ax, label).get_segments())
        assert_allclose(segments[:, :, 0], quantiles[:, columns], rtol)
        assert_array_equal(segments[:, 0, 1], rows)


LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]


@pytest.mark.parametrize("group_count", [3, 118])
def test_intervals_of_groups_descend_and_many_are_subsampled(group_count):
    successes = np.random.default_rng(1).permutation(group_count)
    fit = gs.fit_exact(gs.beta_binomial(successes, 200, groups=[f"g{k}" for k in successes]))
    shown = np.arange(group_count)[:: -3 if group_count > 80 else -1]
    quantiles = stats.beta.ppf(LEVELS, 1 + shown[:, None], 201 - shown[:, None])
    assert_intervals(plots.intervals(fit).axes[0], [f"θ[g{k}]" for k in shown], quantiles)


@pytest.mark.slow
def test_pooled_intervals_match_direct_integration():
    counts = np.array([3, 40, 9, 0, 22])
    exposure = np.array([1, 8, 6, 2, 3])
    fit = gs.fit_grid(gs.pooled_gamma_poisson(counts, exposure=exposure, groups=[*"abcde"]))
    ax = plots.intervals(fit).axes[0]
    # The priors are those of docs/models.md. The grid is uniform in log(mean) and in spread.
    typical_rate = max((counts.sum() + 0.5) / exposure.sum(), (counts / exposure).mean())
    mean, spread = np.meshgrid(np.geomspace(0.1, 200, 60), np.arange(0.05, 4, 0.1))
    mean = mean.reshape(-1, 1)
    spread = spread.reshape(-1, 1)
    shape = spread**-2
    rate = spread**-2 / mean
    weights = stats.nbinom.pmf(counts, shape, rate / (rate + exposure)).prod(axis=1)
    weights *= (mean * stats.expon.pdf(mean, scale=5 * typical_rate) * stats.norm.pdf(spread))[:, 0]
    weights /= weights.sum()
    x = np.geomspace(1e-4, 20, 400)
    order = [4, 1, 0, 2, 3]
    cdfs = [weights @ stats.gamma.cdf(x * (rate + exposure[i]), shape + counts[i]) for i in order]
    quantiles = np.array([np.interp(LEVELS, cdf, x) for cdf in cdfs])
    assert_intervals(ax, [f"λ[{label}]" for label in "ebacd"], quantiles, rtol=0.01)
    assert_allclose(get_artist(ax, "Raw rate").get_data(), [(counts / exposure)[order], range(5)])
    assert_allclose(get_artist(ax, "Population mean").get_xdata(), weights @ mean[:, 0], rtol=0.005)


def test_report_estimates_are_percentages_around_a_gap(coin_model):
    values = np.array([[0.5, 0.4, 0.7, 0.55], [0.2, 0.1, 0.25, 0.15]])
    table = pd.DataFrame(values, ["a", "b"], ["estimate", "lower", "upper", "observed"])
    ax = figures.plot_estimates(table, Unit.from_model(coin_model), 0.3, 7).axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["a", "… 7 more", "b"]
    assert_allclose(get_artist(ax, "Estimate").get_xdata(), [50, np.nan, 20])
    assert_allclose(get_artist(ax, "Observed").get_xdata(), [55, np.nan, 15])
    segments = get_artist(ax, "95% interval").get_segments()[::2]
    assert_allclose(segments, [[[40, 0], [70, 0]], [[10, 2], [25, 2]]])
    assert_allclose(ax.lines[-1].get_xdata(), 30)


def test_report_lifts_are_percentages_and_mark_a_clipped_interval():
    table = pd.DataFrame([[0.1, -0.2, 0.5], [2, 0.3, 90]], ["a", "b"], ["lift", "lower", "upper"])
    ax = figures.plot_lifts(table, "Lift").axes[0]
    assert_allclose(get_artist(ax, "Estimate").get_xdata(), [10, 200])
    segments = get_artist(ax, "95% interval").get_segments()
    assert_allclose(segments, [[[-20, 0], [50, 0]], [[30, 1], [1000, 1]]])
    assert_allclose(get_artist(ax, "Goes further").get_xydata(), [[1000, 1]])
