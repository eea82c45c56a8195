"""Instrument a copy of a program with the shape checks that Stan performs and stanli omits.

stanli reads a transposed matrix as if it had the declared shape, assigns a value of the wrong
size to a variable, and scales a matrix by a vector of any length. The instrumented program prints
every such mismatch. It runs once, separately, so the checks do not slow down sampling.
"""

import math
import re
from collections import deque
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from gridstan.stan.declarations import (
    TYPE_KEYWORDS,
    parse_list,
    parse_type,
    read_until,
    split_blocks,
)
from gridstan.stan.program import Program

_MISMATCH_PREFIX = "gridstan: shape mismatch"
_MISMATCH_PATTERN = re.compile(rf"{_MISMATCH_PREFIX} (\w+) (\d+) ([^ ]+) and ([^ ]+) ")
# By function: the parameter list, the argument list, and the matrix axis that the vector scales.
_SCALING_FUNCTIONS = {
    "diag_pre_multiply": ("{} v, matrix m", "v, m", "rows"),
    "diag_post_multiply": ("matrix m, {} v", "m, v", "cols"),
    "quad_form_diag": ("matrix m, {} v", "m, v", "rows"),
}


def _generate_print(name: str, ndim: int, expected: str, actual: str) -> str:
    """Return the Stan statement whose output `_MISMATCH_PATTERN` matches."""
    return f'print("{_MISMATCH_PREFIX} {name} {ndim} ", {expected}, " and ", {actual}, " ");'


def _generate_scaling_wrappers(names: Collection[str]) -> str:
    """Return Stan functions `gridstan_{name}` that check the vector length and call `name`."""
    return " ".join(
        f"matrix gridstan_{name}({parameters.format(vector_type)}) {{ "
        f"if (num_elements(v) != {axis}(m)) "
        f"{_generate_print(name, 1, f'{axis}(m)', 'num_elements(v)')} "
        f"return {name}({arguments}); }}"
        for name, (parameters, arguments, axis) in _SCALING_FUNCTIONS.items()
        for vector_type in ("vector", "row_vector")
        if name in names
    )


def _generate_check(lvalue: str, ndim: int, dims: str, element_count: str) -> str:
    """Return a statement that compares `lvalue` with the expressions `dims` and `element_count`.

    As in Stan, an empty `lvalue` accepts a value of any shape.
    """
    conditions = [f"dims({lvalue})[{axis}] != {dims}[{axis}]" for axis in range(1, ndim)]
    conditions.append(f"num_elements({lvalue}) != {element_count}")
    statement = _generate_print(lvalue.split()[0], ndim, f"dims({lvalue})", dims)
    return f"if (num_elements({lvalue}) > 0 && ({' || '.join(conditions)})) {statement}"


def _generate_assignment(lvalue: str, ndim: int, value_tokens: list[str]) -> str:
    """Return an assignment to `lvalue`, with a shape check unless it is a scalar."""
    value = " ".join(value_tokens)
    if not ndim:
        return f"{lvalue} = {value};"
    if re.search(r"(^|[^\w)\]}'] )\[", value):  # stanli measures a matrix literal as one row.
        ndim = 1
    # See `has_size_call_on_product`.
    count_statement = f"int gridstan_count = num_elements({value});"
    check = _generate_check(lvalue, ndim, f"dims({value})", "gridstan_count")
    return f"{{ {count_statement} {check} {lvalue} = {value}; }}"


def _instrument_declaration(tokens: deque[str], ndim_by_name: dict[str, int]) -> str:
    """Consume a declaration, record its variables, and make its initializers assignments."""
    statement = [*read_until(tokens, ";"), tokens.popleft()]
    declarators = deque(statement)
    ndim = parse_type(declarators).declaration["dimensions"]
    type_text = " ".join(statement[: -len(declarators)])
    declarators.appendleft(",")  # The opening token for `parse_list`.
    statements = []
    for name, *initializer in parse_list(declarators, ";"):
        ndim_by_name[name] = ndim
        statements.append(f"{type_text} {name};")
        if initializer:
            statements.append(_generate_assignment(name, ndim, initializer[1:]))
    return " ".join(statements)


def _instrument_variable(tokens: deque[str], ndim: int) -> str:
    """Consume a variable with any indices, and the assignment to it if one follows."""
    lvalue = tokens.popleft()
    while tokens[0] == "[":
        indices = [" ".join(index) for index in parse_list(tokens, "]")]
        lvalue += f" [{', '.join(indices)}]"
        ndim = max(ndim - len(indices), 0)  # A lower bound, because a slice keeps its dimension.
    if tokens[0] != "=":
        return lvalue
    value_tokens = read_until(tokens, ";")[1:]
    tokens.popleft()
    return _generate_assignment(lvalue, ndim, value_tokens)


