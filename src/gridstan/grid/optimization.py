"""Find a local mode of a log density on the unconstrained scale, without gradients.

An iteration is a line search along every axis and along the Newton direction (Nocedal and Wright,
Numerical Optimization, chapter 3). A line is evaluated in one batch, at step sizes that double,
because the overhead of a call far exceeds the cost of a point. The method tolerates
discontinuities in the density and in its derivative.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridstan.models.log_density import UnconstrainedLogDensity
from gridstan.typing import Array

# The steps of a line search. An initial scale may be wrong by a factor of 1000 either way.
_STEP_SIZES = 2.0 ** np.arange(-10, 13)
_STEPS = np.r_[-_STEP_SIZES[::-1], 0, _STEP_SIZES]
_ZERO_STEP_INDEX = len(_STEP_SIZES)

_MAX_ITERATIONS = 80  # Enough to cross the range of floats, at a factor of 2^12 per iteration.
_CONVERGENCE_ATOL = 0.01  # With a smaller gain in log density, the mode is within about 0.1 sd.
_LOG_DENSITY_RTOL = 1e-14  # A smaller decrease is rounding error.
_MIN_SECOND_DIFFERENCE = 0.7  # That of a normal log density at a step of 0.84 sd.
# Each side must change by this fraction of it, so that a one-sided jump does not set the width.
_MIN_SIDE_FRACTION = 1 / 8
_MIN_CURVATURE_RATIO = 1e-8  # To the largest curvature. Keeps a flat direction's axis finite.
# A point belongs to a mode if it is within this many widths, and is not higher by more than the
# optimizer's tolerance can explain.
_SAME_MODE_MAX_WIDTHS = 0.5
_SAME_MODE_MAX_GAIN = 2 * _CONVERGENCE_ATOL


class Mode(NamedTuple):
    """A local maximum of a log density, and its scale."""

    location: Array
    log_density: float
    axes: Array  # Each column is a step of about one sd.

    @property
    def log_mass(self) -> float:
        """The Laplace approximation to the log mass, up to a constant."""
        return float(self.log_density + np.linalg.slogdet(self.axes).logabsdet)

    @property
    def widths(self) -> Array:
        """The approximate marginal sd of each parameter."""
        return np.asarray(np.linalg.norm(self.axes, axis=1))

    def contains(self, location: Array, log_density: float) -> bool:
        """Return True if a point belongs to this mode, and not to a narrower mode within it."""
        distance = np.linalg.norm(np.linalg.lstsq(self.axes, location - self.location)[0])
        is_near = distance < _SAME_MODE_MAX_WIDTHS
        return bool(is_near and log_density < self.log_density + _SAME_MODE_MAX_GAIN)

    def is_duplicate(self, other: Mode) -> bool:
        """Return True if each of the two modes contains the other."""
        contains_other = self.contains(other.location, other.log_density)
        return contains_other and other.contains(self.location, self.log_density)


class _Candidate(NamedTuple):
    """The result of a line search."""

    location: Array
    log_density: float


def evaluate_objective(target: UnconstrainedLogDensity, u: Array) -> Array:
    """Evaluate `target` at `u`, replacing NaN with -inf so that a search avoids it."""
    return np.asarray(np.fmax(target(u), -np.inf))


def _search_lines(
    target: UnconstrainedLogDensity, location: Array, directions: Array
) -> tuple[_Candidate, Array]:
    """Search along each column of `directions`.

    Return the best local maximum, and the log densities at `_STEPS` with one row per line.
    """
    points = location[:, None, None] + directions[:, :, None] * _STEPS
    lines = evaluate_objective(target, points)
    maxima = enumerate(map(_find_nearest_maximum, lines))
    row, step = max(maxima, key=lambda index: lines[index])
    return _Candidate(points[:, row, step], lines[row, step]), lines


def _find_nearest_maximum(line: Array) -> int:
    """Return the index of the first local maximum; the global one could be another mode's."""
    tolerance = _LOG_DENSITY_RTOL * abs(line[_ZERO_STEP_INDEX])
    maxima = []
    for sign in (-1, 1):
        side = line[_ZERO_STEP_INDEX::sign]
        decreases = np.flatnonzero(side[1:] < side[:-1] - tolerance)
        if len(decreases):
            side = side[: decreases[0] + 1]
        maxima.append(_ZERO_STEP_INDEX + sign * int(side.argmax()))
    return max(maxima, key=lambda index: line[index])


