"""Names and labels for the axes of a Stan program's arrays: ArviZ's `dims` and `coords`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridstan.columns import convert_to_pandas
from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_list
from gridstan.stan.program import Program
from gridstan.typing import Array, Record
from gridstan.validation import create_parameter_error

type Label = str | int | float
type Shapes = Mapping[str, tuple[int, ...]]

SAMPLE_DIMS = ("chain", "draw")
_POSITION_HINT = "or pass .to_numpy() to match by position."


@dataclass(frozen=True)
class Coordinates:
    """An axis that has no name, or whose name has no labels, is numbered from 1."""

    coords: Mapping[str, Sequence[Label]] = field(default_factory=dict)  # By dimension.
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Of variables' leading axes.

    def get_dims(self, variable: str) -> Sequence[str]:
        """Return the named axes of `variable`. A part, such as `z.real`, has those of `z`."""
        return self.dims.get(variable.split(".")[0], ())

    def get_labels(self, variable: str, shape: tuple[int, ...]) -> list[list[str]]:
        """Return the labels of each axis of `variable`, which has `shape`."""
        return [
            [str(label) for label in self.coords.get(dim, range(1, length + 1))]
            for length, dim in itertools.zip_longest(shape, self.get_dims(variable))
        ]

    def link_observed_dims(self, data: Record, draws: Mapping[str, Array]) -> Coordinates:
        """Share dimensions between `y`, `y_rep` and `log_lik`, where only some of them have any."""
        dims = dict(self.dims)
        matches = match_observed_data(data, draws)
        for name, data_name in matches.items():
            if name in dims:
                dims.setdefault(data_name, dims[name])
        for name, data_name in matches.items():
            if data_name in dims:
                dims.setdefault(name, dims[data_name])
        return Coordinates(self.coords, dims)

    def align_data(self, raw_data: Mapping[str, object], values: Record) -> Record:
        """Reorder `values` to match the axes' labels, where `raw_data` has labels of its own."""
        aligned = dict(values)
        index_by_dim = {dim: pd.Index(labels).astype(str) for dim, labels in self.coords.items()}
        for name in filter(raw_data.__contains__, values):
            dims = self.get_dims(name)
            for axis, index in _get_label_indexes(raw_data[name]).items():
                if axis >= len(dims):
                    _reject_permuted_labels(name, index, index_by_dim.values())
                    continue
                target = index_by_dim.setdefault(dims[axis], index)
                if index.equals(target) or not index.isin(target).any():
                    continue
                if index.has_duplicates or sorted(index) != sorted(target):
                    raise InputError(
                        f"data: {name} is labelled {format_list(index)}, but its axis has "
                        f"{format_list(target)}. Reindex it, {_POSITION_HINT}"
                    )
                aligned[name] = aligned[name].take(index.get_indexer(target), axis)
        return aligned

    def validate_shapes(self, shapes: Shapes) -> None:
        """Raise if the names or labels do not fit variables of these `shapes`."""
        known_lengths = {
            dim: (len(labels), f"coords[{dim!r}] has {len(labels):,} labels")
            for dim, labels in self.coords.items()
        }
        for variable, shape in shapes.items():
            dims = self.get_dims(variable)
            if not dims:
                continue
            if len(dims) > len(shape):
                rule = f"have at most one name for each of {len(shape)} axes"
                raise create_parameter_error(f"dims[{variable!r}]", rule, dims)
            for dim, length in zip(dims, shape, strict=False):
                actual = f"{variable} has {length:,} along {dim!r}"
                expected_length, expected = known_lengths.setdefault(dim, (length, actual))
                if length != expected_length:
                    raise InputError(f"{expected}, but {actual}. Make them match.")
            elements = itertools.product(*self.get_labels(variable, shape))
            if len(set(map(",".join, elements))) < np.prod(shape):
                detail = f"gives two elements of {variable} one name. Remove commas from labels."
                raise ParameterError("coords", detail)


def _reject_permuted_labels(name: str, index: pd.Index, targets: Iterable[pd.Index]) -> None:
    """Raise if the unnamed axis `index` holds a named axis's labels in another order."""
    if any(set(index) == set(target) and not index.equals(target) for target in targets):
        raise InputError(
            f"data: {name} has an axis's labels in another order. Name its axis in dims, "
            f"{_POSITION_HINT}"
        )


