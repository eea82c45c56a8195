"""Create a conjugate model whose prior may be the posterior of an earlier fit."""

from dataclasses import replace

import numpy as np

from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_list
from gridstan.models.conjugate import ConjugateModel
from gridstan.models.design import Design
from gridstan.models.observations import Observations
from gridstan.models.prior_checks import get_inherited_message
from gridstan.models.prior_records import Prior
from gridstan.models.priors import EarlierFit, ParsedPrior


def _match_groups(
    observations: Observations, prior: Prior, earlier_labels: tuple[str, ...]
) -> tuple[Observations, Prior]:
    """Align an array `prior` with the labels. Earlier groups that have no new row are kept."""
    if observations.labels is None:
        raise ParameterError(
            "prior",
            "has an element for each of several groups, but groups is missing. Pass groups too, or "
            'one element, such as fit["theta[A]"].',
        )
    index_by_label = {label: index for index, label in enumerate(earlier_labels)}
    unknown = [label for label in observations.labels if label not in index_by_label]
    if unknown:
        raise ParameterError(
            "groups",
            f"has {format_list(unknown)}, which prior lacks. Give the earlier fit a row of no data "
            "for each such group.",
        )
    labels = tuple(dict.fromkeys(observations.labels + earlier_labels))
    indices = np.array([index_by_label[label] for label in labels])
    return replace(observations, labels=labels), prior.select((indices,))


def _create_cumulative_model(
    model: ConjugateModel, earlier: ConjugateModel
) -> ConjugateModel | None:
    """Return all rows under the first prior, if `model` continues the groups of `earlier`."""
    are_ungrouped = model.observations.shape == earlier.observations.shape == ()
    has_same_groups = bool(model.prior.shape) or are_ungrouped
    if not has_same_groups or earlier.likelihood != model.likelihood:
        return None
    first = earlier.cumulative_model or earlier
    observations = model.observations.concatenate(first.observations)
    prior = first.prior
    if prior.shape:
        _, prior = _match_groups(observations, prior, first.observations.labels or ())
    return replace(first, observations=observations, prior=prior)


def _create_update(model: ConjugateModel, earlier_fit: EarlierFit) -> ConjugateModel:
    earlier = earlier_fit.model
    if model.design or (isinstance(earlier, ConjugateModel) and earlier.design):
        raise InputError(
            "prior is an earlier fit, and one of the two models has strata or clusters, which "
            "need all rows at once. Instead, fit the old and the new rows together."
        )
    overdispersed = model.overdispersed
    cumulative_model = None
    if isinstance(earlier, ConjugateModel):
        if model.prior.shape:
            labels = earlier.observations.labels or ()
            observations, prior = _match_groups(model.observations, model.prior, labels)
            model = replace(model, observations=observations, prior=prior)
        overdispersed |= earlier.overdispersed
        cumulative_model = _create_cumulative_model(model, earlier)
    if overdispersed:  # The design effect depends on all rows, so no posterior can be reused.
        if cumulative_model is None or not cumulative_model.has_all_rows:
            raise InputError(
                "prior comes from a fit of other groups or of another model, and one of the two "
                "has overdispersed=True, which needs all rows at once. Instead, fit the old and "
                "the new rows together."
            )
        return replace(cumulative_model, overdispersed=True, is_update=True)
    if cumulative_model:
        return replace(model, is_update=True, cumulative_model=cumulative_model)
    inherited_message = get_inherited_message(earlier_fit.diagnosis.failures)
    return replace(model, is_update=True, inherited_message=inherited_message)


def create_conjugate_model(
    observations: Observations,
    prior: ParsedPrior,
    overdispersed: bool = False,
    design: Design | None = None,
) -> ConjugateModel:
    """Create the model of `observations`. If `prior` comes from a fit, the model is its update."""
    model = ConjugateModel(observations, overdispersed, design=design, prior=prior.marginal)
    if prior.earlier_fit is not None:
        return _create_update(model, prior.earlier_fit)
    if model.prior.shape not in ((), observations.shape):
        raise ParameterError(
            "prior",
            f"must be one distribution or one for each group, got shape {model.prior.shape} for "
            f"groups of shape {observations.shape}. Pass the earlier fit, to match them by label.",
        )
    return model
