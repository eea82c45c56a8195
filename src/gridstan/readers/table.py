"""Read the columns of a data file. Every row counts exactly once, or the file is rejected."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from gridstan.errors import ElementError, InputError
from gridstan.formatting import format_count
from gridstan.readers.delimited import read_delimited
from gridstan.readers.excel import read_workbook
from gridstan.readers.header import LABEL_OPTIONS
from gridstan.readers.parquet import read_parquet
from gridstan.readers.parsing import parse_labels, parse_numbers
from gridstan.readers.source import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, get_source_name
from gridstan.readers.summary_rows import find_summary_row
from gridstan.typing import Array

_MAX_TABLE_BYTES = 2e9


@dataclass(frozen=True)
class Table:
    """The parsed columns of a data file.

    Attributes
    ----------
    source_name : str
        The file's name in messages.
    column_names : mapping of str to str
        The column name for each option.
    row_numbers : pandas.Index
        The number of each row in the file, from 1.
    columns : dict of str to numpy.ndarray or pandas.Categorical
        The values for each option. Those of `LABEL_OPTIONS` are categorical.
    other_columns : dict of str to pandas.Series
        The unparsed cells of the columns that no option names, by their name.
    """

    source_name: str
    column_names: Mapping[str, str]
    row_numbers: pd.Index
    columns: dict[str, Array | pd.Categorical]
    other_columns: dict[str, pd.Series]

    def locate_error(self, error: ElementError) -> InputError:
        """Restate `error` with the file, the row number and the column name."""
        column_name = self.column_names.get(error.parameter, error.parameter)
        location = f"{self.source_name}, row {self.row_numbers[error.index]}"
        return InputError(f"{location}: {column_name} (--{error.parameter}) {error.detail}")

    def to_series(self) -> dict[str, pd.Series]:
        """Return each option's values as a Series that has the column name, for reports to use."""
        return {
            option: pd.Series(values, name=self.column_names[option], copy=False)
            for option, values in self.columns.items()
        }

    def describe(self) -> str:
        """Describe the rows that were read, as in `2 rows of a.csv (rows 3 to 5)`."""
        row_count = len(self.row_numbers)
        span = f"row {self.row_numbers[0]}"
        if row_count > 1:
            span = f"rows {self.row_numbers[0]} to {self.row_numbers[-1]}"
        return f"{format_count(row_count, 'row')} of {self.source_name} ({span})"


def read_table(
    path: Path,
    column_names: Mapping[str, str],
    *,
    decimal: str | None = None,
    sheet: str | None = None,
    exact_labels: bool = False,
    no_totals: bool = False,
    trust_quotes: bool = False,
    encoding: str = "UTF-8",
) -> Table:
    """Read and parse the named columns of delimited text, a workbook or a Parquet file.

    Parameters
    ----------
    path : pathlib.Path
        The file, whose suffix selects the format and the compression. `-` is standard input.
    column_names : mapping of str to str
        The column name for each option, such as "successes". `LABEL_OPTIONS` are parsed as
        labels, and every other option as numbers.
    decimal : {".", ","}, optional
        The decimal mark. By default it is inferred for each column.
    sheet : str, optional
        The sheet of a workbook. By default it is the one that has the columns.
    exact_labels : bool, default False
        Accept near-duplicate labels, and labels such as "#N/A" or "Total".
    no_totals : bool, default False
        Skip the detection of summary rows.
    trust_quotes : bool, default False
        Accept quoted cells that appear to contain other fields or rows.
    encoding : str, default "UTF-8"
        The encoding of delimited text, and of binary columns in Parquet.

    Returns
    -------
    Table
        The columns and their row numbers.

    Raises
    ------
    InputError
        If the file is unreadable, too large or ambiguous, or has a summary row.
    """
    source_name = get_source_name(path)
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        raw = read_parquet(path, column_names, _MAX_TABLE_BYTES, encoding)
    elif suffix in WORKBOOK_SUFFIXES:
        raw = read_workbook(path, column_names, sheet)
    else:
        raw = read_delimited(path, column_names, _MAX_TABLE_BYTES, encoding, decimal, trust_quotes)
    cells = raw.cells
    if suffix not in PARQUET_SUFFIXES:  # In Parquet, a row of nulls is missing data, not layout.
        cells = _drop_blank_rows(cells)
    if cells.empty:
        raise InputError(f"--data: {source_name} has no rows below its header. Add a row of data.")

    other_columns = {
        name: cells[index].rename(name).reset_index(drop=True)
        for index, name in enumerate(raw.header)
        if name and index not in raw.column_indexes.values()
    }
    table = Table(source_name, column_names, cells.index, {}, other_columns)
    numeric_columns = {}
    try:
        for option, index in raw.column_indexes.items():
            if option in LABEL_OPTIONS:
                # Identifiers of clusters often differ only in letter case.
                is_exact = exact_labels or option == "clusters"
                table.columns[option] = parse_labels(option, cells[index], is_exact)
            else:
                values = parse_numbers(option, cells[index], decimal, raw.conventional_decimal)
                table.columns[option] = numeric_columns[option] = values
    except ElementError as error:
        raise table.locate_error(error) from None
    if no_totals:
        return table

    groups = cast(pd.Categorical | None, table.columns.get("groups"))
    summary_index = find_summary_row(numeric_columns, groups, cells, use_labels=not exact_labels)
    if summary_index is not None:
        raise InputError(
            f"{source_name}, row {cells.index[summary_index]} is a summary row, such as a total, "
            "according to its sum or its label. Delete all summary rows, or add --no-totals if "
            "every row is data."
        )
    return table


def _drop_blank_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows whose cells are all empty or whitespace."""
    if any(column.dtype.kind in "ibf" and not column.hasnans for _, column in cells.items()):
        return cells
    is_blank = np.ones(len(cells), dtype=bool)
    for _, column in cells.items():
        codes, distinct = pd.factorize(column[is_blank])
        is_whitespace = [not str(cell).strip() for cell in distinct.tolist()]
        is_blank[is_blank] = np.array([*is_whitespace, True])[codes]  # NaN has the code -1.
    data_indexes = np.flatnonzero(~is_blank)
    if cells.shape[1] == 1 and len(data_indexes):
        # In a single column, an interior blank row may be a missing value.
        return cells.iloc[data_indexes[0] : data_indexes[-1] + 1]
    if is_blank.any():
        return cells.iloc[data_indexes]
    return cells
