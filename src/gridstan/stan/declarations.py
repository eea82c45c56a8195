"""Extract the declarations and function calls of a Stan program, for both engines.

The input must be a program that Stan's parser has accepted. stanli has no equivalent of
`stanc --info`, against which the tests check this module.
"""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

COMMENT_OR_STRING = r'//[^\r\n]*|/\*[\s\S]*?\*/|"[^"\r\n]*"'
_NUMBER = r"(?:\d[\d_]*\.?|\.\d)[\d_]*(?:[eE][-+]?[\d_]+)?i?"
_OPERATOR = r"\.[*/^]=?|[-+*/<>=!]=|&&|\|\||%/%"
_TOKEN = re.compile(rf"{COMMENT_OR_STRING}|{_NUMBER}|\w+|{_OPERATOR}|\S")
_DEPTH_CHANGE = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

# The format of `stanc --info`: "type" (for a tuple, a list of declarations) and "dimensions".
type Declaration = Mapping[str, Any]

_VECTOR_TYPES = "vector row_vector ordered positive_ordered simplex unit_vector sum_to_zero_vector"
_MATRIX_TYPES = (
    "matrix cov_matrix corr_matrix cholesky_factor_cov cholesky_factor_corr sum_to_zero_matrix "
    "row_stochastic_matrix column_stochastic_matrix"
)
# The element type and the number of dimensions, by type keyword.
_BASE_TYPES = {
    "int": ("int", 0),
    "real": ("real", 0),
    "complex": ("complex", 0),
    "complex_vector": ("complex", 1),
    "complex_row_vector": ("complex", 1),
    "complex_matrix": ("complex", 2),
    **dict.fromkeys(_VECTOR_TYPES.split(), ("real", 1)),
    **dict.fromkeys(_MATRIX_TYPES.split(), ("real", 2)),
}
TYPE_KEYWORDS = ("array", "tuple", *_BASE_TYPES)
# These may precede "(" but are not function calls.
_NON_CALL_KEYWORDS = "if else for in while return profile target tuple"
_DISTRIBUTION_SUFFIX = re.compile(r"_(lu?p[dm]f|lc?cdf|cdf)$")


class VariableType(NamedTuple):
    """A declaration, and the tokens of its size expressions (none for a tuple)."""

    declaration: Declaration
    size_tokens: list[str]


@dataclass(frozen=True)
class Declarations:
    """The variables that a user's program declares, and the library functions that it calls."""

    data: Mapping[str, Declaration] = field(default_factory=dict)
    parameters: Mapping[str, Declaration] = field(default_factory=dict)
    transformed: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    # The tokens of the size expressions of the data variables, which `stanc --info` omits.
    sizes: Mapping[str, list[str]] = field(default_factory=dict, repr=False)

    @property
    def derived(self) -> tuple[str, ...]:
        """The names of the transformed parameters and the generated quantities."""
        return self.transformed + self.generated


def read_until(tokens: deque[str], *terminators: str) -> list[str]:
    """Consume and return the tokens before the first of `terminators` outside all brackets."""
    consumed = []
    depth = 0
    while tokens and (depth or tokens[0] not in terminators):
        depth += _DEPTH_CHANGE.get(tokens[0], 0)
        consumed.append(tokens.popleft())
    return consumed


def parse_list(tokens: deque[str], terminator: str) -> list[list[str]]:
    """Consume an opening token, comma-separated items and `terminator`, and return the items."""
    items = []
    while tokens.popleft() != terminator:
        items.append(read_until(tokens, ",", terminator))
    return items


def split_blocks(text: str) -> dict[str, list[str]]:
    """Return the tokens of the program `text` by block name, without comments."""
    tokens = deque(token for token in _TOKEN.findall(text) if not token.startswith(("//", "/*")))
    blocks = {}
    while tokens:
        name = " ".join(read_until(tokens, "{"))
        tokens.popleft()
        blocks[name] = read_until(tokens, "}")
        tokens.popleft()
    return blocks


