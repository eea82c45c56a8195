"""What each command fits, prints and writes."""

import json
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import PROJECT_ROOT
from programs import FUNNEL_PROGRAM, NORMAL_DATA, NORMAL_PROGRAM
from tables import read_directory, read_summary

import gridstan as gs
from gridstan.stan.compilation import get_executable

OVERDISPERSED_COMMAND = "gamma-poisson --counts 1,30,2,90 --method exact"


def read_report():
    return Path("results/report.html").read_text()


def extract_problems(stdout):
    return [line for line in stdout.splitlines() if line.startswith("- ")]


@pytest.fixture
def csv_files(tmp_path):
    """Sample with CmdStanPy directly, with the settings of `gridstan stan --iterations 2000`."""
    model = cmdstanpy.CmdStanModel(exe_file=get_executable(gs.stan_model(FUNNEL_PROGRAM).program))
    options = {"seed": 89756, "save_warmup": True, "sig_figs": 17, "show_progress": False}
    paths = model.sample(output_dir=tmp_path / "run", **options).csv_files
    for path in (tmp_path / "run").glob("*.json"):
        path.unlink()
    return paths


@pytest.mark.stan
def test_demo_writes_all_sixteen_items(run_cli):
    status, stdout, _ = run_cli("demo")
    assert status == 0
    assert "The short run does not pass" in stdout
    prefixes = {name[:2] for name in read_directory()}
    assert prefixes == {"re", *(f"{item:02}" for item in range(1, 17))}  # "re" is report.html.
    assert read_report().count("<img") == 9
    assert pd.read_csv("results/05_draws.csv").shape == (20_000, 4)
    checks = pd.read_csv("results/15_checks.csv", index_col="run").loc["long"]
    assert abs(checks["error_in_mcses"]) < 4
    assert checks["mcse_over_sd"] < 0.02


@pytest.mark.stan
@pytest.mark.parametrize(
    ("command_line", "expected_mean"),
    [
        ("beta-binomial --successes 9 --trials 10 --alpha 3 --beta 2", 12 / 15),
        ("gamma-poisson --counts 2,8 --shape 3 --rate 2", 13 / 4),
        ("gamma-poisson --counts 2,8 --exposure 1e-9", 11 / 2.000001e-9),
        ("normal-normal --observations -0.2,2.2 --sigma 1 --prior-mean 4 --prior-sd 1", 2),
    ],
)
def test_ungrouped_model_runs_all_three_methods(run_cli, command_line, expected_mean):
    status, stdout, _ = run_cli(command_line)
    assert status == 0
    assert "agree" in stdout
    summary = read_summary()
    assert list(summary.index.unique("method")) == ["exact", "grid", "mcmc"]
    assert list(summary) == ["mean", "sd", "median", "mode", "lower", "upper"]
    assert summary["mean"].iloc[0] == pytest.approx(expected_mean, rel=1e-14)
    assert gs.diagnose(xr.load_datatree("results/draws.nc")).ok


@pytest.mark.stan
def test_pool_fits_the_hierarchical_model(run_cli):
    prefix = "beta-binomial --successes tumours --trials rats --groups experiment --pool --data"
    status, _, _ = run_cli(prefix, PROJECT_ROOT / "notebooks/data/rat_tumours.csv")
    assert status == 0
    assert read_summary().loc[("mean", "grid"), "mean"] == pytest.approx(0.144, abs=5e-4)


def test_two_groups_are_contrasted(run_cli):
    status, stdout, _ = run_cli("beta-binomial --successes 120,145 --trials 1000 --groups A,B")
    assert status == 0
    assert "B has the higher rate is 95.0%" in stdout
    assert list(read_summary().index) == [("theta[A]", "exact"), ("theta[B]", "exact")]


def test_overdispersion_is_corrected_by_default(run_cli):
    counts = np.array([1, 30, 2, 90])
    design_effect = counts.var(ddof=1) / counts.mean()
    status, stdout, _ = run_cli(OVERDISPERSED_COMMAND)
    assert status == 0
    for text in (stdout, read_report()):
        assert f"design effect of {design_effect:.1f}" in " ".join(text.split())
    expected_sd = np.sqrt(123 * design_effect + design_effect**2) / 4
    assert read_summary()["sd"].item() == pytest.approx(expected_sd, rel=1e-3)


