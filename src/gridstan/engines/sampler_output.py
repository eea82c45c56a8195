"""The output of a sampler run, and its construction from one table per chain."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gridstan.errors import InputError
from gridstan.typing import Array

type ArraysByName = Mapping[str, Array]

# Diagnostics need these statistics for every transition, including those that thinning drops.
TRANSITION_STATISTICS = ("diverging", "tree_depth", "reached_max_treedepth", "energy")
_ARVIZ_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "n_divergent__": "diverging",  # The name in early Stan releases.
    "energy__": "energy",
}
_INDEX_PATTERN = re.compile(r"\.(\d+)")  # A one-based index in a column name such as `m.2.3`.


class StanMessage(NamedTuple):
    """A message from Stan's console output, and its number of occurrences."""

    text: str
    times: int


@dataclass(frozen=True, eq=False, kw_only=True)
class SamplerOutput:
    """The draws, sampler statistics and console messages of a run.

    Arrays have shape (chain, draw, *shape). Statistics use ArviZ's names, such as `diverging`.
    """

    draws: ArraysByName
    statistics: ArraysByName
    warmup_draws: ArraysByName = field(default_factory=dict)
    warmup_statistics: ArraysByName = field(default_factory=dict)
    # `TRANSITION_STATISTICS` of every recorded transition after warm-up, before thinning.
    transitions: ArraysByName
    # The fraction of all transitions after warm-up that `transitions` contains.
    recorded_transition_fraction: float = 1.0
    rejections: tuple[StanMessage, ...] = ()  # The reasons for rejected proposals.
    failures: tuple[StanMessage, ...] = ()  # The errors in generated quantities.
    stan_version: str | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The number of chains, and the number of retained draws per chain."""
        arrays = {**self.draws, **self.statistics}.values()
        chain_count, draw_count = next(iter(arrays)).shape[:2]
        return chain_count, draw_count


def group_columns_by_variable(columns: Sequence[str]) -> ArraysByName:
    """Map each variable to the indices of its Stan CSV columns, arranged in the variable's shape.

    Each component of a tuple or a complex number is a separate variable.
    """
    elements_by_variable: dict[str, dict[tuple[int, ...], int]] = defaultdict(dict)
    for column_index, column in enumerate(columns):
        name = _INDEX_PATTERN.sub("", column).replace(":", ".")
        element = tuple(map(int, _INDEX_PATTERN.findall(column)))
        elements_by_variable[name][element] = column_index

    column_indices = {}
    for name, column_by_element in elements_by_variable.items():
        elements = sorted(column_by_element)
        shape = elements[-1]  # Stan's indices are one-based.
        if math.prod(shape) != len(elements):
            raise InputError(
                f"The columns of {name} do not form a complete array of shape {shape}. "
                "Pass unmodified Stan CSV files."
            )
        column_indices[name] = np.reshape([column_by_element[key] for key in elements], shape)
    return column_indices


def _stack_variables(columns: Sequence[str], chains: Sequence[Array]) -> ArraysByName:
    """Convert a (column, draw) array per chain to a (chain, draw, *shape) array per variable."""
    values = np.stack(chains, axis=1)
    if not values.size:
        return {}
    # The draws of each element stay contiguous, which is the access pattern of summary statistics.
    return {
        name: np.moveaxis(np.ascontiguousarray(values[indices]), (-2, -1), (0, 1))
        for name, indices in group_columns_by_variable(columns).items()
    }


def _select_draws(variables: ArraysByName) -> ArraysByName:
    """Return the program's variables, without the sampler's."""
    return {name: values for name, values in variables.items() if not name.endswith("__")}


def _select_statistics(variables: ArraysByName, fixed_param: bool) -> ArraysByName:
    """Return the sampler's variables under ArviZ's names. Only lp__ applies to `fixed_param`."""
    statistics = {
        _ARVIZ_NAMES.get(name, name): values
        for name, values in variables.items()
        if name == "lp__" or (name.endswith("__") and not fixed_param)
    }
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"].astype(bool)
    return statistics


def create_sampler_output(
    columns: Sequence[str], tables: Iterable[Array], warmup_rows: int, thin: int, fixed_param: bool
) -> SamplerOutput:
    """Build the output from one (row, column) table per chain.

    Draws and statistics are thinned by `thin`; `transitions` is not.
    """
    transition_indices = [
        index
        for index, column in enumerate(columns)
        if _ARVIZ_NAMES.get(column) in TRANSITION_STATISTICS
    ]
    warmup_chains = []
    sampling_chains = []
    transition_chains = []
    for table in tables:
        # Copy the slices, so that each unthinned table can be freed.
        warmup_chains.append(table[:warmup_rows:thin].T.copy())
        sampling_chains.append(table[warmup_rows::thin].T.copy())
        transition_chains.append(table[warmup_rows:, transition_indices].T)

    warmup = _stack_variables(columns, warmup_chains)
    sampling = _stack_variables(columns, sampling_chains)
    transition_columns = [columns[index] for index in transition_indices]
    transitions = _stack_variables(transition_columns, transition_chains)
    return SamplerOutput(
        draws=_select_draws(sampling),
        statistics=_select_statistics(sampling, fixed_param),
        warmup_draws=_select_draws(warmup),
        warmup_statistics=_select_statistics(warmup, fixed_param),
        transitions=_select_statistics(transitions, fixed_param),
    )
