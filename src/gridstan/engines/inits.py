"""Validate one chain's initial values, and convert them to the Stan program's parameters."""

import math
from collections.abc import Mapping

import numpy as np

from gridstan.columns import validate_float_array
from gridstan.errors import ParameterError
from gridstan.formatting import format_list
from gridstan.models.model import ParameterMapping, StanProblem
from gridstan.stan.data import convert_to_declared_type, load_json_if_path
from gridstan.stan.program import Program
from gridstan.validation import create_parameter_error, raise_on_invalid_element

type Inits = Mapping[str, object]  # Initial values by parameter name.


def validate_chain_inits(name: str, value: object, problem: StanProblem) -> Inits:
    """Return initial values for `problem.program`, from a mapping or the path of a JSON file."""
    inits = load_json_if_path(name, value)
    if not isinstance(inits, Mapping):
        rule = "be a mapping from parameter names to values, or the path of a JSON file"
        hint = "A list must contain one of these per chain."
        raise create_parameter_error(name, rule, inits, hint)
    if problem.parameter_mapping:
        return _validate_built_in_inits(inits, problem.parameter_mapping)
    return _validate_program_inits(inits, problem.program)


def _validate_built_in_inits(inits: Inits, mapping: ParameterMapping) -> Inits:
    """Validate values of a built-in model's variables, and map them to its program's parameters."""
    if unknown_names := [name for name in inits if name not in mapping.supports]:
        raise ParameterError(
            "inits",
            f"must contain only parameters of the model, got {format_list(unknown_names)}. "
            f"Choose from {format_list(mapping.supports)}.",
        )
    group_count = math.prod(mapping.shape)
    arrays = {}
    for name, value in inits.items():
        label = f"inits[{name!r}]"
        array = validate_float_array(label, value)
        if len(array) not in (1, group_count):
            expected = (
                f"1 value, or {group_count:,} (one per group)" if group_count > 1 else "1 value"
            )
            raise ParameterError(label, f"must have {expected}, got {len(array):,} values.")
        support = mapping.supports[name]
        is_outside = (array <= support.lower) | (array >= support.upper)
        rule = f"be in ({support.lower:g}, {support.upper:g})"
        raise_on_invalid_element(label, array, is_outside, rule)
        arrays[name] = np.squeeze(array)
    return mapping.inits(arrays)


def _validate_program_inits(inits: Inits, program: Program) -> Inits:
    """Convert values of a user program's parameters to their declared types."""
    parameters = program.declarations.parameters
    unknown_names = [name for name in inits if name not in parameters]
    # Accept a complete draw of an earlier fit, which also contains derived quantities.
    if all(name in inits for name in parameters):
        unknown_names = [name for name in unknown_names if name not in program.declarations.derived]
    if unknown_names:
        raise ParameterError(
            "inits",
            f"must contain only parameters of the program, got {format_list(unknown_names)}, "
            f"which Stan would ignore. Declared parameters: {format_list(parameters) or 'none'}.",
        )
    return {
        name: convert_to_declared_type(f"inits: {name}", inits[name], declaration, allow_nan=False)
        for name, declaration in parameters.items()
        if name in inits
    }
