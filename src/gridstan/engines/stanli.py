"""The stanli engine, which samples a program in a worker process without compiling it."""

import re
import time
from functools import partial
from pathlib import Path

import numpy as np

from gridstan.engines.options import EngineOptions
from gridstan.engines.sampler_config import SamplerConfig
from gridstan.engines.sampler_output import (
    SamplerOutput,
    create_sampler_output,
    group_columns_by_variable,
)
from gridstan.engines.stanli_client import WorkerProcess, acquire_worker
from gridstan.errors import InputError, ParameterError, StanError
from gridstan.models.model import StanProblem
from gridstan.stan.declarations import find_complex_or_tuple_variables, split_blocks
from gridstan.stan.processes import create_temporary_directory, run_interruptibly
from gridstan.stan.program import Program, compile_stanli_mir
from gridstan.stan.shape_checks import (
    describe_first_shape_mismatch,
    has_size_call_on_product,
    instrument_with_shape_checks,
)

# Options that have the same keyword in CmdStanPy and stanli.
_PASSTHROUGH_OPTIONS = (
    "save_warmup",
    "adapt_engaged",
    "metric",
    "parallel_chains",
    "threads_per_chain",
)
_DRY_RUN_ARGUMENTS = {
    "warmup": 0,
    "samples": 0,
    "adapt_engaged": False,
    "max_depth": 1,
    "refresh": 0,
}
_BLOCKS_THROUGH_PARAMETERS = ("functions", "data", "transformed data", "parameters")
_MAX_REASON_LENGTH = 400  # stanli's messages can contain an entire syntax tree.

_PROGRESS_PATTERN = re.compile(r"Chain \[(\d+)\] Iteration: +(\d+) /")
_BOILERPLATE_PATTERN = re.compile(
    r"stanli( \w+){0,2}: |^.*chain \d+: |initialization failed: | \| in: .*", re.DOTALL
)
_INVALID_METRIC_PATTERN = re.compile(r"inv_metric|Euclidean metric")
# Errors that any engine would raise, even if stanli prefixes the message with its name.
_SHAPE_ERROR_PATTERN = re.compile(
    r"out of (bounds|range)|must (be a )?match|mismatch|does not match|same size|sizes differ"
    r"|consistently sized|incompatible logical views|negative \w+ extent|MIR check"
)
_LIMITATION_PATTERN = re.compile(r"stanli|cannot serialise|.*(unsupported|chain \d+: )", re.DOTALL)


def _create_unsupported_error(program: Program, reason: str) -> InputError:
    return InputError(
        f"stanli cannot run {program.name} ({reason[:_MAX_REASON_LENGTH]}). Use engine='cmdstan'."
    )


def _translate_error(program: Program, message: str) -> InputError:
    """Classify stanli's `message` as an invalid program or input, or as a limitation of stanli."""
    reason = _BOILERPLATE_PATTERN.sub("", message)[:_MAX_REASON_LENGTH]
    if _INVALID_METRIC_PATTERN.search(message):
        return ParameterError(
            "inv_metric",
            f"must be positive definite, with one row per unconstrained parameter.\n{reason}",
        )
    if _SHAPE_ERROR_PATTERN.search(message):
        return program.create_startup_error(reason)
    if "initialization failed" in message and "unsupported" not in message:
        return program.create_initialization_error(reason)
    # Stan reports a violated constraint as "x is -1, but must be ...".
    if _LIMITATION_PATTERN.match(message) and "but must" not in message:
        return _create_unsupported_error(program, reason)
    return program.create_startup_error(reason)


def _build_sample_arguments(config: SamplerConfig) -> EngineOptions:
    """Return the keyword arguments for stanli's `sample`, except for `inits`."""
    options = config.options
    arguments = {name: options[name] for name in _PASSTHROUGH_OPTIONS if name in options}
    arguments.update(
        chains=config.chains,
        warmup=config.warmup,
        samples=config.sampling_iterations,
        refresh=config.refresh,
        max_depth=options["max_treedepth"],
        delta=options.get("adapt_delta", 0.8),  # Stan's default.
        step_size=options.get("step_size", [None])[0],  # Validated to be equal for all chains.
    )
    if inverse_metrics := options.get("inv_metric"):
        arguments.setdefault("metric", "dense_e" if inverse_metrics[0].ndim == 2 else "diag_e")
        arguments["inv_metric"] = inverse_metrics
    if isinstance(options.get("inits"), float):
        arguments["init_radius"] = options["inits"]
    return arguments


