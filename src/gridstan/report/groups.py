"""The sentences and sections that a comparison of arms and a ranking share."""

import pandas as pd

from gridstan.analysis.decision import make_decision
from gridstan.formatting import format_percent
from gridstan.plots import layout
from gridstan.report import figures
from gridstan.report.formatting import (
    Unit,
    create_cells,
    format_intervals,
    format_label,
    format_lift,
)
from gridstan.report.options import ReportOptions
from gridstan.report.page import Section


def describe_best(options: ReportOptions, is_pair: bool = False) -> str:
    """Return "highest" or "lowest"; or "higher" or "lower" for a pair of groups."""
    stem = "low" if options.lower_is_better else "high"
    return f"{stem}er" if is_pair else f"{stem}est"


def describe_decision(prob_best: pd.Series, unit: Unit, options: ReportOptions) -> str:
    """State the decision, or that there is none, from each group's probability of being best."""
    top_two = prob_best.nlargest(2)
    first, second = map(format_label, top_two.index)
    first_percent, second_percent = map(format_percent, top_two)
    is_pair = len(prob_best) == 2
    best = f"the {describe_best(options, is_pair)} {unit.noun}"
    evidence = f"the chance that {first} has {best} is {first_percent}"
    choice = f"{first} over {second}" if is_pair else first
    decision = make_decision(prob_best)
    if decision.is_clear:
        return f"The data clearly favour {choice}: {evidence}."
    if decision.favored is not None:
        return f"The data lean towards {choice}, but do not settle it: {evidence}."
    if is_pair:
        return f"The data do not decide between {first} and {second}: {evidence}."
    return (
        f"The data do not decide which group has {best}: the chance is {first_percent} for "
        f"{first} and {second_percent} for {second}."
    )


def describe_estimates(unit: Unit, population_mean: pd.Series | None) -> str:
    """Return the caption of the figure of estimates."""
    text = f"Each true {unit.noun} lies in its interval with 95% probability."
    if unit.suffix:
        text = f"{unit.noun.capitalize()}s are{unit.suffix}. {text}"
    if population_mean is not None:
        text += (
            f" Pooling pulls each estimate from the observed {unit.noun} towards the population's "
            "mean, and the less data a group has, the further. That mean is "
            f"{unit.format_estimate(population_mean)}."
        )
    return text


def get_point_estimate(row: pd.Series | None) -> float | None:
    """Return the `estimate` of `row`, if there is one."""
    return None if row is None else row["estimate"]


def get_effect_noun(lifts: pd.DataFrame, options: ReportOptions) -> str:
    """Return the name of the effect in `lifts`. A desirable decrease is not called a lift."""
    if "lift" not in lifts:
        return "difference"
    return "change" if options.lower_is_better else "lift"


def format_effects(lifts: pd.DataFrame, unit: Unit) -> tuple[pd.Series, pd.Series]:
    """Format each group's lift, or else its difference, and then the intervals."""
    column = lifts.columns[0]
    format_effect = format_lift if column == "lift" else unit.format_signed
    return lifts[column].map(format_effect), format_intervals(lifts, format_effect, f"{column}_")


def build_lifts_section(
    lifts: pd.DataFrame, baseline: str, unit: Unit, options: ReportOptions, introduction: str = ""
) -> Section:
    """Build the section that compares the other groups with `baseline`."""
    noun = get_effect_noun(lifts, options)
    definition = f"relative to the baseline's {unit.noun}: +10% means 1.1 times that {unit.noun}"
    if "lift" not in lifts:
        definition = "shown in place of a lift, since the baseline's mean may not be positive"
    better_side = "Left" if options.lower_is_better else "Right"
    text = (
        f"{introduction}The {noun} is {definition}. {better_side} of the dashed line is better, "
        "and an interval that crosses the line leaves the question open."
    )
    baseline_name = format_label(baseline)
    figure = figures.plot_lifts(
        lifts, f"{noun.capitalize()} relative to {layout.format_user_text(baseline_name)}"
    )
    effects, intervals = format_effects(lifts, unit)
    columns = {
        noun.capitalize(): effects,
        "95% interval": intervals,
        "Chance of beating it": lifts["prob_beats_baseline"].map(format_percent),
    }
    if not unit.is_rate:
        columns["Difference"] = lifts["difference"].map(unit.format_signed)
    title = f"Against the baseline, {baseline_name}"
    return Section("lifts", title, text, figure, lifts, cells=create_cells(columns))
