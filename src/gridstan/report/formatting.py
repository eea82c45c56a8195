"""Format numbers and labels for readers of a report, in the unit of a rate or a mean."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from gridstan.models.built_in import BuiltInModel
from gridstan.models.model import Model
from gridstan.models.normal_mean import NormalMeanModel

# Magnitudes outside this range are formatted with an exponent.
_MIN_FIXED_POINT = 1e-7
_MAX_FIXED_POINT = 1e15
_MAX_DECIMALS = 12
_MIN_INTEGER_LIFT_PERCENT = 100  # From here, a lift has no decimals.
_MAX_LIFT_PERCENT = 100_000  # From here, a lift is only reported as over the limit.


def _count_decimals(magnitude: float) -> int:
    """Return the number of decimals that show two significant digits of `magnitude`."""
    if not 0 < magnitude < math.inf:
        return 0
    return min(max(1 - math.floor(math.log10(magnitude)), 0), _MAX_DECIMALS)


def format_decimal(value: float, min_decimals: int = 0) -> str:
    """Format `value` with at least two significant digits, so that it never rounds to 0."""
    if value == 0:
        return "0"
    if not _MIN_FIXED_POINT <= abs(value) < _MAX_FIXED_POINT:
        return f"{value:.2e}"
    return f"{value:,.{max(min_decimals, _count_decimals(abs(value)))}f}"


def format_amount(value: float) -> str:
    """Format a count or an exposure, without decimals if it is an integer."""
    return f"{value:,.0f}" if value == round(value) else f"{value:,.7g}"


def format_lift(value: float) -> str:
    """Format a relative change as a signed percentage."""
    percent = 100 * value
    if not percent < _MAX_LIFT_PERCENT:
        return f"over +{_MAX_LIFT_PERCENT:,}%"
    if percent >= _MIN_INTEGER_LIFT_PERCENT:
        return f"{percent:+,.0f}%"
    decimals = max(_count_decimals(abs(percent)) - 1, 1)  # More than 1 if it would round to 0.
    return f"{percent:+,.{decimals}f}%"


def format_label(label: str) -> str:
    """Format a group's label for a sentence, where a bare number would read as a quantity."""
    return f"group {label}" if label.replace(".", "").isdigit() else label


def join_with_and(items: Sequence[str]) -> str:
    """Join `items` as `a`, `a and b`, or `a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def format_intervals(
    table: pd.DataFrame, format_bound: Callable[[float], str], prefix: str = ""
) -> pd.Series:
    """Format the columns `{prefix}lower` and `{prefix}upper` as `1 to 2`."""
    lower = table[f"{prefix}lower"].map(format_bound)
    return lower + " to " + table[f"{prefix}upper"].map(format_bound)


@dataclass(frozen=True)
class Unit:
    """The name, scale and precision in which a rate or a mean is displayed."""

    is_rate: bool
    has_trials: bool  # True for a proportion, which is a percentage unless `per` is set.
    per: float | None
    column_names: tuple[str | None, ...]  # The user's names for the values and the sizes.
    decimals: int = 0

    @classmethod
    def from_model(cls, model: Model | None, per: float | None = None) -> Self | None:
        """Return the unit of a built-in model of rates or of `normal_mean`, and otherwise None."""
        if not isinstance(model, BuiltInModel):
            return None
        likelihood = model.observations.likelihood
        if not (likelihood.is_count or isinstance(model, NormalMeanModel)):
            return None
        has_trials = likelihood.size_name == "trials"
        return cls(likelihood.is_count, has_trials, per, model.observations.column_names)

    @property
    def noun(self) -> str:
        """The name of the estimated quantity."""
        return "rate" if self.is_rate else "mean"

    @property
    def events_noun(self) -> str:
        """The name of what is counted."""
        return "successes" if self.has_trials else "events"

    @property
    def is_percent(self) -> bool:
        """Whether values are displayed as percentages."""
        return self.has_trials and self.per is None

    @property
    def scale(self) -> float:
        """The factor from a stored value to a displayed one."""
        return 100 if self.is_percent else float(self.per or 1)

    @property
    def suffix(self) -> str:
        """The text after the first value in a sentence, as in ` per 1,000 trials`."""
        if self.is_percent or not self.is_rate:
            return ""
        return f" per {self.format_size(self.scale).removeprefix('1 ')}"

    @property
    def difference_suffix(self) -> str:
        """The text after a difference of two values."""
        return " percentage points" if self.is_percent else self.suffix

    @property
    def axis_label(self) -> str:
        """The label of an axis of values."""
        if self.column_names[0] and not self.is_rate:
            return f"Mean of {self.column_names[0]}"
        return self.noun.capitalize() + self.suffix

    def with_precision(self, estimates: pd.DataFrame) -> Self:
        """Return this unit with the decimals for two digits of the narrowest interval's width."""
        min_width = (estimates["upper"] - estimates["lower"]).min()
        return replace(self, decimals=_count_decimals(self.scale * min_width))

    def format_size(self, size: float, adjective: str = "") -> str:
        """Format `size` as `1,000 trials`, or as `1 more unit of exposure` with `more `."""
        plural = "" if size == 1 else "s"
        noun = f"trial{plural}" if self.has_trials else f"unit{plural} of exposure"
        return f"{format_amount(size)} {adjective}{noun}"

    def format(self, value: float) -> str:
        """Format a rate or a mean, without `suffix`."""
        if not self.is_percent:
            return format_decimal(self.scale * value, self.decimals)
        complement_decimals = _count_decimals(100 * (1 - value)) - 1  # 99.97% must not be 100%.
        return f"{format_decimal(100 * value, max(self.decimals, complement_decimals))}%"

    def format_with_suffix(self, value: float) -> str:
        """Format the first rate or mean in a sentence."""
        return self.format(value) + self.suffix

    def format_signed(self, value: float) -> str:
        """Format a difference, with a plus sign if it is positive."""
        return f"+{self.format(value)}" if value > 0 else self.format(value)

    def format_estimate(self, row: pd.Series) -> str:
        """Format the `estimate` of `row` with its interval."""
        estimate, lower, upper = row[["estimate", "lower", "upper"]].map(self.format)
        return f"about {estimate}{self.suffix} (95% interval: {lower} to {upper})"

    def format_loss(self, value: float) -> str:
        """Format an expected loss. Draws cannot resolve a tiny one, so it gets an upper bound."""
        loss = self.scale * value
        decimals = self.decimals + 1
        resolution = 10**-decimals
        if resolution < _MIN_FIXED_POINT:
            return format_decimal(loss) if loss >= resolution else f"under 1e-{decimals}"
        if loss < resolution:
            return f"under {resolution:.{decimals}f}"
        return f"{loss:,.{min(decimals, _count_decimals(loss))}f}"

    def format_columns(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        """Format each group's estimate and data, by column heading."""
        columns = {
            f"Estimated {self.noun}": table["estimate"].map(self.format),
            "95% interval": format_intervals(table, self.format),
        }
        sizes = table["size"].map(format_amount)
        if not self.is_rate:
            return columns | {"Rows": sizes}
        events_heading, size_heading = self.column_names
        return columns | {
            events_heading or self.events_noun.capitalize(): table["events"].map(format_amount),
            size_heading or ("Trials" if self.has_trials else "Exposure"): sizes,
            "Observed rate": table["observed"].map(self.format),
        }


def create_cells(columns: dict[str, pd.Series]) -> pd.DataFrame:
    """Combine formatted `columns` into the `cells` of a section."""
    return pd.DataFrame(columns).rename_axis("Group")
