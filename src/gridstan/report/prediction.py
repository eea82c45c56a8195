"""The part of a report that predicts new data."""

from functools import partial
from typing import NamedTuple

import pandas as pd

from gridstan.analysis.predict import predict
from gridstan.distributions.marginal import Marginal
from gridstan.fit import Fit
from gridstan.models.built_in import BuiltInModel
from gridstan.report.formatting import (
    Unit,
    create_cells,
    format_amount,
    format_decimal,
    format_intervals,
    format_label,
)
from gridstan.report.options import ReportOptions
from gridstan.report.page import Findings, Section

_DISCOUNTED_TEXT = (
    "There is no prediction: the rate varies from row to row, so one from its average would be too "
    "narrow. To get one, pool the rows of one series (--pool without --groups), and read the "
    "prediction for a new group."
)
_DESIGN_TEXT = "There is no prediction: new data depend on which strata or clusters they come from."
_CAPTION = (
    "The intervals allow both for doubt about each rate and for chance in the new data. They take "
    "the rates to stay as they are."
)


class Prediction(NamedTuple):
    """A sentence for the opening, and a section if there are groups."""

    text: str
    sections: tuple[Section, ...] = ()


def _summarize_count(count: Marginal) -> pd.Series:
    return pd.Series([count.mean(), *count.interval(0.95)], ["expected", "lower", "upper"], float)


def _describe_count(summary: pd.Series, unit: Unit) -> str:
    return (
        f"about {format_decimal(summary['expected'])} {unit.events_noun} (95% interval: "
        f"{format_amount(summary['lower'])} to {format_amount(summary['upper'])})"
    )


def build_prediction(fit: Fit, findings: Findings, options: ReportOptions) -> Prediction:
    """Predict the count in a size of `options.predict`, if set, for each displayed group."""
    unit = Unit.from_model(fit.model, options.per)
    if options.predict is None or unit is None:
        return Prediction("")
    if isinstance(fit.model, BuiltInModel) and fit.model.design:
        return Prediction(_DESIGN_TEXT)
    if isinstance(fit.model, BuiltInModel) and fit.model.is_discounted:
        return Prediction(_DISCOUNTED_TEXT)
    size = float(options.predict)
    size_text = unit.format_size(size, "more ")
    if unit.has_trials:
        predict_count = partial(predict, fit, trials=int(size))
    else:
        predict_count = partial(predict, fit, exposure=size)
    if fit.groups is None:
        summary = _summarize_count(predict_count())
        return Prediction(f"In {size_text}, expect {_describe_count(summary, unit)}.")
    if findings.leader is None:
        return Prediction("There is no prediction either.")

    summaries = {
        label: _summarize_count(predict_count(group=label)) for label in findings.displayed_labels
    }
    leader_text = _describe_count(summaries[findings.leader], unit)
    text = f"In {size_text}, expect {leader_text} for {format_label(findings.leader)}"
    if fit.pooled_groups:
        summary = _summarize_count(predict_count(new_group=True))
        text += f", and {_describe_count(summary, unit)} for a new group"
    table = pd.DataFrame(summaries).T.rename_axis("group")
    heading = f"Expected {unit.column_names[0] or unit.events_noun}"
    columns = {
        heading: table["expected"].map(format_decimal),
        "95% interval": format_intervals(table, format_amount),
    }
    title = f"What to expect in {size_text}"
    section = Section("prediction", title, _CAPTION, table=table, cells=create_cells(columns))
    return Prediction(f"{text}.", (section,))
