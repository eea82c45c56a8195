"""Test counts for overdispersion, and estimate the design effect that corrects for it.

The test is Pearson's, minus the part that is linear in the counts (Farrington's form):

    excess = sum((y - m)^2 / v - skew (y - m) / v) - (rows - groups)

where m and v are a row's mean and variance at its group's rate. With the linear part, one event in
a tiny exposure would be significant. Under one rate per group, the excess has mean 0 and a variance
of about 2 (rows - groups), whatever the rows' sizes.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple, cast, override

import numpy as np
from scipy import special

from gridstan.diagnosis import Problem, ProblemCode
from gridstan.distributions.parametric import ParametricMarginal
from gridstan.models.likelihood import ConjugateLikelihood
from gridstan.models.observations import Observations, SufficientStatistics
from gridstan.rng import DEFAULT_SEED
from gridstan.typing import Array

SIGNIFICANCE_LEVEL = 0.005
MIN_VARIANCE_RATIO = 1.1  # A smaller ratio widens an interval by under 5%, however significant.
_BORROWED_DF = 5  # The weight of all groups' variation in one group's, in degrees of freedom.
_MIN_CHI_SQUARE_COUNT = 5  # Cochran's rule for the chi-square approximation.
_BOOTSTRAP_SIZE = 999
_BOOTSTRAP_BATCH_COUNT = 9  # The bootstrap stops after any batch that decides the test.
_BOOTSTRAP_ATOL = 1e-9  # A replicate that equals the data counts as being as extreme.
_MAX_BOOTSTRAP_ROWS = 5000  # With more rows, any relevant excess is past Cantelli's bound.


class CountLikelihood(ConjugateLikelihood):
    """A conjugate likelihood of counts, whose variance follows from their rate."""

    @abstractmethod
    def compute_unit_variance(self, rate: Array) -> Array:
        """Return the variance of the count in one unit of size."""

    @abstractmethod
    def compute_skew_ratio(self, rate: Array) -> Array:
        """Return the count's third cumulant divided by its variance."""

    @abstractmethod
    def compute_information(self, size: Array) -> Array:
        """Return the weight, from 0 to 1, of a row of `size` as evidence of overdispersion."""

    @override
    def compute_posterior(
        self, prior: ParametricMarginal, totals: SufficientStatistics
    ) -> ParametricMarginal:
        increments = self.compute_increments(totals.events, totals.size)
        return self.family(*map(np.add, prior.arguments, increments, strict=True))

    @override
    def check_observations(self, observations: Observations) -> list[Problem]:
        dispersion = measure_dispersion(observations)
        if not _is_significant(observations.drop_empty_rows(), dispersion):
            return []
        hint = "Pass overdispersed=True (in a command, omit --plain)"
        if observations.labels is None:
            consequence = "one rate allows, so the interval is"
            hint += f", or give each row its own rate with pooled_{self.function} (--pool)"
        else:
            consequence = "one rate in each group allows, so the intervals are"
        message = (
            f"Overdispersion: the rows vary {dispersion.variance_ratio:,.1f} times as much as "
            f"{consequence} too narrow. {hint}."
        )
        return [Problem(ProblemCode.OVERDISPERSION, message)]


class Dispersion(NamedTuple):
    """The result of the dispersion test."""

    variance_ratio: float  # The rows' variance divided by the model's.
    degrees_of_freedom: float  # 0 if the rows cannot show overdispersion.
    z_score: float


def _get_likelihood(observations: Observations) -> CountLikelihood:
    return cast(CountLikelihood, observations.likelihood)


def compute_residuals(observations: Observations) -> Array:
    """Return each row's count minus the count expected at its group's observed rate."""
    expected = observations.size * observations.totals.rates[observations.group]
    return np.asarray(observations.values - expected)


def compute_row_variances(observations: Observations) -> Array:
    """Return the variance of each row's count at its group's observed rate."""
    unit_variance = _get_likelihood(observations).compute_unit_variance(observations.totals.rates)
    return np.asarray(observations.size * unit_variance[observations.group])