def _measure_width(line: Array) -> float:
    """Return the smallest step size with a significant second difference and two-sided change."""
    center = line[_ZERO_STEP_INDEX]
    left = line[_ZERO_STEP_INDEX - 1 :: -1] - center
    right = line[_ZERO_STEP_INDEX + 1 :] - center
    threshold = max(_MIN_SECOND_DIFFERENCE, 100 * _LOG_DENSITY_RTOL * abs(center))
    is_curved = abs(left + right) > threshold
    is_curved &= np.minimum(abs(left), abs(right)) > _MIN_SIDE_FRACTION * threshold
    return float(_STEP_SIZES[is_curved].min(initial=_STEP_SIZES[-1]))


def _compute_newton_step(
    target: UnconstrainedLogDensity, location: Array, axes: Array
) -> tuple[Array, Array] | None:
    """Return the Newton step and the whitened axes, or None if a nearby density is zero.

    With steps of h along axes i and j, central differences give

        H[i, j] = (f(+i +j) - f(+i -j) + f(-i -j) - f(-i +j)) / (4 h^2)
        g[i] = (f(+i +i) - f(-i -i)) / (4 h)

    The step is |H|^-1 g, which is an ascent direction even at a saddle point.
    """
    h = 0.25  # In widths.
    steps = h * np.eye(len(location))
    pairs = np.array([steps[:, :, None] + sign * steps[:, None, :] for sign in (1, -1)])
    offsets = np.tensordot(axes, np.concatenate([pairs, -pairs]), (1, 1))
    stencil = evaluate_objective(target, location[:, None, None, None] + offsets)
    if not np.isfinite(stencil).all():
        return None
    plus_plus, plus_minus, minus_minus, minus_plus = stencil
    hessian = ((plus_plus - plus_minus) + (minus_minus - minus_plus)) / (4 * h**2)
    gradient = np.diag(plus_plus - minus_minus) / (4 * h)
    curvatures, rotation = np.linalg.eigh(hessian)
    min_curvature = _MIN_CURVATURE_RATIO * max(abs(curvatures).max(), _MIN_CURVATURE_RATIO)
    whitening = rotation / np.sqrt(np.maximum(abs(curvatures), min_curvature))
    return axes @ whitening @ whitening.T @ gradient, axes @ whitening


def _rescale_axes(target: UnconstrainedLogDensity, location: Array, axes: Array) -> Array:
    """Scale `axes` by measured widths, since curvature misleads where `target` is not smooth."""
    _, lines = _search_lines(target, location, axes)
    widths = np.array(
        [_measure_width(line) if line[_ZERO_STEP_INDEX] > -np.inf else 1 for line in lines]
    )
    # Step sizes double, so within a factor of 2 the curvature is the more precise estimate.
    return np.asarray(axes * np.where((widths >= 0.5) & (widths <= 2), 1, widths))


def find_local_mode(
    target: UnconstrainedLogDensity,
    location: Array,
    initial_widths: Array,
    known_modes: Sequence[Mode] = (),
) -> Mode | None:
    """Maximize `target` from `location`; None if that fails or reaches one of `known_modes`."""
    axes = np.diag(initial_widths)
    log_density = -np.inf
    converged_count = 0  # Consecutive iterations.
    for _ in range(_MAX_ITERATIONS):
        candidate, lines = _search_lines(target, location, axes)
        previous_log_density = lines[0, _ZERO_STEP_INDEX]
        if previous_log_density == -np.inf:  # Stan rejected this batch.
            break
        # Test the candidate, not `location`: the tail of a narrow mode can lie within a known one.
        if any(mode.contains(*candidate) for mode in known_modes):
            return None

        widths = np.array([_measure_width(line) for line in lines])
        axes = measured_axes = axes * widths
        if newton := _compute_newton_step(target, location, axes):
            step, axes = newton
            newton_candidate, _ = _search_lines(target, location, step[:, None])
            if newton_candidate.log_density > candidate.log_density:
                candidate = newton_candidate
        location, log_density = candidate

        are_widths_in_range = _STEP_SIZES[0] < widths.min() and widths.max() < _STEP_SIZES[-1]
        if are_widths_in_range and log_density - previous_log_density < _CONVERGENCE_ATOL:
            converged_count += 1
        else:
            converged_count = 0
        if converged_count >= target.ndim:
            axes = measured_axes if target.ndim == 1 else _rescale_axes(target, location, axes)
            break
    if log_density == -np.inf:
        return None
    return Mode(location, log_density, axes)
