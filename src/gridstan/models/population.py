"""The population of a hierarchical model, with the groups' rates integrated out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, override

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from gridstan.distributions.parametric import Beta, ConjugateRateMarginal, Gamma
from gridstan.models.log_density import Point
from gridstan.models.observations import SufficientStatistics
from gridstan.typing import Array

_GAUSS_NODE_COUNT = 8  # Exact to about 1e-13 over one octave.
_MIN_STIRLING_ARGUMENT = 1000  # From here, Stirling's series beats a difference of log gammas.
_PRIOR_SCALE_FACTOR = 5  # The prior of `mean` is nearly flat up to this times the typical rate.


def _compute_gauss_rule(values: Array, weights: Array) -> Array:
    """Return the nodes and weights of a discrete measure's Gauss rule (Golub and Welsch)."""
    scaled = np.interp(values, values[[0, -1]], [-1, 1])
    vandermonde = chebyshev.chebvander(scaled, _GAUSS_NODE_COUNT - 1)
    basis = np.linalg.qr(vandermonde * np.sqrt(weights)[:, None]).Q
    nodes, vectors = np.linalg.eigh(basis.T * scaled @ basis)
    return np.array([np.interp(nodes, [-1, 1], values[[0, -1]]), weights.sum() * vectors[0] ** 2])


def compress_values(values: Array, weights: Array | None = None) -> Array:
    """Return two rows: the distinct positive `values`, and their total `weights` (by default 1).

    An octave with many values is replaced by its Gauss rule. That sums log(a + x) and
    log Gamma(a + x) to about 1e-13 for any a > 0, so 10,000 groups cost little more than 100.
    """
    if weights is None:
        weights = np.ones(len(values))
    is_kept = (values > 0) & (weights > 0)
    distinct, inverse = np.unique(values[is_kept], return_inverse=True)
    table = np.array([distinct, np.bincount(inverse, weights[is_kept])], dtype=float)
    octave_starts = np.flatnonzero(np.diff(np.frexp(distinct)[1])) + 1
    return np.hstack(
        [
            _compute_gauss_rule(*octave) if octave.shape[1] > _GAUSS_NODE_COUNT else octave
            for octave in np.split(table, octave_starts, axis=1)
        ]
    )


def sum_log_rising_factorials(a: Array, compressed_counts: Array) -> Array:
    """Sum log(Gamma(a + k) / Gamma(a)) over the counts k, up to a constant, as -log Beta(a, k)."""
    counts, weights = compressed_counts
    smaller = np.minimum(a[:, None], counts)
    larger = np.maximum(a[:, None], counts)
    total = smaller + larger
    stirling = (larger - 0.5) * np.log1p(smaller / larger) + smaller * (np.log(total) - 1)
    stirling -= smaller / (12 * larger * total)
    direct = special.gammaln(total) - special.gammaln(larger)
    log_ratio = np.where(larger > _MIN_STIRLING_ARGUMENT, stirling, direct)
    return np.asarray((log_ratio - special.gammaln(smaller)) @ weights)