def _compute_group_excess(observations: Observations) -> tuple[Array, Array]:
    """Return each group's excess and degrees of freedom; both 0 for an uninformative group."""
    likelihood = _get_likelihood(observations)
    rates = observations.totals.rates
    residuals = compute_residuals(observations)
    row_counts = observations.sum_by_group(1)
    skew_ratios = likelihood.compute_skew_ratio(rates)[observations.group]
    pearson = observations.sum_by_group(residuals * (residuals - skew_ratios) / observations.size)
    variance = likelihood.compute_unit_variance(rates)
    is_informative = (variance > 0) & (row_counts > 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Given its total, a binomial group expects N / (N - 1) times as much as a Poisson one.
        expected = (row_counts - 1) / likelihood.compute_information(observations.totals.size)
        excess = pearson / variance - expected
        information = observations.sum_by_group(likelihood.compute_information(observations.size))
        degrees_of_freedom = information * (1 - 1 / row_counts)
    return np.where(is_informative, excess, 0), np.where(is_informative, degrees_of_freedom, 0)


def measure_dispersion(observations: Observations) -> Dispersion:
    """Measure the dispersion of all groups together. Rows that are not counts have none."""
    observations = observations.drop_empty_rows()
    likelihood = observations.likelihood
    if (
        isinstance(likelihood, CountLikelihood)
        and len(observations) > 1
        and likelihood.compute_information(observations.size).any()
    ):
        excess, df = (float(terms.sum()) for terms in _compute_group_excess(observations))
        if df:
            return Dispersion(1 + excess / df, df, excess / np.sqrt(2 * df))
    return Dispersion(1, 0, 0)


def _is_significant_by_bootstrap(observations: Observations, z_score: float) -> bool:
    """Run the parametric bootstrap, with each replicate of a batch as a further set of groups."""
    rng = np.random.default_rng(DEFAULT_SEED)
    batch_size = _BOOTSTRAP_SIZE // _BOOTSTRAP_BATCH_COUNT
    group_count = observations.group_count
    size = np.tile(observations.broadcast_to_rows(observations.size), batch_size)
    group = np.tile(observations.broadcast_to_rows(observations.group), batch_size)
    batch = replace(
        observations,
        size=size,
        group=group + group_count * np.repeat(np.arange(batch_size), len(observations)),
        labels=("",) * (batch_size * group_count),
    )
    extreme_count = 1  # The observed data.
    for _ in range(_BOOTSTRAP_BATCH_COUNT):
        values = observations.likelihood.simulate(rng, [observations.totals.rates[group]], size)
        terms = _compute_group_excess(replace(batch, values=values))
        excess, df = np.reshape(terms, (2, batch_size, group_count)).sum(axis=2)
        extreme_count += int(np.sum(excess > (z_score - _BOOTSTRAP_ATOL) * np.sqrt(2 * df)))
        if extreme_count > SIGNIFICANCE_LEVEL * (_BOOTSTRAP_SIZE + 1):
            return False
    return True


def _is_significant(observations: Observations, dispersion: Dispersion) -> bool:
    """Return whether the rows contradict one rate in each group."""
    ratio, df, z_score = dispersion
    if ratio < MIN_VARIANCE_RATIO or special.chdtrc(df, ratio * df) >= SIGNIFICANCE_LEVEL:
        return False
    if 1 / (1 + z_score**2) < SIGNIFICANCE_LEVEL:  # Cantelli's bound holds for any distribution.
        return True
    is_informative = _compute_group_excess(observations)[1] > 0
    is_small = compute_row_variances(observations) < _MIN_CHI_SQUARE_COUNT
    if not (is_small & is_informative[observations.group]).any():
        return True
    if len(observations) > _MAX_BOOTSTRAP_ROWS:
        return False
    return _is_significant_by_bootstrap(observations, z_score)


def _estimate_rate_variance(observations: Observations, squared_sizes: Array) -> float:
    """Estimate the variance s of the log, or the log odds, of a row's rate, from all groups.

    A row whose count has variance v in the model then has v + s v^2, minus what its group's
    estimated rate absorbs. Each row is weighted by its information about s.
    """
    group_size = observations.totals.size[observations.group]
    size_fraction = observations.size / group_size
    variances = compute_row_variances(observations)
    excess = compute_residuals(observations) ** 2 - variances * (1 - size_fraction)
    unabsorbed = 1 - 2 * size_fraction + squared_sizes[observations.group] / group_size**2
    information = _get_likelihood(observations).compute_information(observations.size)
    sensitivity = observations.broadcast_to_rows(variances**2 * information * unabsorbed)
    rate_variance = 0.0
    for _ in range(4):  # A further iteration moves the estimate far less than its standard error.
        weights = observations.broadcast_to_rows((1 + rate_variance * variances) ** -2)
        if sensitivity @ weights > 0:
            rate_variance = max(float(excess @ weights / (sensitivity @ weights)), 0.0)
    return rate_variance


def compute_design_effects(observations: Observations) -> Array:
    """Return the empirical variance of each group's rate, divided by its variance in the model.

        effect = max(1, sum((y - rate n)^2 / (1 - n / N)) / (N variance(rate)))

    for rows of size n that sum to N. Few rows often underestimate it. So if the variation of all
    rows implies a larger effect, the result is a weighted geometric mean of the two.
    """
    group_size = observations.totals.size
    observations = observations.drop_empty_rows()
    likelihood = _get_likelihood(observations)
    if not len(observations):
        return np.ones(len(group_size))
    complement = 1 - observations.size / group_size[observations.group]
    squares = np.zeros(len(observations))
    np.divide(compute_residuals(observations) ** 2, complement, squares, where=complement > 0)
    group_information = likelihood.compute_information(np.maximum(group_size, 1))
    empirical = observations.sum_by_group(squares) * group_information
    unit_variance = likelihood.compute_unit_variance(observations.totals.rates)
    implied = group_size * unit_variance
    effects = np.divide(empirical, implied, np.ones(len(implied)), where=implied > 0).clip(1)

    squared_sizes = observations.sum_by_group(observations.size**2)
    information = likelihood.compute_information(observations.size)
    sensitivity = observations.sum_by_group(observations.size**2 * information)
    rate_variance = _estimate_rate_variance(observations, squared_sizes)
    with np.errstate(invalid="ignore"):  # A group with no rows gives NaN, which `fmax` ignores.
        borrowed_effects = 1 + rate_variance * sensitivity * unit_variance / group_size
        df = group_size**2 / squared_sizes - 1  # Unequal rows count as N^2 / sum(n^2) equal ones.
    weight = _BORROWED_DF / (df + _BORROWED_DF)
    return np.asarray(effects * np.fmax(borrowed_effects / effects, 1) ** np.nan_to_num(weight))


def describe_design_effects(effects: Array) -> str:
    """Return the note for a model with `overdispersed=True`."""
    if effects.max() == 1:
        return "The rows vary no more than one rate allows, so the totals are left as they are."
    factor = f"{effects.max():,.1f}"
    if f"{effects.min():,.1f}" != factor:
        factor = f"{effects.min():,.1f} to {factor}, depending on the group"
    return (
        "To allow for overdispersion (a rate that varies from row to row), the totals are divided "
        f"by a design effect of {factor}, which widens the intervals."
    )
