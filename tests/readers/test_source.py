import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PROJECT_ROOT

import gridstan as gs
from gridstan.readers.source import read_bytes


@pytest.fixture
def set_stdin(monkeypatch):
    def replace_stdin(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    return replace_stdin


def test_limit_applies_to_standard_input(set_stdin):
    set_stdin("1\n" * 500_001)
    with pytest.raises(gs.InputError, match="standard input exceeds the limit of 1 MB"):
        read_bytes(Path("-"), 1e6)


def test_error_in_standard_input_names_the_row(set_stdin, run_cli):
    set_stdin("won\nyes\nmaybe\nno\n")
    status, _, stderr = run_cli("beta-binomial --data - --successes won")
    assert status == 2
    assert "standard input, row 3: won" in stderr


@pytest.mark.parametrize(("text", "message"), [("{", "is not JSON"), ('"a.json"', "has no names")])
def test_stan_data_must_be_a_json_object(set_stdin, run_cli, text, message):
    set_stdin(text)
    Path("m.stan").touch()
    status, _, stderr = run_cli("stan m.stan --data -")
    assert status == 2
    assert message in stderr


@pytest.mark.slow
def test_make_forwards_standard_input(tmp_path):
    make_command = [
        "make",
        "-C",
        PROJECT_ROOT,
        f"VENV={sys.prefix}",
        f"--old-file={sys.prefix}/.base",
    ]
    options = ["DATA=-", "SUCCESSES=won", "METHOD=exact", f"OUT={tmp_path}"]
    output = subprocess.check_output(
        [*make_command, "beta-binomial", *options],
        input="won\nyes\nno\nyes\n",
        text=True,
        env={**os.environ, "MAKEFLAGS": ""},
    )
    assert "3 rows of standard input" in output
    assert "2 successes in 3 trials" in output
