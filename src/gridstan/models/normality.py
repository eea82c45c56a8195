"""Checks of whether the data of `normal_mean` are close enough to normal for its intervals.

To first order, an estimate with skewness g moves 0.085 g of probability from one tail of its 95%
interval to the other. A mean of n values has their skewness over sqrt(n), and in a difference of
two means the third moments subtract. Unless their sds differ significantly, two groups are assumed
to share the more skewed of their distributions, since a small group seldom shows its tail.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from gridstan.diagnosis import Problem, ProblemCode
from gridstan.formatting import format_list
from gridstan.models.observations import Observations
from gridstan.typing import Array

_MAX_ESTIMATE_SKEWNESS = 0.2  # Cochran's rule: a tail of 2.5% is then at most about 4%.
_MAX_EXCESS_KURTOSIS = 0.5  # Sigma's 95% interval then covers in 92%.
_MIN_CHECKABLE_ROW_COUNT = 30
_SKEWNESS_VARIANCE = 6  # Of a normal sample's statistic, times its row count.
_KURTOSIS_VARIANCE = 24
_MIN_Z_SCORE = 3
_MIN_KURTOSIS_Z_SCORE = 4  # The sample kurtosis of normal data has a long right tail.


class SampleMoments(NamedTuple):
    """The sample moments of each group."""

    row_count: Array
    mean: Array
    sd: Array
    skewness: Array
    excess_kurtosis: Array


def compute_sample_moments(observations: Observations) -> SampleMoments:
    """Return the moments of each group. Those that a group's rows do not define are NaN."""
    total, row_count = observations.totals
    with np.errstate(all="ignore"):
        mean = total / row_count
        # A second pass restores the digits that a sum of large values loses.
        residuals = observations.values - mean[observations.group]
        mean += observations.sum_by_group(residuals) / row_count
        residuals = observations.values - mean[observations.group]
        squares = observations.sum_by_group(residuals**2)
        sd = np.sqrt(squares / (row_count - 1))
        scale = np.sqrt(squares.max(initial=0))  # Unscaled fourth powers could overflow.
        residuals /= scale
        variance = squares / scale**2 / row_count
        powers = residuals**2 * residuals
        skewness = observations.sum_by_group(powers) / row_count / variance**1.5
        powers *= residuals
        kurtosis = observations.sum_by_group(powers) / row_count / variance**2
    return SampleMoments(row_count, mean, sd, skewness, kurtosis - 3)


