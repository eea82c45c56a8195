"""The groups of a model: independent of each other, or pooled through a population."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridstan.distributions.mixture import MixtureMarginal
from gridstan.distributions.parametric import ConjugateRateMarginal
from gridstan.distributions.population import PopulationPosterior
from gridstan.memory import check_available_memory
from gridstan.models.observations import SufficientStatistics
from gridstan.rng import RngFactory
from gridstan.typing import Array

POPULATION_VARIABLES = ("mean", "spread")
MAX_ARMS = 8  # Up to this many groups are taken as the arms of an experiment, and more are ranked.
_MIN_SPREAD = 1e-10  # Replaces a given grid point at 0, where the population is degenerate.


@dataclass(frozen=True, eq=False)
class Groups:
    """Labelled groups, each with one element of `variable`."""

    variable: str
    labels: tuple[str, ...]
    totals: SufficientStatistics  # As observed, including the earlier steps of an update.
    has_data: Array
    # One column for each group; groups with equal columns have the same posterior. For pooled
    # groups, it is what their data add to the two parameters of the population.
    increments: Array

    @property
    def raw_rates(self) -> Array:
        """Each group's observed rate; NaN if it has no data."""
        return np.where(self.totals.size > 0, self.totals.rates, np.nan)


@dataclass(frozen=True, eq=False)
class PooledGroups(Groups):
    """Groups whose rates follow by conjugacy from a fitted `mean` and `spread`."""

    create_population: Callable[[Array, Array], ConjugateRateMarginal]  # From mean and spread.

    def get_population(self, mean: Array, spread: Array) -> ConjugateRateMarginal:
        """Return the distribution of a new group's rate, for each `mean` and `spread`."""
        return self.create_population(mean, np.maximum(spread, _MIN_SPREAD))

    def create_rate_marginal(
        self, population_values: Mapping[str, Array], weights: Array, ess: float
    ) -> MixtureMarginal:
        """Return the rates' posterior, from the population's as weighted grid cells or draws."""
        posterior = PopulationPosterior(
            self.create_population,
            self.create_population(np.array(0.5), np.array(1.0)).support,
            population_values["mean"],
            np.maximum(population_values["spread"], _MIN_SPREAD),
            weights / weights.sum(),
            self.increments,
            ess,
        )
        return MixtureMarginal(posterior, self.increments)

    def draw_rates(
        self,
        population_draws: Mapping[str, Array],
        group_indices: Sequence[int],
        rng_factory: RngFactory,
    ) -> Array:
        """Draw rates of shape (group, draw), one for each of the flat `population_draws`."""
        population = self.get_population(population_draws["mean"], population_draws["spread"])
        check_available_memory(population.shape[0], len(group_indices))

        def draw_groups(rng: np.random.Generator, indices: Array) -> Array:
            posterior = population.add_increments(self.increments[:, indices])
            return posterior.draw(rng, posterior.shape)

        return rng_factory.draw_by_group(draw_groups, group_indices, population.shape[0])
