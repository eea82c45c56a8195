"""Plots of a grid posterior, and of the prior and the likelihood whose product it is."""

from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridstan.distributions.discrete import DiscreteMarginal
from gridstan.distributions.marginal import Marginal
from gridstan.errors import ParameterError
from gridstan.fit import Fit
from gridstan.grid.fit import GridFit
from gridstan.models.log_density import LogDensitySpec, evaluate_at_values
from gridstan.parameter_index import ParameterSelection
from gridstan.plots import artists, layout, plot_data, style
from gridstan.plots.artists import LabeledMarginal
from gridstan.plots.layout import format_parameter
from gridstan.plots.plot_data import Line
from gridstan.plots.posterior import draw_density
from gridstan.plots.selection import parse_input, select_marginals
from gridstan.typing import Array

_CONTOUR_MASSES = np.array([0.99, 0.95, 0.8, 0.5])
_CONTOUR_OPACITIES = np.array([0.12, 0.3, 0.6, 1.0])

# Offsets from the posterior's center, in half-widths of its range. They are dense near the center
# and reach 200 on each side, to find a prior or a likelihood that conflicts with the posterior.
_EVALUATION_OFFSETS = np.sinh(np.linspace(-6, 6, 4001))
# The x axis covers each curve where it exceeds this fraction of the posterior's maximum.
_MIN_VISIBLE_PRIOR_RATIO = 0.02
_MIN_VISIBLE_LIKELIHOOD_RATIO = 0.01
_MAX_HEIGHT_RATIO = 2  # Relative to the posterior's maximum; a prior may be infinite on a bound.
_MARGIN_FACTOR = 1.05
_FLAT_LOG_LIKELIHOOD_ATOL = 1e-9


class _PosteriorFactors(NamedTuple):
    """The prior density and the likelihood, evaluated at `x`."""

    x: Array
    prior: Array
    likelihood: Array | None  # Scaled to unit area; None if it is flat.


def _draw_contours(ax: Axes, _: str, fit: GridFit) -> None:
    """Draw the highest density regions that contain each of `_CONTOUR_MASSES`."""
    x, y, density, mass = fit.compute_surface()
    order = np.argsort(density, axis=None)[::-1]
    cutoffs = np.searchsorted(np.cumsum(mass.ravel()[order]) / mass.sum(), _CONTOUR_MASSES)
    levels, indices = np.unique(density.ravel()[order[cutoffs]], return_index=True)
    opacities = _CONTOUR_OPACITIES[indices]
    colors = [
        style.blend_with_background(style.get_primary_color(), opacity) for opacity in opacities
    ]
    ax.contourf(x, y, density.T, [*levels, 2 * density.max()], colors=colors)
    for probability, color in zip(_CONTOUR_MASSES[indices][::-1], colors[::-1], strict=True):
        ax.fill([], [], color=color, label=f"{probability:.0%} of the mass")
    layout.format_axes(ax, *map(format_parameter, fit.adaptive_results[0].marginals))


def _draw_grid_marginal(ax: Axes, name: str, marginal: Marginal) -> None:
    if masses := plot_data.compute_point_masses(marginal):
        artists.draw_masses(ax, masses, style.get_primary_color())
        layout.format_axes(ax, format_parameter(name), "Posterior probability", from_zero=True)
    else:
        draw_density(ax, name, marginal)


def grid(
    fit: GridFit | Marginal, parameters: ParameterSelection = None, *, ax: Axes | None = None
) -> Figure:
    """Plot a grid posterior.

    A fixed grid is drawn as stems of probability, and an adaptive grid as a density. A grid of two
    parameters is drawn as contours that contain 50%, 80%, 95% and 99% of the mass.

    Parameters
    ----------
    fit : GridFit or Marginal
        A fit from `fit_grid`, or one of its marginals.
    parameters : str or sequence of str, optional
        Variables or elements, each with one panel, up to 40. The default is the contours of two
        parameters, or else up to 6 panels.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Raises
    ------
    InputError
        If `fit` is not from `fit_grid`.

    Examples
    --------
    >>> import gridstan as gs
    >>> figure = gs.plots.grid(gs.fit_grid(gs.beta_binomial(9, 10), 101))
    >>> figure.axes[0].get_ylabel()
    'Posterior probability'
    """
    source, parameters = parse_input(fit, parameters)
    if not isinstance(source, GridFit):
        detail = f"must be a grid fit, got a {type(fit).__name__}. Pass a fit from fit_grid."
        raise ParameterError("fit", detail)
    if source.has_surface and parameters is None:
        return layout.draw_panels({"joint": source}, "", ax, _draw_contours)
    return layout.draw_panels(*select_marginals(source, parameters), ax, _draw_grid_marginal)


def can_plot_update(fit: Fit) -> bool:
    """Return whether `fit` has one parameter (for each group) and a separate prior density."""
    if not (fit.model and fit.model.densities):
        return False
    spec = fit.model.densities[0]
    return len(spec.supports) == 1 and spec.log_prior is not None


