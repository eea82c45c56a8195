"""Validate the sampler options of `fit_mcmc`, and reject any that would have no effect.

Neither engine validates every option, and CmdStanPy does so only after compiling.
"""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gridstan.engines.inits import validate_chain_inits
from gridstan.errors import ParameterError
from gridstan.formatting import format_value
from gridstan.models.model import StanProblem
from gridstan.stan.data import load_json_if_path
from gridstan.stan.program import Program
from gridstan.typing import Array
from gridstan.validation import (
    create_parameter_error,
    validate_bool,
    validate_choice,
    validate_float,
    validate_integer,
    validate_probability,
)

type EngineOptions = dict[str, Any]  # Keyword arguments of an engine's `sample`.
type _Validator = Callable[[str, Any], object]  # Takes an option's name and value.

# Stan's default number of iterations for each adaptation window.
_DEFAULT_WINDOWS = {"adapt_init_phase": 75, "adapt_metric_window": 25, "adapt_step_size": 50}
_MIN_WINDOWED_WARMUP = 20  # Stan uses no adaptation windows in a shorter warm-up.
_BOOLEAN_OPTIONS = (
    "adapt_engaged",
    "save_warmup",
    "fixed_param",
    "force_one_process_per_chain",
    "show_progress",
    "show_console",
)
_COUNT_OPTIONS = ("parallel_chains", "threads_per_chain", "refresh", *_DEFAULT_WINDOWS)
_ADAPTATION_OPTIONS = ("adapt_engaged", "adapt_delta", *_DEFAULT_WINDOWS)
_NUTS_OPTIONS = ("max_treedepth", "metric", "inv_metric", "step_size", *_ADAPTATION_OPTIONS)
_CMDSTAN_ONLY_OPTIONS = (
    "fixed_param",
    "chain_ids",
    "sig_figs",
    "force_one_process_per_chain",
    *_DEFAULT_WINDOWS,
)
_METRICS = ("diag_e", "dense_e", "unit_e", "diag", "dense", "unit")

validate_count = partial(validate_integer, minimum=1, maximum=2**31 - 1)  # Stan's int is 32-bit.
_validate_positive = partial(validate_float, positive=True)


def _validate_per_chain(
    name: str, value: object, chains: int, validate: _Validator
) -> tuple[object, ...]:
    """Return one validated value per chain, from a list of them or from a single shared value."""
    if not isinstance(value, list | tuple):
        return (validate(name, value),) * chains
    if len(value) != chains:
        raise ParameterError(
            name, f"must have one entry per chain, got {len(value)} entries for {chains} chains."
        )
    return tuple(validate(name, entry) for entry in value)


def _validate_metric(name: str, value: str) -> str:
    """Return the metric's name with Stan's `_e` suffix."""
    return validate_choice(name, value, _METRICS).removesuffix("_e") + "_e"


def _validate_step_sizes(name: str, value: object, chains: int) -> object:
    return _validate_per_chain(name, np.array(value).tolist(), chains, _validate_positive)


def _validate_chain_ids(name: str, value: Any, chains: int) -> object:
    """Return one ID per chain, from a sequence of IDs or from the first of consecutive IDs."""
    if not np.ndim(value):
        first_id = validate_count(name, value)
        value = range(first_id, first_id + chains)
    chain_ids = _validate_per_chain(name, list(value), chains, validate_count)
    if len(set(chain_ids)) < chains:
        hint = "Chains with the same ID produce identical draws."
        raise create_parameter_error(name, "be unique", value, hint)
    return chain_ids


def _validate_inverse_metric(name: str, value: object) -> Array:
    """Return one chain's inverse metric, from an array, a mapping or the path of a JSON file."""
    value = load_json_if_path(name, value)
    if isinstance(value, Mapping):
        value = value.get("inv_metric")
    elements = np.array(value, dtype=object)
    return np.reshape([validate_float(name, element) for element in elements.flat], elements.shape)


def _validate_inverse_metrics(name: str, value: object, chains: int) -> object:
    # A scalar is not a valid metric, so a list of scalars is one vector that all chains share.
    if isinstance(value, list | tuple) and all(isinstance(entry, Real) for entry in value):
        value = np.array(value)
    return _validate_per_chain(name, value, chains, _validate_inverse_metric)


def _validate_inits(name: str, value: object, chains: int, problem: StanProblem) -> object:
    """Return an initialization radius as a float, or else one mapping per chain.

    `value` is a radius, a mapping, the path of a JSON file, a list with a mapping or path per
    chain, or a function that returns a mapping or path.
    """
    if isinstance(value, Real):
        radius = validate_float(name, value)
        if radius < 0:
            raise create_parameter_error(name, "be non-negative if it is a radius", value)
        return radius
    if callable(value):
        value = [value() for _ in range(chains)]
    return _validate_per_chain(name, value, chains, partial(validate_chain_inits, problem=problem))


