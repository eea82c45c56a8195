"""Plots of fits. Each function returns a Matplotlib figure, which is pyplot's current figure.

`parameters` names variables or elements. If there are too many, a plot draws a subset, with the
worst MCMC diagnostics first, and says so in a caption. `ax` draws one panel on existing axes.
"""

from gridstan.plots.chains import (
    autocorrelation,
    convergence,
    density_overlay,
    overview,
    pairs,
    rank,
    trace,
)
from gridstan.plots.comparison import compare
from gridstan.plots.forest import intervals
from gridstan.plots.grids import grid, update
from gridstan.plots.posterior import density, histogram
from gridstan.plots.predictive import predictive

__all__ = [
    "autocorrelation",
    "compare",
    "convergence",
    "density",
    "density_overlay",
    "grid",
    "histogram",
    "intervals",
    "overview",
    "pairs",
    "predictive",
    "rank",
    "trace",
    "update",
]
