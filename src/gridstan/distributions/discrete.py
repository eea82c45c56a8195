"""The prior and the posterior of a parameter that has finitely many possible values."""

from collections.abc import Mapping
from typing import Any, override

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from gridstan.columns import validate_float_array
from gridstan.distributions.marginal import LogProbability
from gridstan.distributions.numerics import WeightedPoints
from gridstan.distributions.point_mass import PointMassMarginal
from gridstan.distributions.scipy_prior import REFERENCE_LEVELS
from gridstan.distributions.transforms import Support
from gridstan.errors import ParameterError
from gridstan.formatting import format_count
from gridstan.typing import Array, Floats
from gridstan.validation import validate_integer

_MAX_VALUE_COUNT = 1_000_000


class DiscreteMarginal(PointMassMarginal):
    """A discrete parameter, for which `pdf` is `pmf`.

    Masses are stored as logs, so that later data can increase one that underflows.
    """

    support: Support = Support()
    is_discrete = True

    def __init__(self, points: Array, log_weights: Array) -> None:
        self.log_mass = log_weights - special.logsumexp(log_weights)
        super().__init__(points, np.exp(self.log_mass))
        self.reference_quantiles = self.search_points = np.asarray(self.ppf(REFERENCE_LEVELS))

    @property
    def params(self) -> dict[str, Array]:
        """The possible values and their log probabilities.

        Returns
        -------
        dict of str to numpy.ndarray
            The sorted values under ``"points"``, and the logs of their probabilities under
            ``"log_weights"``.

        Examples
        --------
        >>> import gridstan as gs
        >>> model = gs.beta_binomial(1, 1, prior={0.25: 1, 0.75: 1})
        >>> gs.fit_grid(model)["theta"].params["points"].tolist()
        [0.25, 0.75]
        """
        return {"points": self.points, "log_weights": self.log_mass}

    def mask_range(self, lower: float, upper: float) -> Array:
        """Return a Boolean mask of the points in [`lower`, `upper`], up to rounding error."""
        lower, upper = self.match_points([lower, upper])
        return np.asarray((lower <= self.points) & (self.points <= upper))

    @override
    def log_probability(self, lower: float, upper: float) -> LogProbability:
        is_inside = self.mask_range(lower, upper)
        return LogProbability(
            float(np.logaddexp.reduce(self.log_mass[is_inside])),
            float(np.logaddexp.reduce(self.log_mass[~is_inside])),
        )

    def logpdf(self, x: ArrayLike) -> Floats:
        """Return the log probability of `x`."""
        return self._lookup_by_point(self.log_mass, x, -np.inf)

    pdf = PointMassMarginal.pmf

    def __repr__(self) -> str:
        count = format_count(len(self.points), "value")
        return f"{count} from {self.points[0]:.10g} to {self.points[-1]:.10g}"


def _is_discrete_scipy_distribution(prior: Any) -> bool:
    """Return whether `prior` is a discrete SciPy distribution with no unspecified shapes."""
    if not hasattr(prior, "pmf") or getattr(prior, "numargs", None):
        return False
    # SciPy's new-style distributions all have both methods. A discrete one has infinite density.
    return not hasattr(prior, "pdf") or bool(np.all(prior.pdf(prior.median()) == np.inf))


def _tabulate_scipy_distribution(name: str, distribution: Any) -> WeightedPoints:
    """Return the values and the probabilities of a discrete SciPy distribution."""
    lower, upper = distribution.support()
    values = getattr(getattr(distribution, "dist", distribution), "xk", None)
    if values is None and not upper - lower < _MAX_VALUE_COUNT:
        raise ParameterError(
            name,
            f"has too many values: its support is [{lower:g}, {upper:g}], and the limit is "
            f"{_MAX_VALUE_COUNT:,} values. Pass a mapping of the values with non-negligible "
            "probability to their weights.",
        )
    if hasattr(distribution, "dist"):
        # SciPy's pmf subtracts loc, and returns 0 if rounding leaves a non-integer.
        shapes = distribution.args[: distribution.dist.numargs]
        keywords = {key: value for key, value in distribution.kwds.items() if key != "loc"}
        distribution = distribution.dist(*shapes, **keywords)
    unshifted_lower, unshifted_upper = distribution.support()
    if values is None:
        values = np.arange(unshifted_lower, unshifted_upper + 1)
    return WeightedPoints(values + (lower - unshifted_lower), distribution.pmf(values))


def parse_discrete_prior(name: str, prior: object) -> DiscreteMarginal | None:
    """Convert `prior`, the argument called `name`, or return None if it is not discrete.

    A discrete prior is a mapping or a Series of weights by value, or a SciPy distribution.
    """
    if isinstance(prior, DiscreteMarginal):
        return prior
    if isinstance(prior, Mapping | pd.Series):
        weights = pd.Series(prior)
        values = weights.index
    elif _is_discrete_scipy_distribution(prior):
        values, weights = _tabulate_scipy_distribution(name, prior)
    else:
        return None
    validate_integer(f"The number of values in {name}", len(values), 1, _MAX_VALUE_COUNT)
    values = validate_float_array(f"{name}'s values", values)
    weights = validate_float_array(f"{name}'s weights", weights)
    if weights.min() < 0 or not weights.any():
        raise ParameterError(
            name,
            "must have non-negative weights, and at least one that is positive, but it gives "
            f"{values[weights.argmin()]:g} a weight of {weights.min():g}.",
        )
    order = np.argsort(values)
    values = values[order]
    duplicates = values[1:][np.diff(values) == 0]
    if len(duplicates):
        raise ParameterError(
            name, f"must have distinct values, got {duplicates[0]:g} twice. Sum its weights."
        )
    with np.errstate(divide="ignore"):
        return DiscreteMarginal(values, np.log(weights[order]))
