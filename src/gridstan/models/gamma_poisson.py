"""A rate of events, with a gamma prior."""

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
    validate_float_array,
)
from gridstan.distributions.parametric import Gamma, ParametricMarginal
from gridstan.distributions.transforms import ConstrainedValue
from gridstan.formatting import format_count
from gridstan.models.conjugate import ConjugateModel
from gridstan.models.design import apply_design
from gridstan.models.likelihood import multiply_log
from gridstan.models.observations import Observations, SufficientStatistics, create_observations
from gridstan.models.overdispersion import CountLikelihood
from gridstan.models.priors import PriorLike, parse_prior
from gridstan.models.updating import create_conjugate_model
from gridstan.typing import Array, Floats, as_floats
from gridstan.validation import raise_on_invalid_element

# The default prior's rate, as a fraction of the smallest exposure. No group's posterior differs by
# more than this fraction from its posterior under a flat prior.
_PRIOR_EXPOSURE_FRACTION = 1e-6


def _compute_log_kernel(
    power: Array, rate: Array, point: ConstrainedValue, anchor: ConstrainedValue | None
) -> Array:
    """Return log(lambda^power exp(-rate lambda)), minus its value at `anchor`."""
    value = point.value
    log_value = point.log_from_lower
    if anchor is not None:
        log_value = log_value - anchor.log_from_lower
        value = anchor.value * np.expm1(log_value)
    return np.asarray(multiply_log(power, log_value) - rate * value)


