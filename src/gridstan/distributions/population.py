"""Compress the posterior of a population to a few weighted populations for all groups.

As `spread` goes to 0, a group's conditional posterior becomes narrower than the gaps between the
values of `mean` in a grid or in draws, so a plain average over them has spurious modes.
`_smooth_sample` fills those gaps, and `_thin_populations` then keeps the fewest populations that
give the same results. Both use the `location`, which is the mean on the unconstrained scale. On
that scale, `spread` is approximately an sd.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules are imported on first use.
from numpy.polynomial import hermite_e

from gridstan.distributions.parametric import ConjugateRateMarginal
from gridstan.distributions.transforms import Support
from gridstan.typing import Array, Floats

_NEGLIGIBLE_WEIGHT = 1e-9  # It changes no summary visibly.
_MIN_POINTS_FOR_SD = 50
_MAX_BIN_WIDTH = 0.07  # Merging spreads within this relative distance changes a CDF by 1e-4.
# In sds of the location: wider than a grid's gaps, and narrower than any feature of the posterior.
_KERNEL_BANDWIDTH_SDS = 0.25
# In sds of the location. Raising a smaller spread to this adds less than 1% to the variance.
_MIN_SPREAD_SDS = 0.1
_MAX_HERMITE_NODES = 50

_PROBE_GROUP_COUNT = 32  # The groups on which the thinned populations are checked.
_THINNING_ATOL = 2e-4  # For the CDF, and for the mean and the sd in units of the sd.
_DENSITY_TOLERANCE_FACTOR = 10  # Scales the tolerance for the density, relative to its maximum.
_MCSE_FRACTION = 0.05  # Of 1 / sqrt(ESS). A closer match to draws would only fit noise.
_MAX_THINNING_ITERATIONS = 400  # Several times the usual number.


class _PopulationSample(NamedTuple):
    """Weighted points that represent the posterior of the population."""

    location: Array
    spread: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class PopulationPosterior:
    """Grid cells or MCMC draws of `mean` and `spread`. Each is a conjugate prior for all groups."""

    create_prior: Callable[[Array, Array], ConjugateRateMarginal]  # Takes a mean and a spread.
    support: Support
    mean: Array
    spread: Array
    weights: Array
    increments: Array  # Shape (2, group): what each group's data add to a prior's parameters.
    ess: float

    @cached_property
    def all_components(self) -> tuple[ConjugateRateMarginal, Array]:
        """The prior of every population, and the weights."""
        return self.create_prior(self.mean, self.spread), self.weights

    @cached_property
    def thinned_components(self) -> tuple[ConjugateRateMarginal, Array]:
        """The priors of the populations that remain after thinning, and their weights."""
        has_mass = self.weights > _NEGLIGIBLE_WEIGHT / len(self.weights)
        location = self.support.unconstrain(self.mean[has_mass])
        sample = _PopulationSample(location, self.spread[has_mass], self.weights[has_mass])
        min_sd = _estimate_min_location_sd(sample)
        location, spread, weights = _smooth_sample(sample, min_sd)
        priors = self.create_prior(self.support.constrain(location).value, spread)
        tolerance = max(_THINNING_ATOL, _MCSE_FRACTION / np.sqrt(np.nan_to_num(self.ess, nan=1)))
        is_narrow = spread <= max(min_sd, spread.min())
        probes = _select_probe_increments(priors.select(weights.argmax()), self.increments)
        summaries = [
            _compute_summaries(priors.add_increments(probe), weights, is_narrow, min_sd) / tolerance
            for probe in probes.T
        ]
        # Narrow populations can match the summaries and still add modes between the nodes.
        priority = np.minimum(spread / min_sd, 1) ** 2
        indices, weights = _thin_populations(np.vstack(summaries), weights, priority)
        return priors.select(indices), weights


def estimate_unconstrained_moments(
    support: Support, mean: Floats, sd: Floats
) -> tuple[Array, Array]:
    """Estimate the center and the scale on the unconstrained scale, by the delta method."""
    center = np.asarray(support.unconstrain(mean))
    scale = sd / np.exp(support.compute_log_jacobian(support.constrain(center)))
    return center, np.minimum(scale, 2)  # A long tail inflates the sd.


def _compute_weighted_moments(x: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean and sd along the last axis."""
    total = weights.sum(axis=-1)
    mean = (weights * x).sum(axis=-1) / total
    return mean, np.sqrt((weights * (x - mean[..., None]) ** 2).sum(axis=-1) / total)


