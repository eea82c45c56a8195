"""Extract rejections and the cause of a failed run from CmdStan's console output."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from gridstan.engines.sampler_output import StanMessage
from gridstan.errors import InputError, ParameterError, StanError
from gridstan.stan.program import Program

# Stan prints a notice on the line before the reason for a rejection. An error in generated
# quantities has no such notice.
ERROR_PATTERN = re.compile(
    r"(?P<rejection_notice>(?:about to be rejected|Rejecting initial value|Error evaluating).*\n)?"
    r"^[ \t]*(?:Chain \[\d+\] +)?"
    r"(?P<reason>(?:Exception: |Log probability evaluates|Gradient evaluated at).*)",
    re.MULTILINE,
)
_NUMERIC_VALUE_PATTERN = re.compile(r"(?<!line )-?\b(\d[\d.e+-]*|inf|nan)")
_BOILERPLATE_PATTERN = re.compile(r"Exception: |model_model_namespace::\w+: ")
_EIGEN_ASSERTION_PATTERN = re.compile(r"Eigen/.*(Assertion .*)")
_INVALID_METRIC_PATTERN = re.compile(r"name=inv_metric|Euclidean metric")
_SIGNAL_PATTERN = re.compile(r"retcodes=\[[^]]*-(\d+)")  # In CmdStanPy's exception.
_MAX_REASONS = 3
_CONSOLE_TAIL_LENGTH = 2000  # In characters.


def read_console(output_directory: Path) -> str:
    """Return the concatenated console output of all chains."""
    paths = sorted(output_directory.glob("*stdout*.txt"))
    return "\n".join(path.read_text(errors="replace") for path in paths)


def count_reasons(program: Program, matches: Iterable[re.Match[str]]) -> tuple[StanMessage, ...]:
    """Return the most frequent reasons among `matches` of `ERROR_PATTERN`.

    Reasons that differ only in numeric values, other than line numbers, are counted together.
    """
    reasons_by_template = defaultdict(list)
    for match in matches:
        reason = match["reason"]
        reasons_by_template[_NUMERIC_VALUE_PATTERN.sub("", reason)].append(reason)
    groups = sorted(reasons_by_template.values(), key=len, reverse=True)
    return tuple(
        StanMessage(program.add_source_location(_BOILERPLATE_PATTERN.sub("", group[0])), len(group))
        for group in groups[:_MAX_REASONS]
    )


def translate_error(program: Program, console: str, error: Exception) -> Exception:
    """Return the exception to raise instead of CmdStanPy's `error` for a failed run."""
    if assertion := _EIGEN_ASSERTION_PATTERN.search(console):
        return InputError(
            f"{program.name} called a function with vectors or matrices of incompatible sizes. "
            f"Check their dimensions.\nEigen, Stan's matrix library, reported: {assertion[1]}"
        )
    if _INVALID_METRIC_PATTERN.search(console):
        return ParameterError(
            "inv_metric",
            "must be positive definite, with one row per unconstrained parameter. "
            "Pass a vector for metric='diag_e', or a matrix for metric='dense_e'.",
        )
    if signal_match := _SIGNAL_PATTERN.search(str(error)):
        return StanError(
            f"Sampling failed because a chain was killed by signal {signal_match[1]}. "
            "Check the available memory and disk space, and try again."
        )
    messages = count_reasons(program, ERROR_PATTERN.finditer(console))
    reasons = "\n".join(message.text for message in messages)
    console_tail = console[-_CONSOLE_TAIL_LENGTH:]
    if "Initialization failed" in console or "Rejecting initial value" in console_tail:
        return program.create_initialization_error(reasons)
    # Stan reports the time of a gradient evaluation once a chain has started.
    if reasons and "Gradient evaluation" not in console:
        return program.create_startup_error(reasons)
    return StanError(
        f"Sampling failed because a chain of {program.name} exited early. "
        f"If no reason follows, check the available disk space.\n{reasons or error}"
    )
