"""Find a posterior's modes: scan lattices, and optimize from each of their local maxima.

The points of a lattice are sinh(t) for evenly spaced t. The spacing is uniform near the center and
geometric far from it, so one lattice covers many scales. All points are unconstrained.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gridstan.grid.optimization import Mode, evaluate_objective, find_local_mode
from gridstan.models.log_density import UnconstrainedLogDensity
from gridstan.typing import Array

# Points per axis. The keys of this module's dicts are numbers of parameters.
_UNIMODAL_AXIS_SIZE = 20  # Any starting point converges to the only mode.
_MULTIMODAL_AXIS_SIZE = {1: 4000, 2: 160, 3: 36}
_FALLBACK_AXIS_SIZE = {1: 400_000, 2: 700, 3: 80}  # If the density is zero on the first lattice.
_MAX_STARTS_PER_SCAN = {1: 64, 2: 24, 3: 24}

# The extent of the lattices.
_UNBOUNDED_EXTENT = 1e6  # The optimizer can continue beyond this.
_BOUNDED_EXTENT = 30  # On the log scale: 1e-13 from the bound, near the resolution of floats.
_EXTENT_IN_WIDTHS = {1: 1e4, 2: 300, 3: 300}  # From the mode with the most mass.

# The search for spikes, which are modes much narrower than the mode that they lie in.
_SPIKE_POINTS = 2**17  # The spacing is 1e-4 sd, and a spike is detectable from 5 of its sds.
_SPIKE_UNIFORM_WIDTHS = 2  # The spacing is almost uniform within this distance of a mode.
_SPIKE_EXTENT_IN_WIDTHS = 20  # Covers a long tail.
_SPIKE_MAX_MODES = 4  # The points are divided among this many of the modes with the most mass.
# A spike far from every mode is detectable from farther away, so it needs fewer points.
_GLOBAL_SPIKE_POINT_FRACTION = 1 / 4

_MAX_LOG_MASS_DEFICIT = 50  # Large, because a distant mode contributes heavily to the sd.

# One array per axis, with two rows: the points, and the spacing at each point.
type _Lattice = list[Array]


class ModeSearchResult(NamedTuple):
    """The result of `find_modes`."""

    modes: list[Mode]  # Those with non-negligible mass, in decreasing order of mass.
    is_complete: bool = True  # False if there is evidence of further modes.


def _create_lattice(axes: Iterable[Array]) -> _Lattice:
    return [np.array([axis, np.gradient(axis)]) for axis in axes]


def _create_sinh_points(extent: float, count: int) -> Array:
    """Return about `count` points in [-`extent`, `extent`], including 0."""
    limit = np.arcsinh(extent)
    odd_count = count // 2 * 2 + 1
    return np.sinh(np.linspace(-limit, limit, odd_count))


def _create_global_lattice(target: UnconstrainedLogDensity, axis_size: int) -> _Lattice:
    """Center a lattice on 0. Half of an axis's points interpolate its `search_points`, if any."""
    axes = []
    for name, support, limits in zip(target.names, target.supports, target.limits, strict=True):
        extent = _BOUNDED_EXTENT if support.bound_count else _UNBOUNDED_EXTENT
        knots = support.unconstrain(target.density.search_points.get(name, ()))
        knots = knots[np.isfinite(knots)]
        if len(knots):
            ranks = np.linspace(0, len(knots) - 1, axis_size // 2)
            interpolated = np.interp(ranks, np.arange(len(knots)), knots)
            points = np.r_[_create_sinh_points(extent, axis_size // 2), interpolated]
        else:
            points = _create_sinh_points(extent, axis_size)
        axes.append(np.unique(np.clip(points, *limits)))
    return _create_lattice(axes)


def _create_local_lattice(mode: Mode, steps: Array) -> _Lattice:
    """Put points at `steps` widths from `mode`, a scale that a vague prior does not reveal."""
    return _create_lattice(mode.location[:, None] + mode.widths[:, None] * steps)


def _generate_spike_lattices(modes: Sequence[Mode]) -> Iterator[_Lattice]:
    """Yield a fine line through each mode along each axis, with about `_SPIKE_POINTS` in total."""
    for mode in modes:
        axis_size = _SPIKE_POINTS // len(modes) // len(mode.location)
        steps = _create_sinh_points(_SPIKE_EXTENT_IN_WIDTHS / _SPIKE_UNIFORM_WIDTHS, axis_size)
        single_point = np.column_stack([mode.location, mode.widths])[..., None]
        # A spike in a single parameter is a ridge, which one of these lines must cross.
        for axis, line in enumerate(_create_local_lattice(mode, _SPIKE_UNIFORM_WIDTHS * steps)):
            yield [*single_point[:axis], line, *single_point[axis + 1 :]]


def _find_lattice_maxima(target: UnconstrainedLogDensity, lattice: _Lattice) -> Array:
    """Return the location and lattice spacing of each local maximum, highest first."""
    mesh = np.meshgrid(*(points for points, _ in lattice), indexing="ij")
    log_density = evaluate_objective(target, np.array(mesh))
    padded = np.pad(log_density, 1, constant_values=-np.inf)
    is_maximum = log_density > -np.inf
    zero_shift = (1,) * target.ndim
    for shift in itertools.product(range(3), repeat=target.ndim):
        window = zip(shift, log_density.shape, strict=True)
        neighbor = padded[tuple(slice(start, start + size) for start, size in window)]
        # The inequality is strict on one side only, so that a plateau counts once.
        is_maximum &= log_density > neighbor if shift < zero_shift else log_density >= neighbor
    indices = np.argwhere(is_maximum)[np.argsort(-log_density[is_maximum])].T
    return np.transpose([axis[:, index] for axis, index in zip(lattice, indices, strict=True)])


def _drop_negligible_modes(modes: Sequence[Mode]) -> list[Mode]:
    """Filter `modes`, which must be in decreasing order of mass."""
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - _MAX_LOG_MASS_DEFICIT]


def find_modes(target: UnconstrainedLogDensity) -> ModeSearchResult:
    """Find the modes of `target`, searching as thoroughly as the hints in its spec require."""
    density = target.density
    if density.initial_estimate:
        location, axes = (np.reshape(value, (1, 1)) for value in density.initial_estimate())
        return ModeSearchResult([Mode(location[0], float(target(location)[0]), axes)])

    ndim = target.ndim
    max_starts = ndim**2
    axis_size = _UNIMODAL_AXIS_SIZE
    if density.may_be_multimodal:
        max_starts = _MAX_STARTS_PER_SCAN[ndim]
        axis_size = _MULTIMODAL_AXIS_SIZE[ndim]
        if density.may_have_spikes:
            spike_axis_size = int((_GLOBAL_SPIKE_POINT_FRACTION * _SPIKE_POINTS) ** (1 / ndim))
            axis_size = max(axis_size, spike_axis_size)
    modes: list[Mode] = []
    maxima_counts = []

    def scan_lattice(lattice: _Lattice) -> None:
        maxima = _find_lattice_maxima(target, lattice)
        maxima_counts.append(len(maxima))
        for start, spacing in maxima[:max_starts]:
            mode = find_local_mode(target, start, spacing, modes)
            if mode and not any(map(mode.is_duplicate, modes)):
                modes.append(mode)
        modes.sort(key=lambda mode: -mode.log_mass)

    scan_lattice(_create_global_lattice(target, axis_size))
    if not maxima_counts[0]:
        scan_lattice(_create_global_lattice(target, _FALLBACK_AXIS_SIZE[ndim]))
    if not density.may_be_multimodal or not modes:
        return ModeSearchResult(_drop_negligible_modes(modes))

    steps = _create_sinh_points(_EXTENT_IN_WIDTHS[ndim], _MULTIMODAL_AXIS_SIZE[ndim])
    scan_lattice(_create_local_lattice(modes[0], steps))
    if density.may_have_spikes:
        for lattice in _generate_spike_lattices(_drop_negligible_modes(modes)[:_SPIKE_MAX_MODES]):
            scan_lattice(lattice)

    # If most starts converged to the same few modes, the maxima that were skipped are only noise.
    modes = _drop_negligible_modes(modes)
    is_complete = max(maxima_counts) <= max_starts or len(modes) <= max_starts / 2
    return ModeSearchResult(modes, is_complete)
