"""Predictive distributions: the sampling distribution, averaged over the parameter's posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.distributions.marginal import Marginal, MarginalArray
from gridstan.distributions.mixture import MixtureMarginal
from gridstan.distributions.numerics import (
    WeightedPoints,
    compute_normal_score_rule,
    find_root,
    refine_maximum,
)
from gridstan.distributions.parametric import ConjugateRateMarginal, Normal, ParametricMarginal
from gridstan.distributions.point_mass import PointMassMarginal
from gridstan.distributions.transforms import Support
from gridstan.parallel import split_into_slices
from gridstan.typing import Array, Floats, as_floats
from gridstan.validation import validate_probability

_NODE_COUNT = 113  # 1/8 sd apart, which is sufficient over the narrower of two distributions.
_NEARLY_NORMAL_MIN_SDS = 30  # From the mean to the nearer bound.
_NORMAL_IQR = 1.35  # In sds.
# A sum over points or draws is exact, and their density is approximate, so the sum is used down
# to this fraction of their sd.
_STEP_CDF_RESOLUTION_SDS = 0.02
_MODE_SEARCH_LEVELS = [1e-4, 1 - 1e-4]
_CDF_RTOL = 1e-11  # A CDF this close below a level counts as reaching it.
_VALUES_PER_BATCH = 2**20  # Bounds the memory of an integral.
# Limits on a table of cumulative probabilities. Beyond them, integration is faster.
_MAX_TABLE_LENGTH = 10_000
_MAX_TABLE_SIZE = 2_000_000
_TABLE_LENGTH_SDS = 12  # A table ends this far above the mean.
_GRID_POINT_COUNT = 1000  # For the mode, the HDI and quadrature. Wider ranges of counts are binned.


class SamplingDistribution(ABC):
    """The distribution of a row's value y, conditional on the parameter and the row's size.

    As functions of the parameter, its CDF and its density belong to closed-form families.
    """

    outcome_name: ClassVar[str]  # The label of y in figures.
    is_count: ClassVar[bool] = True

    @abstractmethod
    def get_cdf_distribution(self, y: Array, size: Array) -> ParametricMarginal:
        """Return the distribution of T for which P(Y <= y | parameter) = P(parameter <= T)."""

    @abstractmethod
    def get_kernel(self, y: Array, size: Array) -> tuple[ParametricMarginal, Floats]:
        """Return `kernel` and `factor` such that p(y | x) = factor * kernel.pdf(x)."""

    @abstractmethod
    def compute_moments(self, mean: Floats, variance: Floats, size: Array) -> tuple[Floats, Floats]:
        """Return the mean and the variance of Y from those of the parameter."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, parameter: Array, size: Array) -> Array:
        """Draw one y for each value of `parameter`."""

    def get_max_value(self, size: ArrayLike) -> Array:
        """Return the largest possible y."""
        return np.array(np.inf)

    def compute_increments(self, y: Array, size: Array) -> Array:
        """Return what the count `y` adds to the two parameters of a conjugate prior."""
        raise NotImplementedError

    def compute_pmf_ratio(self, y: Array, size: Array, first: Array, second: Array) -> Array:
        """Return p(y + 1) / p(y) under the conjugate prior with parameters `first` and `second`."""
        raise NotImplementedError

    def compute_log_density(self, y: Array, parameter: ArrayLike, size: Array) -> Array:
        """Return log p(y | parameter)."""
        kernel, factor = self.get_kernel(y, size)
        return np.asarray(kernel.logpdf(parameter) + np.log(factor))


def _compute_family_rule(family: ParametricMarginal) -> WeightedPoints:
    """Return a quadrature rule for each element of `family`, with shape (node, element)."""
    levels, level_weights = compute_normal_score_rule(_NODE_COUNT)
    mean = family.mean()
    sd = family.std()
    sds_to_bound = np.minimum(mean - family.support.lower, family.support.upper - mean) / sd
    is_skewed = np.asarray(sds_to_bound < _NEARLY_NORMAL_MIN_SDS)
    # Quantiles are slow for large shapes, where uniform nodes weighted by the density suffice.
    nodes = np.asarray(mean + sd * special.ndtri(levels)[:, None])
    weights = np.asarray(family.pdf(nodes))
    nodes[:, is_skewed] = family.select(is_skewed).ppf(levels[:, None])
    weights[:, is_skewed] = level_weights[:, None]
    return WeightedPoints(nodes, weights / weights.sum(axis=0))


