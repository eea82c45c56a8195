"""A continuous SciPy distribution as a prior. This module does not import `scipy.stats`."""

import io
import pickle
import sys
import warnings
from functools import cached_property
from typing import Any, override

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.distributions.marginal import Marginal
from gridstan.distributions.transforms import Support
from gridstan.errors import ParameterError
from gridstan.formatting import format_value
from gridstan.typing import Array, Floats, as_floats

# Normal scores 0.25 apart from -3 to 3, and then far into each tail.
REFERENCE_LEVELS = np.r_[1e-9, 1e-6, 1e-4, special.ndtr(np.linspace(-3, 3, 25)), 1 - 1e-4, 1 - 1e-9]
_TOTAL_MASS_ATOL = 1e-3
# With a higher density at a bound, mass can lie closer to the bound than floats resolve.
_MAX_DENSITY_AT_BOUND = 1e6


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        """Preserve the parameters of a `stats.Normal`, which SciPy unpickles as Normal(0, 1)."""
        if type(value) is getattr(sys.modules.get("scipy.stats"), "Normal", None):
            return object.__new__, (type(value),), vars(value)
        return super().reducer_override(value)


def _restore_instance(state: bytes) -> object:
    cls, arguments = pickle.loads(state)
    return cls(*arguments)


def reduce_with_cloudpickle(cls: type, *arguments: object) -> tuple[object, ...]:
    """Implement `__reduce__` for `arguments` that pickle rejects: lambdas, notebook classes."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump((cls, arguments))
    return _restore_instance, (buffer.getvalue(),)


def _is_new_style(distribution: object) -> bool:
    """Return True for `stats.Normal(mu=0, sigma=1)`, and False for `stats.norm(0, 1)`."""
    return hasattr(distribution, "icdf")


class ScipyPrior(Marginal):
    """A classic or new-style SciPy distribution, with its quantiles at `REFERENCE_LEVELS`."""

    support: Support

    def __init__(
        self, distribution: Any, support: Support, reference_quantiles: Array, text: str
    ) -> None:
        self.distribution = distribution
        self.support = support
        self.reference_quantiles = reference_quantiles
        self.text = text

    @cached_property
    def search_points(self) -> Array:
        """The reference quantiles of the distribution and of each mixture component.

        A narrow component with a small weight can lie between the mixture's quantiles.
        """
        components = getattr(self.distribution, "components", ())
        quantiles = [component.icdf(REFERENCE_LEVELS) for component in components]
        return np.sort(np.concatenate([self.reference_quantiles, *quantiles]))

    def _call_method(self, classic_name: str, new_style_name: str, *arguments: ArrayLike) -> Floats:
        name = new_style_name if _is_new_style(self.distribution) else classic_name
        return as_floats(getattr(self.distribution, name)(*arguments))

    @override
    def mean(self) -> Floats:
        return as_floats(self.distribution.mean())

    @override
    def std(self) -> Floats:
        return self._call_method("std", "standard_deviation")

    @override
    def mode(self) -> Floats:
        # An approximation: the reference quantile with the highest density.
        return as_floats(self.reference_quantiles[np.argmax(self.pdf(self.reference_quantiles))])

    def logpdf(self, x: ArrayLike) -> Floats:
        """Return the log density at `x`."""
        return as_floats(self.distribution.logpdf(x))

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        return np.exp(self.logpdf(x))

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return as_floats(self.distribution.cdf(x))

    @override
    def sf(self, x: ArrayLike) -> Floats:
        return self._call_method("sf", "ccdf", x)

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        return self._call_method("ppf", "icdf", q)

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[object, ...]:
        return reduce_with_cloudpickle(
            ScipyPrior, self.distribution, self.support, self.reference_quantiles, self.text
        )


def parse_scipy_prior(name: str, distribution: Any) -> ScipyPrior:
    """Validate and wrap `distribution`, the argument called `name`.

    It must be continuous, univariate and normalized.
    """
    text = _format_distribution(distribution)
    # SciPy warns of overflow and of slow integrals in the far tails, where both are harmless.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            lower, upper = map(float, distribution.support())
            inverse_cdf = distribution.icdf if _is_new_style(distribution) else distribution.ppf
            is_valid = lower < upper and hasattr(distribution, "logpdf")
        except AttributeError, TypeError:
            is_valid = False
        if not is_valid:
            raise ParameterError(
                name,
                "must be a frozen SciPy distribution with valid parameters, such as "
                f"scipy.stats.beta(2, 2), or a mapping of values to weights, got {text}.",
            )
        try:
            quantiles = inverse_cdf(REFERENCE_LEVELS)
        except (ValueError, RuntimeError, OverflowError) as error:
            raise ParameterError(
                name,
                f"must have quantiles that SciPy can compute, got {text} ({error}). Check that "
                "its density integrates to 1.",
            ) from error
        prior = ScipyPrior(distribution, Support(lower, upper), quantiles, text)
        # SciPy does not normalize the density of a user-defined class.
        limits = prior.support.get_evaluable_range()
        if prior.support.bound_count == 2 and np.all(prior.pdf(limits) < _MAX_DENSITY_AT_BOUND):
            total_mass = np.ptp(prior.cdf(limits))
            if abs(total_mass - 1) > _TOTAL_MASS_ATOL:
                raise ParameterError(
                    name,
                    "must be a continuous distribution whose density integrates to 1, got "
                    f"{text}, whose integral is about {total_mass:.3g}. Normalize the density.",
                )
    return prior


def _format_distribution(distribution: object) -> str:
    if _is_new_style(distribution):  # Its `str` is descriptive, but multi-line for a mixture.
        return " ".join(str(distribution).split())
    family = getattr(distribution, "dist", distribution)
    arguments = [format_value(value) for value in getattr(distribution, "args", ())]
    for keyword, value in getattr(distribution, "kwds", {}).items():
        arguments.append(f"{keyword}={format_value(value)}")
    return f"{getattr(family, 'name', type(family).__name__)}({', '.join(arguments)})"
