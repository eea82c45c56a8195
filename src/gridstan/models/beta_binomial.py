"""A proportion, with a beta prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.columns import (
    LabelColumn,
    match_length,
    reject_misaligned_indexes,
    validate_count_array,
)
from gridstan.distributions.parametric import Beta, ParametricMarginal
from gridstan.distributions.transforms import ConstrainedValue
from gridstan.errors import ElementError
from gridstan.formatting import format_count
from gridstan.models.conjugate import ConjugateModel
from gridstan.models.design import apply_design
from gridstan.models.likelihood import multiply_log
from gridstan.models.observations import Observations, SufficientStatistics, create_observations
from gridstan.models.overdispersion import CountLikelihood
from gridstan.models.priors import PriorLike, parse_prior
from gridstan.models.updating import create_conjugate_model
from gridstan.typing import Array, Floats

_MAX_LOG1P_STEP = 0.5  # Below this change in a log, log1p and expm1 beat a difference.


def _compute_log_kernel(
    power: Array, complement_power: Array, point: ConstrainedValue, anchor: ConstrainedValue | None
) -> Array:
    """Return log(theta^power (1 - theta)^complement_power), minus its value at `anchor`."""
    log_theta = point.log_from_lower
    log_complement = point.log_from_upper
    if anchor is not None:
        log_theta = log_theta - anchor.log_from_lower
        log_complement = log_complement - anchor.log_from_upper
        if anchor.value > 0.5:  # By symmetry, make theta the smaller of the two.
            power, complement_power = complement_power, power
            log_theta, log_complement = log_complement, log_theta
        # Near the anchor, the larger of the two is more precise when derived from the smaller.
        odds = np.exp(-abs(anchor.log_from_lower - anchor.log_from_upper))
        derived = np.log1p(-odds * np.expm1(log_theta))
        log_complement = np.where(abs(log_theta) < _MAX_LOG1P_STEP, derived, log_complement)
    log_kernel = multiply_log(power, log_theta) + multiply_log(complement_power, log_complement)
    return np.asarray(log_kernel)


@dataclass(frozen=True)
class BetaBinomial(CountLikelihood):
    """The binomial likelihood of `y` successes in `size` trials."""

    function = "beta_binomial"
    title = "beta-binomial"
    variable = "theta"
    family = Beta
    prior_template = "Beta({}, {})"
    values_name = "successes"
    size_name = "trials"
    outcome_name = "successes"

    @override
    def get_max_value(self, size: ArrayLike) -> Array:
        return np.asarray(size)

    @override
    def get_cdf_distribution(self, y: Array, size: Array) -> Beta:
        return Beta(y + 1, size - y)

    @override
    def get_kernel(self, y: Array, size: Array) -> tuple[Beta, Floats]:
        return Beta(y + 1, size - y + 1), 1 / (size + 1)

    @override
    def compute_moments(self, mean: Floats, variance: Floats, size: Array) -> tuple[Floats, Floats]:
        return size * mean, size * mean * (1 - mean) + size * (size - 1) * variance

    @override
    def draw(self, rng: np.random.Generator, parameter: Array, size: Array) -> Array:
        return np.asarray(rng.binomial(size.astype(np.int64), parameter))

    @override
    def compute_increments(self, y: Array, size: Array) -> Array:
        return np.array([y, size - y])

    @override
    def compute_pmf_ratio(self, y: Array, size: Array, first: Array, second: Array) -> Array:
        return np.asarray((size - y) / (y + 1) * (first + y) / (second + (size - y - 1)))

    @override
    def compute_unit_variance(self, rate: Array) -> Array:
        return np.asarray(rate * (1 - rate))

    @override
    def compute_skew_ratio(self, rate: Array) -> Array:
        return 1 - 2 * rate

    @override
    def compute_information(self, size: Array) -> Array:
        return 1 - 1 / np.maximum(size, 1)

    @override
    def describe_totals(self, total: float, size: float) -> str:
        return f"{format_count(total, 'success', 'successes')} in {format_count(size, 'trial')}"

    @override
    def compute_log_prior(
        self, prior: ParametricMarginal, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        alpha, beta = prior.arguments
        return _compute_log_kernel(alpha - 1, beta - 1, point, anchor)

    @override
    def compute_log_likelihood(
        self, totals: SufficientStatistics, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        return _compute_log_kernel(totals.events, totals.size - totals.events, point, anchor)

    @override
    def compute_log_constant(
        self, observations: Observations, totals: SufficientStatistics
    ) -> float:
        successes, trials = totals
        return float(-special.betaln(successes + 1, trials - successes + 1) - np.log1p(trials))

    @override
    def create_stan_data(
        self, prior_arguments: Sequence[Array], totals: SufficientStatistics
    ) -> dict[str, object]:
        alpha, beta = prior_arguments
        return {
            "groups": len(alpha),
            "alpha": alpha,
            "beta": beta,
            "successes": totals.events,
            "failures": totals.size - totals.events,
        }


LIKELIHOOD_CLASS = BetaBinomial


def create_binomial_observations(
    successes: ArrayLike, trials: ArrayLike, groups: LabelColumn | None
) -> Observations:
    """Validate the rows of a binomial model."""
    reject_misaligned_indexes(successes=successes, trials=trials, groups=groups)
    values = validate_count_array("successes", successes)
    size = validate_count_array("trials", trials)
    size = match_length("trials", trials, size, "successes", len(values))
    exceeds_trials = values > size
    if exceeds_trials.any():
        index = int(exceeds_trials.argmax())
        limit = np.broadcast_to(size, len(values))[index]
        detail = f"must not exceed trials ({limit:.0f}), got {values[index]:.0f}."
        raise ElementError("successes", index, detail, related_parameter="trials")
    return create_observations(BetaBinomial(), values, size, groups, (successes, trials))


def beta_binomial(
    successes: ArrayLike,
    trials: ArrayLike = 1,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    prior: PriorLike | None = None,
    groups: LabelColumn | None = None,
    strata: LabelColumn | None = None,
    clusters: LabelColumn | None = None,
    overdispersed: bool = False,
) -> ConjugateModel:
    """Define the model of a proportion, or of one for each group.

    The model is::

        theta ~ Beta(alpha, beta)
        successes[i] ~ Binomial(trials[i], theta)
        theta | data ~ Beta(alpha + sum(successes), beta + sum(trials - successes))

    Parameters
    ----------
    successes : array_like
        One count, or one for each row. With one trial in each row, the values may also be True
        and False, or "yes" and "no". An empty list gives the prior.
    trials : array_like, default 1
        The number of trials: one for all rows, or one for each.
    alpha, beta : float, optional
        The parameters of the beta prior. Each is 1 by default.
    prior : distribution, fit or mapping, optional
        Replaces `alpha` and `beta`: a `beta_prior`, an earlier exact fit, a SciPy distribution,
        or a mapping of values to weights. If it is not a beta, the grid is the only method.
    groups : array_like, optional
        A label for each row. Each label gets an independent `theta[label]`.
    strata : array_like, optional
        A label for each row, crossed with `groups`, such as a day or a segment. Groups are
        compared within strata, and each estimate is standardized to the same mix of them. Strata
        that lack a group are dropped, and counted in a note.
    clusters : array_like, optional
        A label for each row, for the unit that was sampled or assigned, such as a user. Each lies
        within one group, which needs at least four. The intervals allow for their correlation.
    overdispersed : bool, default False
        Whether to allow for a proportion that varies from row to row, by dividing each group's
        totals by its design effect.

    Returns
    -------
    Model
        The model, to pass to `fit_exact`, `fit_grid` or `fit_mcmc`.

    Raises
    ------
    InputError
        If a count is missing, negative or fractional, or exceeds its trials, or the prior is
        invalid.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.fit_exact(gs.beta_binomial(9, 10, alpha=2, beta=2))["theta"]
    Beta(11, 3)
    """
    reject_misaligned_indexes(successes=successes, groups=groups, strata=strata, clusters=clusters)
    observations = create_binomial_observations(successes, trials, groups)
    observations, design = apply_design(observations, strata, clusters)
    if prior is None:
        alpha, beta = (1 if shape is None else shape for shape in (alpha, beta))
    parsed_prior = parse_prior(Beta, prior, alpha=alpha, beta=beta)
    return create_conjugate_model(observations, parsed_prior, overdispersed, design)
