"""Compare independent parameters by quadrature over their marginal CDFs, without draws."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from gridstan.analysis import joint
from gridstan.distributions.marginal import Marginal
from gridstan.typing import Array

# A score is a normal quantile of the distribution of the maximum, and a step is a cell's width in
# compressed scores.
_MAX_SCORE = 7.0  # The probability beyond it is 1e-12.
_COMPRESSION_SCALE = 2.0  # Beyond this score there is less mass to misallocate, so cells widen.
_MIN_STEP = 0.01  # The error is about step**2 / 100.
_MAX_STEP = 0.3
_MAX_CDF_EVALUATIONS = 1_600_000  # About 0.5 s. Above 2,000 candidates, the step increases.
_MAX_BISECTIONS = 64  # A cell that then still has too much mass contains a point mass.
_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(2)
_RANK_EDGE_COUNT = 1500  # The points at which each CDF is evaluated, for expected ranks.


def _integrate_cells(left_cdfs: Array, right_cdfs: Array) -> Array:
    """Integrate f_i prod(F_j, j != i) over cells, given the CDFs with shape (cell, element).

    Each CDF is linear within a cell. This spreads a point mass uniformly, and so splits ties.
    """
    masses = right_cdfs - left_cdfs
    total = np.zeros(masses.shape[1])
    for node, weight in zip((_GAUSS_NODES + 1) / 2, _GAUSS_WEIGHTS / 2, strict=True):
        cdfs = np.maximum(left_cdfs + node * masses, np.finfo(float).tiny)
        total += weight * (masses / cdfs).T @ cdfs.prod(axis=1)
    return total


def _compute_compressed_score(cdfs: Array) -> Array:
    score = special.ndtri(cdfs.prod(axis=1)).clip(-_MAX_SCORE, _MAX_SCORE)
    return np.asarray(_COMPRESSION_SCALE * np.arcsinh(score / _COMPRESSION_SCALE))


def _integrate_adaptively(
    compute_cdfs: Callable[[Array], Array], lower: float, upper: float, step: float
) -> Array:
    """Bisect [`lower`, `upper`] until no cell is wider than `step`, and sum the cells."""
    left = np.array([lower])
    right = np.array([upper])
    left_cdfs = compute_cdfs(left)
    right_cdfs = compute_cdfs(right)
    probabilities = np.zeros(left_cdfs.shape[1])
    bisection_count = 0
    while True:
        widths = _compute_compressed_score(right_cdfs) - _compute_compressed_score(left_cdfs)
        needs_split = widths > step
        probabilities += _integrate_cells(left_cdfs[~needs_split], right_cdfs[~needs_split])
        if not needs_split.any():
            return probabilities
        left = left[needs_split]
        right = right[needs_split]
        left_cdfs = left_cdfs[needs_split]
        right_cdfs = right_cdfs[needs_split]

        bisection_count += 1
        middle = (left + right) / 2
        middle_cdfs = (left_cdfs + right_cdfs) / 2  # For a cell that is a single point.
        has_interior = (left < middle) & (middle < right) & (bisection_count <= _MAX_BISECTIONS)
        middle_cdfs[has_interior] = compute_cdfs(middle[has_interior])
        left = np.append(left, middle)
        right = np.append(middle, right)
        left_cdfs = np.vstack([left_cdfs, middle_cdfs])
        right_cdfs = np.vstack([middle_cdfs, right_cdfs])


def integrate_prob_best(
    marginals: Marginal, names: Sequence[str], lower_is_better: bool = False
) -> Array:
    """Return the probability that each element of the array `marginals` is the best."""
    tail = special.ndtr(-_MAX_SCORE)
    lowers = np.asarray(marginals.unconstrained_ppf(tail))
    uppers = np.asarray(marginals.unconstrained_ppf(1 - tail))
    joint.raise_on_nan(names, ~np.isfinite(lowers + uppers))
    if lower_is_better:
        lowers, uppers = -uppers, -lowers
    lower = np.nextafter(lowers.max(), -np.inf)
    candidate_indices = np.flatnonzero(uppers > lower)
    candidates = marginals.select((candidate_indices,))

    def compute_cdfs(x: Array) -> Array:
        if lower_is_better:  # P(-X <= x) = 1 - P(X < -x)
            return np.asarray(1 - candidates.unconstrained_cdf(np.nextafter(-x, -np.inf)[:, None]))
        return np.asarray(candidates.unconstrained_cdf(x[:, None]))

    score_range = 2 * _COMPRESSION_SCALE * np.arcsinh(_MAX_SCORE / _COMPRESSION_SCALE)
    step = np.clip(
        score_range * len(candidate_indices) / _MAX_CDF_EVALUATIONS, _MIN_STEP, _MAX_STEP
    )
    probabilities = np.zeros(len(names))
    probabilities[candidate_indices] = _integrate_adaptively(
        compute_cdfs, lower, uppers.max(), step
    )
    return np.asarray(probabilities / probabilities.sum())


def integrate_expected_ranks(marginals: Marginal) -> Array:
    """Return each element's expected rank from the lowest, 1 + sum(P(X[j] < X[i]), j != i)."""
    levels = special.ndtr(np.linspace(-5, 5, max(_RANK_EDGE_COUNT // marginals.shape[0], 41)))
    edges = np.sort(marginals.unconstrained_ppf(levels[:, None]), axis=None)
    edges = edges[:: max(len(edges) // _RANK_EDGE_COUNT, 1)]
    cdfs = marginals.unconstrained_cdf(edges[:, None])
    cdfs = np.pad(cdfs, ((1, 1), (0, 0)), constant_values=(0, 1))
    total = cdfs.sum(axis=1)  # The term j = i contributes the other 0.5.
    return np.asarray(0.5 + (total[:-1] + total[1:]) / 2 @ np.diff(cdfs, axis=0))
