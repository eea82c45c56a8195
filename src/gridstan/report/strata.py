"""The section that compares the arms within each stratum, so that segments can be read."""

from collections.abc import Iterator

import pandas as pd

from gridstan.analysis.decision import compute_lifts_by_stratum
from gridstan.fit import Fit
from gridstan.formatting import format_percent
from gridstan.models.built_in import BuiltInModel
from gridstan.plots import layout
from gridstan.report import figures, groups
from gridstan.report.formatting import Unit, create_cells, format_label
from gridstan.report.options import ReportOptions
from gridstan.report.page import Section

_MAX_STRATUM_COUNT = 12


def iter_stratum_sections(
    fit: Fit, labels: pd.Index, baseline: str, unit: Unit, options: ReportOptions
) -> Iterator[Section]:
    """Yield the lifts of the arms `labels` within each stratum, if there are few enough."""
    model = fit.model
    if not (isinstance(model, BuiltInModel) and model.design and model.design.strata):
        return
    if model.design.stratum_count > _MAX_STRATUM_COUNT:
        return
    lifts = compute_lifts_by_stratum(model, labels, baseline, options.lower_is_better)
    if lifts is None:
        return
    noun = groups.get_effect_noun(lifts, options)
    text = (
        f"The {noun} against the baseline within each stratum, from its rows alone. One interval "
        "in 20 misses by chance, so a single stratum that stands out is weak evidence."
    )
    omitted_count = model.design.stratum_count - len(lifts.index.unique("stratum"))
    if omitted_count:
        text += (
            f" Strata with too few rows or clusters for an interval are left out: {omitted_count}."
        )
    row_labels = lifts.index.get_level_values("stratum")
    if len(labels) > 2:
        row_labels += ": " + lifts.index.get_level_values("group")
    rows = lifts.set_axis(row_labels)
    x_label = f"{noun.capitalize()} relative to {layout.format_user_text(format_label(baseline))}"
    effects, intervals = groups.format_effects(rows, unit)
    columns = {
        noun.capitalize(): effects,
        "95% interval": intervals,
        "Chance of beating it": rows["prob_beats_baseline"].map(format_percent),
    }
    cells = create_cells(columns).rename_axis(model.design.strata.column_name or "Stratum")
    figure = figures.plot_lifts(rows, x_label)
    yield Section("strata", "Within each stratum", text, figure, lifts, cells=cells)
