import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import BINOMIAL_NAMES, COMMA_CSV, FILES_DIRECTORY, GROUPED_NAMES

import gridstan as gs
from gridstan.readers import read_table


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COMMA_CSV.replace("1200", "1,200"), "row 3 has 4 fields"),
        (COMMA_CSV.replace(",5,", ",5,000,"), "row 2 has 4 fields"),
        (COMMA_CSV.replace("1200", "1.200"), "row 3: events .*'1.200'.*--decimal"),
        (COMMA_CSV.replace("1200", '"1,000"'), "row 3: events .*'1,000'.*--decimal"),
        (COMMA_CSV.replace("1200", "#N/A"), "row 3: events .*'#N/A'"),
        (COMMA_CSV.replace("1200", "12\0" + "00"), "row 3 is not UTF-8"),
        (COMMA_CSV.replace("NA", "#REF!"), "row 3: site .*#REF!"),
        (COMMA_CSV + "N\u200bA,1,2.5\n", "row 5: site .*--exact-labels"),
        ("Title\n" + COMMA_CSV.replace("NA", '"NA'), "row 4 has a stray quote"),
        ('site,events,hours,"note\na,1,2.5,x"\nb,1,2.5,y\n', "row 1 has a stray quote"),
        ('site,events,hours,"\nx",1,2.5,y\nb,1,2.5,y\n', "row 1 has a stray quote"),
        ('events,a,b,site,hours\n1,",,x,2\n3,y","two\nlines",z,4\n', "row 2 has a stray quote"),
        ('site,a,events,hours,b\n"x,y","z,"1","2","3"\n', "row 2 has a stray quote"),
        ('site,a,b,events,hours,c\nx,",",1,2,3\n', "row 2 has a stray quote"),
        (COMMA_CSV.replace("1200", "1.000"), "row 3: events .*'1.000'.*--decimal"),
        ("site,events,hours\na,1,1.200\nb,2,300\n", "row 2: hours .*'1.200'"),
        ("Title\n\n" + COMMA_CSV.replace("1200", ""), "row 5: events .*is empty"),
        (COMMA_CSV.replace("1.05", ""), "row 3: hours .*is empty"),
        (COMMA_CSV.replace("1200", "n/a"), "row 3: events .*'n/a'"),
        (COMMA_CSV.replace("1.05", '"1,05"'), "row 3: hours .*'1,05'"),
        (COMMA_CSV + "Total,1205,1595.85\n", "row 5 is a summary row"),
        (
            COMMA_CSV.replace("events", "evnts"),
            "--counts .*got 'events'.*matches 0 columns.*'evnts'",
        ),
        (COMMA_CSV.replace("hours", "hours,events"), "matches 2 columns"),
        (COMMA_CSV + "na,1,2.5\n", "row 5: site .*'na'.*'NA'.*--exact-labels"),
        (COMMA_CSV.replace("NA,", "Subtotal,"), "row 3 is a summary row"),
        (COMMA_CSV + "a,1,2.5\n,1206,1598.35\n", "row 6 is a summary row"),
        (COMMA_CSV.replace("007", '"007').replace("=SUM", '"b'), "stray quote"),
        ("site,events,hours\n", "no rows"),
        ("", "header is empty"),
        (COMMA_CSV.replace("NA", "Zoë").encode("cp1252"), "UTF-8"),
    ],
)
def test_invalid_or_ambiguous_text_is_rejected_with_its_row(read_content, text, message):
    with pytest.raises(gs.InputError, match=message):
        read_content(text)


@pytest.mark.parametrize(
    ("name", "successes", "trials"),
    [
        ("cr_line_endings.csv", 11, 20),
        ("not_a_total.csv", 4, 60),
        ("quoted_comment.csv", 3, 20),
        ("thousands_in_counts.csv", 21, 2230),
    ],
)
def test_edge_case_files_have_expected_sums(name, successes, trials):
    columns = read_table(FILES_DIRECTORY / name, BINOMIAL_NAMES).columns
    assert (columns["successes"].sum(), columns["trials"].sum()) == (successes, trials)


