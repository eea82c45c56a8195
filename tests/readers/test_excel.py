import numpy as np
import openpyxl
import pandas as pd
import pytest
from tables import COLUMN_NAMES

import gridstan as gs
from gridstan.readers import read_table

TABLE = pd.DataFrame({"Site": ["007", "NA", 3], "events": [5, 1200, 0], "hours": [1.234, 2, 1.5]})


@pytest.fixture
def one_year_path(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        pd.DataFrame({"About": ["notes"]}).to_excel(writer, sheet_name="about")
        TABLE.to_excel(writer, sheet_name="2025", startrow=2, index=False)
    return tmp_path / "data.xlsx"


@pytest.fixture
def two_year_path(one_year_path):
    with pd.ExcelWriter(one_year_path, mode="a") as writer:
        TABLE.assign(events=[1, None, 2]).to_excel(writer, sheet_name="2026", index=False)
    return one_year_path


def test_sheet_with_requested_columns_is_selected(one_year_path):
    columns = read_table(one_year_path, COLUMN_NAMES).columns
    assert list(columns["groups"]) == ["007", "NA", "3"]
    actual = [columns["counts"], columns["exposure"]]
    np.testing.assert_array_equal(actual, TABLE[["events", "hours"]].T)


def test_two_matching_sheets_require_sheet_option(two_year_path):
    with pytest.raises(gs.InputError, match="--sheet"):
        read_table(two_year_path, COLUMN_NAMES)


def test_empty_cell_in_selected_sheet_is_rejected(two_year_path):
    with pytest.raises(gs.InputError, match=r"row 3: events .*is empty"):
        read_table(two_year_path, COLUMN_NAMES, sheet="2026")


def write_workbook(directory, *rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    path = directory / "a.xlsx"
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["s", "n"], [1, 10], ["#REF!", "#REF!"], [2, 10]], "row 3: s .*'#REF!'"),
        ([["s", "n"], [1, 10], ["=A2", "=B2"], [2, 10]], "no stored value in cell A3"),
        ([["s"], [1], [0], ["=A2"]], "no stored value in cell A4"),
        ([["s"], [1], [0], ["#DIV/0!"]], "row 4: s .*'#DIV/0!'"),
    ],
)
def test_formula_errors_and_uncomputed_formulas_are_rejected(tmp_path, rows, message):
    with pytest.raises(gs.InputError, match=message):
        read_table(write_workbook(tmp_path, *rows), {"successes": "s"})


def test_count_is_rounded_to_displayed_precision(tmp_path):
    path = write_workbook(tmp_path, ["s", "unused"], [0.07 * 100, "#N/A"])
    assert read_table(path, {"successes": "s"}).columns["successes"].tolist() == [7]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_skipped_unless_named(tmp_path, state):
    workbook = openpyxl.Workbook()
    for sheet, value in ((workbook.active, 5), (workbook.create_sheet("backup", 0), 7)):
        sheet.append(["s"])
        sheet.append([value])
    workbook["backup"].sheet_state = state
    workbook.active = 1
    path = tmp_path / "a.xlsx"
    workbook.save(path)
    assert read_table(path, {"counts": "s"}).columns["counts"].tolist() == [5]
    assert read_table(path, {"counts": "s"}, sheet="backup").columns["counts"].tolist() == [7]
