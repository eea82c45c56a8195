"""Create an MCMC fit from ArviZ's container, or from Stan's CSV files."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from gridstan.engines.sampler_output import TRANSITION_STATISTICS, SamplerOutput
from gridstan.engines.stan_csv import read_header, read_stan_csv
from gridstan.errors import InputError
from gridstan.fit import FitState
from gridstan.formatting import format_list
from gridstan.mcmc.datatree import DECLARED_ATTRIBUTE, LINEAGE_ATTRIBUTE, TRANSITIONS_GROUP
from gridstan.mcmc.fit import McmcFit, create_numbered_labels
from gridstan.models.coordinates import SAMPLE_DIMS
from gridstan.parameter_index import AxisLabels
from gridstan.rng import compute_fingerprint
from gridstan.typing import Array, Record

_INTEGER_SETTINGS = ("chains", "iterations", "warmup", "thin", "seed", "max_treedepth")


def _get_group(tree: xr.DataTree, name: str) -> xr.Dataset:
    return tree[name].to_dataset() if name in tree.children else xr.Dataset()


def _select_posterior_chains(tree: xr.DataTree, name: str) -> xr.Dataset:
    """Return the group `name`, restricted to the posterior's chains if it has them all."""
    dataset = _get_group(tree, name)
    chains = _get_group(tree, "posterior")["chain"]
    if "chain" in dataset.indexes and chains.isin(dataset["chain"]).all():
        return dataset.sel(chain=chains.to_numpy())
    return dataset


def _extract_arrays(dataset: xr.Dataset, draw_dim: str = "draw") -> dict[str, Array]:
    """Return the numeric variables as floats of shape (chain, draw, *shape)."""
    return {
        str(name): variable.transpose("chain", draw_dim, ...).to_numpy().astype(float, copy=False)
        for name, variable in dataset.data_vars.items()
        if {"chain", draw_dim} <= set(variable.dims) and variable.dtype.kind in "biuf"
    }


def _count_leading_warmup(tree: xr.DataTree, statistics: xr.Dataset, draw_ids: Array) -> int:
    """Count the warm-up iterations that ArviZ leaves at the start of CmdStan's `statistics`.

    It numbers both groups from the same origin, so the coordinates alone do not show them.
    """
    recorded_ids = statistics["draw"].to_numpy()
    excess_count = len(recorded_ids) - (draw_ids.max() - recorded_ids[0] + 1)
    if excess_count <= 0:
        return 0
    if "step_size" in statistics:  # It changes only during warm-up.
        step_sizes = statistics["step_size"].transpose("chain", "draw").to_numpy()
        is_adapting = (step_sizes != step_sizes[:, -1:]).any(axis=0)
        adapting_count = int(np.flatnonzero(is_adapting).max(initial=-1)) + 1
        if adapting_count <= excess_count:
            return adapting_count
    if saved_count := _get_group(tree, "warmup_posterior").sizes.get("draw", 0):
        return saved_count if saved_count <= excess_count else 0
    is_prefix = np.array_equal(draw_ids, recorded_ids[: len(draw_ids)])
    return int(excess_count) if is_prefix else 0


def _get_draw_stride(posterior: xr.Dataset) -> int:
    """Return the step of the draw coordinate, which is above 1 in a thinned container."""
    draw_ids = posterior["draw"].to_numpy()
    if len(draw_ids) < 2 or draw_ids.dtype.kind not in "iu":
        return 1
    return max(int(np.median(np.diff(draw_ids))), 1)


def _align_statistics(tree: xr.DataTree) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the statistics of the posterior's draws, and of all transitions that those span."""
    posterior = _get_group(tree, "posterior")
    statistics = _select_posterior_chains(tree, "sample_stats")
    if not statistics.sizes.get("draw"):
        return xr.Dataset(), xr.Dataset()
    draw_ids = posterior["draw"].to_numpy()
    recorded_ids = statistics["draw"].to_numpy()
    if np.array_equal(draw_ids, recorded_ids):
        return statistics, statistics
    warmup_count = _count_leading_warmup(tree, statistics, draw_ids)
    recorded_ids = recorded_ids[: len(recorded_ids) - warmup_count]
    statistics = statistics.isel(draw=slice(warmup_count, None)).assign_coords(draw=recorded_ids)
    if np.isin(draw_ids, recorded_ids).all():
        stop = draw_ids.max() + _get_draw_stride(posterior)
        is_spanned = (recorded_ids >= draw_ids.min()) & (recorded_ids < stop)
        return statistics.sel(draw=draw_ids), statistics.isel(draw=is_spanned)
    # The coordinates do not match, so every recorded transition counts.
    if len(draw_ids) == len(recorded_ids):
        return statistics, statistics
    return xr.Dataset(), statistics


