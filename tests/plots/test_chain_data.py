"""The coordinates in the plots of draws, against NumPy and SciPy."""

import numpy as np
import pytest
import xarray as xr
from helpers import call_without_warnings, make_datatree
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

import gridstan as gs
from gridstan import plots

pytestmark = pytest.mark.slow

CHAIN_COUNT = 3
DRAW_COUNT = 240


def simulate_chains(seed, draw_count=DRAW_COUNT):
    """Return AR(1) chains that differ in location, scale and autocorrelation."""
    noise = np.random.default_rng(seed).normal(size=(CHAIN_COUNT, draw_count))
    chains = [signal.lfilter([1], [1, -0.3 * i], row) for i, row in enumerate(noise)]
    return np.array(chains) + 0.7 * np.arange(CHAIN_COUNT)[:, None] + 10 * seed


A = simulate_chains(1)
B = simulate_chains(2)
DIVERGING = np.zeros(A.shape, bool)
DIVERGING[[0, 2, 2], [7, 100, 239]] = True


@pytest.fixture(params=["scalars", "vector", "transposed"])
def draws(request):
    """`A` and `B`, in each layout that a DataTree may have."""
    statistics = {"diverging": DIVERGING}
    if request.param == "scalars":
        return make_datatree(statistics, a=A, b=B)
    result = make_datatree(statistics, v=np.stack([A, B], axis=-1))
    if request.param == "transposed":
        return result.map_over_datasets(lambda dataset: dataset.transpose())
    return result


def get_line(ax, label):
    (line,) = [line for line in ax.lines if line.get_label() == label]
    return line


def get_chain_colors(figure):
    return [to_hex(handle.get_color()) for handle in figure.legends[0].legend_handles[:CHAIN_COUNT]]


def compute_autocorrelation(chain):
    centered = chain - chain.mean()
    return np.correlate(centered, centered, "full")[len(chain) - 1 :] / (centered @ centered)


def assert_kernel_density(line, values):
    x, y = line.get_data()
    assert x.min() < values.min() + 0.05
    assert x.max() > values.max() - 0.05
    assert_allclose(y, stats.gaussian_kde(values.ravel())(x), atol=0.03 * y.max())


def test_trace_has_a_line_for_each_chain_and_marks_divergences(draws):
    figure = plots.trace(draws)
    for ax, chains in zip(figure.axes, [A, B], strict=True):
        *lines, divergences = ax.lines
        assert_array_equal([line.get_ydata() for line in lines], chains)
        assert_array_equal([line.get_xdata() for line in lines], [range(1, DRAW_COUNT + 1)] * 3)
        assert [to_hex(line.get_color()) for line in lines] == get_chain_colors(figure)
        assert divergences.get_xdata().tolist() == [8, 101, 240]