def _load_model(
    worker: WorkerProcess, console_path: Path, problem: StanProblem, config: SamplerConfig
) -> None:
    """Load the program and its data into `worker`, or raise if stanli does not support them."""
    program = problem.program
    if has_size_call_on_product(program) and not program.is_built_in:
        reason = "it can miscompute the size of a product that is not assigned to a variable"
        raise _create_unsupported_error(program, reason)
    if names := find_complex_or_tuple_variables(program.text):
        raise _create_unsupported_error(program, f"{names[0]} is complex or a tuple")
    limitations = worker.call(
        console_path,
        "load_model",
        compile_stanli_mir(program.text),
        dict(problem.data),
        config.seed,
        config.options["threads_per_chain"],
    )
    if limitations:
        reason = limitations[0]
        if _SHAPE_ERROR_PATTERN.search(reason):
            raise _translate_error(program, reason)
        raise _create_unsupported_error(program, reason)


def _truncate_after_parameters(program: Program) -> str:
    """Return the source of `program` without the blocks that follow `parameters`."""
    blocks = split_blocks(program.text)
    return " ".join(
        f"{name} {{ {' '.join(blocks.get(name, []))} }}" for name in _BLOCKS_THROUGH_PARAMETERS
    )


def _run_chains(
    worker: WorkerProcess, console_path: Path, problem: StanProblem, config: SamplerConfig
) -> SamplerOutput:
    """Load the program, validate its shapes and memory use, and sample it."""
    program = problem.program
    _load_model(worker, console_path, problem, config)
    arguments = _build_sample_arguments(config)
    # Modified copies of the program print to this file, which show_console does not display.
    auxiliary_path = console_path.with_name("auxiliary.txt")

    inits = config.options.get("inits")
    if isinstance(inits, tuple):
        parameters_mir = compile_stanli_mir(_truncate_after_parameters(program))
        parameter_names = list(program.declarations.parameters)
        arguments["inits"] = worker.call(
            auxiliary_path, "unconstrain_inits", parameters_mir, inits, parameter_names
        )

    dry_run_arguments = arguments | _DRY_RUN_ARGUMENTS
    # stanli omits some of Stan's shape checks, so take one draw from a copy that has them.
    checked_source = not program.is_built_in and instrument_with_shape_checks(program, problem.data)
    if checked_source:
        single_draw_arguments = dry_run_arguments | {"samples": 1}
        worker.call(
            auxiliary_path,
            "run_for_output",
            compile_stanli_mir(checked_source),
            single_draw_arguments,
        )
        if mismatch := describe_first_shape_mismatch(
            program, auxiliary_path.read_text(errors="replace")
        ):
            raise InputError(mismatch)

    # The columns depend on the data, so get them from a run with no draws.
    names, _, _ = worker.call(console_path, "sample", dry_run_arguments)
    # Convert `m[1,2]` to the Stan CSV form, `m.1.2`.
    columns = [re.sub(r"[\[,]", ".", name).removesuffix("]") for name in names]
    config.check_memory(len(columns))
    if problem.coordinates.dims:
        column_indices = group_columns_by_variable(columns)
        problem.validate_shapes({name: indices.shape for name, indices in column_indices.items()})

    _, statistics, draws = worker.call(console_path, "sample", arguments)
    # If generated quantities fail, stanli also sets the parameters of that draw to NaN.
    if failure_count := np.isnan(draws[:, :, 0]).sum():
        reason = f"generated quantities failed in {failure_count:,} draws"
        raise _create_unsupported_error(program, reason)
    tables = map(np.hstack, zip(statistics, draws, strict=True))
    return create_sampler_output(
        columns, tables, config.saved_warmup_iterations, config.thin, fixed_param=False
    )


def sample(problem: StanProblem, config: SamplerConfig) -> SamplerOutput:
    """Sample `problem` with stanli."""
    start_time = time.monotonic()
    iteration_by_chain: dict[str, str] = {}
    with (
        create_temporary_directory() as directory,
        (directory / "console.txt").open("w+", errors="replace") as console,
        config.create_progress_bar(problem.program, config.iterations) as progress_bar,
        acquire_worker() as worker,
    ):

        def report_progress() -> None:
            new_text = console.read()
            if config.options["show_console"]:
                print(new_text, end="")
            iteration_by_chain.update(_PROGRESS_PATTERN.findall(new_text))
            progress_bar.update(sum(map(int, iteration_by_chain.values())) - progress_bar.n)

        def poll() -> None:
            report_progress()
            config.check_timeout(start_time)

        try:
            run_chains = partial(_run_chains, worker, Path(console.name), problem, config)
            return run_interruptibly(run_chains, worker.kill, poll)
        except StanError:  # A subclass of RuntimeError that needs no translation.
            raise
        except RuntimeError as error:
            raise _translate_error(problem.program, str(error)) from None
        finally:
            report_progress()
