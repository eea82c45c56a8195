"""Validate scalar arguments. Each function returns the value in a standard type, or raises."""

import math
import numbers
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from gridstan.errors import ElementError, ParameterError
from gridstan.formatting import format_list, format_value
from gridstan.typing import Array

MAX_COUNT = 2**53  # Floats represent every integer up to this.
NUMBER_TYPES = (numbers.Real, np.bool_, Decimal)


def create_parameter_error(name: str, rule: str, value: object, hint: str = "") -> ParameterError:
    """Return the error `{name} must {rule}, got {value}. {hint}`."""
    return ParameterError(name, f"must {rule}, got {format_value(value)}. {hint}".rstrip())


def unwrap_scalar(value: object) -> object:
    """Return the element of a zero-dimensional array, and any other `value` unchanged."""
    if isinstance(value, np.ndarray) and not value.ndim:
        return value[()]
    return value


def validate_bool(name: str, value: object) -> bool:
    """Return `value` if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise create_parameter_error(name, "be True or False", value)
    return bool(value)


def validate_float(name: str, value: object, *, positive: bool = False) -> float:
    """Return `value` as a float if it is finite, and greater than 0 if `positive`."""
    value = unwrap_scalar(value)
    if not isinstance(value, NUMBER_TYPES) or not math.isfinite(value):
        raise create_parameter_error(name, "be a finite number", value)
    if positive and float(value) <= 0:
        raise create_parameter_error(name, "be positive", value)
    return float(value)


def validate_integer(name: str, value: object, minimum: int, maximum: int) -> int:
    """Return `value` as an int if it is integral and in [`minimum`, `maximum`]."""
    value = unwrap_scalar(value)
    if not isinstance(value, numbers.Real) or not minimum <= float(value) <= maximum or value % 1:
        raise create_parameter_error(name, f"be an integer in [{minimum}, {maximum}]", value)
    return int(float(value))


def validate_seed(seed: object) -> int:
    """Return `seed` if Stan accepts it."""
    return validate_integer("seed", seed, 0, 2**32 - 1)


def validate_probability(name: str, value: object) -> float:
    """Return `value` as a float if it is strictly between 0 and 1."""
    probability = validate_float(name, value)
    if not 0 < probability < 1:
        raise create_parameter_error(name, "be in (0, 1), such as 0.95", value)
    return probability


def validate_choice(name: str, value: str, options: Iterable[str]) -> str:
    """Return `value` if it is one of `options`."""
    if value not in list(options):
        raise create_parameter_error(name, f"be one of {format_list(options)}", value)
    return value


def raise_on_invalid_element(
    name: str, values: Array, is_invalid: Array, rule: str, hint: str = ""
) -> None:
    """Raise `{name}[i] must {rule}, got {values[i]}. {hint}` for the first invalid index i."""
    if is_invalid.any():
        index = int(is_invalid.argmax())
        detail = create_parameter_error(name, rule, values[index], hint).detail
        raise ElementError(name, index, detail)
