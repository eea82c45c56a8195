import pytest

import gridstan as gs

COLUMN_NAMES = {"observations": "x"}


def build_table(*cells):
    return "id;x\n" + "".join(f"r{index};{cell}\n" for index, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("$1,234.50", 1234.5),
        ("1.234,50 €", 1234.5),
        ("1\u202f234,50\u00a0€", 1234.5),
        ("€\u00a01.234,50", 1234.5),
        ("CHF 1'234.50", 1234.5),
        ("R$ 1.234,50", 1234.5),
        ("1 234,50 zł", 1234.5),
        ("¥1,234,500", 1234500),
        ("$.50", 0.5),
        *((cell, 5) for cell in ["USD 5", "5 EUR", "EUR5", "US$5", "+£5", "kr. 5", "₹5", "5円"]),
        *((cell, -5) for cell in ["-$5", "$-5", "\u2212$5", "- $ 5", "-5 €", "USD -5", "-R$ 5"]),
        *((cell, -12) for cell in ["(12.00)", "($12.00)", " $ (12.00)", "(12,00 €)", "(12,00) €"]),
    ],
)
def test_amount_is_parsed_in_a_column_with_a_bare_number(read_content, cell, expected):
    assert read_content(build_table(cell, 0), COLUMN_NAMES) == {"observations": [expected, 0]}


@pytest.mark.parametrize(
    "cell",
    [
        *["5k", "12%", "$5k", "$5M", "5M$", "M$5", "5 k€", "5 MIO", "5 kg", "50¢", "(12%)"],
        *["1€50", "$5€", "$5-$9", "(-5)", "-$-5", "-(5)", "($5", "5)", "$", "$ -", "()", "5 (3)"],
    ],
)
def test_unit_or_malformed_amount_is_rejected(read_content, cell):
    with pytest.raises(gs.InputError, match=r"row 3: x .*must be a number"):
        read_content(build_table(1, cell), COLUMN_NAMES)


@pytest.mark.parametrize("cell", ["7 €", "R$7", "CA$7", "USD 7", "(£7)"])
def test_second_currency_is_rejected_with_its_row(read_content, cell):
    with pytest.raises(gs.InputError, match=r"row 5: x .*earlier row has the currency '\$'"):
        read_content(build_table(3, "$5", "$5", cell), COLUMN_NAMES)


def test_ambiguous_amount_requires_decimal(read_content):
    text = build_table("$1,200", "($5)")
    with pytest.raises(gs.InputError, match=r"row 2: x .*'\$1,200'.*--decimal"):
        read_content(text, COLUMN_NAMES)
    assert read_content(text, COLUMN_NAMES, decimal=".") == {"observations": [1200, -5]}
    assert read_content(text, COLUMN_NAMES, decimal=",") == {"observations": [1.2, -5]}


def test_stray_quotes_between_amounts_are_rejected(read_content):
    with pytest.raises(gs.InputError, match="row 2 has a stray quote"):
        read_content('x,note\n$5,"\n$6,a\n$7,"\n$8,b\n', COLUMN_NAMES)
