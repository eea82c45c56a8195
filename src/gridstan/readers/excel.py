"""Read Excel and OpenDocument workbooks with Calamine."""

import io
import re
import zipfile
from collections.abc import Mapping, Set
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pandas as pd
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gridstan.errors import InputError
from gridstan.formatting import format_list
from gridstan.readers.header import (
    MAX_HEADER_ROWS,
    RawTable,
    count_matching_columns,
    find_column_indexes,
)
from gridstan.readers.source import read_bytes

_MAX_WORKBOOK_BYTES = 1e8
# A spreadsheet displays 0.07 * 100 as 7, although it stores 7.000000000000001.
_DISPLAYED_DIGITS = 15


class _Header(NamedTuple):
    sheet_name: str
    row_index: int
    cells: list[str]


def read_workbook(path: Path, column_names: Mapping[str, str], sheet_name: str | None) -> RawTable:
    """Read the cells below the header of `sheet_name`, or of the sheet that has the columns."""
    data = read_bytes(path, _MAX_WORKBOOK_BYTES)
    sheets = {}
    visible_names = set()
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            for metadata in workbook.sheets_metadata:
                name = metadata.name
                if metadata.typ == SheetTypeEnum.WorkSheet:
                    sheets[name] = workbook.get_sheet_by_name(name, load_merged_cells=False)
                if metadata.visible == SheetVisibleEnum.Visible:
                    visible_names.add(name)
    except Exception as error:  # Calamine has an error type for each format.
        raise InputError(
            f"--data: {path} cannot be read as a workbook ({error}). Save it again."
        ) from None
    if sheet_name is not None:
        if sheet_name not in sheets:
            raise InputError(f"--sheet must be one of {format_list(sheets)}, got {sheet_name!r}.")
        sheets = {sheet_name: sheets[sheet_name]}
    if data.startswith(b"PK"):  # The signature of a zip archive.
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _reject_uncomputed_formulas(path, archive)
    header = _find_header(path, sheets, visible_names, column_names)
    column_indexes = find_column_indexes(str(path), header.cells, column_names)
    rows = [
        list(map(_normalize_cell, row))
        for row in sheets[header.sheet_name].to_python(skip_empty_area=False, preserve_errors=True)
    ]
    cells = pd.DataFrame(rows, dtype=object)
    cells.index += 1
    return RawTable(cells.iloc[header.row_index + 1 :], column_indexes, header.cells)


def _find_header(
    path: Path,
    sheets: Mapping[str, CalamineSheet],
    visible_names: Set[str],
    column_names: Mapping[str, str],
) -> _Header:
    """Return the first row that contains all requested names, or else the best partial match.

    A visible sheet takes precedence over a hidden one.
    """

    def count_matches(header: _Header) -> int:
        return count_matching_columns(header.cells, column_names)

    candidates = [
        _Header(name, row_index, [str(_normalize_cell(cell)) for cell in row])
        for name, sheet in sheets.items()
        for row_index, row in enumerate(sheet.to_python(False, MAX_HEADER_ROWS))
    ]
    matches = [header for header in candidates if count_matches(header) == len(column_names)]
    matches = [header for header in matches if header.sheet_name in visible_names] or matches
    matching_names = dict.fromkeys(header.sheet_name for header in matches)
    if len(matching_names) > 1:
        raise InputError(
            f"{path} has the requested columns in the sheets {format_list(matching_names)}. "
            "Select one with --sheet."
        )
    return max(matches or candidates, key=count_matches, default=_Header("", 0, []))


def _normalize_cell(cell: object) -> object:
    if isinstance(cell, bool):
        return str(cell)  # pd.factorize does not distinguish True from 1.
    if isinstance(cell, float) and float(f"{cell:.{_DISPLAYED_DIGITS}g}").is_integer():
        return round(cell)
    if isinstance(cell, CellError):
        return cell.value
    return cell


def _reject_uncomputed_formulas(path: Path, archive: zipfile.ZipFile) -> None:
    """Raise for a formula with no cached value, which Calamine would read as an empty cell."""
    for name in archive.namelist():
        if not (name.startswith("xl/worksheets/") and name.endswith(".xml")):
            continue
        xml = archive.read(name)
        if not re.search(rb"<(\w+:)?f[ >]", xml):
            continue
        # In SpreadsheetML, <c> is a cell, <f> is its formula and <v> is its cached value.
        for _, element in ElementTree.iterparse(io.BytesIO(xml)):
            if element.tag.endswith("}row"):
                element.clear()  # This bounds the memory that a long sheet needs.
            if element.tag.endswith("}c") and element.find("{*}f") is not None:
                value = element.findtext("{*}v")
                if value is None or (not value and element.get("t") != "str"):
                    raise InputError(
                        f"{path} has a formula with no stored value in cell {element.get('r')}. "
                        "Open the file in a spreadsheet application, and save it."
                    )