def _get_label_indexes(value: object) -> dict[int, pd.Index]:
    """Return the labels of a Series, DataFrame or DataArray by axis, except default ranges."""
    indexes = getattr(value, "axes", [])
    if hasattr(value, "get_index") and hasattr(value, "dims"):
        indexes = [value.get_index(dim) for dim in value.dims]
    return {
        axis: index.to_flat_index().astype(str)
        for axis, index in enumerate(indexes)
        if not index.equals(pd.RangeIndex(len(index)))
    }


def _validate_labels(dim: str, labels: object) -> list[Label]:
    """Keep numeric labels as numbers, for xarray's `sel`, and convert any others to text."""
    name = f"coords[{dim!r}]"
    is_list = isinstance(labels, Iterable) and not isinstance(labels, str | bytes | Mapping | Set)
    if not is_list or getattr(labels, "ndim", 1) != 1:
        raise create_parameter_error(name, "be a list with a label for each element", labels)
    index = pd.Index(list(convert_to_pandas(labels)), tupleize_cols=False)
    if index.dtype.kind not in "iuf" and not index.hasnans:
        index = index.astype(str)
    if index.hasnans or index.has_duplicates:
        raise ParameterError(
            name,
            "has a label that is missing or occurs more than once. Give each element a unique "
            "label, in the order of Stan's indices.",
        )
    return list(index.tolist())


def get_data_shapes(data: Record) -> Shapes:
    """Return the shapes of the data that are real numbers or arrays of them."""
    return {
        name: np.shape(value)
        for name, value in data.items()
        if not isinstance(value, list | tuple) and np.isrealobj(value)
    }


def match_observed_data(data: Record, draws: Mapping[str, Array]) -> dict[str, str]:
    """Map each generated quantity to the data variable of the same shape that it describes.

    `y_rep` describes `y`. `log_lik` describes the only replicated variable that fits, or else `y`.
    """
    shapes = get_data_shapes(data)
    matches = {
        f"{name}_rep": name
        for name, shape in shapes.items()
        if f"{name}_rep" in draws and draws[f"{name}_rep"].shape[2:] == shape
    }
    if "log_lik" in draws:
        shape = draws["log_lik"].shape[2:]
        candidates = [name for name in matches.values() if shapes[name] == shape]
        if len(candidates) == 1:
            matches["log_lik"] = candidates[0]
        elif shapes.get("y") == shape:
            matches["log_lik"] = "y"
    return matches


def _validate_dims(
    program: Program, data: Record, dims: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    outputs = [*program.parameters, *program.declarations.derived]
    unknown = [name for name in dims if name not in outputs and name not in data]
    if unknown:
        raise ParameterError(
            "dims",
            f"has {format_list(unknown)}, which {program.name} does not declare. Choose from "
            f"{format_list([*outputs, *data], 20)}.",
        )
    # Other data are not in the DataTree, so an index `city` may share a dimension's name.
    observed = {"y", *(name.removesuffix("_rep") for name in outputs)} & data.keys()
    reserved = {*SAMPLE_DIMS, *outputs, *observed}
    validated = {}
    for variable, value in dims.items():
        names = [value] if isinstance(value, str) else list(map(str, value))
        if len(set(names) - reserved) < len(names) or "/" in "".join(names):
            rule = "have distinct names, without a slash and other than chain, draw or a variable's"
            raise create_parameter_error(f"dims[{variable!r}]", rule, names)
        validated[variable] = names
    return validated


def validate_coordinates(
    program: Program,
    data: Record,
    coords: Mapping[str, object] | None,
    dims: Mapping[str, Sequence[str]] | None,
) -> Coordinates:
    """Run the checks that are possible before a compile. Parameters' lengths need a run."""
    coords = coords or {}
    dims = dims or {}
    if not (isinstance(coords, Mapping) and isinstance(dims, Mapping)):
        raise InputError('coords and dims must be mappings: {"city": [...]} and {"a": ["city"]}.')
    dims = _validate_dims(program, data, dims)
    # Models may share their coords, so unused ones are an error only if some axis has none.
    used = {dim for names in dims.values() for dim in names}
    unused = [dim for dim in coords if dim not in used]
    if unused and not (used and used <= coords.keys()):
        raise ParameterError(
            "coords",
            f"has {format_list(unused)}, which dims does not name. Assign it to a variable, as in "
            f"dims={{'alpha': [{unused[0]!r}]}}.",
        )
    labels = {dim: _validate_labels(dim, values) for dim, values in coords.items()}
    coordinates = Coordinates(labels, dims)
    coordinates.validate_shapes(get_data_shapes(data))
    return coordinates
