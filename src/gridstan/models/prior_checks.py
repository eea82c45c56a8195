"""Check that a built-in model's prior does not drive a result that will be read as the data's."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy import special

from gridstan.diagnosis import Problem, ProblemCode
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.parametric import ParametricMarginal
from gridstan.formatting import format_list
from gridstan.models.groups import MAX_ARMS
from gridstan.models.likelihood import ConjugateLikelihood
from gridstan.models.observations import Observations, SufficientStatistics
from gridstan.models.prior_records import is_unserialized
from gridstan.typing import Array

_CONFLICT_TAIL_PROBABILITY = 0.0005  # Divided among the groups. The test is conservative.
_MAX_PRIOR_BIAS_RATIO = 2  # Between the estimates of groups that differ only in size.
_RANKING_TAIL_PROBABILITY = 0.025  # One-sided, as for a winner.
_MAX_RETAINED_LIFT = 0.75  # A prior that retains less of the log of a lift gets a note,
_MIN_LIFT_SHIFT = 0.5  # if it also moves that by this many standard errors.
_MAX_PRIOR_WIDTH_RATIO = 5  # To the likelihood. A wider prior falls between the quadrature's nodes.


def _compute_tail_probabilities(
    likelihood: ConjugateLikelihood, events: Array, size: Array, parameter: Array
) -> tuple[Array, Array]:
    """Return the probabilities of at most `events` and of at least `events`, at `parameter`."""
    lower_tail = likelihood.get_cdf_distribution(events, size).sf(parameter)
    lower_tail = np.where(events < likelihood.get_max_value(size), lower_tail, 1)
    upper_tail = likelihood.get_cdf_distribution(events - likelihood.is_count, size).cdf(parameter)
    upper_tail = np.where(likelihood.is_count & (events == 0), 1, upper_tail)
    return lower_tail, upper_tail


def _check_conflict(
    observations: Observations, prior: Marginal, totals: SufficientStatistics, estimates: Array
) -> list[Problem]:
    """Fail if a group's total is improbable even at its posterior mean, which it helped to set."""
    likelihood = cast(ConjugateLikelihood, observations.likelihood)
    indices = np.flatnonzero(totals.size > 0)
    if not len(indices):
        return []
    events = totals.events[indices]
    size = totals.size[indices]
    estimates = estimates[indices]
    tails = np.minimum(*_compute_tail_probabilities(likelihood, events, size, estimates))
    worst = int(tails.argmin())
    if not tails[worst] < _CONFLICT_TAIL_PROBABILITY / len(indices):
        return []
    subject = f" for {observations.labels[indices[worst]]}" if observations.labels else ""
    lower, upper = prior.get_element(int(indices[worst])).interval()
    message = (
        f"Prior-data conflict{subject}: the prior puts {likelihood.variable} between "
        f"{lower:,.4g} and {upper:,.4g}, and the data say {events[worst] / size[worst]:,.4g}, so "
        f"the estimate of {estimates[worst]:,.4g} fits neither. Check the units of both, or give a "
        "wider prior."
    )
    return [Problem(ProblemCode.PRIOR_DATA_CONFLICT, message)]


def _estimate_posterior_means(
    likelihood: ConjugateLikelihood, prior: Marginal, totals: SufficientStatistics
) -> Array:
    """Return each group's posterior mean: exact for a conjugate prior, otherwise by quadrature."""
    if isinstance(prior, ParametricMarginal):
        return np.asarray(likelihood.compute_posterior(prior, totals).mean())
    nodes, weights = prior.compute_quadrature_rule()
    point = likelihood.family.support.wrap_value(nodes)
    means = []
    with np.errstate(all="ignore"):
        for events, size in zip(*totals, strict=True):
            group_totals = SufficientStatistics(events, size)
            log_likelihood = likelihood.compute_log_likelihood(group_totals, point, None)
            means.append(special.softmax(log_likelihood + np.log(weights)) @ nodes)
    return np.array(means)


def _compute_rate_ratio(first: Array, second: Array, upper_bound: float) -> Array:
    """Return the ratio, at least 1, between two rates or between their complements."""
    with np.errstate(all="ignore"):
        log_ratio = abs(np.log(first / second))
        complement_log_ratio = abs(np.log((upper_bound - first) / (upper_bound - second)))
    return np.asarray(np.exp(np.fmax(log_ratio, complement_log_ratio)))


