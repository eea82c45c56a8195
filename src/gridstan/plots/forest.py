"""A forest plot of credible intervals. ArviZ's needs draws, which exact and grid fits lack."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridstan.analysis.contrast import Contrast
from gridstan.fit import Fit
from gridstan.parameter_index import ParameterSelection
from gridstan.plots import artists, layout, style
from gridstan.plots.posterior import draw_contrast_reference
from gridstan.plots.selection import (
    DEFAULT_ROW_COUNT,
    MAX_ROW_COUNT,
    MarginalSource,
    PlotInput,
    Selection,
    get_fit,
    parse_input,
    select_marginals,
)
from gridstan.typing import Array
from gridstan.validation import validate_probability

_SUBSAMPLED_ROW_COUNT = 40  # Used if there are more than MAX_ROW_COUNT groups.


def _select_rows(source: MarginalSource, parameters: ParameterSelection) -> Selection:
    """Select the rows. Groups are sorted by decreasing mean, and subsampled with both extremes."""
    if not isinstance(source, Fit):
        names = list(source)
        means = np.array([marginal.mean() for marginal in source.values()])
    elif source.groups and parameters in (None, source.groups.variable):
        names = source.names.list_elements(source.groups.variable)
        means = np.ravel(source[source.groups.variable].mean())
    else:
        displayed = source.names.displayed_variables
        if parameters is None and len(source.names.expand(displayed)) <= DEFAULT_ROW_COUNT:
            parameters = displayed
        return select_marginals(source, parameters, DEFAULT_ROW_COUNT, MAX_ROW_COUNT)
    order = np.argsort(-means, kind="stable")
    caption = ""
    if len(names) > MAX_ROW_COUNT:
        order = order[np.linspace(0, len(names) - 1, _SUBSAMPLED_ROW_COUNT).round().astype(int)]
        caption = f"{len(order)} of {len(names):,} groups, evenly spaced from highest to lowest"
    return Selection({names[index]: source[names[index]] for index in order}, caption)


def _draw_shrinkage(ax: Axes, fit: Fit, names: list[str], medians: Array) -> None:
    """For a hierarchical fit, link raw rates to their medians and mark the population mean."""
    groups = fit.pooled_groups
    if groups is None:
        return
    rates_by_name = dict(zip(fit.names.expand(groups.variable), groups.raw_rates, strict=True))
    raw_rates = [rates_by_name.get(name, np.nan) for name in names]
    rows = np.arange(len(names))
    color = style.get_colors(2)[1]
    ax.hlines(rows, raw_rates, medians, color=color, linewidth=0.8, linestyle=":", zorder=1)
    ax.plot(raw_rates, rows, "D", color=color, ms=4, label="Raw rate", zorder=3)
    artists.draw_reference_line(ax, float(fit["mean"].mean()), "Population mean")


def intervals(
    x: PlotInput,
    parameters: ParameterSelection = None,
    *,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """Plot medians with their 50% and `prob` equal-tailed intervals.

    Groups are sorted by decreasing mean. A pooled fit also shows the raw rates and the population
    mean, and so the shrinkage.

    Parameters
    ----------
    x : Fit, DataTree, CmdStanMCMC, Marginal, Contrast or SciPy distribution
        A fit; or one quantity, such as ``fit["theta"]``, a prior, a prediction or a contrast.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, each with one row, up to 80. The default is the groups (40
        evenly spaced ones if there are over 80), or else up to 25 parameters.
    prob : float, default 0.95
        The probability of the thin interval, in (0, 1).
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([12, 19], 100, groups=["A", "B"]))
    >>> figure = gs.plots.intervals(fit)
    >>> [text.get_text() for text in figure.axes[0].get_yticklabels()]
    ['θ[B]', 'θ[A]']
    """
    marginals, caption = _select_rows(*parse_input(x, parameters))
    tail = (1 - validate_probability("prob", prob)) / 2
    levels = [0.5, tail, 1 - tail, 0.25, 0.75]
    quantiles = np.array([marginal.ppf(levels) for marginal in marginals.values()])
    medians, _, _, lower_quartiles, upper_quartiles = quantiles.T
    names = list(marginals)
    fit = get_fit(marginals[names[0]])
    size = (6.8, layout.compute_rows_height(len(names)))
    with layout.create_figure(ax, size, caption) as (figure, add_axes):
        ax = add_axes()
        labels = list(map(layout.format_parameter, names))
        artists.draw_intervals(ax, labels, quantiles[:, :3], ("Median", f"{100 * prob:g}%"))
        rows = np.arange(len(names))
        ax.hlines(
            rows,
            lower_quartiles,
            upper_quartiles,
            style.get_primary_color(),
            linewidth=4,
            label="50%",
        )
        if fit:
            _draw_shrinkage(ax, fit, names, medians)
        if isinstance(x, Contrast):
            draw_contrast_reference(ax, x, marginals[names[0]])
        elif np.nanmin(quantiles, initial=0) < 0 < ax.get_xlim()[1]:
            artists.draw_reference_line(ax, 0, "Zero")
        layout.format_axes(ax, "Rate" if fit and fit.groups and "mu" not in fit else "Value", "")
    return figure
