"""Validate and convert data against a program's declarations, and read and write Stan's JSON."""

import json
import os
import re
from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridstan.columns import PANDAS_COLUMN_TYPES, convert_to_pandas, reject_datetime_dtype
from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_count, format_list, format_value
from gridstan.stan.declarations import Declaration
from gridstan.stan.program import Program, read_text
from gridstan.typing import Array
from gridstan.validation import create_parameter_error

MAX_JSON_BYTES = 10**9


def _reject_invalid_elements(name: str, array: Array, is_invalid: Array, rule: str) -> None:
    """Raise for the first invalid element, in the wording and the 1-based indices of Stan."""
    if is_invalid.any():
        index = np.unravel_index(is_invalid.argmax(), is_invalid.shape)
        if index:
            name += f"[{','.join(str(i + 1) for i in index)}]"
        raise ParameterError(name, f"is {format_value(array[index])}, but must {rule}.")


def _convert_column(name: str, column: object) -> Array:
    """Convert `column` to an array with NaN for missing values."""
    series = pd.Series(convert_to_pandas(column))
    reject_datetime_dtype(name, series.dtype)
    if series.dtype.kind in "biuf":
        return np.asarray(series.to_numpy(dtype=float, na_value=np.nan))
    array = np.asarray(series)
    return np.where(pd.isna(array), np.nan, array) if array.dtype == object else array


def _convert_tuples(
    name: str, value: Any, members: list[Declaration], ndim: int, allow_nan: bool
) -> object:
    """Convert `value` to tuples with the types of `members`, nested in `ndim` levels of lists."""
    value = convert_to_pandas(value)
    if isinstance(value, pd.DataFrame):
        value = list(value.itertuples(index=False))
    if isinstance(value, Mapping) and not ndim:  # Stan's JSON has the keys "1", "2" and so on.
        value = [value.get(str(i + 1)) for i in range(len(value))]
    is_sized = isinstance(value, Sized)
    if not is_sized or (not ndim and len(value) != len(members)):
        raise create_parameter_error(name, f"consist of tuples of length {len(members)}", value)
    if ndim:
        return [_convert_tuples(name, item, members, ndim - 1, allow_nan) for item in value]
    return tuple(
        convert_to_declared_type(f"{name}.{index}", item, member, allow_nan)
        for index, (item, member) in enumerate(zip(value, members, strict=True), 1)
    )


def _convert_to_array(name: str, value: Any) -> Array:
    """Copy `value` into a float array, or a complex array if it has complex elements."""
    if value is None:
        raise create_parameter_error(name, "be numeric", value)
    value = convert_to_pandas(value)
    if isinstance(value, pd.DataFrame) and not value.empty:
        value = np.column_stack([_convert_column(name, column) for _, column in value.items()])
    elif isinstance(value, PANDAS_COLUMN_TYPES):
        value = _convert_column(name, value)
        if value.dtype == object:  # The elements may be rows.
            value = value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        reject_datetime_dtype(name, value.dtype)
    try:
        return np.array(value, dtype=complex if np.iscomplexobj(value) else float)
    except (TypeError, ValueError) as error:
        raise ParameterError(name, f"must be a rectangular numeric array ({error}).") from None


def _reshape_to_ndim(name: str, array: Array, ndim: int) -> Array:
    """Return `array` with `ndim` dimensions. An empty array may have any number."""
    if array.ndim == ndim + 1 and array.shape[-1] == 1:  # A single-column table.
        return array[..., 0]
    if array.ndim == 0 and ndim == 1:
        return array[None]
    if array.ndim != ndim and array.size:
        raise ParameterError(
            name,
            f"has shape {array.shape}, but the program declares "
            f"{format_count(ndim, 'dimension')}. Reshape it.",
        )
    return array


