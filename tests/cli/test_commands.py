"""Option parsing, error messages and exit statuses."""

import math
import re
from pathlib import Path

import click
import pytest
from helpers import start_python, wait_for_success
from tables import read_summary

import gridstan as gs
from gridstan.cli.commands import cli
from gridstan.errors import ElementError, ParameterError


@pytest.mark.parametrize(
    ("command_line", "pattern"),
    [
        ("beta-binomial --successes 11 --trials 10", "--successes, value 1, .*11"),
        ("beta-binomial --successes 9", "--trials is required"),
        ("beta-binomial --successes 9 --trials 1,200", "--trials is '1,200'.*Write 1200"),
        ("gamma-poisson --counts 12,15 --exposure 1,500 --groups A,B", "Write 1500"),
        ("beta-binomial --successes wins --trials 10", "--successes .*'wins'.*add --data"),
        ("beta-binomial --successes 1,2 --trials 9 --pool --alpha 2", "--pool learns the prior"),
        ("beta-binomial --successes 1,2 --trials 9 --pool --method exact", "no exact method"),
        ("beta-binomial --successes 1 --trials 9 --method exact --seed 1", "--seed .*no MCMC runs"),
        ("gamma-poisson --counts 2 --method grid --adapt-delta 0.9", "--adapt-delta is 0.9, but"),
        ("gamma-poisson --counts 2 --method mcmc --chains 0", "--chains must .*got 0"),
        ("beta-binomial --successes 1 --trials 9 --alpha -1", "--alpha must .*got -1"),
        (
            "normal-normal --observations 1 --sigma 1 --prior-mean 0 --prior-sd 0",
            "--prior-sd must .*got 0",
        ),
        ("beta-binomial --successes a --data none.csv", "not a file"),
        ("gamma-poisson --counts 2 --shape 3", "--shape and --rate"),
        ("gamma-poisson --counts 2 --method magic", "magic"),
        ("gamma-poisson", "--counts"),
        ("gamma-poisson --counts 2 --lower-is-better", "^gridstan: --lower-is-better .*groups"),
        ("gamma-poisson --counts 2,3 --groups a,b --baseline c", "^gridstan: --baseline .*'c'"),
        ("beta-binomial --successes 1 --trials 9 --per nan", "^gridstan: --per .*nan"),
        ("beta-binomial --successes 1 --trials 9 --predict 0.5", r"^gridstan: --predict .*0\.5"),
        ("stan none.stan", r"none\.stan"),
        ("stan m.stan --support mu -inf inf --support mu 0 1", "--support is repeated for 'mu'"),
        ("gamma-poisson --counts 2 --encoding klingon", "--encoding must .*got 'klingon'"),
        ("gamma-poisson --counts 2 --encoding base64", "--encoding must .*got 'base64'"),
        ("stan m.stan --encoding=", "--encoding must .*got ''"),
        ("plan --baseline 10 --lift 0.05", "^gridstan: --baseline .*10"),
        ("diagnose none.nc", r"none\.nc"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(run_cli, command_line, pattern):
    status, stdout, stderr = run_cli(command_line)
    assert status == 2
    assert stdout == ""
    assert stderr.count("\n") == 1
    assert re.search(pattern, stderr)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ParameterError("max_treedepth", "is invalid."), "--max-treedepth is invalid."),
        (ElementError("counts", 2, "is invalid."), "--counts, value 3, is invalid."),
        (ParameterError("trials", "is invalid."), "trials is invalid."),  # Of another command.
        (ElementError("points", 2, "is invalid."), "points[2] is invalid."),
        (gs.InputError("seed is invalid."), "seed is invalid."),
    ],
)
def test_only_errors_about_options_are_restated_with_flags(run_cli, monkeypatch, error, expected):
    def raise_error(_):
        raise error

    monkeypatch.setattr(gs, "fit_exact", raise_error)
    assert run_cli("gamma-poisson --counts 2") == (2, "", f"gridstan: {expected}\n")


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_default_gamma_prior_is_flat_for_every_group(run_cli, scale):
    run_cli(f"gamma-poisson --counts 0,50 --plain --groups A,B --exposure {scale},{1e7 * scale}")
    upper = read_summary().loc[("lambda[A]", "exact"), "upper"]
    assert upper * scale == pytest.approx(-math.log(0.025), rel=1e-5)


