"""Input tables for the readers, and accessors for the files that the commands write."""

from pathlib import Path

import pandas as pd
from helpers import PROJECT_ROOT

COLUMN_NAMES = {"counts": "events", "exposure": "hours", "groups": "site"}

COMMA_CSV = "site,events,hours\n007,5,94.3\nNA,1200,1.05\n=SUM(A1),0,1500.5\n"

EXPECTED_COLUMNS = {
    "counts": [5, 1200, 0],
    "exposure": [94.3, 1.05, 1500.5],
    "groups": ["007", "NA", "=SUM(A1)"],
}

FILES_DIRECTORY = PROJECT_ROOT / "tests/data/files"

BINOMIAL_NAMES = {"successes": "s", "trials": "n"}

GROUPED_NAMES = {**BINOMIAL_NAMES, "groups": "g"}

SEMICOLON_CSV = COMMA_CSV.replace(",", ";").replace(".", ",")


def read_summary():
    """Read the summary table of the last command."""
    return pd.read_csv("results/summary.csv", index_col=["parameter", "method"])


def read_directory(path="results"):
    """Read the content of each non-hidden file in the directory `path`, by name."""
    return {file.name: file.read_bytes() for file in Path(path).iterdir() if file.name[0] != "."}
