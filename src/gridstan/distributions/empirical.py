"""A distribution that is represented by draws. ArviZ computes the statistics."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self, override

import numpy as np
from numpy.typing import ArrayLike

from gridstan.distributions.marginal import ElementIndex, Marginal, MonteCarloError
from gridstan.distributions.numerics import WeightedPoints
from gridstan.distributions.transforms import Support
from gridstan.typing import Array, Floats, as_floats
from gridstan.validation import validate_probability

MIN_DRAWS_PER_CHAIN = 4  # A chain is split in two, and each half needs a variance.
_SAMPLE_AXES = (-2, -1)  # Chain and draw, as in ArviZ's defaults.
_BULK_LEVELS = (0.05, 0.95)
_TAIL_ESS_LEVELS = (0.05, 0.95)  # Stan's, which differ from ArviZ's default.
_MAX_TAIL_TO_BULK_RATIO = 3.5  # A ratio of widths. It trims 2e-5 of an exponential distribution.
_MAX_ROUNDING_ULPS = 8  # The rounding error of a few operations.
_KDE_MIN_RANGE_ULPS = 1e4  # Over a smaller range, the KDE's grid is not evenly spaced.
_KDE_MARGIN_BANDWIDTHS = 4  # A kernel's mass beyond this is negligible.
_MIN_DRAWS_TO_INFER_BOUNDS = 1000  # With this many, the extremes are close to any relevant bound.
_QUADRATURE_NODE_COUNT = 5000  # For long runs, up to a factor of 2.


def load_array_stats() -> Any:
    """Return ArviZ's array statistics. They are imported on first use, which takes a second."""
    from arviz_stats.base import array_stats

    return array_stats


def _compute_classic_rhat(chains: Array) -> Array:
    """Return sqrt(variance of all draws / mean within-chain variance)."""
    if chains.shape[-2] < 2:
        return np.full(len(chains), np.nan)
    within_variance = chains.var(axis=-1, ddof=1).mean(axis=-1)
    return np.asarray(np.sqrt(chains.var(axis=_SAMPLE_AXES, ddof=1) / within_variance))


# Each function takes an array with shape (element, chain, draw).
_STATISTICS: dict[str, Callable[[Array], Array]] = {
    "rhat_rank": lambda x: load_array_stats().rhat(x, method="rank"),
    "rhat_split": lambda x: load_array_stats().rhat(x, method="split"),
    "rhat_classic": _compute_classic_rhat,
    "ess_bulk": lambda x: load_array_stats().ess(x, method="bulk"),
    "ess_tail": lambda x: load_array_stats().ess(x, method="tail", prob=_TAIL_ESS_LEVELS),
    "ess_mean": lambda x: load_array_stats().ess(x, method="mean"),
    "ess_identity": lambda x: load_array_stats().ess(x, method="identity"),
    "mcse_sd": lambda x: load_array_stats().mcse(x, method="sd"),
}


def compute_trimmed_range(
    ppf: Callable[[Array], ArrayLike], tail: float = 0.0
) -> tuple[float, float]:
    """Return the range from the `tail` quantile to the 1 - `tail` quantile.

    Heavy tails are trimmed further, so that the bulk stays a visible fraction of the range.
    """
    low, bulk_low, bulk_high, high = np.asarray(ppf(np.array([tail, *_BULK_LEVELS, 1 - tail])))
    if bulk_low == bulk_high:
        return float(low), float(high)
    max_tail_width = _MAX_TAIL_TO_BULK_RATIO * (bulk_high - bulk_low)
    return float(max(low, bulk_low - max_tail_width)), float(min(high, bulk_high + max_tail_width))


def compute_trimmed_draw_range(draws: Array) -> tuple[float, float]:
    """Return the range of the finite `draws`, with heavy tails trimmed."""
    return compute_trimmed_range(lambda levels: np.quantile(draws, levels))


