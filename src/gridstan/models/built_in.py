"""The base class of the models that have rows."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np

from gridstan.diagnosis import Problem
from gridstan.distributions.marginal import Marginal
from gridstan.errors import InputError
from gridstan.formatting import format_count, format_list
from gridstan.models import overdispersion
from gridstan.models.design import Design
from gridstan.models.model import Model
from gridstan.models.observations import Observations, SufficientStatistics
from gridstan.models.standardization import compute_effective_totals
from gridstan.typing import Array
from gridstan.validation import validate_bool


@dataclass(frozen=True, eq=False, repr=False)
class BuiltInModel(Model):
    """A model of rows, which it can check, replicate and predict."""

    observations: Observations
    overdispersed: bool = False
    extra_notes: tuple[str, ...] = ()  # From whatever chose or filtered the model.
    design: Design | None = None  # It allows for overdispersion too, so it overrides that option.

    def __post_init__(self) -> None:
        validate_bool("overdispersed", self.overdispersed)

    @abstractmethod
    def describe_prior(self) -> str:
        """Describe the prior in one line."""

    @abstractmethod
    def compute_log_prior(self, draws: Mapping[str, Array]) -> Array:
        """Return the log prior of `draws`, which have shape (chain, draw, *shape)."""

    @abstractmethod
    def create_predictive(self, parameter: Marginal, group_index: int, size: Array) -> Marginal:
        """Return the distribution of a new row of `size`, given one group's posterior."""

    def with_observations(self, observations: Observations) -> Self:
        """Return the model of other `observations`, with the same prior."""
        return replace(self, observations=observations)

    def validate_predictable(self) -> None:
        """Raise if a prediction from this model would be wrong."""
        if self.design:
            raise InputError(
                "fit has strata or clusters, and a new row depends on which one it is in. To "
                "predict it, fit only one stratum's rows, or sum the rows of each cluster."
            )
        if self.is_discounted:
            raise InputError(
                "fit has overdispersed rows, and a prediction from their average rate would be too "
                "narrow. Pool the rows, with one row per group, and predict with new_group=True."
            )

    @property
    @override
    def function(self) -> str:
        return self.observations.likelihood.function

    @property
    @override
    def title(self) -> str:
        return self.observations.likelihood.title

    @cached_property
    def _design_effects(self) -> Array:
        return overdispersion.compute_design_effects(self.observations)

    @cached_property
    def totals(self) -> SufficientStatistics:
        """What the likelihood takes: the observed totals, or the effective ones."""
        if self.design:
            return compute_effective_totals(self.observations, self.design)
        events, size = self.observations.totals
        if not self.overdispersed:
            return self.observations.totals
        return SufficientStatistics(events / self._design_effects, size / self._design_effects)

    @property
    def effective_sizes(self) -> Array:
        """For each group, a number that is proportional to the precision of its estimate."""
        return self.totals.size

    def describe_independent_unit(self) -> str:
        """Return a sentence on what the model takes as independent."""
        likelihood = self.observations.likelihood
        if self.design and self.design.clusters:
            name = self.design.clusters.column_name
            unit = f"value of {name}" if name else "cluster"
        elif self.overdispersed or self.design or not likelihood.is_count:
            unit = "row"
        else:
            unit = "trial" if likelihood.size_name == "trials" else "event"
        return f"Each {unit} is taken as one independent unit."

    @property
    def is_discounted(self) -> bool:
        """Whether the posterior is of effective totals, and so has no likelihood for each row."""
        if self.design:
            return True
        return self.overdispersed and bool((self.totals.size < self.observations.totals.size).any())

    @property
    @override
    def description(self) -> Mapping[str, str]:
        events, size = self.observations.totals
        data = self.observations.likelihood.describe_totals(events.sum(), size.sum())
        if self.observations.labels is not None:
            data += f", in {format_count(self.observations.group_count, 'group')}"
        return {"Prior": self.describe_prior(), "Data": data}

    @property
    @override
    def notes(self) -> list[str]:
        notes = list(self.extra_notes)
        labels = self.observations.labels
        empty_indices = np.flatnonzero(self.observations.totals.size == 0)
        if labels and len(empty_indices):
            names = format_list((labels[index] for index in empty_indices), 4)
            notes.append(
                f"There are no data for {names}. What is shown for such a group is only the prior, "
                "and rankings leave it out."
            )
        if self.design:
            notes += self.design.notes
        elif self.overdispersed:
            notes.append(overdispersion.describe_design_effects(self._design_effects))
        return notes

    @cached_property
    @override
    def check_failures(self) -> list[Problem]:
        return self._check_observations()

    def _check_observations(self) -> list[Problem]:
        if self.overdispersed or self.design:
            return []
        return self.observations.likelihood.check_observations(self.observations)
