"""Read the CSV files of Stan's sampler.

CmdStanPy's reader needs configuration files that older runs and other interfaces lack.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gridstan.engines.sampler_config import DEFAULT_TREEDEPTH
from gridstan.engines.sampler_output import SamplerOutput, create_sampler_output
from gridstan.errors import InputError
from gridstan.typing import Array


class StanCsvHeader(NamedTuple):
    """The columns and sampler settings of a file, which are equal for all chains of a run."""

    columns: list[str]
    thin: int
    warmup_rows: int
    sampling_rows: int | None  # None if the file does not state its length.
    max_treedepth: int
    fixed_param: bool
    stan_version: str | None


def _read_settings_and_columns(path: Path) -> tuple[dict[str, str], list[str]]:
    """Return the leading `# key = value` comments, and the column names that follow them."""
    settings: dict[str, str] = {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            if line.strip() and not line.startswith("#"):
                return settings, line.strip().split(",")
            if match := re.match(r"#\s*(\w+)\s*=\s*(\S+)", line):
                settings.setdefault(match[1], match[2])
    return settings, []


def read_header(path: Path) -> StanCsvHeader:
    """Parse the header of a file that CmdStan or rstan wrote."""
    if not path.is_file():
        raise InputError(f"'{path}' does not exist. Rerun the chain with a persistent output_dir.")
    settings, columns = _read_settings_and_columns(path)
    if "lp__" not in columns or settings.get("method", "sample") not in ("sample", "sampling"):
        raise InputError(f"'{path}' is not output of Stan's sampler. Pass the sampler's CSV files.")

    def get_integer(*keys: str, default: int = 0, minimum: int = 0) -> int:
        """Return the value of the first of `keys` that is in the header."""
        for key in keys:
            if key not in settings:
                continue
            text = settings[key]
            if not text.isdecimal() or int(text) < minimum:
                raise InputError(
                    f"{key} in '{path}' must be an integer of at least {minimum}, got {text}. "
                    "Pass unmodified Stan CSV files."
                )
            return int(text)
        return default

    is_rstan = "iter" in settings
    thin = get_integer("thin", default=1, minimum=1)
    warmup = get_integer("num_warmup", "warmup")
    # rstan's `iter` includes warm-up.
    draw_count = get_integer("iter") - warmup if is_rstan else get_integer("num_samples")
    algorithm = settings.get("sampler_t", settings.get("algorithm", ""))
    fixed_param = algorithm.lower() == "fixed_param"
    # rstan saves warm-up by default, and always did before it had the save_warmup option.
    save_warmup = settings.get("save_warmup", str(is_rstan)).lower() in ("1", "true")
    version = [settings.get(f"stan_version_{part}", "") for part in ("major", "minor", "patch")]
    return StanCsvHeader(
        columns=columns,
        thin=thin,
        warmup_rows=math.ceil(warmup / thin) if save_warmup and not fixed_param else 0,
        sampling_rows=math.ceil(draw_count / thin) if draw_count > 0 else None,
        max_treedepth=get_integer("max_depth", "max_treedepth", default=DEFAULT_TREEDEPTH),
        fixed_param=fixed_param,
        stan_version=".".join(version) if all(version) else None,
    )


def _read_table(path: Path, header: StanCsvHeader) -> Array:
    """Return the (row, column) table of one chain, or raise if it is incomplete."""
    try:
        table: Array = pd.read_csv(path, comment="#", dtype=float, index_col=False).to_numpy()
    except ValueError as error:
        raise InputError(f"'{path}' is corrupt ({error}). Rerun the chain.") from None
    draw_count = max(len(table) - header.warmup_rows, 0)
    if not draw_count or header.sampling_rows not in (None, draw_count):
        raise InputError(
            f"'{path}' has {draw_count} draws, expected {header.sampling_rows or 'at least 1'}. "
            "The chain did not finish; rerun it."
        )
    return table


def _iter_tables(paths: Sequence[Path], expected_header: StanCsvHeader) -> Iterator[Array]:
    """Yield the table of each chain, or raise if the files are not from the same run."""
    row_counts = set()
    for path in paths:
        header = read_header(path)
        table = _read_table(path, header)
        row_counts.add(len(table))
        if header != expected_header or len(row_counts) > 1:
            raise InputError(
                f"'{path}' differs from '{paths[0]}' in its columns, settings or number of draws. "
                "Pass the chains of one run."
            )
        yield table


def read_stan_csv(paths: Sequence[Path], thin: int = 1) -> SamplerOutput:
    """Read a run from one file per chain. `thin` is applied on top of the files' thinning."""
    header = read_header(paths[0])
    tables = _iter_tables(paths, header)
    output = create_sampler_output(
        header.columns, tables, header.warmup_rows, thin, header.fixed_param
    )
    return replace(
        output, recorded_transition_fraction=1 / header.thin, stan_version=header.stan_version
    )
