"""Implement the commands: build a model, fit it, write the results and print a summary.

Each public function returns the exit status. A `ParameterError` names an option as Python does
(`adapt_delta`), and `commands` restates it with the option's flag (`--adapt-delta`).
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import gridstan as gs
from gridstan.cli import output_directory
from gridstan.cli.adjustments import ModelFactory, create_adjusted_model
from gridstan.errors import ApproximationWarning, ElementError, InputError, ParameterError
from gridstan.fit import Fit
from gridstan.formatting import format_table_text
from gridstan.models.built_in import BuiltInModel
from gridstan.models.model import Model
from gridstan.readers import Table, get_source_name, read_table, read_utf8
from gridstan.readers.header import LABEL_OPTIONS
from gridstan.readers.parsing import build_thousands_pattern
from gridstan.report.options import ReportOptions
from gridstan.report.page import Page, encode_csv
from gridstan.stan.data import MAX_JSON_BYTES, parse_json
from gridstan.validation import create_parameter_error

# What Click parsed, by parameter name. An omitted option with no default is None.
type OptionValues = Mapping[str, Any]

_EXIT_FAILED_DIAGNOSTICS = 3
_MAX_PRINTED_SUMMARY_ROWS = 12
# The option names, by the function that takes them as keywords.
_COLUMN_OPTIONS = (
    "successes",
    "trials",
    "counts",
    "exposure",
    "observations",
    *sorted(LABEL_OPTIONS),
)
_PRIOR_OPTIONS = ("alpha", "beta", "shape", "rate", "sigma", "prior_mean", "prior_sd")
_READER_OPTIONS = ("decimal", "sheet", "exact_labels", "no_totals", "trust_quotes", "encoding")
_REPORT_OPTIONS = ("title", "baseline", "lower_is_better", "per", "predict")
_SAMPLER_OPTIONS = (
    "engine", "chains", "iterations", "warmup", "thin", "seed", "adapt_delta", "max_treedepth",
)  # fmt: skip


def fit_built_in_model(
    create_model: ModelFactory, options: OptionValues, create_pooled: ModelFactory | None = None
) -> int:
    """Fit `create_model` to the columns of --data, or else to the values of the column options.

    Unless --plain is set, the model is adjusted, and may be replaced by `create_pooled`.
    """

    def create_from_columns(
        columns: Mapping[str, object], other_columns: Mapping[str, pd.Series]
    ) -> BuiltInModel:
        create = partial(create_model, **columns, **_select_options(options, _PRIOR_OPTIONS))
        if options.get("plain"):
            return create()
        pooled = partial(create_pooled, **columns) if create_pooled else None
        return create_adjusted_model(create, pooled, other_columns)

    column_options = _select_options(options, _COLUMN_OPTIONS)
    data_path = options["data"]
    if data_path is None:
        model = create_from_columns(_parse_inline_columns(column_options), {})
        return _fit_and_report(model, options, [])
    table = read_table(data_path, column_options, **_select_options(options, _READER_OPTIONS))
    try:
        model = create_from_columns(table.to_series(), table.other_columns)
    except ElementError as error:
        message = str(table.locate_error(error))
        if error.related_parameter == "trials" and "trials" not in column_options:
            message += " Name the column of trials with --trials."
        raise InputError(message) from None
    table.other_columns.clear()  # They can take more memory than the fit.
    return _fit_and_report(model, options, [data_path], table)


def fit_rate_model(
    create_conjugate: ModelFactory, create_pooled: ModelFactory, options: OptionValues
) -> int:
    """Fit a model of rates, which --pool or a prior-driven ranking makes hierarchical."""
    prior = _select_options(options, _PRIOR_OPTIONS)
    if prior and options["pool"]:
        name, value = next(iter(prior.items()))
        raise ParameterError(name, f"is {value:g}, but --pool learns the prior. Omit one of them.")
    if options["pool"]:
        return fit_built_in_model(create_pooled, options)
    # A prior from the user is never replaced, and a hierarchical model has no closed form.
    can_pool = not prior and options["method"] != "exact"
    return fit_built_in_model(create_conjugate, options, create_pooled if can_pool else None)


def fit_stan_program(
    source: Path, support: Sequence[tuple[str, float, float]], options: OptionValues
) -> int:
    """Fit the program `source` to the JSON of --data. `support` has (name, lower, upper) tuples."""
    input_paths = [source]
    data = {}
    if data_path := options["data"]:
        input_paths.append(data_path)
        content = read_utf8(data_path, MAX_JSON_BYTES, options["encoding"])
        data = parse_json(f"--data: {get_source_name(data_path)}", content)
    if not isinstance(data, dict):
        raise ParameterError("data", 'has no names. It must be a JSON object, such as {"N": 2}.')
    bounds = {}
    for name, lower, upper in support:
        if name in bounds:
            raise ParameterError(
                "support", f"is repeated for {name!r}. Pass it once per parameter."
            )
        bounds[name] = (lower, upper)
    model = gs.stan_model(source, data, support=bounds or None)
    return _fit_and_report(model, options, input_paths)


def diagnose_files(paths: Sequence[Path], title: str | None, directory: Path) -> int:
    """Load the draws in `paths`, and write their diagnostics to `directory`."""
    output_directory.check_writable(directory, [])
    report_options = ReportOptions(title)
    report_options.validate(None)
    with _suppress_approximation_warnings():
        fit = gs.load(paths)
    return _report_fits([fit], report_options, directory, paths)


def write_demo(directory: Path, engine: str | None) -> int:
    """Run the reference analysis, and write its report to `directory`."""
    from gridstan.report.demo import build_demo_page

    output_directory.check_writable(directory, ["report.html"])
    page, run_diagnoses = build_demo_page(engine)
    output_directory.replace_results(directory, _render_files(page))
    click.echo("theta: 9 successes in 10 trials, Beta(2, 2) prior")
    click.echo("lambda: counts 2 and 8, Gamma(3, 1) prior\n")
    click.echo(format_table_text(page.sections[-1].table) + "\n")
    click.echo("\n".join(run_diagnoses) + "\n")
    return _print_diagnosis(page, directory)


def _select_options(options: OptionValues, names: Sequence[str]) -> OptionValues:
    """Return the options in `names` that the command has and that are not None."""
    return {name: options[name] for name in names if options.get(name) is not None}


def _suppress_approximation_warnings() -> warnings.catch_warnings[None]:
    """Return a context for fits whose problems `_print_diagnosis` prints."""
    return warnings.catch_warnings(action="ignore", category=ApproximationWarning)


def _parse_inline_columns(column_options: Mapping[str, str]) -> dict[str, object]:
    """Parse the comma-separated values that the column options have when there is no --data."""
    group_count = len(column_options["groups"].split(",")) if "groups" in column_options else 0
    columns: dict[str, object] = {}
    for name, text in column_options.items():
        if name in LABEL_OPTIONS:
            columns[name] = [label.strip() or None for label in text.split(",")]
        else:
            columns[name] = _parse_numbers(name, text, group_count)
    return columns


def _parse_numbers(name: str, text: str, group_count: int) -> list[float] | float:
    """Parse one number or a list, and reject text such as "1,200" that could be either."""
    parts = text.split(",")
    # A single trials or exposure is broadcast to all groups, so those two stay ambiguous.
    is_list = name in ("successes", "counts") and len(parts) == group_count
    grouped_number_pattern = rf"[+-]?{build_thousands_pattern(',')}(\.\d+)?"
    if not is_list and re.fullmatch(grouped_number_pattern, text.strip()):
        raise ParameterError(
            name,
            f"is {text!r}, which could be one number or a list. "
            f"Write {''.join(parts)} or {', '.join(parts)!r}.",
        )
    try:
        values = [float(part) for part in parts]
    except ValueError:
        rule = "be comma-separated numbers, such as 2,8"
        raise create_parameter_error(name, rule, text, "To name a column, add --data.") from None
    return values[0] if len(values) == 1 else values


def _select_methods(model: Model, requested_method: str | None) -> Sequence[str]:
    """Default to the fastest method for a model with groups, and otherwise to all its methods."""
    if requested_method:
        return [requested_method]
    if model.groups:
        return model.methods[:1]
    return model.methods


def _fit_and_report(
    model: Model, options: OptionValues, input_paths: Sequence[Path], table: Table | None = None
) -> int:
    """Validate the remaining options, and only then run the fits, which may be slow."""
    directory = options["out"]
    output_directory.check_writable(directory, ["summary.csv", "report.html"], input_paths)
    row_numbers = table.row_numbers if table else None
    report_options = ReportOptions(
        **_select_options(options, _REPORT_OPTIONS), row_numbers=row_numbers
    )
    report_options.validate(model)
    methods = _select_methods(model, options["method"])
    sampler_options = _select_options(options, _SAMPLER_OPTIONS)
    runs_mcmc = "mcmc" in methods
    if sampler_options and not runs_mcmc:
        name, value = next(iter(sampler_options.items()))
        raise ParameterError(name, f"is {value}, but no MCMC runs. Add --method mcmc.")

    fits = []
    with _suppress_approximation_warnings():
        for method in methods:
            # Attribute access imports only the methods that run.
            fit_model = getattr(gs, f"fit_{method}")
            keywords = sampler_options if method == "mcmc" else {}
            fits.append(fit_model(model, **keywords))
    return _report_fits(fits, report_options, directory, input_paths, table, save_draws=runs_mcmc)


def _report_fits(
    fits: Sequence[Fit],
    report_options: ReportOptions,
    directory: Path,
    input_paths: Sequence[Path],
    table: Table | None = None,
    *,
    save_draws: bool = False,
) -> int:
    """Write and print the results. `save_draws` also saves the last fit, which is MCMC's."""
    from gridstan.report.fits import (
        build_fits_page,  # Imports Matplotlib, so it follows all validation.
    )

    page = build_fits_page(fits, report_options)
    page.inputs["Command"] = click.get_current_context().obj  # `main` stores the command line.
    header: dict[str, str] = {}
    if table:
        header["Read"] = page.inputs["Read"] = table.describe()
    if fits[0].model:
        header.update(fits[0].model.description)
    summaries = {fit.method: fit.summary() for fit in fits}
    summary = pd.concat(summaries, names=["method", "parameter"]).swaplevel()

    files: dict[str, output_directory.FileContent] = {"summary.csv": encode_csv(summary)}
    files |= _render_files(page)
    if save_draws:
        files["draws.nc"] = fits[-1].save
    output_directory.replace_results(directory, files, input_paths)
    _print_results(header, page, summary)
    return _print_diagnosis(page, directory)


