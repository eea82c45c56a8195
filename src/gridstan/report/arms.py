"""The findings on a few groups, as a choice among the arms of an experiment."""

from collections.abc import Iterator
from itertools import compress
from typing import cast

import numpy as np
import pandas as pd

from gridstan.analysis.decision import (
    ArmComparison,
    OutlierInfluence,
    compare_arms,
    describe_sparse_groups,
    find_influential_outlier,
    find_sparse_groups,
)
from gridstan.fit import Fit
from gridstan.formatting import format_percent
from gridstan.models.built_in import BuiltInModel
from gridstan.models.groups import Groups
from gridstan.report import figures, groups
from gridstan.report.formatting import Unit, create_cells, format_label
from gridstan.report.options import ReportOptions, get_labels_with_data
from gridstan.report.page import Findings, Section
from gridstan.report.strata import iter_stratum_sections


def _describe_outlier(outlier: OutlierInfluence, options: ReportOptions) -> str:
    row_number = outlier.row_index + 1
    if options.row_numbers is not None:
        row_number = options.row_numbers[outlier.row_index]
    return (
        f"That rests on one row: without row {row_number} ({outlier.row_description}, for "
        f"{format_label(outlier.row_label)}), the chance for {format_label(outlier.leader)} would "
        f"be {format_percent(outlier.prob_best_without_row)}. Check that row."
    )


def _describe_effect(comparison: ArmComparison, unit: Unit, options: ReportOptions) -> str:
    """Compare the estimates of the challenger and the baseline."""
    challenger = comparison.challenger
    estimates = comparison.arms["estimate"]
    effects, intervals = groups.format_effects(comparison.lifts, unit)
    text = (
        f"The {unit.noun} is about {unit.format_with_suffix(estimates[challenger])} for "
        f"{format_label(challenger)}, against {unit.format(estimates[comparison.baseline])} for "
        f"{format_label(comparison.baseline)}, the baseline: a "
        f"{groups.get_effect_noun(comparison.lifts, options)} of {effects[challenger]} "
        f"(95% interval: {intervals[challenger]})"
    )
    if len(estimates) > 2:  # For two arms, the decision has already stated this probability.
        probability = comparison.lifts.loc[challenger, "prob_beats_baseline"]
        text += f", and the chance that it is better is {format_percent(probability)}"
    return f"{text}."


def _describe_losses(comparison: ArmComparison, unit: Unit) -> str:
    """Compare the expected losses of the challenger and the baseline, the smaller first."""
    losses = comparison.arms["expected_loss"]
    safer, riskier = losses[[comparison.baseline, comparison.challenger]].nsmallest(2).index
    return (
        f"The expected loss from choosing {format_label(safer)} now is "
        f"{unit.format_loss(losses[safer])}{unit.difference_suffix}, against "
        f"{unit.format_loss(losses[riskier])} from choosing {format_label(riskier)}."
    )


def _build_choice_section(arms: pd.DataFrame, unit: Unit, options: ReportOptions) -> Section:
    text = (
        f"The best group is the one with the {groups.describe_best(options)} true {unit.noun}. The "
        f"expected loss is how far a group's {unit.noun} falls short of the best, averaged over "
        "all that the data leave possible. If the smallest is too small to matter, you can choose "
        "that group without waiting for more data."
    )
    loss_heading = "Expected loss"
    if unit.difference_suffix:
        loss_heading += f" ({unit.difference_suffix.strip()})"
    columns = {
        "Chance of being best": arms["prob_best"].map(format_percent),
        loss_heading: arms["expected_loss"].map(unit.format_loss),
    }
    return Section("choice", "Which to choose", text, cells=create_cells(columns))


def build_arm_findings(
    fit: Fit,
    unit: Unit,
    options: ReportOptions,
    is_trusted: bool,
    population_mean: pd.Series | None,
) -> Findings:
    """Compare the groups that have data with a baseline."""
    likelihood = cast(BuiltInModel, fit.model).observations.likelihood
    all_groups = cast(Groups, fit.groups)
    is_sparse = find_sparse_groups(likelihood, all_groups.totals)
    is_sparse &= np.array(all_groups.labels) != options.baseline
    sparse_labels = list(compress(all_groups.labels, is_sparse))
    labels = [label for label in get_labels_with_data(fit.model) if label not in sparse_labels]
    baseline = options.find_baseline(labels) or labels[0]
    comparison = compare_arms(fit, baseline, options.lower_is_better, sparse_labels)
    arms = comparison.arms
    prob_best = arms["prob_best"]
    unit = unit.with_precision(arms)

    def iter_sections() -> Iterator[Section]:
        yield Section(
            f"{unit.noun}s",
            f"Each group's {unit.noun}",
            groups.describe_estimates(unit, population_mean),
            figures.plot_estimates(arms, unit, groups.get_point_estimate(population_mean), 0),
            arms,
            cells=create_cells(unit.format_columns(arms)),
        )
        yield groups.build_lifts_section(comparison.lifts, baseline, unit, options)
        yield from iter_stratum_sections(fit, arms.index, baseline, unit, options)
        if is_trusted:
            yield _build_choice_section(arms, unit, options)

    answer = [groups.describe_decision(prob_best, unit, options)]
    if is_trusted:  # Otherwise the answer is withheld, and this check may need a refit.
        outlier = find_influential_outlier(fit, prob_best, options.lower_is_better)
        if outlier:
            answer.append(_describe_outlier(outlier, options))
    answer += [_describe_effect(comparison, unit, options), _describe_losses(comparison, unit)]
    if sparse_labels:
        answer.append(describe_sparse_groups(likelihood, all_groups, is_sparse))
    title = f"A comparison of {len(arms)} groups"
    return Findings(title, answer, iter_sections(), list(arms.index), prob_best.idxmax())
