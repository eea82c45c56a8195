"""The design of an experiment: the strata and the clusters that its rows belong to."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from gridstan.columns import LabelColumn, factorize_labels, format_labels, get_column_name
from gridstan.errors import ElementError, ParameterError
from gridstan.formatting import format_count, format_list
from gridstan.models.observations import Observations
from gridstan.typing import Array, Record

MIN_UNIT_COUNT = 4  # In each group. With fewer, the variance of an estimate has no finite mean.


class Strata(NamedTuple):
    """Labels that are crossed with the groups, such as days or segments."""

    codes: Array  # Each row's index into `labels`.
    labels: tuple[str, ...]
    column_name: str | None
    omitted_count: int  # Of strata that lacked a group, and whose rows were dropped.


class Clusters(NamedTuple):
    """The units that were sampled or assigned, such as users. Their labels are not kept."""

    codes: Array  # From 0, with no gaps.
    column_name: str | None


@dataclass(frozen=True, eq=False)
class Design:
    """The strata, the clusters or both, of rows that all have a positive size."""

    strata: Strata | None
    clusters: Clusters | None

    @property
    def stratum_count(self) -> int:
        """The number of strata, which is 1 without `strata`."""
        return len(self.strata.labels) if self.strata else 1

    @property
    def notes(self) -> list[str]:
        """A sentence on each part of the design."""
        notes = []
        if self.strata:
            notes.append(
                f"Groups are compared within {self.stratum_count:,} strata"
                f"{_format_source(self.strata.column_name)}. Each estimate is standardized to the "
                "same mix of them, so it can differ from the group's observed value."
            )
        if self.strata and self.strata.omitted_count:
            omitted = format_count(self.strata.omitted_count, "stratum", "strata")
            notes.append(f"Left out, for lacking a group: {omitted}.")
        if self.clusters:
            notes.append(
                f"The rows form {self.clusters.codes.max() + 1:,} clusters"
                f"{_format_source(self.clusters.column_name)}, and the intervals allow for the "
                "correlation within each."
            )
        return notes

    def to_record(self) -> Record:
        """Return the design as stored in a file."""
        record: Record = {"strata": None, "clusters": None}
        if self.strata:
            record["strata"] = {
                "codes": self.strata.codes,
                "labels": self.strata.labels,
                "heading": self.strata.column_name,
                "omitted": self.strata.omitted_count,
            }
        if self.clusters:
            record["clusters"] = {
                "codes": self.clusters.codes,
                "heading": self.clusters.column_name,
            }
        return record

    @classmethod
    def from_record(cls, record: Record | None) -> Self | None:
        """Invert `to_record`, or return None for a model that has no design."""
        if record is None:
            return None
        strata = record["strata"]
        if strata:
            strata = Strata(strata["codes"], strata["labels"], strata["heading"], strata["omitted"])
        clusters = record["clusters"]
        if clusters:
            clusters = Clusters(clusters["codes"], clusters["heading"])
        return cls(strata, clusters)


def _format_source(column_name: str | None) -> str:
    return f" (the column {column_name})" if column_name else ""


def _parse_strata(observations: Observations, column: LabelColumn) -> tuple[Strata, Array]:
    """Return the strata that have every group, and a mask of their rows. Others' codes are void."""
    codes, distinct = factorize_labels(
        "strata", column, observations.likelihood.values_name, len(observations)
    )
    labels = format_labels("strata", distinct)
    group_sizes = observations.totals.size
    group_count = np.count_nonzero(group_sizes)
    if group_count < 2:
        raise ParameterError(
            "strata",
            f"requires at least 2 groups with data to compare within them, got {group_count}. "
            "Pass groups, or omit strata.",
        )
    sizes = observations.broadcast_to_rows(observations.size)
    occupied_cells = np.unique((codes * observations.group_count + observations.group)[sizes > 0])
    cell_strata, cell_groups = np.divmod(occupied_cells, observations.group_count)
    is_complete = np.bincount(cell_strata, minlength=len(labels)) == group_count
    is_kept = is_complete[codes]
    if sizes[is_kept].sum() < sizes.sum() / 2:
        stratum_counts = np.bincount(cell_groups, minlength=observations.group_count)
        sparsest = np.where(group_sizes > 0, stratum_counts, np.inf).argmin()
        raise ParameterError(
            "strata",
            "must be crossed with the groups, but most of the data are in strata that lack a "
            f"group: {(observations.labels or ())[sparsest]} is in {stratum_counts[sparsest]:,} of "
            f"{len(labels):,}. Drop that group or merge strata. For labels that each lie within "
            "one group, use clusters.",
        )
    new_codes = (np.cumsum(is_complete) - 1)[codes]
    kept_labels = tuple(compress(labels, is_complete))
    omitted_count = len(labels) - len(kept_labels)
    return Strata(new_codes, kept_labels, get_column_name(column), omitted_count), is_kept


