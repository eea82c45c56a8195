"""The support of a parameter, and its transform to the real line.

The transforms are Stan's (Reference Manual, "Constraint Transforms"), with signs chosen so that
all are increasing:

    no bound:     u = x
    lower bound:  u = log(x - lower)
    upper bound:  u = -log(upper - x)
    both:         u = log(x - lower) - log(upper - x)
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridstan.typing import Array

_LOG_MAX_MAGNITUDE = 230.0  # About 1e100, so that squares and cubes stay finite.
_MIN_DISTANCE_FROM_ZERO = 1e-290  # For a bound of 0. It is well above the subnormal floats.
_MIN_ULPS_FROM_BOUND = 4  # For any other bound, so that no value rounds to it.


class ConstrainedValue(NamedTuple):
    """Values, with the logs of their distances from the lower and the upper bound.

    The logs stay accurate where `value` has rounded to a bound. They are 0 for an infinite bound.
    """

    value: Array
    log_from_lower: Array
    log_from_upper: Array


@dataclass(frozen=True)
class Support:
    """The interval from `lower` to `upper`, either of which can be infinite."""

    lower: float = -math.inf
    upper: float = math.inf

    @property
    def bound_count(self) -> int:
        """The number of finite bounds."""
        return math.isfinite(self.lower) + math.isfinite(self.upper)

    @property
    def _log_width(self) -> float:
        return math.log(self.upper - self.lower) if self.bound_count == 2 else 0.0

    def wrap_value(self, value: Array) -> ConstrainedValue:
        """Attach the log distances from the bounds to the constrained `value`."""
        log_from_lower = log_from_upper = np.zeros(np.shape(value))
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.lower > -math.inf:
                log_from_lower = np.log(value - self.lower)
            if self.upper < math.inf:
                log_from_upper = np.log(self.upper - value)
        return ConstrainedValue(value, log_from_lower, log_from_upper)

    def constrain(self, unconstrained: ArrayLike) -> ConstrainedValue:
        """Transform points from the unconstrained scale."""
        u = np.asarray(unconstrained)
        if self.bound_count == 2:
            log_denominator = np.log1p(np.exp(-abs(u)))
            log_from_lower = self._log_width - (log_denominator - np.minimum(u, 0))
            log_from_upper = self._log_width - (log_denominator + np.maximum(u, 0))
            value = np.where(
                u < 0, self.lower + np.exp(log_from_lower), self.upper - np.exp(log_from_upper)
            )
            return ConstrainedValue(value, log_from_lower, log_from_upper)
        zeros = np.zeros(u.shape)
        if self.bound_count == 0:
            return ConstrainedValue(u, zeros, zeros)
        with np.errstate(over="ignore"):
            if math.isfinite(self.lower):
                return ConstrainedValue(self.lower + np.exp(u), u, zeros)
            return ConstrainedValue(self.upper - np.exp(-u), zeros, -u)

    def unconstrain(self, value: ArrayLike) -> Array:
        """Transform `value` to the unconstrained scale, which is infinite at or beyond a bound."""
        x = np.asarray(value, float)
        if self.bound_count == 0:
            return x
        constrained = self.wrap_value(np.clip(x, self.lower, self.upper))
        return np.asarray(constrained.log_from_lower - constrained.log_from_upper)

    def compute_log_jacobian(self, constrained: ConstrainedValue) -> Array:
        """Return log(dx / du)."""
        return np.asarray(constrained.log_from_lower + constrained.log_from_upper - self._log_width)

    def compute_offsets(self, unconstrained: Array, reference: float) -> tuple[float, Array]:
        """Return the constrained values as an origin and offsets, whose sum would lose digits.

        The origin is the bound nearest to the unconstrained point `reference`, or `reference`
        itself if there is no bound.
        """
        if self.bound_count == 0:
            return reference, unconstrained - reference
        constrained = self.constrain(unconstrained)
        if math.isfinite(self.lower) and (self.bound_count == 1 or reference < 0):
            return self.lower, np.exp(constrained.log_from_lower)
        return self.upper, -np.exp(constrained.log_from_upper)

    def get_unconstrained_limits(self, *, exact_logs: bool = False) -> tuple[float, float]:
        """Return the unconstrained range in which a density can be evaluated.

        A density that reads only `ConstrainedValue.value` must stop before it rounds to a bound.
        Set `exact_logs` for a density that reads the log distances, which has no such limit.
        """
        max_magnitude = math.exp(_LOG_MAX_MAGNITUDE)
        if self.bound_count == 0:
            return -max_magnitude, max_magnitude

        def compute_limit(bound: float) -> float:
            if math.isinf(bound):
                return _LOG_MAX_MAGNITUDE
            if exact_logs:
                return max_magnitude
            min_distance = max(_MIN_ULPS_FROM_BOUND * math.ulp(bound), _MIN_DISTANCE_FROM_ZERO)
            return self._log_width - math.log(min_distance)

        return -compute_limit(self.lower), compute_limit(self.upper)

    def get_evaluable_range(self) -> Array:
        """Return the constrained range in which a density of plain values can be evaluated."""
        return self.constrain(self.get_unconstrained_limits()).value
