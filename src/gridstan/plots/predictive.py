"""Posterior predictive checks (Gabry and others, 2019)."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridstan.analysis.diagnose import FitLike, as_mcmc_fit
from gridstan.errors import InputError, ParameterError
from gridstan.fit import Fit
from gridstan.formatting import format_list
from gridstan.mcmc.fit import McmcFit
from gridstan.models.built_in import BuiltInModel
from gridstan.models.observations import Observations
from gridstan.models.overdispersion import CountLikelihood
from gridstan.plots import layout, style
from gridstan.plots.arviz_adapter import call_arviz_plot, draw_distribution, to_data_array
from gridstan.typing import Array
from gridstan.validation import validate_choice

if TYPE_CHECKING:  # Imported on use, since it is slow to import.
    from xarray import DataArray, DataTree

_MAX_BAR_COUNT = 400  # Enough for a year of daily rows.
_MAX_BATCH_COUNT = 50
_MIN_BATCH_SIZE = 40  # Smaller batches of binary rows are too noisy to show a drift.
_REPLICATION_COUNT = 2000
_MAX_ECDF_COUNT = 50
_MAX_BINARY_BAR_COUNT = 30  # More binary rows are drawn as a calibration curve.
_MAX_GROUP_LABEL_COUNT = 30
_MAX_HORIZONTAL_LABEL_LENGTH = 40  # For all group labels together; longer ones are rotated.


def _draw_row_intervals(ax: Axes, row_numbers: Array, observed: Array, replicated: Array) -> None:
    """Draw each observation against the central 95% of `replicated`, of shape (replication, row).

    `row_numbers` are 1-based and increasing.
    """
    lower, upper = np.nanquantile(replicated, [0.025, 0.975], axis=0)
    is_outside = (observed < lower) | (observed > upper)
    width = float(np.clip(250 / len(row_numbers), 0.8, 9))
    color = style.blend_with_background(style.get_primary_color(), 0.45)
    ax.vlines(row_numbers, lower, upper, color, linewidth=width, label="95% of replications")
    points = np.array([row_numbers, observed])
    draw_points = partial(ax.plot, markersize=np.clip(width, 2.5, 5), zorder=3)
    draw_points(*points[:, ~is_outside], "o", color=style.get_text_color(), label="Observed")
    draw_points(*points[:, is_outside], "D", color=style.WARNING_COLOR, label="Observed, outside")
    margin = row_numbers[-1] / 50
    ax.set_xlim(0.4 - margin, row_numbers[-1] + 0.6 + margin)
    title = f"{is_outside.sum()} of {len(row_numbers)} outside; expect about 5%"
    ax.set_title(title, fontsize="medium")
    layout.set_integer_ticks(ax)


def _should_batch(rows: Observations) -> bool:
    """Return whether `rows` are too many for one bar each, or are binary."""
    likelihood = rows.likelihood
    is_binary = (
        isinstance(likelihood, CountLikelihood) and likelihood.get_max_value(rows.size).max() <= 1
    )
    return len(rows) > max(_MAX_BAR_COUNT, rows.group_count) or bool(is_binary and len(rows) > 1)


def _sum_batches(rows: Observations) -> Observations:
    """Sum consecutive rows within each group. The totals have the same likelihood as the rows."""
    batch_count = max(min(_MAX_BATCH_COUNT, len(rows) // _MIN_BATCH_SIZE) // rows.group_count, 1)
    batch_indices = np.arange(len(rows)) * batch_count // len(rows) + rows.group * batch_count
    values = np.bincount(batch_indices, rows.values)
    size = np.bincount(batch_indices, rows.broadcast_to_rows(rows.size))
    group = np.arange(len(size)) // batch_count
    return replace(rows, values=values, size=size, group=group).drop_empty_rows()


def _replicate_rows(fit: Fit, rows: Observations) -> Array:
    """Simulate `rows` from the posterior, with shape (replication, row)."""
    groups, group_indices = np.unique(rows.broadcast_to_rows(rows.group), return_inverse=True)
    draws = {}
    for variable in (rows.likelihood.variable, *rows.likelihood.nuisance_variables):
        names = np.take(fit.names.list_elements(variable), groups).tolist()
        draws[variable] = fit.draw_joint(names, _REPLICATION_COUNT, fit.rng_factory).T
    rng = replace(fit.rng_factory, block_index=1).create_shared_rng()
    return replace(rows, group=group_indices).replicate(rng, draws)


def _label_groups(ax: Axes, rows: Observations) -> None:
    """Label and separate the groups, if there are few enough. `rows` must be sorted by group."""
    groups, starts, counts = np.unique(
        rows.broadcast_to_rows(rows.group), return_index=True, return_counts=True
    )
    if not rows.labels or len(groups) > _MAX_GROUP_LABEL_COUNT:
        return
    labels = [layout.format_user_text(rows.labels[group]) for group in groups]
    total_length = max(map(len, labels)) * len(labels)
    rotation = 90 if total_length > _MAX_HORIZONTAL_LABEL_LENGTH else 0
    ax.set_xticks(starts + (counts + 1) / 2, labels, rotation=rotation)
    for start in starts[1:]:
        ax.axvline(start + 0.5, color=style.get_band_color(), zorder=0)


def _draw_observations(ax: Axes, fit: Fit, rows: Observations) -> None:
    """Draw the rows of a built-in model. Rows of unequal size are drawn as rates."""
    x_label = "Row"
    is_batched = _should_batch(rows)
    if is_batched:
        rows = _sum_batches(rows)
        x_label = "Run of rows"
    if rows.labels:
        x_label += ", by group"
    if len(rows) > _MAX_BAR_COUNT:
        x_label += f": the first {_MAX_BAR_COUNT} of {len(rows):,}"
    order = np.argsort(rows.broadcast_to_rows(rows.group), kind="stable")
    rows = rows.select_rows(order[:_MAX_BAR_COUNT])
    observed = rows.values
    replicated = _replicate_rows(fit, rows)
    values_name, size_name = rows.column_names
    y_label = values_name or rows.likelihood.values_name
    if is_batched or np.ptp(rows.size) > 0:
        observed = observed / rows.size
        replicated = replicated / rows.size
        y_label += f" / {size_name or rows.likelihood.size_name or 'rows'}"
    _draw_row_intervals(ax, np.arange(1, len(rows) + 1), observed, replicated)
    _label_groups(ax, rows)
    layout.format_axes(ax, x_label, layout.format_user_text(y_label))


def _match_dimensions(observed: DataArray, replicated: DataArray) -> DataArray | None:
    """Transpose `replicated` to (chain, draw, *observed.dims), or return None if impossible.

    Dimensions are matched by name, and the rest by position. Those of length 1 are dropped.
    """
    if not {"chain", "draw"} <= set(replicated.dims):
        return None
    replicated = replicated.transpose("chain", "draw", ...)
    replicated = replicated.squeeze(
        [dim for dim in replicated.dims[2:] if replicated.sizes[dim] == 1]
    )
    row_dims = replicated.dims[2:]
    if len(row_dims) != observed.ndim:
        return None
    unmatched = (dim for dim in row_dims if dim not in observed.dims)
    dims = [dim if dim in row_dims else next(unmatched) for dim in observed.dims]
    replicated = replicated.transpose("chain", "draw", *dims)
    return replicated if replicated.shape[2:] == observed.shape else None


def _align_replications(name: str, tree: DataTree) -> tuple[Array, Array]:
    """Return the flattened observations of `name`, and its replications as (replication, row).

    A shared dimension is aligned by label if its labels are a permutation, else by position.
    """
    observed = tree.children["observed_data"].dataset[name]
    replicated = tree.children["posterior_predictive"].dataset[name]
    aligned = None
    if all(array.size and array.dtype.kind in "biuf" for array in (observed, replicated)):
        aligned = _match_dimensions(observed.squeeze(), replicated)
    if aligned is None:
        raise InputError(
            f"posterior_predictive/{name} must be numeric, with the dimensions chain, draw and "
            f"those of observed_data/{name}, which must be numeric and non-empty; got "
            f"{replicated.dtype} {dict(replicated.sizes)} and "
            f"{observed.dtype} {dict(observed.sizes)}."
        )
    for dim in set(aligned.dims[2:]) & set(observed.squeeze().indexes) & set(aligned.indexes):
        labels = observed.indexes[dim]
        if labels.is_unique and labels.isin(aligned.indexes[dim]).all():
            aligned = aligned.isel({dim: aligned.indexes[dim].get_indexer(labels)})
    return observed.to_numpy().ravel(), aligned.to_numpy().reshape(-1, observed.size)


def _draw_calibration(ax: Axes, observed: Array, replicated: Array) -> None:
    """Draw the isotonic regression of binary `observed` on the means of `replicated`."""
    visuals = {
        "lines": {"color": style.get_text_color(), "label": "Observed"},
        "credible_interval": {"color": style.get_primary_color(), "label": "95% of replications"},
        "title": False,
    }
    data = to_data_array(replicated[None])
    call_arviz_plot("plot_ppc_pava", ax, data, observed, ci_prob=0.95, visuals=visuals)


def _draw_ecdfs(ax: Axes, observed: Array, replicated: Array) -> None:
    """Draw the ECDF over rows of `observed`, and of evenly spaced replications."""
    # plot_ppc_dist makes the same two calls of plot_dist, but warns if either input is binary.
    ecdf_count = min(_MAX_ECDF_COUNT, len(replicated))
    indices = np.linspace(0, len(replicated) - 1, ecdf_count).astype(int)
    replicated_style = {"color": style.get_primary_color(), "width": 0.5, "alpha": 0.3}
    lines = draw_distribution(ax, "ecdf", replicated[indices], {}, dist=replicated_style)
    lines[0].set_label("Replications")
    observed_style = {"color": style.get_text_color(), "label": "Observed"}
    lines += draw_distribution(ax, "ecdf", observed, {}, dist=observed_style)
    for line in lines:  # ArviZ omits the step at the minimum, so constant data would be invisible.
        x, y = np.asarray(line.get_data())
        line.set_data(np.r_[x[0], x], np.r_[0, y])


def _draw_datatree_variable(ax: Axes, name: str, tree: DataTree) -> None:
    """Draw a calibration curve, ECDFs or row intervals, according to the data."""
    observed, replicated = _align_replications(name, tree)
    is_finite = np.isfinite(observed)
    if not is_finite.any():
        raise InputError(f"observed_data/{name} has no finite value.")
    observed = observed[is_finite].astype(float)
    step = max(len(replicated) // _REPLICATION_COUNT, 1)
    replicated = replicated[::step, is_finite].astype(float)
    replicated = replicated[np.isfinite(replicated).all(axis=1)]
    if not replicated.size:
        raise InputError(f"No replication of {name} is finite. See diagnose(fit) for the cause.")
    label = layout.format_user_text(name)
    is_binary = np.isin(observed, (0, 1)).all() and np.isin(replicated, (0, 1)).all()
    if is_binary and len(observed) > _MAX_BINARY_BAR_COUNT:
        _draw_calibration(ax, observed, replicated)
        ax.set_title("A model that fits keeps to the diagonal", fontsize="medium")
        layout.format_axes(ax, f"Predicted chance that {label} is 1", "Observed share")
    elif len(observed) > _MAX_BAR_COUNT:
        _draw_ecdfs(ax, observed, replicated)
        ax.set_title("The data among their replications", fontsize="medium")
        layout.format_axes(ax, label, "Share of rows up to that value", from_zero=True)
    else:
        _draw_row_intervals(ax, np.flatnonzero(is_finite) + 1, observed, replicated)
        layout.format_axes(ax, "Row", label)


def _plot_built_in(fit: Fit, model: BuiltInModel, variable: str | None, ax: Axes | None) -> Figure:
    if model.design:
        raise ParameterError(
            "x",
            "has strata or clusters, so its model does not describe single rows. To check the "
            "rows, fit them without those options.",
        )
    rows = model.observations.drop_empty_rows()
    if variable:
        validate_choice("variable", variable, [rows.likelihood.values_name])
    if not len(rows):
        raise ParameterError(
            "x", "has no data to replicate. predict(x) gives the prior predictive."
        )
    caption = ""
    if model.is_discounted:
        caption = "The fit allows for more spread than these replications, which have one rate."
    with layout.create_figure(ax, layout.PANEL_SIZE, caption) as (figure, add_axes):
        _draw_observations(add_axes(), fit, rows)
    return figure


def _plot_datatree(x: FitLike, variable: str | None, ax: Axes | None) -> Figure:
    from xarray import DataTree

    if isinstance(x, DataTree):
        tree = x
    elif isinstance(x, Fit) and not isinstance(x, McmcFit):
        tree = DataTree()
    else:
        tree = as_mcmc_fit(x).datatree
    variables = {name: set(map(str, group.data_vars)) for name, group in tree.children.items()}
    observed_names = variables.get("observed_data", set())
    names = sorted(observed_names.intersection(variables.get("posterior_predictive", ())))
    if not names:
        raise ParameterError(
            "x",
            "has no data with replications. Pass a fit of a built-in model, have the Stan program "
            "generate y_rep in the shape of its data y, or pass a DataTree with the groups "
            "observed_data and posterior_predictive.",
        )
    variable = validate_choice("variable", names[0] if variable is None else variable, names)
    names.remove(variable)
    caption = f"Not shown: {format_list(names, 4)}" if names else ""
    return layout.draw_panels({variable: tree}, caption, ax, _draw_datatree_variable)


def predictive(x: FitLike, variable: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Plot the observed data against replications from the posterior predictive distribution.

    Each row is drawn against the central 95% of its replications. For a built-in model, binary
    rows or over 400 rows are first summed in batches. For other models, over 30 binary rows are
    drawn as a calibration curve, and over 400 rows as empirical CDFs.

    Parameters
    ----------
    x : Fit, DataTree or CmdStanMCMC
        Any fit of a built-in model; an MCMC fit of a program that generates `y_rep` for its data
        `y`; or a DataTree with the groups `observed_data` and `posterior_predictive`.
    variable : str, optional
        The name of the data, if several have replications. The default is the first in sorted
        order.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Raises
    ------
    InputError
        If `x` has no data with replications, or their shapes do not match.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([9, 11, 10], 20))
    >>> figure = gs.plots.predictive(fit)
    >>> figure.axes[0].get_title()
    '0 of 3 outside; expect about 5%'
    """
    if isinstance(x, Fit) and isinstance(x.model, BuiltInModel):
        return _plot_built_in(x, x.model, variable, ax)
    return _plot_datatree(x, variable, ax)
