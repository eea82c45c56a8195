"""The names in a fit: variables, such as `theta`, and their elements, such as `theta[B]`."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from gridstan.errors import ParameterError
from gridstan.formatting import format_list

type ParameterSelection = str | Sequence[str] | None  # Variables or elements; None selects all.
type AxisLabels = Mapping[str, Sequence[Sequence[str]]]  # For each variable, each axis's labels.


class UnknownParameterError(ParameterError, KeyError):
    """Also a KeyError, so that a fit behaves as a mapping."""


class ParameterIndex:
    """Resolve the names of variables and elements. Iteration yields the elements."""

    def __init__(self, labels: AxisLabels) -> None:
        self.labels = labels

    def list_elements(self, variable: str) -> list[str]:
        """Return the names of the elements of `variable`, in C order."""
        if not self.labels[variable]:
            return [variable]
        indices = itertools.product(*self.labels[variable])
        return [f"{variable}[{','.join(index)}]" for index in indices]

    @cached_property
    def _locations(self) -> dict[str, tuple[str, int]]:
        return {
            name: (variable, flat_index)
            for variable in self.labels
            for flat_index, name in enumerate(self.list_elements(variable))
        }

    def locate(self, name: str) -> tuple[str, int]:
        """Return the variable of the element `name`, and its flat index in that variable."""
        if name not in self._locations:
            detail = f"must be one of {format_list(self)}, got {name!r}."
            raise UnknownParameterError("parameter", detail)
        return self._locations[name]

    @property
    def displayed_variables(self) -> list[str]:
        """The variables for displays and reports, smallest first, without model-checking output."""
        variables = [
            name
            for name in self.labels
            if name not in ("log_lik", "lprior") and not name.endswith("_rep")
        ]
        return sorted(
            variables or self.labels, key=lambda name: math.prod(map(len, self.labels[name]))
        )

    def resolve(self, selection: ParameterSelection) -> list[str]:
        """Return `selection` as a validated list of variables and elements."""
        if selection is None:
            return list(self.labels)
        if isinstance(selection, str) or not isinstance(selection, Iterable):
            selection = [str(selection)]
        names = list(selection)
        for name in names:
            if name not in self.labels:
                self.locate(name)
        return names

    def expand(self, selection: ParameterSelection) -> list[str]:
        """Return `selection` with each variable replaced by its elements."""
        elements = []
        for name in self.resolve(selection):
            elements += self.list_elements(name) if name in self.labels else [name]
        return elements

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __contains__(self, name: str) -> bool:
        return name in self.labels or name in self._locations
