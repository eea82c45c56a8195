"""Reduce rows with strata or clusters to the independent data that have the same precision.

A *cell* is one group in one stratum. A group's estimate is sum(w r) over its cells, where r is the
cell's observed rate or mean, and w is the stratum's share of the size of all groups. Residuals are
taken from a fit of the cells with an effect for each stratum and each group, on the logit, log or
identity scale. An effect that all groups share therefore does not count as noise.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from gridstan.distributions.transforms import Support
from gridstan.models.design import Design, count_units, get_cluster_groups
from gridstan.models.observations import Observations, SufficientStatistics
from gridstan.models.overdispersion import CountLikelihood
from gridstan.typing import Array

_MAX_FIT_ITERATIONS = 500  # A ramp-up from 1% to 99% needs about 300, and a balanced design 10.
_FIT_RTOL = 1e-8
_MIN_TOTAL_VARIANCE = 1e-9  # Of the count in all rows together; it avoids a division by 0.


class _Cells(NamedTuple):
    """The sums of the rows, with shape (stratum, group), for the groups that have data."""

    values: Array
    size: Array
    row_indices: Array  # Each row's index into the flattened cells.

    @property
    def weights(self) -> Array:
        """Each stratum's share of the total size."""
        return np.asarray(self.size.sum(axis=1) / self.size.sum())

    @property
    def coefficients(self) -> Array:
        """The factor of each cell's values in its group's estimate."""
        return np.asarray(self.weights[:, None] / self.size)

    @property
    def estimates(self) -> Array:
        """Each group's standardized rate or mean."""
        return np.asarray(self.weights @ (self.values / self.size))


def _sum_cells(observations: Observations, design: Design) -> _Cells:
    has_data = observations.totals.size > 0
    shape = (design.stratum_count, np.count_nonzero(has_data))
    row_indices = observations.broadcast_to_rows((np.cumsum(has_data) - 1)[observations.group])
    if design.strata:
        row_indices = design.strata.codes * shape[1] + row_indices
    values = np.bincount(row_indices, observations.values)
    size = np.bincount(row_indices, observations.broadcast_to_rows(observations.size))
    return _Cells(values.reshape(shape), size.reshape(shape), row_indices)


def _fit_cells(
    cells: _Cells, link: Support, compute_variance: Callable[[Array], Array], start: float
) -> Array:
    """Fit the generalized linear model, by Newton steps on the groups and the strata in turn."""
    max_step = 1 if link.bound_count else np.inf
    predictor = np.full(cells.size.shape, link.unconstrain(start))
    fitted = link.constrain(predictor).value
    for _ in range(_MAX_FIT_ITERATIONS):
        previous = fitted
        for axis in (0, 1):
            score = (cells.values - cells.size * fitted).sum(axis, keepdims=True)
            information = (cells.size * compute_variance(fitted)).sum(axis, keepdims=True)
            predictor = predictor + np.clip(score / information, -max_step, max_step)
            fitted = link.constrain(predictor).value
        if abs(fitted - previous).max() <= _FIT_RTOL * abs(fitted).max():
            break
    return fitted


def _compute_influences(
    observations: Observations, design: Design, cells: _Cells, residuals: Array
) -> tuple[Array, Array]:
    """Return each independent unit's influence on its group's estimate, and the unit's group.

    The squares sum to the estimate's variance. This is the sandwich estimator, corrected for each
    unit's leverage (Bell and McCaffrey, 2002) and for the degrees of freedom of the strata.
    """
    coefficients = cells.coefficients.ravel()[cells.row_indices]
    influences = coefficients * residuals
    leverages = coefficients * observations.size
    groups = observations.broadcast_to_rows(observations.group)
    if design.clusters:
        influences = np.bincount(design.clusters.codes, influences)
        leverages = np.bincount(design.clusters.codes, leverages)
        groups = get_cluster_groups(observations, design.clusters.codes)
    stratum_count, group_count = cells.size.shape
    within_df = len(influences) - group_count
    correction = within_df / (within_df - (stratum_count - 1))
    return influences * np.sqrt(correction / (1 - leverages)), groups


