"""The findings on many groups, as a ranking."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gridstan.analysis.decision import Ranking, compute_lifts, make_decision, rank_groups
from gridstan.fit import Fit
from gridstan.formatting import format_percent
from gridstan.report import figures, groups
from gridstan.report.formatting import (
    Unit,
    create_cells,
    format_amount,
    format_intervals,
    format_label,
    join_with_and,
)
from gridstan.report.options import ReportOptions, get_labels_with_data
from gridstan.report.page import Findings, Section

_ROWS_PER_END = 10  # In the tables and the figure of a long ranking.
_NAMES_PER_END = 3  # In the opening sentence.
_PROBABILITY_ATOL = 0.01  # A larger difference between two probabilities is not numerical error.
_POOLING_HINT = (
    "A group with little data is drawn towards the prior, which may be far from the other groups. "
    "If the groups are alike, a pooled model (--pool) ranks them more fairly."
)


def _describe_order(ranking: Ranking, unit: Unit) -> str:
    if ranking.has_ranks:
        return (
            "Groups are in order of expected rank, which allows for how little is known of some; "
            "so a group can come before one with a better estimate. Groups with the same data "
            "share a place."
        )
    return (
        "There are too many groups to work out how sure each place is, so they are in order of "
        f"estimated {unit.noun}."
    )


def _list_first_groups(table: pd.DataFrame, unit: Unit) -> str:
    """Name the first groups of `table`, and count the others that tie with the last of them."""
    estimates = table["estimate"].head(_NAMES_PER_END)
    items = [f"{format_label(label)} ({unit.format(value)})" for label, value in estimates.items()]
    positions = table["place"].to_numpy()
    tie_count = np.count_nonzero(positions[_NAMES_PER_END:] == positions[_NAMES_PER_END - 1])
    if tie_count:
        items.append(f"{tie_count:,} more in the same place")
    return join_with_and(items)


def _describe_extremes(table: pd.DataFrame, unit: Unit, options: ReportOptions) -> str:
    if table["place"].nunique() == 1:
        estimate = unit.format_with_suffix(table["estimate"].iloc[0])
        return f"The data cannot tell the {len(table):,} groups apart: each has {estimate}."
    return (
        f"Of {len(table):,} groups, the best, with the {groups.describe_best(options)} "
        f"{unit.noun}s{unit.suffix}, appear to be {_list_first_groups(table, unit)}, and the worst "
        f"{_list_first_groups(table[::-1], unit)}."
    )


def _describe_uncertainty(ranking: Ranking, unit: Unit, options: ReportOptions) -> str:
    if not ranking.has_ranks:
        return _describe_order(ranking, unit)
    prob_best = ranking.table["prob_best"]
    if make_decision(prob_best).favored is not None:
        return groups.describe_decision(prob_best, unit, options)
    leader = ranking.table.iloc[0]
    text = (
        "The data do not decide which is truly the best: the chance that it is "
        f"{format_label(leader.name)} is {format_percent(leader['prob_best'])}, and that group's "
        f"true rank could be anywhere from {leader['rank_lower']:,.0f} to "
        f"{leader['rank_upper']:,.0f}."
    )
    # A group with little data can have a worse expected rank, but more probably be the best.
    if prob_best.max() > leader["prob_best"] + _PROBABILITY_ATOL:
        label = format_label(prob_best.idxmax())
        text += f" The likeliest is {label}, at {format_percent(prob_best.max())}."
    return text


def _describe_average(ranking: Ranking, unit: Unit, population_mean: pd.Series | None) -> str:
    if population_mean is not None:
        return f"The population's mean {unit.noun} is {unit.format_estimate(population_mean)}."
    return (
        f"The overall {unit.noun} is {unit.format_with_suffix(ranking.overall_rate)}, but each "
        "group is estimated by itself, so one with little data can land at either end by luck."
    )


def _iter_table_sections(
    ranking: Ranking, displayed: pd.DataFrame, top: int, unit: Unit
) -> Iterator[Section]:
    """Yield the table of the `displayed` rows, or one for each end of a long ranking."""
    positions = displayed["place"].map(format_amount)
    cells = create_cells({"Place": positions, **unit.format_columns(displayed)})
    top_heading = f"Chance of top {top}"
    if ranking.has_ranks:
        cells["True rank (95%)"] = format_intervals(displayed, format_amount, "rank_")
        cells[top_heading] = displayed[f"prob_top_{top}"].map(format_percent)
    text = _describe_order(ranking, unit)
    if len(displayed) == len(ranking.table):
        yield Section("places", "The ranking", text, cells=cells)
        return
    yield Section("best", f"The best {top}", text, cells=cells.head(top))
    worst = cells[::-1].head(top).drop(columns=top_heading, errors="ignore")
    yield Section("worst", f"The worst {top}", "The very worst is first.", cells=worst)


def _describe_baseline(table: pd.DataFrame, baseline: str, unit: Unit) -> str:
    row = table.loc[baseline]
    return (
        f"The baseline is in place {row['place']:,.0f} of {len(table):,}, with a {unit.noun} of "
        f"{unit.format_estimate(row)}. "
    )


def build_ranking_findings(
    fit: Fit,
    unit: Unit,
    options: ReportOptions,
    is_trusted: bool,
    population_mean: pd.Series | None,
) -> Findings:
    """Rank the groups that have data. Only the two ends of a long ranking are displayed."""
    labels = get_labels_with_data(fit.model)
    omitted_count = max(len(labels) - 2 * _ROWS_PER_END, 0)
    top = _ROWS_PER_END if omitted_count else _NAMES_PER_END
    ranking = rank_groups(fit, top, options.lower_is_better)
    table = ranking.table
    displayed = pd.concat([table.head(top), table.tail(top)]) if omitted_count else table
    # The population's mean has the narrowest interval, so it needs the most decimals.
    unit = unit.with_precision(pd.concat([displayed, pd.DataFrame(population_mean).T]))

    def iter_sections() -> Iterator[Section]:
        title = "As fitted"
        if is_trusted:
            title = "The best and the worst" if omitted_count else "From best to worst"
        text = groups.describe_estimates(unit, population_mean)
        if population_mean is None and unit.is_rate:
            text += f" {_POOLING_HINT}"
        mean = groups.get_point_estimate(population_mean)
        figure = figures.plot_estimates(displayed, unit, mean, omitted_count)
        yield Section("ranking", title, text, figure, table, is_table_external=True)
        if not is_trusted:
            return
        yield from _iter_table_sections(ranking, displayed, top, unit)
        if baseline := options.find_baseline(labels):
            lifts = compute_lifts(fit, displayed.index, baseline, options.lower_is_better)
            introduction = _describe_baseline(table, baseline, unit)
            yield groups.build_lifts_section(lifts, baseline, unit, options, introduction)

    answer = [
        _describe_extremes(table, unit, options),
        _describe_uncertainty(ranking, unit, options),
        _describe_average(ranking, unit, population_mean),
    ]
    default_title = f"A ranking of {len(table):,} groups"
    return Findings(default_title, answer, iter_sections(), list(displayed.index), table.index[0])
