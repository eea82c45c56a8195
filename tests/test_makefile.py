import subprocess

from helpers import PROJECT_ROOT


def test_make_forwards_command_line_variables_verbatim_and_ignores_environment():
    arguments = [
        "make",
        "-n",
        "-C",
        PROJECT_ROOT,
        "beta-binomial",
        "DATA=Zoë's $x.csv",
        "SUCCESSES=a b",
        "POOL=1",
        "EXACT_LABELS=False",
    ]
    environment = {"PATH": "/usr/bin:/bin", "SEED": "5"}
    stdout = subprocess.check_output(arguments, text=True, env=environment)
    assert "beta-binomial --data='Zoë'\\''s $x.csv' --successes='a b' --pool\n" in stdout
