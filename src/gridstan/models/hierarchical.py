"""Partial pooling: groups whose rates come from a population that is itself estimated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast, override

import numpy as np
from numpy.typing import ArrayLike

from gridstan.columns import LabelColumn, reject_misaligned_indexes
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.prediction import create_predictive
from gridstan.distributions.transforms import Support
from gridstan.errors import ParameterError
from gridstan.models.beta_binomial import create_binomial_observations
from gridstan.models.built_in import BuiltInModel
from gridstan.models.design import Design, apply_design
from gridstan.models.gamma_poisson import create_poisson_observations
from gridstan.models.groups import PooledGroups
from gridstan.models.likelihood import ConjugateLikelihood, find_likelihood_class
from gridstan.models.log_density import LogDensitySpec
from gridstan.models.model import ParameterMapping, StanProblem
from gridstan.models.observations import Observations
from gridstan.models.population import BetaPopulation, GammaPopulation, Population
from gridstan.stan.program import load_built_in_program
from gridstan.typing import Array, Record

_POPULATION_CLASSES: dict[str, type[Population]] = {
    "beta_binomial": BetaPopulation,
    "gamma_poisson": GammaPopulation,
}
_MEAN_SEARCH_LEVELS = [1e-4, 0.99]  # The grid searches closely between these prior quantiles.
_SPREAD_SEARCH_POINTS = np.array([0.02, 5])
_BATCH_SIZE = 4096  # Small, since each point takes a term for each compressed value.


def _choose_adapt_delta(nonzero_group_count: int) -> float:
    """With fewer groups the posterior is further from normal, and NUTS needs shorter steps."""
    if nonzero_group_count < 5:
        return 0.998
    if nonzero_group_count < 100:
        return 0.99
    return 0.9


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalModel(BuiltInModel):
    """Pooled rates. The methods fit the population's `mean` and `spread`, and each rate follows."""

    @property
    def likelihood(self) -> ConjugateLikelihood:
        """The likelihood of `observations`."""
        return cast(ConjugateLikelihood, self.observations.likelihood)

    @property
    @override
    def function(self) -> str:
        return f"pooled_{self.likelihood.function}"

    @property
    @override
    def title(self) -> str:
        return f"pooled {self.likelihood.title}"

    @cached_property
    def _population(self) -> Population:
        increments = self.likelihood.compute_increments(*self.totals)
        return _POPULATION_CLASSES[self.likelihood.function](self.totals, increments)

    @property
    def _supports(self) -> dict[str, Support]:
        return {"mean": self._population.mean_prior.support, "spread": Support(0)}

    @override
    def describe_prior(self) -> str:
        return f"mean ~ {self._population.mean_prior}, spread ~ half-Normal(0, 1)"

    @property
    @override
    def prior_unavailable_reason(self) -> str:
        return (
            "a pooled model's prior takes its scale from the data. Set the priors yourself with "
            "custom_model."
        )

    @cached_property
    @override
    def groups(self) -> PooledGroups:
        return PooledGroups(
            self.likelihood.variable,
            self.observations.labels or (),
            self.observations.totals,
            has_data=self.observations.totals.size > 0,
            increments=self._population.increments,
            create_population=self._population.create_distribution,
        )

    @cached_property
    @override
    def densities(self) -> Sequence[LogDensitySpec]:
        mean_search_points = np.asarray(self._population.mean_prior.ppf(_MEAN_SEARCH_LEVELS))
        density = LogDensitySpec(
            self._supports,
            self._population.compute_log_density,
            log_prior=self._population.compute_log_prior,
            log_likelihood=self._population.compute_log_likelihood,
            search_points={"mean": mean_search_points, "spread": _SPREAD_SEARCH_POINTS},
            batch_size=_BATCH_SIZE,
        )
        return [density]

    @cached_property
    @override
    def stan(self) -> StanProblem:
        compressed_data = self._population.compressed_data
        data = {
            "rows": [table.shape[1] for table in compressed_data.values()],
            "groups": self.groups.has_data.sum(),
            **compressed_data,
            **self._population.create_stan_constants(),
        }
        return StanProblem(
            load_built_in_program(f"{self.function}.stan", tuple(self._supports)),
            data,
            ParameterMapping(self._supports, (), self._population.convert_inits),
            _choose_adapt_delta(int(np.count_nonzero(self.totals.events))),
        )

    @override
    def compute_log_prior(self, draws: Mapping[str, Array]) -> Array:
        point = {name: support.wrap_value(draws[name]) for name, support in self._supports.items()}
        return self._population.compute_log_prior(point)

    @override
    def create_predictive(self, parameter: Marginal, group_index: int, size: Array) -> Marginal:
        return create_predictive(parameter, self.likelihood, size)

    @property
    @override
    def fingerprint_content(self) -> object:
        return {"overdispersed": self.overdispersed}, self.observations.fingerprint_content

    @override
    def to_record(self) -> Record:
        return {
            "function": self.function,
            "rows": self.observations.to_record(),
            "overdispersed": self.overdispersed,
            "design": self.design and self.design.to_record(),
        }

    @classmethod
    @override
    def from_record(cls, record: Record) -> Self:
        likelihood = find_likelihood_class(record["function"].removeprefix("pooled_"))()
        observations = Observations.from_record(record["rows"], likelihood)
        design = Design.from_record(record.get("design"))
        return cls(observations, record["overdispersed"], design=design)


