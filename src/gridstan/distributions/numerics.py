"""Quadrature, root finding and maximization routines that the marginals share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.typing import Array, Floats, as_floats

_MAX_NORMAL_SCORE = 7  # The probability beyond it is 1e-12.
_MAX_ROOT_ITERATIONS = 100  # `find_root` usually needs fewer than 10.
_POINTS_PER_REFINEMENT = 101


class WeightedPoints(NamedTuple):
    """A quadrature rule or a discrete distribution."""

    points: Array
    weights: Array


def compute_normal_score_rule(node_count: int) -> WeightedPoints:
    """Return probabilities and weights for averaging a function over quantiles.

    This is the trapezoid rule on evenly spaced normal scores.
    """
    z = np.linspace(-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE, node_count)
    weights = np.exp(-z * z / 2)
    return WeightedPoints(special.ndtr(z), weights / weights.sum())


def find_root(function: Callable[[Array], Floats], low: Array, high: Array, atol: float) -> Floats:
    """Find where the increasing `function` is within `atol` of 0, elementwise.

    If [`low`, `high`] contains no root, return the nearer endpoint. This is false position with
    the Illinois rule. SciPy's `find_root` would import `scipy.optimize`, which takes longer than
    a grid fit.
    """
    f_low = function(low)
    f_high = function(high)
    root = np.where(f_low >= 0, low, high)
    is_active = (f_low < 0) & (f_high > 0)
    was_positive = None
    for _ in range(_MAX_ROOT_ITERATIONS):
        if not is_active.any():
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            root = np.where(is_active, low + (high - low) * (f_low / (f_low - f_high)), root)
        f_root = np.asarray(function(root))
        is_active &= (np.abs(f_root) > atol) & (low < root) & (root < high)
        is_positive = f_root > 0
        damping = np.where(is_positive == was_positive, 0.5, 1)
        low = np.where(is_positive, low, root)
        high = np.where(is_positive, root, high)
        f_low = np.where(is_positive, f_low * damping, f_root)
        f_high = np.where(is_positive, f_root, f_high * damping)
        was_positive = is_positive
    return as_floats(root)


def refine_maximum(
    function: Callable[[Array], ArrayLike], points: Array, iteration_count: int
) -> Floats:
    """Return the local maximizer of `function` near the best of the sorted `points`.

    Each iteration searches between the neighbors of the best point.
    """
    for _ in range(iteration_count):
        best_index = np.argmax(function(points))
        low, high = points.take([best_index - 1, best_index + 1], mode="clip")
        points = np.linspace(low, high, _POINTS_PER_REFINEMENT)
    return as_floats(points[np.argmax(function(points))])
