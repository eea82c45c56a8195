"""The validated configuration of a sampler run, shared by both engines."""

import math
import time
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from gridstan.engines.options import (
    EngineOptions,
    reject_ineffective_options,
    reject_unsupported_options,
    validate_count,
    validate_options,
)
from gridstan.errors import StanError
from gridstan.memory import check_available_memory
from gridstan.models.model import StanProblem
from gridstan.stan.processes import create_progress_bar
from gridstan.stan.program import Program
from gridstan.validation import validate_integer, validate_seed

DEFAULT_TREEDEPTH = 10  # Stan's default.
DEFAULT_OPTIONS: EngineOptions = {
    "max_treedepth": DEFAULT_TREEDEPTH,
    "adapt_engaged": True,
    "save_warmup": False,
    "fixed_param": False,
    "threads_per_chain": 1,
    "force_one_process_per_chain": True,
    "sig_figs": 17,  # Enough to round-trip a float64.
    "show_progress": True,
    "show_console": False,
}
FIXED_PARAM_OPTIONS: EngineOptions = {
    "fixed_param": True,
    "adapt_engaged": False,
    # CmdStanPy runs only the first fixed_param chain if the chains share a process.
    "force_one_process_per_chain": True,
}
_PROGRESS_DELAY_SECONDS = 2


@dataclass(frozen=True, eq=False)
class SamplerConfig:
    """The engine, size, seed and options of a run.

    `options` uses the keywords of CmdStanPy's `sample`. A tuple value has one entry per chain.
    """

    engine: str
    chains: int
    iterations: int  # Per chain, including warm-up.
    warmup: int
    thin: int
    seed: int
    options: EngineOptions

    @property
    def sampling_iterations(self) -> int:
        """The number of iterations per chain after warm-up."""
        return self.iterations - self.warmup

    @property
    def saved_warmup_iterations(self) -> int:
        """The number of warm-up iterations that each chain outputs."""
        return self.warmup if self.options["save_warmup"] else 0

    @property
    def rows_per_chain(self) -> int:
        """The number of output rows. Engines never thin, because that would hide divergences."""
        return self.saved_warmup_iterations + self.sampling_iterations

    @property
    def refresh(self) -> int:
        """The number of iterations between progress lines.

        It is kept small because an orphaned chain exits only when it writes such a line.
        """
        return int(self.options.get("refresh", np.clip(self.iterations // 50, 1, 200)))

    @property
    def timeout(self) -> float:
        """The time limit of the entire run, in seconds."""
        return float(self.options.get("timeout", math.inf))

    def create_progress_bar(self, program: Program, steps_per_chain: int) -> tqdm:
        """Create a progress bar that appears after `_PROGRESS_DELAY_SECONDS`."""
        return create_progress_bar(
            f"Sampling {program.name}",
            total=self.chains * steps_per_chain,
            delay=_PROGRESS_DELAY_SECONDS,
            disable=not self.options["show_progress"],
        )

    def check_timeout(self, start_time: float) -> None:
        """Raise if more than `timeout` seconds have passed since the monotonic `start_time`."""
        if time.monotonic() - start_time > self.timeout:
            raise StanError(f"Sampling timed out after {self.timeout:g} s. Increase timeout.")

    def check_memory(self, column_count: int) -> None:
        """Raise if the output would exceed the available memory, before or after thinning."""
        total_rows = self.chains * self.rows_per_chain
        # Before thinning, stanli buffers the values of all chains, and CmdStanPy the text of one.
        buffered_rows = total_rows if self.engine == "stanli" else self.rows_per_chain
        check_available_memory(max(buffered_rows, total_rows // self.thin), column_count)

    def to_settings(self) -> EngineOptions:
        """Return `fit.settings`: the engine, size and seed of the run, and non-default options."""
        settings = {
            "engine": self.engine,
            "max_treedepth": DEFAULT_TREEDEPTH,
            "chains": self.chains,
            "iterations": self.iterations,
            "warmup": self.warmup,
            "thin": self.thin,
            "seed": self.seed,
        }
        return settings | {
            name: value
            for name, value in self.options.items()
            if value != DEFAULT_OPTIONS.get(name)
        }


def create_sampler_config(
    problem: StanProblem,
    engine: str,
    options: EngineOptions,
    *,
    chains: int,
    iterations: int,
    warmup: int | None,
    thin: int,
    seed: int,
) -> SamplerConfig:
    """Validate the arguments of `fit_mcmc` and fill in the defaults."""
    chains = validate_integer("chains", chains, 1, 1000)
    iterations = validate_count("iterations", iterations)
    if warmup is None:
        warmup = iterations // 2
    warmup = validate_integer("warmup", warmup, 0, iterations - 1)
    thin = validate_integer("thin", thin, 1, iterations - warmup)
    seed = validate_seed(seed)
    options = validate_options(options, chains, problem)
    reject_unsupported_options(options, engine)
    reject_ineffective_options(options, problem.program, warmup)

    options = DEFAULT_OPTIONS | options
    if options["fixed_param"] or not problem.program.parameters:
        options |= FIXED_PARAM_OPTIONS
    elif not warmup:
        options["adapt_engaged"] = False
    elif options["adapt_engaged"] and problem.adapt_delta:
        options.setdefault("adapt_delta", problem.adapt_delta)
    return SamplerConfig(engine, chains, iterations, warmup, thin, seed, options)