def test_long_trace_has_the_minimum_and_maximum_of_each_bucket():
    chains = simulate_chains(1, 3000)
    chains[1, 2000] = 99
    lines = plots.trace(make_datatree(a=chains)).axes[0].lines
    for line, buckets in zip(lines, chains.reshape(CHAIN_COUNT, 500, 6), strict=True):
        x, y = (np.reshape(values, (500, 2)) for values in line.get_data())
        assert_array_equal(y, np.c_[buckets.min(axis=1), buckets.max(axis=1)])
        assert_array_equal((x - 1) // 6, np.c_[:500, :500])


def test_trace_prepends_the_warmup():
    data = make_datatree({"diverging": DIVERGING}, a=A)
    warmup = simulate_chains(3, 70)
    data["warmup_posterior"] = xr.Dataset({"a": (("chain", "draw"), warmup)})
    ax = plots.trace(data, warmup=True).axes[0]
    assert_array_equal([line.get_ydata() for line in ax.lines[:3]], np.hstack([warmup, A]))
    assert get_line(ax, "Divergence").get_xdata().tolist() == [78, 171, 310]
    assert (ax.patches[0].get_x(), ax.patches[0].get_width()) == (0, 70.5)


def test_density_overlay_has_the_kernel_density_of_each_chain(draws):
    figure = plots.density_overlay(draws)
    for ax, chains in zip(figure.axes, [A, B], strict=True):
        assert [to_hex(line.get_color()) for line in ax.lines] == get_chain_colors(figure)
        for line, chain in zip(ax.lines, chains, strict=True):
            assert_kernel_density(line, chain)


def test_density_pools_the_chains(draws):
    for ax, chains in zip(plots.density(draws).axes, [A, B], strict=True):
        (line,) = ax.lines
        assert_kernel_density(line, chains)


@pytest.mark.parametrize("density", [True, False])
def test_histogram_pools_the_chains(draws, density):
    for ax, chains in zip(plots.histogram(draws, density=density).axes, [A, B], strict=True):
        edges, heights = ax.lines[0].get_data()
        assert (edges[0], edges[-1]) == (chains.min(), chains.max())
        assert_allclose(heights[:-1], np.histogram(chains, edges, density=density)[0])
        face = ax.collections[0]
        outline = ax.lines[0]
        assert set(face.get_paths()[0].vertices[:, 1]) == {0, *heights}
        order = sorted(ax.get_children(), key=lambda artist: artist.get_zorder())
        assert order.index(face) < order.index(outline)


def test_integer_draws_have_a_stem_or_a_bin_for_each_value():
    chains = np.random.default_rng(1).poisson(3, A.shape)
    frequencies = np.bincount(chains.ravel()) / chains.size
    x, y = plots.density(make_datatree(k=chains)).axes[0].lines[0].get_data()
    assert_array_equal(x, np.unique(chains))
    assert_allclose(y, frequencies[frequencies > 0])
    edges, heights = plots.histogram(make_datatree(k=chains)).axes[0].lines[0].get_data()
    assert_array_equal(edges, np.arange(chains.max() + 2) - 0.5)
    assert_allclose(heights[:-1], frequencies)


@pytest.mark.parametrize(("lags", "max_lag"), [(None, 20), (7, 7)])
def test_autocorrelation_is_by_chain_and_its_band_is_by_draw_count(draws, lags, max_lag):
    figure = plots.autocorrelation(draws, lags=lags)
    for ax, chains in zip(figure.axes, [A, B], strict=True):
        lines = [line for line in ax.lines if line.get_marker() == "o"]
        assert [to_hex(line.get_color()) for line in lines] == get_chain_colors(figure)
        for line, chain in zip(lines, chains, strict=True):
            assert_array_equal(line.get_xdata(), range(max_lag + 1))
            assert_allclose(line.get_ydata(), compute_autocorrelation(chain)[: max_lag + 1])
        (band,) = ax.collections
        limit = 1.96 / np.sqrt(DRAW_COUNT)
        assert_allclose(band.get_paths()[0].get_extents(), [[0, -limit], [max_lag, limit]])


def test_default_lags_are_limited_by_the_draw_count():
    data = make_datatree(a=A[:, :9])
    line = plots.autocorrelation(data).axes[0].lines[-1]
    assert_allclose(line.get_ydata(), compute_autocorrelation(A[-1, :9]))
    with pytest.raises(gs.InputError, match="lags"):
        plots.autocorrelation(data, lags=9)


def test_rank_counts_the_pooled_ranks_of_each_chain(draws):
    figure = plots.rank(draws)
    for ax, chains in zip(figure.axes, [A, B], strict=True):
        bins = (stats.rankdata(chains).reshape(chains.shape) - 1) * 20 // chains.size
        expected = [np.bincount(row.astype(int), minlength=20) for row in bins]
        assert_array_equal([patch.get_data().values for patch in ax.patches], expected)
        assert [to_hex(patch.get_edgecolor()) for patch in ax.patches] == get_chain_colors(figure)
        assert_allclose(get_line(ax, "Even").get_ydata(), DRAW_COUNT / 20)


@pytest.mark.parametrize("value", [3.0, np.nan, np.inf])
def test_rank_does_not_show_degenerate_chains_as_mixed(value):
    ax = plots.rank(make_datatree({"lp": A}, a=np.full(A.shape, value))).axes[0]
    assert not ax.patches
    assert ax.texts[0].get_text().startswith("No ranks")


def test_overview_shows_one_parameter_in_every_panel():
    trace, histogram, density = plots.overview(make_datatree(a=A, b=B), "b").axes
    assert_array_equal([line.get_ydata() for line in trace.lines], B)
    edges, heights = histogram.lines[0].get_data()
    assert_array_equal(heights[:-1], np.histogram(B, edges)[0])
    assert heights[:-1].sum() == B.size
    assert_kernel_density(density.lines[0], B)


def test_pairs_has_each_pair_and_its_divergences():
    variables = {"a": A, "b": B, "c": simulate_chains(3)}
    axes = plots.pairs(make_datatree({"diverging": DIVERGING}, **variables)).axes
    positions = [(*ax.get_subplotspec().rowspan, *ax.get_subplotspec().colspan) for ax in axes]
    assert positions == [(0, 0), (1, 0), (1, 1)]
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in axes] == [("", "b"), ("a", "c"), ("b", "")]
    for ax, names in zip(axes, ["ab", "ac", "bc"], strict=True):
        assert_array_equal(ax.lines[0].get_data(), [variables[name].ravel() for name in names])
        assert_array_equal(ax.lines[1].get_data(), [variables[name][DIVERGING] for name in names])