def _instrument_statements(block: list[str], ndim_by_name: dict[str, int]) -> str:
    """Return `block` with checked assignments, and add its variables to `ndim_by_name`.

    Stan forbids shadowing, so the latest declaration of a name is the one in scope.
    """
    tokens = deque(block)
    fragments = []
    while tokens:
        if tokens[0] in TYPE_KEYWORDS:
            fragments.append(_instrument_declaration(tokens, ndim_by_name))
        elif tokens[0] in ndim_by_name:
            fragments.append(_instrument_variable(tokens, ndim_by_name[tokens[0]]))
        else:
            fragments.append(tokens.popleft())
    return " ".join(fragments)


def _instrument_functions(block: list[str]) -> str:
    tokens = deque(block)
    fragments = []
    while tokens:
        fragments += [*read_until(tokens, ";", "{"), tokens.popleft()]
        if fragments[-1] == "{":
            fragments += [_instrument_statements(read_until(tokens, "}"), {}), tokens.popleft()]
    return " ".join(fragments)


def instrument_with_shape_checks(program: Program, data: Mapping[str, object]) -> str | None:
    """Return the instrumented text of `program`, or None if it needs no shape checks."""
    wrapped_names = _SCALING_FUNCTIONS.keys() & program.declarations.functions
    blocks = {
        name: [f"gridstan_{token}" if token in wrapped_names else token for token in block]
        for name, block in split_blocks(program.text).items()
    }
    data_checks = [
        _generate_check(
            name, value.ndim, f"{{{', '.join(map(str, value.shape))}}}", str(value.size)
        )
        for name, value in data.items()
        if isinstance(value, np.ndarray) and value.ndim > 1
    ]
    ndim_by_name: dict[str, int] = {}
    functions = _instrument_functions(blocks.pop("functions", []))
    transformed_data = _instrument_statements(blocks.pop("transformed data", []), ndim_by_name)
    bodies = {
        "functions": _generate_scaling_wrappers(wrapped_names) + functions,
        "data": " ".join(blocks.pop("data", [])),
        "transformed data": " ".join([*data_checks, transformed_data]),
    }
    for name, block in blocks.items():
        bodies[name] = _instrument_statements(block, ndim_by_name)
    text = "\n".join(f"{name} {{ {body} }}" for name, body in bodies.items())
    return text if _MISMATCH_PREFIX in text else None


def has_size_call_on_product(program: Program) -> bool:
    """Return whether `program` calls a size function on a product.

    In a condition, stanli evaluates `rows(X * b)` as the length of `b`.
    """
    for block in split_blocks(program.text).values():
        for index, (token, next_token) in enumerate(pairwise(block)):
            if token in ("rows", "cols", "size", "num_elements") and next_token == "(":
                argument = " ".join(read_until(deque(block[index + 2 :]), ")"))
                if " * " in re.sub(r"\[.*?\]", "", argument):
                    return True
    return False


def _parse_shape(dims: str, ndim: int) -> tuple[int, ...]:
    """Parse the output of Stan's `dims`, which gives a vector two axes, into `ndim` lengths."""
    lengths = list(map(int, re.findall(r"\d+", dims)))
    return (*lengths[: ndim - 1], math.prod(lengths[ndim - 1 :]))


def describe_first_shape_mismatch(program: Program, output: str) -> str | None:
    """Return a message for the first mismatch in the instrumented program's `output`, if any."""
    for name, ndim, expected_dims, actual_dims in _MISMATCH_PATTERN.findall(output):
        expected = _parse_shape(expected_dims, int(ndim))
        actual = _parse_shape(actual_dims, int(ndim))
        if expected == actual:  # stanli evaluated the condition of the check incorrectly.
            continue
        if name in program.declarations.data:
            return (
                f"data: {name} has shape {actual}, but {program.name} declares {expected}. "
                "Transpose or reshape it."
            )
        if name in _SCALING_FUNCTIONS:
            return (
                f"{program.name} passes {name} a vector of length {actual[0]:,}, but the matrix "
                f"requires length {expected[0]:,}. Correct the sizes."
            )
        return (
            f"{program.name} assigns a value of shape {actual} to {name}, which requires shape "
            f"{expected}. Correct the sizes."
        )
    return None