def parse_type(tokens: deque[str]) -> VariableType:
    """Consume a type with its constraints and sizes."""
    keyword = tokens.popleft()
    if keyword == "tuple":
        members = []
        while tokens.popleft() != ")":  # `parse_list` would split a member's bounds at the comma.
            if tokens[0] != ")":
                members.append(parse_type(tokens).declaration)
        return VariableType({"type": members, "dimensions": 0}, [])
    if tokens[0] == "<":
        parse_list(tokens, ">")
    axes = parse_list(tokens, "]") if tokens[0] == "[" else []
    size_tokens = [token for axis in axes for token in axis]
    if keyword == "array":
        element, element_size_tokens = parse_type(tokens)
        declaration = {**element, "dimensions": len(axes) + element["dimensions"]}
        return VariableType(declaration, size_tokens + element_size_tokens)
    element_type, ndim = _BASE_TYPES[keyword]
    return VariableType({"type": element_type, "dimensions": ndim}, size_tokens)


def _parse_variables(blocks: Mapping[str, list[str]], block_name: str) -> dict[str, VariableType]:
    """Return the top-level variables of a block. Those in nested braces are local."""
    tokens = deque(blocks.get(block_name, []))
    variables = {}
    while tokens:
        if tokens[0] in TYPE_KEYWORDS:
            variable_type = parse_type(tokens)
            tokens.appendleft(",")  # The opening token for `parse_list`.
            for declarator in parse_list(tokens, ";"):
                variables[declarator[0]] = variable_type
        else:
            _skip_statement(tokens)
    return variables


def _skip_statement(tokens: deque[str]) -> None:
    """Consume the tokens through the next semicolon or pair of braces.

    Stopping after an array literal is harmless, because no type keyword can follow one.
    """
    read_until(tokens, ";", "{")
    if tokens and tokens[0] == "{":
        parse_list(tokens, "}")
    elif tokens:
        tokens.popleft()


def _find_user_functions(block: list[str]) -> set[str]:
    tokens = deque(block)
    names = set()
    while tokens:
        signature = read_until(tokens, ";", "{")
        names |= {token for token, next_token in pairwise(signature) if next_token == "("}
        _skip_statement(tokens)
    return names


def _find_library_calls(blocks: Mapping[str, list[str]]) -> tuple[str, ...]:
    """Return the sorted names of the library functions called, excluding distributions."""
    tokens = ["", *(token for block in blocks.values() for token in block)]
    names = {
        token
        for (previous_token, token), (_, next_token) in pairwise(pairwise(tokens))
        if next_token == "(" and previous_token != "~" and token.isidentifier()
    }
    names -= {*_NON_CALL_KEYWORDS.split(), *_find_user_functions(blocks.get("functions", []))}
    return tuple(sorted(name for name in names if not _DISTRIBUTION_SUFFIX.search(name)))


def find_complex_or_tuple_variables(text: str) -> list[str]:
    """Return the inputs and outputs of the program `text` whose elements are not int or real."""
    blocks = split_blocks(text)
    return [
        name
        for block_name in ("data", "parameters", "transformed parameters", "generated quantities")
        for name, variable in _parse_variables(blocks, block_name).items()
        if variable.declaration["type"] not in ("int", "real")
    ]


def read_declarations(text: str) -> Declarations:
    """Return the declarations of `text`, a valid program whose includes are expanded."""
    blocks = split_blocks(text)
    data = _parse_variables(blocks, "data")
    parameters = _parse_variables(blocks, "parameters")
    return Declarations(
        data={name: variable.declaration for name, variable in data.items()},
        parameters={name: variable.declaration for name, variable in parameters.items()},
        transformed=tuple(_parse_variables(blocks, "transformed parameters")),
        generated=tuple(_parse_variables(blocks, "generated quantities")),
        functions=_find_library_calls(blocks),
        sizes={name: variable.size_tokens for name, variable in data.items()},
    )
