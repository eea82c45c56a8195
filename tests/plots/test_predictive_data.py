"""The coordinates in `plots.predictive`, against NumPy and SciPy."""

import arviz_plots
import numpy as np
import pytest
import xarray as xr
from helpers import call_without_warnings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import gridstan as gs
from gridstan import plots

pytestmark = pytest.mark.slow


def make_tree(observed, replicated):
    """Return a DataTree. Arrays get different dimension names in the two groups."""
    if not isinstance(observed, xr.DataArray):
        observed = xr.DataArray(observed)
    if not isinstance(replicated, xr.DataArray):
        replicated = xr.DataArray(replicated, dims=("chain", "draw", "i", "j")[: replicated.ndim])
    groups = {"observed_data": observed, "posterior_predictive": replicated}
    return xr.DataTree.from_dict(
        {name: array.to_dataset(name="y") for name, array in groups.items()}
    )


def get_bars(ax):
    """Return the row index, observation, lower end and upper end of each bar."""
    segments = np.array(ax.collections[0].get_segments())
    points = np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() in ("o", "D")])
    rows, observed = points[points[:, 0].argsort()].T
    assert_array_equal(segments[:, 0, 0], rows)
    return rows, observed, *segments[:, :, 1].T


def assert_ecdf(line, values):
    x, y = line.get_data()
    assert (x[0], y[0], x[1], x[-1]) == (values.min(), 0, values.min(), values.max())
    assert_allclose(y[1:], stats.ecdf(values.ravel()).cdf.evaluate(x[1:]))


RNG = np.random.default_rng(1)
ECDF_CASES = {
    "gamma against normal": (RNG.gamma(2, size=500), RNG.normal(2, 1.4, (2, 60, 500))),
    "matrix": (RNG.gamma(2, size=(30, 17)), RNG.normal(size=(3, 20, 30, 17))),
    "counts": (RNG.geometric(0.2, 450), RNG.poisson(5, (2, 30, 450))),
    "binary against counts": (RNG.integers(2, size=450), RNG.poisson(0.5, (2, 30, 450))),
    "counts against binary": (RNG.poisson(0.5, 450), RNG.integers(2, size=(2, 30, 450))),
    "constant": (np.zeros(450), RNG.poisson(0.5, (2, 30, 450))),
    "few replications": (RNG.normal(size=450), RNG.normal(size=(1, 7, 450))),
    "one replication": (RNG.normal(size=450), RNG.normal(size=(1, 1, 450))),
}


@pytest.mark.parametrize("case", ECDF_CASES)
def test_many_rows_have_one_ecdf_for_each_replication(case):
    observed, replicated = ECDF_CASES[case]
    figure = plots.predictive(make_tree(observed, replicated))
    figure.draw_without_rendering()
    *lines, observed_line = figure.axes[0].lines
    assert_ecdf(observed_line, observed)
    replicated = replicated.reshape(-1, observed.size)
    indices = np.linspace(0, len(replicated) - 1, min(len(replicated), 50)).astype(int)
    for line, values in zip(lines, replicated[indices], strict=True):
        assert_ecdf(line, values)
    assert [text.get_text() for text in figure.legends[0].texts] == ["Replications", "Observed"]


def test_ecdfs_equal_those_of_plot_ppc_dist():
    observed, replicated = ECDF_CASES["gamma against normal"]
    replicated = xr.DataArray(replicated[:, :25], dims=("chain", "draw", "row"))
    data = make_tree(xr.DataArray(observed, dims="row"), replicated)
    collection = arviz_plots.plot_ppc_dist(data, kind="ecdf", backend="matplotlib")
    expected = [
        line.get_xydata().tolist() for line in collection.viz["figure"].item().axes[0].lines
    ]
    actual = [line.get_xydata()[1:].tolist() for line in plots.predictive(data).axes[0].lines]
    assert sorted(actual) == sorted(expected)


@pytest.mark.stan
def test_program_with_many_rows_shows_its_lack_of_fit(tmp_path):
    program = tmp_path / "normal.stan"
    program.write_text("""
        data { int N; vector[N] y; }
        parameters { real mu; real<lower=0> sigma; }
        model { y ~ normal(mu, sigma); }
        generated quantities { array[N] real y_rep = normal_rng(rep_vector(mu, N), sigma); }
    """)
    y = ECDF_CASES["gamma against normal"][0]
    fit = call_without_warnings(
        gs.fit_mcmc, gs.stan_model(program, {"N": 500, "y": y}), iterations=200
    )
    *lines, observed_line = plots.predictive(fit).axes[0].lines
    assert_ecdf(observed_line, y)
    assert_ecdf(lines[0], fit.draws["y_rep"][0, 0])
    # No gamma value is negative, but about 8% of every normal replication is.
    negative_fractions = [np.interp(0, *line.get_data()) for line in lines]
    assert_allclose(negative_fractions, stats.norm.cdf(0, y.mean(), y.std()), atol=0.05)


@pytest.mark.parametrize("dtype", [int, bool])
@pytest.mark.parametrize("row_count", [90, 300, 450])  # 300 is also the replication count.
def test_binary_rows_have_an_isotonic_calibration_curve(row_count, dtype):
    rng = np.random.default_rng(1)
    probability = rng.random(row_count)
    observed = (rng.random(row_count) < probability**3).astype(dtype)
    replicated = (rng.random((3, 100, row_count)) < probability).astype(dtype)
    ax = plots.predictive(make_tree(observed, replicated)).axes[0]
    replicated = replicated.reshape(300, row_count)
    predicted = replicated.mean(axis=0)
    order = np.argsort(predicted)
    diagonal, curve = ax.lines
    assert_allclose(*diagonal.get_data())
    assert_allclose(curve.get_xdata(), predicted[order])
    assert_allclose(curve.get_ydata(), optimize.isotonic_regression(observed[order]).x)
    curves = [optimize.isotonic_regression(values[order]).x for values in replicated]
    lower, upper = np.quantile(curves, [0.025, 0.975], axis=0)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(band[1 : row_count + 1], lower)
    assert_allclose(band[row_count + 2 : -1], upper[::-1])