@pytest.mark.parametrize(
    ("name", "column_names", "message"),
    [
        ("ditto_marks.csv", GROUPED_NAMES, "row 3 has a stray quote"),
        ("stray_quote.tsv", GROUPED_NAMES, "row 2 has a stray quote"),
        ("subtotal_with_group_label.csv", GROUPED_NAMES, "row 4 is a summary row"),
        ("subtotal_in_second_column.csv", GROUPED_NAMES, "row 4 is a summary row"),
        ("subtotal_unlabeled.csv", GROUPED_NAMES, "row 4 is a summary row"),
        ("total_unlabeled.csv", BINOMIAL_NAMES, "row 6 is a summary row"),
        ("total_german.csv", BINOMIAL_NAMES, "row 5 is a summary row"),
        ("letter_among_counts.csv", GROUPED_NAMES, "row 3: s .*'N'"),
        ("labels_1_and_1.0.csv", GROUPED_NAMES, "row 3: g .*'1.0'.*'1'"),
        ("r_row_names.csv", GROUPED_NAMES, "row 2 .*row names"),
    ],
)
def test_invalid_files_are_rejected(name, column_names, message):
    with pytest.raises(gs.InputError, match=message):
        read_table(FILES_DIRECTORY / name, column_names)


def insert_totals(blocks, layout, total_label):
    """Return the rows [label, successes, trials] of `blocks`, with totals in `layout`."""

    def build_total(rows):
        return [total_label, sum(row[1] for row in rows), sum(row[2] for row in rows)]

    rows = [row for block in blocks for row in block]
    rows_with_subtotals = [row for block in blocks for row in [*block, build_total(block)]]
    return {
        None: rows,
        "bottom": [*rows, build_total(rows)],
        "top": [build_total(rows), *rows],
        "below": rows_with_subtotals,
        "above": [row for block in blocks for row in [build_total(block), *block]],
        "nested": [*rows_with_subtotals, build_total(rows)],
    }[layout]


@pytest.mark.slow
@settings(max_examples=200)
@given(
    seed=st.integers(0, 10**6),
    delimiter=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    title=st.sampled_from([[], ["Trial, 2026", ""], ['"Made in', 'March"'], ['"Odd; 15 in']]),
    quote_all=st.booleans(),
    total_layout=st.sampled_from([None] * 5 + ["bottom", "top", "below", "above", "nested"]),
    total_label=st.sampled_from(["Total", "Summe", "合計", "Kokku", "England", ""]),
    stray_quotes=st.just([]) | st.lists(st.sampled_from(['"', '"x', 'x"', '"x" y']), max_size=3),
)
def test_random_table_has_expected_sums_or_is_rejected(
    tmp_path_factory,
    seed,
    delimiter,
    newline,
    title,
    quote_all,
    total_layout,
    total_label,
    stray_quotes,
):
    rng = np.random.default_rng(seed)
    blocks = [
        [
            [label, rng.binomial(trials, 0.3), trials]
            for trials in rng.integers(20, 200, rng.integers(2, 9))
        ]
        for label in ["North", "007", "Smith, J"][: rng.integers(1, 4)]
    ]
    expected_sums = np.sum([row[1:] for block in blocks for row in block], axis=0).tolist()
    notes = ["", "ok", 'a 15" screen', "wet; cold, dark", f"two{newline}lines, or so"]

    def quote_cell(cell):
        if quote_all or set(str(cell)) & {delimiter, '"', "\r", "\n"}:
            return '"' + str(cell).replace('"', '""') + '"'
        return str(cell)

    rows = [
        [*row, *rng.choice(notes, 2)] for row in insert_totals(blocks, total_layout, total_label)
    ]
    rows = [list(map(quote_cell, row)) for row in [["g", "s", "n", "note", "more"], *rows]]
    for stray_quote in stray_quotes:
        rows[rng.integers(len(rows))][rng.choice([0, 3, 4])] = stray_quote
    column_order = rng.permutation(5)
    lines = [delimiter.join(row[index] for index in column_order) for row in rows]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(newline.join([*title, *lines, ""]).encode())
    try:
        columns = read_table(path, BINOMIAL_NAMES).columns
    except gs.InputError:
        assert total_layout or stray_quotes
    else:
        assert [columns["successes"].sum(), columns["trials"].sum()] == expected_sums