@dataclass(frozen=True)
class GammaPoisson(CountLikelihood):
    """The Poisson likelihood of `y` events in an exposure of `size`."""

    function = "gamma_poisson"
    title = "gamma-Poisson"
    variable = "lambda"
    family = Gamma
    prior_template = "Gamma(shape {}, rate {})"
    values_name = "counts"
    size_name = "exposure"
    outcome_name = "events"

    @override
    def get_cdf_distribution(self, y: Array, size: Array) -> Gamma:
        return Gamma(y + 1, size)

    @override
    def get_kernel(self, y: Array, size: Array) -> tuple[Gamma, Floats]:
        return Gamma(y + 1, size), 1 / size

    @override
    def compute_log_density(self, y: Array, parameter: ArrayLike, size: Array) -> Array:
        # Unlike the kernel, this form is also valid for an exposure of 0.
        return np.asarray(Gamma(y + 1, 1).logpdf(as_floats(parameter) * size))

    @override
    def compute_moments(self, mean: Floats, variance: Floats, size: Array) -> tuple[Floats, Floats]:
        return size * mean, size * mean + size**2 * variance

    @override
    def draw(self, rng: np.random.Generator, parameter: Array, size: Array) -> Array:
        return np.asarray(rng.poisson(parameter * size))

    @override
    def compute_increments(self, y: Array, size: Array) -> Array:
        return np.array(np.broadcast_arrays(y, size))

    @override
    def compute_pmf_ratio(self, y: Array, size: Array, first: Array, second: Array) -> Array:
        return np.asarray((first + y) / (y + 1) * size / (second + size))

    @override
    def compute_unit_variance(self, rate: Array) -> Array:
        return rate

    @override
    def compute_skew_ratio(self, rate: Array) -> Array:
        return np.ones_like(rate)

    @override
    def compute_information(self, size: Array) -> Array:
        return np.broadcast_to(1.0, size.shape)

    @override
    def describe_totals(self, total: float, size: float) -> str:
        return f"{format_count(total, 'event')} in an exposure of {size:,.10g}"

    @override
    def compute_log_prior(
        self, prior: ParametricMarginal, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        shape, rate = prior.arguments
        return _compute_log_kernel(shape - 1, rate, point, anchor)

    @override
    def compute_log_likelihood(
        self, totals: SufficientStatistics, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        return _compute_log_kernel(totals.events, totals.size, point, anchor)

    @override
    def compute_log_constant(
        self, observations: Observations, totals: SufficientStatistics
    ) -> float:
        if observations.labels is not None:
            return 0.0
        counts = observations.values
        return float(np.sum(special.xlogy(counts, observations.size) - special.gammaln(counts + 1)))

    @override
    def create_stan_data(
        self, prior_arguments: Sequence[Array], totals: SufficientStatistics
    ) -> dict[str, object]:
        shape, rate = prior_arguments
        return {
            "groups": len(shape),
            "shape": shape,
            "rate": rate,
            "events": totals.events,
            "exposure": totals.size,
        }


LIKELIHOOD_CLASS = GammaPoisson


def create_poisson_observations(
    counts: ArrayLike, exposure: ArrayLike | None, groups: LabelColumn | None
) -> Observations:
    """Validate the rows of a Poisson model."""
    reject_misaligned_indexes(counts=counts, exposure=exposure, groups=groups)
    values = validate_count_array("counts", counts)
    if exposure is None:
        exposure = 1
    size = validate_float_array("exposure", exposure)
    raise_on_invalid_element("exposure", size, size < 0, "be non-negative")
    size = match_length("exposure", exposure, size, "counts", len(values))
    if not size.all():
        row_sizes = np.broadcast_to(size, len(values))
        is_impossible = (row_sizes == 0) & (values > 0)
        rule = "be positive in a row with events"
        raise_on_invalid_element("exposure", row_sizes, is_impossible, rule)
    return create_observations(GammaPoisson(), values, size, groups, (counts, exposure))


def gamma_poisson(
    counts: ArrayLike,
    *,
    shape: float | None = None,
    rate: float | None = None,
    prior: PriorLike | None = None,
    exposure: ArrayLike | None = None,
    groups: LabelColumn | None = None,
    strata: LabelColumn | None = None,
    clusters: LabelColumn | None = None,
    overdispersed: bool = False,
) -> ConjugateModel:
    """Define the model of a rate of events, or of one for each group.

    The model is::

        lambda ~ Gamma(shape, rate)
        counts[i] ~ Poisson(lambda * exposure[i])
        lambda | data ~ Gamma(shape + sum(counts), rate + sum(exposure))

    Parameters
    ----------
    counts : array_like
        One count of events, or one for each row. An empty list gives the prior.
    shape, rate : float, optional
        The parameters of the gamma prior, whose mean is shape / rate. Without them or `prior`,
        the prior is nearly flat in any unit: shape 1, and a millionth of the smallest exposure
        as the rate.
    prior : distribution, fit or mapping, optional
        Replaces `shape` and `rate`: a `gamma_prior`, an earlier exact fit, a SciPy distribution,
        or a mapping of values to weights. If it is not a gamma, the grid is the only method.
    exposure : array_like, optional
        The time or size behind each count: one for all rows, or one for each. It is 1 by default.
    groups : array_like, optional
        A label for each row. Each label gets an independent `lambda[label]`.
    strata : array_like, optional
        A label for each row, crossed with `groups`, such as a day or a segment. Groups are
        compared within strata, and each estimate is standardized to the same mix of them. Strata
        that lack a group are dropped, and counted in a note.
    clusters : array_like, optional
        A label for each row, for the unit that was sampled or assigned, such as a user. Each lies
        within one group, which needs at least four. The intervals allow for their correlation.
    overdispersed : bool, default False
        Whether to allow for a rate that varies from row to row, by dividing each group's totals
        by its design effect.

    Returns
    -------
    Model
        The model, to pass to `fit_exact`, `fit_grid` or `fit_mcmc`.

    Raises
    ------
    InputError
        If a count is missing, negative or fractional, a row has events but no exposure, or the
        prior is invalid.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.fit_exact(gs.gamma_poisson([2, 8], shape=3, rate=1))["lambda"]
    Gamma(13, 3)
    """
    reject_misaligned_indexes(counts=counts, groups=groups, strata=strata, clusters=clusters)
    observations = create_poisson_observations(counts, exposure, groups)
    observations, design = apply_design(observations, strata, clusters)
    if shape is None and rate is None and prior is None:
        positive_sizes = observations.size[observations.size > 0]
        min_exposure = positive_sizes.min() if len(positive_sizes) else 1
        default = Gamma(1, float(f"{_PRIOR_EXPOSURE_FRACTION * min_exposure:.2g}"))
        return ConjugateModel(
            observations, overdispersed, design=design, prior=default, is_prior_scaled=True
        )
    parsed_prior = parse_prior(Gamma, prior, shape=shape, rate=rate)
    return create_conjugate_model(observations, parsed_prior, overdispersed, design)
