"""The options of a report, and their validation against a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from gridstan.errors import ParameterError
from gridstan.formatting import format_list, format_value
from gridstan.models.model import Model
from gridstan.report.formatting import Unit
from gridstan.validation import (
    MAX_COUNT,
    create_parameter_error,
    validate_bool,
    validate_float,
    validate_integer,
)

_DEFAULT_BASELINE_LABELS = ("control", "baseline")


def get_labels_with_data(model: Model | None) -> list[str]:
    """Return the label of each group that has data."""
    if not (model and model.groups):
        return []
    return list(compress(model.groups.labels, model.groups.has_data))


@dataclass(frozen=True)
class ReportOptions:
    """The keywords of `write_report`, and the row numbers that only the command line knows."""

    title: str | None = None
    baseline: str | None = None
    lower_is_better: bool = False
    per: float | None = None
    predict: float | None = None
    row_numbers: Sequence[int] | None = None  # Of the model's rows, in their source file.

    def find_baseline(self, labels: Sequence[str]) -> str | None:
        """Return `baseline`, or else the first of `labels` that is "control" or "baseline"."""
        if self.baseline is not None:
            return self.baseline
        for label in labels:
            if label.strip().casefold() in _DEFAULT_BASELINE_LABELS:
                return label
        return None

    def validate(self, model: Model | None) -> None:
        """Raise `ParameterError` if an option is invalid, or does not apply to `model`."""
        if self.title is not None and not (isinstance(self.title, str) and self.title.strip()):
            raise create_parameter_error("title", "be a non-blank string", self.title)
        self._validate_group_options(get_labels_with_data(model))
        self._validate_rate_options(Unit.from_model(model))

    def _validate_group_options(self, labels: Sequence[str]) -> None:
        validate_bool("lower_is_better", self.lower_is_better)
        if len(labels) < 2:
            requirement = f"at least 2 groups with data, and the model has {len(labels)}"
            if self.lower_is_better:
                raise ParameterError(
                    "lower_is_better", f"is set, but it requires {requirement}. Omit it."
                )
            _reject_if_set("baseline", self.baseline, requirement)
        if self.baseline not in (None, *labels):
            raise ParameterError(
                "baseline",
                f"is {format_value(self.baseline)}, but it must be a group that has data. "
                f"Choose from {format_list(labels)}.",
            )

    def _validate_rate_options(self, unit: Unit | None) -> None:
        if not (unit and unit.is_rate):
            _reject_if_set("per", self.per, "a built-in model of rates")
            _reject_if_set("predict", self.predict, "a built-in model of rates")
            return
        if self.per is not None:
            validate_float("per", self.per, positive=True)
        if self.predict is not None and unit.has_trials:
            validate_integer("predict", self.predict, 1, MAX_COUNT)
        elif self.predict is not None:
            validate_float("predict", self.predict, positive=True)


def _reject_if_set(name: str, value: object, requirement: str) -> None:
    if value is not None:
        detail = f"is {format_value(value)}, but it requires {requirement}. Omit it."
        raise ParameterError(name, detail)
