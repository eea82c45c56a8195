"""Parse the `prior` argument of a model: numbers, a SciPy distribution, weights or a fit."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
import pandas as pd

from gridstan.diagnosis import Diagnosis
from gridstan.distributions.discrete import DiscreteMarginal, parse_discrete_prior
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.parametric import (
    Beta,
    ConjugateRateMarginal,
    Gamma,
    Normal,
    ParametricMarginal,
)
from gridstan.distributions.scipy_prior import ScipyPrior, parse_scipy_prior
from gridstan.errors import ParameterError
from gridstan.formatting import format_list
from gridstan.models.model import Model
from gridstan.models.prior_records import Prior
from gridstan.validation import create_parameter_error, validate_float

_MAX_MASS_OUTSIDE_SUPPORT = 1e-9  # Allows for the tails of a normal prior.
_CONJUGATE_SCIPY_NAMES = ("beta", "uniform", "gamma", "expon", "chi2", "norm", "normal")


@runtime_checkable
class EarlierFit(Protocol):
    """What a model needs of the fit that is its prior. `Fit` is in a higher layer."""

    lineage: str

    @property
    def model(self) -> Model | None:
        """The model that was fitted."""

    @property
    def variables(self) -> Mapping[str, Marginal]:
        """The posterior of each variable."""

    @property
    def diagnosis(self) -> Diagnosis:
        """The result of the fit's checks."""

    def __getitem__(self, name: str) -> Marginal: ...


class ScipyDistribution(Protocol):
    """A frozen `scipy.stats` distribution, or one of the newer kind such as `stats.Normal`."""

    def support(self) -> tuple[float, float]:
        """Return the lower and the upper bound."""


type PriorLike = Marginal | EarlierFit | ScipyDistribution | Mapping[float, float] | pd.Series


class ParsedPrior(NamedTuple):
    """A validated prior, and the fit whose posterior it is, if any."""

    marginal: Prior
    earlier_fit: EarlierFit | None = None


def split_earlier_fit(prior: PriorLike) -> tuple[PriorLike, EarlierFit | None]:
    """Separate a posterior from its fit. A fit with one variable stands for that variable."""
    if isinstance(prior, EarlierFit) and len(prior.variables) == 1:
        prior = prior[next(iter(prior.variables))]
    if not isinstance(prior, Marginal) or prior.provenance is None:
        return prior, None
    is_prediction = prior.provenance.draw is not None
    fit = None if is_prediction else cast(EarlierFit | None, prior.provenance.fit)
    return prior.with_provenance(None), fit


def _match_parametric_family(prior: ScipyPrior) -> ParametricMarginal | None:
    """Convert a SciPy distribution that is identified by its name and confirmed by its CDF."""
    distribution = prior.distribution
    name = getattr(getattr(distribution, "dist", None), "name", type(distribution).__name__)
    if name.lower() not in _CONJUGATE_SCIPY_NAMES:
        return None
    mean = float(prior.mean())
    variance = float(prior.var())
    match: ParametricMarginal = Normal(mean, prior.std())
    if prior.support == Beta.support:
        concentration = mean * (1 - mean) / variance - 1
        match = Beta(mean * concentration, (1 - mean) * concentration)
    elif prior.support == Gamma.support:
        match = Gamma(mean**2 / variance, mean / variance)
    if isinstance(match, ConjugateRateMarginal):  # Moment matching loses the last digits.
        match = type(match)(*(float(f"{argument:.13g}") for argument in match.arguments))
    quantiles = prior.reference_quantiles
    has_same_cdf = np.allclose(match.cdf(quantiles), prior.cdf(quantiles), rtol=0, atol=1e-7)
    return match if has_same_cdf and match.support == prior.support else None


def _parse_continuous_prior(family: type[ParametricMarginal], prior: PriorLike) -> Prior:
    if isinstance(prior, Marginal | EarlierFit):
        raise create_parameter_error(
            "prior",
            f"be a {family.__name__} distribution, as from fit_exact of the same model, or a SciPy "
            "distribution",
            prior,
            "After a grid or MCMC, fit the old and the new rows together.",
        )
    scipy_prior = parse_scipy_prior("prior", prior)
    conjugate_prior = _match_parametric_family(scipy_prior)
    if isinstance(conjugate_prior, family):
        return conjugate_prior
    support = family.support
    mass_outside = float(scipy_prior.cdf(support.lower) + scipy_prior.sf(support.upper))
    if mass_outside > _MAX_MASS_OUTSIDE_SUPPORT:
        raise ParameterError(
            "prior",
            f"must lie in ({support.lower:g}, {support.upper:g}), got {scipy_prior}, which has "
            f"{mass_outside:.2g} of its mass outside. Truncate it, as scipy.stats.truncate does.",
        )
    return scipy_prior


def _parse_distribution(family: type[ParametricMarginal], prior: PriorLike) -> Prior:
    if isinstance(prior, family):
        return prior
    if not isinstance(prior, Marginal):
        prior = parse_discrete_prior("prior", prior) or prior
    first = prior.get_element(0) if isinstance(prior, Marginal) else None
    if not isinstance(first, DiscreteMarginal):
        return _parse_continuous_prior(family, prior)
    support = family.support
    outside = first.points[~first.mask_range(support.lower, support.upper)]
    if len(outside):
        rule = f"have values in [{support.lower:g}, {support.upper:g}]"
        raise create_parameter_error("prior", rule, outside[0])
    return cast(Prior, prior)


def parse_prior(
    family: type[ParametricMarginal], prior: PriorLike | None, **arguments: float | None
) -> ParsedPrior:
    """Parse `prior`, or else the two `arguments` of the conjugate `family`."""
    passed = [name for name, value in arguments.items() if value is not None]
    if prior is not None:
        if passed:
            raise ParameterError("prior", f"excludes {format_list(passed)}. Pass only one of them.")
        distribution, earlier_fit = split_earlier_fit(prior)
        return ParsedPrior(_parse_distribution(family, distribution), earlier_fit)
    values = []
    for name, value in arguments.items():
        if value is None:
            hint = f"Pass {' and '.join(arguments)}, or a distribution as prior."
            raise ParameterError(name, f"is missing. {hint}")
        values.append(validate_float(name, value, positive=name != "prior_mean"))
    return ParsedPrior(family(*values))