@dataclass(frozen=True, eq=False)
class Population(ABC):
    """The prior and the marginal likelihood of the two parameters `mean` and `spread`."""

    totals: SufficientStatistics
    increments: Array  # What each group's data add to the population's two natural parameters.

    location_name: ClassVar[str]  # The Stan program's parameter for the unconstrained mean.

    @abstractmethod
    def create_distribution(self, mean: Array, spread: Array) -> ConjugateRateMarginal:
        """Return the distribution of a group's rate."""

    @cached_property
    @abstractmethod
    def mean_prior(self) -> ConjugateRateMarginal:
        """The prior of `mean`."""

    @cached_property
    @abstractmethod
    def compressed_data(self) -> dict[str, Array]:
        """The results of `compress_values` that the likelihood takes, under their Stan names."""

    @abstractmethod
    def compute_log_likelihood(self, point: Point) -> Array:
        """Return the marginal log likelihood of all groups, up to a constant."""

    @abstractmethod
    def create_stan_constants(self) -> dict[str, object]:
        """Return the program's other data: the prior, the `overall` location and its `variance`."""

    def _estimate_typical_rate(self, events: Array) -> float:
        """Return the overall rate, or the groups' average if that is higher."""
        size = self.totals.size
        overall_rate = (events.sum() + 0.5) / size.sum()
        return float(max(overall_rate, (events[size > 0] / size[size > 0]).mean()))

    def compute_log_prior(self, point: Point) -> Array:
        """Return the log prior of `mean`, plus the half-normal log prior of `spread`."""
        half_normal = math.log(2 / math.pi) / 2 - point["spread"].value ** 2 / 2
        return np.asarray(self.mean_prior.logpdf(point["mean"].value) + half_normal)

    def compute_log_density(self, point: Point) -> Array:
        """Return the log posterior, up to a constant."""
        return np.asarray(self.compute_log_prior(point) + self.compute_log_likelihood(point))

    def convert_inits(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Convert initial values of `mean` and `spread` to the Stan program's parameters."""
        inits = {}
        if "spread" in values:
            inits["raw_spread"] = np.log(np.expm1(values["spread"]))
        if "mean" in values:
            inits[self.location_name] = self.mean_prior.support.unconstrain(values["mean"])
        return inits


class BetaPopulation(Population):
    """A beta population of proportions."""

    location_name = "log_odds"

    @override
    def create_distribution(self, mean: Array, spread: Array) -> Beta:
        return Beta(1 / (spread**2 * (1 - mean)), 1 / (spread**2 * mean))

    @cached_property
    @override
    def mean_prior(self) -> Beta:
        success_rate, failure_rate = map(self._estimate_typical_rate, self.increments)
        alpha = max(1, 1 / (_PRIOR_SCALE_FACTOR * failure_rate))
        beta = max(1, 1 / (_PRIOR_SCALE_FACTOR * success_rate))
        return Beta(alpha, beta)

    @cached_property
    @override
    def compressed_data(self) -> dict[str, Array]:
        successes, failures = map(compress_values, self.increments)
        trials = compress_values(self.totals.size)
        return {"successes": successes, "failures": failures, "trials": trials}

    @override
    def compute_log_likelihood(self, point: Point) -> Array:
        # Each group is beta-binomial: B(alpha + successes, beta + failures) / B(alpha, beta).
        alpha, beta = self.create_distribution(point["mean"].value, point["spread"].value).arguments
        successes, failures, trials = self.compressed_data.values()
        numerator = sum_log_rising_factorials(alpha, successes)
        numerator += sum_log_rising_factorials(beta, failures)
        return np.asarray(numerator - sum_log_rising_factorials(alpha + beta, trials))

    @override
    def create_stan_constants(self) -> dict[str, object]:
        successes, failures = self.increments.sum(axis=1) + 1
        return {
            "prior": list(self.mean_prior.params.values()),
            "overall": math.log(successes / failures),
            "variance": 1 / successes + 1 / failures,
        }


class GammaPopulation(Population):
    """A gamma population of rates."""

    location_name = "log_mean"

    @override
    def create_distribution(self, mean: Array, spread: Array) -> Gamma:
        return Gamma(spread**-2, spread**-2 / mean)

    @cached_property
    @override
    def mean_prior(self) -> Gamma:
        typical_rate = self._estimate_typical_rate(self.totals.events)
        return Gamma(1, 1 / (_PRIOR_SCALE_FACTOR * typical_rate))

    @cached_property
    @override
    def compressed_data(self) -> dict[str, Array]:
        events, exposure = self.totals
        return {
            "groups_by_count": compress_values(events),
            "groups_by_exposure": compress_values(exposure),
            "events_by_exposure": compress_values(exposure, events),
        }

    @override
    def compute_log_likelihood(self, point: Point) -> Array:
        # Each group is negative binomial. For y events in an exposure e, its likelihood is
        # Gamma(shape + y) / Gamma(shape) (1 + e / rate)^-shape (1 + rate / e)^-y.
        shape, rate = self.create_distribution(point["mean"].value, point["spread"].value).arguments
        exposures, group_counts = self.compressed_data["groups_by_exposure"]
        log_powers = shape * (np.log1p(exposures / rate[:, None]) @ group_counts)
        exposures, event_counts = self.compressed_data["events_by_exposure"]
        log_powers += np.log1p(rate[:, None] / exposures) @ event_counts
        log_gammas = sum_log_rising_factorials(shape, self.compressed_data["groups_by_count"])
        return np.asarray(log_gammas - log_powers)

    @override
    def create_stan_constants(self) -> dict[str, object]:
        events = self.totals.events.sum() + 1
        return {
            "prior_mean": self.mean_prior.mean(),
            "overall": math.log(events / self.totals.size.sum()),
            "variance": 1 / events,
        }
