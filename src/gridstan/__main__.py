"""Run the command line as `python -m gridstan`."""

from gridstan.cli.commands import run_program

run_program()