def _read_output(tree: xr.DataTree, draws: dict[str, Array], thin: int) -> SamplerOutput:
    """Combine `draws`, each of which stands for `thin` transitions, with the other groups."""
    statistics, spanned_statistics = _align_statistics(tree)
    if TRANSITIONS_GROUP in tree.children:
        group = _select_posterior_chains(tree, TRANSITIONS_GROUP)
        transitions = _extract_arrays(group, "transition")
        recorded_fraction = float(group.attrs.get("share_seen", 1))
    else:
        arrays = _extract_arrays(spanned_statistics)
        transitions = {name: arrays[name] for name in TRANSITION_STATISTICS if name in arrays}
        recorded_count = spanned_statistics.sizes.get("draw", 0)
        draw_count = tree["posterior"].sizes["draw"]
        recorded_fraction = recorded_count / (draw_count * thin)
        if recorded_count > (draw_count - 1) * thin:  # The last draw may stand for fewer.
            recorded_fraction = 1.0
    return SamplerOutput(
        draws=draws,
        statistics=_extract_arrays(statistics),
        warmup_draws=_extract_arrays(_select_posterior_chains(tree, "warmup_posterior")),
        warmup_statistics=_extract_arrays(_select_posterior_chains(tree, "warmup_sample_stats")),
        transitions=transitions,
        recorded_transition_fraction=recorded_fraction,
    )


def _read_settings(posterior: xr.Dataset) -> Record:
    settings = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in posterior.attrs.items()
        if name not in (DECLARED_ATTRIBUTE, LINEAGE_ATTRIBUTE)
    }
    for name in _INTEGER_SETTINGS:
        if not isinstance(settings.get(name, 0), int):  # Another program uses the name otherwise.
            del settings[name]
    settings["thin"] = max(settings.get("thin", 1), 1) * _get_draw_stride(posterior)
    return settings


def _read_labels(posterior: xr.Dataset, variables: Iterable[str]) -> AxisLabels:
    labels = {}
    for name in variables:
        dims = [dim for dim in posterior[name].dims if dim not in SAMPLE_DIMS]
        axes = [list(map(str, posterior[dim].to_numpy())) for dim in dims]
        if len(set(map(",".join, itertools.product(*axes)))) < math.prod(map(len, axes)):
            raise InputError(f"The labels of {name} repeat. Give each element a unique label.")
        labels[name] = axes
    return labels


def _read_declared(posterior: xr.Dataset, labels: AxisLabels) -> list[str] | None:
    """Return the parameters' names, or None if they are unknown or were all dropped or renamed."""
    if DECLARED_ATTRIBUTE not in posterior.attrs:
        return None
    declared = str(posterior.attrs[DECLARED_ATTRIBUTE]).split()
    if declared and labels.keys().isdisjoint(declared):
        return None
    return declared


def _compute_lineage(output: SamplerOutput) -> str:
    """Identify a run by its log density, which is the same in everything derived from it."""
    values = output.statistics.get("lp", np.zeros(1))
    if values.min() == values.max() and output.draws:
        values = output.draws[min(output.draws)]
    return f"{compute_fingerprint(values.astype(float)):032x}"


def from_datatree(tree: xr.DataTree) -> McmcFit:
    """Create a fit without a model from `tree`, or from the parent of a posterior node."""
    if tree.name == "posterior" and tree.parent is not None:
        tree = tree.parent
    posterior = _get_group(tree, "posterior")
    draws = _extract_arrays(posterior)
    if not any(values.size for values in draws.values()):
        raise InputError(
            "The DataTree must have a posterior group of numbers by chain and draw, got the "
            f"groups: {format_list(tree.children) or 'none'}."
        )
    labels = _read_labels(posterior, draws)
    settings = _read_settings(posterior)
    output = _read_output(tree, draws, settings["thin"])
    lineage = str(posterior.attrs.get(LINEAGE_ATTRIBUTE) or _compute_lineage(output))
    declared = _read_declared(posterior, labels)
    state = FitState(lineage=lineage)
    fit = McmcFit(output, labels, declared=declared, settings=settings, state=state)
    fit.datatree = tree  # Fills the cache, keeping the groups that a SamplerOutput does not hold.
    return fit


def from_csv(paths: Sequence[Path]) -> McmcFit:
    """Create a fit without a model from Stan's CSV files, one for each chain."""
    output = read_stan_csv(paths)
    header = read_header(paths[0])
    return McmcFit(
        output,
        create_numbered_labels(output.draws),
        settings={"max_treedepth": header.max_treedepth, "thin": header.thin},
        state=FitState(lineage=_compute_lineage(output)),
    )