def _estimate_min_location_sd(sample: _PopulationSample) -> float:
    """Estimate the limit of the location's conditional sd as the spread goes to 0."""
    location, spread, weights = sample
    _, sd = _compute_weighted_moments(location, weights)
    while True:
        is_narrow = spread < sd / 2
        if np.count_nonzero(is_narrow) < _MIN_POINTS_FOR_SD:
            break
        previous_sd = sd
        _, sd = _compute_weighted_moments(location[is_narrow], weights[is_narrow])
        if sd > 0.8 * previous_sd:
            break
    # A fixed grid can put all of the mass on one location.
    return float(max(sd, spread.min() * _MIN_SPREAD_SDS))


def _bin_by_spread(sample: _PopulationSample, scale: float) -> list[Array]:
    """Return the indices in each bin. Bins are linear in spread below `scale`, and log above."""
    coordinate = np.arcsinh(sample.spread / scale)
    # With many groups the spread is concentrated, and the bins must still resolve its variance.
    _, sd = _compute_weighted_moments(coordinate, sample.weights)
    bin_width = np.clip(sd / 4, _MAX_BIN_WIDTH / 1000, _MAX_BIN_WIDTH)
    bin_indices = np.floor(coordinate / bin_width)
    order = np.argsort(bin_indices, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(bin_indices[order])) + 1)


def _fit_normal_mixture(x: Array, weights: Array, bandwidth: float) -> tuple[Array, Array, Array]:
    """Return the means, sds and weights of overlapping normals that represent weighted points.

    Gaussian kernels partition each point's weight, and each part is replaced by the normal with
    its moments. Unlike a kernel density estimate, this leaves a normal distribution unchanged.
    """
    spacing = 1.5 * bandwidth  # The kernels then sum to a constant, within 3e-4.
    occupied_cells = np.unique(np.round(x / spacing))
    centers = np.unique(occupied_cells[:, None] + np.arange(-3, 4)) * spacing
    kernel_weights = np.exp(-(((x - centers[:, None]) / bandwidth) ** 2) / 2)
    kernel_weights *= weights / kernel_weights.sum(axis=0)
    return *_compute_weighted_moments(x, kernel_weights), kernel_weights.sum(axis=1)


def _smooth_sample(sample: _PopulationSample, min_sd: float) -> _PopulationSample:
    """Resample on points whose gaps in `location` are smaller than their `spread`."""
    blocks = []
    for indices in _bin_by_spread(sample, min_sd):
        location = sample.location[indices]
        weights = sample.weights[indices]
        rms_spread = np.sqrt(np.average(sample.spread[indices] ** 2, weights=weights))
        rms_spread = max(rms_spread, _MIN_SPREAD_SDS * min_sd)
        _, location_sd = _compute_weighted_moments(location, weights)
        bandwidth = _KERNEL_BANDWIDTH_SDS * max(float(location_sd), min_sd)
        means, sds, component_weights = _fit_normal_mixture(location, weights, bandwidth)
        # The n nodes of a Gauss-Hermite rule are about pi / sqrt(n) sds apart.
        node_count = min(int(2 + (2 * bandwidth / rms_spread) ** 2), _MAX_HERMITE_NODES)
        nodes, node_weights = hermite_e.hermegauss(node_count)
        location = means[:, None] + sds[:, None] * nodes
        weights = component_weights[:, None] * node_weights / node_weights.sum()
        blocks.append([location.ravel(), np.full(location.size, rms_spread), weights.ravel()])
    location, spread, weights = np.hstack(blocks)
    has_mass = weights > _NEGLIGIBLE_WEIGHT
    weights = weights[has_mass]
    return _PopulationSample(location[has_mass], spread[has_mass], weights / weights.sum())


