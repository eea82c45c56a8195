"""The figures that only reports have: each group's estimate, and its lift over a baseline."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridstan.plots import artists, layout, style
from gridstan.report.formatting import Unit
from gridstan.typing import Array

_WIDTH_INCHES = 6.4  # Narrow enough for a phone.
# If the two ends of a ranking differ by a larger factor, a linear axis cannot resolve the lower.
_MAX_LINEAR_RATIO = 20
_LOG_MARGIN_FACTOR = 1.3
# A baseline with few events allows any lift, so the axis is clipped at a limit in this range.
_LIFT_LIMIT_RANGE_PERCENT = (1000, 100_000)


def _set_x_ticks(ax: Axes, is_percent: bool, is_signed: bool = False) -> None:
    suffix = "%" if is_percent else ""

    def format_tick(value: float, _: int) -> str:
        sign = "+" if is_signed and value else ""
        return f"{value:{sign},.14g}{suffix}".replace("-", "−")

    ax.xaxis.set(major_formatter=format_tick, minor_formatter=ticker.NullFormatter())
    if ax.get_xscale() != "log":
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))


@contextmanager
def _create_interval_figure(
    labels: pd.Index, values: Array, x_label: str
) -> Iterator[tuple[Figure, Axes]]:
    """Draw rows of (estimate, lower, upper), and add the legend when the block exits."""
    size = (_WIDTH_INCHES, layout.compute_rows_height(len(labels)))
    with layout.create_figure(None, size) as (figure, add_axes):
        ax = add_axes()
        row_labels = [layout.format_user_text(label) for label in labels]
        artists.draw_intervals(ax, row_labels, values, ("Estimate", "95% interval"))
        ax.grid(axis="x", color=style.get_band_color())
        ax.set_axisbelow(True)
        layout.format_axes(ax, x_label, "")
        yield figure, ax
        figure.legend(loc="outside upper right", ncols=4, frameon=False, columnspacing=1.2)


def plot_estimates(
    table: pd.DataFrame, unit: Unit, population_mean: float | None, omitted_count: int
) -> Figure:
    """Plot each group's estimate. `omitted_count` groups rank between the halves of `table`."""
    table = unit.scale * table[["estimate", "lower", "upper", "observed"]]
    half = len(table) // 2
    upper_bounds = (table["upper"][:half].max(), table["upper"][half:].max())
    min_estimate = table["estimate"].min()
    if omitted_count:
        gap = pd.DataFrame(np.nan, [f"… {omitted_count:,} more"], table.columns)
        table = pd.concat([table[:half], gap, table[half:]])
    x_label = layout.format_user_text(unit.axis_label)
    with _create_interval_figure(table.index, table.to_numpy()[:, :3], x_label) as (figure, ax):
        if unit.is_rate:  # An estimated mean equals the observed one.
            rows = range(len(table))
            ax.plot(
                table["observed"],
                rows,
                "|",
                c=style.get_text_color(),
                ms=12,
                zorder=5,
                label="Observed",
            )
        if population_mean is not None:
            label = f"Population mean, {unit.format(population_mean)}"
            artists.draw_reference_line(ax, unit.scale * population_mean, label)
        has_wide_range = max(upper_bounds) > _MAX_LINEAR_RATIO * min(upper_bounds)
        if omitted_count and unit.is_rate and has_wide_range and min_estimate > 0:
            ax.set(xscale="log", xlabel=f"{x_label}, on a log scale")
            # With no events, a lower bound is many orders of magnitude smaller, so clip it.
            lower_bound = max(table["lower"].min(), min_estimate / 10)
            ax.set_xlim(lower_bound / _LOG_MARGIN_FACTOR, max(upper_bounds) * _LOG_MARGIN_FACTOR)
        _set_x_ticks(ax, unit.is_percent)
    return figure


def plot_lifts(table: pd.DataFrame, x_label: str) -> Figure:
    """Plot each group's lift, or else its difference, with the baseline as a line at zero."""
    has_lift = "lift" in table
    values = table.to_numpy()[:, :3]
    limit = np.inf
    if has_lift:
        values = 100 * values
        limit = np.clip(2 * values[:, 0].max(), *_LIFT_LIMIT_RANGE_PERCENT)
    with _create_interval_figure(table.index, np.minimum(values, limit), x_label) as (figure, ax):
        clipped_rows = np.flatnonzero(values[:, 2] > limit)
        if len(clipped_rows):
            x = np.full(len(clipped_rows), limit)
            ax.plot(x, clipped_rows, ">", color=style.get_primary_color(), label="Goes further")
        artists.draw_reference_line(ax, 0, "Baseline")
        _set_x_ticks(ax, is_percent=has_lift, is_signed=True)
    return figure


def rescale_x_axis(figure: Figure, unit: Unit) -> None:
    """Replace the x axis of a figure of one density with an axis in `unit`."""
    (ax,) = figure.axes
    ax.set(xticks=[], xlabel="", yticks=[], ylabel="Plausibility")
    forward = partial(np.multiply, unit.scale)
    inverse = partial(np.multiply, 1 / unit.scale)
    scaled_ax = cast(Axes, ax.secondary_xaxis("bottom", (forward, inverse)))
    scaled_ax.set_xlabel(layout.format_user_text(unit.axis_label))
    _set_x_ticks(scaled_ax, unit.is_percent)
