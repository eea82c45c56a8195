"""The statistics of a decision between groups: a comparison of a few arms, or a ranking of many.

Tables are indexed by group label. Reports write them as CSV, so their columns are user-facing.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import special

from gridstan.analysis import joint
from gridstan.analysis.contrast import contrast
from gridstan.analysis.ranking import compute_prob_best, compute_rank_table
from gridstan.errors import ApproximationWarning, InputError
from gridstan.exact import fit_exact
from gridstan.fit import Fit
from gridstan.grid.fit import fit_grid
from gridstan.models import overdispersion
from gridstan.models.built_in import BuiltInModel
from gridstan.models.design import select_stratum
from gridstan.models.groups import MAX_ARMS, Groups
from gridstan.models.observations import Likelihood, Observations, SufficientStatistics
from gridstan.typing import Array

MIN_CLEAR_PROBABILITY = 0.975  # For two groups, the 95% interval then excludes a tie.
_MIN_FAVORED_PROBABILITY = 0.8  # Odds of four to one.
_MIN_OUTLIER_Z_SCORE = 4
_MAX_SPARSE_SIZE_RATIO = 0.05
# Near a threshold, any change alters the decision, so an outlier must shift the log odds this far.
_MIN_LOG_ODDS_SHIFT = 0.5
_MAX_NEGATIVE_BASELINE_PROBABILITY = 0.001  # For a lift of a mean.
_MAX_NEGATIVE_CONTRAST_PROBABILITY = 1e-6  # Above this, the ratio of `contrast` may be NaN.
_QUANTILE_LEVELS = (0.5, 0.025, 0.975)
_MAX_DRAW_VALUES = 2_000_000  # Over all groups, so 20 groups get 100,000 draws each.
_MIN_DRAW_MAGNITUDE = 1e-150  # Replaces a draw of 0, so that every ratio is finite.
_LIFT_COLUMNS = ["lift", "lift_lower", "lift_upper"]
_DIFFERENCE_COLUMNS = ["difference", "difference_lower", "difference_upper"]


class Decision(NamedTuple):
    """The group that the data favor, if any, and whether the evidence is clear."""

    favored: str | None
    is_clear: bool


@dataclass(frozen=True, eq=False)
class ArmComparison:
    """A few groups, compared with a baseline and with the best of them."""

    arms: pd.DataFrame  # Totals, estimates, `prob_best` and `expected_loss`; baseline first.
    lifts: pd.DataFrame  # From `compute_lifts`.
    baseline: str
    challenger: str  # The other arm with the lowest expected loss.


@dataclass(frozen=True, eq=False)
class Ranking:
    """Many groups, best first."""

    table: pd.DataFrame  # `place`, totals and estimates; then the rank columns, if `has_ranks`.
    has_ranks: bool  # False if there are too many groups, which are then sorted by estimate.

    @property
    def overall_rate(self) -> float:
        """The observed rate of all groups together."""
        return float(self.table["events"].sum() / self.table["size"].sum())


@dataclass(frozen=True)
class OutlierInfluence:
    """An outlying row without which the decision would be different."""

    row_index: int
    row_label: str  # The row's group.
    row_description: str  # As in `9 successes in 10 trials`.
    leader: str  # The group that is most probably the best, given all rows.
    prob_best_without_row: float  # Of `leader`.


def make_decision(prob_best: pd.Series) -> Decision:
    """Apply the decision thresholds to each group's probability of being the best."""
    max_probability = float(prob_best.max())
    if max_probability >= _MIN_FAVORED_PROBABILITY:
        return Decision(prob_best.idxmax(), max_probability >= MIN_CLEAR_PROBABILITY)
    return Decision(None, is_clear=False)


def get_parameter_names(fit: Fit, labels: Iterable[str]) -> list[str]:
    """Return the element, such as `theta[B]`, of each group in `labels`."""
    return [f"{cast(Groups, fit.groups).variable}[{label}]" for label in labels]


def compute_estimates(fit: Fit, name: str) -> pd.DataFrame:
    """Return the `estimate` and 95% interval of each element of `name`.

    The estimate is the mean, or the median if a heavy tail puts the mean outside the interval.
    """
    summary = fit.summary(parameters=name)
    is_mean_inside = summary["mean"].between(summary["lower"], summary["upper"])
    estimate = summary["mean"].where(is_mean_inside, summary["median"])
    return summary.assign(estimate=estimate)[["estimate", "lower", "upper"]]


def _tabulate_groups(fit: Fit) -> pd.DataFrame:
    """Return the observed totals and the estimates of the groups that have data."""
    groups = cast(Groups, fit.groups)
    columns = {
        "events": groups.totals.events,
        "size": groups.totals.size,
        "observed": groups.raw_rates,
    }
    table = pd.DataFrame(columns, pd.Index(groups.labels, name="group"))
    estimates = compute_estimates(fit, groups.variable).set_axis(table.index)
    return table.join(estimates)[groups.has_data]


