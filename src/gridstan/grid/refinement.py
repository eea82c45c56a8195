"""Bisect and add panels until a grid's error estimate is within tolerance.

This is globally adaptive quadrature by bisection, as in QUADPACK (Piessens et al., 1983). A panel's
error is estimated from the last terms of its series (Gonnet, "A review of error estimation in
adaptive quadrature", 2012). An iteration bisects all inaccurate panels, to save density calls.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridstan.distributions.piecewise_polynomial import compute_lobatto_rule
from gridstan.grid.layout import MAX_NODE_COUNT, Layout, create_initial_grid
from gridstan.grid.optimization import Mode
from gridstan.grid.quadrature import PanelGrid
from gridstan.models.log_density import UnconstrainedLogDensity
from gridstan.typing import Array

# Locating a discontinuity takes about 50 bisections, and a divergent tail about 30 extensions.
_MAX_ITERATIONS = 200

# Tolerances are in sds. Accuracy is cheap for one parameter, so its tolerance starts at the
# minimum. Above the threshold it grows as a power of the edge count, up to the maximum.
_MIN_UNIVARIATE_TOLERANCE = 1e-10
_MAX_UNIVARIATE_TOLERANCE = 1e-6
_EDGE_COUNT_THRESHOLD = 32
_TOLERANCE_EXPONENT = 4
_MULTIVARIATE_TOLERANCE = 5e-6  # Well below MAX_GRID_ERROR.
_TAIL_TOLERANCE_FRACTION = 0.1  # For the truncation error at each end of an axis.

_MIN_BISECTION_ERROR_RATIO = 1e-3  # To the largest panel error. Smaller errors are deferred.
_MIN_PANEL_ULPS = 64  # The nodes of a narrower panel would round to the same floats.
_EXTENSION_FACTOR = 2  # The width of a new end panel, over its distance from the center.
_ERROR_TO_CHANGE_RATIO = 3  # An upper bound if an iteration removes at least 1/4 of the error.
_MIN_DISTANCE_RATIO = 1e-100  # To the largest distance. Keeps sd > 0 if one node has all the mass.


class RefinedGrid(NamedTuple):
    """A grid after refinement, and its error estimate."""

    grid: PanelGrid
    layout: Layout
    error: float  # In sds.
    max_error_location: float  # On the first axis.


class _AxisPlan(NamedTuple):
    """The error estimates of one axis, and its edges for the next iteration."""

    edges: Array
    panel_errors: Array
    truncation_error: float  # From the integral beyond the current ends.


def _compute_tolerance(grid: PanelGrid) -> float:
    if grid.target.ndim > 1:
        return _MULTIVARIATE_TOLERANCE
    growth = max(1, len(grid.edges[0]) / _EDGE_COUNT_THRESHOLD) ** _TOLERANCE_EXPONENT
    return min(_MIN_UNIVARIATE_TOLERANCE * growth, _MAX_UNIVARIATE_TOLERANCE)


def _compute_weighted_density(grid: PanelGrid, center: float) -> Array:
    """Weight the density by the influence of a local error on the total, the mean and the sd.

    With d the first parameter's distance from its mean, the result is

        p * (1 + hypot(1, d / E[d]) + d^2 / E[d^2]) / 3,

    which integrates to about 1. A plain d / E[d] has a kink that would cancel a Laplace density's.
    """
    density = grid.compute_relative_density()
    mass = grid.integrate_other_axes(0, density) * grid.compute_weights(0)
    total = mass.sum()
    mass /= total
    _, offsets = grid.support.compute_offsets(grid.compute_nodes()[0], center)
    distance = abs(offsets - mass @ offsets)
    distance += _MIN_DISTANCE_RATIO * distance.max()
    influence = 1 + np.hypot(1, distance / (mass @ distance)) + distance**2 / (mass @ distance**2)
    weight = influence / (3 * total)
    return np.asarray(density * weight.reshape(-1, *[1] * (density.ndim - 1)))


def _estimate_panel_errors(grid: PanelGrid, density: Array, axis: int) -> Array:
    """Use the last two coefficients of each panel's series, since symmetry can make one zero."""
    lines = np.moveaxis(density, axis, -1)
    panels = lines.reshape(*lines.shape[:-1], -1, grid.order)
    coefficients = panels @ compute_lobatto_rule(grid.order).to_series[-2:].T
    errors = grid.integrate_other_axes(axis, np.moveaxis(abs(coefficients).sum(axis=-1), -1, axis))
    return np.asarray(errors * np.diff(grid.edges[axis]) / grid.order)


