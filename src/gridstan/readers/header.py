"""Match the requested column names against a header row.

Throughout the package, `column_names` maps an option, such as "successes", to its column's name.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from gridstan.errors import InputError
from gridstan.formatting import format_list

LABEL_OPTIONS = frozenset({"groups", "strata", "clusters"})  # All others are numeric.
MAX_HEADER_ROWS = 1000  # The number of leading rows that are searched for the header.


class RawTable(NamedTuple):
    """The unparsed cells below a header, as the reader of each file format returns them.

    Attributes
    ----------
    cells : pandas.DataFrame
        Text or NaN, unless the reader has typed the column. The columns are labeled from 0, and
        the index holds the row numbers in the file.
    column_indexes : mapping of str to int
        The column of `cells` for each option.
    header : sequence of str
        The name of each column of `cells`.
    conventional_decimal : str or None
        The decimal mark that files with this delimiter usually have.
    """

    cells: pd.DataFrame
    column_indexes: Mapping[str, int]
    header: Sequence[str]
    conventional_decimal: str | None = None


def normalize_name(name: str) -> str:
    """Collapse the whitespace of `name` and fold its case."""
    return " ".join(name.split()).casefold()


def count_matching_columns(row: Sequence[str], column_names: Mapping[str, str]) -> int:
    """Count the requested names that `row` contains. The header contains all of them."""
    row_names = set(map(normalize_name, row))
    return sum(normalize_name(name) in row_names for name in column_names.values())


def find_column_indexes(
    source_name: str, header: Sequence[str], column_names: Mapping[str, str]
) -> dict[str, int]:
    """Return each option's index in `header`, preferring an exact match to a normalized one."""
    column_indexes = {}
    for option, name in column_names.items():
        matches = [
            index
            for index, cell in enumerate(header)
            if normalize_name(cell) == normalize_name(name)
        ]
        matches = [index for index in matches if header[index] == name] or matches
        if len(matches) != 1:
            available = format_list((repr(cell[:40]) for cell in header if cell), 20) or "empty"
            raise InputError(
                f"--{option} must name exactly one column of {source_name}, got {name!r}, which "
                f"matches {len(matches)} columns. The header is {available}."
            )
        column_indexes[option] = matches[0]
    return column_indexes
