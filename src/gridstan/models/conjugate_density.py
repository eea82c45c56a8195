"""The log density of one group of a conjugate likelihood, for the grid."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from gridstan.distributions.discrete import DiscreteMarginal
from gridstan.distributions.parametric import ParametricMarginal
from gridstan.distributions.population import estimate_unconstrained_moments
from gridstan.distributions.scipy_prior import ScipyPrior
from gridstan.distributions.transforms import ConstrainedValue, Support
from gridstan.models.likelihood import ConjugateLikelihood
from gridstan.models.log_density import LogDensitySpec, Point
from gridstan.models.observations import Observations, SufficientStatistics
from gridstan.models.prior_records import Prior, is_unserialized
from gridstan.typing import Array

type _ScalarPrior = ParametricMarginal | ScipyPrior | DiscreteMarginal

# With more groups, each grid starts near the closed form to save its search. The result does not
# depend on the start.
_MAX_SEARCHED_GROUPS = 20


@dataclass(frozen=True, eq=False)
class _GroupDensity:
    likelihood: ConjugateLikelihood
    prior: _ScalarPrior
    totals: SufficientStatistics
    anchor: ConstrainedValue | None = None

    def compute_log_prior(self, point: Point) -> Array:
        return np.asarray(self.prior.logpdf(point[self.likelihood.variable].value))

    def compute_log_likelihood(self, point: Point) -> Array:
        # The prior's support may be narrower, so measure from the likelihood's own bounds.
        value = self.likelihood.family.support.wrap_value(point[self.likelihood.variable].value)
        return self.likelihood.compute_log_likelihood(self.totals, value, None)

    def compute_log_density(self, point: Point) -> Array:
        if not isinstance(self.prior, ParametricMarginal):
            return np.asarray(self.compute_log_prior(point) + self.compute_log_likelihood(point))
        value = point[self.likelihood.variable]
        log_prior = self.likelihood.compute_log_prior(self.prior, value, self.anchor)
        log_likelihood = self.likelihood.compute_log_likelihood(self.totals, value, self.anchor)
        return np.asarray(log_prior + log_likelihood)

    def recenter(self, point: Point) -> LogDensitySpec:
        return replace(self, anchor=point[self.likelihood.variable]).to_spec()

    def to_spec(self) -> LogDensitySpec:
        variable = self.likelihood.variable
        family_support = self.likelihood.family.support
        lower = max(family_support.lower, self.prior.support.lower)
        upper = min(family_support.upper, self.prior.support.upper)
        spec = LogDensitySpec(
            {variable: Support(lower, upper)},
            self.compute_log_density,
            log_prior=None if is_unserialized(self.prior) else self.compute_log_prior,
            log_likelihood=self.compute_log_likelihood,
        )
        if isinstance(self.prior, DiscreteMarginal):
            return replace(spec, discrete_values={variable: self.prior.points})
        observed_rate = [self.totals.events / self.totals.size] if self.totals.size else []
        if isinstance(self.prior, ScipyPrior):
            points = np.sort(np.r_[self.prior.search_points, observed_rate])
            return replace(spec, search_points={variable: points}, may_be_multimodal=True)
        search_points = {}
        if not family_support.bound_count:
            search_points[variable] = np.sort([self.prior.mean(), *observed_rate])
        return replace(
            spec, search_points=search_points, uses_exact_logs=True, recenter=self.recenter
        )


def create_group_density(
    observations: Observations, prior: Prior, totals: SufficientStatistics, group_index: int
) -> LogDensitySpec:
    """Return the density of the group at `group_index` of `prior` and `totals`."""
    likelihood = cast(ConjugateLikelihood, observations.likelihood)
    group_prior = cast(_ScalarPrior, prior.get_element(group_index))
    group_totals = SufficientStatistics(totals.events[group_index], totals.size[group_index])
    initial_estimate = None
    has_many_groups = observations.group_count > _MAX_SEARCHED_GROUPS
    if has_many_groups and isinstance(group_prior, ParametricMarginal):
        posterior = likelihood.compute_posterior(group_prior, group_totals)
        initial_estimate = partial(
            estimate_unconstrained_moments, posterior.support, posterior.mean(), posterior.std()
        )
    return replace(
        _GroupDensity(likelihood, group_prior, group_totals).to_spec(),
        log_constant=partial(likelihood.compute_log_constant, observations, group_totals),
        initial_estimate=initial_estimate,
    )
