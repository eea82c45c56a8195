"""Choose the coordinates and the initial panels of a grid from the posterior's modes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridstan.grid.optimization import Mode
from gridstan.grid.quadrature import PANEL_ORDER, PanelGrid
from gridstan.models.log_density import UnconstrainedLogDensity
from gridstan.typing import Array

# By number of parameters. The largest grid takes seconds and several hundred megabytes.
MAX_NODE_COUNT = {1: 200_000, 2: 3_000_000, 3: 8_000_000}
_INITIAL_NODE_FRACTION = 1 / 2  # Of that limit. The remainder is for refinement.

# Initial edges, in widths from a mode. They are about sufficient for a normal density.
_UNIVARIATE_EDGES = np.array([-12, -8, -4, -2, 0, 2, 4, 8, 12])
_MULTIVARIATE_EDGES = np.array([-6, -2.5, 0, 2.5, 6])
_MAX_EXTENT_IN_WIDTHS = 1e15  # A tail that is not negligible at this distance is divergent.

_MIN_WIDTH_ULPS = 4  # Keeps a mode's edges distinct as floats.
# An axis is sheared if the preceding axes leave less than this fraction of its variance.
_SHEAR_MAX_RESIDUAL_VARIANCE = 0.6


class Layout(NamedTuple):
    """The properties of a grid that refinement does not change."""

    center: Array  # The coordinates of the mode with the most mass.
    limits: Array  # The range to which each axis may be extended.
    rounding_error: float  # Of the nodes and log densities, in sds. A lower bound on the error.
    is_sheared: bool
    is_thinned: bool  # True if there were too many modes for each to get separate panels.


def _compute_shear(mode: Mode, parameter_order: list[int]) -> Array | None:
    """Return the Cholesky factor of the covariance at `mode`, scaled to a unit diagonal.

    Weakly correlated parameters get rows of the identity matrix. Return None if all would.
    """
    factor = np.linalg.qr(mode.axes[parameter_order].T, mode="r").T
    diagonal = np.diag(factor)
    is_correlated = diagonal**2 < _SHEAR_MAX_RESIDUAL_VARIANCE * (factor**2).sum(axis=1)
    if not is_correlated.any() or not diagonal.all():
        return None
    return np.where(is_correlated[:, None], factor / diagonal, np.eye(len(parameter_order)))


def _compute_initial_edges(
    centers: Array, widths: Array, limits: Array
) -> tuple[list[Array], bool]:
    """Return each axis's edges, and whether they were thinned. Arguments have one row per axis."""
    ndim = len(centers)
    steps = _UNIVARIATE_EDGES if ndim == 1 else _MULTIVARIATE_EDGES
    edges = [
        np.unique(np.clip(center[:, None] + width[:, None] * steps, *axis_limits))
        for center, width, axis_limits in zip(centers, widths, limits, strict=True)
    ]
    max_axis_size = (_INITIAL_NODE_FRACTION * MAX_NODE_COUNT[ndim]) ** (1 / ndim)
    max_edge_count = int(max_axis_size / PANEL_ORDER[ndim])
    if max(map(len, edges)) <= max_edge_count:
        return edges, False
    levels = np.linspace(0, 1, max_edge_count)
    return [np.unique(np.quantile(axis_edges, levels)) for axis_edges in edges], True


def create_initial_grid(
    target: UnconstrainedLogDensity, modes: Sequence[Mode], parameter_index: int, allow_shear: bool
) -> tuple[PanelGrid, Layout]:
    """Create a grid over `modes` whose first axis is the parameter at `parameter_index`."""
    ndim = target.ndim
    main_mode = modes[0]
    parameter_order = sorted(range(ndim), key=lambda index: index != parameter_index)
    factor = None
    if allow_shear and ndim > 1:
        factor = _compute_shear(main_mode, parameter_order)
    is_sheared = factor is not None
    if factor is None:
        factor = np.eye(ndim)
    shear = factor[np.argsort(parameter_order)]
    origin = main_mode.location - shear[:, 0] * main_mode.location[parameter_index]

    # The modes in grid coordinates, with one row per axis and one column per mode.
    inverse = np.linalg.inv(shear)
    centers = np.array([inverse @ (mode.location - origin) for mode in modes]).T
    widths = np.array([np.linalg.norm(inverse @ mode.axes, axis=1) for mode in modes]).T
    widths = np.maximum(widths, _MIN_WIDTH_ULPS * np.spacing(abs(centers)))

    limits = centers[:, :1] + _MAX_EXTENT_IN_WIDTHS * widths.max(axis=1)[:, None] * [-1, 1]
    # A sheared axis combines parameters, so no parameter's limits apply to it.
    for axis, parameter in enumerate(parameter_order[:1] if is_sheared else parameter_order):
        limits[axis] = np.clip(limits[axis], *(target.limits[parameter] - origin[parameter]))

    edges, is_thinned = _compute_initial_edges(centers, widths, limits)
    node_error = np.max(np.spacing(abs(main_mode.location[parameter_order])) / widths[:, 0])
    rounding_error = np.spacing(abs(main_mode.log_density)) + node_error
    layout = Layout(centers[:, 0], limits, rounding_error, is_sheared, is_thinned)
    return PanelGrid(target, origin, shear, edges), layout