def _check_ranking(
    observations: Observations, prior: Marginal, totals: SufficientStatistics, estimates: Array
) -> list[Problem]:
    """Fail if the prior would separate a group at the overall rate, and its data alone do not."""
    observed = observations.totals
    if observations.labels is None or prior.shape or len(set(observed.size.tolist()) - {0}) < 2:
        return []
    likelihood = cast(ConjugateLikelihood, observations.likelihood)
    indices = np.flatnonzero(totals.size > 0)
    size = totals.size[indices]
    overall_rate = observed.events.sum() / observed.size.sum()
    null_totals = SufficientStatistics(overall_rate * size, size)
    null_estimates = _estimate_posterior_means(likelihood, prior, null_totals)
    reference = null_estimates[size.argmax()]
    upper_bound = likelihood.family.support.upper
    bias_ratios = _compute_rate_ratio(null_estimates, reference, upper_bound)
    if bias_ratios.max() <= _MAX_PRIOR_BIAS_RATIO:
        return []
    estimates = estimates[indices]
    lower_tail, upper_tail = _compute_tail_probabilities(
        likelihood, totals.events[indices], size, overall_rate
    )
    # The exact test is one-sided, in the direction in which the group is ranked.
    p_values = np.where(estimates > estimates[size.argmax()], upper_tail, lower_tail)
    bias_ratios[p_values < _RANKING_TAIL_PROBABILITY] = 1
    biased_count = np.count_nonzero(bias_ratios > _MAX_PRIOR_BIAS_RATIO)
    if not biased_count:
        return []
    biased = np.argsort(-bias_ratios, kind="stable")[:biased_count]
    labels = [observations.labels[index] for index in indices[biased]]
    message = (
        f"The prior, and not the data, ranks the groups: there are too few data for "
        f"{format_list(labels, 4)}. If all had the overall rate, {overall_rate:.3g}, the estimate "
        f"would still be {null_estimates[biased[0]]:.3g} for {labels[0]} and {reference:.3g} for "
        f"the largest group. Use the hierarchical model pooled_{likelihood.function} (--pool), "
        "with the same groups and any strata or clusters."
    )
    return [Problem(ProblemCode.PRIOR_DRIVEN_RANKING, message)]


def check_prior(
    observations: Observations, prior: Marginal, totals: SufficientStatistics, estimates: Array
) -> list[Problem]:
    """Check `prior`, given the `totals` that the likelihood takes and the posterior means."""
    conflict = _check_conflict(observations, prior, totals, estimates)
    return conflict + _check_ranking(observations, prior, totals, estimates)


def _is_lift_shrunken(estimates: Array, reference: Array) -> bool:
    """Return whether the second of `estimates` has much less of a lift than in `reference`."""
    return bool(estimates[1] < estimates[0] * (reference[1] / reference[0]) ** _MAX_RETAINED_LIFT)


def describe_lift_shrinkage(
    observations: Observations,
    prior: Marginal,
    totals: SufficientStatistics,
    closed_form: ParametricMarginal | None,
) -> list[str]:
    """Return a note if `prior` shrinks the largest observed lift, and a flat prior would not."""
    labels = observations.labels
    if labels is None or len(labels) > MAX_ARMS or prior.shape or is_unserialized(prior):
        return []
    # An arm without events has no finite lift.
    rates = {
        index: events / size
        for index, (events, size) in enumerate(zip(*totals, strict=True))
        if events
    }
    if len(rates) < 2:
        return []
    lowest = min(rates, key=rates.__getitem__)
    highest = max(rates, key=rates.__getitem__)
    pair = np.array([lowest, highest])
    pair_totals = SufficientStatistics(totals.events[pair], totals.size[pair])
    likelihood = cast(ConjugateLikelihood, observations.likelihood)
    if closed_form:
        means = np.asarray(closed_form.mean())[pair]
    else:
        means = _estimate_posterior_means(likelihood, prior, pair_totals)
    if not _is_lift_shrunken(means, pair_totals.events / pair_totals.size):
        return []
    flat_posterior, _ = likelihood.get_kernel(*pair_totals)
    flat_means = np.asarray(flat_posterior.mean())
    if not _is_lift_shrunken(means, flat_means):
        return []
    ratio = means[1] / means[0]
    standard_error = math.hypot(*(flat_posterior.std() / flat_means))
    if ratio > flat_means[1] / flat_means[0] * math.exp(-_MIN_LIFT_SHIFT * standard_error):
        return []
    if not closed_form:
        flat_width = np.ptp(flat_posterior.interval(), axis=0).max()
        if np.ptp(prior.interval()) > _MAX_PRIOR_WIDTH_RATIO * flat_width:
            return []
    note = (
        f"The prior shrinks each group on its own, so the lift of {labels[highest]} over "
        f"{labels[lowest]} is {ratio - 1:.1%}, where the data alone give "
        f"{rates[highest] / rates[lowest] - 1:.1%}. If the prior describes only the rate that the "
        "groups share, omit it, or give the lift its own prior in a custom_model."
    )
    return [note]


def get_inherited_message(failures: Sequence[Problem]) -> str | None:
    """Return the message that a model inherits from the `failures` of the fit that is its prior.

    An interval that was too narrow stays too narrow after an update.
    """
    if not failures:
        return None
    code, message = failures[0]
    if code == ProblemCode.INHERITED:
        return message
    return (
        "The prior comes from an earlier fit that failed, so fit the old and the new rows "
        f"together, with the fix for its problem. {message}"
    )
