"""Create figures, and lay out their panels, axis labels and legend."""

import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, override

import matplotlib.style
from matplotlib import pyplot, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from gridstan.errors import ParameterError
from gridstan.formatting import format_list
from gridstan.plots import fonts, style
from gridstan.validation import create_parameter_error

# The sizes of figures with one panel, in inches.
PANEL_SIZE = (5.8, 3.7)
_WIDE_PANEL_SIZE = (7.5, 3.0)
_MAX_WIDE_PANELS_IN_ONE_COLUMN = 6
_REPORT_STYLE = {
    "figure.dpi": 110,
    "axes.edgecolor": "#777777",
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
}
_MIN_COMPACT_ROW_COUNT = 20  # From this many rows, the spacing and the font are smaller.
_MAX_LABEL_LENGTH = 40
_LABEL_PREFIX_LENGTH = 24
_LABEL_SUFFIX_LENGTH = 14
_TICK_STEPS = [1, 2, 5, 10]
_LEGEND_HANDLE_WIDTH_EM = 3.5
_CHARACTER_WIDTH_EM = 0.55
_MAX_LEGEND_HEIGHT_FRACTION = 0.6  # Of the axes' height, so that the data stay visible.
_LEGEND_OPTIONS = {"frameon": False, "handlelength": 1.7, "columnspacing": 1.2}
_GREEK_LETTERS = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "eta": "η", "theta": "θ", "kappa": "κ",
    "lambda": "λ", "mu": "μ", "nu": "ν", "rho": "ρ", "sigma": "σ", "tau": "τ", "phi": "φ",
}  # fmt: skip

_is_in_report = ContextVar("is_in_report", default=False)


def _close_on_display(figure: Figure, **_: object) -> dict[str, object]:
    """Implement `_repr_mimebundle_`, which IPython calls when it displays a figure.

    The inline backend displays every open figure at the end of a cell, which would duplicate this
    one. The bundle is empty, so that the image has the format that the user configured.
    """
    if "inline" in (matplotlib.get_backend(auto_select=False) or ""):
        pyplot.close(figure)
    return {}


class GridstanFigure(Figure):
    """A figure that displays once in a notebook, and blocks in `show` in a script."""

    _repr_mimebundle_ = _close_on_display

    def render_png(self) -> bytes:
        """Render a PNG in one pass. `savefig` takes two: for the layout and for the image."""
        buffer = io.BytesIO()
        original_canvas = self.canvas
        agg_canvas: Any = FigureCanvasAgg(self)  # Its `print_png` is untyped.
        try:
            agg_canvas.print_png(buffer, pil_kwargs={"compress_level": 2})
        finally:
            self.set_canvas(original_canvas)
        return buffer.getvalue()

    @override
    def show(self, warn: bool = True) -> None:
        pyplot.show()  # `Figure.show` runs no event loop, so a script's window would close at once.


@contextmanager
def use_report_style() -> Iterator[None]:
    """Create figures with a fixed style and without pyplot, so that they need no display."""
    token = _is_in_report.set(True)
    try:
        with matplotlib.style.context(["default", _REPORT_STYLE]):
            yield
    finally:
        _is_in_report.reset(token)


def format_user_text(text: str) -> str:
    """Truncate user-supplied `text`, and escape `$` so that it is not parsed as mathtext."""
    text = fonts.replace_missing_glyphs(text)
    if len(text) > _MAX_LABEL_LENGTH:
        text = f"{text[:_LABEL_PREFIX_LENGTH]}…{text[-_LABEL_SUFFIX_LENGTH:]}"
    return text.replace("$", r"\$")


def format_legend_label(text: str) -> str:
    """Format user-supplied `text` for a legend, which skips labels that start with `_`."""
    label = format_user_text(text)
    return f" {label}" if text.startswith("_") else label


def format_parameter(name: str) -> str:
    """Format the name of a parameter, or of a difference of two, with Greek letters."""
    terms = []
    for term in name.split(" − "):
        variable, bracket, index = term.partition("[")
        terms.append(_GREEK_LETTERS.get(variable, variable) + bracket + index)
    return format_user_text(" − ".join(terms))


def format_axes(ax: Axes, x_label: str, y_label: str, *, from_zero: bool = False) -> None:
    """Set the axis labels, the spines and the ticks.

    With `from_zero`, the y axis spans 0 to the highest artist, including those of earlier plots.
    """
    ax.set(xlabel=x_label, ylabel=y_label)
    if from_zero:
        ax.autoscale(axis="y")
        ax.set_ylim(bottom=0)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_locator()) is ticker.AutoLocator:
            axis.set_major_locator(ticker.MaxNLocator("auto", steps=_TICK_STEPS))
            formatter = axis.get_major_formatter()
            if isinstance(formatter, ticker.ScalarFormatter):
                formatter.set_powerlimits((-3, 6))


def set_integer_ticks(ax: Axes) -> None:
    """Restrict the ticks of the x axis to integers."""
    locator = ticker.MaxNLocator("auto", integer=True, steps=_TICK_STEPS, min_n_ticks=1)
    ax.xaxis.set_major_locator(locator)


def set_row_labels(ax: Axes, labels: Sequence[str]) -> None:
    """Label y = 0, 1, ..., with the first row at the top."""
    font_size = "medium" if len(labels) < _MIN_COMPACT_ROW_COUNT else "small"
    ax.set_yticks(range(len(labels)), labels, fontsize=font_size)
    ax.set_ylim(len(labels) - 0.4, -0.6)


