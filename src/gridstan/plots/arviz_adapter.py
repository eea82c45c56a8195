"""Call `arviz_plots` on existing axes. ArviZ and xarray are imported on use, as they are slow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gridstan.plots import style
from gridstan.typing import Array

if TYPE_CHECKING:
    from xarray import DataArray

# The visuals that `plot_dist` adds to the distribution by default.
_DISABLED_DIST_VISUALS: dict[str, object] = dict.fromkeys(
    ("credible_interval", "point_estimate", "point_estimate_text", "title", "remove_axis"), False
)


def to_data_array(values: Array, draw_numbers: Array | None = None) -> DataArray:
    """Label `values`, of shape (chain, draw) or (chain, draw, row), for ArviZ."""
    import xarray as xr

    chain_count, draw_count = values.shape[:2]
    if draw_numbers is None:
        draw_numbers = np.arange(draw_count)
    coords = {"chain": np.arange(chain_count), "draw": draw_numbers}
    return xr.DataArray(values, coords, ("chain", "draw", "row")[: values.ndim])


def call_arviz_plot(
    function_name: str, ax: Axes, data: DataArray, observed: Array | None = None, **options: Any
) -> list[Line2D]:
    """Call `arviz_plots.<function_name>` on `ax`, and return the lines that it adds.

    `data` holds posterior draws, or replications of `observed`. For posterior draws, each index of
    the first dimension has a separate line and color, unless `sample_dims` reduces that dimension.
    """
    import arviz_plots
    import xarray as xr

    dataset = xr.Dataset({"x": data})
    groups = {"posterior": dataset}
    aesthetics: dict[str, object] = {"aes": {}}
    if observed is not None:
        observed_dataset = xr.Dataset({"x": ("row", observed)})
        groups = {"posterior_predictive": dataset, "observed_data": observed_dataset}
    elif data.dims[0] not in options.get("sample_dims", ()):
        aesthetics = {"aes": {"color": [data.dims[0]]}, "color": style.get_colors(len(data))}
    targets = xr.DataTree.from_dict({"plot": xr.Dataset({"x": np.array(ax, dtype=object)})})
    collection = arviz_plots.PlotCollection(dataset, targets, backend="matplotlib", **aesthetics)
    previous_line_count = len(ax.lines)
    plot = getattr(arviz_plots, function_name)
    plot(xr.DataTree.from_dict(groups), plot_collection=collection, backend="matplotlib", **options)
    return list(ax.lines[previous_line_count:])


def draw_distribution(
    ax: Axes, kind: str, values: Array, stat_options: Mapping[str, object], **visuals: object
) -> list[Line2D]:
    """Draw `plot_dist` of `kind` "kde", "hist" or "ecdf": one line, or one a row if 2-D."""
    return call_arviz_plot(
        "plot_dist",
        ax,
        to_data_array(np.atleast_2d(values)),
        kind=kind,
        visuals=_DISABLED_DIST_VISUALS | visuals,
        sample_dims=["chain", "draw"] if values.ndim == 1 else ["draw"],
        stats={"dist": stat_options},
    )
