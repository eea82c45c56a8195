"""Format values, lists and tables for display. Stored values keep every digit."""

import math
import reprlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

_DEFAULT_DIGITS = 4
_SD_DIGITS = 2  # Significant digits of the sd that a location must resolve.
_FLOAT_DIGITS = 16
_LOCATION_COLUMNS = ("mean", "median", "mode", "lower", "upper")


def format_value(value: object) -> str:
    """Format an argument for an error message, abbreviated, as the user would have typed it."""
    if isinstance(value, np.generic):
        value = value.item()
    return f"{value:.15g}" if isinstance(value, float) else reprlib.repr(value)


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` items with commas, and count the remainder."""
    names = [str(item) for item in items]
    text = ", ".join(names[:max_count])
    if len(names) > max_count:
        text += f" and {len(names) - max_count:,} more"
    return text


def format_count(count: float, singular: str, plural: str | None = None) -> str:
    """Format a count with its noun, as in `1 row` or `2,000 rows`."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,.0f} {plural or singular + 's'}"


def format_number(value: float, sd: float = math.nan) -> str:
    """Format `value` to four significant digits, or as many as distinguish values `sd` apart."""
    if math.isnan(value):
        return "–"
    if value == 0:
        return "0"
    digits = _DEFAULT_DIGITS
    if 0 < sd < abs(value) < math.inf:
        digits_above_sd = math.floor(math.log10(abs(value)) - math.log10(sd)) + 1
        digits = max(digits, min(digits_above_sd + _SD_DIGITS, _FLOAT_DIGITS))
    if 1000 <= abs(value) < 1e15 and digits <= math.log10(abs(value)) + 1:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}"


def format_percent(probability: float) -> str:
    """Format `probability` as a percentage, but never as 0% or 100%, which claim certainty."""
    if probability < 0.001:
        return "under 0.1%"
    if probability > 0.999:
        return "over 99.9%"
    return f"{probability:.1%}"


def _format_cell(column: str, value: object, sd: float) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if column in _LOCATION_COLUMNS or not math.isfinite(value):
        return format_number(value, sd)
    if column.startswith("rhat"):
        return f"{value:.4f}"
    if column in ("ess_bulk", "ess_tail"):
        return f"{value:,.0f}"
    if column.endswith(("_sds", "_mcses", "_gap", "_error")):
        return f"{value:.2g}"
    return format_number(value)


def _format_cells(table: pd.DataFrame, max_rows: int) -> tuple[pd.DataFrame, str]:
    """Return the first `max_rows` rows as text, and a footer that counts the remainder."""
    head = table.head(max_rows)
    sds = head.get("sd", np.full(len(head), np.nan))
    cells = {
        column: [
            _format_cell(str(column), value, sd) for value, sd in zip(values, sds, strict=True)
        ]
        for column, values in head.items()
    }
    footer = f"... and {len(table) - max_rows:,} more rows" if len(table) > max_rows else ""
    return pd.DataFrame(cells, index=head.index), footer


def format_table_text(table: pd.DataFrame, max_rows: int = 20) -> str:
    """Format `table` as plain text."""
    cells, footer = _format_cells(table, max_rows)
    return f"{cells.to_string(index_names=False)}\n{footer}".rstrip()


def format_table_html(table: pd.DataFrame, max_rows: int = 20) -> str:
    """Format `table` as HTML, with its cells escaped and hidden from MathJax."""
    cells, footer = _format_cells(table, max_rows)
    cells = cells.reset_index().rename_axis(columns=None).rename(columns={"index": ""})
    html = cells.to_html(border=0, index=False, classes="tex2jax_ignore")
    return str(html) + (footer and f"<p>{footer}</p>")
