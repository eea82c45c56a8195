"""Resolve the arguments of a plot to the marginals that it draws."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from gridstan.analysis.contrast import Contrast
from gridstan.analysis.diagnose import FitLike, as_fit, as_mcmc_fit
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.scipy_prior import parse_scipy_prior
from gridstan.errors import ParameterError
from gridstan.fit import Fit
from gridstan.formatting import format_list
from gridstan.mcmc.convergence import MAX_RHAT, MIN_ESS_PER_CHAIN
from gridstan.mcmc.fit import McmcFit
from gridstan.parameter_index import ParameterSelection
from gridstan.validation import create_parameter_error

type PlotInput = FitLike | Marginal | Contrast | ScipyDistribution
type MarginalSource = Fit | dict[str, Marginal]

# The limits for plots with one row for each parameter.
DEFAULT_ROW_COUNT = 25
MAX_ROW_COUNT = 80
_DEFAULT_PANEL_COUNT = 6
_MAX_PANEL_COUNT = 40
_CONSTANT_RTOL = 1e-14  # An sd of at most this fraction of the mean is rounding error.


@runtime_checkable
class ScipyDistribution(Protocol):
    """A classic or new-style continuous SciPy distribution."""

    def logpdf(self, x: ArrayLike, /) -> ArrayLike:
        """Return the log density at `x`."""


class PlotRequest(NamedTuple):
    """A fit and the parameters requested from it, or marginals that belong to no fit and None."""

    source: MarginalSource
    parameters: ParameterSelection = None


class Selection(NamedTuple):
    """The marginals to draw, by name, and a caption that states what is omitted."""

    marginals: dict[str, Marginal]
    caption: str


def get_fit(marginal: Marginal) -> Fit | None:
    """Return the fit that contains `marginal`; None for a prior, a prediction or a contrast."""
    provenance = marginal.provenance
    if provenance and isinstance(provenance.fit, Fit) and not provenance.draw:
        return provenance.fit
    return None


def get_name(marginal: Marginal) -> str:
    """Return the name of the quantity, or "value" if it has none."""
    return marginal.provenance.name if marginal.provenance else "value"


def get_marginal(source: MarginalSource, name: str) -> Marginal:
    """Return the element `name`, which may be the sampler's `lp__`."""
    if name == "lp__" and isinstance(source, Fit):
        return as_mcmc_fit(source).get_draws(name)
    return source[name]


def _split_elements(marginal: Marginal) -> dict[str, Marginal]:
    """Return the scalar elements by name. Those of a prediction take its fit's group labels."""
    name = get_name(marginal)
    if not marginal.shape:
        return {name: marginal}
    labels: Sequence[object] = range(1, int(np.prod(marginal.shape)) + 1)
    fit = marginal.provenance.fit if marginal.provenance else None
    if isinstance(fit, Fit) and fit.groups:
        labels = fit.groups.labels
    return {f"{name}[{label}]": marginal.get_element(index) for index, label in enumerate(labels)}


def parse_input(x: PlotInput, parameters: ParameterSelection = None) -> PlotRequest:
    """Convert the first two arguments of a plot to a fit, or to scalar marginals."""
    if isinstance(x, Marginal):
        marginal = x
    elif isinstance(x, Contrast):
        marginal = x.create_difference_marginal()
    elif isinstance(x, ScipyDistribution):
        marginal = parse_scipy_prior("x", x)
    else:
        return PlotRequest(as_fit(x), parameters)
    if parameters is not None:
        raise create_parameter_error("parameters", "be omitted unless x is a fit", parameters)
    if fit := get_fit(marginal):
        return PlotRequest(fit, get_name(marginal))
    return PlotRequest(_split_elements(marginal))


def parse_named_fits(fits: Sequence[object]) -> dict[str, object] | None:
    """Return the fits by name if `fits` contains only one mapping, and otherwise None."""
    # A DataTree, which has `children`, is also a mapping, but of one fit's groups.
    if len(fits) != 1 or not isinstance(fits[0], Mapping) or hasattr(fits[0], "children"):
        return None
    fits_by_name = {str(name): fit for name, fit in fits[0].items()}
    if len(fits_by_name) < len(fits[0]):
        raise create_parameter_error("fits", "have names that differ as strings", list(fits[0]))
    return fits_by_name


def list_default_names(fit: Fit) -> list[str]:
    """Return the displayed elements that the diagnosis covers, or all if it covers none."""
    displayed = fit.names.expand(fit.names.displayed_variables)
    diagnosed = set(fit.diagnosis.table.index)
    return [name for name in displayed if name in diagnosed] or displayed


def _sort_by_severity(fit: McmcFit, names: list[str]) -> list[str]:
    """Sort `names` by how far R-hat or the ESS is past its threshold, in decreasing order."""
    table = fit.diagnosis.table.loc[names]
    ess_per_chain = table[["ess_bulk", "ess_tail"]].min(axis=1) / fit.size[0]
    severity = np.fmax((table["rhat"] - 1) / (MAX_RHAT - 1), MIN_ESS_PER_CHAIN / ess_per_chain)
    # Undefined diagnostics are harmless for a constant, and the worst case otherwise.
    for name in severity.index[severity.isna()]:
        is_constant = fit[name].std() <= _CONSTANT_RTOL * np.abs(fit[name].mean())
        severity[name] = 0 if is_constant else np.inf
    return list(severity.sort_values(ascending=False, kind="stable").index)


def _expand_parameters(fit: Fit, parameters: str | Sequence[str]) -> list[str]:
    """Return the element names in `parameters`, which may include an MCMC fit's `lp__`."""
    names = []
    for name in [parameters] if isinstance(parameters, str) else parameters:
        if name == "lp__" and isinstance(fit, McmcFit):
            names.append(name)
        else:
            names += fit.names.expand(name)
    return names


def select_marginals(
    source: MarginalSource,
    parameters: ParameterSelection,
    default_count: int = _DEFAULT_PANEL_COUNT,
    max_count: int = _MAX_PANEL_COUNT,
) -> Selection:
    """Select up to `max_count` marginals, or `default_count` of a fit if `parameters` is None."""
    captions = []
    if not isinstance(source, Fit):
        names = list(source)
    elif parameters is None:
        names = list_default_names(source)
        max_count = default_count
        variables = {source.names.locate(name)[0] for name in names}
        if omitted := [name for name in source.names.displayed_variables if name not in variables]:
            captions.append(f"Not shown: {format_list(omitted, 4)}")
    else:
        names = _expand_parameters(source, parameters)
    if not names:
        raise ParameterError("parameters", "must name at least one parameter to plot, got none.")
    if len(names) > max_count:
        count_text = f"{max_count} " if max_count > 1 else ""
        subset = f"first {count_text}"
        if isinstance(source, McmcFit) and set(names) <= set(source.diagnosis.table.index):
            names = _sort_by_severity(source, names)
            subset = f"{count_text}worst-behaved "
        captions.insert(0, f"The {subset}of {len(names):,} parameters")
    marginals = {name: get_marginal(source, name) for name in names[:max_count]}
    return Selection(marginals, ". ".join(captions))
