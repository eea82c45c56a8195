"""The sections of a report that check the model against the rows, and each method's computation."""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

import numpy as np
import pandas as pd

from gridstan import plots
from gridstan.analysis.compare import get_method_labels
from gridstan.distributions.empirical import MIN_DRAWS_PER_CHAIN
from gridstan.fit import Fit
from gridstan.grid.fit import GridFit
from gridstan.mcmc.fit import McmcFit
from gridstan.models.built_in import BuiltInModel
from gridstan.models.overdispersion import measure_dispersion
from gridstan.report.formatting import Unit
from gridstan.report.page import Section

METHOD_NAMES = {"exact": "the closed form", "grid": "the grid", "mcmc": "MCMC", "derived": "draws"}
# With fewer, the dispersion test has under 50% power against a doubled variance.
_MIN_DEGREES_OF_FREEDOM = 20
_MIN_PLOTTED_PARAMETERS = 4  # The diagnostics of fewer are as readable in their table.
_MAX_COMPARED_PARAMETERS = 6


def check_row_count(fit: Fit) -> list[str]:
    """Return a note if the rows are too few for the dispersion test to be reliable."""
    model = fit.model
    if not isinstance(model, BuiltInModel) or model.design:
        return []
    observations = model.observations
    if not observations.likelihood.is_count or model.problems or not observations.totals.size.any():
        return []
    # With no degrees of freedom, the rows are totals or single trials, and more would not help.
    if not 0 < measure_dispersion(observations).degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
        return []
    if model.is_discounted:
        return ["There are too few rows to be sure of that factor, so the intervals are rough."]
    return [
        "The rows are too few to tell whether a rate varies over time. If it does, the result is "
        "less certain than it looks. More rows, such as one for each day, would tell."
    ]


def iter_row_sections(fit: Fit) -> Iterator[Section]:
    """Yield the predictive check, if some rows share a parameter and could contradict that."""
    model = fit.model
    if not isinstance(model, BuiltInModel) or model.design:
        return
    observations = model.observations
    if len(observations) <= observations.group_count:
        return
    if Unit.from_model(model) and not measure_dispersion(observations).degrees_of_freedom:
        return
    text = "The bars show data simulated from the model. If it fits, most rows fall inside them."
    if model.is_discounted:
        text = (
            "The bars show where each row would fall if its rate were steady. The rows vary more "
            "than that, which is why the intervals above were widened."
        )
    yield Section("rows", "The rows against the model", text, plots.predictive(fit))


def iter_chain_sections(fit: Fit, name_suffix: str, title_suffix: str) -> Iterator[Section]:
    """Yield the MCMC diagnostics, unless `fit` has no chains or too few draws."""
    if not isinstance(fit, McmcFit) or not fit.parameters or fit.size[1] < MIN_DRAWS_PER_CHAIN:
        return
    text = "Healthy chains overlap in a flat, fuzzy band."
    yield Section(f"trace{name_suffix}", f"Traces{title_suffix}", text, plots.trace(fit))

    text = "Healthy chains have nearly the same density."
    figure = plots.density_overlay(fit)
    yield Section(f"overlay{name_suffix}", f"Density by chain{title_suffix}", text, figure)

    table = fit.diagnosis.table
    if np.any(fit.statistics.get("diverging", False)) and len(table) > 1:
        text = "Divergences that cluster mark where the sampler fails."
        yield Section(f"pairs{name_suffix}", f"Divergences{title_suffix}", text, plots.pairs(fit))

    text = "R-hat should be at most 1.01, and each effective sample size at least 100 a chain."
    section = Section(f"diagnostics{name_suffix}", f"Diagnostics{title_suffix}", text, table=table)
    if len(table) >= _MIN_PLOTTED_PARAMETERS:
        section.figure = plots.convergence(fit)
    if len(table) > section.max_rows:  # The page truncates the table, so put the worst first.
        section.table = table.sort_values("rhat", ascending=False)
    yield section


def _describe_method(fit: Fit) -> str:
    text = fit.method_description
    return f"{text[:1].upper()}{text[1:]}. {fit.diagnosis.headline}"


def _has_grid_figure(fit: Fit) -> TypeGuard[GridFit]:
    """Return whether `fit` has a two-dimensional surface, or grid points that the user gave."""
    if not isinstance(fit, GridFit) or not fit.parameters:
        return False
    return fit.has_surface or fit is not fit.continuous


def _build_comparison_section(fits: Sequence[Fit], comparison: pd.DataFrame) -> Section:
    text = (
        "Methods that agree lie on top of each other. The table has their distances from "
        f"{METHOD_NAMES[fits[0].method]}, in sds and in Monte Carlo standard errors."
    )
    parameters = list(comparison.index.unique("parameter")[:_MAX_COMPARED_PARAMETERS])
    figure = plots.compare(*fits, parameters=parameters)
    table = comparison.drop(columns=["median", "lower", "upper", "trusted"])
    return Section("comparison", "Do the methods agree?", text, figure, table)


def iter_method_sections(fits: Sequence[Fit], comparison: pd.DataFrame | None) -> Iterator[Section]:
    """Yield the technical details of `fits`. `comparison` is from `compare`, or None for one."""
    text = "\n".join(map(_describe_method, fits))
    yield Section("diagnoses", "How it was computed and checked", text)
    if grid_fits := list(filter(_has_grid_figure, fits)):
        figure = plots.grid(grid_fits[0])
        yield Section("grid", "The grid", "Where the posterior's mass lies.", figure)
    if comparison is not None:
        yield _build_comparison_section(fits, comparison)
    mcmc_count = sum(isinstance(fit, McmcFit) for fit in fits)
    for fit, label in zip(fits, get_method_labels(fits), strict=True):
        name_suffix = label.removeprefix(fit.method).replace(" ", "_")
        title_suffix = f" ({label})" if mcmc_count > 1 else ""
        yield from iter_chain_sections(fit, name_suffix, title_suffix)
