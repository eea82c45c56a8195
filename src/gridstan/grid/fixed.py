"""Grids of user-specified points, each with a mass proportional to its posterior density."""

import math
import numbers
from collections.abc import Mapping, Sequence, Sized
from functools import reduce
from typing import Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.columns import validate_float_array
from gridstan.distributions.discrete import DiscreteMarginal
from gridstan.distributions.piecewise_polynomial import PiecewisePolynomialMarginal
from gridstan.distributions.point_mass import PointMassMarginal, compute_cell_edges
from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_list
from gridstan.models.log_density import GridCells, LogDensitySpec, evaluate_at_values, format_point
from gridstan.typing import Array
from gridstan.validation import create_parameter_error, unwrap_scalar, validate_integer

# A point count or an array of points, either for all parameters or by parameter name.
type GridPoints = int | ArrayLike | Mapping[str, int | ArrayLike]

MAX_POINT_COUNT = 10_000_000  # The table of this many points takes about 0.5 GB.
MAX_MOMENT_ERROR = 0.05  # The limit on the error of a fixed grid's mean and sd, in sds.
_MAX_PARSED_COUNT = 10**18  # Only for `validate_integer`; MAX_POINT_COUNT has the clearer error.
_OMITTED_TAIL_MASS = 1e-6  # At each end, when a point count is spread over an unbounded support.


def _to_count_or_sized(axis: object) -> int | Sized:
    """Return a point count or a collection of points, without converting a sized collection."""
    axis = unwrap_scalar(axis)
    if isinstance(axis, numbers.Real):
        return validate_integer("points", axis, 2, _MAX_PARSED_COUNT)
    if isinstance(axis, Sized):
        return axis
    return validate_float_array("points", axis)


def _validate_axis(axis: int | Sized) -> int | Array:
    if isinstance(axis, int):
        return axis
    points = np.sort(validate_float_array("points", axis))
    if len(axis) < 2 or not np.diff(points).all():
        raise create_parameter_error("points", "have at least 2 values, all distinct", axis)
    return points


def validate_points(
    names: Sequence[str], points: GridPoints, grid_count: int
) -> dict[str, int | Array]:
    """Return a point count or sorted points for each of `names`, shared by `grid_count` grids."""
    if not isinstance(points, Mapping):
        if len(names) > 1 and not isinstance(unwrap_scalar(points), numbers.Real):
            rule = f"be an integer or a mapping with the keys {format_list(names)}"
            raise create_parameter_error("points", rule, points)
        points = dict.fromkeys(names, points)
    if set(points) != set(names):
        raise ParameterError(
            "points", f"must have exactly the keys {format_list(names)}, got {format_list(points)}."
        )
    axes = {name: _to_count_or_sized(points[name]) for name in names}
    # Check the size before the conversion to arrays, so that a huge range is rejected at once.
    sizes = (axis if isinstance(axis, int) else len(axis) for axis in axes.values())
    point_count = grid_count * math.prod(sizes)
    if point_count > MAX_POINT_COUNT:
        raise ParameterError(
            "points",
            f"must define at most {MAX_POINT_COUNT:,} points in total, got {point_count:,}. "
            "Use fewer, pass points=None for the automatic grid, or use MCMC.",
        )
    return {name: _validate_axis(axis) for name, axis in axes.items()}


def _evaluate_log_density(density: LogDensitySpec, values: Mapping[str, Array]) -> Array:
    log_density = evaluate_at_values(density.log_density, density, values)
    # On a bound, NaN is an infinite prior times a zero likelihood. Use the nearest interior value.
    is_nan = np.isnan(log_density)
    interior_values = {
        name: np.clip(values[name][is_nan], *support.get_evaluable_range())
        for name, support in density.supports.items()
    }
    log_density[is_nan] = evaluate_at_values(density.log_density, density, interior_values)
    is_nan = np.isnan(log_density)
    if is_nan.any():
        raise density.create_nan_error({name: column[is_nan] for name, column in values.items()})
    return log_density


