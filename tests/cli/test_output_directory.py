import tempfile
from pathlib import Path

import pytest
from helpers import start_python, wait_for_success
from tables import read_directory

import gridstan as gs
from gridstan.cli import output_directory
from gridstan.report.page import Page

BASE_COMMAND = "beta-binomial --successes 9 --trials 10"


@pytest.fixture
def previous_results(run_cli):
    """Return the files of a previous run, plus one unmanaged file."""
    run_cli(f"{BASE_COMMAND} --method mcmc")
    Path("results/notes.csv").write_text("user content")
    return read_directory()


@pytest.mark.stan
def test_failed_write_preserves_previous_results(run_cli, previous_results, monkeypatch):
    monkeypatch.setattr(Page, "to_html", lambda _: Path("/dev/full").write_text("x"))
    assert run_cli(f"{BASE_COMMAND} --alpha 5 --method exact")[0] == 1
    assert read_directory() == previous_results


@pytest.mark.stan
def test_managed_file_that_is_an_input_is_preserved(run_cli, previous_results):
    assert run_cli("diagnose results/draws.nc")[0] == 0
    assert read_directory()["draws.nc"] == previous_results["draws.nc"]


@pytest.mark.stan
def test_run_removes_only_managed_files(run_cli, previous_results):
    run_cli("diagnose results/draws.nc")
    run_cli(f"{BASE_COMMAND} --method exact")
    assert set(read_directory()) == {"notes.csv", "summary.csv", "report.html", "update.png"}


def test_modified_result_is_not_overwritten(run_cli):
    run_cli(f"{BASE_COMMAND} --method exact")
    Path("results/summary.csv").write_text("edited")
    status, _, stderr = run_cli(f"{BASE_COMMAND} --method exact")
    assert status == 2
    assert "summary.csv" in stderr
    assert read_directory()["summary.csv"] == b"edited"


def test_remove_results_preserves_unmanaged_and_modified_files(run_cli):
    run_cli(f"{BASE_COMMAND} --method exact")
    for name in ("notes.csv", "summary.csv"):
        Path("results", name).write_text("user content")
    output_directory.remove_results(Path("results"))
    assert set(read_directory()) == {"notes.csv", "summary.csv"}


def test_unwritable_directory_is_rejected_before_fitting(run_cli, monkeypatch):
    def raise_permission_error(**_):
        raise PermissionError(13, "Permission denied")  # chmod does not restrict root.

    monkeypatch.setattr(tempfile, "TemporaryFile", raise_permission_error)
    monkeypatch.setattr(gs, "fit_exact", lambda _: pytest.fail("The fit ran."))
    status, _, stderr = run_cli("beta-binomial --successes 9 --trials 10")
    assert status == 2
    assert "--out must be a writable directory, got 'results'" in stderr


def test_directory_below_a_file_is_rejected(run_cli):
    Path("a").touch()
    status, _, stderr = run_cli("beta-binomial --successes 9 --trials 10 --out a/b")
    assert status == 2
    assert "--out must be a writable directory, got 'a/b'" in stderr


def test_staging_directory_of_killed_run_is_removed(tmp_path):
    code = (
        "import os, sys, pathlib; from gridstan.cli.output_directory import replace_results\n"
        "replace_results(pathlib.Path(sys.argv[1]), {'a': lambda _: os._exit(0)})"
    )
    wait_for_success(start_python(code, tmp_path))
    assert len(list(tmp_path.glob(".gridstan-*"))) == 1
    output_directory.replace_results(tmp_path, {"a": Path.touch})
    assert not list(tmp_path.glob(".gridstan-*"))
