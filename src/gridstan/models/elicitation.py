"""Find the conjugate prior that matches an interval, or a mean and an sd."""

import math
from collections.abc import Callable

import numpy as np
import scipy  # Its subpackages load on first use.

from gridstan.distributions.parametric import Beta, ConjugateRateMarginal, Gamma
from gridstan.errors import InputError
from gridstan.formatting import format_list
from gridstan.validation import create_parameter_error, validate_float, validate_probability

_MAX_LOG_SHAPE = 35  # About 1e15, past which floats cannot tell one count from the next.


def _solve_for_shape(increasing: Callable[[float], float]) -> float:
    """Return the shape at which `increasing` is 0, or an extreme shape if there is none."""

    def evaluate_at_log(log_shape: float) -> float:
        return increasing(math.exp(log_shape))

    # Bracket outwards from 1, since the CDF may not resolve extreme shapes.
    step = -2.0 if evaluate_at_log(0) > 0 else 2.0
    inner = 0.0
    while evaluate_at_log(inner + step) * step < 0:
        inner += step
        if abs(inner) > _MAX_LOG_SHAPE:
            return math.exp(inner)
    return math.exp(scipy.optimize.brentq(evaluate_at_log, inner, inner + step, xtol=1e-13))


def _uses_moments(**arguments: float | None) -> bool:
    """Return True for a mean and an sd, and False for an interval. Reject any other arguments."""
    names = [name for name, value in arguments.items() if value is not None]
    if names not in (["lower", "upper"], ["mean", "sd"]):
        raise InputError(
            f"A prior needs lower and upper, or mean and sd, got {format_list(names) or 'none'}."
        )
    return "mean" in names


def _validate_interval(lower: object, upper: float | None, bound: float) -> tuple[float, float]:
    """Return the ends of an interval that is a proper part of (0, `bound`)."""
    lower = validate_float("lower", lower)
    upper = bound if np.array_equal(np.asarray(upper), bound) else validate_float("upper", upper)
    if not 0 <= lower < upper <= bound or (lower, upper) == (0, bound):
        hint = " Write 35% as 0.35." if bound == 1 else ""
        raise InputError(
            f"lower and upper must satisfy 0 <= lower < upper <= {bound:g} and exclude some "
            f"values, got {lower:g} and {upper:g}.{hint}"
        )
    return lower, upper


def _verify_tails(prior: ConjugateRateMarginal, lower: float, upper: float, tail: float) -> None:
    if not np.allclose([prior.cdf(lower), prior.sf(upper)], tail, rtol=1e-4, atol=0):
        raise InputError(
            f"lower and upper are {lower:.15g} and {upper:.15g}, a range too narrow or too wide "
            f"for a {type(prior).__name__} prior. Pass a less extreme one."
        )


def beta_prior(
    lower: float | None = None,
    upper: float | None = None,
    prob: float = 0.95,
    *,
    mean: float | None = None,
    sd: float | None = None,
) -> Beta:
    """Find the beta prior that matches a belief about a proportion.

    Parameters
    ----------
    lower, upper : float, optional
        The ends of an equal-tailed interval. With `lower` 0 or `upper` 1 the belief is one-sided,
        and the shape on that side is 1.
    prob : float, default 0.95
        The probability of the interval.
    mean, sd : float, optional
        The moments, instead of an interval: alpha + beta = mean (1 - mean) / sd^2 - 1.

    Returns
    -------
    Beta
        A distribution to pass as `prior` to `beta_binomial`, with the methods of a marginal.

    Raises
    ------
    InputError
        If no beta distribution matches the arguments.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.beta_prior(0.35, 0.55)
    Beta(42.0195, 51.5721)
    """
    if _uses_moments(lower=lower, upper=upper, mean=mean, sd=sd):
        mean = validate_probability("mean", mean)
        sd = validate_float("sd", sd, positive=True)
        max_sd = math.sqrt(mean * (1 - mean))
        if sd >= max_sd:
            rule = f"be less than {max_sd:.3g} for a mean of {mean:g}"
            raise create_parameter_error("sd", rule, sd)
        concentration = validate_float("(mean / sd)^2", max_sd / sd * max_sd / sd) - 1
        return Beta(mean * concentration, (1 - mean) * concentration)
    lower, upper = _validate_interval(lower, upper, 1)
    tail = (1 - validate_probability("prob", prob)) / 2
    if lower == 0:
        return Beta(1, math.log1p(-prob) / math.log1p(-upper))
    if upper == 1:
        return Beta(math.log1p(-prob) / math.log(lower), 1)

    def match_lower_tail(alpha: float) -> Beta:
        beta = _solve_for_shape(lambda beta: float(Beta(alpha, beta).cdf(lower)) - tail)
        return Beta(alpha, beta)

    alpha = _solve_for_shape(lambda alpha: tail - float(match_lower_tail(alpha).sf(upper)))
    prior = match_lower_tail(alpha)
    _verify_tails(prior, lower, upper, tail)
    return prior


def gamma_prior(
    lower: float | None = None,
    upper: float | None = None,
    prob: float = 0.95,
    *,
    mean: float | None = None,
    sd: float | None = None,
) -> Gamma:
    """Find the gamma prior that matches a belief about a rate.

    Parameters
    ----------
    lower, upper : float, optional
        The ends of an equal-tailed interval. With `lower` 0 or an infinite `upper` the belief is
        one-sided, and the shape is 1.
    prob : float, default 0.95
        The probability of the interval.
    mean, sd : float, optional
        The moments, instead of an interval: shape = (mean / sd)^2 and rate = mean / sd^2.

    Returns
    -------
    Gamma
        A distribution to pass as `prior` to `gamma_poisson`, with the methods of a marginal.

    Raises
    ------
    InputError
        If no gamma distribution matches the arguments.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.gamma_prior(mean=4, sd=2)
    Gamma(4, 1)
    """
    if _uses_moments(lower=lower, upper=upper, mean=mean, sd=sd):
        mean = validate_float("mean", mean, positive=True)
        sd = validate_float("sd", sd, positive=True)
        shape = validate_float("(mean / sd)^2", mean / sd * mean / sd, positive=True)
        return Gamma(shape, shape / mean)
    lower, upper = _validate_interval(lower, upper, math.inf)
    tail = (1 - validate_probability("prob", prob)) / 2
    if lower == 0:
        return Gamma(1, -math.log1p(-prob) / upper)
    if upper == math.inf:
        return Gamma(1, -math.log(prob) / lower)

    def compute_excess_log_width(shape: float) -> float:
        # The ratio of two quantiles depends on the shape alone.
        log_quantiles = Gamma(shape, 1).unconstrained_ppf([tail, 1 - tail])
        return math.log(upper) - math.log(lower) - float(np.ptp(log_quantiles))

    shape = _solve_for_shape(compute_excess_log_width)
    prior = Gamma(shape, Gamma(shape, 1).ppf(1 - tail) / upper)
    _verify_tails(prior, lower, upper, tail)
    return prior
