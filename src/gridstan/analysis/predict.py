"""The posterior predictive distribution."""

from collections.abc import Hashable
from functools import partial
from typing import cast

import numpy as np

from gridstan.distributions.marginal import Marginal, MarginalArray, Provenance
from gridstan.distributions.mixture import MixtureMarginal
from gridstan.distributions.parametric import ConjugateRateMarginal
from gridstan.distributions.prediction import GroupedCountPredictive, SamplingDistribution
from gridstan.errors import ParameterError
from gridstan.fit import Fit, require_fit
from gridstan.lazy_sequence import LazySequence
from gridstan.models.built_in import BuiltInModel
from gridstan.models.groups import POPULATION_VARIABLES, PooledGroups
from gridstan.models.observations import Likelihood
from gridstan.typing import Array
from gridstan.validation import (
    MAX_COUNT,
    create_parameter_error,
    validate_bool,
    validate_choice,
    validate_float,
    validate_integer,
)


def _validate_size(likelihood: Likelihood, trials: int | None, exposure: float | None) -> Array:
    for name, value in (("trials", trials), ("exposure", exposure)):
        if value is not None and name != likelihood.size_name:
            hint = f"Pass {likelihood.size_name}." if likelihood.size_name else ""
            rule = f"be None for a {likelihood.title} model"
            raise create_parameter_error(name, rule, value, hint)
    if trials is not None:
        return np.array(float(validate_integer("trials", trials, 1, MAX_COUNT)))
    if exposure is not None:
        return np.array(validate_float("exposure", exposure, positive=True))
    return np.array(1.0)


def _simulate_row(
    likelihood: Likelihood, size: Array, rng: np.random.Generator, parents: Array
) -> Array:
    return likelihood.simulate(rng, list(parents), size)


def _simulate_new_group(
    likelihood: Likelihood,
    size: Array,
    groups: PooledGroups,
    rng: np.random.Generator,
    parents: Array,
) -> Array:
    population = groups.get_population(*parents)
    return likelihood.simulate(rng, [population.draw(rng, population.shape)], size)


def _predict_group(fit: Fit, model: BuiltInModel, size: Array, group_index: int) -> Marginal:
    """Predict for one group, with the provenance that ties predictions to their shared fit."""
    likelihood = model.observations.likelihood
    suffix = f"[{fit.groups.labels[group_index]}]" if fit.groups else ""
    parents = tuple(name + suffix for name in (likelihood.variable, *likelihood.nuisance_variables))
    predictive = model.create_predictive(fit[parents[0]], group_index, size)
    simulate = partial(_simulate_row, likelihood, size)
    return predictive.with_provenance(Provenance(fit, likelihood.outcome_name, parents, simulate))


def _predict_new_group(fit: Fit, model: BuiltInModel, size: Array) -> Marginal:
    groups = fit.pooled_groups
    if groups is None:
        raise ParameterError(
            "new_group",
            "is True, but independent groups say nothing about another. Use a pooled model.",
        )
    likelihood = model.observations.likelihood
    rate = cast(MixtureMarginal, fit.variables[groups.variable]).get_new_group_marginal()
    simulate = partial(_simulate_new_group, likelihood, size, groups)
    provenance = Provenance(fit, likelihood.outcome_name, POPULATION_VARIABLES, simulate)
    return model.create_predictive(rate, 0, size).with_provenance(provenance)


def _predict_all_groups(fit: Fit, model: BuiltInModel, size: Array) -> Marginal:
    likelihood = model.observations.likelihood
    parameter = fit.variables[likelihood.variable]
    parts = LazySequence(partial(_predict_group, fit, model, size), parameter.shape[0])
    simulate = partial(_simulate_row, likelihood, size)
    provenance = Provenance(fit, likelihood.outcome_name, draw=simulate)
    if isinstance(parameter, ConjugateRateMarginal):  # Vectorized over the groups.
        sampling = cast(SamplingDistribution, likelihood)
        return GroupedCountPredictive(parts, parameter, sampling, size).with_provenance(provenance)
    return MarginalArray(list(parts)).with_provenance(provenance)


def predict(
    fit: Fit,
    *,
    trials: int | None = None,
    exposure: float | None = None,
    group: Hashable | None = None,
    new_group: bool = False,
) -> Marginal:
    """Compute the distribution of new data: successes, events, or one more observation.

    This is the integral of p(new | parameter) p(parameter | data). For a fit with no data, it is
    the prior predictive distribution.

    Parameters
    ----------
    fit : Fit
        A fit of a built-in model, by any method.
    trials : int, optional
        For a proportion, the number of new trials; 1 by default.
    exposure : float, optional
        For a rate, the new exposure; 1 by default.
    group : str, optional
        The label of one group. By default, a grouped fit gives an array over all groups.
    new_group : bool, default False
        For a pooled fit, whether to predict for a group that has not been observed.

    Returns
    -------
    Marginal
        The predictive distribution. That of a count has `pmf`, and integer quantiles.

    Raises
    ------
    InputError
        If the model is not a built-in, its totals were discounted for overdispersion, or it is a
        `normal_mean` of skewed data.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial(14, 100, alpha=4, beta=6))
    >>> print(round(gs.predict(fit, trials=20).pmf(3), 4))
    0.2217
    """
    model = require_fit(fit).model
    if not isinstance(model, BuiltInModel):
        raise ParameterError(
            "fit",
            "must be of a built-in model, which defines how data arise. Otherwise, draw new data "
            "in a Stan program's generated quantities, or with derive.",
        )
    model.validate_predictable()
    size = _validate_size(model.observations.likelihood, trials, exposure)
    validate_bool("new_group", new_group)
    if fit.groups is None:
        if group is not None or new_group:
            name = "new_group" if new_group else "group"
            raise ParameterError(name, "is set, but this model has no groups. Omit it.")
        return _predict_group(fit, model, size, 0)
    if new_group:
        if group is not None:
            raise create_parameter_error("group", "be None if new_group is True", group)
        return _predict_new_group(fit, model, size)
    if group is None:
        return _predict_all_groups(fit, model, size)
    label = validate_choice("group", str(group), fit.groups.labels)
    return _predict_group(fit, model, size, fit.groups.labels.index(label))
