"""Choose the findings that suit a fit: on its parameters, on one rate or mean, or on its groups."""

from collections.abc import Iterator
from itertools import chain

from gridstan import plots
from gridstan.analysis.decision import compute_estimates, get_parameter_names
from gridstan.fit import Fit
from gridstan.formatting import format_count, format_number
from gridstan.models.built_in import BuiltInModel
from gridstan.models.groups import MAX_ARMS
from gridstan.models.observations import Observations
from gridstan.plots.grids import can_plot_update
from gridstan.plots.selection import list_default_names
from gridstan.report import figures
from gridstan.report.arms import build_arm_findings
from gridstan.report.formatting import Unit, format_label
from gridstan.report.options import ReportOptions, get_labels_with_data
from gridstan.report.page import Findings, Section
from gridstan.report.ranking import build_ranking_findings

MAX_ARMS_WITH_BASELINE = 20  # An explicit baseline implies that the groups are arms.
_MAX_OPENING_PARAMETERS = 3
_MAX_ARRAY_FIGURES = 4
_NO_WINNER_TEXT = "No group is named as the best, since the fit failed its checks. Fix that first."


def describe_parameter(fit: Fit, name: str) -> str:
    """State the estimate and the 95% interval of the element `name`."""
    sd = fit.summary(parameters=name)["sd"].item()
    row = compute_estimates(fit, name).iloc[0]
    estimate, lower, upper = (format_number(value, sd) for value in row)
    return f"{name} is about {estimate}, and lies between {lower} and {upper} with 95% probability."


def _iter_posterior_sections(
    fit: Fit, name: str | None = None, unit: Unit | None = None
) -> Iterator[Section]:
    if not fit.parameters:
        return
    if can_plot_update(fit):
        text = (
            "The prior is what was assumed before the data, and the likelihood is what the data "
            "say by themselves. The posterior combines the two, and is the answer."
        )
        figure = plots.update(fit, name)
        section = Section("update", "Prior, likelihood and posterior", text, figure)
    else:
        text = "The higher the curve, the likelier the value."
        figure = plots.density(fit, name)
        section = Section("density", "The posterior", text, figure)
    if unit:
        figures.rescale_x_axis(figure, unit)
    yield section


def _iter_array_sections(fit: Fit) -> Iterator[Section]:
    names = [name for name in fit.names.displayed_variables if fit.variables[name].shape]
    text = "Each dot is a median, in its 50% and 95% intervals."
    for number, name in enumerate(names[:_MAX_ARRAY_FIGURES], 1):
        figure = plots.intervals(fit, name)
        yield Section(f"intervals_{number}", f"{name}, by element", text, figure)


def _build_parameter_findings(fit: Fit) -> Findings:
    names = list_default_names(fit)[:_MAX_OPENING_PARAMETERS]
    answer = [describe_parameter(fit, name) for name in names]
    omitted_count = len(fit.names.expand(fit.names.displayed_variables)) - len(names)
    if omitted_count:
        omitted = format_count(omitted_count, "more quantity", "more quantities")
        answer.append(f"The summary has {omitted}.")
    subject = "draws from elsewhere"
    if fit.model:
        subject = fit.model.description.get("Program", f"a {fit.model.title} model")
    elif fit.method == "derived":
        subject = "derived quantities"
    sections = chain(_iter_posterior_sections(fit), _iter_array_sections(fit))
    return Findings(f"Results for {subject}", answer, sections)


def _describe_data(observations: Observations, unit: Unit) -> str:
    events, size = (total.sum() for total in observations.totals)
    totals = observations.likelihood.describe_totals(events, size)
    if not unit.is_rate:
        return f"That is from {totals}, with a flat prior."
    if not size:
        return "There are no data, so that is only the prior."
    observed_rate = unit.format_with_suffix(events / size)
    return f"That combines the prior with {totals}, an observed rate of {observed_rate}."


def _build_single_findings(
    fit: Fit, observations: Observations, unit: Unit, labels: list[str]
) -> Findings:
    """Describe one rate or mean. `labels` holds its group, and is empty without groups."""
    name = observations.likelihood.variable
    subject = unit.noun
    leader = None
    if labels:
        (leader,) = labels
        (name,) = get_parameter_names(fit, labels)
        subject += f" for {format_label(leader)}"
    table = compute_estimates(fit, name)
    unit = unit.with_precision(table)
    estimate, lower, upper = table.iloc[0].map(unit.format)
    answer = [
        f"The {subject} is about {estimate}{unit.suffix}, and lies between {lower} and {upper} "
        "with 95% probability.",
        _describe_data(observations, unit),
    ]
    sections = _iter_posterior_sections(fit, name, unit)
    return Findings(f"An estimate of a {unit.noun}", answer, sections, labels, leader)


def build_findings(fit: Fit, options: ReportOptions, is_trusted: bool) -> Findings:
    """Build the findings on `fit`. Unless `is_trusted`, they name no best group."""
    unit = Unit.from_model(fit.model, options.per)
    if not (unit and isinstance(fit.model, BuiltInModel)):
        return _build_parameter_findings(fit)
    labels = get_labels_with_data(fit.model)
    if fit.groups and not labels:
        answer = ["No group has any data, so there is nothing to compare."]
        return Findings(f"An estimate of {unit.noun}s", answer)
    if len(labels) < 2:
        return _build_single_findings(fit, fit.model.observations, unit, labels)

    max_arms = MAX_ARMS if options.baseline is None else MAX_ARMS_WITH_BASELINE
    build = build_arm_findings if len(labels) <= max_arms else build_ranking_findings
    population_mean = compute_estimates(fit, "mean").iloc[0] if fit.pooled_groups else None
    findings = build(fit, unit, options, is_trusted, population_mean)
    if is_trusted:
        return findings
    return findings._replace(answer=[_NO_WINNER_TEXT], leader=None)