def _select_bisection_points(edges: Array, errors: Array, tolerance: float) -> Array:
    """Return the midpoints of the panels whose error exceeds an equal part of `tolerance`."""
    if errors.sum() <= tolerance:
        return np.empty(0)
    midpoints = (edges[:-1] + edges[1:]) / 2
    is_inaccurate = errors > max(tolerance / len(errors), _MIN_BISECTION_ERROR_RATIO * errors.max())
    is_divisible = np.diff(edges) > _MIN_PANEL_ULPS * np.spacing(abs(midpoints))
    return np.asarray(midpoints[is_inaccurate & is_divisible])


def _plan_axis(grid: PanelGrid, layout: Layout, density: Array, axis: int) -> _AxisPlan:
    """Choose the panels of `axis` to bisect and the ends to extend."""
    edges = grid.edges[axis]
    tolerance = max(_compute_tolerance(grid), layout.rounding_error)
    panel_errors = _estimate_panel_errors(grid, density, axis)
    midpoints = _select_bisection_points(edges, panel_errors, tolerance)

    # The integral beyond an end is estimated as its density times its distance from the center.
    ends = edges[[0, -1]]
    offsets = ends - layout.center[axis]
    tail_errors = grid.integrate_other_axes(axis, density.take([0, -1], axis)) * abs(offsets)
    new_ends = np.clip(ends + _EXTENSION_FACTOR * offsets, *layout.limits[axis])
    should_extend = (tail_errors > _TAIL_TOLERANCE_FRACTION * tolerance) & (new_ends != ends)
    if axis == 0 or not layout.is_sheared:
        # `find_heavy_tail` separately checks the integral beyond a parameter's limits.
        tail_errors = tail_errors[should_extend]

    new_edges = np.unique(np.concatenate([edges, midpoints, new_ends[should_extend]]))
    return _AxisPlan(new_edges, panel_errors, tail_errors.sum())


def build_refined_grid(
    target: UnconstrainedLogDensity,
    modes: Sequence[Mode],
    parameter_index: int,
    allow_shear: bool = True,
) -> RefinedGrid:
    """Create and refine a grid whose first axis is the parameter at `parameter_index`."""
    grid, layout = create_initial_grid(target, modes, parameter_index, allow_shear)
    previous_marginal = None
    for _ in range(_MAX_ITERATIONS):
        density = _compute_weighted_density(grid, layout.center[0])
        plans = [_plan_axis(grid, layout, density, axis) for axis in range(target.ndim)]
        del density  # It is as large as the grid, so free it before the grid grows.
        error = max(plan.panel_errors.sum() for plan in plans)
        max_error_location = grid.edges[0][plans[0].panel_errors.argmax()]
        next_size = math.prod((len(plan.edges) - 1) * grid.order for plan in plans)
        if next_size == grid.size:
            break
        if next_size > MAX_NODE_COUNT[target.ndim]:
            if previous_marginal is not None:
                # Integrals converge much faster than the interpolants, so the change in the last
                # iteration can be a tighter bound.
                change = grid.compute_marginal().measure_distance(previous_marginal)
                error = min(error, _ERROR_TO_CHANGE_RATIO * change)
            break
        if target.ndim > 1:
            previous_marginal = grid.compute_marginal()
        for axis, plan in enumerate(plans):
            grid.set_edges(axis, plan.edges)
    error += sum(plan.truncation_error for plan in plans)
    return RefinedGrid(grid, layout, max(error, layout.rounding_error), max_error_location)
