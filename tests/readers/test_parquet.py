import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import COLUMN_NAMES, EXPECTED_COLUMNS, GROUPED_NAMES

import gridstan as gs
from gridstan.readers import read_table
from gridstan.readers.parquet import read_parquet

COLUMNS = {COLUMN_NAMES[option]: values for option, values in EXPECTED_COLUMNS.items()}
ROWS = {"g": ["a", "b", "c"], "s": [31, 17, 52], "n": [110, 95, 203]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


def read_columns(path, column_names=GROUPED_NAMES):
    table = read_table(path, column_names)
    return {option: list(values) for option, values in table.columns.items()}


@pytest.mark.parametrize(
    "write_file",
    [
        lambda path: pq.write_table(pa.table(COLUMNS), path, row_group_size=2),
        lambda path: pd.DataFrame(COLUMNS).set_index("site").to_parquet(path),
        lambda path: pd.DataFrame(COLUMNS).astype({"site": "category"}).to_parquet(path),
        lambda path: pd.DataFrame(COLUMNS).convert_dtypes().to_parquet(path),
        lambda path: pl.DataFrame({"other": [["x"], [], ["y"]], **COLUMNS}).write_parquet(path),
    ],
)
def test_files_from_pyarrow_pandas_and_polars_are_read(path, write_file):
    write_file(path)
    assert read_columns(path, COLUMN_NAMES) == EXPECTED_COLUMNS


@pytest.mark.parametrize(
    "outcomes",
    [
        [True, False, True],
        ["yes", "No", "y"],
        ["1", "0", "1"],
        [Decimal("1.0"), Decimal("0.0"), Decimal("1.0")],
        np.array([1, 0, 1], dtype=np.uint8),
    ],
)
def test_outcomes_of_any_dtype_are_parsed(path, outcomes):
    pq.write_table(pa.table(ROWS | {"s": outcomes}), path)
    assert read_columns(path)["successes"] == [1, 0, 1]


def test_decimal_dtype_is_not_ambiguous(path):
    pq.write_table(pa.table({"x": [Decimal("1.250"), Decimal("2.125")]}), path)
    assert read_columns(path, {"counts": "x"}) == {"counts": [1.25, 2.125]}


@pytest.mark.parametrize("labels", [[3, 1, 3], [date(2026, 3, day) for day in (2, 1, 2)]])
def test_labels_of_any_dtype_are_converted_to_text(path, labels):
    pq.write_table(pa.table(ROWS | {"g": labels}), path)
    assert read_columns(path)["groups"] == list(map(str, labels))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"s": [1, None, 2]}, "row 2: s (--successes) must be finite, got nan"),
        (
            {"s": [True, None, False]},
            "row 2: s (--successes) must be yes or no like the other rows, got ''",
        ),
        ({"g": ["a", None, "c"]}, "row 2: g (--groups) is missing"),
        ({"g": [b"a", None, b"c"]}, "row 2: g (--groups) is missing"),
        ({name: [*values, None] for name, values in ROWS.items()}, "row 4: s"),
        ({"g": ["North", "b", "NORTH"]}, "row 3: g (--groups) is 'NORTH'"),
        (
            {"s": [31, 17, 48], "n": [110, 95, 205], "note": ["", "", "Total"]},
            "row 3 is a summary row",
        ),
        (
            {"s": [date(2026, 3, 1)] * 3},
            "row 1: s (--successes) must be a number, got '2026-03-01'",
        ),
        ({"s": [[1], [2], [3]]}, "matches 0 columns"),
        ({"g": [], "s": [], "n": []}, "no rows"),
    ],
)
def test_invalid_column_is_rejected(path, run_cli, overrides, message):
    pq.write_table(pa.table(ROWS | overrides), path)
    status, _, stderr = run_cli("beta-binomial --successes s --trials n --groups g --data", path)
    assert status == 2
    assert message in stderr


def test_missing_column_error_lists_the_header(path):
    pq.write_table(pa.table(ROWS), path)
    with pytest.raises(gs.InputError, match=r"^--trials .*got 'm'.*header is 'g', 's', 'n'"):
        read_columns(path, GROUPED_NAMES | {"trials": "m"})


def test_truncated_file_is_rejected(path):
    pq.write_table(pa.table(ROWS), path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(gs.InputError, match="cannot be read as Parquet"):
        read_columns(path)


def test_limit_applies_to_size_in_memory(path):
    pq.write_table(pa.table({"s": np.zeros(200_000)}), path)
    assert path.stat().st_size < 10_000
    with pytest.raises(gs.InputError, match="limit of 1 MB"):
        read_parquet(path, {"successes": "s"}, 1e6, "UTF-8")


def test_missing_pyarrow_error_has_install_command(path, monkeypatch):
    pq.write_table(pa.table(ROWS), path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(gs.InputError, match="pip install pyarrow"):
        read_columns(path)


@pytest.mark.parametrize(
    "dtype",
    [pa.binary(), pa.large_binary(), pa.binary(2), pa.dictionary(pa.int32(), pa.binary())],
    ids=str,
)
def test_binary_text_is_decoded(path, dtype):
    labels = pa.array([b"AA", "é".encode(), b"AA"], dtype)
    pq.write_table(pa.table(ROWS | {"g": labels, "s": [b"31", b"17", b"52"]}), path)
    assert read_columns(path) == {
        "groups": ["AA", "é", "AA"],
        "successes": ROWS["s"],
        "trials": ROWS["n"],
    }


def test_binary_text_uses_the_encoding(path):
    pq.write_table(pa.table(ROWS | {"g": [b"a", b"a", b"Zo\xeb"]}), path)
    with pytest.raises(gs.InputError, match=r"row 3: g is not UTF-8 text\. Set --encoding"):
        read_columns(path)
    table = read_table(path, GROUPED_NAMES, encoding="windows-1252")
    assert list(table.columns["groups"]) == ["a", "a", "Zoë"]


def test_unused_binary_column_is_not_decoded(path):
    pq.write_table(pa.table(ROWS | {"image": [b"\xff"] * 3}), path)
    assert read_columns(path)["groups"] == ROWS["g"]
