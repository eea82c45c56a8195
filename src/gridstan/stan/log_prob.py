"""Evaluate a program's log density at many points with CmdStan's `log_prob` method.

CmdStanPy's `log_prob` takes no seed and only logs Stan's error messages, so this module runs the
executable directly.
"""

import subprocess
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from gridstan.errors import InputError
from gridstan.rng import DEFAULT_SEED
from gridstan.stan.compilation import get_executable
from gridstan.stan.data import write_data
from gridstan.stan.processes import create_temporary_directory, kill_children, run_interruptibly
from gridstan.stan.program import Program
from gridstan.typing import Array

# The points are passed as the draws of a Stan CSV file, which must have these columns.
_SAMPLER_COLUMNS = (
    "lp__",
    "accept_stat__",
    "stepsize__",
    "treedepth__",
    "n_leapfrog__",
    "divergent__",
    "energy__",
)

# Every call starts a process, so the bisection of a batch with rejected points is limited.
_MAX_RETRIES = 24
_MAX_SUBDIVISIONS = 64


def _run_log_prob(program: Program, data: Mapping[str, object], points: Array) -> Array | str:
    """Return the log density at the rows of `points`, or Stan's stderr if it rejects any row."""
    executable = get_executable(program)
    header = ",".join([*_SAMPLER_COLUMNS, *program.parameters])
    row_format = ",".join(["0"] * len(_SAMPLER_COLUMNS) + ["%r"] * points.shape[1]) + "\n"
    rows = (row_format * len(points)) % tuple(points.ravel().tolist())
    with create_temporary_directory() as directory:
        (directory / "points.csv").write_text(f"{header}\n{rows}")
        command = [str(executable), "log_prob", "constrained_params=points.csv", "jacobian=0"]
        # `transformed data` may draw random numbers. The sampler's default seed makes them equal
        # in every batch and in a default MCMC run.
        command += ["random", f"seed={DEFAULT_SEED}", "output", "file=output.csv", "sig_figs=18"]
        command += ["data", f"file={write_data(directory, data)}"]
        run = partial(subprocess.run, command, cwd=directory, capture_output=True, errors="replace")
        result = run_interruptibly(run, partial(kill_children, directory))
        if result.returncode:
            return result.stderr
        table = pd.read_csv(directory / "output.csv", comment="#", usecols=["lp__"])
    return np.asarray(table["lp__"], dtype=float)


def evaluate_log_density(program: Program, data: Mapping[str, object], points: Array) -> Array:
    """Return the log density at the rows of `points`, with NaN where Stan rejects one.

    One rejection aborts a call, so a failed batch is bisected, and its central points are retried
    first. Points that are not evaluated within `_MAX_RETRIES` calls are also NaN.
    """
    result = _run_log_prob(program, data, points)
    if not isinstance(result, str):
        return result
    log_density = np.full(len(points), np.nan)
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in points.T]).T
    center_distances = abs(ranks - np.median(ranks, axis=0)) / (ranks.max(axis=0) + 1)
    batch_stack = np.array_split(np.argsort(center_distances.max(axis=1)), 2)[::-1]
    for _ in range(_MAX_RETRIES):
        if not batch_stack:
            break
        indices = batch_stack.pop()
        if not len(indices):
            continue
        result = _run_log_prob(program, data, points[indices])
        if not isinstance(result, str):
            log_density[indices] = result
        elif len(indices) > max(1, len(points) // _MAX_SUBDIVISIONS):
            batch_stack += np.array_split(indices, 2)[::-1]
    return log_density


def find_accepted_prefix(program: Program, data: Mapping[str, object], points: Array) -> Array:
    """Return the rows of `points` before the first that Stan rejects, found by bisection."""
    accepted_length = 0
    rejected_length = len(points) + 1
    length = 1
    while rejected_length - accepted_length > 1:
        if isinstance(_run_log_prob(program, data, points[:length]), str):
            rejected_length = length
        else:
            accepted_length = length
        length = (accepted_length + rejected_length) // 2
    return points[:accepted_length]


def describe_rejection(program: Program, data: Mapping[str, object], point: Array) -> str:
    """Return Stan's reason for rejecting `point` as a line to append, or "" if it is accepted.

    Raise an `InputError` if Stan rejects `data` instead.
    """
    result = _run_log_prob(program, data, np.array([point]))
    if not isinstance(result, str):
        return ""
    reason = program.add_source_location(result.replace("Exception: ", "").strip())
    if "processing stage=data" in reason or "model_namespace::model_model: " in reason:
        raise InputError(f"Stan rejected the data: {reason}")
    return f"\nStan reported: {reason}"
