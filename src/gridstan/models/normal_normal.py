"""A mean, with a normal prior, when the sd of an observation is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.columns import validate_float_array
from gridstan.diagnosis import Problem, ProblemCode
from gridstan.distributions.parametric import Normal, ParametricMarginal
from gridstan.distributions.transforms import ConstrainedValue
from gridstan.formatting import format_count, format_number
from gridstan.models.conjugate import ConjugateModel
from gridstan.models.likelihood import ConjugateLikelihood
from gridstan.models.observations import Observations, SufficientStatistics
from gridstan.models.overdispersion import MIN_VARIANCE_RATIO, SIGNIFICANCE_LEVEL
from gridstan.models.priors import PriorLike, parse_prior
from gridstan.models.updating import create_conjugate_model
from gridstan.typing import Array, Floats
from gridstan.validation import create_parameter_error, validate_float

# An interval that is too wide misleads less than one that is too narrow, so it needs more evidence.
_UNDERDISPERSION_SIGNIFICANCE_LEVEL = 0.001
_MAX_SD = 1e150  # Its square is finite.


def _compute_squared_distance(
    center: Array, point: ConstrainedValue, anchor: ConstrainedValue | None
) -> Array:
    """Return (mu - center)^2, minus its value at `anchor`."""
    origin = center if anchor is None else anchor.value
    offset = point.value - origin
    return np.asarray(offset * (offset + 2 * (origin - center)))


@dataclass(frozen=True)
class NormalNormal(ConjugateLikelihood):
    """The normal likelihood of `y`, the sum of `size` observations with the known sd `sigma`."""

    sigma: float

    function = "normal_normal"
    title = "normal-normal"
    variable = "mu"
    family = Normal
    prior_template = "Normal({}, sd {})"
    values_name = "observations"
    outcome_name = "observation"
    is_count = False

    @override
    def get_cdf_distribution(self, y: Array, size: Array) -> Normal:
        return Normal(y / size, self.sigma / np.sqrt(size))

    @override
    def get_kernel(self, y: Array, size: Array) -> tuple[Normal, Floats]:
        return self.get_cdf_distribution(y, size), 1 / size

    @override
    def compute_moments(self, mean: Floats, variance: Floats, size: Array) -> tuple[Floats, Floats]:
        return size * mean, size**2 * variance + size * self.sigma**2

    @override
    def draw(self, rng: np.random.Generator, parameter: Array, size: Array) -> Array:
        return np.asarray(rng.normal(size * parameter, np.sqrt(size) * self.sigma))

    @override
    def describe_totals(self, total: float, size: float) -> str:
        text = format_count(size, "observation")
        if size:
            text += f" averaging {format_number(total / size, self.sigma / size**0.5)}"
        return f"{text}, with known sd {self.sigma:.15g}"

    @override
    def compute_posterior(self, prior: ParametricMarginal, totals: SufficientStatistics) -> Normal:
        precision = 1 / prior.var() + totals.size / self.sigma**2
        mean = (prior.mean() / prior.var() + totals.events / self.sigma**2) / precision
        return Normal(mean, precision**-0.5)

    @override
    def compute_log_prior(
        self, prior: ParametricMarginal, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        mean, sd = prior.arguments
        return np.asarray(-_compute_squared_distance(mean, point, anchor) / (2 * sd**2))

    @override
    def compute_log_likelihood(
        self, totals: SufficientStatistics, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        squared_distance = _compute_squared_distance(totals.rates, point, anchor)
        return np.asarray(-totals.size / self.sigma**2 * squared_distance / 2)

    @override
    def compute_log_constant(
        self, observations: Observations, totals: SufficientStatistics
    ) -> float:
        return observations.compute_total_log_likelihood(observations.totals.rates)

    @override
    def create_stan_data(
        self, prior_arguments: Sequence[Array], totals: SufficientStatistics
    ) -> dict[str, object]:
        prior_mean, prior_sd = prior_arguments
        return {
            "prior_mean": prior_mean[0],
            "prior_sd": prior_sd[0],
            "n": totals.size[0],
            "average": totals.rates[0],
            "sigma": self.sigma,
        }

    @override
    def check_observations(self, observations: Observations) -> list[Problem]:
        # This is the chi-square test of sigma. Users enter an average as one repeated value, which
        # says nothing about the sd.
        if len(observations) < 2 or np.ptp(observations.values) == 0:
            return []
        df = len(observations) - 1
        ratio = observations.values.var(ddof=1) / self.sigma**2
        if ratio > MIN_VARIANCE_RATIO and special.chdtrc(df, ratio * df) < SIGNIFICANCE_LEVEL:
            consequence = "too narrow"
        elif (
            ratio < 1 / MIN_VARIANCE_RATIO
            and special.chdtr(df, ratio * df) < _UNDERDISPERSION_SIGNIFICANCE_LEVEL
        ):
            consequence = "too wide"
        else:
            return []
        sd = self.sigma * math.sqrt(ratio)
        message = (
            f"The {len(observations):,} observations have an sd of {sd:.3g}, which contradicts "
            f"sigma = {self.sigma:g}, so the interval is {consequence}. Check their values and "
            f"unit, and then pass sigma={sd:.3g} or estimate it with normal_mean."
        )
        return [Problem(ProblemCode.SIGMA_MISMATCH, message)]


LIKELIHOOD_CLASS = NormalNormal


def _validate_sd(name: str, value: object) -> float:
    sd = validate_float(name, value, positive=True)
    if not 1 / _MAX_SD <= sd <= _MAX_SD:
        rule = f"be in [{1 / _MAX_SD:g}, {_MAX_SD:g}]"
        raise create_parameter_error(name, rule, sd, "Change the unit.")
    return sd


def normal_normal(
    observations: ArrayLike,
    *,
    sigma: float,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    prior: PriorLike | None = None,
) -> ConjugateModel:
    """Define the model of a mean, when the sd of one observation is known.

    The model is::

        mu ~ Normal(prior_mean, prior_sd)
        observations[i] ~ Normal(mu, sigma)
        mu | data ~ Normal(m, p^-0.5), where p = 1 / prior_sd^2 + n / sigma^2
                    and m = (prior_mean / prior_sd^2 + sum(observations) / sigma^2) / p

    Parameters
    ----------
    observations : array_like
        One value, or one for each row. An empty list gives the prior.
    sigma : float
        The known sd of one observation. To estimate it, use `normal_mean`.
    prior_mean, prior_sd : float, optional
        The parameters of the normal prior. Both are required unless `prior` is passed.
    prior : distribution, fit or mapping, optional
        Replaces `prior_mean` and `prior_sd`: an earlier exact fit, a SciPy distribution, or a
        mapping of values to weights. If it is not normal, the grid is the only method.

    Returns
    -------
    Model
        The model, to pass to `fit_exact`, `fit_grid` or `fit_mcmc`.

    Raises
    ------
    InputError
        If an observation is not a finite number, an sd is not positive, or the prior is missing.

    Examples
    --------
    >>> import gridstan as gs
    >>> model = gs.normal_normal([7.1, 8.9, 8.4, 8.6], sigma=1.3, prior_mean=10, prior_sd=1.2)
    >>> print(round(gs.fit_exact(model)["mu"].mean(), 3))
    8.647
    """
    likelihood = NormalNormal(_validate_sd("sigma", sigma))
    parsed_prior = parse_prior(Normal, prior, prior_mean=prior_mean, prior_sd=prior_sd)
    if prior is None:
        _validate_sd("prior_sd", prior_sd)
    values = validate_float_array("observations", observations)
    rows = Observations(likelihood, values, np.ones(()), np.zeros((), int), None)
    return create_conjugate_model(rows, parsed_prior)
