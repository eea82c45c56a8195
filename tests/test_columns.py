"""Columns of pandas, polars and Arrow convert to the same arrays as lists do."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gridstan as gs
from gridstan.columns import factorize_groups, validate_float_array
from gridstan.stan.data import convert_to_declared_type


def create_chunked_array(values):
    array = pa.array(values)
    return pa.chunked_array([array[:1], array[1:]])


def create_arrow_series(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


COLUMN_FACTORIES = {
    "pandas": pd.Series,
    "pandas categories": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": create_chunked_array,
    "dictionary": lambda values: create_chunked_array(values).dictionary_encode(),
    "pandas arrow": lambda values: create_arrow_series(pa.array(values)),
    "pandas arrow dictionary": lambda values: create_arrow_series(
        create_chunked_array(values).dictionary_encode()
    ),
}
parametrize_column_types = pytest.mark.parametrize(
    "create_column", COLUMN_FACTORIES.values(), ids=COLUMN_FACTORIES
)
NUMERIC_LISTS = [[3, 0, 3], [0.3, 1e300], [True, False], [Decimal("0.3"), Decimal("1.1")]]
DATES = [date(2026, 3, 2), date(2026, 3, 1), date(2026, 3, 2)]


def convert_stan_data(values, dimensions=1):
    declaration = {"type": "real", "dimensions": dimensions}
    return convert_to_declared_type("y", values, declaration, allow_nan=False)


parametrize_converters = pytest.mark.parametrize(
    "convert", [partial(validate_float_array, "y"), convert_stan_data], ids=["built-in", "stan"]
)


@parametrize_column_types
@parametrize_converters
def test_numbers_keep_their_values(create_column, convert):
    for values in NUMERIC_LISTS:
        assert convert(create_column(values)).tolist() == list(map(float, values))


@parametrize_column_types
def test_null_is_rejected_with_its_index(create_column):
    for values in [*NUMERIC_LISTS, ["no"], ["yes", "no"]]:
        with pytest.raises(gs.InputError, match=rf"y\[{len(values)}\] must be"):
            validate_float_array("y", create_column([*values, None]))


@parametrize_column_types
def test_null_in_stan_data_is_rejected_with_its_one_based_index(create_column):
    for values in NUMERIC_LISTS:
        with pytest.raises(gs.InputError, match=rf"y\[{len(values) + 1}\] is nan"):
            convert_stan_data(create_column([*values, None]))


@parametrize_column_types
@parametrize_converters
def test_dates_and_durations_are_rejected(create_column, convert):
    for values in (DATES, [timedelta(days=1)], [datetime(2026, 3, 1, tzinfo=UTC)]):
        with pytest.raises(gs.InputError, match=r"^y"):
            convert(create_column(values))


@parametrize_column_types
def test_boolean_words_are_outcomes(create_column):
    model = gs.beta_binomial(create_column(["Yes", "no", " y", "TRUE"]))
    assert repr(gs.fit_exact(model)["theta"]) == "Beta(4, 2)"


@parametrize_column_types
def test_labels_are_in_order_of_first_appearance(create_column):
    timestamps = [datetime(2026, 3, value.day, 12) for value in DATES]
    prices = [Decimal("2.50"), Decimal("1.00"), Decimal("2.50")]
    for values in (["b", "a", "b"], [7, 2, 7], [True, False, True], DATES, timestamps, prices):
        codes, labels = factorize_groups(create_column(values), "y", 3)
        assert codes.tolist() == [0, 1, 0]
        assert labels == tuple(map(str, values[:2]))


@parametrize_column_types
def test_null_label_is_rejected(create_column):
    for label in ("a", 7, True, DATES[0]):
        with pytest.raises(gs.InputError, match=r"groups\[1\] is missing"):
            factorize_groups(create_column([label, None]), "y", 2)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["unused", "a", "b"])])
def test_polars_categorical_labels_are_in_order_of_first_appearance(dtype):
    codes, labels = factorize_groups(pl.Series(["b", "a", "b"], dtype=dtype), "y", 3)
    assert codes.tolist() == [0, 1, 0]
    assert labels == ("b", "a")


@pytest.mark.parametrize(
    "column", [pl.Series([None], dtype=pl.String), pa.array([None], "string"), pa.array([None])]
)
def test_all_null_column_is_rejected(column):
    with pytest.raises(gs.InputError, match=r"successes\[0\] must be"):
        gs.beta_binomial(column)


@pytest.mark.parametrize("create_table", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_table_converts_to_matrix(create_table):
    matrix = convert_stan_data(create_table({"a": [1, 2], "b": [True, False]}), dimensions=2)
    assert matrix.tolist() == [[1, 1], [2, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int64, 2)),
        pl.Series([[1, 2], [3, 4]]),
        pa.array([[1, 2], [3, 4]]),
    ],
)
def test_list_column_converts_to_matrix(rows):
    assert convert_stan_data(rows, dimensions=2).tolist() == [[1, 2], [3, 4]]
