"""The CmdStan engine, which compiles a program and samples it through CmdStanPy."""

import logging
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from gridstan.engines.cmdstan_console import (
    ERROR_PATTERN,
    count_reasons,
    read_console,
    translate_error,
)
from gridstan.engines.options import EngineOptions
from gridstan.engines.sampler_config import DEFAULT_OPTIONS, FIXED_PARAM_OPTIONS, SamplerConfig
from gridstan.engines.sampler_output import SamplerOutput
from gridstan.engines.stan_csv import read_stan_csv
from gridstan.errors import StanError
from gridstan.models.model import StanProblem
from gridstan.stan.compilation import CmdStanModel, get_executable
from gridstan.stan.data import to_json_values, write_data
from gridstan.stan.processes import create_temporary_directory, kill_children, run_interruptibly

_SAMPLER_COLUMN_COUNT = 7  # lp__, accept_stat__ and the other sampler statistics.
_THREADS_VARIABLE = "STAN_NUM_THREADS"
_GLOBAL_STATE_LOCK = threading.Lock()
# One (logger.disabled, STAN_NUM_THREADS) pair per running fit. The first is the original state.
_saved_states: list[tuple[bool, str | None]] = []
_get_cmdstan_model = lru_cache(CmdStanModel)  # The constructor starts a subprocess.


@contextmanager
def _restore_global_state_on_exit() -> Iterator[None]:
    """Disable CmdStanPy's logger, and afterwards restore it and STAN_NUM_THREADS.

    CmdStanPy overwrites that variable. With concurrent fits, the last to finish restores both.
    """
    logger = logging.getLogger("cmdstanpy")
    with _GLOBAL_STATE_LOCK:
        _saved_states.append((logger.disabled, os.environ.get(_THREADS_VARIABLE)))
        logger.disabled = True
        os.environ.setdefault(_THREADS_VARIABLE, "1")
    try:
        yield
    finally:
        with _GLOBAL_STATE_LOCK:
            logger.disabled, thread_count = _saved_states.pop()
            if thread_count is None:
                del os.environ[_THREADS_VARIABLE]
            elif not _saved_states:
                os.environ[_THREADS_VARIABLE] = thread_count


def _build_sample_arguments(config: SamplerConfig) -> EngineOptions:
    """Return the keyword arguments for CmdStanPy's `sample`."""
    arguments = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in config.options.items()
    }
    arguments.update(
        chains=config.chains,
        seed=config.seed,
        iter_warmup=config.warmup,
        iter_sampling=config.sampling_iterations,
        refresh=config.refresh,
        show_progress=False,  # CmdStanPy's progress bars cannot be delayed.
        timeout=None,  # CmdStanPy's timeout is per chain; ours applies to the entire run.
    )
    if isinstance(arguments.get("inits"), list):
        arguments["inits"] = list(map(to_json_values, arguments["inits"]))
    if arguments["fixed_param"]:
        arguments["iter_warmup"] = 0
        del arguments["max_treedepth"]
    return arguments


def _count_new_rows(output_directory: Path, offsets: dict[Path, int]) -> int:
    """Count the draws that follow the byte `offsets` in the CSV files, and advance `offsets`."""
    row_count = 0
    for path in output_directory.glob("*.csv"):
        with path.open("rb") as file:
            file.seek(offsets.get(path, 0))
            chunk = file.read()
            offsets[path] = file.tell()
        # Comment lines and the header line are not draws.
        row_count += chunk.count(b"\n") - chunk.count(b"#") - chunk.count(b"lp__,")
    return row_count


def _run_chains(
    executable: Path, problem: StanProblem, config: SamplerConfig, start_time: float
) -> SamplerOutput:
    """Run `executable` in a temporary directory. The timeout is measured from `start_time`."""
    program = problem.program
    with (
        create_temporary_directory() as directory,
        config.create_progress_bar(program, config.rows_per_chain) as progress_bar,
        _restore_global_state_on_exit(),
    ):
        if "," in str(directory):
            raise StanError(
                f"TMPDIR must not contain a comma, got {directory}. CmdStan splits paths at commas."
            )
        data_path = write_data(directory, problem.data)
        offsets: dict[Path, int] = {}

        def run_cmdstan() -> list[str]:
            try:
                model = _get_cmdstan_model(exe_file=executable)
                arguments = _build_sample_arguments(config)
                return model.sample(data_path, output_dir=directory, **arguments).csv_files
            except (RuntimeError, ValueError) as error:
                raise translate_error(program, read_console(directory), error) from None

        def poll() -> None:
            progress_bar.update(_count_new_rows(directory, offsets))
            config.check_timeout(start_time)

        csv_files = run_interruptibly(run_cmdstan, partial(kill_children, directory), poll)
        progress_bar.update(progress_bar.total - progress_bar.n)
        output = read_stan_csv(list(map(Path, csv_files)), config.thin)
        errors = list(ERROR_PATTERN.finditer(read_console(directory)))
    return replace(
        output,
        rejections=count_reasons(program, (error for error in errors if error["rejection_notice"])),
        failures=count_reasons(
            program, (error for error in errors if not error["rejection_notice"])
        ),
    )


def _create_single_draw_config(config: SamplerConfig) -> SamplerConfig:
    """Return a configuration for one fixed_param draw at the first chain's initial values."""
    inits = config.options.get("inits")
    if isinstance(inits, tuple):
        inits = inits[:1]
    options = DEFAULT_OPTIONS | FIXED_PARAM_OPTIONS
    options.update(show_progress=False, inits=inits, timeout=config.timeout)
    return replace(config, chains=1, iterations=1, warmup=0, thin=1, options=options)


def sample(problem: StanProblem, config: SamplerConfig) -> SamplerOutput:
    """Sample `problem` with CmdStan, compiling its program unless it is cached."""
    program = problem.program
    options = config.options
    # Check a lower bound on the memory before the slow compilation.
    min_columns = math.prod(problem.parameter_mapping.shape) if problem.parameter_mapping else 1
    config.check_memory(_SAMPLER_COLUMN_COUNT + min_columns)

    parallel_chains = min(options.get("parallel_chains", config.chains), config.chains)
    has_threaded_chains = parallel_chains > 1 and not options["force_one_process_per_chain"]
    needs_threads = has_threaded_chains or options["threads_per_chain"] > 1
    executable = get_executable(program, threads=needs_threads)
    start_time = time.monotonic()  # The timeout excludes compilation.

    # Shapes can depend on the data, so take one draw to validate them before the full run.
    needs_shapes = (
        program.non_scalar_parameters or program.declarations.derived or problem.coordinates.dims
    )
    if needs_shapes and not program.is_built_in:
        output = _run_chains(executable, problem, _create_single_draw_config(config), start_time)
        shapes = {name: values.shape[2:] for name, values in output.draws.items()}
        problem.validate_shapes(shapes)
        config.check_memory(_SAMPLER_COLUMN_COUNT + sum(map(math.prod, shapes.values())))
    return _run_chains(executable, problem, config, start_time)
