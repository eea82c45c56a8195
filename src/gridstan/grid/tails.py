"""Detect mass and moments beyond the limits of a grid, by extrapolation.

In a tail, the integrand f of a moment decays as exp(-rate * t), where t is the log of the distance
from the median or to a bound. The integral beyond the end of the grid is then f(end) / rate, and
is infinite if f does not decay.
"""

from typing import NamedTuple

import numpy as np

from gridstan.distributions.piecewise_polynomial import PiecewisePolynomialMarginal
from gridstan.typing import Array

_NEGLIGIBLE_INTEGRAND = 1e-10  # A smaller value at the end of the grid is not extrapolated.
_MIN_DECAY_RATE = 1e-4  # A lower rate is indistinguishable from 0.
_DECAY_INTERVAL = 1.0  # The range of t over which the rate is measured.
_MIN_MOMENT = 1e-300  # Prevents division by a moment that underflowed to 0.
_MAX_TAIL_RATIO = 1e-5  # For each tail. The sum of two stays below MAX_GRID_ERROR.


class HeavyTail(NamedTuple):
    """The lowest moment of which a grid omits a significant part."""

    moment_order: int  # 0 is the total mass.
    bound: float  # The end of the support on the tail's side.
    tail_ratio: float  # The integral beyond the grid, over the integral within it.

    @property
    def is_improper(self) -> bool:
        """True if the total mass is infinite."""
        return self.moment_order == 0 and self.tail_ratio == np.inf

    @property
    def finite_moment_count(self) -> int:
        """2 if the mean and the sd exist, 1 if only the mean does, and 0 if neither does."""
        if self.is_improper:
            return 0
        if self.moment_order == 0:  # The mass is finite, but concentrated at a bound.
            return 2
        return self.moment_order - 1

    def describe_problem(self, name: str) -> str:
        """Return the diagnostic message for the parameter `name`."""
        if self.is_improper:
            return (
                f"The posterior is improper: its integral diverges as {name} approaches "
                f"{self.bound:g}, so all summaries are invalid. Give {name} a proper prior, and "
                "check that the likelihood is bounded."
            )
        if self.moment_order == 0:
            return (
                f"About {self.tail_ratio / (1 + self.tail_ratio):.2g} of the mass of {name} is "
                f"closer to {self.bound:g} than the grid can resolve (limit {_MAX_TAIL_RATIO:g}). "
                "Use a less extreme prior, or reparameterize with the log of the distance from "
                f"{self.bound:g}."
            )
        moments = "a mean or an sd" if self.moment_order == 1 else "a finite sd"
        return (
            f"The tail of {name} is too heavy for the grid to compute {moments}. "
            "Report the median and the interval, or use a prior with lighter tails."
        )


def _estimate_tail_integral(integrand: Array, distance_from_end: Array, end: int) -> float:
    """Return the integral beyond the node at index `end`. Distances are in t."""
    inner = np.where(distance_from_end >= _DECAY_INTERVAL, distance_from_end, np.inf).argmin()
    decay_rate = np.log(integrand[inner] / integrand[end]) / distance_from_end[inner]
    if decay_rate > _MIN_DECAY_RATE:
        return float(integrand[end] / decay_rate)
    return np.inf


def find_heavy_tail(marginal: PiecewisePolynomialMarginal, limits: Array) -> HeavyTail | None:
    """Return the lowest moment, of order 0 to 2, with a significant part beyond `limits`."""
    ends = [end for end in (0, -1) if marginal.edges[end] == limits[end]]
    if not ends:
        return None
    support = marginal.support
    nodes = marginal.nodes.ravel()
    mass = marginal.mass.ravel()
    density = marginal.density.ravel()
    median = nodes[np.searchsorted(np.cumsum(mass), 0.5)]
    _, offsets = support.compute_offsets(np.append(nodes, median), median)
    distance = abs(offsets[:-1] - offsets[-1])
    with np.errstate(divide="ignore", invalid="ignore"):
        t = nodes  # With a bound, the unconstrained scale is already logarithmic.
        if not support.bound_count:
            t = np.log(distance)
            density = density * distance
        for order in range(3):
            integrand = density * distance**order / (mass @ distance**order + _MIN_MOMENT)
            for end in ends:
                if integrand[end] < _NEGLIGIBLE_INTEGRAND:
                    continue
                distance_from_end = abs(t - t[end]) if support.bound_count else t[end] - t
                tail_ratio = _estimate_tail_integral(integrand, distance_from_end, end)
                if tail_ratio > _MAX_TAIL_RATIO:
                    return HeavyTail(order, (support.lower, support.upper)[end], tail_ratio)
    return None
