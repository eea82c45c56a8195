"""The sample size at which a report names the true winner of two equal arms."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from gridstan.analysis.decision import MIN_CLEAR_PROBABILITY
from gridstan.typing import Array
from gridstan.validation import MAX_COUNT, create_parameter_error, validate_float

_MIN_POWER = 0.5
_MAX_POWER = 0.999
_MIN_MEAN_SIZE = 4  # `normal_mean` rejects fewer rows.
_MAX_EFFECT_SIZE = 10  # In sds. The minimum size then exceeds `_MAX_POWER`.
# Above these limits the normal approximation is used, and its error in the power is under 0.015.
_MAX_EXACT_EVENT_COUNT = 500  # Expected in both arms together, of the rarer outcome.
_MAX_EXACT_MEAN_SIZE = 10_000
_SIZE_RTOL = 1e-4  # Of the bisection.
_CRITICAL_Z_SCORE = float(special.ndtri(MIN_CLEAR_PROBABILITY))


def _compute_log_binomial_coefficients(size: float, max_count: int) -> Array:
    """Return log C(`size`, k) for k from 0 to `max_count`. `gammaln` is inexact at large sizes."""
    counts = np.arange(max_count)
    log_ratios = np.log((size - counts) / (counts + 1))
    return np.asarray(np.r_[0, log_ratios.cumsum()])


def _compute_binomial_pmf(size: float, rate: float) -> Array:
    """Return the probabilities of the counts from 0, without a negligible upper tail."""
    mean = size * rate
    max_count = int(min(size, mean + 5 * math.sqrt(mean) + 5))
    counts = np.arange(max_count + 1)
    log_powers = special.xlogy(counts, rate) + special.xlog1py(size - counts, -rate)
    return np.asarray(np.exp(_compute_log_binomial_coefficients(size, max_count) + log_powers))


def _tabulate_prob_higher(size: float, max_first_count: int, max_second_count: int) -> Array:
    """Return P(second rate > first rate) under uniform priors, indexed by the two success counts.

    The second posterior is that of an order statistic of `size` + 1 uniform variables, so the
    probability is the CDF of a beta-binomial variable: the number of them below the first rate.
    """
    first = _compute_log_binomial_coefficients(size, max_first_count)
    second = _compute_log_binomial_coefficients(size + 1, max_second_count)
    total = _compute_log_binomial_coefficients(2 * size + 1, max_first_count + max_second_count)
    total_by_counts = np.lib.stride_tricks.sliding_window_view(total, len(second))
    pmf = np.exp(first[:, None] + second - total_by_counts) / 2
    return np.asarray(pmf.cumsum(axis=1))


def _compute_proportion_power(low_rate: float, high_rate: float, size: float) -> float:
    """Sum the probabilities of the outcomes in which the arm with `high_rate` clearly wins."""
    low_pmf = _compute_binomial_pmf(size, low_rate)
    high_pmf = _compute_binomial_pmf(size, high_rate)
    prob_higher = _tabulate_prob_higher(size, len(low_pmf) - 1, len(high_pmf) - 1)
    return float(low_pmf @ (prob_higher >= MIN_CLEAR_PROBABILITY) @ high_pmf)


def _compute_mean_power(effect_size: float, size: float) -> float:
    """Return the probability that the two-sample t statistic exceeds the decision's critical value.

    That value is a Behrens-Fisher quantile, which for any ratio of the sample sds is within 2% of
    the quantile of one arm's Student t posterior.
    """
    critical_value = special.stdtrit(size - 1, MIN_CLEAR_PROBABILITY)
    noncentrality = effect_size * math.sqrt(size / 2)
    return float(1 - special.nctdtr(2 * size - 2, noncentrality, critical_value))


def _approximate_size(difference: float, null_sd: float, true_sd: float, power: float) -> float:
    """Return the size by the normal approximation, which is infinite on overflow.

    The sds are of the difference between one row of each arm, without and with the lift.
    """
    margin = _CRITICAL_Z_SCORE * null_sd + special.ndtri(power) * true_sd
    with np.errstate(divide="ignore", over="ignore"):
        return float(np.square(margin / difference))


def _bisect_size(
    compute_power: Callable[[float], float], power: float, min_size: int, approximate_size: float
) -> int:
    """Return a size at which `compute_power` crosses `power`. For counts there may be several."""
    lower = min_size - 1
    upper = math.ceil(2 * approximate_size) + 10
    while upper - lower > max(1, _SIZE_RTOL * upper):
        middle = (lower + upper) // 2
        if compute_power(float(middle)) >= power:
            upper = middle
        else:
            lower = middle
    return upper


def _plan_proportion(baseline: float, lift: float, power: float) -> float:
    if not 0 < baseline < 1:
        hint = "Write a percentage as a fraction, such as 0.05 for 5%. For a mean, pass sd."
        raise create_parameter_error("baseline", "be in (0, 1) for a proportion", baseline, hint)
    rates = np.array([baseline, baseline * (1 + lift)])
    if not 0 < rates[1] < 1:
        rule = f"be in (-1, {1 / baseline - 1:.6g}), so that baseline * (1 + lift) is in (0, 1)"
        raise create_parameter_error("lift", rule, lift, "It is relative: 0.1 means 10% higher.")
    if rates.sum() > 1:  # The prior is symmetric, so count the rarer outcome.
        rates = 1 - rates
    null_sd = math.sqrt(rates.sum() * (1 - rates.mean()))
    true_sd = math.sqrt(rates @ (1 - rates))
    size = _approximate_size(baseline * lift, null_sd, true_sd, power)
    if size > MAX_COUNT or size * rates.sum() > _MAX_EXACT_EVENT_COUNT:
        return size
    compute_power = partial(_compute_proportion_power, rates.min(), rates.max())
    return _bisect_size(compute_power, power, 1, size)


def _plan_mean(baseline: float, lift: float, sd: float, power: float) -> float:
    if baseline == 0:
        hint = "To plan for an absolute difference, pass it as baseline, with a lift of 1."
        raise create_parameter_error("baseline", "be nonzero, as lift is relative", baseline, hint)
    effect_size = min(abs(baseline * lift) / sd, _MAX_EFFECT_SIZE)
    size = _approximate_size(effect_size, math.sqrt(2), math.sqrt(2), power)
    if size > _MAX_EXACT_MEAN_SIZE:
        return size
    return _bisect_size(partial(_compute_mean_power, effect_size), power, _MIN_MEAN_SIZE, size)


def plan_sample_size(
    baseline: float, lift: float, *, sd: float | None = None, power: float = 0.8
) -> int:
    """Compute the size of each of two arms at which a report names the true winner.

    A report names a winner whose probability of being the best is at least 97.5%. The plan assumes
    independent rows, one analysis at the planned size, and `beta_binomial` with its default prior
    or, given `sd`, `normal_mean`. Skewed values may need more rows to pass that model's checks.

    Parameters
    ----------
    baseline : float
        The control arm's true proportion, such as 0.05 for 5%, or with `sd` its true mean.
    lift : float
        The relative change to detect: the other arm has ``baseline * (1 + lift)``. It may be
        negative.
    sd : float, optional
        The standard deviation of one observation, in both arms. It makes `baseline` a mean.
    power : float, default 0.8
        The probability of naming the true winner, from 0.5 to 0.999. The actual probability is
        within 0.02 of it, or higher where one more row adds more than that.

    Returns
    -------
    int
        The number of trials or observations in each arm. For a mean it is at least 4.

    Raises
    ------
    InputError
        If `lift` is 0, either proportion is outside (0, 1), a mean is 0, `sd` is not positive,
        `power` is out of range, or the size would exceed 2**53.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.plan_sample_size(0.05, 0.1)
    31234
    >>> gs.plan_sample_size(40, -0.05, sd=12, power=0.9)
    759
    """
    baseline = validate_float("baseline", baseline)
    lift = validate_float("lift", lift)
    power = validate_float("power", power)
    if lift == 0:
        hint = "Pass the smallest relative change to detect, such as 0.1 for 10%."
        raise create_parameter_error("lift", "be nonzero", lift, hint)
    if not _MIN_POWER <= power <= _MAX_POWER:
        rule = f"be in [{_MIN_POWER}, {_MAX_POWER}], such as 0.8 for 80%"
        raise create_parameter_error("power", rule, power)
    if sd is None:
        size = _plan_proportion(baseline, lift, power)
    else:
        size = _plan_mean(baseline, lift, validate_float("sd", sd, positive=True), power)
    if size > MAX_COUNT:
        rule = f"be detectable with at most {MAX_COUNT:,} rows in each arm"
        hint = "Plan for a larger change, or check the units of baseline."
        raise create_parameter_error("lift", rule, lift, hint)
    return math.ceil(size)
