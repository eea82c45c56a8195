"""Parse a column of cells as numbers or as labels, rejecting ambiguous values."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from gridstan.columns import BOOLEAN_WORDS, parse_boolean_words
from gridstan.errors import ElementError
from gridstan.readers.currency import split_currency
from gridstan.readers.header import normalize_name
from gridstan.typing import Array

INTEGER_OPTIONS = ("successes", "trials", "counts")
# In 1,200 or 1.200, the separator is either a decimal mark or a thousands separator.
_AMBIGUOUS_NUMBER = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!)")
_OTHER_SEPARATOR = {".": ",", ",": "."}


def build_thousands_pattern(separators: str) -> str:
    """Return the regular expression for an integer with thousands separators, as in 1,200,000."""
    return rf"[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+"


def _build_number_pattern(decimal: str) -> str:
    grouped = build_thousands_pattern(_OTHER_SEPARATOR[decimal] + " '\u2019\u00a0\u2009\u202f")
    mantissa = rf"(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"[+-]?(?:{mantissa})(?:[eE][+-]?[0-9]+)?"


def count_numbers(texts: Iterable[str]) -> int:
    """Count the texts that parse as a number with either decimal mark, or as a boolean."""
    alternatives = [*map(_build_number_pattern, ".,"), *BOOLEAN_WORDS]
    pattern = re.compile("|".join(alternatives), re.IGNORECASE)
    return sum(pattern.fullmatch(split_currency(text.strip())[0]) is not None for text in texts)


def infer_decimal_mark(texts: pd.Series) -> str | None:
    """Return the decimal mark that the unambiguous numbers in `texts` imply, if any."""
    candidates = texts[texts.str.contains("[.,]")].str.strip()
    unambiguous = candidates[~candidates.str.fullmatch(_AMBIGUOUS_NUMBER)]
    for decimal in ".,":
        if unambiguous.str.fullmatch(_build_number_pattern(decimal)).any():
            return decimal
    return None


def _infer_decimal_mark_of_integers(
    texts: pd.Series, conventional_decimal: str | None
) -> str | None:
    """Return the decimal mark that a value such as 1,250 implies, since 1.25 is not an integer.

    A separator that equals `conventional_decimal` remains ambiguous.
    """
    informative = texts[texts.str.fullmatch(_AMBIGUOUS_NUMBER) & ~texts.str.endswith("000")]
    separators = set(informative.str[-4])
    if len(separators) != 1 or conventional_decimal in separators:
        return None
    return _OTHER_SEPARATOR[separators.pop()]


def _describe_invalid_number(text: str, decimal: str | None) -> str:
    if not text:
        return "is empty. Enter a value (0 for none), or delete the row."
    if decimal is None and re.fullmatch(_AMBIGUOUS_NUMBER, split_currency(text)[0]):
        return (
            f"has an ambiguous decimal or thousands separator in {text!r}. Set the decimal mark "
            "with --decimal . or --decimal , or remove the thousands separators."
        )
    return f"must be a number, got {text[:40]!r}. Use one decimal mark in the column, and no units."


def _format_cell(cell: object) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, float | Decimal):
        return f"{cell:.17e}"  # With an exponent, a stored 1.234 is not ambiguous.
    return str(cell).strip()


def _strip_currency(option: str, cells: Sequence[str], codes: Array) -> list[str]:
    """Return `cells` without their currency, which must be unique. Row i is `cells[codes[i]]`."""
    numbers = []
    column_currency = None
    for code, (number, currency) in enumerate(map(split_currency, cells)):
        column_currency = column_currency or currency
        if currency not in (None, column_currency):
            raise ElementError(
                option,
                int((codes == code).argmax()),
                f"is {cells[code]!r}, but an earlier row has the currency {column_currency!r}. "
                "Convert the column to one currency, with one symbol or code.",
            )
        numbers.append(number)
    return numbers


def parse_numbers(
    option: str, column: pd.Series, decimal: str | None, conventional_decimal: str | None
) -> Array:
    """Parse `column` as numbers, once for each distinct cell. A `decimal` of None is inferred."""
    if column.dtype.kind == "b":
        return np.asarray(column)
    if column.dtype.kind in "iuf":
        # Widen to 64 bits, so that sums do not overflow.
        return np.asarray(column, np.result_type(column.dtype, np.int64))
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    cells = [_format_cell(cell) for cell in distinct.tolist()]
    booleans = parse_boolean_words(option, codes, cells)
    if booleans is not None:
        return booleans

    texts = pd.Series(_strip_currency(option, cells, codes), dtype=str).str.lower()
    decimal = decimal or infer_decimal_mark(texts)
    if decimal is None and option in INTEGER_OPTIONS:
        decimal = _infer_decimal_mark_of_integers(texts, conventional_decimal)
    is_valid = texts.str.fullmatch(_build_number_pattern(decimal or "."))
    if decimal is None:
        is_valid &= ~texts.str.fullmatch(_AMBIGUOUS_NUMBER)
    if not is_valid.all():
        index = int(is_valid.to_numpy(dtype=bool)[codes].argmin())
        raise ElementError(option, index, _describe_invalid_number(cells[codes[index]], decimal))
    ungrouped = texts.str.replace(f"[^0-9e+{decimal or '.'}-]", "", regex=True)
    values = [float(text) for text in ungrouped.str.replace(",", ".").tolist()]
    return np.asarray(np.take(values, codes))


def _normalize_label(label: str) -> str:
    """Remove case, extra whitespace, format characters, final periods and insignificant zeros."""
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label)
        label = "".join(char for char in label if unicodedata.category(char) != "Cf")
    label = normalize_name(label).rstrip(".")
    if number := re.fullmatch(r"([0-9]+)(?:[.,]([0-9]+))?", label):
        return f"{number[1].lstrip('0')}.{(number[2] or '').rstrip('0')}"
    return label


def _reject_suspect_labels(option: str, labels: Sequence[str], codes: Array) -> None:
    """Raise for near-duplicates, such as North and NORTH, and for spreadsheet error values."""
    first_label_by_key: dict[str, str] = {}
    for code, label in enumerate(labels):
        first_label = first_label_by_key.setdefault(_normalize_label(label), label)
        if label and first_label and first_label != label:
            cause = f"a near-duplicate of the earlier label {first_label!r}"
        elif _SPREADSHEET_ERROR.fullmatch(label):
            cause = "a spreadsheet error value"
        else:
            continue
        raise ElementError(
            option,
            int((codes == code).argmax()),
            f"is {label!r}, {cause}. Correct it, or add --exact-labels if it is a separate group.",
        )


def parse_labels(option: str, column: pd.Series, exact_labels: bool) -> pd.Categorical:
    """Parse `column` as stripped, NFC-normalized labels. A blank cell is a missing value."""
    codes, distinct = pd.factorize(column)
    labels = [unicodedata.normalize("NFC", str(cell).strip()) for cell in distinct.tolist()]
    if not exact_labels:
        _reject_suspect_labels(option, labels, codes)
    # An empty cell has the code -1, which selects the last element.
    return pd.Categorical([*(label or None for label in labels), None]).take(codes)
