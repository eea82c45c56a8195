"""Read Parquet files with PyArrow, an optional dependency."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from gridstan.errors import InputError
from gridstan.readers.encoding import create_decode_error
from gridstan.readers.header import RawTable, find_column_indexes
from gridstan.readers.source import check_size

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnSchema, FileMetaData

# The size of a cell in memory. The file may be far smaller, since it stores equal cells once.
_MIN_CELL_BYTES = 8
_INTEGER_TYPES = ("INT32", "INT64")  # They also store dates and times.


def read_parquet(
    path: Path, column_names: Mapping[str, str], max_bytes: float, encoding: str
) -> RawTable:
    """Read the requested columns, and those that may label a summary row, a stratum or a cluster.

    Rows are numbered from 1. `encoding` applies to the requested binary columns.
    """
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(f"--data: {path} requires PyArrow. Run: pip install pyarrow") from None
    try:
        metadata = pq.read_metadata(path)
        fields = _get_flat_fields(metadata)
        string_names = {field.name for field in fields if field.logical_type.type == "STRING"}
        selected_names = _select_column_names(path, fields, column_names)
        check_size(path, _estimate_byte_count(metadata, selected_names), max_bytes)
        # Dictionary encoding avoids a copy of a long string for each of its rows.
        byte_array_names = [field.name for field in fields if field.physical_type == "BYTE_ARRAY"]
        with pq.ParquetFile(path, read_dictionary=byte_array_names) as file:
            table = file.read(selected_names)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"--data: {path} cannot be read as Parquet ({error}). Save it again."
        ) from None
    cells = pd.DataFrame({index: column.to_pandas() for index, column in enumerate(table.columns)})
    cells.index += 1
    for index, name in enumerate(table.column_names):
        if cells[index].dtype.kind == "O" and name not in string_names:
            cells[index] = _decode_binary_cells(path, name, cells[index], encoding)
    column_indexes = find_column_indexes(str(path), table.column_names, column_names)
    return RawTable(cells, column_indexes, table.column_names)


def _get_flat_fields(metadata: FileMetaData) -> list[ColumnSchema]:
    """Return the fields that are not nested in a list or a struct."""
    return [field for field in metadata.schema if field.path == field.name]


def _select_column_names(
    path: Path, fields: list[ColumnSchema], column_names: Mapping[str, str]
) -> list[str]:
    """Return the names of the requested fields, and of all string and integer fields."""
    header = [field.name for field in fields]
    requested_indexes = find_column_indexes(str(path), header, column_names).values()
    return [
        field.name
        for index, field in enumerate(fields)
        if index in requested_indexes
        or field.logical_type.type == "STRING"
        or field.physical_type in _INTEGER_TYPES
    ]


def _estimate_byte_count(metadata: FileMetaData, names: Collection[str]) -> int:
    """Estimate the size in memory of the columns `names`."""
    return sum(
        max(chunk.total_uncompressed_size, chunk.num_values * _MIN_CELL_BYTES)
        for row_group in map(metadata.row_group, range(metadata.num_row_groups))
        for chunk in map(row_group.column, range(row_group.num_columns))
        if chunk.path_in_schema in names
    )


def _decode_binary_cells(path: Path, name: str, column: pd.Series, encoding: str) -> pd.Series:
    """Return `column`, whose index holds row numbers, with its bytes decoded with `encoding`."""
    values = column.dropna()
    if values.empty or not isinstance(values.iloc[0], bytes):
        return column
    text_by_value = {}
    for row_number, value in values.drop_duplicates().items():
        try:
            text_by_value[value] = value.decode(encoding)
        except UnicodeDecodeError:
            raise create_decode_error(f"{path}, row {row_number}: {name}", encoding) from None
    return column.map(text_by_value)
