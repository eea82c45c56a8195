"""Convert a user's column (a list, an array, or pandas, polars or Arrow) to a validated array."""

import itertools
import statistics
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gridstan.errors import ElementError, ParameterError
from gridstan.typing import Array
from gridstan.validation import (
    MAX_COUNT,
    NUMBER_TYPES,
    create_parameter_error,
    raise_on_invalid_element,
    unwrap_scalar,
)

type LabelColumn = Iterable[Hashable]

BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
PANDAS_COLUMN_TYPES = (pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
_MISSING_HINT = "Fill it in, or drop that row."


def reject_datetime_dtype(name: str, dtype: np.dtype) -> None:
    """Raise for dates and durations, which NumPy would convert to counts of an arbitrary unit."""
    if dtype.kind in "mM":
        raise ParameterError(
            name, f"must be numeric, got dates or durations ({dtype}). Convert to a unit of time."
        )


def fill_masked(values: ArrayLike) -> Array:
    """Return `values` as an array with NaN for masked elements, which `np.asarray` would unmask."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    masked = np.ma.asarray(values)
    dtype = float if masked.dtype.kind in "biuf" else object
    return np.asarray(masked.astype(dtype).filled(np.nan))


def convert_to_pandas(values: Any) -> Any:
    """Convert polars and Arrow containers to pandas, fill masked arrays, and keep anything else.

    `np.asarray` would give a null in a chunked Arrow dictionary the value of another row.
    """
    if np.ma.isMaskedArray(values):
        return fill_masked(values)
    if isinstance(values, PANDAS_COLUMN_TYPES) and isinstance(values.dtype, pd.ArrowDtype):
        values = pd.Series(values).array.__arrow_array__()
    library = type(values).__module__.partition(".")[0]
    match library, type(values).__name__:
        case "pyarrow", _ if hasattr(values, "to_pandas"):
            return values.to_pandas()
        case "polars", "DataFrame":  # Its own to_pandas needs PyArrow.
            return pd.DataFrame({column.name: convert_to_pandas(column) for column in values})
        case "polars", "Series" if values.dtype.is_temporal() or values.dtype.is_nested():
            return pd.Series(values.to_list())
        case "polars", "Series":
            return pd.Series(values.to_numpy())
    return values


def parse_boolean_words(name: str, codes: Array, texts: Sequence[str]) -> Array | None:
    """Return 1 for yes and 0 for no, or None for a column that is not boolean.

    Row i is `texts[codes[i]]`. Among numbers, N more likely means "not known" than "no". So the
    words count only if the column has nothing else, or if they fill most rows and include a yes.
    """
    normalized = [text.strip().lower() for text in texts]
    is_word = np.array([text in BOOLEAN_WORDS for text in normalized], dtype=bool)
    if not is_word.any():
        return None
    has_only_words = all(text in BOOLEAN_WORDS for text in normalized if text)
    has_yes = any(BOOLEAN_WORDS.get(text) == 1 for text in normalized)
    if not has_only_words and not (has_yes and is_word[codes].mean() > 0.5):
        return None
    value_by_text = {**BOOLEAN_WORDS, "1": 1.0, "0": 0.0}
    values = np.array([value_by_text.get(text, np.nan) for text in normalized])[codes]
    if np.isnan(values).any():
        index = int(np.isnan(values).argmax())
        text = texts[codes[index]].strip()[:40]
        raise ElementError(name, index, f"must be yes or no like the other rows, got {text!r}.")
    return np.asarray(values)


def _convert_objects(name: str, column: pd.Series) -> Array:
    """Convert boolean words, or numbers of any type, to floats, once for each distinct value."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # The elements are unhashable, such as lists.
        codes = np.arange(len(column))
        distinct = column
    items = [*distinct.tolist(), ""]  # A missing value has the code -1.
    is_number = np.array([isinstance(item, NUMBER_TYPES) for item in items])
    if not is_number[:-1].all():
        booleans = parse_boolean_words(name, codes, [str(item) for item in items])
        if booleans is not None:
            return booleans
    raise_on_invalid_element(name, column.iloc, ~is_number[codes], "be a number", _MISSING_HINT)
    return np.asarray(np.array(items[:-1], dtype=float)[codes])


def _convert_to_numeric_array(name: str, column: object) -> Array:
    """Convert a number or a flat collection to an array of finite numbers, keeping their dtype."""
    values = convert_to_pandas(column)
    if isinstance(values, Mapping | Set | str):  # A lone "n" is more likely a column name.
        raise create_parameter_error(name, "be a number or the column itself", values)
    if isinstance(values, Iterable) and not hasattr(values, "__len__"):
        values = list(values)
    if isinstance(values, PANDAS_COLUMN_TYPES) and values.dtype.kind not in "biuf":
        values = _convert_objects(name, pd.Series(values))
    try:
        array = np.atleast_1d(values)
    except ValueError:
        raise create_parameter_error(name, "be a flat list of numbers", values) from None
    if array.ndim > 1:
        raise ParameterError(name, f"must be one column of numbers, got shape {array.shape}.")
    reject_datetime_dtype(name, array.dtype)
    if array.dtype.kind not in "biuf":
        # Convert from the original, since NumPy turns [1, "a"] into two strings.
        objects = np.atleast_1d(np.asarray(values, dtype=object))
        array = _convert_objects(name, pd.Series(objects, dtype=object))
    if array.dtype.kind == "f":
        raise_on_invalid_element(name, array, ~np.isfinite(array), "be finite", _MISSING_HINT)
    if array.dtype.kind == "b":
        return np.asarray(array.view(np.uint8))
    return np.asarray(array)


def validate_float_array(name: str, column: object) -> Array:
    """Return `column` as a one-dimensional array of finite floats."""
    return _convert_to_numeric_array(name, column).astype(float)


def validate_count_array(name: str, column: object) -> Array:
    """Return `column` as a one-dimensional float array of non-negative integers."""
    array = _convert_to_numeric_array(name, column)
    is_invalid = (array < 0) | (array > np.uint64(MAX_COUNT))
    if array.dtype.kind == "f":
        is_invalid |= array != np.floor(array)
    raise_on_invalid_element(name, array, is_invalid, "be an integer in [0, 2^53]")
    return array.astype(float)


def match_length(name: str, column: object, array: Array, other_name: str, length: int) -> Array:
    """Return `array`, converted from `column`, as a scalar if `column` is one, or of `length`."""
    if isinstance(unwrap_scalar(column), NUMBER_TYPES):
        return array.reshape(())
    if len(array) != length:
        raise ParameterError(
            name, f"must have the length of {other_name}, {length:,}, got {len(array):,} values."
        )
    return array


def reject_misaligned_indexes(**columns: object) -> None:
    """Raise for Series whose indexes are permutations of each other: rows pair by position."""
    indexes = {
        name: column.index for name, column in columns.items() if isinstance(column, pd.Series)
    }
    for (first_name, first), (name, index) in itertools.pairwise(indexes.items()):
        if not first.equals(index) and len(first) == len(index) and first.isin(index).all():
            raise ParameterError(
                name,
                f"has the index of {first_name} in another order. Reindex it to match, or pass "
                ".to_numpy() to pair the rows by position.",
            )


def get_column_name(column: object) -> str | None:
    """Return the name of a pandas or polars Series, if it has one."""
    name = getattr(column, "name", None)
    return name if isinstance(name, str) else None


def _convert_labels(name: str, column: object) -> Array | pd.Series:
    """Convert a column of labels to a container that `pd.factorize` reads without loss."""
    labels = convert_to_pandas(column)
    is_column = isinstance(labels, Iterable) and getattr(labels, "ndim", 1) == 1
    if not is_column or isinstance(labels, str | Mapping | Set):
        raise create_parameter_error(name, "be one column with a label for each row", labels)
    if isinstance(labels, PANDAS_COLUMN_TYPES):
        return labels
    if not hasattr(labels, "__array__"):
        return np.fromiter((None if label is np.ma.masked else label for label in labels), object)
    labels = np.asarray(labels)
    if labels.dtype == "datetime64[ns]":  # NumPy's tolist would return integers.
        return pd.Series(labels)
    return labels


def factorize_labels(
    name: str, column: object, other_name: str, length: int
) -> tuple[Array, Array | pd.Index]:
    """Return each row's index into the distinct labels, and those in order of first appearance."""
    codes, distinct = pd.factorize(_convert_labels(name, column))
    match_length(name, column, codes, other_name, length)
    if not len(codes):
        raise ParameterError(name, f"is empty. Pass at least one row, or omit {name}.")
    if codes.min() < 0:
        raise ElementError(name, int(codes.argmin()), "is missing. Label every row.")
    return codes, distinct


def format_labels(name: str, distinct: Array | pd.Index) -> tuple[str, ...]:
    """Convert the `distinct` labels to text, which must also be distinct."""
    labels = tuple(map(str, distinct.tolist()))
    if len(set(labels)) < len(labels):
        duplicate = statistics.mode(labels)
        raise ParameterError(
            name, f"has {duplicate} both as text and as another type. Convert all to text."
        )
    return labels


def factorize_groups(groups: object, other_name: str, length: int) -> tuple[Array, tuple[str, ...]]:
    """Return each row's index into the labels of `groups`, and those labels as text."""
    codes, distinct = factorize_labels("groups", groups, other_name, length)
    return codes, format_labels("groups", distinct)