def _compute_factors(fit: Fit, spec: LogDensitySpec, low: float, high: float) -> _PosteriorFactors:
    """Evaluate the prior and the likelihood around the posterior's range, `low` to `high`."""
    assert spec.log_prior
    ((variable, support),) = spec.supports.items()
    x = (low + high) / 2 + _EVALUATION_OFFSETS * (high - low) / 2
    x = x[(support.lower < x) & (x < support.upper)]
    prior = np.exp(evaluate_at_values(spec.log_prior, spec, {variable: x}))
    if spec.log_likelihood:
        log_likelihood = evaluate_at_values(spec.log_likelihood, spec, {variable: x})
    else:  # A user's function is not called again, so interpolate within the grid's range.
        cells = cast(GridFit, fit).adaptive_results[0].joint.compute_cells()
        with np.errstate(invalid="ignore"):
            cell_values = cells.log_density - evaluate_at_values(spec.log_prior, spec, cells.values)
        log_likelihood = np.interp(x, cells.values[variable], cell_values, np.nan, np.nan)
    max_log_likelihood = np.nanmax(log_likelihood)
    if max_log_likelihood - np.nanmin(log_likelihood) < _FLAT_LOG_LIKELIHOOD_ATOL:
        return _PosteriorFactors(x, prior, None)
    likelihood = np.exp(log_likelihood - max_log_likelihood)
    return _PosteriorFactors(x, prior, likelihood / np.trapezoid(np.nan_to_num(likelihood), x))


def _draw_filled_line(ax: Axes, line: Line, color: str, linestyle: str, label: str) -> None:
    ax.fill_between(*line, color=color, alpha=0.15, linewidth=0)
    ax.plot(*line, color=color, linestyle=linestyle, linewidth=2, label=label)


def _draw_discrete_update(
    ax: Axes, name: str, prior: DiscreteMarginal, posterior: DiscreteMarginal
) -> None:
    """Draw three sets of stems. The likelihood sums to 1 over the support of the prior."""
    log_likelihood = posterior.log_mass - np.nan_to_num(prior.log_mass, neginf=0)
    series = [
        LabeledMarginal("Prior", prior),
        LabeledMarginal("Likelihood, scaled", DiscreteMarginal(prior.points, log_likelihood)),
        LabeledMarginal("Posterior", posterior),
    ]
    artists.draw_marginals(ax, series, name)


def _draw_update(ax: Axes, name: str, fit: Fit) -> None:
    assert fit.model
    assert fit.model.densities
    variable, index = fit.names.locate(name)
    marginal = fit[name]
    if isinstance(marginal, DiscreteMarginal):
        discrete_prior = cast(DiscreteMarginal, fit.model.priors[variable].get_element(index))
        _draw_discrete_update(ax, name, discrete_prior, marginal)
        return
    spec = fit.model.densities[index]
    low, high = plot_data.compute_plot_range(fit.continuous[name])
    x, prior, likelihood = _compute_factors(fit, spec, low, high)
    posterior = plot_data.compute_density_curve(marginal)
    max_height = prior.max()
    peak = posterior.y.max(initial=0) or max_height
    posterior_color, prior_color, likelihood_color = style.get_colors(3)
    if likelihood is None:
        _draw_filled_line(ax, Line(x, prior), prior_color, "-", "Prior")
        visible_x = np.r_[low, high, posterior.x]
    else:
        _draw_filled_line(ax, Line(x, prior), prior_color, ":", "Prior")
        _draw_filled_line(ax, Line(x, likelihood), likelihood_color, "--", "Likelihood, scaled")
        _draw_filled_line(ax, posterior, posterior_color, "-", "Posterior")
        is_visible = prior > _MIN_VISIBLE_PRIOR_RATIO * peak
        is_visible |= likelihood > _MIN_VISIBLE_LIKELIHOOD_RATIO * peak
        visible_x = np.r_[low, high, x[is_visible]]
        max_height = max(np.nanmax(likelihood), max_height)
    margin = (_MARGIN_FACTOR - 1) * np.ptp(visible_x)
    (support,) = spec.supports.values()
    left = max(visible_x.min() - margin, support.lower)
    right = min(visible_x.max() + margin, support.upper)
    ax.set_xlim(left, right)
    ax.set_ylim(0, _MARGIN_FACTOR * np.clip(max_height, peak, _MAX_HEIGHT_RATIO * peak))
    layout.format_axes(ax, format_parameter(name), "Density")


def update(
    fit: Fit | Marginal, parameters: ParameterSelection = None, *, ax: Axes | None = None
) -> Figure:
    """Plot the prior, the likelihood scaled to unit area, and the posterior.

    If the model has no data, only the prior is drawn.

    Parameters
    ----------
    fit : Fit or Marginal
        A fit of a built-in or custom model with one parameter, or one for each group; or one of
        its marginals.
    parameters : str or sequence of str, optional
        Variables or elements of a fit, up to 40. The default is up to 6. Of more, the first are
        drawn, or for MCMC those with the worst diagnostics.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Raises
    ------
    InputError
        If the model has several parameters, or its prior density is not available separately.

    Examples
    --------
    >>> import gridstan as gs
    >>> figure = gs.plots.update(gs.fit_exact(gs.beta_binomial(9, 10, alpha=2, beta=2)))
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['Prior', 'Likelihood, scaled', 'Posterior']
    """
    source, parameters = parse_input(fit, parameters)
    if not (isinstance(source, Fit) and can_plot_update(source)):
        raise ParameterError(
            "fit",
            "must be a fit of a built-in or custom model with one parameter; otherwise use "
            "plots.density. If it was loaded from a file, and its prior or likelihood was Python "
            "code, make the model again.",
        )
    marginals, caption = select_marginals(source, parameters)
    return layout.draw_panels(dict.fromkeys(marginals, source), caption, ax, _draw_update)
