from itertools import product

import numpy as np
import pytest
from helpers import call_without_warnings, make_datatree
from programs import FUNNEL_PROGRAM
from scipy import stats

import gridstan as gs
from gridstan import plots

CHAIN_PLOTS = ["trace", "density_overlay", "autocorrelation", "rank", "overview"]


def get_legend_labels(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


@pytest.mark.stan
@pytest.mark.parametrize("name", [*CHAIN_PLOTS, "histogram", "density", "pairs"])
def test_axes_are_labeled_and_chain_numbers_start_at_one(name, coin_mcmc_fit):
    figure = getattr(plots, name)(coin_mcmc_fit)
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)
    if name in CHAIN_PLOTS:
        assert get_legend_labels(figure)[:4] == ["Chain 1", "Chain 2", "Chain 3", "Chain 4"]
    if name in ("histogram", "density", "density_overlay", "overview"):
        assert "Exact Beta(11, 3)" in get_legend_labels(figure)


@pytest.mark.stan
@pytest.mark.parametrize("iterations", [100, 2000])
def test_density_stays_within_the_support(iterations):
    fit = call_without_warnings(gs.fit_mcmc, gs.beta_binomial(0, 20), iterations=iterations)
    for plot, source in product([plots.density, plots.density_overlay], [fit, fit.datatree]):
        line = plot(source).axes[0].lines[0]
        assert line.get_xdata().min() >= 0
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(1, abs=0.03)


@pytest.mark.stan
def test_downsampled_trace_keeps_the_extrema_of_each_chain(coin_mcmc_fit):
    lines = plots.trace(coin_mcmc_fit).axes[0].lines
    for line, chain in zip(lines, coin_mcmc_fit.draws["theta"], strict=True):
        y = line.get_ydata()
        assert len(y) < len(chain)
        assert (y.min(), y.max()) == (chain.min(), chain.max())


@pytest.mark.stan
def test_trace_includes_warmup_only_if_it_was_saved(coin_model, coin_mcmc_fit):
    fit = call_without_warnings(gs.fit_mcmc, coin_model, iterations=2000, save_warmup=True)
    figure = plots.trace(fit, warmup=True)
    assert "Warm-up" in get_legend_labels(figure)
    assert figure.axes[0].get_xlim()[1] == 2000
    with pytest.raises(gs.InputError, match="save_warmup=True"):
        plots.trace(coin_mcmc_fit, warmup=True)


@pytest.mark.stan
def test_pairs_marks_every_divergence():
    fit = call_without_warnings(gs.fit_mcmc, gs.stan_model(FUNNEL_PROGRAM), iterations=2000)
    divergences = plots.pairs(fit, ["x[1]", "y"]).axes[0].lines[1]
    assert len(divergences.get_xdata()) == fit.statistics["diverging"].sum() > 0
    assert "Past the threshold" in get_legend_labels(plots.convergence(fit))


@pytest.mark.parametrize("name", ["density", "histogram"])
@pytest.mark.slow
def test_trimming_a_heavy_tail_does_not_rescale_the_density(name):
    draws = stats.cauchy.ppf((np.arange(20_000) + 0.5) / 20_000).reshape(-1, 4).T
    x, y = getattr(plots, name)(make_datatree(x=draws)).axes[0].lines[0].get_data()
    area = np.trapezoid(y, x) if name == "density" else y[:-1] @ np.diff(x)
    assert 20 < x.max() < 60
    assert area == pytest.approx(1 - 2 * stats.cauchy.sf(x.max()), abs=0.004)


@pytest.mark.parametrize(("name", "kind"), [("density", "kde"), ("histogram", "hist")])
@pytest.mark.slow
def test_draws_are_plotted_by_arviz(name, kind, monkeypatch):
    import arviz_plots

    requested_kinds = []
    plot_dist = arviz_plots.plot_dist

    def record_kind(*arguments, **options):
        requested_kinds.append(options["kind"])
        return plot_dist(*arguments, **options)

    monkeypatch.setattr(arviz_plots, "plot_dist", record_kind)
    getattr(plots, name)(make_datatree(x=np.random.default_rng(1).normal(size=(4, 100))))
    assert requested_kinds == [kind]


@pytest.mark.stan
def test_overview_has_counts_beside_the_density(coin_mcmc_fit):
    _, histogram, density = plots.overview(coin_mcmc_fit).axes
    assert (histogram.get_ylabel(), density.get_ylabel()) == ("Count", "Density")
    assert histogram.get_ylim()[1] > 1000
