"""Draw curves, stems, bars and intervals on one axes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gridstan.distributions.empirical import prepare_kde_input
from gridstan.distributions.marginal import Marginal
from gridstan.plots import layout, plot_data, style
from gridstan.plots.arviz_adapter import draw_distribution, to_data_array
from gridstan.plots.plot_data import Line, compute_density_curve
from gridstan.plots.selection import get_fit, get_name
from gridstan.typing import Array

_MAX_THICK_STEM_COUNT = 30
_MAX_STEM_COUNT = 400  # More stems would overlap.
_MIN_COMPLETE_MASS = 0.99  # Non-consecutive values with less total mass are only a subset.
_STEM_OFFSET_FRACTION = 0.6  # Of the gap between values, over which several series are offset.


class LabeledMarginal(NamedTuple):
    """A marginal and its legend label."""

    label: str
    marginal: Marginal


def draw_placeholder(ax: Axes, message: str) -> None:
    """Write `message` in the center of a panel that cannot be drawn."""
    text = message.replace(": ", ":\n")
    ax.text(0.5, 0.5, text, ha="center", fontsize="small", transform=ax.transAxes)


def draw_masses(ax: Axes, masses: Line, color: str, label: str = "", offset: float = 0.0) -> None:
    """Draw `masses` as stems shifted by `offset`, or as a line if there are too many."""
    x, y = masses
    is_complete = (np.diff(x) == 1).all() or y.sum() > _MIN_COMPLETE_MASS
    is_thick = len(x) <= _MAX_THICK_STEM_COUNT
    if is_thick or (is_complete and len(x) <= _MAX_STEM_COUNT):
        ax.vlines(x + offset, 0, y, color=color, linewidth=1.8 if is_thick else 0.9)
        ax.plot(
            x + offset, y, "o", color=color, ms=5 if is_thick else 3, clip_on=False, label=label
        )
    else:
        ax.plot(x, y, color=color, linewidth=2, label=label)
    if plot_data.is_integer_valued(x):
        ax.update_datalim([(x[0] - 0.5, 0), (x[-1] + 0.5, 0)])
        layout.set_integer_ticks(ax)


def draw_kde(ax: Axes, draws: Array, marginal: Marginal, color: str) -> Line2D | None:
    """Draw the KDE of `draws` within the support of `marginal`. Return None if it is undefined."""
    kde_input = prepare_kde_input(draws.ravel(), marginal.support)
    if not kde_input:
        return None
    trimmed_draws, options = kde_input
    (line,) = draw_distribution(ax, "kde", trimmed_draws, options, dist={"color": color})
    # ArviZ normalizes over the draws that were not trimmed, so rescale by their fraction.
    line.set_ydata(np.asarray(line.get_ydata()) * np.isfinite(trimmed_draws).mean())
    return line


def _draw_filled_density(
    ax: Axes, marginal: Marginal, color: str, label: str, line_width: float
) -> None:
    line: Line2D | None
    if marginal.draws is None:
        (line,) = ax.plot(*compute_density_curve(marginal), color=color)
    else:
        line = draw_kde(ax, marginal.draws, marginal, color)
    if line is None:
        draw_placeholder(ax, "No density: the draws hardly vary, or are not finite")
        return
    line.set(linewidth=line_width, label=label)
    ax.fill_between(line.get_xdata(), line.get_ydata(), color=color, alpha=0.15, linewidth=0)


def draw_bars(ax: Axes, draws: Array, edges: Array, density: bool) -> None:
    """Draw the histogram of finite `draws`, as a density or as counts."""
    options: dict[str, object] = {"bins": edges, "density": False}
    if density:  # ArviZ's `density=True` would normalize over only the draws within `edges`.
        widths = np.diff(edges)[np.searchsorted(edges[1:-1], draws, side="right")]
        options["weights"] = to_data_array(1 / (len(draws) * widths[None]))
    color = style.get_primary_color()
    face_color = style.blend_with_background(color, 0.3)
    (outline,) = draw_distribution(
        ax,
        "hist",
        draws.astype(float),
        options,
        dist={"color": color, "width": 0.7},
        face={"color": face_color, "alpha": 1, "label": f"{len(draws):,} draws"},
    )
    heights = np.asarray(outline.get_ydata())[:-1]
    ax.vlines(edges[[0, -1]], 0, heights[[0, -1]], color=color, linewidth=0.7)
    separator_heights = np.minimum(heights[:-1], heights[1:])
    ax.vlines(edges[1:-1], 0, separator_heights, color=style.get_background_color(), linewidth=0.7)


def draw_dashed_density(ax: Axes, marginal: Marginal, label: str, scale: float = 1) -> None:
    """Draw `scale` times the density of `marginal`, in the style reserved for closed forms."""
    x, y = compute_density_curve(marginal)
    dashes = (0, (4, 2))
    ax.plot(
        x,
        y * scale,
        label=label,
        color=style.get_text_color(),
        linewidth=1.4,
        linestyle=dashes,
        zorder=4,
    )


def draw_exact_density(ax: Axes, marginal: Marginal, scale: float = 1) -> None:
    """Draw the closed-form posterior if the model has one, whichever method made the fit."""
    fit = get_fit(marginal)
    if not (fit and fit.model and fit.model.closed_form):
        return
    variable, index = fit.names.locate(get_name(marginal))
    if closed_form := fit.model.closed_form.get(variable):
        exact = closed_form.get_element(index)
        label = f"Exact {exact.format_formula()}" if len(fit.parameters) == 1 else "Exact"
        draw_dashed_density(ax, exact, label, scale)


def draw_reference_line(ax: Axes, x: float, label: str = "") -> None:
    """Draw a vertical reference line at `x`, with the legend entry `label`."""
    ax.axvline(x, color=style.get_muted_color(), linestyle="--", linewidth=1, label=label)


def draw_marginals(
    ax: Axes,
    series: Sequence[LabeledMarginal],
    name: str,
    first_line_width: float = 2,
    is_single_fit: bool = False,
) -> None:
    """Overlay marginals of the parameter `name` as stems or curves, each in a different color.

    With `is_single_fit`, exact densities are added. Without it, a fixed grid is drawn as markers.
    """
    quantities = set()
    colors = style.get_colors(len(series))
    for index, (label, marginal) in enumerate(series):
        color = colors[index]
        masses = plot_data.compute_point_masses(marginal)
        if masses and not plot_data.is_fixed_grid(marginal):
            quantities.add("probability")
            relative_offset = _STEM_OFFSET_FRACTION * ((index + 0.5) / len(series) - 0.5)
            gap = np.diff(masses.x).min(initial=np.ptp(masses.x) / 8)
            draw_masses(ax, masses, color, label, relative_offset * gap)
        elif masses and len(masses.x) <= _MAX_STEM_COUNT and not is_single_fit:
            quantities.add("density")
            curve = compute_density_curve(marginal)
            ax.plot(*curve, "o", color=color, ms=3.5, label=label, zorder=3)
        else:
            quantities.add("density")
            _draw_filled_density(ax, marginal, color, label, 2 if index else first_line_width)
        if is_single_fit and not marginal.is_closed_form:
            draw_exact_density(ax, marginal)
    y_label = " or ".join(sorted(quantities)) or "density"
    layout.format_axes(ax, layout.format_parameter(name), y_label.capitalize(), from_zero=True)


def draw_intervals(
    ax: Axes, labels: Sequence[str], values: Array, legend_labels: tuple[str, str]
) -> None:
    """Draw a row for each label, from `values` with the columns estimate, lower and upper.

    `legend_labels` name the estimates and the intervals.
    """
    estimate, lower, upper = values.T
    estimate_label, interval_label = legend_labels
    rows = np.arange(len(labels))
    face_color = style.get_background_color()
    ax.plot(
        estimate,
        rows,
        "o",
        color=style.get_text_color(),
        mfc=face_color,
        zorder=4,
        label=estimate_label,
    )
    ax.hlines(
        rows, lower, upper, color=style.get_primary_color(), linewidth=1.5, label=interval_label
    )
    layout.set_row_labels(ax, labels)
