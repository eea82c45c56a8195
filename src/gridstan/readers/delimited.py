"""Read delimited text. pandas parses the cells, since the `csv` module is 15 times slower."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gridstan.errors import InputError
from gridstan.readers.encoding import read_utf8
from gridstan.readers.header import (
    LABEL_OPTIONS,
    MAX_HEADER_ROWS,
    RawTable,
    count_matching_columns,
    find_column_indexes,
)
from gridstan.readers.parsing import INTEGER_OPTIONS, count_numbers, infer_decimal_mark
from gridstan.readers.source import get_source_name

# Earlier delimiters win ties. The comma is last: in a file of one column, it is a decimal mark.
_DELIMITERS = ";\t|,"
_CONVENTIONAL_DECIMAL_BY_DELIMITER = {",": ".", ";": ","}
_MAX_LINES_PER_HEADER = 20  # A quoted column name may contain newlines.
_SAMPLE_ROW_COUNT = 1000


class _Header(NamedTuple):
    line_index: int
    delimiter: str
    cells: list[str]


def read_delimited(
    path: Path,
    column_names: Mapping[str, str],
    max_bytes: float,
    encoding: str,
    decimal: str | None,
    trust_quotes: bool,
) -> RawTable:
    """Read the cells below the header, detecting the header's line and the delimiter."""
    source_name = get_source_name(path)
    # Each step rebinds `data`, the only reference to the content, which frees the previous copy.
    data = read_utf8(path, max_bytes, encoding)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
        data = data.replace(b"\r", b"\n")
    if data.endswith(b"\n\n"):
        data = data.rstrip(b"\n")
    lines = list(itertools.islice(io.BytesIO(data), MAX_HEADER_ROWS))
    header = _find_header(lines, column_names)
    column_indexes = find_column_indexes(source_name, header.cells, column_names)
    header_offset = sum(map(len, lines[: header.line_index]))
    data = data[header_offset:]
    try:
        cells = _read_typed_cells(data, header, column_indexes, decimal)
        if cells is None:
            cells = _read_csv(data, header.delimiter, dtype=object).iloc[1:]
    except pd.errors.ParserError as error:
        raise _convert_parser_error(source_name, str(error), header.line_index) from None
    if not trust_quotes and b'"' in data:
        row_number = _find_stray_quote(data, cells, header, column_indexes)
        if row_number is not None:
            raise InputError(
                f"{source_name}, row {header.line_index + row_number} has a stray quote, which "
                "merges the following fields or rows into one cell. Remove it, or add "
                "--trust-quotes if they are one cell."
            )
    cells.index = pd.RangeIndex(len(cells)) + header.line_index + 2
    conventional_decimal = _CONVENTIONAL_DECIMAL_BY_DELIMITER.get(header.delimiter)
    return RawTable(cells, column_indexes, header.cells, conventional_decimal)


def _read_csv(
    data: bytes, delimiter: str, header: int | None = None, **options: object
) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(data),
        sep=delimiter,
        header=header,
        # This option is slow, and is needed only for a space before a quote.
        skipinitialspace=b'"' in data and b' "' in data,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=[""],
        **options,
    )


def _iter_strict_rows(data: bytes, delimiter: str) -> Iterator[list[str]]:
    """Parse with `csv`, which unlike pandas pads no rows and rejects text after a closing quote."""
    unpadded = re.sub(f'" +(?=[{delimiter}\n]|$)'.encode(), b'"', data)
    lines = map(bytes.decode, io.BytesIO(unpadded))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _find_header(lines: list[bytes], column_names: Mapping[str, str]) -> _Header:
    """Return the first row that contains all requested names, or else the best partial match.

    Parsing restarts at every line, so that a stray quote in a title does not affect later rows.
    """
    candidates = [_Header(0, ",", [])]
    for line_index in range(len(lines)):
        data = b"".join(lines[line_index : line_index + _MAX_LINES_PER_HEADER])
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                cells = next(_iter_strict_rows(data, delimiter))
                candidates.append(_Header(line_index, delimiter, cells))
        if any(
            count_matching_columns(header.cells, column_names) == len(column_names)
            for header in candidates[-len(_DELIMITERS) :]
        ):
            break
    return max(
        candidates,
        key=lambda header: (count_matching_columns(header.cells, column_names), len(header.cells)),
    )