def _compare_by_contrast(fit: Fit, names: Sequence[str]) -> Iterator[list[float]]:
    """Yield the ratio, the difference and P(greater) of each of `names` against the first."""
    for name in names[1:]:
        result = contrast(fit[names[0]], fit[name])
        yield [*result.ratio, *result.difference, result.prob_greater]


def _compare_by_draws(fit: Fit, names: Sequence[str]) -> Iterator[list[float]]:
    """Yield the same from one set of joint draws, which `contrast` would repeat for each pair."""
    draw_count = min(joint.DEFAULT_DRAW_COUNT, _MAX_DRAW_VALUES // len(names))
    draws = np.hstack(list(joint.iter_draw_blocks(fit, names, draw_count)))
    baseline, *others = np.where(abs(draws) < _MIN_DRAW_MAGNITUDE, _MIN_DRAW_MAGNITUDE, draws)
    for other in others:
        yield [
            *np.quantile(other / baseline, _QUANTILE_LEVELS),
            *np.quantile(other - baseline, _QUANTILE_LEVELS),
            joint.count_wins(np.array([baseline, other]))[1] / len(baseline),
        ]


def compute_lifts(fit: Fit, labels: pd.Index, baseline: str, lower_is_better: bool) -> pd.DataFrame:
    """Compare each other group in `labels` with `baseline`, as medians and 95% intervals.

    The columns are the lift (the ratio - 1), the difference and `prob_beats_baseline`. The lift is
    omitted if the baseline is a mean that may be negative.
    """
    other_labels = [label for label in labels if label != baseline]
    names = get_parameter_names(fit, [baseline, *other_labels])
    has_lift = True
    has_signed_ratio = False
    if not cast(BuiltInModel, fit.model).observations.likelihood.is_count:
        has_lift = bool(fit[names[0]].cdf(0) < _MAX_NEGATIVE_BASELINE_PROBABILITY)
        has_signed_ratio = has_lift and any(
            fit[name].cdf(0) > _MAX_NEGATIVE_CONTRAST_PROBABILITY for name in names
        )
    needs_draws = has_signed_ratio or not joint.are_independent(fit, names)
    compare = _compare_by_draws if needs_draws else _compare_by_contrast
    columns = [*_LIFT_COLUMNS, *_DIFFERENCE_COLUMNS, "prob_beats_baseline"]
    table = pd.DataFrame(compare(fit, names), pd.Index(other_labels, name="group"), columns)
    table[_LIFT_COLUMNS] -= 1
    if lower_is_better:
        table["prob_beats_baseline"] = 1 - table["prob_beats_baseline"]
    return table if has_lift else table.drop(columns=_LIFT_COLUMNS)


def _compute_group_prob_best(fit: Fit, labels: pd.Index, lower_is_better: bool) -> pd.Series:
    names = get_parameter_names(fit, labels)
    return pd.Series(compute_prob_best(fit, names, lower_is_better), labels)


def _compute_expected_loss(fit: Fit, labels: pd.Index, lower_is_better: bool) -> pd.Series:
    """Return E|best value - the group's value| for each group."""
    total_loss = np.zeros(len(labels))
    draw_count = 0
    for block in joint.iter_draw_blocks(fit, get_parameter_names(fit, labels)):
        best = block.min(axis=0) if lower_is_better else block.max(axis=0)
        total_loss += np.abs(block - best).sum(axis=1)
        draw_count += block.shape[1]
    return pd.Series(total_loss / draw_count, labels)


def _refit(model: BuiltInModel) -> Fit:
    with warnings.catch_warnings(action="ignore", category=ApproximationWarning):
        return fit_exact(model) if model.closed_form else fit_grid(model)


def compute_lifts_by_stratum(
    model: BuiltInModel, labels: pd.Index, baseline: str, lower_is_better: bool
) -> pd.DataFrame | None:
    """Return `compute_lifts` for each stratum that has enough data, or None if none has."""
    design = model.design
    assert design
    assert design.strata
    tables = {}
    for index, stratum in enumerate(design.strata.labels):
        # The stratum may have too few units, and a loaded model may lack the code of its prior.
        with suppress(InputError):
            observations, stratum_design = select_stratum(model.observations, design, index)
            stratum_model = replace(model, observations=observations, design=stratum_design)
            if np.isfinite(stratum_model.effective_sizes).all():  # Constant values have no sd.
                fit = _refit(stratum_model)
                tables[stratum] = compute_lifts(fit, labels, baseline, lower_is_better)
    return pd.concat(tables, names=["stratum"], join="inner") if tables else None


def find_sparse_groups(likelihood: Likelihood, totals: SufficientStatistics) -> Array:
    """Return a mask of the groups among a few arms whose estimate is mostly the prior.

    Such a group is far smaller than two others, and has neither the size to expect an event at the
    overall rate, nor the events to contradict that rate.
    """
    group_count = np.count_nonzero(totals.size)
    if (
        not isinstance(likelihood, overdispersion.CountLikelihood)
        or not 2 < group_count <= MAX_ARMS
    ):
        return np.zeros(len(totals.size), bool)
    overall_rate = totals.events.sum() / totals.size.sum()
    is_small = totals.size < _MAX_SPARSE_SIZE_RATIO * np.sort(totals.size)[-2]
    expects_no_event = totals.size * likelihood.compute_unit_variance(overall_rate) < 1
    is_consistent = abs(totals.events - overall_rate * totals.size) <= 1
    return np.asarray((totals.size > 0) & is_small & expects_no_event & is_consistent)


def describe_sparse_groups(likelihood: Likelihood, groups: Groups, is_sparse: Array) -> str:
    """Name the groups that `find_sparse_groups` has found, with their data."""
    events, size = groups.totals
    items = [
        f"{groups.labels[index]} ({likelihood.describe_totals(events[index], size[index])})"
        for index in np.flatnonzero(is_sparse)
    ]
    return f"Not compared, since the estimate would be mostly the prior: {', '.join(items)}."


def compare_arms(
    fit: Fit, baseline: str, lower_is_better: bool, excluded_labels: Sequence[str] = ()
) -> ArmComparison:
    """Compare the groups that have data, one of which is `baseline`."""
    arms = _tabulate_groups(fit).drop(list(excluded_labels))
    arms = arms.loc[[baseline, *arms.index.drop(baseline)]]
    arms["prob_best"] = _compute_group_prob_best(fit, arms.index, lower_is_better)
    arms["expected_loss"] = _compute_expected_loss(fit, arms.index, lower_is_better)
    lifts = compute_lifts(fit, arms.index, baseline, lower_is_better)
    challenger = arms["expected_loss"].drop(baseline).idxmin()
    return ArmComparison(arms, lifts, baseline, challenger)


def rank_groups(fit: Fit, top: int, lower_is_better: bool) -> Ranking:
    """Rank the groups that have data, with each one's probability of being in the best `top`."""
    table = _tabulate_groups(fit)
    try:
        ranks = compute_rank_table(fit, top, lower_is_better)
    except InputError:  # Too many groups.
        table = table.sort_values("estimate", ascending=lower_is_better, kind="stable")
        positions = table["estimate"].rank(method="min", ascending=lower_is_better)
    else:
        column_names = {
            "rank": "expected_rank",
            "lower": "rank_lower",
            "upper": "rank_upper",
            "prob_top": f"prob_top_{top}",
        }
        if not fit.pooled_groups:  # For independent groups, an integral is more accurate.
            ranks["prob_best"] = _compute_group_prob_best(fit, ranks.index, lower_is_better)
        table = table.loc[ranks.index].join(ranks.rename(columns=column_names))
        positions = table["expected_rank"].rank(method="min")
    table.insert(0, "place", positions.astype(int))
    return Ranking(table, has_ranks="expected_rank" in table)


def _find_outlier(observations: Observations) -> int | None:
    """Return the index of the row with the largest Pearson residual, if that is an outlier."""
    if not overdispersion.measure_dispersion(observations).degrees_of_freedom:
        return None
    with np.errstate(all="ignore"):
        residuals = overdispersion.compute_residuals(observations)
        sds = np.sqrt(overdispersion.compute_row_variances(observations))
        z_scores = np.nan_to_num(abs(residuals) / sds, posinf=0)
    if z_scores.max() < _MIN_OUTLIER_Z_SCORE:
        return None
    return int(z_scores.argmax())


def find_influential_outlier(
    fit: Fit, prob_best: pd.Series, lower_is_better: bool
) -> OutlierInfluence | None:
    """Return the most outlying row, if a refit without it changes the decision from `prob_best`."""
    model = cast(BuiltInModel, fit.model)
    if model.design:  # A row's residual would include the effect of its stratum or its cluster.
        return None
    observations = model.observations
    index = _find_outlier(observations)
    if index is None:
        return None
    other_rows = observations.select_rows(np.arange(len(observations)) != index)
    refit = _refit(model.with_observations(other_rows))
    refit_prob_best = _compute_group_prob_best(refit, prob_best.index, lower_is_better)

    leader = prob_best.idxmax()
    log_odds = special.logit(np.clip([prob_best[leader], refit_prob_best[leader]], 1e-9, 1 - 1e-9))
    is_unchanged = make_decision(refit_prob_best) == make_decision(prob_best)
    if is_unchanged or np.ptp(log_odds) < _MIN_LOG_ODDS_SHIFT:
        return None
    size = observations.broadcast_to_rows(observations.size)[index]
    return OutlierInfluence(
        index,
        (observations.labels or ())[observations.group[index]],
        observations.likelihood.describe_totals(observations.values[index], size),
        leader,
        refit_prob_best[leader],
    )
