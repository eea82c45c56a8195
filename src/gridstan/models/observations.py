"""The data of a built-in model, and the interface of the likelihood that describes them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gridstan.columns import LabelColumn, factorize_groups, get_column_name
from gridstan.diagnosis import Problem
from gridstan.typing import Array, Record
from gridstan.validation import MAX_COUNT


class SufficientStatistics(NamedTuple):
    """For each group, the sum of the values and the sum of the sizes (trials or exposure)."""

    events: Array
    size: Array

    @property
    def rates(self) -> Array:
        """Events per unit of size; 0 for a group with no data."""
        return np.asarray(self.events / np.where(self.size > 0, self.size, np.inf))


class Likelihood(ABC):
    """The distribution of one row, and the names that go with it.

    `parameters` has an array for `variable`, followed by one for each of `nuisance_variables`.
    """

    function: ClassVar[str]  # The name of the public function, of its module and of the Stan file.
    title: ClassVar[str]
    variable: ClassVar[str]  # The parameter that groups are compared on.
    nuisance_variables: ClassVar[tuple[str, ...]] = ()
    values_name: ClassVar[str]  # The argument that holds the values.
    size_name: ClassVar[str | None] = None  # The argument that holds the sizes.
    outcome_name: ClassVar[str]  # The axis label of a prediction.
    is_count: ClassVar[bool] = True

    @abstractmethod
    def describe_totals(self, total: float, size: float) -> str:
        """Describe the data in words, as in `9 successes in 10 trials`."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, parameters: Sequence[Array], size: Array) -> Array:
        """Draw the value of a row of `size`, for each element of `parameters`."""

    @abstractmethod
    def compute_row_log_likelihood(
        self, values: Array, parameters: Sequence[Array], size: Array
    ) -> Array:
        """Return the log likelihood of each of `values`, with every constant."""

    def check_observations(self, observations: Observations) -> list[Problem]:
        """Return the ways in which `observations` contradict this likelihood."""
        return []


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows of a built-in model. `size` and `group` are scalars if all rows share them."""

    likelihood: Likelihood
    values: Array
    size: Array
    group: Array  # Each row's index into `labels`, or 0 if there are no labels.
    labels: tuple[str, ...] | None
    column_names: tuple[str | None, ...] = (None, None)  # The user's, of values and sizes.

    def __post_init__(self) -> None:
        for column in (self.values, self.size, self.group):
            column.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the parameter."""
        return () if self.labels is None else (len(self.labels),)

    @property
    def group_count(self) -> int:
        """The number of groups, which is 1 without labels."""
        return 1 if self.labels is None else len(self.labels)

    @cached_property
    def totals(self) -> SufficientStatistics:
        """The rows, summed by group."""
        return SufficientStatistics(self.sum_by_group(self.values), self.sum_by_group(self.size))

    def broadcast_to_rows(self, column: Array) -> Array:
        """Return `size` or `group` with one element for each row."""
        return np.broadcast_to(column, len(self))

    def select_rows(self, index: Array) -> Self:
        """Return the rows that an integer or boolean `index` selects."""
        size, group = (
            column[index] if column.ndim else column for column in (self.size, self.group)
        )
        return replace(self, values=self.values[index], size=size, group=group)

    def drop_empty_rows(self) -> Self:
        """Return the rows whose size is positive."""
        if self.size.all():
            return self
        return self.select_rows(self.broadcast_to_rows(self.size) > 0)

    def concatenate(self, earlier: Observations) -> Self:
        """Return the `earlier` rows followed by these, which must have all their labels."""
        index_by_label = {label: index for index, label in enumerate(self.labels or ())}
        new_indices = np.array([index_by_label[label] for label in earlier.labels or ()] or [0])
        earlier_group = new_indices[earlier.broadcast_to_rows(earlier.group)]
        return replace(
            self,
            values=np.r_[earlier.values, self.values],
            size=np.r_[earlier.broadcast_to_rows(earlier.size), self.broadcast_to_rows(self.size)],
            group=np.r_[earlier_group, self.broadcast_to_rows(self.group)],
        )

    def sum_by_group(self, term: ArrayLike) -> Array:
        """Sum `term`, which is a scalar or has one element for each row, within each group."""
        terms = self.broadcast_to_rows(np.asarray(term, float))
        if self.labels is None:
            return np.asarray(terms.sum(keepdims=True))
        return np.bincount(self.group, terms, self.group_count).astype(float)

    def _gather_parameters(self, parameters: Mapping[str, Array]) -> list[Array]:
        """Convert arrays of shape (..., group) to the likelihood's arrays of shape (..., row)."""
        names = (self.likelihood.variable, *self.likelihood.nuisance_variables)
        return [parameters[name][..., self.broadcast_to_rows(self.group)] for name in names]

    def replicate(self, rng: np.random.Generator, parameters: Mapping[str, Array]) -> Array:
        """Draw new values for the rows, given `parameters` of shape (..., group)."""
        return self.likelihood.simulate(rng, self._gather_parameters(parameters), self.size)

    def compute_log_likelihood(self, parameters: Mapping[str, Array]) -> Array:
        """Return each row's log likelihood, given `parameters` of shape (..., group)."""
        row_parameters = self._gather_parameters(parameters)
        return self.likelihood.compute_row_log_likelihood(self.values, row_parameters, self.size)

    def compute_total_log_likelihood(self, parameter: Array) -> float:
        """Return the log likelihood of all rows, given each group's value of the one parameter."""
        parameters = {self.likelihood.variable: parameter}
        if self.size.ndim or self.group.ndim:
            return float(self.compute_log_likelihood(parameters).sum())
        # Rows of one size and one group have few distinct values, so evaluate each once.
        values, counts = np.unique(self.values, return_counts=True)
        return float(replace(self, values=values).compute_log_likelihood(parameters) @ counts)

    @property
    def fingerprint_content(self) -> object:
        """What the rows add to a model's fingerprint. Any change would change seeded samples."""
        if len(self):
            return [self.likelihood.function, self.values, self.size, self.group, self.labels]
        return _EmptyRowsKey(
            f"Rows(kind={self.likelihood!r}, values={self.values!r}, size={self.size!r}, "
            f"group={self.group!r}, labels={self.labels!r}, headings={self.column_names!r})"
        )

    def to_record(self) -> Record:
        """Return the rows as stored in a file."""
        columns = {self.likelihood.values_name: _compact_counts(self.values)}
        if self.likelihood.size_name:
            columns[self.likelihood.size_name] = _compact_counts(self.size)
        return {
            "columns": columns,
            "group": _compact_counts(self.group),
            "labels": self.labels,
            "headings": self.column_names,
        }

    @classmethod
    def from_record(cls, record: Record, likelihood: Likelihood) -> Self:
        """Invert `to_record`."""
        return cls(
            likelihood,
            values=np.asarray(record["columns"][likelihood.values_name], float),
            size=np.asarray(record["columns"].get(likelihood.size_name, 1), float),
            group=np.asarray(record["group"], int),
            labels=record["labels"],
            column_names=record["headings"],
        )


class _EmptyRowsKey(str):
    """Text that is fingerprinted without quotes."""

    __repr__ = str.__str__


def _compact_counts(values: Array) -> Array:
    """Return `values` in the smallest integer dtype that holds them, or else unchanged."""
    counts = values.clip(0, MAX_COUNT)
    counts = counts.astype(np.min_scalar_type(int(counts.max(initial=0))))
    return np.asarray(counts if np.array_equal(counts, values) else values)


def create_observations(
    likelihood: Likelihood,
    values: Array,
    size: Array,
    groups: LabelColumn | None,
    columns: tuple[object, object],
) -> Observations:
    """Group validated rows. `columns` are the user's values and sizes, which may have names."""
    group = np.zeros((), int)
    labels = None
    if groups is not None:
        group, labels = factorize_groups(groups, likelihood.values_name, len(values))
    column_names = tuple(map(get_column_name, columns))
    return Observations(likelihood, values, size, group, labels, column_names)