OBSERVED = xr.DataArray(
    10.0 * np.arange(12).reshape(3, 4), {"site": ["x", "y", "z"], "day": [1, 2, 3, 4]}
)
REPLICATED = OBSERVED + xr.DataArray(
    RNG.gamma(2, size=(2, 70, 3, 4)) - 2, dims=("chain", "draw", "site", "day")
)
LAYOUTS = {
    "same": REPLICATED,
    "reversed dimensions": REPLICATED.transpose("day", "draw", "site", "chain"),
    "other names": REPLICATED.rename(site="i", day="j"),
    "one other name, transposed": REPLICATED.rename(day="j").transpose("j", ...),
    "permuted labels": REPLICATED.sel(site=["z", "x", "y"]),
    "other labels": REPLICATED.assign_coords(day=[0, 1, 2, 3]),
    "dimension of length 1": REPLICATED.expand_dims("extra"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_row_is_aligned_with_its_replications(layout):
    bars = get_bars(plots.predictive(make_tree(OBSERVED, LAYOUTS[layout])).axes[0])
    ends = REPLICATED.quantile([0.025, 0.975], ["chain", "draw"]).to_numpy().reshape(2, 12)
    assert_allclose(bars, [range(1, 13), OBSERVED.to_numpy().ravel(), *ends])


@pytest.mark.parametrize(
    "replicated",
    [
        REPLICATED.rename(site="i", day="j").transpose("j", ...),
        REPLICATED.isel(day=0),
        REPLICATED.isel(day=[0, 1]),
        REPLICATED.isel(draw=[]),
        REPLICATED.rename(draw="sample"),
        REPLICATED.astype(str),
    ],
)
def test_replications_that_cannot_be_aligned_are_rejected(replicated):
    with pytest.raises(gs.InputError, match="posterior_predictive/y must be"):
        plots.predictive(make_tree(OBSERVED, replicated))


def test_missing_observations_keep_the_other_row_indices():
    replicated = np.random.default_rng(1).normal([0, 10, 20, 30], size=(2, 50, 4))
    replicated[0, 0, 2] = np.nan
    ax = plots.predictive(make_tree([0, np.nan, 25, 30], replicated)).axes[0]
    ends = np.quantile(replicated.reshape(100, 4)[1:, [0, 2, 3]], [0.025, 0.975], axis=0)
    assert_allclose(get_bars(ax), [[1, 3, 4], [0, 25, 30], *ends])
    assert ax.lines[1].get_xydata().tolist() == [[3, 25]]
    assert ax.get_title().startswith("1 of 3 outside")
    assert ax.get_xlim()[1] > 4


@pytest.mark.parametrize(
    ("observed", "replicated", "expected"),
    [
        ([7], np.arange(41).reshape(1, 41), [[1], [7], [1], [39]]),
        ([True, False], np.full((2, 9, 2), [True, False]), [[1, 2], [1, 0], [1, 0], [1, 0]]),
    ],
)
def test_scalar_and_boolean_observations_have_bars(observed, replicated, expected):
    assert_allclose(get_bars(plots.predictive(make_tree(observed, replicated)).axes[0]), expected)


def test_grouped_counts_have_negative_binomial_intervals_as_rates():
    counts = np.array([900, 210, 1450, 95, 400])
    exposure = np.array([30, 2, 50, 1, 12])
    model = gs.gamma_poisson(counts, shape=2, rate=0.1, exposure=exposure, groups=[*"ababa"])
    ax = plots.predictive(call_without_warnings(gs.fit_exact, model)).axes[0]
    _, observed, *ends = get_bars(ax)
    order = [0, 2, 4, 1, 3]
    shape = np.repeat([2752, 307], [3, 2])
    rate = np.repeat([92.1, 3.1], [3, 2])
    expected = stats.nbinom(shape, rate / (rate + exposure[order])).ppf([[0.025], [0.975]])
    assert_allclose(observed, (counts / exposure)[order])
    assert_allclose(ends, expected / exposure[order], rtol=0.025)
    assert ax.get_xticks().tolist() == [2, 4.5]


def test_binary_batches_have_beta_binomial_intervals():
    outcomes = np.random.default_rng(1).random(10_000) < 0.3
    _, observed, *ends = get_bars(
        plots.predictive(gs.fit_exact(gs.beta_binomial(outcomes, 1))).axes[0]
    )
    assert_allclose(observed, outcomes.reshape(50, 200).mean(axis=1))
    expected = stats.betabinom(200, 1 + outcomes.sum(), 1 + (~outcomes).sum()).ppf([0.025, 0.975])
    assert_allclose(np.transpose(ends), [expected / 200] * 50, atol=0.011)


@pytest.mark.parametrize(("row_count", "batch_size"), [(40, 1), (2000, 40)])
def test_normal_rows_have_student_t_intervals(row_count, batch_size):
    values = np.random.default_rng(1).normal(5, 3, row_count)
    _, observed, *ends = get_bars(plots.predictive(gs.fit_exact(gs.normal_mean(values))).axes[0])
    assert_allclose(observed, values.reshape(-1, batch_size).mean(axis=1))
    scale = values.std(ddof=1) * np.sqrt(1 / batch_size + 1 / row_count)
    expected = stats.t(row_count - 1, values.mean(), scale).interval(0.95)
    assert_allclose(np.mean(ends, axis=1), expected, atol=0.05 * scale)