class PredictiveMarginal(Marginal):
    """The distribution of a new row of the given `size`.

    Each probability is the integral of a product, evaluated at quantiles of the narrower factor.
    Its accuracy and its cost are therefore independent of `size`.
    """

    def __init__(self, parameter: Marginal, sampling: SamplingDistribution, size: Array) -> None:
        self.parameter = parameter
        self.sampling = sampling
        self.size = size

    @cached_property
    def _parameter_rule(self) -> WeightedPoints:
        return self.parameter.compute_quadrature_rule(_NODE_COUNT)

    @cached_property
    def _min_resolved_sd(self) -> float:
        """The sd of the narrowest function that `_parameter_rule` integrates accurately."""
        if self.parameter.is_discrete:  # It has no density, so only the sum is correct.
            return 0
        nodes, weights = self._parameter_rule
        quartiles = np.interp([0.25, 0.75], np.cumsum(weights) - weights / 2, nodes)
        sd = float(np.ptp(quartiles) / _NORMAL_IQR)
        return _STEP_CDF_RESOLUTION_SDS * sd if self.parameter.has_step_cdf else sd

    def _integrate_product(
        self,
        family: ParametricMarginal,
        family_function: Callable[[ParametricMarginal, Array], Floats],
        parameter_function: Callable[[Array], Floats],
    ) -> Array:
        """Average `family_function` over the parameter, for each element of `family`.

        For a narrow element, compute the same integral as the average of `parameter_function`
        over that element.
        """
        result = np.empty(family.shape)
        is_narrow = np.asarray(family.std() < self._min_resolved_sd)
        if is_narrow.any():
            nodes, weights = _compute_family_rule(family.select(is_narrow))
            result[is_narrow] = (weights * parameter_function(nodes)).sum(axis=0)
        if not is_narrow.all():
            nodes, weights = self._parameter_rule
            wide_elements = family.select(~is_narrow)
            result[~is_narrow] = sum(
                weights[batch] @ family_function(wide_elements, nodes[batch, None])
                for batch in split_into_slices(len(nodes), _VALUES_PER_BATCH // is_narrow.size)
            )
        return result

    def _compute_cdf(self, y: Array) -> Array:
        threshold = self.sampling.get_cdf_distribution(y, self.size)
        cdf = self._integrate_product(
            threshold, lambda family, x: 1 - family.cdf(x), self.parameter.cdf
        )
        return cdf.clip(0, 1)

    def _compute_density(self, y: Array) -> Array:
        kernel, factor = self.sampling.get_kernel(y, self.size)
        integral = self._integrate_product(kernel, ParametricMarginal.pdf, self.parameter.pdf)
        return np.asarray(factor * integral)

    @cached_property
    def _mean_and_variance(self) -> tuple[Floats, Floats]:
        return self.sampling.compute_moments(self.parameter.mean(), self.parameter.var(), self.size)

    @override
    def mean(self) -> Floats:
        return self._mean_and_variance[0]

    @override
    def std(self) -> Floats:
        return np.sqrt(self._mean_and_variance[1])

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        x = as_floats(x)
        cases = [np.isfinite(x), x == np.inf, x == -np.inf]
        return as_floats(np.piecewise(x, cases, [self._compute_cdf, 1, 0, np.nan]))

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        x = as_floats(x)
        cases = [np.isfinite(x), np.isnan(x)]
        return as_floats(np.piecewise(x, cases, [self._compute_density, np.nan, 0]))

    def _compute_quantile_bracket(self, q: Array) -> tuple[Array, Array]:
        """Bracket each quantile by Cantelli's inequality, applied at the parameter's quantiles."""
        limits = np.asarray(self.parameter.ppf([q / 2, 1 - (1 - q) / 2]))
        mean, variance = self.sampling.compute_moments(limits, np.zeros(limits.shape), self.size)
        offsets = np.sqrt(variance * 2 / np.array([q, 1 - q])) * [[-1], [1]]
        low, high = np.asarray(mean + offsets)
        return low, high

    def _invert_cdf(self, q: Array) -> Array:
        low, high = self._compute_quantile_bracket(q)
        return np.asarray(find_root(lambda y: self.cdf(y) - q, low, high, 1e-12))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        q = as_floats(q)
        support = self.support or Support()
        cases = [q == 0, q == 1, (q > 0) & (q < 1)]
        return as_floats(
            np.piecewise(q, cases, [support.lower, support.upper, self._invert_cdf, np.nan])
        )

    @override
    def mode(self) -> Floats:
        def round_if_count(x: Floats) -> Floats:
            return np.round(x) if self.sampling.is_count else x

        low, high = np.asarray(self.ppf(_MODE_SEARCH_LEVELS))
        points = np.linspace(low, high, _GRID_POINT_COUNT)
        return round_if_count(refine_maximum(lambda x: self.pdf(round_if_count(x)), points, 5))

    def __repr__(self) -> str:
        lower, upper = self.interval()
        return (
            f"<prediction with mean {self.mean():.6g} and sd {self.std():.6g}; "
            f"95% from {lower:,.10g} to {upper:,.10g}>"
        )


class CountPredictive(PredictiveMarginal):
    """The distribution of a new count. `pdf` is `pmf`, and quantiles are integers."""

    is_discrete = True

    def __init__(self, parameter: Marginal, sampling: SamplingDistribution, size: Array) -> None:
        super().__init__(parameter, sampling, size)
        self._max_count = float(sampling.get_max_value(size))
        self.support = Support(0, self._max_count)

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        count = np.floor(as_floats(x))
        cases = [count < 0, (count >= 0) & (count < self._max_count), count >= self._max_count]
        return as_floats(np.piecewise(count, cases, [0, self._compute_cdf, 1, np.nan]))

    def _compute_mass(self, count: Array) -> Array:
        mass = self._compute_density(count)
        # The parameter's density can be infinite at a bound, so use differences of the CDF there.
        for is_bound in (count == 0, count == self._max_count):
            if is_bound.any():
                mass[is_bound] = self.cdf(count[is_bound]) - self.cdf(count[is_bound] - 1)
        return mass

    def pmf(self, x: ArrayLike) -> Floats:
        """Return the probability mass function, P(X = `x`).

        Parameters
        ----------
        x : array_like
            The counts.

        Returns
        -------
        float or numpy.ndarray
            The probability of each count, which is 0 for a non-integer or an impossible count.

        Examples
        --------
        >>> import gridstan as gs
        >>> successes = gs.predict(gs.fit_exact(gs.beta_binomial(3, 10)), trials=2)
        >>> successes.pmf([0, 1, 2]).round(3).tolist()
        [0.462, 0.41, 0.128]
        """
        x = as_floats(x)
        is_possible = (x >= 0) & (x <= self._max_count) & np.isfinite(x) & (x == np.floor(x))
        cases = [is_possible, np.isnan(x)]
        return as_floats(np.piecewise(x, cases, [self._compute_mass, np.nan, 0]))

    pdf = pmf

    @override
    def _invert_cdf(self, q: Array) -> Array:
        # Bisect for the smallest count at which the CDF is at least q.
        low, high = self._compute_quantile_bracket(q)
        low = np.maximum(np.floor(low) - 1, -1)
        high = np.minimum(np.ceil(high), self._max_count)
        while True:
            middle = np.floor((low + high) / 2)
            is_active = (low < middle) & (middle < high)
            if not is_active.any():
                return high
            is_reached = self.cdf(middle) >= q * (1 - _CDF_RTOL)
            low = np.where(is_active & ~is_reached, middle, low)
            high = np.where(is_active & is_reached, middle, high)

    @cached_property
    def _binned_masses(self) -> WeightedPoints:
        """The counts with non-negligible mass, or the midpoints of bins if the range is wide.

        With a long tail, uniform bins do not resolve the bulk, so geometric bins are added.
        """
        low, high = np.asarray(self.ppf([1e-7, 1 - 1e-7]))
        uniform_edges = np.linspace(low - 1, high, _GRID_POINT_COUNT)
        geometric_edges = low - 1 + np.geomspace(1, high - low + 1, _GRID_POINT_COUNT)
        edges = np.unique(np.round([uniform_edges, geometric_edges]))
        mass = np.diff(np.maximum.accumulate(self.cdf(edges)))
        midpoints = edges[1:] - np.diff(edges) // 2
        return WeightedPoints(midpoints[mass > 0], mass[mass > 0] / mass.sum())

    @override
    def compute_quadrature_rule(self, node_count: int = 0) -> WeightedPoints:
        return self._binned_masses

    @override
    def hdi(self, prob: float = 0.95) -> tuple[Floats, Floats]:
        counts, mass = self._binned_masses
        if (np.diff(counts) == 1).all():
            return PointMassMarginal(counts, mass).hdi(prob)
        levels = np.cumsum(mass) - mass / 2
        upper_levels = levels + validate_probability("prob", prob)
        upper_limits = np.interp(upper_levels, levels, counts, right=np.inf)
        lower = counts[np.argmin(upper_limits - counts)]
        return lower, self.ppf(min(self.cdf(lower - 1) + prob, 1))


def _compute_conjugate_log_pmf(
    priors: ConjugateRateMarginal, sampling: SamplingDistribution, size: Array, count: Array
) -> Array:
    """Return log p(count), from the identity p(y) = p(y | x) p(x) / p(x | y) for any x."""
    posteriors = priors.add_increments(sampling.compute_increments(count, size))
    x = posteriors.get_interior_point()
    log_likelihood = sampling.compute_log_density(count, x, size)
    return np.asarray(log_likelihood + priors.logpdf(x) - posteriors.logpdf(x))


def _tabulate_cdfs(
    priors: ConjugateRateMarginal, sampling: SamplingDistribution, size: Array
) -> Array:
    """Return the CDF at 0, 1, ... with a row for each prior, or no columns if that is too large."""
    mean, variance = sampling.compute_moments(priors.mean(), priors.var(), size)
    tail_limit = np.max(mean + _TABLE_LENGTH_SDS * (np.sqrt(variance) + 1))
    max_count = np.minimum(sampling.get_max_value(size), tail_limit)
    if max_count > _MAX_TABLE_LENGTH or max_count * np.size(mean) > _MAX_TABLE_SIZE:
        return np.empty((np.size(mean), 0))
    columns = [argument[:, None] for argument in priors.arguments]
    pmf_ratios = sampling.compute_pmf_ratio(np.arange(int(max_count)), size, *columns)
    log_pmf_at_zero = _compute_conjugate_log_pmf(priors, sampling, size, np.zeros(()))
    log_pmf = np.column_stack([log_pmf_at_zero, np.log(pmf_ratios)]).cumsum(axis=1)
    return np.asarray(np.minimum(np.exp(log_pmf).cumsum(axis=1), 1))


class ConjugateCountPredictive(CountPredictive):
    """A beta-binomial or negative binomial distribution, or for a pooled rate a mixture of them."""

    parameter: ConjugateRateMarginal | MixtureMarginal

    @cached_property
    def _components(self) -> tuple[ConjugateRateMarginal, Array]:
        return self.parameter.get_components()

    @override
    def _compute_mass(self, count: Array) -> Array:
        priors, weights = self._components
        log_pmf = _compute_conjugate_log_pmf(priors, self.sampling, self.size, count[:, None])
        return np.asarray(np.exp(log_pmf) @ weights)

    @cached_property
    def _cdf_table(self) -> Array:
        priors, weights = self._components
        return np.asarray(np.minimum(weights @ _tabulate_cdfs(priors, self.sampling, self.size), 1))

    @override
    def _compute_cdf(self, y: Array) -> Array:
        if y.max(initial=0) < len(self._cdf_table):
            return np.asarray(self._cdf_table[y.astype(int)])
        return super()._compute_cdf(y)

    @override
    def _invert_cdf(self, q: Array) -> Array:
        counts = np.searchsorted(self._cdf_table, q * (1 - _CDF_RTOL))
        if (counts < len(self._cdf_table)).all():
            return counts.astype(float)
        return super()._invert_cdf(q)


class GroupedCountPredictive(MarginalArray):
    """One `ConjugateCountPredictive` for each of `rates`, with vectorized moments and quantiles."""

    is_discrete = True  # Without evaluating `parts`, which can be lazy.

    def __init__(
        self,
        parts: Sequence[Marginal],
        rates: ConjugateRateMarginal,
        sampling: SamplingDistribution,
        size: Array,
    ) -> None:
        super().__init__(parts)
        self.rates = rates
        self.sampling = sampling
        self.size = size

    def _compute_mean_and_variance(self) -> tuple[Floats, Floats]:
        return self.sampling.compute_moments(self.rates.mean(), self.rates.var(), self.size)

    @override
    def mean(self) -> Floats:
        return self._compute_mean_and_variance()[0]

    @override
    def std(self) -> Floats:
        return np.sqrt(self._compute_mean_and_variance()[1])

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        q = self._broadcast_argument(q)
        result = np.empty(q.shape)
        for batch in split_into_slices(len(self.parts), _MAX_TABLE_SIZE // _MAX_TABLE_LENGTH):
            levels = q[..., batch]
            cdfs = _tabulate_cdfs(self.rates.select(batch), self.sampling, self.size)
            counts = (cdfs < levels[..., None] * (1 - _CDF_RTOL)).sum(axis=-1)
            is_tabulated = (levels > 0) & (levels < 1) & (counts < cdfs.shape[1])
            if not is_tabulated.all():
                counts = self.select((np.arange(len(self.parts))[batch],)).ppf(levels)
            result[..., batch] = counts
        return result


def create_predictive(parameter: Marginal, sampling: SamplingDistribution, size: Array) -> Marginal:
    """Return the distribution of one new y of `size`, in closed form if `parameter` allows it."""
    if isinstance(parameter, ConjugateRateMarginal | MixtureMarginal):
        return ConjugateCountPredictive(parameter, sampling, size)
    if sampling.is_count:
        return CountPredictive(parameter, sampling, size)
    if isinstance(parameter, Normal):
        mean, variance = sampling.compute_moments(parameter.mean(), parameter.var(), size)
        return Normal(mean, np.sqrt(variance))
    return PredictiveMarginal(parameter, sampling, size)