def _estimate_dispersion(
    observations: Observations, cells: _Cells, fitted: Array, unit_variance: Array
) -> float:
    """Return Pearson's statistic per degree of freedom, of the cells or the rows; at least 1."""
    likelihood = cast(CountLikelihood, observations.likelihood)
    # A stratum with no events, or with no failures, fits exactly.
    stratum_rates = cells.values.sum(axis=1) / cells.size.sum(axis=1)
    is_informative = likelihood.compute_unit_variance(stratum_rates) > 0
    group_count = cells.size.shape[1]
    parameter_count = is_informative.sum() + group_count - 1
    rows = _Cells(observations.values, observations.size, cells.row_indices)
    flat_cells = _Cells(cells.values.ravel(), cells.size.ravel(), np.arange(cells.size.size))
    dispersion = 1.0
    for values, size, indices in (flat_cells, rows):
        df = is_informative[indices // group_count].sum() - parameter_count
        if df > 0:
            residuals = values - size * fitted.ravel()[indices]
            pearson = (residuals**2 / (size * unit_variance.ravel()[indices])).sum()
            dispersion = max(dispersion, pearson / df)
    return dispersion


def compute_effective_totals(observations: Observations, design: Design) -> SufficientStatistics:
    """Return the totals of independent counts with each group's estimate and its variance."""
    likelihood = cast(CountLikelihood, observations.likelihood)
    link = likelihood.family.support
    cells = _sum_cells(observations, design)
    total_size = cells.size.sum()

    def compute_variance(rate: Array) -> Array:
        min_variance = _MIN_TOTAL_VARIANCE / total_size
        return np.asarray(np.maximum(likelihood.compute_unit_variance(rate), min_variance))

    start = np.clip(cells.values.sum(), 0.5, link.upper * total_size - 0.5) / total_size
    fitted = _fit_cells(cells, link, compute_variance, start)
    unit_variance = compute_variance(fitted)
    variance = (cells.coefficients**2 * cells.size * unit_variance).sum(axis=0)
    has_data = observations.totals.size > 0
    if design.strata:
        variance *= _estimate_dispersion(observations, cells, fitted, unit_variance)
    if design.clusters:
        residuals = observations.values - observations.size * fitted.ravel()[cells.row_indices]
        influences, groups = _compute_influences(observations, design, cells, residuals)
        sandwich = np.bincount(groups, influences**2, observations.group_count)[has_data]
        # A conjugate posterior has no degrees of freedom, so it takes the variance of Student's t.
        df = count_units(observations, design)[has_data] - 1
        variance = np.maximum(variance, sandwich * df / (df - 2))
    events, size = np.zeros((2, observations.group_count))
    size[has_data] = compute_variance(cells.weights @ fitted) / variance
    events[has_data] = np.minimum(cells.estimates, link.upper) * size[has_data]
    return SufficientStatistics(events, size)


def compute_pseudo_observations(observations: Observations, design: Design) -> Observations:
    """Return a value for each independent unit, with its group's estimate and standard error."""
    center = observations.values.mean()  # Large values would lose digits in the sums.
    centered = replace(observations, values=observations.values - center)
    cells = _sum_cells(centered, design)
    fitted = _fit_cells(cells, Support(), np.ones_like, 0)
    residuals = centered.values - fitted.ravel()[cells.row_indices]
    influences, groups = _compute_influences(centered, design, cells, residuals)
    unit_counts = np.bincount(groups)
    influences -= (np.bincount(groups, influences) / unit_counts)[groups]
    deviations = influences * np.sqrt(unit_counts * (unit_counts - 1))[groups]
    values = center + cells.estimates[groups] + deviations
    return replace(observations, values=values, group=groups)
