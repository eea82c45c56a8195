"""The DataTree groups that ArviZ's predictive plots, `loo` and `psense` read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gridstan.models.built_in import BuiltInModel
from gridstan.models.coordinates import Coordinates, match_observed_data
from gridstan.typing import Array, Record

# Draws times rows: 500 rows of a default fit, which take 160 MB and about a second.
MAX_POINTWISE_VALUES = 10_000_000


@dataclass(frozen=True)
class CheckingGroups:
    """Arrays by group and name. ArviZ pairs the variables that have one name in several groups."""

    arrays: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    omitted: str | None = None  # Which groups are missing, and why.


def _cast_like(replicated: Array, observed: Array) -> Array:
    """Convert replicated counts to integers, since ArviZ recognizes counts by their dtype."""
    if observed.dtype.kind == "i" and np.isfinite(replicated).all():
        counts = replicated.astype(np.int64)
        if np.array_equal(counts, replicated):
            return counts
    return replicated


def collect_program_groups(
    data: Record, draws: Mapping[str, Array], coordinates: Coordinates
) -> CheckingGroups:
    """Follow the conventions of bayesplot (`y_rep`), loo (`log_lik`) and priorsense (`lprior`)."""
    arrays: defaultdict[str, dict[str, Array]] = defaultdict(dict)
    for name, data_name in match_observed_data(data, draws).items():
        observed = np.atleast_1d(data[data_name])  # ArviZ needs an axis even for one observation.
        arrays["observed_data"][data_name] = observed
        values = draws[name].reshape(*draws[name].shape[:2], *observed.shape)
        if name == "log_lik":
            arrays["log_likelihood"][data_name] = values
        else:
            arrays["posterior_predictive"][data_name] = _cast_like(values, observed)
    for name, group in (("log_lik", "log_likelihood"), ("lprior", "log_prior")):
        if name in draws:
            arrays.setdefault(group, {name: draws[name]})
    dims = {name: list(coordinates.get_dims(name)) for name in arrays["observed_data"]}
    return CheckingGroups(arrays, dims)


def compute_built_in_groups(
    model: BuiltInModel, draws: Mapping[str, Array], rng: np.random.Generator
) -> CheckingGroups:
    """Replicate the rows of `model`, and compute its log prior and pointwise log likelihood."""
    arrays = {"log_prior": {"lprior": model.compute_log_prior(draws)}}
    observations = model.observations.drop_empty_rows()  # ArviZ rejects a constant likelihood.
    if not len(observations):
        return CheckingGroups(arrays)
    if model.design:
        reason = (
            "observed_data, posterior_predictive and log_likelihood, since a model with strata or "
            "clusters does not describe single rows."
        )
        return CheckingGroups(arrays, omitted=reason)
    chain_count, draw_count = next(iter(draws.values())).shape[:2]
    if chain_count * draw_count * len(observations) > MAX_POINTWISE_VALUES:
        reason = (
            "observed_data, posterior_predictive and log_likelihood, since they would have over "
            f"{MAX_POINTWISE_VALUES:,} values. Keep fewer draws with fit_mcmc(model, thin=...)."
        )
        return CheckingGroups(arrays, omitted=reason)

    name = observations.likelihood.values_name
    constants = {}
    if size_name := observations.likelihood.size_name:
        constants[size_name] = observations.broadcast_to_rows(observations.size).copy()
    if observations.labels is not None:
        constants["row_group"] = np.array(observations.labels)[observations.group]
    parameters = {key: values.reshape(chain_count, draw_count, -1) for key, values in draws.items()}
    replicated = observations.replicate(rng, parameters)
    arrays["constant_data"] = constants
    arrays["observed_data"] = {name: observations.values.astype(replicated.dtype)}
    arrays["posterior_predictive"] = {name: replicated}
    dims = {key: ["row"] for key in (name, *constants)}
    if model.is_discounted:
        reason = "log_likelihood, since the posterior is of discounted totals and not of the rows."
        return CheckingGroups(arrays, dims, reason)
    arrays["log_likelihood"] = {name: observations.compute_log_likelihood(parameters)}
    return CheckingGroups(arrays, dims)
