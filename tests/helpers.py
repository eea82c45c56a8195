"""Helpers for the tests of all packages."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import strategies as st

import gridstan as gs

PROJECT_ROOT = Path(__file__).parents[1]

FIT_FUNCTIONS = [gs.fit_exact, gs.fit_grid, pytest.param(gs.fit_mcmc, marks=pytest.mark.stan)]


def assert_fit_warns(fit_function, *arguments, **options):
    """Return the fit, after asserting that it fails its diagnostics and warns exactly once."""
    with pytest.warns(gs.ApproximationWarning) as caught:
        fit = fit_function(*arguments, **options)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert not gs.diagnose(fit).ok
    return fit


def call_without_warnings(function, *arguments, **options):
    """Call `function`, ignoring any `ApproximationWarning`."""
    with warnings.catch_warnings(action="ignore", category=gs.ApproximationWarning):
        return function(*arguments, **options)


def log_uniform_floats(low, high):
    """Return a Hypothesis strategy for floats on a log scale in [`low`, `high`]."""
    return st.floats(np.log(low), np.log(high)).map(np.exp)


def make_datatree(statistics=None, **draws):
    """Create an ArviZ DataTree from arrays of shape (chain, draw, ...)."""

    def create_dataset(arrays):
        dims = ("chain", "draw", "i", "j")
        return xr.Dataset({name: (dims[: array.ndim], array) for name, array in arrays.items()})

    return xr.DataTree.from_dict(
        {"posterior": create_dataset(draws), "sample_stats": create_dataset(statistics or {})}
    )


def join_problems(fit):
    """Return the problems of a fit or a DataTree as one string."""
    return " ".join(gs.diagnose(fit).problems)


def start_python(code, *arguments, **environment):
    """Run `code` in a new interpreter, with `arguments` in sys.argv and extra `environment`."""
    # A shell's background job inherits SIG_IGN for SIGINT, unlike a user's foreground process.
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{code}"
    code = f"import gc; gc.set_threshold(100_000)\n{code}"  # As in conftest.py.
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, **{key: str(value) for key, value in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_success(process):
    """Return (stdout, stderr), after asserting that `process` exits with code 0."""
    stdout, stderr = process.communicate(timeout=600)
    assert process.returncode == 0, stderr
    return stdout, stderr


def make_normal_draws(*shape):
    """Return 4 chains of 1000 independent standard normal draws, each of `shape`."""
    return np.random.default_rng(1).normal(size=(4, 1000, *shape))
