"""Assemble the page on fits of one model, or of several: answer, results and technical details."""

from collections.abc import Mapping, Sequence

import pandas as pd

from gridstan import plots
from gridstan.analysis.compare import compare, describe_disagreements, get_method_labels
from gridstan.diagnosis import DRAFT_NOTICE, FAILURE_HEADLINE
from gridstan.fit import Fit
from gridstan.models.built_in import BuiltInModel
from gridstan.models.groups import POPULATION_VARIABLES
from gridstan.plots.layout import use_report_style
from gridstan.plots.selection import list_default_names
from gridstan.report import diagnostics
from gridstan.report.findings import MAX_ARMS_WITH_BASELINE, build_findings, describe_parameter
from gridstan.report.formatting import Unit, join_with_and
from gridstan.report.options import ReportOptions
from gridstan.report.page import Page, Section
from gridstan.report.prediction import build_prediction

_INTERVAL_CAPTION = "The interval from lower to upper holds 95%."


def _join_parts(results: list[Section], details: list[Section]) -> list[Section]:
    """Concatenate the two parts of a page, and give each its heading."""
    if results:
        results[0].part_heading = "Results"
    details[0].part_heading = "Technical details"
    return results + details


def _collect_problems(fits: Sequence[Fit]) -> list[str]:
    """Return the model's problems once, and then those of each method."""
    model_problems = fits[0].model.problems if fits[0].model else []
    problems = [text for text in model_problems if text in fits[0].diagnosis.problems]
    for method, fit in zip(get_method_labels(fits), fits, strict=True):
        prefix = f"{method}: " if len(fits) > 1 else ""
        problems += [prefix + text for text in fit.diagnosis.problems if text not in problems]
    return problems


def _describe_pass(fits: Sequence[Fit]) -> str:
    if len(fits) > 1:
        methods = list(dict.fromkeys(diagnostics.METHOD_NAMES[fit.method] for fit in fits))
        subject = join_with_and(methods) if len(methods) > 1 else "the fits"
        return f"Passed: {subject} agree, and each passes its own checks."
    if Unit.from_model(fits[0].model):
        return "Passed: the checks found no problem."  # The technical details list the checks.
    return fits[0].diagnosis.headline


def _mark_draft(page: Page) -> Page:
    """Add the draft notice to the headline if a fit is a draft, which must not read as a pass."""
    if page.is_draft and page.problems:
        page.headline += f" {DRAFT_NOTICE}"
    elif page.is_draft:
        page.headline = f"{DRAFT_NOTICE} The diagnostics found no problem."
    return page


def _build_summary_section(fit: Fit, parameters: Sequence[str]) -> Section:
    text = f"From {diagnostics.METHOD_NAMES[fit.method]}. {_INTERVAL_CAPTION}"
    return Section("posterior", "Summary", text, table=fit.summary(parameters=parameters))


@use_report_style()
def build_fits_page(fits: Sequence[Fit], options: ReportOptions) -> Page:
    """Build the page on fits of one model. The first gives the results, and the others check it."""
    main_fit = fits[0]
    problems = _collect_problems(fits)
    comparison = None
    if len(fits) > 1:
        comparison = compare(*fits)
        problems += describe_disagreements(comparison)
    findings = build_findings(main_fit, options, is_trusted=not problems)
    prediction = build_prediction(main_fit, findings, options)

    results = [*findings.sections, *prediction.sections, *diagnostics.iter_row_sections(main_fit)]
    details = list(diagnostics.iter_method_sections(fits, comparison))
    variables = main_fit.names.displayed_variables
    if not Unit.from_model(main_fit.model):
        results.append(_build_summary_section(main_fit, variables))
    elif not main_fit.groups or len(main_fit.groups.labels) <= MAX_ARMS_WITH_BASELINE:
        details.insert(1, _build_summary_section(main_fit, variables))
    elif main_fit.pooled_groups:  # The ranking already lists the groups.
        details.insert(1, _build_summary_section(main_fit, POPULATION_VARIABLES))

    notes = list(dict.fromkeys(note for fit in fits for note in fit.diagnosis.notes))
    answer = list(findings.answer)
    if isinstance(main_fit.model, BuiltInModel) and len(main_fit.model.observations):
        answer.append(main_fit.model.describe_independent_unit())
    page = Page(
        options.title or findings.default_title,
        answer,
        _join_parts(results, details),
        fits,
        FAILURE_HEADLINE if problems else _describe_pass(fits),
        problems,
        notes + diagnostics.check_row_count(main_fit),
        prediction_text=prediction.text,
    )
    return _mark_draft(page)


def _tabulate_summaries(fits_by_name: Mapping[str, Fit]) -> pd.DataFrame:
    """Return a row for each parameter of each model, grouped by parameter."""
    tables = {
        name: fit.summary(parameters=fit.names.displayed_variables)
        for name, fit in fits_by_name.items()
    }
    table = pd.concat(tables, names=["model", "parameter"]).swaplevel()
    parameter_codes, _ = pd.factorize(table.index.get_level_values("parameter"))
    return table.iloc[parameter_codes.argsort(kind="stable")]


def _summarize_answer(fit: Fit, shared_parameters: Sequence[str], options: ReportOptions) -> str:
    """Return one model's answer as a single paragraph."""
    if not Unit.from_model(fit.model):
        names = shared_parameters or list_default_names(fit)
        return describe_parameter(fit, names[0]) if names else ""
    findings = build_findings(fit, options, fit.diagnosis.ok)
    sentences = findings.answer if len(findings.displayed_labels) > 1 else findings.answer[:1]
    return " ".join([*sentences, build_prediction(fit, findings, options).text]).strip()


@use_report_style()
def build_models_page(fits_by_name: Mapping[str, Fit], options: ReportOptions) -> Page:
    """Build the page on fits of different models, whose disagreement is not a failure."""
    fits = list(fits_by_name.values())
    parameters = fits[0].names.expand(fits[0].names.displayed_variables)
    shared_parameters = [name for name in parameters if all(name in fit for fit in fits)]
    summaries = _tabulate_summaries(fits_by_name)
    results = [Section("posterior", "Summary", _INTERVAL_CAPTION, table=summaries)]
    if shared_parameters:
        text = "Where the curves differ, the answer depends on the model."
        figure = plots.compare(fits_by_name)
        results.insert(0, Section("models", "Each model's posterior", text, figure))

    text = "\n".join(f"{name}. {fit.diagnosis.headline}" for name, fit in fits_by_name.items())
    details = [Section("diagnoses", "Each fit's verdict", text)]
    answer = []
    problems = []
    notes = []
    for number, (name, fit) in enumerate(fits_by_name.items(), 1):
        answer.append(f"{name}: {_summarize_answer(fit, shared_parameters, options)}")
        problems += [f"{name}: {problem}" for problem in fit.diagnosis.problems]
        notes += [f"{name}: {note}" for note in fit.diagnosis.notes]
        details += diagnostics.iter_chain_sections(fit, f"_{number}", f" ({name})")

    headline = "Passed: each fit passes its own checks."
    if problems:
        failed_names = (name for name, fit in fits_by_name.items() if not fit.diagnosis.ok)
        headline = f"Do not trust the result for {', '.join(failed_names)}."
    page = Page(
        options.title or "Results by model",
        answer,
        _join_parts(results, details),
        fits,
        headline,
        problems,
        notes,
        fit_names=list(fits_by_name),
    )
    return _mark_draft(page)
