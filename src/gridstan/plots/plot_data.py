"""Compute the coordinates to plot for one marginal: a density curve, point masses or bin edges."""

from typing import NamedTuple

import numpy as np

from gridstan.distributions.empirical import (
    EmpiricalMarginal,
    compute_trimmed_draw_range,
    compute_trimmed_range,
    is_constant,
)
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.point_mass import compute_cell_edges
from gridstan.typing import Array

_TAIL_MASS = 2e-4  # Further out, a density is indistinguishable from the axis.
_BOUND_SNAP_FRACTION = 0.1  # A curve extends to a bound within this fraction of its range.
_UNIFORM_POINT_COUNT = 400
_PEAK_LEVELS = np.linspace(0.02, 0.98, 49)  # Quantiles resolve a peak that uniform points miss.
_PIXEL_FRACTION = 1e-3  # The approximate width of a pixel, relative to the range.
_MAX_POLE_RATIO = 1.5  # The density at an endpoint is clipped to this times the interior maximum.
_MAX_INTEGER_RANGE = 100  # Over a wider range, an integer has too few draws for a probability.
_MIN_BIN_COUNT = 8
_MAX_BIN_COUNT = 40


class Line(NamedTuple):
    """Increasing values, and the density or the probability at each."""

    x: Array
    y: Array


def is_integer_valued(values: Array) -> bool:
    """Return whether all `values` are integers."""
    return bool((values == np.round(values)).all())


def is_fixed_grid(marginal: Marginal) -> bool:
    """Return whether `marginal` approximates a continuous parameter by point masses."""
    return marginal.point_masses is not None and not marginal.is_discrete


def is_discrete_parameter(marginal: Marginal) -> bool:
    """Return whether `marginal` has a finite discrete support. A predicted count is excluded."""
    return marginal.point_masses is not None and marginal.is_discrete


def compute_plot_range(marginal: Marginal) -> tuple[float, float]:
    """Return the range in which the density of `marginal` is visible."""
    return compute_trimmed_range(marginal.ppf, _TAIL_MASS)


def compute_point_masses(marginal: Marginal) -> Line | None:
    """Return the values and probabilities of `marginal`, or None if it is continuous.

    A predicted count with very many values is evaluated at an evenly spaced subset.
    """
    if marginal.point_masses is not None:
        return Line(*marginal.point_masses)
    if marginal.is_discrete:
        counts = np.linspace(*compute_plot_range(marginal), _UNIFORM_POINT_COUNT)
        counts = np.unique(np.round(counts))
        return Line(counts, np.asarray(marginal.pdf(counts)))
    draws = marginal.draws
    if draws is None or not np.isfinite(draws).any():
        return None
    finite = draws[np.isfinite(draws)]
    if is_constant(finite):
        return Line(finite[:1], np.array([finite.size / draws.size]))
    low, high = compute_trimmed_draw_range(finite)
    if not is_integer_valued(finite) or high - low > _MAX_INTEGER_RANGE:
        return None
    values, frequencies = np.unique(finite[(low <= finite) & (finite <= high)], return_counts=True)
    return Line(values, frequencies / draws.size)


def compute_density_curve(marginal: Marginal) -> Line:
    """Return the density of `marginal`, at points that resolve narrow peaks."""
    if isinstance(marginal, EmpiricalMarginal):
        return Line(*marginal.compute_kde())
    if masses := compute_point_masses(marginal):
        return Line(masses.x, np.asarray(marginal.pdf(masses.x)))
    low, high = compute_plot_range(marginal)
    lower_bound, upper_bound = marginal.compute_quantiles(0.0, 1.0)
    snap_distance = _BOUND_SNAP_FRACTION * (high - low)
    if low - lower_bound < snap_distance:
        low = lower_bound
    if upper_bound - high < snap_distance:
        high = upper_bound
    interior = np.union1d(np.linspace(low, high, _UNIFORM_POINT_COUNT), marginal.ppf(_PEAK_LEVELS))
    edge_distance = np.minimum(interior - low, high - interior)
    interior = interior[edge_distance > _PIXEL_FRACTION * (high - low)]
    x = np.unique(np.r_[low, interior, high])
    density = np.asarray(marginal.pdf(x))
    if len(interior):  # The density may be infinite on a bound.
        density = np.minimum(density, _MAX_POLE_RATIO * density[1:-1].max())
    return Line(x, density)


def compute_bin_edges(marginal: Marginal, draws: Array) -> Array:
    """Return histogram edges for the finite `draws` of `marginal`.

    To avoid aliasing, all bins contain the same number of grid points or integers.
    """
    low, high = compute_trimmed_draw_range(draws)
    if masses := marginal.point_masses:
        first, last = np.searchsorted(masses.points, [low, high]).tolist()
        step = max((last - first) // _MAX_BIN_COUNT, 1)
        indices = np.arange(first, last + step + 1, step)
        return np.unique(compute_cell_edges(masses.points).take(indices, mode="clip"))
    if is_integer_valued(draws) and np.spacing(max(abs(low), abs(high))) <= 0.5:
        low = np.floor(low)
        width = (high - low) // _MAX_BIN_COUNT + 1
        return np.asarray(low - 0.5 + width * np.arange((high - low) // width + 2))
    bin_count = int(np.clip(np.sqrt(len(draws)), _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    return np.unique(np.linspace(low, high, bin_count + 1))
