"""Densities and histograms of a posterior from any method."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridstan.analysis.contrast import Contrast
from gridstan.distributions.empirical import compute_scott_bandwidth, compute_trimmed_draw_range
from gridstan.distributions.marginal import Marginal
from gridstan.fit import Fit
from gridstan.formatting import format_percent
from gridstan.parameter_index import ParameterSelection
from gridstan.plots import artists, layout, plot_data, style
from gridstan.plots.artists import LabeledMarginal
from gridstan.plots.selection import (
    MarginalSource,
    PlotInput,
    get_fit,
    get_name,
    parse_input,
    select_marginals,
)
from gridstan.rng import DEFAULT_SEED
from gridstan.typing import Array
from gridstan.validation import (
    create_parameter_error,
    validate_integer,
    validate_probability,
    validate_seed,
)

# Gaussian kernels on points up to this many bandwidths apart sum to a constant, within 3e-4.
_MAX_GAP_IN_BANDWIDTHS = 1.5


def draw_contrast_reference(ax: Axes, x: PlotInput, marginal: Marginal) -> None:
    """If `x` is a contrast, draw a line at 0, labeled with the probability above it."""
    if isinstance(x, Contrast):
        label = f"P(difference > 0) = {x.prob_greater:.3f}"
        if plot_data.compute_point_masses(marginal):
            label += ", ties split"
        artists.draw_reference_line(ax, 0, label)


def format_method(fit: Fit) -> str:
    """Return the name of the method of `fit`, for a legend."""
    return "MCMC" if fit.method == "mcmc" else fit.method.capitalize()


def _draw_grid_kde(ax: Axes, marginal: Marginal, draws: Array) -> None:
    """Draw the KDE of draws from a fixed grid, unless it would have a spike at each point."""
    fit = get_fit(marginal)
    low, high = compute_trimmed_draw_range(draws)
    points = plot_data.compute_density_curve(marginal).x
    gaps = np.diff(points[(low <= points) & (points <= high)])
    if not (fit and len(gaps)):
        return
    if gaps.max() <= _MAX_GAP_IN_BANDWIDTHS * compute_scott_bandwidth(draws.std(), len(draws)):
        line = artists.draw_kde(
            ax, draws, fit.continuous[get_name(marginal)], style.get_primary_color()
        )
        if line:
            line.set(linewidth=2, label="Kernel density")


def _sample_marginal(name: str, marginal: Marginal, size: int, seed: int) -> Array:
    """Return the existing draws of `marginal`, or else `size` new ones."""
    if marginal.draws is not None:
        return marginal.draws.ravel()
    if fit := get_fit(marginal):
        return np.asarray(fit.sample(size, seed, parameters=name)[name])
    rng = np.random.default_rng(validate_seed(seed))
    return np.asarray(marginal.ppf(rng.random(validate_integer("size", size, 1, 10**8))))


def draw_histogram(
    ax: Axes,
    name: str,
    marginal: Marginal,
    density: bool,
    size: int = 10_000,
    seed: int = DEFAULT_SEED,
) -> None:
    """Draw one panel of `histogram`."""
    draws = _sample_marginal(name, marginal, size, seed)
    draws = draws[np.isfinite(draws)]
    y_label = "Density"
    if plot_data.is_discrete_parameter(marginal):
        y_label = "Share of draws"
        values, counts = np.unique(draws, return_counts=True)
        masses = plot_data.Line(values, counts / len(draws) if density else counts)
        artists.draw_masses(ax, masses, style.get_primary_color(), f"{len(draws):,} draws")
    elif len(draws):
        _draw_binned_draws(ax, marginal, draws, density)
    else:
        artists.draw_placeholder(ax, "No histogram: no draw is finite")
    layout.format_axes(
        ax, layout.format_parameter(name), y_label if density else "Count", from_zero=True
    )


def _draw_binned_draws(ax: Axes, marginal: Marginal, draws: Array, density: bool) -> None:
    edges = plot_data.compute_bin_edges(marginal, draws)
    if len(edges) < 2:
        artists.draw_placeholder(ax, f"No histogram: every draw is {draws[0]:.6g}")
        return
    artists.draw_bars(ax, draws, edges, density)
    scale = 1 if density else len(draws) * np.median(np.diff(edges))
    artists.draw_exact_density(ax, marginal, scale)
    if density and plot_data.is_fixed_grid(marginal):
        _draw_grid_kde(ax, marginal, draws)
    if (edges % 1 == 0.5).all():
        layout.set_integer_ticks(ax)


def histogram(
    x: PlotInput,
    parameters: ParameterSelection = None,
    *,
    density: bool = True,
    size: int = 10_000,
    seed: int = DEFAULT_SEED,
    ax: Axes | None = None,
) -> Figure:
    """Plot a histogram of draws, with the exact density if the model has one.

    Parameters
    ----------
    x : Fit, DataTree, CmdStanMCMC, Marginal, Contrast or SciPy distribution
        A fit; or one quantity, such as ``fit["theta"]``, a prior, a prediction or a contrast.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, up to 40. The default is up to 6. Of more, the first are
        drawn, or for MCMC those with the worst diagnostics.
    density : bool, default True
        Whether to scale the bars to a density. If False, they show counts.
    size : int, default 10000
        The number of draws to take. Ignored if `x` already consists of draws, as after MCMC.
    seed : int, default 89756
        The seed of the new draws.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial(9, 10))
    >>> figure = gs.plots.histogram(fit, density=False, size=1000)
    >>> figure.axes[0].get_ylabel()
    'Count'
    """

    def draw_panel(ax: Axes, name: str, marginal: Marginal) -> None:
        draw_histogram(ax, name, marginal, density, size, seed)
        draw_contrast_reference(ax, x, marginal)

    marginals, caption = select_marginals(*parse_input(x, parameters))
    return layout.draw_panels(marginals, caption, ax, draw_panel)


def draw_density(ax: Axes, name: str, marginal: Marginal) -> None:
    """Draw one panel of `density`."""
    fit = get_fit(marginal)
    formula = marginal.format_formula()
    if not (fit and fit.model) or marginal.is_discrete:  # No exact density is drawn beside it.
        label = formula or ""
    elif formula and len(fit.parameters) == 1:
        label = f"Exact {formula}"
    elif marginal.draws is not None:
        label = "Kernel density"
    else:
        label = format_method(fit)
    artists.draw_marginals(ax, [LabeledMarginal(label, marginal)], name, is_single_fit=True)


def _can_share_axes(source: MarginalSource, names: list[str]) -> bool:
    """Return whether `names` are several groups of a fit, or several elements of one array."""
    if len(names) < 2:
        return False
    if not isinstance(source, Fit):
        return True
    variables = {source.names.locate(name)[0] for name in names if name in source}
    return source.groups is not None and variables == {source.groups.variable}


def _draw_groups(ax: Axes, variable: str, marginals: dict[str, Marginal]) -> None:
    series = [
        LabeledMarginal(layout.format_legend_label(name[len(variable) + 1 : -1]), marginal)
        for name, marginal in marginals.items()
    ]
    artists.draw_marginals(ax, series, variable, is_single_fit=True)


def _shade_interval(ax: Axes, marginal: Marginal, shade: float | tuple[float, float]) -> None:
    """Fill the interval that `shade` specifies, and label it with its probability."""
    limits = np.asarray(shade)
    if not limits.ndim:
        limits = np.asarray(marginal.interval(validate_probability("shade", shade)))
    if limits.shape != (2,) or limits.dtype.kind not in "iuf" or not limits[0] <= limits[1]:
        rule = "be a probability, or (lower, upper) with lower <= upper"
        raise create_parameter_error("shade", rule, shade)
    probability = marginal.cdf(limits[1]) - marginal.strict_cdf(limits[0])
    x, y = plot_data.compute_density_curve(marginal)
    if plot_data.compute_point_masses(marginal) and not plot_data.is_fixed_grid(marginal):
        # Stems have no area, so fill a rectangle behind them.
        x = np.array(ax.get_xlim())
        y = np.full(2, y.max(initial=1e-3))
    if len(x):
        inside = np.unique(np.clip(x, *np.clip(limits, x[0], x[-1])))
        heights = np.interp(inside, x, y)
        label = format_percent(float(probability))
        ax.fill_between(
            inside, heights, color=style.get_primary_color(), alpha=0.35, linewidth=0, label=label
        )


def density(
    x: PlotInput,
    parameters: ParameterSelection = None,
    *,
    shade: float | tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the density, with the exact density if the model has one.

    Draws are shown as a kernel density estimate, and discrete values as stems of probability.
    Up to 8 groups share one panel, unless `shade` is set.

    Parameters
    ----------
    x : Fit, DataTree, CmdStanMCMC, Marginal, Contrast or SciPy distribution
        A fit; or one quantity, such as ``fit["theta"]``, a prior, a prediction or a contrast.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, up to 40. The default is up to 6. Of more, the first are
        drawn, or for MCMC those with the worst diagnostics.
    shade : float or tuple of float, optional
        The interval to shade: the probability of an equal-tailed interval, or (lower, upper).
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> import gridstan as gs
    >>> figure = gs.plots.density(gs.fit_exact(gs.beta_binomial(9, 10)), shade=0.9)
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['Exact Beta(10, 2)', '90.0%']
    """
    source, parameters = parse_input(x, parameters)
    marginals, caption = select_marginals(
        source, parameters, style.PALETTE_SIZE, style.PALETTE_SIZE
    )
    names = list(marginals)
    if shade is None and not caption and _can_share_axes(source, names):
        variable = names[0].partition("[")[0]
        return layout.draw_panels({variable: marginals}, "", ax, _draw_groups)

    def draw_panel(ax: Axes, name: str, marginal: Marginal) -> None:
        draw_density(ax, name, marginal)
        if shade is not None:
            _shade_interval(ax, marginal, shade)
        draw_contrast_reference(ax, x, marginal)

    return layout.draw_panels(*select_marginals(source, parameters), ax, draw_panel)