def test_pairs_thins_the_draws_but_not_the_divergences():
    a = simulate_chains(1, 3000)
    lp = simulate_chains(2, 3000)
    diverging = np.arange(a.size).reshape(a.shape) % 1001 == 1
    points, divergences = (
        plots.pairs(make_datatree({"diverging": diverging, "lp": lp}, a=a)).axes[0].lines
    )
    assert_array_equal(points.get_data(), [a.ravel()[::2], lp.ravel()[::2]])
    assert_array_equal(divergences.get_data(), [a[diverging], lp[diverging]])


def compute_rank_rhat(chains):
    """Return the R-hat of Vehtari and others (2021): the maximum of the bulk and folded forms."""
    halves = np.vstack(np.hsplit(chains, 2))
    results = []
    for values in (halves, abs(halves - np.median(halves))):
        z = stats.norm.ppf((stats.rankdata(values) - 3 / 8) / (values.size + 1 / 4))
        z = z.reshape(values.shape)
        length = values.shape[1]
        ratio = z.mean(axis=1).var(ddof=1) / z.var(axis=1, ddof=1).mean()
        results.append(np.sqrt((length - 1) / length + ratio))
    return max(results)


def test_convergence_has_the_rhat_and_the_ess_ratio_of_each_parameter():
    noise = np.random.default_rng(1).normal(size=(2, CHAIN_COUNT, 20_000))
    correlated = signal.lfilter([1], [1, -0.5], noise[0])
    shifted = noise[1] + np.c_[[0, 0, 2]]
    left, right = plots.convergence(make_datatree(a=correlated, b=shifted)).axes
    assert [text.get_text() for text in left.get_yticklabels()] == ["a", "b"]
    assert_allclose(get_line(left, "Fine").get_xydata(), [[compute_rank_rhat(correlated), 0]])
    failed = get_line(left, "Past the threshold").get_xydata()
    assert_allclose(failed, [[compute_rank_rhat(shifted), 1]])
    # For AR(1) with coefficient r, the ESS ratio is (1 - r) / (1 + r).
    assert_allclose(get_line(right, "Fine").get_xydata(), [[1 / 3, 0]], rtol=0.06)
    assert_allclose(get_line(right, "Past the threshold").get_xydata(), [[0, 1]], atol=0.001)
    assert [ax.lines[-1].get_xdata()[0] for ax in (left, right)] == [1.01, 0.1]


def test_intervals_have_the_quantiles_of_the_draws(draws):
    ax = plots.intervals(draws, prob=0.8).axes[0]
    assert_allclose(get_line(ax, "Median").get_data(), [[np.median(A), np.median(B)], [0, 1]])
    for collection, levels in zip(ax.collections, [(0.1, 0.9), (0.25, 0.75)], strict=True):
        expected = [np.c_[np.quantile(x, levels), [row, row]] for row, x in enumerate([A, B])]
        assert_allclose(collection.get_segments(), expected)


def test_compare_matches_parameters_by_name():
    fits = {"first": make_datatree(a=A, b=B), "second": make_datatree(b=2 * B, a=A + 1)}
    axes = plots.compare(fits).axes
    for ax, first, second in zip(axes, [A, B], [A + 1, 2 * B], strict=True):
        assert_kernel_density(get_line(ax, "first"), first)
        assert_kernel_density(get_line(ax, "second"), second)


def replace_draws(index, value):
    result = A[:, :50].copy()
    result[index] = value
    return result


DEGENERATE_DRAWS = {
    "short": A[:, :6],
    "one draw": A[:, :1],
    "one chain": A[:1, :50],
    "constant": replace_draws(..., 3),
    "frozen": replace_draws(..., np.c_[[0.1, 0.2, 0.4]]),
    "one frozen chain": replace_draws(1, 10.5),
    "all NaN": replace_draws(..., np.nan),
    "one NaN chain": replace_draws(1, np.nan),
    "one NaN": replace_draws((1, 4), np.nan),
    "one infinite": replace_draws((1, 4), np.inf),
}


@pytest.mark.parametrize("case", DEGENERATE_DRAWS)
def test_degenerate_draws_plot_without_a_warning(case):
    values = DEGENERATE_DRAWS[case]
    data = make_datatree({"lp": B[: len(values), : values.shape[1]]}, a=values)
    for name in sorted({*plots.__all__} - {"grid", "update", "predictive"}):
        figure = getattr(plots, name)(data)
        figure.draw_without_rendering()
        assert figure.axes[0].bbox.width > 100, name


@pytest.mark.stan
def test_report_of_a_short_fit_has_no_library_warning(coin_model, tmp_path):
    fit = call_without_warnings(gs.fit_mcmc, coin_model, iterations=40)
    call_without_warnings(gs.write_report, tmp_path / "report.html", fit)
    assert "Traces" in (tmp_path / "report.html").read_text(encoding="utf-8")
