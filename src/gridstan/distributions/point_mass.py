"""A distribution with a probability at each of finitely many points, such as a fixed grid's."""

from functools import cached_property
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from gridstan.distributions.marginal import Marginal
from gridstan.distributions.numerics import WeightedPoints
from gridstan.typing import Array, Floats, as_floats
from gridstan.validation import validate_probability

_MASS_RTOL = 1e-12  # For comparing masses and sums of masses.
_MIN_QUADRATURE_MASS = _MASS_RTOL**2
_WIDTH_RTOL = 1e-9  # For comparing the widths of intervals.
_POINT_RTOL = 1e-14  # The literal 0.3 matches the 0.30000000000000004 of a linspace.
# The largest tolerance, as a fraction of the distance to the nearest point. It keeps the points
# of a log-spaced grid distinct.
_MAX_GAP_FRACTION = 1e-6


def compute_cell_edges(points: Array) -> Array:
    """Return edges halfway between sorted `points`. An outer cell is as wide as its one gap."""
    padded = np.pad(points, 1, mode="reflect", reflect_type="odd")
    return np.asarray((padded[:-1] + padded[1:]) / 2)


class PointMassMarginal(Marginal):
    """One parameter with the normalized `mass` at the sorted `points`."""

    def __init__(self, points: Array, mass: Array) -> None:
        self.points = points
        self.mass = mass
        self._modal_point = points[mass.argmax()]
        self._cumulative_mass = np.cumsum(np.append(0, mass))
        self._cumulative_mass /= self._cumulative_mass[-1]

    @property
    @override
    def point_masses(self) -> WeightedPoints:
        return WeightedPoints(self.points, self.mass)

    @override
    def mean(self) -> Floats:
        # Offsets keep their precision when the points are far from 0.
        return as_floats(self._modal_point + self.mass @ (self.points - self._modal_point))

    @override
    def std(self) -> Floats:
        return as_floats(np.sqrt(self.mass @ (self.points - self.mean()) ** 2))

    @override
    def mode(self) -> Floats:
        is_uniform = len(self.mass) > 1 and np.ptp(self.mass) < _MASS_RTOL * self.mass.max()
        return as_floats(np.nan if is_uniform else self._modal_point)

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        # Each mass is distributed uniformly over its cell.
        x = as_floats(x)
        edges = compute_cell_edges(self.points)
        density = np.pad(self.mass / np.diff(edges), 1)[np.searchsorted(edges, x)]
        return as_floats(np.where(np.isnan(x), np.nan, density))

    @cached_property
    def _tolerances(self) -> Array:
        """For each point, the rounding error that `linspace` or `arange` can accumulate."""
        gaps = np.pad(np.diff(self.points), 1, constant_values=np.inf)
        max_errors = _MAX_GAP_FRACTION * np.minimum(gaps[:-1], gaps[1:])
        accumulated = len(self.points) * np.spacing(abs(self.points).max())
        return np.asarray(_POINT_RTOL * abs(self.points) + np.minimum(accumulated, max_errors))

    def _find_nearest_index(self, x: ArrayLike) -> Array:
        return np.asarray(np.searchsorted((self.points[:-1] + self.points[1:]) / 2, as_floats(x)))

    def match_points(self, x: ArrayLike) -> Array:
        """Replace each `x` that equals a point, up to rounding error, with that point."""
        index = self._find_nearest_index(x)
        nearest = self.points[index]
        return np.where(abs(as_floats(x) - nearest) <= self._tolerances[index], nearest, x)

    def _lookup_by_point(self, values: Array, x: ArrayLike, default: float) -> Floats:
        """Return the element of `values` for the point that `x` matches, or else `default`."""
        index = self._find_nearest_index(x)
        is_match = self.match_points(x) == self.points[index]
        return as_floats(np.where(is_match, values[index], default))

    def pmf(self, x: ArrayLike) -> Floats:
        """Return the probability mass function, P(X = `x`).

        Parameters
        ----------
        x : array_like
            The values. A value that equals a point up to rounding error counts as that point.

        Returns
        -------
        float or numpy.ndarray
            The probability of each value, which is 0 if it is not one of the points.

        Examples
        --------
        >>> import gridstan as gs
        >>> model = gs.beta_binomial(1, 1, prior={0.25: 1, 0.75: 1})
        >>> gs.fit_grid(model)["theta"].pmf([0.25, 0.5, 0.75]).round(3).tolist()
        [0.25, 0.0, 0.75]
        """
        return self._lookup_by_point(self.mass, x, 0)

    @override
    def unconstrained_cdf(self, u: ArrayLike) -> Floats:
        # This skips `match_points`, because ranking bisects down to adjacent floats.
        u = as_floats(u)
        cdf = self._cumulative_mass[np.searchsorted(self.points, u, side="right")]
        return as_floats(np.where(np.isnan(u), np.nan, cdf))

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return self.unconstrained_cdf(self.match_points(x))

    @override
    def strict_cdf(self, x: ArrayLike) -> Floats:
        return self.unconstrained_cdf(np.nextafter(self.match_points(x), -np.inf))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        # The first point with positive mass at which the CDF is at least q.
        q = as_floats(q)
        threshold = np.maximum(q * (1 - _MASS_RTOL), np.finfo(float).tiny)
        index = np.searchsorted(self._cumulative_mass[1:-1], np.where(q == 1, 1, threshold))
        return as_floats(np.where((q >= 0) & (q <= 1), self.points[index], np.nan))

    @override
    def hdi(self, prob: float = 0.95) -> tuple[Floats, Floats]:
        # Of the shortest ranges of points that contain `prob`, select the most probable.
        min_mass = validate_probability("prob", prob) * (1 - _MASS_RTOL)
        stops = np.searchsorted(self._cumulative_mass, self._cumulative_mass + min_mass)
        starts = np.flatnonzero(stops <= len(self.points))
        stops = stops[starts]
        lower = self.points[starts]
        upper = self.points[stops - 1]
        widths = upper - lower
        masses = self._cumulative_mass[stops] - self._cumulative_mass[starts]
        best_index = np.where(widths <= widths.min() * (1 + _WIDTH_RTOL), masses, 0).argmax()
        return lower[best_index], upper[best_index]

    @override
    def compute_quadrature_rule(self, node_count: int = 0) -> WeightedPoints:
        has_mass = self.mass > _MIN_QUADRATURE_MASS
        return WeightedPoints(self.points[has_mass], self.mass[has_mass])