def test_plain_fails_on_overdispersion(run_cli):
    status, stdout, _ = run_cli(f"{OVERDISPERSED_COMMAND} --plain")
    assert status == 3
    assert "design effect" not in stdout
    for text in (stdout, read_report()):
        assert "--plain" in text
        assert "--pool" in text
    assert read_summary()["sd"].item() == pytest.approx(np.sqrt(124) / 4, rel=1e-3)


@pytest.mark.stan
def test_diagnose_reproduces_the_problems_of_the_original_run(run_cli, csv_files):
    Path("m.stan").write_text(FUNNEL_PROGRAM)
    status, stdout, _ = run_cli("stan m.stan --iterations 2000 --out original")
    expected_problems = extract_problems(stdout)
    assert status == 3
    assert expected_problems
    for paths in (csv_files, ["original/draws.nc"]):
        status, stdout, _ = run_cli("diagnose", *paths)
        assert status == 3
        assert extract_problems(stdout) == expected_problems


@pytest.mark.stan
def test_diagnose_rejects_truncated_csv(run_cli, csv_files):
    path = Path(csv_files[0])
    path.write_text(path.read_text()[:-20_000])
    _, _, stderr = run_cli("diagnose", *csv_files)
    assert "did not finish" in stderr


def test_diagnose_rejects_file_without_draws(run_cli):
    Path("m.stan").write_text(FUNNEL_PROGRAM)
    _, _, stderr = run_cli("diagnose m.stan")
    assert "not netCDF" in stderr


@pytest.mark.stan
def test_failed_diagnostics_write_results_and_exit_with_status_3(run_cli):
    status, stdout, _ = run_cli("beta-binomial --successes 9 --trials 10 --iterations 100")
    assert status == 3
    assert "Do not trust" in stdout
    assert len(read_summary()) == 3


def test_stdout_and_report_state_the_row_count(run_cli):
    Path("a.csv").write_text("Title\ns,n\n1,10\n\n2,10\n")
    _, stdout, _ = run_cli("beta-binomial --data a.csv --successes s --trials n --method exact")
    assert "Read: 2 rows of a.csv (rows 3 to 5)" in stdout
    assert "2 rows of a.csv" in read_report()


@pytest.mark.stan
def test_stan_with_support_compares_grid_and_mcmc(run_cli):
    Path("m.stan").write_text(NORMAL_PROGRAM)
    Path("d.json").write_text(json.dumps(NORMAL_DATA))
    status, stdout, _ = run_cli(
        "stan m.stan --data d.json --adapt-delta 0.99 --support mu -inf inf --support sigma 0 inf"
    )
    assert status == 0
    assert "the grid and MCMC agree" in stdout
    assert len(read_summary()) == 4


@pytest.mark.stan
def test_summary_escapes_spreadsheet_formula_in_parameter_name(run_cli, coin_mcmc_fit):
    posterior = (
        coin_mcmc_fit.datatree["posterior"].to_dataset().rename(theta="=SUM(A1)").drop_attrs()
    )
    xr.DataTree.from_dict({"posterior": posterior}).to_netcdf("a.nc")
    run_cli("diagnose a.nc")
    assert read_summary().index[0][0] == "'=SUM(A1)"


def test_stdout_repeats_the_conclusions_of_the_report(run_cli):
    status, stdout, _ = run_cli(
        "gamma-poisson --counts 21,48 --exposure 88000,90000 --groups new,old --title Errors "
        "--baseline old --lower-is-better --per 1e3 --predict 1e4"
    )
    html = read_report()
    assert status == 0
    assert "<h1>Errors</h1>" in html
    for text in (stdout, html):
        assert "clearly favour new over old" in text
        assert "a change of -54.5%" in text
        assert "0.25 per 1,000 units" in text
        assert "expect about 2.5 events" in text
    assert read_summary()["mean"].iloc[0] == pytest.approx(22 / 88000, rel=1e-5)


def test_many_groups_are_printed_and_written_in_rank_order(run_cli):
    counts = ",".join(str(10 * number) for number in range(1, 31))
    labels = ",".join(f"g{number}" for number in range(1, 31))
    _, stdout, _ = run_cli(f"gamma-poisson --counts {counts} --groups {labels}")
    assert stdout.index("g30") < stdout.index("g29")
    assert "g15" not in stdout
    assert list(pd.read_csv("results/ranking.csv")["events"]) == list(range(300, 0, -10))


@pytest.mark.stan
def test_diagnose_accepts_a_title(run_cli, coin_mcmc_fit):
    run_cli("diagnose", coin_mcmc_fit.save("a.nc"), "--title", "A & B")
    assert "<h1>A &amp; B</h1>" in read_report()
