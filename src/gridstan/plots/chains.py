"""Diagnostic plots of MCMC chains. ArviZ draws the traces, densities and autocorrelations."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gridstan.analysis.diagnose import FitLike, as_mcmc_fit
from gridstan.distributions.empirical import is_constant, load_array_stats, prepare_kde_input
from gridstan.distributions.marginal import Marginal
from gridstan.errors import ParameterError
from gridstan.formatting import format_list
from gridstan.mcmc.convergence import MAX_RHAT, MIN_NEFF_RATIO
from gridstan.mcmc.fit import McmcFit
from gridstan.parameter_index import ParameterSelection
from gridstan.plots import artists, layout, style
from gridstan.plots.arviz_adapter import call_arviz_plot, draw_distribution, to_data_array
from gridstan.plots.layout import format_parameter
from gridstan.plots.plot_data import Line
from gridstan.plots.posterior import draw_density, draw_histogram
from gridstan.plots.selection import (
    DEFAULT_ROW_COUNT,
    MAX_ROW_COUNT,
    get_fit,
    get_marginal,
    parse_input,
    select_marginals,
)
from gridstan.typing import Array
from gridstan.validation import validate_integer

type ChainInput = FitLike | Marginal

_TWO_ROW_FIGURE_SIZE = (8, 5.6)
_TRACE_BUCKET_COUNT = 500  # About one for every two pixels.
_MAX_THICK_TRACE_LENGTH = 400
_DEFAULT_MAX_LAG = 20
_DEFAULT_PAIR_PARAMETER_COUNT = 4
_MAX_PAIR_PARAMETER_COUNT = 6
_MIN_THINNED_DRAW_COUNT = 4000  # A scatter plot is thinned, but to no fewer points than this.


def _parse_chain_input(
    x: ChainInput, parameters: ParameterSelection
) -> tuple[McmcFit, ParameterSelection]:
    source: object = x
    if isinstance(x, Marginal) and get_fit(x):
        source, parameters = parse_input(x, parameters)
    return as_mcmc_fit(cast(FitLike, source)), parameters  # It rejects every other type.


def _create_chain_handles(fit: McmcFit) -> list[Line2D]:
    """Return a legend handle for each chain, until the colors repeat."""
    chain_count = fit.size[0]
    colors = style.get_colors(chain_count)[: style.PALETTE_SIZE]
    suffix = ", …" if chain_count > style.PALETTE_SIZE else ""
    return [
        Line2D([], [], color=color, linewidth=2, label=f"Chain {number}{suffix}")
        for number, color in enumerate(colors, 1)
    ]


def _draw_chain_panels(
    x: ChainInput,
    parameters: ParameterSelection,
    ax: Axes | None,
    draw_panel: Callable[[Axes, str, McmcFit], None],
    is_wide: bool = False,
) -> Figure:
    fit, parameters = _parse_chain_input(x, parameters)
    marginals, caption = select_marginals(fit, parameters)
    contents = dict.fromkeys(marginals, fit)
    return layout.draw_panels(
        contents, caption, ax, draw_panel, _create_chain_handles(fit), is_wide
    )


def _downsample_trace(draws: Array) -> Line:
    """Reduce long chains to the minimum and maximum of each bucket, which keeps every excursion."""
    chain_count, draw_count = draws.shape
    if draw_count <= 4 * _TRACE_BUCKET_COUNT:
        return Line(np.arange(1, draw_count + 1), draws)
    starts = np.linspace(0, draw_count, _TRACE_BUCKET_COUNT, endpoint=False).astype(int)
    extrema = [ufunc.reduceat(draws, starts, axis=1) for ufunc in (np.fmin, np.fmax)]
    draw_numbers = np.linspace(1, draw_count, 2 * _TRACE_BUCKET_COUNT)
    return Line(draw_numbers, np.stack(extrema, axis=2).reshape(chain_count, -1))


def _draw_trace(ax: Axes, name: str, fit: McmcFit, warmup: bool = False) -> None:
    draws = fit.get_draws(name).values
    warmup_count = 0
    if warmup:
        if not fit.output.warmup_draws:
            detail = "is True, but the fit has no warm-up draws. Fit with save_warmup=True."
            raise ParameterError("warmup", detail)
        warmup_draws = fit.get_draws(name, warmup=True).values
        warmup_count = warmup_draws.shape[1]
        draws = np.hstack([warmup_draws, draws])
        ax.axvspan(
            0, warmup_count + 0.5, color=style.get_band_color(), linewidth=0, label="Warm-up"
        )
    line_style = {"width": 1.1}
    if draws.shape[1] > _MAX_THICK_TRACE_LENGTH:
        line_style = {"width": 0.45, "alpha": 0.7}
    visuals = {"trace": line_style, "title": False, "xlabel": False, "divergence": False}
    draw_numbers, values = _downsample_trace(draws)
    # If a dimension is named "chain", plot_trace computes the ESS and warns if it is low.
    data = to_data_array(values, draw_numbers).rename(chain="line")
    call_arviz_plot("plot_trace", ax, data, sample_dims=["draw"], visuals=visuals)
    if not np.isfinite(draws).any():
        artists.draw_placeholder(ax, "No trace: no draw is finite")
    _, divergent_indices = np.nonzero(fit.statistics.get("diverging", [[]]))
    if len(divergent_indices):
        x = warmup_count + divergent_indices + 1
        y = np.full(len(x), 0.02)  # In axes coordinates.
        ax.plot(
            x,
            y,
            "|",
            color=style.get_text_color(),
            transform=ax.get_xaxis_transform(),
            label="Divergence",
        )
    ax.set_xlim(0, draws.shape[1])
    thin = fit.settings.get("thin", 1)
    x_label = "Iteration" if thin == 1 else f"Draw (1 in {thin} iterations)"
    layout.format_axes(ax, x_label, format_parameter(name))


def trace(
    x: ChainInput,
    parameters: ParameterSelection = None,
    *,
    warmup: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot the draws of each chain in order, and mark the divergences.

    A chain of over 2,000 draws is drawn by its local minima and maxima.

    Parameters
    ----------
    x : McmcFit, DataTree, CmdStanMCMC or Marginal
        A fit that has chains, or one of its marginals, such as ``fit["theta"]``.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, up to 40. The default is up to 6. Of more, the first are
        drawn, or for MCMC those with the worst diagnostics.
    warmup : bool, default False
        Whether to include the warm-up draws, which needs a fit made with ``save_warmup=True``.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.trace(fit)
    >>> figure.axes[0].get_xlabel()
    'Iteration'
    """
    return _draw_chain_panels(x, parameters, ax, partial(_draw_trace, warmup=warmup), is_wide=True)