def _read_typed_cells(
    data: bytes, header: _Header, column_indexes: Mapping[str, int], decimal: str | None
) -> pd.DataFrame | None:
    """Let pandas parse the numbers (the fast path), or return None if it could misread them."""
    delimiter = header.delimiter
    names = range(len(header.cells))
    sample = _read_csv(data, delimiter, dtype=object, nrows=_SAMPLE_ROW_COUNT).iloc[1:]
    if sample.empty:
        return None
    dtypes = {column_indexes[option]: "str" for option in column_indexes.keys() & LABEL_OPTIONS}
    if "groups" in column_indexes:
        # "category" is fastest, but pandas 3.1 converts 007 to 7 if all labels are numeric.
        label_index = column_indexes["groups"]
        head = _read_csv(data, delimiter, 0, names=names, dtype="category", nrows=_SAMPLE_ROW_COUNT)
        has_text = any(isinstance(label, str) for label in head[label_index])
        dtypes[label_index] = "category" if has_text else "str"
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = _read_csv(data, delimiter, 0, names=names, dtype=dtypes)
    for option, index in column_indexes.items():
        column = cells[index]
        if option in LABEL_OPTIONS or column.dtype.kind in "ib":
            continue
        if option in INTEGER_OPTIONS or column.dtype.kind != "f" or column.hasnans:
            return None
        if (decimal or infer_decimal_mark(sample[index].astype(str))) != ".":
            return None
    return cells


def _convert_parser_error(source_name: str, message: str, header_line_index: int) -> InputError:
    """Restate the `message` of pandas' ParserError with the row number in the file."""
    if match := re.search(r"EOF inside string starting at row (\d+)", message):
        row_number = header_line_index + int(match[1]) + 1
        message = f"row {row_number} has a stray quote that is never closed"
    elif match := re.search(r"in line (\d+), saw (\d+)", message):
        row_number = header_line_index + int(match[1])
        message = f"row {row_number} has {match[2]} fields, more than the header"
    return InputError(
        f"{source_name}, {message.strip()}. Check for stray quotes, unquoted commas in numbers "
        "such as 1,200, and unnamed columns such as R's row names."
    )


def _find_stray_quote(
    data: bytes, cells: pd.DataFrame, header: _Header, column_indexes: Mapping[str, int]
) -> int | None:
    """Return the first row whose quotes enclose other fields or rows. The header is row 1."""
    delimiter = header.delimiter
    column_count = len(header.cells)
    expected_delimiter_count = (column_count - 1) * (len(cells) + 1)
    may_have_short_row = cells[column_count - 1].hasnans
    if not may_have_short_row and data.count(delimiter.encode()) == expected_delimiter_count:
        return None  # Every delimiter separates two fields, so none is quoted.
    min_delimiter_count = max(column_indexes.values())
    min_number_count = len(column_indexes.keys() - LABEL_OPTIONS)

    def is_data_row(text: str) -> bool:
        fields = re.split(f"[{delimiter}\n]", text.replace('"', ""))
        return (
            text.count(delimiter) >= min_delimiter_count
            and count_numbers(fields) >= min_number_count
        )

    row_number = 0
    try:
        for row_number, row in enumerate(_iter_strict_rows(data, delimiter), 1):
            if len(row) < column_count and delimiter in "".join(row):
                return row_number
            text = delimiter.join(row)
            if "\n" not in text:
                continue
            max_data_lines = 0 if row_number == 1 else 1
            if sum(map(is_data_row, text.split("\n"))) > max_data_lines:
                return row_number
            if any("\n" in cell and is_data_row(cell) for cell in row):
                return row_number
    except csv.Error:
        return row_number + 1
    return None
