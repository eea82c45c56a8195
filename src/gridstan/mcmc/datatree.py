"""Convert a sampler's output to ArviZ's container."""

from collections.abc import Sequence, Set

import numpy as np
import xarray as xr
from arviz_base import from_dict

from gridstan.engines.sampler_output import SamplerOutput
from gridstan.mcmc.model_checking import CheckingGroups
from gridstan.models.coordinates import SAMPLE_DIMS, Coordinates, Label
from gridstan.parameter_index import AxisLabels
from gridstan.typing import Record

DECLARED_ATTRIBUTE = "declared_parameters"
LINEAGE_ATTRIBUTE = "lineage"
# Holds all transitions of a thinned run, whose sample_stats has only the kept ones.
TRANSITIONS_GROUP = "transition_stats"


def _make_unique(name: str, reserved: Set[str]) -> str:
    """Append underscores, since xarray silently drops a variable that is named like an axis."""
    while name in reserved:
        name += "_"
    return name


def _create_dims_and_coords(
    labels: AxisLabels, coordinates: Coordinates
) -> tuple[dict[str, list[str]], dict[str, list[Label]]]:
    """Return ArviZ's `dims` and `coords`. An unnamed axis gets ArviZ's default name."""
    dims = {}
    coords = {dim: list(values) for dim, values in coordinates.coords.items()}
    reserved = set(labels).union(coords, *coordinates.dims.values())
    for name, axes in labels.items():
        dims[name] = list(coordinates.get_dims(name))
        for axis in range(len(dims[name]), len(axes)):
            dims[name].append(_make_unique(f"{name}_dim_{axis}", reserved))
        for dim, axis_labels in zip(dims[name], axes, strict=True):
            if list(axis_labels) != [str(index + 1) for index in range(len(axis_labels))]:
                coords.setdefault(dim, list(axis_labels))
    return dims, coords


def _create_transitions_dataset(output: SamplerOutput) -> xr.Dataset:
    return xr.Dataset(
        {name: (("chain", "transition"), values) for name, values in output.transitions.items()},
        coords={"chain": np.arange(1, output.size[0] + 1)},
        attrs={"share_seen": output.recorded_transition_fraction},
    )


def create_datatree(
    output: SamplerOutput,
    labels: AxisLabels,
    coordinates: Coordinates,
    checking_groups: CheckingGroups,
    declared: Sequence[str] | None,
    attributes: Record,
) -> xr.DataTree:
    """Build the tree, with 1-based coordinates. The posterior group keeps every variable."""
    dims, coords = _create_dims_and_coords(labels, coordinates)
    reserved = set(SAMPLE_DIMS).union(labels, coords, *dims.values())

    def rename_variables(values: Record) -> Record:
        return {
            _make_unique(name, reserved) if name in SAMPLE_DIMS else name: value
            for name, value in values.items()
        }

    statistics = dict(output.statistics)
    if "max_treedepth" in attributes and "tree_depth" in statistics:  # For ArviZ's diagnose.
        is_saturated = statistics["tree_depth"] >= attributes["max_treedepth"]
        statistics["reached_max_treedepth"] = is_saturated
    groups = {
        "sample_stats": statistics,
        **checking_groups.arrays,
        "warmup_posterior": output.warmup_draws,
        "warmup_sample_stats": output.warmup_statistics,
    }
    groups = {"posterior": output.draws} | {key: arrays for key, arrays in groups.items() if arrays}
    tree: xr.DataTree = from_dict(
        {key: rename_variables(dict(arrays)) for key, arrays in groups.items()},
        sample_dims=SAMPLE_DIMS,
        dims=rename_variables({**dims, **checking_groups.dims}),
        coords=coords,
        index_origin=1,
        save_warmup=True,
        check_conventions=False,
    )
    if checking_groups.omitted:
        tree.attrs["left_out"] = checking_groups.omitted
    posterior_attributes = tree["posterior"].attrs
    for key, value in attributes.items():
        # netCDF takes only numbers and text as attributes. ArviZ's own are not replaced.
        posterior_attributes.setdefault(key, value if type(value) in (int, float) else str(value))
    if declared is not None:
        posterior_attributes[DECLARED_ATTRIBUTE] = " ".join(
            rename_variables(dict.fromkeys(declared))
        )
    if any(values.shape != output.size for values in output.transitions.values()):
        tree[TRANSITIONS_GROUP] = _create_transitions_dataset(output)
    return tree
