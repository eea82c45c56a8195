"""The interface of a marginal distribution, which uses SciPy's method names."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self, override

import numpy as np
from numpy.typing import ArrayLike

from gridstan.distributions.numerics import WeightedPoints, compute_normal_score_rule, find_root
from gridstan.distributions.transforms import Support
from gridstan.typing import Array, Floats, as_floats
from gridstan.validation import validate_probability

type ElementIndex = tuple[int | np.intp | Array, ...]  # One entry for each axis of `shape`.

_HDI_START_COUNT = 201  # Lower tail probabilities to try, so that the best mode is selected.
_DEFAULT_NODE_COUNT = 1401  # 0.01 sd apart, which also integrates a function with a kink well.


class MonteCarloError(NamedTuple):
    """The standard errors of the mean and the sd, and the effective sample size."""

    mean: Floats | float
    sd: Floats | float
    ess: Floats | float


class LogProbability(NamedTuple):
    """The log probabilities of an interval and its complement, each computed directly."""

    inside: float
    outside: float

    @property
    def log_odds(self) -> float:
        """The log odds of the interval."""
        return self.inside - self.outside


class FitReference(Protocol):
    """The part of a fit that this layer depends on."""

    lineage: str  # Equal for fits whose quantities share one joint distribution.


class Provenance(NamedTuple):
    """The origin of a quantity, which determines its dependence on other quantities."""

    fit: FitReference | None
    name: str  # The variable or element, or the new data that `draw` simulates.
    parents: tuple[str, ...] = ()
    draw: Callable[[np.random.Generator, Array], Array] | None = None  # Takes one row per parent.


class Marginal(ABC):
    """The distribution of one parameter, or of each element of an array of parameters.

    Methods broadcast their argument against `shape`.
    """

    shape: tuple[int, ...] = ()
    support: Support | None = None  # None if the bounds are unknown.
    # The scale of `unconstrained_cdf` and `unconstrained_ppf`, which distinguishes values that
    # round to a bound. The default is the identity.
    transform = Support()
    provenance: Provenance | None = None

    @abstractmethod
    def mean(self) -> Floats:
        """Return the mean.

        Returns
        -------
        float or numpy.ndarray
            The mean of each element. NaN if a grid fit finds the tails too heavy for a mean.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> round(float(theta.mean()), 3)
        0.333
        """

    @abstractmethod
    def std(self) -> Floats:
        """Return the standard deviation.

        Returns
        -------
        float or numpy.ndarray
            The sd of each element. NaN if a grid fit finds the tails too heavy for an sd.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> round(float(theta.std()), 3)
        0.131
        """

    def var(self) -> Floats:
        """Return the variance.

        Returns
        -------
        float or numpy.ndarray
            The square of `std` for each element.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> round(float(theta.var()), 4)
        0.0171
        """
        return self.std() ** 2

    def median(self) -> Floats:
        """Return the median.

        Returns
        -------
        float or numpy.ndarray
            The 0.5 quantile of each element.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> round(float(theta.median()), 3)
        0.324
        """
        return self.ppf(0.5)

    @abstractmethod
    def mode(self) -> Floats:
        """Return the value with the highest density or probability.

        For continuous draws, this is the maximum of a kernel density estimate.

        Returns
        -------
        float or numpy.ndarray
            The mode of each element. NaN if the density is flat, or infinite at both bounds.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> round(float(theta.mode()), 3)
        0.3
        """

    @abstractmethod
    def pdf(self, x: ArrayLike) -> Floats:
        """Return the probability density at `x`.

        For draws, this is a kernel density estimate. For a discrete parameter or a predicted
        count, it equals `pmf`.

        Parameters
        ----------
        x : array_like
            The values at which to evaluate the density, broadcast against `shape`.

        Returns
        -------
        float or numpy.ndarray
            The density, which is 0 outside the support.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> theta.pdf([0.3, 0.5]).round(3).tolist()
        [2.935, 1.289]
        """

    @abstractmethod
    def cdf(self, x: ArrayLike) -> Floats:
        """Return the cumulative distribution function, P(X <= `x`).

        Parameters
        ----------
        x : array_like
            The inclusive upper limits, broadcast against `shape`.

        Returns
        -------
        float or numpy.ndarray
            The probability of a value less than or equal to `x`.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> round(float(theta.cdf(0.5)), 3)
        0.887
        """

    def sf(self, x: ArrayLike) -> Floats:
        """Return the survival function, P(X > `x`).

        For a closed form, this is more accurate than ``1 - cdf(x)`` in the upper tail.

        Parameters
        ----------
        x : array_like
            The exclusive lower limits, broadcast against `shape`.

        Returns
        -------
        float or numpy.ndarray
            The probability of a value greater than `x`.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> round(float(theta.sf(0.5)), 3)
        0.113
        """
        return 1 - self.cdf(x)

    @abstractmethod
    def ppf(self, q: ArrayLike) -> Floats:
        """Return the quantile function at `q`, which is the inverse of `cdf`.

        Parameters
        ----------
        q : array_like
            Probabilities in [0, 1], broadcast against `shape`.

        Returns
        -------
        float or numpy.ndarray
            The quantiles. NaN where `q` is outside [0, 1].

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> theta.ppf([0.025, 0.975]).round(3).tolist()
        [0.109, 0.61]
        """

    def interval(self, confidence: float = 0.95) -> tuple[Floats, Floats]:
        """Return the equal-tailed credible interval.

        Parameters
        ----------
        confidence : float, default 0.95
            The probability of the interval, in (0, 1).

        Returns
        -------
        lower : float or numpy.ndarray
            The ``(1 - confidence) / 2`` quantile of each element.
        upper : float or numpy.ndarray
            The ``(1 + confidence) / 2`` quantile of each element.

        Raises
        ------
        InputError
            If `confidence` is not in (0, 1).

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> [round(float(limit), 3) for limit in theta.interval(0.95)]
        [0.109, 0.61]
        """
        tail = (1 - validate_probability("confidence", confidence)) / 2
        lower, upper = self.compute_quantiles(tail, 1 - tail)
        return lower, upper

    def hdi(self, prob: float = 0.95) -> tuple[Floats, Floats]:
        """Return the highest density interval: the shortest one with probability `prob`.

        The result is a single interval even if the distribution is multimodal.

        Parameters
        ----------
        prob : float, default 0.95
            The probability of the interval, in (0, 1).

        Returns
        -------
        lower : float or numpy.ndarray
            The lower limit for each element.
        upper : float or numpy.ndarray
            The upper limit for each element.

        Raises
        ------
        InputError
            If `prob` is not in (0, 1).

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> [round(float(limit), 3) for limit in theta.hdi(0.95)]
        [0.093, 0.588]
        """
        max_tail = 1 - validate_probability("prob", prob)

        def compute_limits(lower_tail: ArrayLike) -> tuple[Floats, Floats]:
            return self.ppf(lower_tail), self.ppf(np.minimum(np.add(lower_tail, prob), 1))

        def compute_density_imbalance(lower_tail: Array) -> Floats:
            lower, upper = compute_limits(lower_tail)
            return np.arctan2(self.pdf(lower), self.pdf(upper)) - np.pi / 4

        # An array can have many elements, so they are assumed to be unimodal.
        tails = np.linspace(0, max_tail, 3 if self.shape else _HDI_START_COUNT)
        lower, upper = compute_limits(self._as_leading_axis(tails))
        widths = np.asarray(upper - lower)
        best_index = widths.argmin(axis=0)
        # The shortest interval has equal densities at its limits, unless one limit is a bound.
        low, high = tails.take([best_index - 1, best_index + 1], mode="clip")
        balanced_tail = find_root(compute_density_imbalance, low, high, 1e-10)
        lower, upper = compute_limits(balanced_tail)
        is_shorter = upper - lower <= widths.min(axis=0)
        return compute_limits(np.where(is_shorter, balanced_tail, tails[best_index]))

    # The members below are for the rest of the package, and are not in the user docs.

    @property
    def is_discrete(self) -> bool:
        """Whether the quantity itself is discrete, so that `pdf` is `pmf`.

        False for draws, and for a fixed grid that approximates a continuous parameter.
        """
        return False

    @property
    def is_closed_form(self) -> bool:
        """Whether this is a parametric family, which is accurate arbitrarily far into its tails."""
        return False

    @property
    def point_masses(self) -> WeightedPoints | None:
        """The sorted points and probabilities of one discrete parameter or fixed grid, or None."""
        return None

    @property
    def draws(self) -> Array | None:
        """The draws that define the distribution, with shape (chain, draw, *shape), or None."""
        return None

    @property
    def has_step_cdf(self) -> bool:
        """Whether individual values of this one parameter have positive probability."""
        return self.is_discrete or self.point_masses is not None or self.draws is not None

    def format_formula(self) -> str | None:
        """Return the closed form of one parameter, such as `Beta(11, 3)`, or None."""
        return None

    def log_probability(self, lower: float, upper: float) -> LogProbability:
        """Return log P(`lower` <= X <= `upper`) and the log of its complement, for one parameter.

        For a closed form or a discrete parameter, the logs stay finite where the probabilities
        underflow.
        """
        below = self.strict_cdf(lower) if self.has_step_cdf else self.cdf(lower)
        above = self.sf(upper)
        # Subtract in the smaller tail, to limit cancellation.
        if below < above or self.has_step_cdf:
            inside = self.cdf(upper) - below
        else:
            inside = self.sf(lower) - above
        log_below = self._compute_log_mass(float(below), -math.inf, lower)
        log_above = self._compute_log_mass(float(above), upper, math.inf)
        log_inside = self._compute_log_mass(float(inside), lower, upper)
        return LogProbability(log_inside, float(np.logaddexp(log_below, log_above)))

    def _compute_log_mass(self, mass: float, lower: float, upper: float) -> float:
        """Return the log of `mass`, the probability of [`lower`, `upper`] according to the CDF."""
        return math.log(mass) if mass > 0 else -math.inf

    def with_provenance(self, provenance: Provenance | None) -> Self:
        """Return a shallow copy that has `provenance`."""
        result = copy.copy(self)
        result.provenance = provenance
        return result

    def select(self, index: ElementIndex) -> Self:
        """Return the marginal of the elements at `index`. A scalar marginal returns itself."""
        return self

    def get_element(self, flat_index: int) -> Self:
        """Return the marginal of the element at `flat_index`."""
        return self.select(np.unravel_index(flat_index, self.shape)) if self.shape else self

    def unconstrained_cdf(self, u: ArrayLike) -> Floats:
        """Return the CDF at `u`, on the unconstrained scale of `transform`."""
        return self.cdf(u)

    def unconstrained_ppf(self, q: ArrayLike) -> Floats:
        """Return the `q` quantiles on the unconstrained scale of `transform`."""
        return self.ppf(q)

    def strict_cdf(self, x: ArrayLike) -> Floats:
        """Return P(X < x), which is less than `cdf(x)` where `x` has positive probability."""
        return self.cdf(np.nextafter(as_floats(x), -np.inf))

    def compute_quantiles(self, *levels: float) -> Array:
        """Return the quantiles with shape (len(levels), *shape), from one call of `ppf`."""
        return np.asarray(self.ppf(self._as_leading_axis(levels)))

    def compute_quadrature_rule(self, node_count: int = _DEFAULT_NODE_COUNT) -> WeightedPoints:
        """Return sorted points and weights for expectations over one parameter.

        A marginal with a step CDF ignores `node_count`.
        """
        levels, weights = compute_normal_score_rule(node_count)
        return WeightedPoints(np.asarray(self.ppf(levels)), weights)

    def compute_monte_carlo_error(self) -> MonteCarloError:
        """Return the Monte Carlo error, which is 0 for a deterministic method."""
        return MonteCarloError(0.0, 0.0, np.inf)

    def _as_leading_axis(self, values: ArrayLike) -> Array:
        """Reshape `values` so that they broadcast to (len(values), *shape)."""
        return np.reshape(values, (-1, *[1] * len(self.shape)))

    def _broadcast_argument(self, values: ArrayLike) -> Array:
        return np.broadcast_arrays(as_floats(values), np.empty(self.shape))[0]

    def __repr__(self) -> str:
        if self.shape:
            return f"<posterior of {math.prod(self.shape):,} elements>"
        return f"<posterior with mean {self.mean():.6g} and sd {self.std():.6g}>"


class MarginalArray(Marginal):
    """A sequence of scalar marginals with the interface of one array marginal."""

    def __init__(self, parts: Sequence[Marginal]) -> None:
        self.parts = parts
        self.shape = (len(parts),)

    def _call_parts(self, method_name: str, *arguments: ArrayLike) -> Array:
        """Call a method of each part on its column of `arguments`, and stack the results."""
        arrays = [self._broadcast_argument(argument) for argument in arguments]
        results = [
            getattr(part, method_name)(*(array[..., index] for array in arrays))
            for index, part in enumerate(self.parts)
        ]
        return np.stack(results, -1)

    @override
    def mean(self) -> Floats:
        return self._call_parts("mean")

    @override
    def std(self) -> Floats:
        return self._call_parts("std")

    @override
    def mode(self) -> Floats:
        return self._call_parts("mode")

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        return self._call_parts("pdf", x)

    def pmf(self, x: ArrayLike) -> Floats:
        """Return P(X = `x`) for an array of discrete parameters, fixed grids or counts.

        Parameters
        ----------
        x : array_like
            The values, broadcast against `shape`.

        Returns
        -------
        numpy.ndarray
            The probabilities, with the elements along the last axis.

        Examples
        --------
        >>> import gridstan as gs
        >>> fit = gs.fit_exact(gs.beta_binomial([3, 7], 10, groups=["A", "B"]))
        >>> gs.predict(fit, trials=1).pmf(1).round(3).tolist()
        [0.333, 0.667]
        """
        return self._call_parts("pmf", x)

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return self._call_parts("cdf", x)

    @override
    def sf(self, x: ArrayLike) -> Floats:
        return self._call_parts("sf", x)

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        return self._call_parts("ppf", q)

    @override
    def strict_cdf(self, x: ArrayLike) -> Floats:
        return self._call_parts("strict_cdf", x)

    @override
    def hdi(self, prob: float = 0.95) -> tuple[Floats, Floats]:
        lower, upper = np.transpose([part.hdi(prob) for part in self.parts])
        return lower, upper

    @property
    @override
    def is_discrete(self) -> bool:
        return all(part.is_discrete for part in self.parts)

    @cached_property
    def transform(self) -> Support:  # type: ignore[override]
        """The transform that all parts share, or else the identity."""
        first, *others = {part.transform for part in self.parts}
        return Support() if others else first

    @override
    def unconstrained_cdf(self, u: ArrayLike) -> Floats:
        is_shared = all(part.transform == self.transform for part in self.parts)
        return self._call_parts("unconstrained_cdf" if is_shared else "cdf", u)

    @override
    def unconstrained_ppf(self, q: ArrayLike) -> Floats:
        return self._call_parts("unconstrained_ppf" if self.transform.bound_count else "ppf", q)

    @override
    def select(self, index: ElementIndex) -> Any:  # Not `Self`: a scalar index returns a part.
        (indices,) = index
        if np.ndim(indices):
            return MarginalArray([self.parts[i] for i in np.asarray(indices)])
        return self.parts[int(indices)]
