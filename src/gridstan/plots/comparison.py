"""Overlay the densities of several fits or marginals."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridstan.distributions.marginal import Marginal
from gridstan.errors import ParameterError
from gridstan.fit import Fit
from gridstan.formatting import format_list
from gridstan.parameter_index import ParameterSelection
from gridstan.plots import artists, layout, selection
from gridstan.plots.artists import LabeledMarginal
from gridstan.plots.posterior import format_method
from gridstan.plots.selection import PlotInput, PlotRequest, get_marginal, get_name
from gridstan.validation import create_parameter_error

# A scalar marginal is drawn in every panel. A request has a different marginal for each panel.
type _Operand = Marginal | PlotRequest


def _parse_operand(x: PlotInput) -> _Operand:
    request = selection.parse_input(x)
    source, parameters = request
    names = source.names.expand(parameters or []) if isinstance(source, Fit) else list(source)
    return source[names[0]] if len(names) == 1 else request


def _get_panel_marginal(operand: _Operand, name: str) -> Marginal:
    return operand if isinstance(operand, Marginal) else get_marginal(operand.source, name)


def _format_operand(operand: _Operand) -> str:
    """Label a fit by its method, and a marginal by its name and its formula or method."""
    if isinstance(operand, PlotRequest):
        return format_method(operand.source) if isinstance(operand.source, Fit) else "Array"
    parts = []
    if operand.provenance:
        parts.append(layout.format_parameter(get_name(operand)))
    if formula := operand.format_formula():
        parts.append(formula)
    elif fit := selection.get_fit(operand):
        parts.append(format_method(fit))
    return ", ".join(parts) or "Prior"


def _make_unique(labels: Iterable[str]) -> list[str]:
    """Append 2, 3, ... to each repetition of a label."""
    counts = Counter[str]()
    numbered = []
    for label in labels:
        counts[label] += 1
        numbered.append(f"{label} {counts[label]}" if counts[label] > 1 else label)
    return numbered


def _find_common_parameters(requests: Sequence[PlotRequest]) -> ParameterSelection:
    """Return the parameters that all `requests` have, or None if they are the first's default."""
    first_source, parameters = requests[0]
    if parameters is not None or not isinstance(first_source, Fit):
        return parameters
    sources = [request.source for request in requests]
    defaults = selection.list_default_names(first_source)
    for names in (defaults, first_source.names.expand(first_source.names.displayed_variables)):
        if common := [name for name in names if all(name in source for source in sources)]:
            return None if common == defaults else common
    available = "; ".join(format_list(source, 4) for source in sources)
    raise ParameterError(
        "fits",
        f"have no parameter in common ({available}). Pass one marginal of each, such as "
        "fit['theta'].",
    )


def _find_common_name(marginals: Iterable[Marginal]) -> str:
    """Return the name of the element or the variable that all `marginals` share, or "value"."""
    names = set(map(get_name, marginals))
    if len(names) > 1:
        names = {name.partition("[")[0] for name in names}
    return names.pop() if len(names) == 1 else "value"


def _draw_methods(ax: Axes, series: list[LabeledMarginal], name: str) -> None:
    """Draw fits of one model. Their curves should coincide, so each must show under the others."""
    if exact := next((entry for entry in series if entry.marginal.is_closed_form), None):
        artists.draw_dashed_density(ax, exact.marginal, exact.label)
        series.remove(exact)
    artists.draw_marginals(ax, series, name, first_line_width=4 if len(series) > 1 else 2)


def compare(
    *fits: PlotInput | Mapping[str, PlotInput],
    parameters: ParameterSelection = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the densities of several fits on the same axes.

    Parameters
    ----------
    *fits : Fit, DataTree, CmdStanMCMC, Marginal, Contrast, SciPy distribution or mapping
        Fits of one model, labeled by method; or one mapping from labels to fits of different
        models. A single marginal, such as a prior, is drawn in every panel.
    parameters : str or sequence of str, optional
        Variables or elements, each with one panel. The default is up to 6 that all fits have.
    ax : matplotlib.axes.Axes, optional
        The axes to draw a single panel on. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Raises
    ------
    InputError
        If `fits` is empty, or the fits have no parameter in common.

    Examples
    --------
    >>> import gridstan as gs
    >>> model = gs.beta_binomial(9, 10)
    >>> figure = gs.plots.compare(gs.fit_exact(model), gs.fit_grid(model))
    >>> [text.get_text() for text in figure.legends[0].texts]
    ['Exact', 'Grid']
    """
    fits_by_name = selection.parse_named_fits(fits)
    if not fits or fits_by_name == {}:
        raise ParameterError("fits", "must contain at least one fit, got none.")
    inputs = cast(Iterable[PlotInput], fits_by_name.values() if fits_by_name else fits)
    operands = list(map(_parse_operand, inputs))
    if fits_by_name:
        labels = _make_unique(map(layout.format_legend_label, fits_by_name))
    else:
        labels = _make_unique(map(_format_operand, operands))
    requests = [operand for operand in operands if isinstance(operand, PlotRequest)]
    scalars = [operand for operand in operands if isinstance(operand, Marginal)]

    def draw_panel(ax: Axes, name: str, _: object) -> None:
        marginals = (_get_panel_marginal(operand, name) for operand in operands)
        series = list(map(LabeledMarginal, labels, marginals, strict=True))
        if fits_by_name or scalars:
            artists.draw_marginals(ax, series, name)
        else:
            _draw_methods(ax, series, name)

    if requests:
        if parameters is None:
            parameters = _find_common_parameters(requests)
        panels, caption = selection.select_marginals(requests[0].source, parameters)
        return layout.draw_panels(panels, caption, ax, draw_panel)
    if parameters is not None:
        raise create_parameter_error("parameters", "be omitted unless fits has a fit", parameters)
    return layout.draw_panels({_find_common_name(scalars): None}, "", ax, draw_panel)
