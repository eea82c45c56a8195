"""What a command changes in the plain model by default. Each change is stated in a note."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from gridstan.analysis.decision import describe_sparse_groups, find_sparse_groups
from gridstan.diagnosis import ProblemCode
from gridstan.errors import InputError
from gridstan.models.built_in import BuiltInModel
from gridstan.models.design import get_cluster_groups
from gridstan.models.groups import Groups
from gridstan.models.observations import Observations
from gridstan.typing import Array

# Takes the keywords that the adjustments add to the command's own.
type ModelFactory = Callable[..., BuiltInModel]

_MIN_CLUSTER_COUNT = 20  # In each group. Fewer often widen the intervals by chance.
_MIN_WIDENING = 1.25
# Over this many strata, outcomes that are sorted in every group are no coincidence.
_MAX_SORTED_STRATUM_COUNT = 6
_POOLING_NOTE = (
    "Some groups have so few data that a flat prior would decide their order, so the groups were "
    "pooled: the prior was learned from them all. Add --plain to keep them apart."
)


class _DetectedDesign(NamedTuple):
    """A column that was taken as the strata or the clusters."""

    model: BuiltInModel
    keywords: Mapping[str, pd.Series]  # Those that `model` was created with.
    note: str


def _has_failure(model: BuiltInModel, code: ProblemCode) -> bool:
    return any(failure.code == code for failure in model.check_failures)


def _add_notes(model: BuiltInModel, *notes: str) -> BuiltInModel:
    return replace(model, extra_notes=(*model.extra_notes, *notes)) if notes else model


def _is_crossed(observations: Observations, codes: Array) -> bool:
    """Return whether each of several `codes` occurs exactly once in every group."""
    stratum_count = codes.max() + 1
    if stratum_count < 2 or stratum_count * observations.group_count != len(codes):
        return False
    cell_indices = observations.group * stratum_count + codes
    if np.bincount(cell_indices).max() > 1:
        return False
    # A row number within groups that were sorted by outcome would pair similar outcomes.
    with np.errstate(invalid="ignore"):
        outcomes = (observations.values / observations.size)[np.argsort(cell_indices)]
    steps = np.diff(outcomes.reshape(-1, stratum_count))
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    return stratum_count <= _MAX_SORTED_STRATUM_COUNT or not is_sorted


def _is_nested(observations: Observations, codes: Array) -> bool:
    """Return whether `codes` repeat, each within one group, and every group has enough of them."""
    cluster_groups = get_cluster_groups(observations, codes)
    if len(cluster_groups) == len(codes) or (cluster_groups[codes] != observations.group).any():
        return False
    return bool(np.bincount(cluster_groups).min() >= _MIN_CLUSTER_COUNT)


def _measure_widening(model: BuiltInModel, reference: BuiltInModel) -> float:
    """Return the factor by which `model` increases the groups' standard errors, on average."""
    with np.errstate(all="ignore"):
        return float(np.nanmean(reference.effective_sizes / model.effective_sizes) ** 0.5)


def _allow_for_overdispersion(create_model: ModelFactory) -> BuiltInModel:
    model = create_model()
    if _has_failure(model, ProblemCode.OVERDISPERSION):
        return create_model(overdispersed=True)
    return model


def _detect_design(
    create_model: ModelFactory, model: BuiltInModel, columns: Mapping[str, pd.Series]
) -> _DetectedDesign | None:
    """Return the design of the first of `columns` that is the strata or the clusters."""
    # Without groups, any column would be nested. Named clusters leave nothing to detect.
    if model.observations.group_count < 2 or (model.design and model.design.clusters):
        return None
    observations = model.observations
    if model.design:  # It may have dropped rows, and the columns have them all.
        observations = create_model(strata=None).observations
    for name, column in columns.items():
        codes, _ = pd.factorize(column)
        if len(codes) != len(observations) or codes.min() < 0:
            continue
        with suppress(InputError):  # The column has the pattern, but too few rows for the design.
            if model.design is None and _is_crossed(observations, codes):
                note = (
                    f"Each value of {name} occurs once in every group, so that column was taken as "
                    "the strata. Add --plain to ignore it."
                )
                return _DetectedDesign(create_model(strata=column), {"strata": column}, note)
            if _is_nested(observations, codes):
                clustered = create_model(clusters=column)
                widening = _measure_widening(clustered, model)
                if widening > _MIN_WIDENING:
                    note = (
                        f"The values of {name} repeat, each within one group, so that column was "
                        f"taken as the clusters, which makes the intervals {widening:.1f} times as "
                        "wide. Add --plain to ignore it."
                    )
                    return _DetectedDesign(clustered, {"clusters": column}, note)
    return None


def _exclude_sparse_groups(model: BuiltInModel) -> BuiltInModel | None:
    """Return `model` without the data of any negligible groups. Rows keep their indices."""
    observations = model.observations
    is_sparse = find_sparse_groups(observations.likelihood, observations.totals)
    if model.design or not is_sparse.any():
        return None
    note = describe_sparse_groups(observations.likelihood, cast(Groups, model.groups), is_sparse)
    is_kept = ~is_sparse[observations.group]
    emptied = replace(
        observations, values=observations.values * is_kept, size=observations.size * is_kept
    )
    return _add_notes(model.with_observations(emptied), f"{note} Those rows were not used.")


def create_adjusted_model(
    create_model: ModelFactory,
    create_pooled: ModelFactory | None,
    other_columns: Mapping[str, pd.Series],
) -> BuiltInModel:
    """Create the model, with the design in `other_columns`, and fix the checks that it fails.

    `create_pooled` replaces `create_model` if the prior would rank the groups, unless it is None.
    """
    model = _allow_for_overdispersion(create_model)
    keywords: Mapping[str, object] = {}
    notes = []
    detected = _detect_design(create_model, model, other_columns)
    if detected:
        model, keywords, note = detected
        notes.append(note)
    if create_pooled and _has_failure(model, ProblemCode.PRIOR_DRIVEN_RANKING):
        reduced = _exclude_sparse_groups(model)
        if reduced and not _has_failure(reduced, ProblemCode.PRIOR_DRIVEN_RANKING):
            return reduced
        model = create_pooled(**keywords, overdispersed=model.overdispersed)
        notes.append(_POOLING_NOTE)
    return _add_notes(model, *notes)