def _render_files(page: Page) -> dict[str, output_directory.FileContent]:
    """Return the figures, the tables and the HTML of `page`, by file name."""
    files: dict[str, output_directory.FileContent] = {}
    for section in page.sections:
        if section.figure is not None:
            files[f"{section.name}.png"] = section.png
        # The "posterior" table would duplicate summary.csv.
        if section.table is not None and section.name != "posterior":
            files[f"{section.name}.csv"] = encode_csv(section.table)
    files["report.html"] = page.to_html().encode()
    return files


def _print_results(header: Mapping[str, str], page: Page, summary: pd.DataFrame) -> None:
    """Print `header`, the formatted tables of `page` or else `summary`, and the conclusions."""
    for key, text in header.items():
        click.echo(f"{key}: {text}")
    tables = "\n\n".join(
        f"{section.title}\n{section.cells.to_string(index_names=False)}"
        for section in page.sections
        if section.cells is not None
    )
    click.echo(f"\n{tables or format_table_text(summary, _MAX_PRINTED_SUMMARY_ROWS)}\n")
    click.echo("\n".join(filter(None, [*page.answer, page.prediction_text])))


def _print_diagnosis(page: Page, directory: Path) -> int:
    """Print the diagnosis and the path of the report, and return the exit status."""
    click.echo(page.headline)
    for problem in page.problems:
        click.echo(f"- {problem}")
    for note in page.notes:
        click.echo(f"Note: {note}")
    click.echo(f"Report: {directory / 'report.html'}")
    return _EXIT_FAILED_DIAGNOSTICS if page.problems else 0