class FixedGrid:
    """The posterior on the Cartesian product of `axes`, which has the points of each parameter.

    Pass `log_density` to restore a grid without evaluating `density`.
    """

    def __init__(
        self, density: LogDensitySpec, axes: Mapping[str, Array], log_density: Array | None = None
    ) -> None:
        self.axes = axes
        if log_density is None:
            log_density = _evaluate_log_density(density, self._expand_axes())
        self.log_density = log_density
        self.size = log_density.size
        log_mass = np.where(log_density == np.inf, -np.inf, log_density)  # Poles get no mass.
        if log_mass.max() == -np.inf:
            if density.discrete_values:
                raise InputError(
                    "The data are impossible at every value of the discrete prior. Check the data, "
                    "or add values to the prior."
                )
            ranges = ", ".join(f"{name} from {x[0]:g} to {x[-1]:g}" for name, x in axes.items())
            raise ParameterError(
                "points",
                f"must include a point with a positive, finite posterior density, got {ranges}. "
                "Use points inside the prior's support, or pass points=None.",
            )
        mass = np.exp(log_mass - log_mass.max())
        self.mass = (mass / mass.sum()).reshape([len(axis) for axis in axes.values()])

    @classmethod
    def from_counts_or_points(
        cls,
        density: LogDensitySpec,
        axes: Mapping[str, int | Array],
        marginals: Mapping[str, PiecewisePolynomialMarginal],
    ) -> Self:
        """Create a grid, spreading a count over a finite support or else over the marginal."""
        points = {}
        for name, axis in axes.items():
            if isinstance(axis, int):
                marginal = marginals[name]
                lower = marginal.support.lower
                upper = marginal.support.upper
                if marginal.support.bound_count < 2:
                    lower = float(marginal.ppf(_OMITTED_TAIL_MASS))
                    upper = float(marginal.ppf(1 - _OMITTED_TAIL_MASS))
                axis = np.linspace(lower, upper, axis)
            points[name] = axis
        return cls(density, points)

    def _expand_axes(self) -> dict[str, Array]:
        """Return each parameter's value at every point of the grid."""
        mesh = np.meshgrid(*self.axes.values(), indexing="ij")
        return {name: axis.ravel() for name, axis in zip(self.axes, mesh, strict=True)}

    def compute_density(self) -> Array:
        """Return the mass of each point divided by the volume of its cell."""
        widths = [np.diff(compute_cell_edges(axis)) for axis in self.axes.values()]
        return np.asarray(self.mass / reduce(np.multiply.outer, widths))

    def compute_cells(self) -> GridCells:
        """Return the grid's points."""
        density = self.compute_density().ravel()
        return GridCells(self._expand_axes(), self.log_density, self.mass.ravel(), density)

    def compute_marginals(self) -> Mapping[str, PointMassMarginal]:
        """Return the marginal of each parameter."""
        marginals = {}
        for axis, (name, points) in enumerate(self.axes.items()):
            mass = np.moveaxis(self.mass, axis, 0).reshape(len(points), -1).sum(axis=1)
            marginals[name] = PointMassMarginal(points, mass)
        return marginals

    def sample(self, rng: np.random.Generator, size: int) -> dict[str, Array]:
        """Draw `size` points with replacement."""
        indices = rng.choice(self.size, size, p=self.mass.ravel())
        return {name: column[indices] for name, column in self._expand_axes().items()}

    def check_poles(self) -> list[str]:
        """Return a diagnostic message if the density is infinite at any point."""
        pole_indices = np.flatnonzero(self.log_density == np.inf)
        if not len(pole_indices):
            return []
        columns = self._expand_axes().items()
        examples = " and ".join(
            format_point({name: column[[index]] for name, column in columns})
            for index in pole_indices[:2]
        )
        return [
            f"The density is infinite at {examples}, where the grid assigns zero mass. "
            "Pass points=None for the automatic grid, which handles poles."
        ]


class DiscreteGrid(FixedGrid):
    """The exact posterior on the support of a discrete prior."""

    @override
    def compute_density(self) -> Array:
        # The density with respect to the counting measure.
        return np.asarray(self.mass)

    @override
    def compute_marginals(self) -> dict[str, DiscreteMarginal]:
        log_mass = self.log_density.reshape(self.mass.shape)
        all_axes = set(range(self.mass.ndim))
        return {
            name: DiscreteMarginal(points, special.logsumexp(log_mass, tuple(all_axes - {axis})))
            for axis, (name, points) in enumerate(self.axes.items())
        }