def _select_probe_increments(prior: ConjugateRateMarginal, increments: Array) -> Array:
    """Select the increments of the most dissimilar groups, by farthest-point sampling."""
    distinct = np.unique(increments, axis=1)
    if distinct.shape[1] <= _PROBE_GROUP_COUNT:
        return distinct
    posterior = prior.add_increments(distinct)
    shrinkage = prior.arguments[1] / posterior.arguments[1]
    shift_in_sds = shrinkage * (posterior.mean() - prior.mean()) / posterior.std()
    # The first argument determines the shape of the density near a bound.
    features = np.array([*np.log(posterior.arguments), shrinkage, shift_in_sds])
    features /= np.maximum(np.ptp(features, axis=1, keepdims=True), np.finfo(float).tiny)
    indices = []
    distances = np.full(distinct.shape[1], np.inf)
    for _ in range(_PROBE_GROUP_COUNT):
        index = distances.argmax()
        indices.append(index)
        distances = np.minimum(distances, np.linalg.norm(features.T - features.T[index], axis=1))
    return distinct[:, indices]


def _create_sinh_grid(center: Array, scale: float, radius: float, step: float) -> Array:
    """Return points that are `step * scale` apart at `center`, and sparser out to `radius`."""
    step_count = np.ceil(np.arcsinh(radius / scale) / step)
    return np.asarray(center + scale * np.sinh(step * np.arange(-step_count, step_count + 1)))


def _compute_summaries(
    posteriors: ConjugateRateMarginal, weights: Array, is_narrow: Array, min_sd: float
) -> Array:
    """Return one group's scaled density, CDF and moments, with a column for each population."""
    support = posteriors.support
    means = np.asarray(posteriors.mean())
    mean = means @ weights
    second_moments = posteriors.var() + (means - mean) ** 2
    variance = second_moments @ weights
    sd = np.sqrt(variance)
    center, scale = estimate_unconstrained_moments(support, mean, sd)
    # The narrow populations can create a sharp peak away from the center.
    peak = support.unconstrain(np.average(means[is_narrow], weights=weights[is_narrow]))
    nodes = np.union1d(
        _create_sinh_grid(center, float(scale), 30 * float(scale), 0.12),
        _create_sinh_grid(peak, min_sd, 2 * float(scale), 0.2),
    )
    log_jacobian = support.compute_log_jacobian(support.constrain(center))
    log_density_at_center = posteriors.logpdf(mean) + log_jacobian
    statistics = posteriors.compute_sufficient_statistics(nodes)
    statistics -= posteriors.compute_sufficient_statistics(center)[:, None]
    density = np.exp(log_density_at_center + statistics.T @ posteriors.arguments)
    cdf = np.cumsum(density * np.gradient(nodes)[:, None], axis=0)[::4]
    density /= (density @ weights).max() * _DENSITY_TOLERANCE_FACTOR
    return np.vstack([density, cdf, (means - mean) / sd, second_moments / variance / 2])


def _thin_populations(summaries: Array, weights: Array, priority: Array) -> tuple[Array, Array]:
    """Return column indices and weights that preserve each row's weighted mean to within 1.

    This is empirical quadrature by non-negative matching pursuit (Farhat, Chapman and Avery,
    2015): add the column that reduces the residual most, and refit the weights, until every row
    is within tolerance. If that does not converge, keep all columns.
    """
    errors = summaries - (summaries @ weights)[:, None]  # Of each column, used alone.
    # A heavily weighted row constrains the weights to sum to 1.
    sum_constraint = np.full(len(weights), np.sqrt(len(errors)) / _THINNING_ATOL / 10)
    matrix = np.vstack([errors, sum_constraint])
    residual = target = matrix @ weights
    column_scales = priority / np.linalg.norm(matrix, axis=0)
    indices = np.empty(0, int)
    for _ in range(_MAX_THINNING_ITERATIONS):
        indices = np.append(indices, (residual @ matrix * column_scales).argmax())
        solution, _ = scipy.optimize.nnls(matrix[:, indices], target, maxiter=100 * len(indices))
        indices = indices[solution > 0]
        solution = solution[solution > 0]
        residual = target - matrix[:, indices] @ solution
        if abs(residual).max() <= 1:
            return indices, solution / solution.sum()
    return np.arange(len(weights)), weights
