"""Settings, fixtures and hooks for all tests."""

import gc
import os
import sys
from unittest import mock

import pandas as pd
import pytest
from helpers import PROJECT_ROOT
from hypothesis import settings

import gridstan as gs
from gridstan.cli.commands import main
from gridstan.stan import compilation, install

gc.set_threshold(100_000)  # With so many libraries loaded, frequent collection is slow.
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("quick")
# Two test workers share two cores, so more BLAS threads only add contention.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Make glibc reuse freed arrays, instead of returning their memory to the operating system.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
# Isolate tests from the caller's environment. Without MPLBACKEND, a notebook uses the inline one.
for name in ("GRIDSTAN_ENGINE", "MPLBACKEND", "MATPLOTLIBRC", "PYTHONWARNINGS", "PYTHONIOENCODING"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def coin_model():
    return gs.beta_binomial(9, 10, alpha=2, beta=2)


@pytest.fixture(scope="session")
def poisson_model():
    return gs.gamma_poisson([2, 8], shape=3, rate=1)


@pytest.fixture(scope="session")
def coin_mcmc_fit(coin_model):
    return gs.fit_mcmc(coin_model)


@pytest.fixture(scope="session")
def rat_tumor_data():
    return pd.read_csv(PROJECT_ROOT / "notebooks/data/rat_tumours.csv")


@pytest.fixture(scope="session")
def pump_failure_data():
    return pd.read_csv(PROJECT_ROOT / "notebooks/data/pump_failures.csv")


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run `gridstan ...` in an empty directory, and return (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_command(command_line, *extra_arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([*command_line.split(), *map(str, extra_arguments)])
        return (exit_info.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture(params=["cmdstan", "stanli"])
def engine(request, monkeypatch):
    """Run a test with each engine as the default."""
    monkeypatch.setenv("GRIDSTAN_ENGINE", request.param)
    return request.param


@pytest.fixture
def forbid_compilation(monkeypatch, tmp_path):
    """Use an empty executable cache, and fail the test if it compiles a program."""
    monkeypatch.setattr(
        compilation, "get_executable_cache_directory", lambda: tmp_path / "compiled"
    )
    monkeypatch.setattr(compilation, "_compile", lambda *_: pytest.fail("Unexpected compilation."))


@pytest.fixture
def restore_environment():
    """Restore `os.environ` after the test, since `cmdstan_model` sets CMDSTAN."""
    with mock.patch.dict(os.environ):
        yield


MISSING_MARKER_MESSAGE = "This test requires Stan. Mark it with pytest.mark.stan"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Disable Stan in an unmarked test, its fixtures of any scope and its subprocesses."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("stan"):
            patch.setattr(install, "find_toolchain", lambda: pytest.fail(MISSING_MARKER_MESSAGE))
            # A subprocess reads this variable when it imports gridstan.
            patch.setenv("CMDSTAN", MISSING_MARKER_MESSAGE)
        return (yield)


def pytest_runtest_setup(item):
    # An earlier test may have cached this fixture, which then bypasses find_toolchain.
    if "coin_mcmc_fit" in item.fixturenames and not item.get_closest_marker("stan"):
        pytest.fail(MISSING_MARKER_MESSAGE)


@pytest.fixture(autouse=True)
def close_figures():
    """Close all figures after each test, since pyplot warns if more than 20 are open."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
