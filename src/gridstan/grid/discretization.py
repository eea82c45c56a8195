"""Check the marginal of a fixed grid against the continuous marginal of the adaptive grid."""

from typing import NamedTuple

import numpy as np

from gridstan.distributions.piecewise_polynomial import PiecewisePolynomialMarginal
from gridstan.distributions.point_mass import PointMassMarginal, compute_cell_edges
from gridstan.grid.fixed import MAX_MOMENT_ERROR

_MAX_TRUNCATED_MASS = 0.001
_MAX_POINT_MASS = 0.25
# In sds. Looser than MAX_MOMENT_ERROR, because a quantile must be one of the points. The diagnosis
# reports the error even if it passes.
_MAX_QUANTILE_ERROR = 0.25
_QUANTILE_LEVELS = np.array([0.025, 0.5, 0.975])  # Those of the default summary.
_MIN_MEDIAN_DENSITY = 1e-3  # Per sd. Below this, the median is between modes and ill-conditioned.
_RECOMMENDED_COVERAGE = 0.9999  # Truncates much less than _MAX_TRUNCATED_MASS.


class DiscretizationCheck(NamedTuple):
    """The result of `check_discretization`."""

    error: float  # The largest among the mean, the sd and the quantiles, in sds.
    problem: str | None = None


def check_discretization(
    name: str, marginal: PointMassMarginal, reference: PiecewisePolynomialMarginal
) -> DiscretizationCheck:
    """Measure the error of `marginal`, and describe the first limit that it exceeds, if any."""
    mean = float(reference.mean())
    sd = float(reference.std())
    quantiles = np.asarray(reference.ppf(_QUANTILE_LEVELS))
    is_in_gap = (_QUANTILE_LEVELS == 0.5) & (reference.pdf(quantiles) * sd < _MIN_MEDIAN_DENSITY)
    quantiles = quantiles[~is_in_gap]
    moment_error = np.abs([marginal.mean() - mean, marginal.std() - sd]).max() / sd
    quantile_error = np.abs(marginal.ppf(_QUANTILE_LEVELS[~is_in_gap]) - quantiles).max() / sd
    error = float(max(moment_error, quantile_error))

    points = marginal.points
    edges = compute_cell_edges(points)
    truncated_mass = reference.cdf(edges[0]) + 1 - reference.cdf(edges[-1])
    coarseness = _describe_coarseness(marginal.mass.max(), moment_error, quantile_error)
    if truncated_mass <= _MAX_TRUNCATED_MASS and coarseness is None:
        return DiscretizationCheck(error)

    lower, upper = map(float, reference.interval(_RECOMMENDED_COVERAGE))
    comparison = (
        f"They give mean {marginal.mean():.6g} and sd {marginal.std():.3g} instead of "
        f"{mean:.6g} and {sd:.3g}."
    )
    if truncated_mass > _MAX_TRUNCATED_MASS:
        return DiscretizationCheck(
            error,
            f"The points for {name}, {points[0]:g} to {points[-1]:g}, truncate "
            f"{truncated_mass:.2%} of the posterior (limit {_MAX_TRUNCATED_MASS:.1%}). "
            f"{comparison} Cover {lower:.6g} to {upper:.6g}, or pass points=None.",
        )
    # A quantile is one of the points, so its error is up to half the spacing, or more if skewed.
    max_density = float(np.max(reference.pdf(quantiles)))
    spacing = min(_MAX_QUANTILE_ERROR * sd, MAX_MOMENT_ERROR / max_density)
    return DiscretizationCheck(
        error,
        f"The points for {name} are too coarse or unevenly spaced, with {coarseness}. "
        f"{comparison} Use an even spacing below {spacing:.2g} from {lower:.6g} to {upper:.6g}, "
        "or pass points=None.",
    )


def _describe_coarseness(max_mass: float, moment_error: float, quantile_error: float) -> str | None:
    if max_mass > _MAX_POINT_MASS:
        return f"{max_mass:.0%} of the mass on one point (limit {_MAX_POINT_MASS:.0%})"
    if not moment_error <= MAX_MOMENT_ERROR:
        return f"an error of {moment_error:.2g} sd in the mean or sd (limit {MAX_MOMENT_ERROR})"
    if not quantile_error <= _MAX_QUANTILE_ERROR:
        return f"an error of {quantile_error:.2g} sd in a quantile (limit {_MAX_QUANTILE_ERROR})"
    return None