@pytest.mark.stan
def test_setup_prints_the_installed_version(run_cli):
    status, stdout, _ = run_cli("setup")
    assert status == 0
    assert "CmdStan 2." in stdout
    assert "--remove" in stdout


@pytest.mark.parametrize(
    ("row", "pattern"),
    [
        ("b,3", r"row 4: won \(--successes\) .*\b3\b.*with --trials"),
        (",1", r"row 4: arm \(--groups\) is missing"),
    ],
)
def test_element_error_names_the_row(run_cli, row, pattern):
    Path("a.csv").write_text(f"arm,won\na,1\n\n{row}\n")
    _, _, stderr = run_cli("beta-binomial --data a.csv --successes won --groups arm")
    assert re.search(pattern, stderr)


@pytest.mark.parametrize(
    ("content", "option", "row_count"),
    [
        ("g,s,n\nA,1,10\nB,2,10\nC,2,20\nD,5,40\n", "--no-totals", 4),
        ("g,s,n\nA,1,10\nTotal,2,30\n", "--no-totals", 2),
        ("g,s,n\nNorth,1,10\nNORTH,2,10\n", "--exact-labels", 2),
        ('g,s,n,note\nA,1,10,"was\nA,2,10,once"\n', "--trust-quotes", 1),
    ],
)
def test_option_suggested_by_an_error_resolves_it(run_cli, content, option, row_count):
    Path("a.csv").write_text(content)
    command_line = "beta-binomial --data a.csv --successes s --trials n --groups g"
    status, _, stderr = run_cli(command_line)
    assert status == 2
    assert option in stderr
    _, stdout, _ = run_cli(command_line, option)
    assert f"Read: {row_count} row" in stdout


@pytest.mark.slow
def test_output_is_encodable_in_a_windows_code_page(tmp_path):
    command_line = "beta-binomial --successes 1 --trials 9 --groups 東"
    arguments = [*command_line.split(), "--out", tmp_path]
    code = "from gridstan.cli.commands import run_program; run_program()"
    with start_python(code, *arguments, PYTHONIOENCODING="cp1252") as process:
        assert process.stdout.buffer.read().decode("cp1252")
        assert process.wait() == 0


def test_plan_prints_the_size_of_each_arm(run_cli):
    status, stdout, _ = run_cli("plan --baseline 42 --sd 30 --lift -0.05 --power 0.9")
    assert status == 0
    assert f"{gs.plan_sample_size(42, -0.05, sd=30, power=0.9):,} observations" in stdout
    assert "42 and 39.9" in stdout


def test_help_imports_no_numerical_library():
    code = """
import contextlib, sys
from gridstan.cli.commands import cli, main
for arguments in [[], *([name] for name in cli.commands)]:
    with contextlib.suppress(SystemExit):
        main([*arguments, "--help"])
assert not {"numpy", "pandas"} & set(sys.modules)
"""
    stdout, _ = wait_for_success(start_python(code))
    assert stdout.count("Usage: gridstan") == len(cli.commands) + 1


@pytest.mark.parametrize("template", ["{0} 1 {0} 2", "{0}=1 {0}=2", "{0} 1 --pool {0}=2"])
@pytest.mark.parametrize("name", sorted(cli.commands.keys() - {"setup"}))
def test_every_repeated_single_valued_option_is_rejected(run_cli, name, template):
    flags = [
        parameter.opts[0]
        for parameter in cli.commands[name].params
        if isinstance(parameter, click.Option) and not (parameter.is_flag or parameter.multiple)
    ]
    assert flags
    for flag in flags:
        expected = f"gridstan: {flag} must be passed at most once, got 2 values ('1', '2').\n"
        assert run_cli(f"{name} {template.format(flag)}") == (2, "", expected)


def test_repeated_flag_and_value_equal_to_an_option_name_are_accepted(run_cli):
    status, _, _ = run_cli(
        "gamma-poisson --counts 2 --method exact --plain --plain --title --counts"
    )
    assert status == 0
    assert "<h1>--counts</h1>" in Path("results/report.html").read_text(encoding="utf-8")