def is_constant(draws: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """Return whether `draws` differ only by rounding, as a correlation matrix's diagonal does."""
    with np.errstate(invalid="ignore"):
        maximum = draws.max(axis=axis)
        tolerance = _MAX_ROUNDING_ULPS * np.spacing(abs(maximum))
        return np.asarray(np.isfinite(maximum) & (maximum - draws.min(axis=axis) <= tolerance))


def _compute_rounding_error(x: ArrayLike) -> Floats:
    """Return the error that a few operations can add to `x`."""
    magnitude = np.nan_to_num(np.abs(as_floats(x)), posinf=0)
    return as_floats(_MAX_ROUNDING_ULPS * np.spacing(magnitude))


def _infer_support(minimum: float, maximum: float, draw_count: int) -> Support:
    """Infer unknown bounds from the extremes of `draw_count` draws."""
    if draw_count >= _MIN_DRAWS_TO_INFER_BOUNDS:
        return Support(minimum, maximum)
    # Assume a probability, a correlation or a scale if the draws are consistent with one.
    for support in (Support(0, 1), Support(-1, 1), Support(0)):
        if support.lower <= minimum and maximum <= support.upper:
            return support
    return Support()


def compute_scott_bandwidth(sd: float, draw_count: int) -> float:
    """Return Scott's bandwidth for a Gaussian kernel, sd / n^(1/5)."""
    return float(sd * draw_count**-0.2)


class KdeInput(NamedTuple):
    """The arguments of ArviZ's `kde`."""

    draws: Array
    options: dict[str, Any]


def prepare_kde_input(draws: Array, support: Support | None) -> KdeInput | None:
    """Return the input for a KDE that reflects only at the bounds of `support`.

    Far outliers become NaN, because they would stretch the KDE's grid until the bulk fell in one
    cell. Return None if too few distinct values remain.
    """
    finite_draws = draws[np.isfinite(draws)]
    if not finite_draws.size or np.ptp(np.quantile(finite_draws, _BULK_LEVELS)) == 0:
        return None
    low, high = compute_trimmed_draw_range(finite_draws)
    is_inlier = (low <= draws) & (draws <= high)
    inliers = draws[is_inlier]
    if not inliers.size:
        return None
    width = np.ptp(inliers)
    if width <= _KDE_MIN_RANGE_ULPS * np.spacing(abs(inliers).max()):
        return None
    support = support or _infer_support(inliers.min(), inliers.max(), draws.size)
    sd = (inliers / width).std() * width  # The squares of unscaled draws can overflow.
    margin = _KDE_MARGIN_BANDWIDTHS * compute_scott_bandwidth(sd, draws.shape[-1])
    lower = float(max(support.lower, inliers.min() - margin))
    upper = float(min(support.upper, inliers.max() + margin))
    # Silverman's rule uses the interquartile range, which heavy tails do not inflate.
    has_heavy_tails = not is_inlier.all() and np.ptp(np.quantile(inliers, [0.25, 0.75])) > 0
    options = {
        "bw": "silverman" if has_heavy_tails else "scott",
        "bound_correction": True,
        "custom_lims": [lower, upper],
    }
    return KdeInput(np.where(is_inlier, draws, np.nan), options)


class EmpiricalMarginal(Marginal):
    """The empirical distribution of `values`, which have the shape (chain, draw, *shape).

    `support` is None if the bounds are unknown. Every summary of an element with a NaN draw is NaN.
    """

    def __init__(self, values: Array, support: Support | None = None) -> None:
        self.values = values
        self.support = support
        self.shape = values.shape[2:]
        self._statistic_cache: dict[str, Floats] = {}

    @property
    @override
    def draws(self) -> Array:
        return self.values

    @override
    def select(self, index: ElementIndex) -> Self:
        return type(self)(self.values[:, :, *index], self.support)

    @property
    def by_element(self) -> Array:
        """The draws with shape (element, chain, draw), which is the memory layout of Stan's."""
        transposed = np.moveaxis(self.values, (0, 1), _SAMPLE_AXES)
        return np.ascontiguousarray(transposed).reshape(-1, *self.values.shape[:2])

    @property
    def _pooled_draws(self) -> Array:
        """The draws with shape (*shape, chain * draw)."""
        chain_count, draw_count = self.values.shape[:2]
        return self.by_element.reshape(*self.shape, chain_count * draw_count)

    @cached_property
    def _sorted_draws(self) -> Array:
        return np.sort(self._pooled_draws, axis=-1)

    def _reshape_results(self, results: ArrayLike) -> Floats:
        return as_floats(np.reshape(results, self.shape))

    def compute_statistic(self, name: str) -> Floats:
        """Return the cached `_STATISTICS[name]`: NaN for constant, non-finite or too few draws."""
        if name not in self._statistic_cache:
            chains = self.by_element
            has_constant_chains = is_constant(chains, axis=-1).all(axis=-1)
            is_valid = np.isfinite(chains).all(axis=_SAMPLE_AXES) & ~has_constant_chains
            results = np.full(len(chains), np.nan)
            if chains.shape[-1] >= MIN_DRAWS_PER_CHAIN and is_valid.any():
                with np.errstate(all="ignore"):
                    results[is_valid] = _STATISTICS[name](chains[is_valid])
            self._statistic_cache[name] = self._reshape_results(results)
        return self._statistic_cache[name]

    @override
    def compute_monte_carlo_error(self) -> MonteCarloError:
        return MonteCarloError(
            self.std() / np.sqrt(self.compute_statistic("ess_mean")),
            self.compute_statistic("mcse_sd"),
            np.minimum(self.compute_statistic("ess_bulk"), self.compute_statistic("ess_tail")),
        )

    @override
    def mean(self) -> Floats:
        with np.errstate(all="ignore"):
            return as_floats(self._pooled_draws.mean(axis=-1))

    @override
    def std(self) -> Floats:
        draws = self._pooled_draws
        if draws.shape[-1] < 2:
            return as_floats(np.full(self.shape, np.nan))
        with np.errstate(all="ignore"):
            return as_floats(draws.std(axis=-1, ddof=1))

    def compute_kde(self) -> tuple[Array, Array]:
        """Return the grid and the density of one parameter's KDE, both empty for a constant."""
        kde_input = prepare_kde_input(self.values.ravel(), self.support)
        if kde_input is None:
            return np.empty(0), np.empty(0)
        grid, density, _ = load_array_stats().kde(kde_input.draws, **kde_input.options)
        return grid, density * np.isfinite(kde_input.draws).mean()

    def _estimate_mode(self, chains: Array) -> float:
        """Estimate the mode of one element from its draws."""
        if np.isnan(chains).any():
            return np.nan
        if (chains == np.round(chains)).all():
            values, counts = np.unique(chains, return_counts=True)
            return float(values[counts.argmax()])
        grid, density = EmpiricalMarginal(chains, self.support).compute_kde()
        return float(grid[density.argmax()] if len(grid) else np.median(chains))

    @override
    def mode(self) -> Floats:
        with np.errstate(all="ignore"):
            # Sorted draws have the same KDE, and their quantiles are faster to compute.
            elements = self._sorted_draws.reshape(-1, *self.values.shape[:2])
            return self._reshape_results([self._estimate_mode(chains) for chains in elements])

    def _map_elements(
        self, function: Callable[[tuple[int, ...], Array], ArrayLike], x: ArrayLike
    ) -> Floats:
        """Call `function` on each element's index and slice of `x`, propagating NaN from both."""
        points = self._broadcast_argument(x)
        results = np.full(points.shape, np.nan)
        for index in np.ndindex(self.shape):
            if not np.isnan(self._sorted_draws[index][-1]):  # NaN sorts last.
                results[..., *index] = function(index, points[..., *index])
        return np.where(np.isnan(points), np.nan, results)[()]

    def _interpolate_kde(self, index: tuple[int, ...], x: Array) -> ArrayLike:
        grid, density = self.select(index).compute_kde()
        if not len(grid):
            return np.nan
        half_step = (grid[1] - grid[0]) / 2  # The grid points are cell midpoints.
        is_inside = (grid[0] - half_step <= x) & (x <= grid[-1] + half_step)
        return np.where(is_inside, np.interp(x, grid, density), 0.0)

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        return self._map_elements(self._interpolate_kde, x)

    @override
    def unconstrained_cdf(self, u: ArrayLike) -> Floats:
        draws = self._sorted_draws
        counts = self._map_elements(lambda i, u: np.searchsorted(draws[i], u, side="right"), u)
        return as_floats(counts / draws.shape[-1])

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        # A draw that equals `x` up to rounding error counts as `x`.
        return self.unconstrained_cdf(as_floats(x) + _compute_rounding_error(x))

    @override
    def strict_cdf(self, x: ArrayLike) -> Floats:
        return self.unconstrained_cdf(as_floats(x) - _compute_rounding_error(x))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        draws = self._sorted_draws
        levels = np.linspace(0, 1, draws.shape[-1])
        return self._map_elements(lambda i, q: np.interp(q, levels, draws[i], np.nan, np.nan), q)

    @override
    def hdi(self, prob: float = 0.95) -> tuple[Floats, Floats]:
        validate_probability("prob", prob)
        draws = self._pooled_draws
        with np.errstate(all="ignore"):
            limits = load_array_stats().hdi(draws, prob, axis=-1)
        limits = np.where(np.isnan(draws).any(axis=-1, keepdims=True), np.nan, limits)
        return self._reshape_results(limits[..., 0]), self._reshape_results(limits[..., 1])

    @override
    def compute_quadrature_rule(self, node_count: int = 0) -> WeightedPoints:
        # The means of blocks of sorted draws integrate as accurately as all of the draws.
        draws = self._sorted_draws
        starts = np.arange(0, draws.size, max(draws.size // _QUADRATURE_NODE_COUNT, 1))
        sizes = np.diff(starts, append=draws.size)
        return WeightedPoints(np.add.reduceat(draws, starts) / sizes, sizes / draws.size)