def compute_rows_height(row_count: int) -> float:
    """Return the height in inches of a figure with `row_count` labeled rows."""
    row_height = 0.3 if row_count < _MIN_COMPACT_ROW_COUNT else 0.17
    # `scale_figure_size` applies the font scale again, so rows grow in proportion to the font.
    return 1.3 + row_count * row_height * style.get_font_scale()


def _collect_legend_handles(axes: Sequence[Axes], extra_handles: Sequence[Artist]) -> list[Artist]:
    """Return one artist for each distinct label, with those of `extra_handles` first."""
    handles = list(extra_handles)
    for ax in axes:
        handles += ax.get_legend_handles_labels()[0]
    return list({handle.get_label(): handle for handle in handles}.values())


def _add_figure_legend(figure: Figure, extra_handles: Sequence[Artist]) -> None:
    """Widen `figure` for a legend on the right, where it overlaps neither data nor titles."""
    if handles := _collect_legend_handles(figure.axes, extra_handles):
        legend = figure.legend(handles=handles, loc="outside right center", **_LEGEND_OPTIONS)
        max_length = max(len(text.get_text()) for text in legend.get_texts())
        width_em = _LEGEND_HANDLE_WIDTH_EM + _CHARACTER_WIDTH_EM * max_length
        width_inches = width_em * legend.prop.get_size_in_points() / 72
        figure.set_figwidth(figure.get_figwidth() + width_inches)


def _add_axes_legend(ax: Axes, extra_handles: Sequence[Artist]) -> None:
    """Extend the y axis for a legend above the data, since the caller owns the space outside."""
    handles = _collect_legend_handles([ax], extra_handles)
    if not handles:
        return
    for ncols in range(min(len(handles), 4), 0, -1):
        legend = ax.legend(handles=handles, loc="upper right", ncols=ncols, **_LEGEND_OPTIONS)
        fonts.add_fallback_fonts(legend)
        extent = legend.get_window_extent()
        if extent.width <= ax.bbox.width:
            break
    height_fraction = min(extent.height / ax.bbox.height + 0.06, _MAX_LEGEND_HEIGHT_FRACTION)
    axes_to_data = ax.transAxes + ax.transData.inverted()
    bottom, _ = ax.get_ylim()
    _, top = axes_to_data.transform((0, 1 / (1 - height_fraction)))
    ax.set_ylim(bottom, top)


def _activate_axes(ax: Axes) -> Figure:
    """Return the root figure of `ax`. If pyplot manages it, make both current."""
    if not isinstance(ax, Axes):
        raise create_parameter_error("ax", "be one Matplotlib Axes", ax)
    figure = ax.figure.figure  # `ax.figure` may be a subfigure.
    manager = figure.canvas.manager
    if manager and pyplot.fignum_exists(manager.num) and pyplot.figure(manager.num) is figure:
        figure.sca(ax)
        vars(figure)["_repr_mimebundle_"] = partial(_close_on_display, figure)
    return figure


class FigureContext(NamedTuple):
    """The figure to draw on, and a function with the signature of `Figure.add_subplot`."""

    figure: Figure
    add_axes: Callable[..., Axes]


@contextmanager
def create_figure(
    ax: Axes | None,
    size: tuple[float, float],
    caption: str = "",
    extra_handles: Sequence[Artist] = (),
) -> Iterator[FigureContext]:
    """Yield a new figure of `size` inches, or the figure of `ax`, and add its legend on exit.

    With `ax`, `add_axes` always returns it. `caption` applies only to a new figure, and
    `extra_handles` are added to the legend. A new figure is closed on an exception, so that it is
    not displayed empty.
    """
    if ax is not None:
        yield FigureContext(_activate_axes(ax), lambda *_: ax)
        fonts.add_fallback_fonts(ax)
        _add_axes_legend(ax, extra_handles)
        return
    create: Callable[..., Figure] = partial(pyplot.figure, FigureClass=GridstanFigure)
    if _is_in_report.get():
        create = GridstanFigure
    figure = create(figsize=style.scale_figure_size(size), layout="constrained")
    try:
        yield FigureContext(figure, figure.add_subplot)
    except BaseException:
        pyplot.close(figure)
        raise
    if not figure.legends and not any(panel.get_legend() for panel in figure.axes):
        _add_figure_legend(figure, extra_handles)
    if caption:
        color = style.get_muted_color()
        figure.supxlabel(caption, fontsize="small", color=color, x=0.99, ha="right")
    fonts.add_fallback_fonts(figure)


def draw_panels[Content](
    contents: Mapping[str, Content],
    caption: str,
    ax: Axes | None,
    draw_panel: Callable[[Axes, str, Content], None],
    extra_handles: Sequence[Artist] = (),
    is_wide: bool = False,
) -> Figure:
    """Call `draw_panel(axes, name, content)` for each item, in a new figure or on `ax`."""
    panel_count = len(contents)
    if ax is not None and panel_count > 1:
        detail = f"takes one parameter, got {format_list(contents)}. Select one with parameters."
        raise ParameterError("ax", detail)
    if is_wide:
        column_count = 1 if panel_count <= _MAX_WIDE_PANELS_IN_ONE_COLUMN else 2
        row_height = 1.7
        size = _WIDE_PANEL_SIZE
    else:
        column_count = 2 if panel_count == 4 else min(panel_count, 3)
        row_height = 2.7
        size = PANEL_SIZE
    row_count = math.ceil(panel_count / column_count)
    if panel_count > 1:
        size = (8.5, row_count * row_height + 0.3)
    with create_figure(ax, size, caption, extra_handles) as (figure, add_axes):
        for index, (name, content) in enumerate(contents.items(), 1):
            draw_panel(add_axes(row_count, column_count, index), name, content)
    return figure