def get_cluster_groups(observations: Observations, codes: Array) -> Array:
    """Return the group of each cluster. If a cluster spans groups, return one of them."""
    cluster_groups = np.empty(codes.max() + 1, int)
    cluster_groups[codes] = observations.group
    return cluster_groups


def _parse_clusters(observations: Observations, column: LabelColumn) -> Clusters:
    codes, distinct = factorize_labels(
        "clusters", column, observations.likelihood.values_name, len(observations)
    )
    is_crossed = get_cluster_groups(observations, codes)[codes] != observations.group
    if is_crossed.any():
        index = int(is_crossed.argmax())
        raise ElementError(
            "clusters",
            index,
            f"is {str(distinct[codes[index]])!r}, which is also in another group, so the groups "
            "are not independent. Give each cluster one group. If every label has rows in every "
            "group, use strata.",
        )
    return Clusters(codes, get_column_name(column))


def count_units(observations: Observations, design: Design) -> Array:
    """Count each group's independent units: its clusters, or else its rows."""
    if design.clusters is None:
        return observations.sum_by_group(1)
    cluster_groups = get_cluster_groups(observations, design.clusters.codes)
    return np.bincount(cluster_groups, minlength=observations.group_count)


def _validate_unit_counts(observations: Observations, design: Design) -> None:
    """Raise unless the units are enough to estimate each group's variance from them."""
    name, noun = ("clusters", "clusters") if design.clusters else ("strata", "rows")
    unit_counts = count_units(observations, design)
    is_small = (unit_counts > 0) & (unit_counts < MIN_UNIT_COUNT)
    if is_small.any():
        subject = ""
        if observations.labels:
            subject = f" in {format_list(compress(observations.labels, is_small), 4)}"
        raise ParameterError(
            name,
            f"requires at least {MIN_UNIT_COUNT} {noun} in each group to estimate their variance, "
            f"got {unit_counts[is_small].min():.0f}{subject}. Collect more, or drop such groups.",
        )
    min_total = np.count_nonzero(unit_counts) + design.stratum_count + MIN_UNIT_COUNT - 2
    if unit_counts.sum() < min_total:
        raise ParameterError(
            "strata",
            f"has {design.stratum_count:,} labels, which requires at least {min_total:,} {noun}, "
            f"got {unit_counts.sum():,.0f}. Merge strata.",
        )


def apply_design(
    observations: Observations, strata: LabelColumn | None, clusters: LabelColumn | None
) -> tuple[Observations, Design | None]:
    """Validate `strata` and `clusters`. Return the rows that they use, and their design."""
    if strata is None and clusters is None:
        return observations, None
    is_kept = observations.broadcast_to_rows(observations.size) > 0
    design = Design(None, None)
    if strata is not None:
        parsed_strata, is_in_complete_stratum = _parse_strata(observations, strata)
        is_kept &= is_in_complete_stratum
        design = replace(design, strata=parsed_strata._replace(codes=parsed_strata.codes[is_kept]))
    if clusters is not None:
        codes, column_name = _parse_clusters(observations, clusters)
        if not is_kept.any():
            raise ParameterError("clusters", "requires data, but every row has a size of 0.")
        is_used = np.bincount(codes[is_kept]) > 0
        new_codes = (np.cumsum(is_used) - 1)[codes[is_kept]]
        design = replace(design, clusters=Clusters(new_codes, column_name))
    observations = observations.select_rows(is_kept)
    if design.clusters or not observations.likelihood.is_count:  # Counts imply their variance.
        _validate_unit_counts(observations, design)
    return observations, design


def select_stratum(
    observations: Observations, design: Design, index: int
) -> tuple[Observations, Design | None]:
    """Return the rows and the design of one stratum. Raise if it has too few units."""
    assert design.strata
    is_selected = design.strata.codes == index
    clusters = design.clusters.codes[is_selected] if design.clusters else None
    rows = observations.select_rows(is_selected)
    return apply_design(rows, design.strata.codes[is_selected], clusters)