def _create_model(
    observations: Observations,
    overdispersed: bool,
    strata: LabelColumn | None,
    clusters: LabelColumn | None,
) -> HierarchicalModel:
    if observations.labels is None:
        labels = tuple(str(index + 1) for index in range(len(observations)))
        observations = replace(observations, group=np.arange(len(observations)), labels=labels)
    group_count = np.count_nonzero(observations.totals.size)
    if group_count < 2:
        raise ParameterError(
            observations.likelihood.values_name,
            f"must have data for at least 2 groups to pool, got {group_count}. Add groups, or use "
            "the model without pooling.",
        )
    observations, design = apply_design(observations, strata, clusters)
    return HierarchicalModel(observations, overdispersed, design=design)


def pooled_beta_binomial(
    successes: ArrayLike,
    trials: ArrayLike = 1,
    *,
    groups: LabelColumn | None = None,
    strata: LabelColumn | None = None,
    clusters: LabelColumn | None = None,
    overdispersed: bool = False,
) -> HierarchicalModel:
    """Define a hierarchical model of proportions, in which small groups borrow from the rest.

    The model is::

        successes[g] ~ Binomial(trials[g], theta[g])
        theta[g] ~ Beta(1 / (spread^2 (1 - mean)), 1 / (spread^2 mean))
        mean ~ Beta(max(1, 1 / (5 f)), max(1, 1 / (5 s)))
        spread ~ half-Normal(0, 1)

    `mean` is the population's mean, and `spread` is about the sd of its log odds. s and f are the
    data's typical rates of success and failure, so the prior of `mean` is flat unless one is rare.

    Parameters
    ----------
    successes : array_like
        A count for each row. With one trial in each row, the values may also be True and False,
        or "yes" and "no".
    trials : array_like, default 1
        The number of trials: one for all rows, or one for each.
    groups : array_like, optional
        A label for each row. By default each row is a group, numbered from 1.
    strata : array_like, optional
        A label for each row, crossed with `groups`, such as a day or a segment. Groups are
        compared within strata, and each estimate is standardized to the same mix of them. Strata
        that lack a group are dropped, and counted in a note.
    clusters : array_like, optional
        A label for each row, for the unit that was sampled or assigned, such as a user. Each lies
        within one group, which needs at least four. The intervals allow for their correlation.
    overdispersed : bool, default False
        Whether to allow for a proportion that also varies between the rows of one group.

    Returns
    -------
    Model
        The model, to pass to `fit_grid` or `fit_mcmc`.

    Raises
    ------
    InputError
        If a count is invalid, or fewer than two groups have data.

    Examples
    --------
    >>> import gridstan as gs
    >>> model = gs.pooled_beta_binomial([1, 30], [2, 200], groups=["small", "large"])
    >>> gs.fit_grid(model).parameters
    ['mean', 'spread', 'theta[small]', 'theta[large]']
    """
    reject_misaligned_indexes(successes=successes, groups=groups, strata=strata, clusters=clusters)
    observations = create_binomial_observations(successes, trials, groups)
    return _create_model(observations, overdispersed, strata, clusters)


def pooled_gamma_poisson(
    counts: ArrayLike,
    *,
    exposure: ArrayLike | None = None,
    groups: LabelColumn | None = None,
    strata: LabelColumn | None = None,
    clusters: LabelColumn | None = None,
    overdispersed: bool = False,
) -> HierarchicalModel:
    """Define a hierarchical model of rates, in which small groups borrow from the rest.

    The model is::

        counts[g] ~ Poisson(lambda[g] * exposure[g])
        lambda[g] ~ Gamma(1 / spread^2, 1 / (spread^2 mean))
        mean ~ Exponential, with a mean of 5 times the data's typical rate
        spread ~ half-Normal(0, 1)

    `mean` is the population's mean, and `spread` is its sd divided by its mean.

    Parameters
    ----------
    counts : array_like
        A count of events for each row.
    exposure : array_like, optional
        The time or size behind each count: one for all rows, or one for each. It is 1 by default.
    groups : array_like, optional
        A label for each row. By default each row is a group, numbered from 1.
    strata : array_like, optional
        A label for each row, crossed with `groups`, such as a day or a segment. Groups are
        compared within strata, and each estimate is standardized to the same mix of them. Strata
        that lack a group are dropped, and counted in a note.
    clusters : array_like, optional
        A label for each row, for the unit that was sampled or assigned, such as a user. Each lies
        within one group, which needs at least four. The intervals allow for their correlation.
    overdispersed : bool, default False
        Whether to allow for a rate that also varies between the rows of one group.

    Returns
    -------
    Model
        The model, to pass to `fit_grid` or `fit_mcmc`.

    Raises
    ------
    InputError
        If a count or an exposure is invalid, or fewer than two groups have data.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.fit_grid(gs.pooled_gamma_poisson([5, 1], exposure=[94.3, 15.7])).parameters
    ['mean', 'spread', 'lambda[1]', 'lambda[2]']
    """
    reject_misaligned_indexes(counts=counts, groups=groups, strata=strata, clusters=clusters)
    observations = create_poisson_observations(counts, exposure, groups)
    return _create_model(observations, overdispersed, strata, clusters)