def validate_options(options: EngineOptions, chains: int, problem: StanProblem) -> EngineOptions:
    """Validate each option independently, and return the normalized values.

    Options that are None are dropped, as are unknown options that are False.
    """
    validators: dict[str, _Validator] = {
        **dict.fromkeys(_BOOLEAN_OPTIONS, validate_bool),
        **dict.fromkeys(_COUNT_OPTIONS, validate_count),
        "adapt_init_phase": partial(validate_count, minimum=0),
        # Stan counts up to 2^max_treedepth leapfrog steps in an int.
        "max_treedepth": partial(validate_count, maximum=30),
        "sig_figs": partial(validate_count, maximum=18),
        "adapt_delta": validate_probability,
        "timeout": _validate_positive,
        "metric": _validate_metric,
        "inv_metric": partial(_validate_inverse_metrics, chains=chains),
        "step_size": partial(_validate_step_sizes, chains=chains),
        "chain_ids": partial(_validate_chain_ids, chains=chains),
        "inits": partial(_validate_inits, chains=chains, problem=problem),
    }
    for name, value in options.items():
        if name not in validators and value is not None and value is not False:
            raise ParameterError(
                name,
                f"is not an option of fit_mcmc, got {format_value(value)}. Check its spelling. "
                "Set the length of a run with iterations and warmup. A run leaves no output "
                "files; use fit.save to store the fit.",
            )
    return {
        name: validators[name](name, value)
        for name, value in options.items()
        if name in validators and value is not None
    }


def _reject_if_set(options: EngineOptions, *names: str, rule: str, hint: str) -> None:
    """Raise for the first of `names` that is in `options` with a value other than False."""
    for name in names:
        if options.get(name, False) is not False:
            raise create_parameter_error(name, rule, options[name], hint)


def reject_unsupported_options(options: EngineOptions, engine: str) -> None:
    """Raise for a validated option that `engine` would ignore or misapply."""
    reject = partial(_reject_if_set, options)
    if engine == "stanli":
        reject(
            *_CMDSTAN_ONLY_OPTIONS,
            rule="be omitted with engine='stanli'",
            hint="Omit it, or use engine='cmdstan'.",
        )
    is_single_process = engine == "stanli" or not options.get("force_one_process_per_chain", True)
    if is_single_process and len(set(options.get("step_size", ()))) > 1:
        reject(
            "step_size",
            rule="be the same for chains that share a process",
            hint="Use engine='cmdstan' with force_one_process_per_chain=True, its default.",
        )
    # With non-consecutive IDs, CmdStanPy would assign inits and metrics to the wrong chains.
    needs_consecutive_ids = (
        is_single_process or "inv_metric" in options or isinstance(options.get("inits"), tuple)
    )
    if needs_consecutive_ids and (np.diff(options.get("chain_ids", ())) != 1).any():
        reject(
            "chain_ids",
            rule="be consecutive with inits, inv_metric or force_one_process_per_chain=False",
            hint="Pass only the first ID.",
        )


def reject_ineffective_options(options: EngineOptions, program: Program, warmup: int) -> None:
    """Raise for a validated option that `program`, `warmup` or another option makes ineffective."""
    reject = partial(_reject_if_set, options)
    if options.get("threads_per_chain", 1) > 1 and not program.can_use_threads:
        reject(
            "threads_per_chain",
            rule=f"be 1 because {program.name} calls neither reduce_sum nor map_rect",
            hint="Omit it.",
        )
    if options.get("fixed_param") or not program.parameters:
        reject(
            *_NUTS_OPTIONS,
            rule="be omitted if fixed_param is True or the program has no parameters",
            hint="NUTS does not run in either case.",
        )
    if not warmup or not options.get("adapt_engaged", True):
        reject(
            *_ADAPTATION_OPTIONS,
            rule="be omitted if warmup is 0 or adapt_engaged is False",
            hint="Adaptation does not run in either case.",
        )
    # Stan substitutes other window lengths if the requested ones do not fit in warm-up.
    window_total = sum(options.get(name, default) for name, default in _DEFAULT_WINDOWS.items())
    min_warmup = max(window_total, _MIN_WINDOWED_WARMUP)
    if warmup < min_warmup:
        reject(
            *_DEFAULT_WINDOWS,
            rule=f"fit in warmup={warmup} together with the other adaptation windows",
            hint=f"Increase warmup to at least {min_warmup}.",
        )
    if options.get("metric") == "unit_e":
        reject(
            "inv_metric",
            *_DEFAULT_WINDOWS,
            rule="be omitted with metric='unit_e'",
            hint="The unit metric is constant.",
        )
