"""Install the package into an empty environment, with only its declared dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PROJECT_ROOT

pytestmark = [pytest.mark.stan, pytest.mark.xdist_group("package")]
UV = [Path(sys.executable).with_name("uv"), "--quiet", "--system-certs"]
BUILD_CONSTRAINTS = ["--build-constraints", PROJECT_ROOT / "constraints.txt"]
CONSTRAINTS = ["--constraints", PROJECT_ROOT / "constraints.txt", *BUILD_CONSTRAINTS]


def run_command(*command, cwd=None):
    """Run `command` without PYTHONPATH, assert that it succeeds, and return its stdout."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def copy_project(directory):
    for name in ("src", "stan"):
        shutil.copytree(
            PROJECT_ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT_ROOT / name, directory)
    return directory


def install_package(source, venv):
    """Install `source` into a new `venv`, and return the package's directory."""
    run_command(*UV, "venv", "--python", sys.executable, venv)
    run_command(*UV, "pip", "install", "--python", venv / "bin/python", *CONSTRAINTS, source)
    return next(venv.glob("lib/*/site-packages/gridstan"))


def list_files(package):
    paths = (path.relative_to(package) for path in package.rglob("*"))
    return {path for path in paths if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    return tmp_path_factory.mktemp("venv")


@pytest.fixture(scope="module")
def wheel_installation(venv, tmp_path_factory):
    clone = copy_project(tmp_path_factory.mktemp("clone"))
    run_command(*UV, "build", "--wheel", *BUILD_CONSTRAINTS, "--python", sys.executable, clone)
    package = install_package(next(clone.glob("dist/*.whl")), venv)
    shutil.rmtree(clone)
    # Make only the directories read-only, since uv hard-links the files to its cache.
    for directory in filter(Path.is_dir, [package, *package.rglob("*")]):
        directory.chmod(0o555)
    return package


def test_installed_wheel_runs_demo_without_writing_to_package(
    wheel_installation, venv, tmp_path, coin_mcmc_fit
):
    files_before = list_files(wheel_installation)
    assert "The methods agree" in run_command(venv / "bin/gridstan", "demo", cwd=tmp_path)
    assert list_files(wheel_installation) == files_before


def test_git_installation_has_same_files_as_wheel(wheel_installation, tmp_path):
    clone = copy_project(tmp_path / "clone")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run_command("git", *arguments, cwd=clone)
    files = list_files(install_package(f"git+{clone.as_uri()}", tmp_path / "venv"))
    assert files == list_files(wheel_installation)
    assert {Path("py.typed"), Path("programs/beta_binomial.stan")} <= files