def _has_variation_in_every_chain(draws: Array) -> bool:
    return bool((np.fmax.reduce(draws, axis=1) > np.fmin.reduce(draws, axis=1)).all())


def _draw_density_overlay(ax: Axes, name: str, fit: McmcFit) -> None:
    marginal = fit.get_draws(name)
    kde_input = prepare_kde_input(marginal.values, marginal.support)
    if kde_input and _has_variation_in_every_chain(kde_input.draws):
        draw_distribution(ax, "kde", *kde_input)
    else:
        artists.draw_placeholder(ax, "No density: a chain is frozen or not finite")
    artists.draw_exact_density(ax, get_marginal(fit, name))
    layout.format_axes(ax, format_parameter(name), "Density", from_zero=True)


def density_overlay(
    x: ChainInput, parameters: ParameterSelection = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the kernel density of each chain, with the exact density if the model has one.

    The densities of chains that have mixed coincide.

    Parameters
    ----------
    x : McmcFit, DataTree, CmdStanMCMC or Marginal
        A fit that has chains, or one of its marginals, such as ``fit["theta"]``.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, up to 40. The default is up to 6. Of more, the first are
        drawn, or for MCMC those with the worst diagnostics.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.density_overlay(fit)
    >>> figure.axes[0].lines[-1].get_label()
    'Exact Beta(10, 2)'
    """
    return _draw_chain_panels(x, parameters, ax, _draw_density_overlay)


def _draw_autocorrelation(ax: Axes, name: str, fit: McmcFit, lags: int | None) -> None:
    lag_limit = fit.size[1] - 1
    if lags is None:
        max_lag = min(_DEFAULT_MAX_LAG, lag_limit)
    else:
        max_lag = validate_integer("lags", lags, 1, lag_limit)
    band_style = {
        "color": style.get_band_color(),
        "alpha": 1,
        "zorder": 0,
        "label": "95% band of noise",
    }
    visuals = {
        "lines": {"marker": "o", "markersize": 3},
        "ref_line": {"color": style.get_muted_color(), "width": 0.8},
        "credible_interval": band_style,
        "title": False,
        "xlabel": False,
    }
    data = to_data_array(fit.get_draws(name).values)
    with np.errstate(invalid="ignore"):  # The autocorrelation of a constant chain is 0 / 0.
        call_arviz_plot("plot_autocorr", ax, data, max_lag=max_lag + 1, visuals=visuals)
    layout.set_integer_ticks(ax)
    layout.format_axes(ax, "Lag", f"Autocorrelation of {format_parameter(name)}")


def autocorrelation(
    x: ChainInput,
    parameters: ParameterSelection = None,
    *,
    lags: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the autocorrelation of each chain, with the 95% band for independent draws.

    Parameters
    ----------
    x : McmcFit, DataTree, CmdStanMCMC or Marginal
        A fit that has chains, or one of its marginals, such as ``fit["theta"]``.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, up to 40. The default is up to 6. Of more, the first are
        drawn, or for MCMC those with the worst diagnostics.
    lags : int, optional
        The maximum lag, less than the number of draws in a chain. The default is 20, or the
        largest lag that a shorter chain has.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.autocorrelation(fit, lags=10)
    >>> int(figure.axes[0].lines[-1].get_xdata()[-1])
    10
    """
    return _draw_chain_panels(x, parameters, ax, partial(_draw_autocorrelation, lags=lags))


def _draw_ranks(ax: Axes, name: str, fit: McmcFit) -> None:
    draws = fit.get_draws(name).values
    chain_count, draw_count = fit.size
    # ArviZ breaks ties at random, NaN included, so such chains would appear to have mixed.
    if not np.isfinite(draws).all() or is_constant(draws):
        artists.draw_placeholder(ax, "No ranks: the draws are constant or not finite")
    else:
        edges = np.linspace(0, 1, int(np.clip(draw_count // 10, 2, 20)) + 1)
        ranks = load_array_stats().compute_ranks(draws.ravel()).reshape(fit.size)
        fractional_ranks = (ranks - 0.5) / ranks.size
        for chain, color in zip(fractional_ranks, style.get_colors(chain_count), strict=True):
            ax.stairs(*np.histogram(chain, edges), baseline=None, color=color, linewidth=1.5)
        expected_count = draw_count * edges[1]
        ax.axhline(
            expected_count, color=style.get_text_color(), linewidth=1, linestyle="--", label="Even"
        )
    ax.update_datalim([(0, 0)])
    layout.format_axes(
        ax, f"Rank of {format_parameter(name)}, as a fraction", "Count", from_zero=True
    )


def rank(x: ChainInput, parameters: ParameterSelection = None, *, ax: Axes | None = None) -> Figure:
    """Plot a histogram of each chain's ranks among the draws of all chains.

    The histograms of chains that have mixed are uniform.

    Parameters
    ----------
    x : McmcFit, DataTree, CmdStanMCMC or Marginal
        A fit that has chains, or one of its marginals, such as ``fit["theta"]``.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, up to 40. The default is up to 6. Of more, the first are
        drawn, or for MCMC those with the worst diagnostics.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.rank(fit)
    >>> len(figure.axes[0].patches)  # One histogram for each chain.
    4
    """
    return _draw_chain_panels(x, parameters, ax, _draw_ranks)


def overview(x: ChainInput, parameter: str | None = None) -> Figure:
    """Plot the trace of one parameter above its histogram and its density.

    Parameters
    ----------
    x : McmcFit, DataTree, CmdStanMCMC or Marginal
        A fit that has chains, or one of its marginals, such as ``fit["theta"]``.
    parameter : str, optional
        A variable or an element. Of several elements, the one with the worst diagnostics is
        drawn. The default is to choose among all parameters.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.overview(fit)
    >>> [ax.get_ylabel() for ax in figure.axes]
    ['θ', 'Count', 'Density']
    """
    fit, parameters = _parse_chain_input(x, parameter)
    marginals, caption = select_marginals(fit, parameters, default_count=1, max_count=1)
    name, marginal = marginals.popitem()
    handles = _create_chain_handles(fit)
    with layout.create_figure(None, _TWO_ROW_FIGURE_SIZE, caption, handles) as (figure, _):
        trace_ax, histogram_ax, density_ax = figure.subplot_mosaic("TT;HD").values()
        _draw_trace(trace_ax, name, fit)
        draw_histogram(histogram_ax, name, marginal, density=False)
        draw_density(density_ax, name, marginal)
        for artist in [*histogram_ax.collections, *density_ax.lines[:1]]:
            artist.set_label("")  # The axis labels make their legend entries redundant.
    return figure


def plot_chain_comparison(runs: Mapping[str, McmcFit], name: str) -> Figure:
    """Plot the trace of `name` above its density overlay, in one titled column for each fit."""
    handles = _create_chain_handles(next(iter(runs.values())))
    with layout.create_figure(None, _TWO_ROW_FIGURE_SIZE, "", handles) as (figure, _):
        columns = figure.subplots(2, len(runs), sharey="row").T
        for (trace_ax, density_ax), (title, fit) in zip(columns, runs.items(), strict=True):
            _draw_trace(trace_ax, name, fit)
            _draw_density_overlay(density_ax, name, fit)
            trace_ax.set_title(title)
    return figure


def pairs(
    x: ChainInput, parameters: ParameterSelection = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the draws of each pair of parameters, and mark every divergence.

    From 8,000 draws in total, the draws that did not diverge are thinned.

    Parameters
    ----------
    x : McmcFit, DataTree, CmdStanMCMC or Marginal
        A fit that has chains, or one of its marginals, such as ``fit["theta"]``.
    parameters : str or sequence of str, optional
        Variables or elements, of which up to 6 are drawn. The default is up to 4, with the worst
        diagnostics first. A single parameter is paired with the log density, ``lp__``.
    ax : matplotlib.axes.Axes, optional
        The axes to draw one pair on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Raises
    ------
    InputError
        If there is no pair to draw, or there are several and `ax` is set.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.pairs(fit)
    >>> figure.axes[0].get_ylabel()
    'lp__'
    """
    fit, parameters = _parse_chain_input(x, parameters)
    marginals, caption = select_marginals(
        fit, parameters, _DEFAULT_PAIR_PARAMETER_COUNT, _MAX_PAIR_PARAMETER_COUNT
    )
    names = list(marginals)
    if len(names) == 1 and "lp" in fit.statistics:
        names.append("lp__")
    if len(names) < 2 or (ax is not None and len(names) > 2):
        detail = f"must name at least 2 elements, or exactly 2 with ax, got {format_list(names)}."
        raise ParameterError("parameters", detail)
    draws = np.array([fit.get_draws(name).values.ravel() for name in names])
    divergent_indices = np.flatnonzero(fit.statistics.get("diverging", ()))
    step = max(draws.shape[1] // _MIN_THINNED_DRAW_COUNT, 1)
    if step > 1:
        caption = "; ".join(filter(None, [caption, f"1 draw in {step}"]))
    row_count = len(names) - 1
    size = (2.2 * row_count + 3, 2 * row_count + 2.4)
    with layout.create_figure(ax, size, caption) as (figure, add_axes):
        for column, row in itertools.combinations(range(len(names)), 2):
            ax = add_axes(row_count, row_count, (row - 1) * row_count + column + 1)
            pair = draws[[column, row]]
            ax.plot(*pair[:, ::step], ".", color=style.get_primary_color(), ms=3, mew=0, alpha=0.35)
            if len(divergent_indices):
                label = f"{len(divergent_indices):,} divergent"
                ax.plot(*pair[:, divergent_indices], "x", c=style.WARNING_COLOR, ms=4, label=label)
            x_label = format_parameter(names[column]) if row == row_count else ""
            y_label = format_parameter(names[row]) if column == 0 else ""
            layout.format_axes(ax, x_label, y_label)
    return figure


def _draw_diagnostic(
    ax: Axes, values: Array, baseline: float, threshold: float, is_failed: Array
) -> None:
    """Draw each of `values` as a horizontal stem from `baseline`, and a line at `threshold`."""
    rows = np.arange(len(values))
    pass_color = style.get_primary_color()
    fail_color = style.WARNING_COLOR
    ax.hlines(rows, baseline, values, color=np.where(is_failed, fail_color, pass_color), lw=1.2)
    ax.plot(values[~is_failed], rows[~is_failed], "o", c=pass_color, ms=5, label="Fine")
    ax.plot(values[is_failed], rows[is_failed], "X", c=fail_color, ms=7, label="Past the threshold")
    artists.draw_reference_line(ax, threshold)
    ax.update_datalim([(baseline, 0)])
    ax.autoscale(axis="x")
    text_color = style.get_muted_color()
    for row in rows[np.isnan(values)]:
        ax.text(baseline, row, " cannot tell", va="center", fontsize="small", color=text_color)


def convergence(x: ChainInput, parameters: ParameterSelection = None) -> Figure:
    """Plot the rank R-hat and the effective sample size ratio of each parameter.

    An R-hat above 1.01 and a ratio below 0.1 are marked.

    Parameters
    ----------
    x : McmcFit, DataTree, CmdStanMCMC or Marginal
        A fit that has chains, or one of its marginals, such as ``fit["theta"]``.
    parameters : str or sequence of str, optional
        Variables or elements, each with one row, up to 80. The default is up to 25, with the
        worst diagnostics first, and the log density, ``lp__``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.convergence(fit)
    >>> [text.get_text() for text in figure.axes[0].get_yticklabels()]
    ['θ', 'lp__']
    """
    fit, parameters = _parse_chain_input(x, parameters)
    marginals, caption = select_marginals(fit, parameters, DEFAULT_ROW_COUNT, MAX_ROW_COUNT)
    names = list(marginals)
    if parameters is None and "lp" in fit.statistics:
        names.append("lp__")
    chains = list(map(fit.get_draws, names))
    rhat = np.array([draws.compute_statistic("rhat_rank") for draws in chains])
    ess = np.array([draws.compute_statistic("ess_mean") for draws in chains])
    ess_ratio = ess / np.prod(fit.size)
    size = (7.5, layout.compute_rows_height(len(names)))
    with layout.create_figure(None, size, caption) as (figure, _):
        rhat_ax, ess_ax = figure.subplots(1, 2, sharey=True)
        _draw_diagnostic(rhat_ax, rhat, 1, MAX_RHAT, rhat > MAX_RHAT)
        _draw_diagnostic(ess_ax, ess_ratio, 0, MIN_NEFF_RATIO, ess_ratio < MIN_NEFF_RATIO)
        layout.set_row_labels(rhat_ax, list(map(format_parameter, names)))
        layout.format_axes(rhat_ax, f"R-hat (at most {MAX_RHAT})", "")
        layout.format_axes(ess_ax, f"n_eff ratio (slow under {MIN_NEFF_RATIO})", "")
    return figure
