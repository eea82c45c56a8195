"""The probability that a parameter lies in a range, and the Bayes factor for that hypothesis."""

import math
import numbers
from dataclasses import dataclass

import numpy as np

from gridstan.analysis import joint
from gridstan.analysis.diagnose import FitLike, as_fit
from gridstan.distributions.marginal import Marginal
from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_list
from gridstan.validation import create_parameter_error

_MIN_GRID_TAIL = 1e-6  # The smallest tail probability from which a grid gives a Bayes factor.


@dataclass(frozen=True, repr=False)
class Hypothesis:
    """The evidence that a parameter lies in a range. `hypothesis` returns one.

    Attributes
    ----------
    prob : float
        The posterior probability of the range.
    prior_prob : float
        Its prior probability. Raises `InputError`, with the reason, if the prior is unavailable.
    bayes_factor : float
        The posterior odds divided by the prior odds. Raises `InputError` if `prior_prob` does or is
        0 or 1, or if a grid's `prob` is within 1e-6 of 0 or 1.
    log_bayes_factor : float
        Its natural log, which is finite even where `bayes_factor` overflows or underflows.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial(14, 100, alpha=4, beta=6))
    >>> gs.hypothesis(fit, upper=0.2)
    P(theta ≤ 0.2) = 0.848986, from 0.0856417 before the data. Bayes factor: 60.0223.
    """

    text: str  # The hypothesis, such as `theta ≤ 0.2`.
    log_odds: float
    prior_log_odds: float | None = None
    prior_unavailable_reason: str = ""
    is_accurate: bool = True  # Whether `log_odds` is correct to a few digits.

    def _require_prior_log_odds(self) -> float:
        if self.prior_log_odds is None:
            raise InputError(
                f"There is no prior probability or Bayes factor: {self.prior_unavailable_reason}"
            )
        return self.prior_log_odds

    @property
    def prob(self) -> float:
        """The posterior probability of the range."""
        return math.exp(-np.logaddexp(0, -self.log_odds))

    @property
    def prior_prob(self) -> float:
        """The prior probability of the range."""
        return math.exp(-np.logaddexp(0, -self._require_prior_log_odds()))

    @property
    def log_bayes_factor(self) -> float:
        """The log of `bayes_factor`, which is finite even where that overflows or underflows."""
        prior_log_odds = self._require_prior_log_odds()
        if math.isinf(prior_log_odds):
            raise InputError(
                f"The prior probability of {self.text} is {self.prior_prob:g}, which no data can "
                "change. Choose a range whose prior probability is in (0, 1)."
            )
        if not self.is_accurate:
            raise InputError(
                f"The posterior probability of {self.text} or of its complement is under "
                f"{_MIN_GRID_TAIL:g}, too small for a grid to give a Bayes factor. Choose limits "
                "nearer to the posterior."
            )
        return self.log_odds - prior_log_odds

    @property
    def bayes_factor(self) -> float:
        """The posterior odds divided by the prior odds."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bayes_factor))

    def __repr__(self) -> str:
        text = f"P({self.text}) = {self.prob:.6g}"
        try:
            factor = f"{self.bayes_factor:.6g}"
        except InputError as error:
            return f"{text}. {error}"
        if factor in ("0", "inf"):
            factor = f"exp({self.log_bayes_factor:.6g})"
        return f"{text}, from {self.prior_prob:.6g} before the data. Bayes factor: {factor}."


def _validate_limits(lower: float, upper: float, is_discrete: bool) -> None:
    for name, limit in (("lower", lower), ("upper", upper)):
        if not isinstance(limit, numbers.Real) or math.isnan(limit):
            raise create_parameter_error(name, "be a number", limit)
    if lower == upper and is_discrete:
        return
    if lower >= upper or (math.isinf(lower) and math.isinf(upper)):
        raise InputError(
            "At least one limit must be finite, with lower below upper, got "
            f"lower={lower:g} and upper={upper:g}."
        )


def _format_range(name: str, lower: float, upper: float) -> str:
    if lower == upper:
        return f"{name} = {lower:.15g}"
    if math.isinf(upper):
        return f"{name} ≥ {lower:.15g}"
    return f"{lower:.15g} ≤ {name} ≤ {upper:.15g}".removeprefix("-inf ≤ ")


def hypothesis(
    fit: FitLike, parameter: str | None = None, *, lower: float = -math.inf, upper: float = math.inf
) -> Hypothesis:
    """Test the hypothesis that a parameter lies in [`lower`, `upper`].

    Any fit of a conjugate model uses the closed form, which is accurate arbitrarily far into the
    tails.

    Parameters
    ----------
    fit : Fit, DataTree or CmdStanMCMC
        A fit by any method. A Bayes factor needs a proper prior that was fixed before the data.
    parameter : str, optional
        One element, such as ``"theta[B]"``. It may be omitted if the fit has only one.
    lower : float, default -inf
        The inclusive lower limit. At least one limit must be finite.
    upper : float, default inf
        The inclusive upper limit. Under a discrete prior it may equal `lower`, to test one value.

    Returns
    -------
    Hypothesis
        The result, with `prob`, `prior_prob`, `bayes_factor` and `log_bayes_factor`.

    Raises
    ------
    InputError
        If `parameter` is not one element or has NaN draws, or the limits are invalid.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial(14, 100, alpha=4, beta=6))
    >>> result = gs.hypothesis(fit, upper=0.2)
    >>> round(result.prob, 3), round(result.bayes_factor, 1)
    (0.849, 60.0)
    """
    if isinstance(fit, Marginal):
        raise ParameterError(
            "fit",
            "must be a fit, got a marginal. Pass the fit and the parameter's name. For a prior or "
            "a prediction, use its cdf and sf.",
        )
    fit = as_fit(fit, "fit").continuous
    names = fit.names.expand(fit.names.displayed_variables if parameter is None else parameter)
    if len(names) != 1:
        raise create_parameter_error("parameter", f"be one of {format_list(names)}", parameter)
    (name,) = names
    posterior = fit[name]
    _validate_limits(lower, upper, posterior.is_discrete)
    joint.raise_on_nan(names, np.isnan(np.ravel(posterior.median())))
    variable, index = fit.names.locate(name)
    model = fit.model
    if model and model.closed_form and fit.method != "exact":
        posterior = model.closed_form[variable].get_element(index)
    text = _format_range(name, lower, upper)
    log_odds = posterior.log_probability(lower, upper).log_odds
    if model is None:
        return Hypothesis(text, log_odds, None, "this fit has no model, and so no prior.")
    if model.prior_unavailable_reason:
        return Hypothesis(text, log_odds, None, model.prior_unavailable_reason)
    prior = model.priors[variable].get_element(index)
    prior_log_odds = prior.log_probability(lower, upper).log_odds
    is_exact = posterior.is_closed_form or posterior.is_discrete
    is_accurate = is_exact or abs(log_odds) < -math.log(_MIN_GRID_TAIL)
    return Hypothesis(text, log_odds, prior_log_odds, is_accurate=is_accurate)
