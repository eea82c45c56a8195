"""SciPy or discrete priors, with a likelihood written in NumPy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast, override

import numpy as np
from numpy.typing import ArrayLike

from gridstan.columns import fill_masked
from gridstan.diagnosis import Problem, ProblemCode
from gridstan.distributions.discrete import DiscreteMarginal, parse_discrete_prior
from gridstan.distributions.scipy_prior import parse_scipy_prior, reduce_with_cloudpickle
from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_list
from gridstan.models.likelihood_probe import CustomPriors, is_unlogged
from gridstan.models.log_density import LogDensitySpec, Point, format_point
from gridstan.models.model import Model
from gridstan.models.prior_checks import get_inherited_message
from gridstan.models.prior_records import (
    UnserializedCallable,
    is_unserialized,
    prior_from_record,
    prior_to_record,
)
from gridstan.models.priors import EarlierFit, PriorLike, split_earlier_fit
from gridstan.typing import Array, Record
from gridstan.validation import create_parameter_error

type LogLikelihood = Callable[[Mapping[str, Array]], ArrayLike]

_MAX_PARAMETER_COUNT = 3
# By the number of parameters. Small, since the likelihood may multiply it by the data's length.
_BATCH_SIZES = {1: 256, 2: 4096, 3: 4096}
_SHAPE_HINT = (
    "Return one value for each point, and sum over the data on a separate axis, as in "
    "logpmf(data, p['x'][..., None]).sum(axis=-1)."
)
_UNLOGGED_MESSAGE = (
    "log_likelihood is never negative and decays to 0, so it looks like a likelihood and not its "
    "log. Use logpmf or logpdf instead of pmf or pdf, or take np.log. If it is a log already, "
    "subtract 1 from it, which leaves the posterior unchanged."
)


def _get_discrete_values(priors: CustomPriors) -> dict[str, Array]:
    return {
        name: prior.points for name, prior in priors.items() if isinstance(prior, DiscreteMarginal)
    }


def _evaluate_at_quantiles(function: LogLikelihood, priors: CustomPriors) -> Array:
    """Evaluate `function` across the priors. The fit reports any error that it raises."""
    points = {name: prior.reference_quantiles.copy() for name, prior in priors.items()}
    try:
        with np.errstate(all="ignore"):
            return np.array(function(points), float)
    except Exception:
        return np.empty(0)


def _create_nan_error(points: Mapping[str, Array]) -> InputError:
    return ParameterError(
        "log_likelihood",
        f"is NaN at {format_point(points)}. Return -inf where the likelihood is zero, and write "
        "y * log(p) as scipy.special.xlogy(y, p).",
    )


@dataclass(frozen=True, eq=False, repr=False)
class CustomModel(Model):
    """One to three parameters with independent priors, for the grid."""

    parameter_priors: CustomPriors
    log_likelihood: LogLikelihood
    likelihood_name: str
    initial_values: Array  # `_evaluate_at_quantiles` when the model was created.
    inherited_message: str | None  # Set if a prior is a fit that failed.

    function = "custom_model"
    title = "custom"

    def __reduce__(self) -> tuple[object, ...]:
        return reduce_with_cloudpickle(
            CustomModel,
            self.parameter_priors,
            self.log_likelihood,
            self.likelihood_name,
            self.initial_values,
            self.inherited_message,
        )

    @property
    @override
    def priors(self) -> CustomPriors:
        return self.parameter_priors

    @property
    @override
    def description(self) -> Mapping[str, str]:
        priors = "; ".join(f"{name} ~ {prior}" for name, prior in self.priors.items())
        return {"Prior": priors, "Likelihood": self.likelihood_name}

    @property
    @override
    def check_failures(self) -> list[Problem]:
        if self.inherited_message is None:
            return []
        return [Problem(ProblemCode.INHERITED, self.inherited_message)]

    @property
    @override
    def densities(self) -> Sequence[LogDensitySpec]:
        has_prior = not any(map(is_unserialized, self.priors.values()))
        density = LogDensitySpec(
            {name: prior.support for name, prior in self.priors.items()},
            self._compute_log_density,
            log_prior=self._compute_log_prior if has_prior else None,
            discrete_values=_get_discrete_values(self.priors),
            search_points={name: prior.search_points for name, prior in self.priors.items()},
            may_be_multimodal=True,
            may_have_spikes=True,
            batch_size=_BATCH_SIZES[len(self.priors)],
            create_nan_error=_create_nan_error,
            run_checks=self._check_likelihood,
        )
        return [density]

    def _check_likelihood(self) -> list[str]:
        current_values = _evaluate_at_quantiles(self.log_likelihood, self.priors)
        if not np.array_equal(current_values, self.initial_values, equal_nan=True):
            raise ParameterError(
                "log_likelihood",
                "returns other values than when the model was created, so a variable that it reads "
                "has changed. Create the model again. In a loop, bind each variable, as in "
                "lambda p, y=y: ...",
            )
        return [_UNLOGGED_MESSAGE] if is_unlogged(self._call_likelihood, self.priors) else []

    def _compute_log_prior(self, point: Point) -> Array:
        terms = (prior.logpdf(point[name].value) for name, prior in self.priors.items())
        return np.asarray(sum(terms))

    def _compute_log_density(self, point: Point) -> Array:
        values = {name: coordinate.value for name, coordinate in point.items()}
        log_prior = self._compute_log_prior(point)
        log_likelihood = self._call_likelihood(values)
        # Overflow in the prior's far tails is harmless. The grid raises if it is near the mass.
        is_invalid = np.isnan(log_likelihood)
        for name, value in values.items():
            quantiles = self.priors[name].reference_quantiles
            is_invalid &= (quantiles[0] <= value) & (value <= quantiles[-1])
        if is_invalid.any():
            indices = np.flatnonzero(is_invalid)
            examples = indices[len(indices) // 2 :]  # The first would be an extreme point.
            raise _create_nan_error({name: value[examples] for name, value in values.items()})
        return np.where(log_prior == -np.inf, log_prior, log_prior + log_likelihood)

    def _call_likelihood(self, values: Mapping[str, Array]) -> Array:
        """Call the user's function, and check that it returns one number for each point."""
        shape = next(iter(values.values())).shape
        try:
            returned = self.log_likelihood({name: value.copy() for name, value in values.items()})
            result = np.asarray(fill_masked(returned), dtype=float)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            detail = f"failed on arrays of shape {shape} ({error}). {_SHAPE_HINT}"
            raise ParameterError("log_likelihood", detail) from error
        if np.asarray(returned).dtype == bool:
            raise ParameterError(
                "log_likelihood",
                "returned True or False. Return the log of the likelihood, as in "
                "np.where(condition, 0, -np.inf).",
            )
        if result.shape == () and result == 0:  # No data. Any other scalar is a sum over points.
            return np.zeros(shape)
        if result.shape != shape:
            detail = f"returned shape {result.shape} for points of shape {shape}. {_SHAPE_HINT}"
            raise ParameterError("log_likelihood", detail)
        return result

    @property
    @override
    def fingerprint_content(self) -> object:
        return self.priors, None

    @override
    def to_record(self) -> Record:
        return {
            "function": self.function,
            "priors": {name: prior_to_record(prior) for name, prior in self.priors.items()},
            "likelihood_name": self.likelihood_name,
            "inherited": self.inherited_message,
        }

    @classmethod
    @override
    def from_record(cls, record: Record) -> Self:
        priors = {name: prior_from_record(prior) for name, prior in record["priors"].items()}
        return cls(
            cast(CustomPriors, priors),
            UnserializedCallable("the custom model's log_likelihood"),
            record["likelihood_name"],
            initial_values=np.empty(0),
            inherited_message=record["inherited"],
        )


