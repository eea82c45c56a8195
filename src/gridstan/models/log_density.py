"""The interface between a model and the grid: a log density, and its unconstrained form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gridstan.distributions.transforms import ConstrainedValue, Support
from gridstan.errors import InputError
from gridstan.parallel import split_into_slices
from gridstan.typing import Array

# A batch of points: each parameter's values, as one-dimensional arrays of equal length.
type Point = Mapping[str, ConstrainedValue]
type LogDensity = Callable[[Point], Array]

MAX_GRID_ERROR = 3e-5  # The limit on a grid's error estimate, which keeps true errors < 1e-4 sd.
_TRANSFORM_BATCH_SIZE = 2**18  # Bounds the memory of the constrained values.
_LIMIT_RTOL = 1e-9  # Rounding in a shear can move a point on a limit this far outside it.


def format_point(values: Mapping[str, Array]) -> str:
    """Format the first point in `values`, as in `a = 1, b = 2`."""
    return ", ".join(f"{name} = {column[0]:.6g}" for name, column in values.items())


def _create_default_nan_error(values: Mapping[str, Array]) -> InputError:
    return InputError(f"The log density is NaN at {format_point(values)}. Check the model.")


@dataclass(frozen=True, eq=False)
class LogDensitySpec:
    """An unnormalized log density of one to three parameters, on the constrained scale.

    Fits store their spec and must pickle, so no callable field may be a lambda.
    """

    supports: Mapping[str, Support]
    log_density: LogDensity

    # The two terms of `log_density`, if available separately. The full log likelihood is
    # `log_likelihood(point) + log_constant()`. A user's function is not stored here, because it
    # is called only while the grid is built.
    log_prior: LogDensity | None = None
    log_likelihood: LogDensity | None = None
    log_constant: Callable[[], float] = float

    # For a discrete prior, each parameter's support points. No mode search is then needed.
    discrete_values: Mapping[str, Array] | None = None

    # Hints for the mode search.

    # For any of the parameters, increasing values between which the search is denser.
    search_points: Mapping[str, Array] = field(default_factory=dict)
    # Returns the approximate unconstrained location and sd of the only mode. Replaces the search.
    initial_estimate: Callable[[], tuple[Array, Array]] | None = None
    # True if a single local optimization could miss a mode.
    may_be_multimodal: bool = False
    # True if the likelihood is arbitrary, so that some modes could also be very narrow.
    may_have_spikes: bool = False

    # Hints for evaluation.

    # The maximum number of points in one call.
    batch_size: int = 2**16
    # True if the functions read the logs of a `ConstrainedValue`, which are exact near a bound.
    uses_exact_logs: bool = False
    # Returns the same density up to a constant, with the least rounding error near a point.
    recenter: Callable[[Point], LogDensitySpec] | None = None

    # Diagnostics.

    # The limit on the grid's error estimate, in sds.
    tolerance: float = MAX_GRID_ERROR
    # Maps typical parameter values to the regions outside `supports` where the density is defined.
    # A region is a parameter's name, and a spec in which the region is that parameter's support.
    find_outside_regions: (
        Callable[[Mapping[str, float]], Sequence[tuple[str, LogDensitySpec]]] | None
    ) = None
    # Creates the error for points that are adjacent to posterior mass and have a NaN density.
    create_nan_error: Callable[[Mapping[str, Array]], InputError] = _create_default_nan_error
    # Checks the model before a grid is built, and returns a message for each problem.
    run_checks: Callable[[], list[str]] = list


class GridCells(NamedTuple):
    """A grid's points on the constrained scale, as one-dimensional arrays."""

    values: dict[str, Array]
    log_density: Array  # Unnormalized.
    mass: Array
    density: Array


def _evaluate_in_batches(
    function: LogDensity, batch_size: int, point: Point, is_inside: Array
) -> Array:
    """Evaluate `function` where `is_inside`, and return -inf elsewhere."""
    result = np.full(is_inside.shape, -np.inf)
    inside_indices = np.flatnonzero(is_inside)
    for batch in split_into_slices(len(inside_indices), batch_size):
        indices = inside_indices[batch]
        batch_point = {
            name: ConstrainedValue(*(array[indices] for array in constrained))
            for name, constrained in point.items()
        }
        with np.errstate(all="ignore"):
            result[indices] = function(batch_point)
    return result


def evaluate_at_values(
    function: LogDensity, density: LogDensitySpec, values: Mapping[str, Array]
) -> Array:
    """Evaluate one of the functions of `density` at constrained `values`; -inf off the support."""
    supports = density.supports.items()
    point = {name: support.wrap_value(values[name]) for name, support in supports}
    is_inside = [
        (support.lower <= values[name]) & (values[name] <= support.upper)
        for name, support in supports
    ]
    return _evaluate_in_batches(function, density.batch_size, point, np.all(is_inside, axis=0))


class UnconstrainedLogDensity:
    """The function log p(u) = log p(x(u)) + log |dx / du|. `u` has one row per parameter."""

    def __init__(self, density: LogDensitySpec) -> None:
        self.density = density
        self.names = list(density.supports)
        self.supports = list(density.supports.values())
        self.ndim = len(self.names)
        # For each parameter, the range of u in which the density can be evaluated.
        self.limits = np.array(
            [
                support.get_unconstrained_limits(exact_logs=density.uses_exact_logs)
                for support in self.supports
            ]
        )

    def constrain(self, u: Array) -> dict[str, ConstrainedValue]:
        """Transform `u` to the constrained scale."""
        rows = zip(self.names, self.supports, u, strict=True)
        return {name: support.constrain(row) for name, support, row in rows}

    def to_values(self, u: Array) -> dict[str, Array]:
        """Transform `u` to plain arrays on the constrained scale."""
        return {name: constrained.value for name, constrained in self.constrain(u).items()}

    def clip(self, u: Array) -> Array:
        """Return the points nearest to `u` at which the density can be evaluated."""
        return np.asarray(np.clip(u, self.limits[:, :1], self.limits[:, 1:]))

    def compute_log_jacobian(self, point: Point) -> Array:
        """Return log |dx / du| at `point`."""
        supports = self.density.supports.items()
        return np.asarray(
            sum(support.compute_log_jacobian(point[name]) for name, support in supports)
        )

    def __call__(self, u: Array) -> Array:
        """Evaluate the log density at `u`; -inf outside `limits`."""
        columns = u.reshape(len(u), -1)
        result = np.empty(columns.shape[1])
        for batch in split_into_slices(len(result), _TRANSFORM_BATCH_SIZE):
            clipped = self.clip(columns[:, batch])
            is_inside = (abs(clipped - columns[:, batch]) <= _LIMIT_RTOL * abs(clipped)).all(axis=0)
            point = self.constrain(clipped)
            log_density = _evaluate_in_batches(
                self.density.log_density, self.density.batch_size, point, is_inside
            )
            result[batch] = log_density + self.compute_log_jacobian(point)
        # A pole has measure zero. The neighboring points determine whether it is integrable.
        result[result == np.inf] = -np.inf
        return result.reshape(u.shape[1:])