@dataclass(frozen=True, eq=False)
class NormalityChecks:
    """The problems and notes that follow from the moments of each group's independent units."""

    moments: SampleMoments
    labels: tuple[str, ...] | None
    unit_name: str  # In the plural: "rows" or "clusters".

    def _zero_insignificant(
        self, statistic: Array, variance: Array, min_z_score: float = _MIN_Z_SCORE
    ) -> Array:
        """Return `statistic`, or 0 where it is within its sampling error of 0."""
        z_score = min_z_score + np.log(len(self.moments.row_count))  # Any group may exceed it.
        return np.asarray(np.where(abs(statistic) > z_score * np.sqrt(variance), statistic, 0))

    def _estimate_shape(
        self, statistic: Array, null_variance: float, min_z_score: float = _MIN_Z_SCORE
    ) -> tuple[Array, Array]:
        """Return each group's `statistic` and the average of all, or 0 where insignificant.

        For n normal values, the variance of `statistic` is `null_variance` / n.
        """
        row_count = self.moments.row_count
        average = np.asarray(np.average(statistic, weights=row_count))
        return (
            self._zero_insignificant(statistic, null_variance / row_count, min_z_score),
            self._zero_insignificant(average, null_variance / row_count.sum(), min_z_score),
        )

    @cached_property
    def _reference_index(self) -> int:
        """The largest group. Comparing the others with it stands in for comparing every pair."""
        return int(self.moments.row_count.argmax())

    @cached_property
    def skewness(self) -> Array:
        """The larger absolute skewness of each group and the reference, or 0 if insignificant."""
        by_group, pooled = self._estimate_shape(self.moments.skewness, _SKEWNESS_VARIANCE)
        skewness = np.maximum(abs(by_group), abs(pooled))
        return np.asarray(np.maximum(skewness, skewness[self._reference_index]))

    @cached_property
    def _has_distinct_sd(self) -> Array:
        """Whether each group's sd differs significantly from the reference's."""
        row_count, _, sd, _, excess_kurtosis = self.moments
        reference = self._reference_index
        shared_kurtosis = np.maximum(excess_kurtosis, excess_kurtosis[reference]).clip(min=0)
        variances = (shared_kurtosis + 2) / 4 * (1 / row_count + 1 / row_count[reference])
        return np.asarray(self._zero_insignificant(np.log(sd / sd[reference]), variances) != 0)

    @property
    def _mean_skewness(self) -> Array:
        return np.asarray(self.skewness / np.sqrt(self.moments.row_count))

    @property
    def _difference_skewness(self) -> Array:
        """The absolute skewness of each group's mean minus the reference's."""
        row_count, _, sd, sample_skewness, _ = self.moments
        reference = self._reference_index
        is_distinct = self._has_distinct_sd
        own_skewness, _ = self._estimate_shape(sample_skewness, _SKEWNESS_VARIANCE)
        skewness = np.where(is_distinct, own_skewness, self.skewness)
        reference_skewness = np.where(is_distinct, own_skewness[reference], self.skewness)
        sd_ratios = np.where(is_distinct, sd / sd[reference], 1)
        reference_shares = 1 / (1 + sd_ratios**2 * row_count[reference] / row_count)  # Of variance.
        terms = (1 - reference_shares) ** 1.5 * skewness / np.sqrt(row_count)
        reference_terms = reference_shares**1.5 * reference_skewness / np.sqrt(row_count[reference])
        return np.asarray(abs(terms - reference_terms))

    def _format_subject(self, is_selected: Array, preposition: str) -> str:
        if self.labels is None:
            return ""
        return f" {preposition} {format_list(compress(self.labels, is_selected), 4)}"

    def _format_required_count(self, is_selected: Array) -> str:
        count = np.ceil((self.skewness[is_selected].max() / _MAX_ESTIMATE_SKEWNESS) ** 2)
        return f"at least {count:,.0f} {self.unit_name}"

    @cached_property
    def failures(self) -> list[Problem]:
        """A problem if a difference of means, or else the only mean, is too skewed."""
        row_count = self.moments.row_count
        is_comparison = len(row_count) > 1
        estimate_skewness = self._difference_skewness if is_comparison else self._mean_skewness
        is_skewed = estimate_skewness > _MAX_ESTIMATE_SKEWNESS
        if not is_skewed.any():
            return []
        worst = estimate_skewness.argmax()
        estimate = "the mean"
        sizes = f"{row_count[worst]:,.0f}"
        fix = f"Collect {self._format_required_count(is_skewed)}"
        if is_comparison and self.labels:
            reference = self._reference_index
            estimate = f"the comparison of {self.labels[worst]} with {self.labels[reference]}"
            sizes += f" and {row_count[reference]:,.0f}"
            fix += " in each group"
            if not self._has_distinct_sd.any():
                fix += ", or use groups of equal size, between which skewness cancels"
        message = (
            f"The data are too skewed for {estimate}, so its interval may mislead: the absolute "
            f"skewness is {self.skewness[worst]:.3g}, with {sizes} {self.unit_name}. {fix}."
        )
        return [Problem(ProblemCode.SKEWNESS, message)]

    @property
    def mu_notes(self) -> list[str]:
        """Notes on the groups whose own interval for mu is doubtful, though it does not fail."""
        notes = []
        is_skewed = self._mean_skewness > _MAX_ESTIMATE_SKEWNESS
        if is_skewed.any() and not self.failures:
            notes.append(
                f"The data have an absolute skewness of up to {self.skewness.max():.3g}. "
                "Differences between groups are sound, but the interval for mu"
                f"{self._format_subject(is_skewed, 'of')} alone may mislead: that needs "
                f"{self._format_required_count(is_skewed)} in a group."
            )
        is_small = self.moments.row_count < _MIN_CHECKABLE_ROW_COUNT
        if is_small.any():
            notes.append(
                f"With under {_MIN_CHECKABLE_ROW_COUNT} {self.unit_name}"
                f"{self._format_subject(is_small, 'in')}, the result assumes roughly normal data: "
                "so few cannot confirm it."
            )
        return notes

    @property
    def sigma_notes(self) -> list[str]:
        """A note if heavy tails make the interval for sigma too narrow."""
        by_group, pooled = self._estimate_shape(
            self.moments.excess_kurtosis, _KURTOSIS_VARIANCE, _MIN_KURTOSIS_Z_SCORE
        )
        kurtosis = np.maximum(by_group, pooled)
        is_heavy = kurtosis > _MAX_EXCESS_KURTOSIS
        if not is_heavy.any():
            return []
        factor = np.sqrt(1 + kurtosis.max() / 2)  # A variance's variance is (kurtosis + 2) / n.
        bound = "up to " if is_heavy.sum() > 1 else ""
        return [
            f"Do not rely on the interval for sigma{self._format_subject(is_heavy, 'of')}: an "
            f"excess kurtosis of {bound}{kurtosis.max():,.1f} makes it too narrow, by a factor of "
            f"{bound}{factor:.1f} in this sample. This does not affect mu."
        ]
