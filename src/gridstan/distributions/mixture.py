"""The posterior of pooled rates: a mixture of conjugate posteriors over the population."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.distributions.marginal import ElementIndex, Marginal, MonteCarloError
from gridstan.distributions.parametric import ConjugateRateMarginal
from gridstan.distributions.population import PopulationPosterior, estimate_unconstrained_moments
from gridstan.distributions.transforms import Support
from gridstan.parallel import split_into_slices
from gridstan.typing import Array, Floats, as_floats

_VALUES_PER_BATCH = 50_000  # Small enough to stay in the CPU cache.
_MAX_GROUPS_WITHOUT_THINNING = 300  # Up to here, means and sds use every population.
_MAX_MODE_Z = 6  # A density that still increases at this |z| has its mode on the bound.
_MAX_MODE_CANDIDATES = 24  # The modes of this many components start the search for the mixture's.


class MixtureMarginal(Marginal):
    """The rates of the groups whose `increments` have the shape (2, *shape).

    The solvers work in z = (u - center) / scale, where u is the unconstrained rate, and the center
    and the scale come from `estimate_unconstrained_moments`.
    """

    support: Support

    def __init__(self, populations: PopulationPosterior, increments: Array) -> None:
        self.populations = populations
        self.increments = increments
        self.shape = increments.shape[1:]
        self.support = populations.support

    @override
    def select(self, index: ElementIndex) -> Self:
        return type(self)(self.populations, self.increments[:, *index])

    def get_components(self) -> tuple[ConjugateRateMarginal, Array]:
        """Return one group's posterior under each thinned population, and the weights."""
        priors, weights = self.populations.thinned_components
        return priors.add_increments(self.increments), weights

    def get_new_group_marginal(self) -> MixtureMarginal:
        """Return the distribution of the rate of an unobserved group."""
        return MixtureMarginal(replace(self.populations, increments=np.zeros((2, 1))), np.zeros(2))

    def _compute_average(
        self,
        function: Callable[[ConjugateRateMarginal, Array], Floats],
        x: ArrayLike,
        thinned: bool = True,
    ) -> Floats:
        """Average `function(conditional posterior, x)` over the populations."""
        populations = self.populations
        priors, weights = populations.thinned_components if thinned else populations.all_components
        arrays = np.array(np.broadcast_arrays(x, *self.increments), float)
        columns = arrays.reshape(3, -1, 1)
        result = np.empty(columns.shape[1])
        for batch in split_into_slices(len(result), _VALUES_PER_BATCH // len(weights)):
            posteriors = priors.add_increments(columns[1:, batch])
            result[batch] = function(posteriors, columns[0, batch]) @ weights
        return result.reshape(arrays.shape[1:])[()]

    @cached_property
    def _deduplicated(self) -> tuple[MixtureMarginal, Array] | None:
        """The groups with distinct data and the inverse indices, or None if all are distinct."""
        distinct, inverse = np.unique(self.increments.reshape(2, -1), axis=1, return_inverse=True)
        if distinct.size == self.increments.size:
            return None
        return MixtureMarginal(self.populations, distinct), inverse

    @cached_property
    def _mean_and_sd(self) -> tuple[Floats, Floats]:
        if self._deduplicated:
            mixture, inverse = self._deduplicated
            return np.take(mixture.mean(), inverse), np.take(mixture.std(), inverse)
        thinned = self.populations.increments.shape[1] > _MAX_GROUPS_WITHOUT_THINNING
        mean = self._compute_average(lambda posterior, _: posterior.mean(), 0, thinned)
        variance = self._compute_average(
            lambda posterior, x: posterior.var() + (posterior.mean() - x) ** 2, mean, thinned
        )
        return mean, np.sqrt(variance)

    @override
    def mean(self) -> Floats:
        return self._mean_and_sd[0]

    @override
    def std(self) -> Floats:
        return self._mean_and_sd[1]

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        return self._compute_average(lambda posterior, x: posterior.pdf(x), x)

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return np.minimum(self._compute_average(lambda posterior, x: posterior.cdf(x), x), 1)

    @override
    def sf(self, x: ArrayLike) -> Floats:
        return np.minimum(self._compute_average(lambda posterior, x: posterior.sf(x), x), 1)

    def _to_rate(self, z: Array, center: Array, scale: Array) -> Array:
        return self.support.constrain(center + z * scale).value

    # SciPy's elementwise solvers drop the elements that have converged, so the two objective
    # functions take every per-group array as an argument.

    def _compute_probit_residual(
        self, z: Array, target: Array, center: Array, scale: Array, *increments: Array
    ) -> Array:
        """Return probit(CDF) - `target`. It is nearly linear in `z`, so solvers converge fast."""
        mixture = MixtureMarginal(self.populations, np.array(increments))
        cdf = mixture.cdf(self._to_rate(z, center, scale))
        return np.asarray(special.ndtri(np.clip(cdf, 1e-300, 1 - 1e-16)) - target)

    def _compute_negative_pdf(
        self, z: Array, center: Array, scale: Array, *increments: Array
    ) -> Floats:
        mixture = MixtureMarginal(self.populations, np.array(increments))
        return -mixture.pdf(self._to_rate(z, center, scale))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        from scipy.optimize import elementwise

        if self._deduplicated and np.shape(q)[-1:] in ((), (1,)):  # All groups share the levels.
            mixture, inverse = self._deduplicated
            return np.take(mixture.ppf(q), inverse, axis=-1)

        q = np.asarray(q, float)
        is_interior = (q > 0) & (q < 1)
        # Rounding can keep the sum of the weights from coming closer to 1.
        target = special.ndtri(np.where(is_interior, np.clip(q, 1e-299, 1 - 1e-14), 0.5))
        center, scale = estimate_unconstrained_moments(self.support, *self._mean_and_sd)
        arguments = (target, center, scale, *self.increments)
        bracket = elementwise.bracket_root(
            self._compute_probit_residual, target - 0.75, target + 0.25, args=arguments
        ).bracket
        tolerances = {"fatol": 1e-6, "xatol": 1e-9}
        root = elementwise.find_root(
            self._compute_probit_residual, bracket, args=arguments, tolerances=tolerances
        )
        quantiles = np.where(is_interior, self._to_rate(root.x, center, scale), np.nan)
        bounds = [self.support.lower, self.support.upper]
        return as_floats(np.select([q == 0, q == 1], bounds, quantiles))

    @override
    def mode(self) -> Floats:
        # Only the bulk is searched, because improbable populations can add a spike at a bound.
        from scipy.optimize import elementwise

        if self._deduplicated:
            mixture, inverse = self._deduplicated
            return np.take(mixture.mode(), inverse)

        center, scale = estimate_unconstrained_moments(self.support, *self._mean_and_sd)
        arguments = (center, scale, *self.increments)
        candidates = self._list_mode_candidates(center, scale)
        best_index = self._compute_negative_pdf(candidates, *arguments).argmin(axis=0)
        middle = np.clip(best_index, 1, len(candidates) - 2)[None]
        bracket = [np.take_along_axis(candidates, middle + step, 0)[0] for step in (-1, 0, 1)]
        with np.errstate(invalid="ignore"):  # Candidates can coincide.
            result = elementwise.find_minimum(
                self._compute_negative_pdf, bracket, args=arguments, tolerances={"xatol": 1e-5}
            )
        z = np.where(result.success, result.x, bracket[1])
        is_lower = (best_index == 0) | (z <= -_MAX_MODE_Z)
        is_upper = (best_index == len(candidates) - 1) | (z >= _MAX_MODE_Z)
        bounds = [self.support.lower, self.support.upper]
        return as_floats(np.select([is_lower, is_upper], bounds, self._to_rate(z, center, scale)))

    def _list_mode_candidates(self, center: Array, scale: Array) -> Array:
        """Return starting values of z, sorted along a new first axis."""
        priors, weights = self.populations.thinned_components
        densest_indices = np.argsort(-weights / priors.std())[:_MAX_MODE_CANDIDATES]
        modes = [priors.select(i).add_increments(self.increments).mode() for i in densest_indices]
        z = (self.support.unconstrain(modes) - center) / scale
        z = np.nan_to_num(z, nan=-_MAX_MODE_Z)  # A U-shaped component has no mode.
        fixed_z = [np.full(self.shape, value) for value in (-_MAX_MODE_Z, -2, 0, _MAX_MODE_Z)]
        return np.sort([*np.clip(z, -_MAX_MODE_Z, _MAX_MODE_Z), *fixed_z], axis=0)

    @override
    def compute_monte_carlo_error(self) -> MonteCarloError:
        # An upper bound, because the rate is integrated out instead of sampled.
        error = self.std() / np.sqrt(self.populations.ess)
        return MonteCarloError(error, error, self.populations.ess)