def convert_to_declared_type(
    name: str, value: object, declaration: Declaration, allow_nan: bool
) -> Any:
    """Convert `value` to a read-only array that matches `declaration`, or to tuples of them.

    `name` identifies the value in error messages.
    """
    element_type = declaration["type"]
    ndim = declaration["dimensions"]
    if isinstance(element_type, list):
        return _convert_tuples(name, value, element_type, ndim, allow_nan)
    array = _convert_to_array(name, value)
    if np.iscomplexobj(array):
        if element_type != "complex":
            raise ParameterError(name, f"is complex, but the program declares it {element_type}.")
    elif element_type == "complex":  # Stan's JSON has [real, imaginary] pairs.
        has_pairs = array.ndim == ndim + 1 and array.shape[-1] == 2
        array = np.asarray(array @ [1, 1j] if has_pairs else array + 0j)
    array = _reshape_to_ndim(name, array, ndim)
    if element_type == "int" or not allow_nan:
        _reject_invalid_elements(name, array, np.isnan(array), "be a number. Impute or remove it")
    if element_type == "int":
        _reject_invalid_elements(name, array, array != np.round(array), "be an int, as declared")
        _reject_invalid_elements(
            name, array, abs(array) > 2**31 - 1, "be at most 2^31 - 1 in magnitude. Declare it real"
        )
        array = array.astype(int)
    array.flags.writeable = False
    return array


def parse_json(source: str, content: bytes) -> Any:
    """Parse Stan's JSON, which allows Inf for Infinity. `source` names it in error messages."""
    try:
        return json.loads(re.sub(rb"Inf(?=\s*[,\]}])", b"Infinity", content))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{source} is not JSON: {error}.") from None


def load_json_if_path(name: str, value: object) -> Any:
    """Return the parsed JSON file if `value` is a path, and any other `value` unchanged."""
    if not isinstance(value, str | os.PathLike):
        return value
    text = read_text(name, Path(value).expanduser(), MAX_JSON_BYTES)
    return parse_json(f"{name} file '{value}'", text.encode())


def _transpose_singleton_tuples(value: object) -> object:
    """Convert `[(a, b)]` to `([a], [b])`, because CmdStan reads the former as a bare tuple."""
    if isinstance(value, list) and len(value) == 1:
        element = _transpose_singleton_tuples(value[0])
        if isinstance(element, tuple):
            value = tuple([member] for member in element)
    if isinstance(value, tuple):
        return tuple(map(_transpose_singleton_tuples, value))
    return value


def to_json_values(values: Mapping[str, object]) -> dict[str, Any]:
    """Convert data or initial values to the layout that CmdStan's JSON reader expects."""
    return {name: _transpose_singleton_tuples(value) for name, value in values.items()}


def write_data(directory: Path, data: Mapping[str, object]) -> str:
    """Write `data` into `directory` as CmdStan's JSON, and return the file's path."""
    from gridstan.stan.compilation import write_stan_json  # CmdStanPy takes 0.2 s to import.

    path = str(directory / "data.json")
    write_stan_json(path, to_json_values(data))
    return path


def validate_data(program: Program, data: object) -> dict[str, Any]:
    """Return a copy of the variables of `data` that `program` declares, in the declared types."""
    values = convert_to_pandas(load_json_if_path("data", data))
    if values is None:
        values = {}
    if not isinstance(values, Mapping | pd.DataFrame):
        raise create_parameter_error("data", "be a mapping or the path of a JSON file", values)
    declarations = program.declarations
    # As in CmdStan, a container may be omitted if one of its sizes is 0.
    zero_sizes = {"0"} | {
        name
        for name, declaration in declarations.data.items()
        if not declaration["dimensions"] and np.array_equal(values.get(name, 1), 0)
    }
    missing_names = [
        name
        for name in declarations.data
        if name not in values and zero_sizes.isdisjoint(declarations.sizes[name])
    ]
    if missing_names:
        raise ParameterError(
            "data",
            f"is missing {format_list(missing_names)}, which {program.name} declares. "
            f"It contains {format_list(values) or 'no variables'}.",
        )
    allow_nan = "is_nan" in declarations.functions
    return {
        name: convert_to_declared_type(
            f"data: {name}", values.get(name, []), declaration, allow_nan
        )
        for name, declaration in declarations.data.items()
    }
