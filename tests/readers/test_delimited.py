import pytest
from tables import COLUMN_NAMES, COMMA_CSV, EXPECTED_COLUMNS, GROUPED_NAMES, SEMICOLON_CSV

import gridstan as gs
from gridstan.readers import read_table


@pytest.mark.parametrize(
    "text",
    [
        COMMA_CSV,
        SEMICOLON_CSV,
        SEMICOLON_CSV.replace("1500,5", "1.500,5"),
        COMMA_CSV.replace("1500.5", '"1,500.5"'),
        COMMA_CSV.replace(",", "\t"),
        COMMA_CSV.replace(",", " , "),
        "\ufeff" + COMMA_CSV.replace("\n", "\r\n"),
        COMMA_CSV.replace("\n", "\r"),
        COMMA_CSV.replace("\n", "\n\n,,\n \n"),
        COMMA_CSV.replace("\n", ",\n"),
        'Failures, by site\n"Made in\nMarch"\n\n' + COMMA_CSV,
        "sep=;\n" + SEMICOLON_CSV,
        '"A title with a stray quote\n' + COMMA_CSV,
        COMMA_CSV.replace("1200", '"1,200"'),
        COMMA_CSV.replace("1200", ' "1,200" ').replace("site", '"site" '),
        SEMICOLON_CSV.replace("1200", "1.200"),
        COMMA_CSV.replace("site,", '"site\n",'),
        COMMA_CSV.replace("site,events,hours", " Site ,EVENTS,Hours"),
    ],
)
def test_common_dialects_are_read(read_content, text):
    assert read_content(text) == EXPECTED_COLUMNS


@pytest.mark.parametrize(
    ("invalid_row", "message"), [("a,1,200,2.5", "row 262146 has 4"), ("a,1,x", "row 262146")]
)
def test_invalid_row_in_long_file_is_located(read_content, invalid_row, message):
    rows = ["site,events,hours", *["a,1,2.5"] * 300_000]
    rows.insert(262_145, invalid_row)
    with pytest.raises(gs.InputError, match=message):
        read_content("\n".join(rows))


def test_stray_quotes_in_long_file_are_located(read_content):
    rows = ["g,s,n,note", *["a,1,10,x"] * 5000]
    rows[3000] = rows[3800] = 'a,1,10,"'
    with pytest.raises(gs.InputError, match="row 3001 has a stray quote"):
        read_content("\n".join(rows), GROUPED_NAMES)


def test_unknown_suffix_is_read_as_text(tmp_path):
    (tmp_path / "a.dat").write_text(COMMA_CSV)
    assert (
        list(read_table(tmp_path / "a.dat", COLUMN_NAMES).columns["counts"])
        == EXPECTED_COLUMNS["counts"]
    )