def _parse_priors(priors: Mapping[str, PriorLike]) -> tuple[CustomPriors, list[EarlierFit]]:
    """Return the validated priors, and the fits that any of them come from."""
    parsed = {}
    earlier_fits = []
    for name, prior in priors.items():
        distribution, fit = split_earlier_fit(prior)
        argument = f"priors[{name!r}]"
        discrete = parse_discrete_prior(argument, distribution)
        parsed[name] = discrete or parse_scipy_prior(argument, distribution)
        if fit:
            earlier_fits.append(fit)
    if len({fit.lineage for fit in earlier_fits}) < len(earlier_fits):
        raise ParameterError(
            "priors",
            "has two parameters of one fit, which depend on each other. Put the old and the new "
            "data in one likelihood.",
        )
    discrete_names = list(_get_discrete_values(parsed))
    if 0 < len(discrete_names) < len(parsed):
        detail = f"must be all discrete or all continuous, got only {format_list(discrete_names)}"
        raise ParameterError("priors", f"{detail} discrete.")
    return parsed, earlier_fits


def custom_model(priors: Mapping[str, PriorLike], log_likelihood: LogLikelihood) -> CustomModel:
    """Define a model of one to three parameters from priors and a NumPy likelihood.

    Parameters
    ----------
    priors : mapping of str to distribution
        The independent prior of each parameter. Either all are continuous SciPy distributions, or
        all are discrete: SciPy distributions, or mappings of values to weights.
    log_likelihood : callable
        Takes a mapping of the names to arrays of one shape, and returns the log likelihood as an
        array of that shape. Sum over the data on a separate axis, and return -inf where the
        likelihood is zero.

    Returns
    -------
    Model
        The model, to pass to `fit_grid`.

    Raises
    ------
    InputError
        If a prior is invalid, or there are more than three.

    Examples
    --------
    >>> import gridstan as gs
    >>> from scipy import stats
    >>> model = gs.custom_model(
    ...     {"lambda": stats.lognorm(1)},
    ...     lambda p: stats.poisson.logpmf([2, 8], p["lambda"][..., None]).sum(axis=-1),
    ... )
    >>> print(round(gs.fit_grid(model)["lambda"].mean(), 4))
    4.2973
    """
    is_mapping = isinstance(priors, Mapping) and all(isinstance(name, str) for name in priors)
    if not is_mapping or not priors:
        raise create_parameter_error("priors", "be a mapping of names to distributions", priors)
    if len(priors) > _MAX_PARAMETER_COUNT:
        raise ParameterError(
            "priors",
            f"must have at most {_MAX_PARAMETER_COUNT} parameters for a grid, got {len(priors)}. "
            "Write the model in Stan and use MCMC: fit_mcmc(stan_model(...)).",
        )
    if not callable(log_likelihood):
        raise create_parameter_error("log_likelihood", "be a function", log_likelihood)
    parsed_priors, earlier_fits = _parse_priors(priors)
    failures = [failure for fit in earlier_fits for failure in fit.diagnosis.failures]
    return CustomModel(
        parsed_priors,
        log_likelihood,
        getattr(log_likelihood, "__name__", "a function"),
        _evaluate_at_quantiles(log_likelihood, parsed_priors),
        get_inherited_message(failures),
    )
