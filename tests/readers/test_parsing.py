import numpy as np
import pytest
from tables import GROUPED_NAMES

import gridstan as gs


def test_explicit_decimal_mark_is_used(read_content):
    text = "site;events;hours\na;1.200;1,200\n"
    assert read_content(text, decimal=",") == {"counts": [1200], "exposure": [1.2], "groups": ["a"]}


def test_comma_in_single_column_is_a_decimal_mark(read_content):
    assert read_content("x\n1,5\n3,25\n", {"observations": "x"}) == {"observations": [1.5, 3.25]}


def test_boolean_words_are_parsed_as_binary_outcomes(read_content):
    assert read_content("won\nTRUE\nfalse\n1\nNo\n\n", {"successes": "won"}) == {
        "successes": [1, 0, 1, 0]
    }


def test_blank_row_in_single_column_is_rejected(read_content):
    with pytest.raises(gs.InputError, match=r"row 3: won .*is empty"):
        read_content("won\n1\n\n0\n", {"successes": "won"})


@pytest.mark.parametrize("text", ["x\n7.1\nN\n8.9\n", "x\n0\nN\n1\n", "x\nyes\nmaybe\nno\n"])
def test_boolean_words_mixed_with_other_values_are_rejected(read_content, text):
    with pytest.raises(gs.InputError, match="row 3: x"):
        read_content(text, {"observations": "x"})


def test_floats_round_trip_exactly(read_content):
    values = np.random.default_rng(1).random(200).tolist()
    text = "\n".join(["x", *map(repr, values)])
    assert read_content(text, {"observations": "x"}) == {"observations": values}


def test_numeric_labels_are_preserved(read_content):
    assert read_content("g,s,n\n007,1,9\n1.50,2,9\n", GROUPED_NAMES)["groups"] == ["007", "1.50"]


@pytest.mark.slow
def test_labels_are_preserved_in_all_numeric_parser_chunks(read_content):
    groups = read_content("g,s,n\na,1,9\n" + "007,1,9\n" * 600_000, GROUPED_NAMES)["groups"]
    assert set(groups) == {"a", "007"}


def test_values_whose_sum_overflows_are_read_without_a_warning(read_content):
    expected = [1e308, 1.7e308, 1e308]
    assert read_content("x\n1e308\n1.7e308\n1e308\n", {"observations": "x"}) == {
        "observations": expected
    }
