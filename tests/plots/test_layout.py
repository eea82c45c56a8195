"""The integration of figures with pyplot, notebooks and styles."""

import matplotlib
import nbformat
import numpy as np
import pytest
from helpers import make_datatree
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from nbclient import NotebookClient

import gridstan as gs
from gridstan import plots

SETUP = """import gridstan as gs
fit = gs.fit_exact(gs.beta_binomial(9, 10))
gs.write_report("a.html", fit)
from matplotlib import pyplot"""
IMAGE_COUNTS_BY_CELL = {
    SETUP: 0,
    "for _ in range(3): gs.plots.density(fit)": 3,
    "gs.plots.density(fit)": 1,
    "figure = gs.plots.density(fit)": 1,
    "figure": 1,
    "gs.plots.density(fit); pyplot.title('Mine')": 1,
    "gs.plots.density(fit).show()": 1,
    "display(gs.plots.density(fit))": 1,
    "_, (a, b) = pyplot.subplots(1, 2); gs.plots.update(fit, ax=a); gs.plots.density(fit, ax=b)": 1,
    "pyplot.plot([1, 2]); gs.plots.density(fit)": 2,
}


@pytest.fixture(scope="module")
def exact_fit(coin_model):
    return gs.fit_exact(coin_model)


@pytest.fixture(scope="module")
def draws():
    return make_datatree(x=np.random.default_rng(1).normal(size=(4, 200)))


def get_rendered_texts(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if text.get_text()]


@pytest.mark.slow
def test_each_figure_is_displayed_once_in_a_notebook(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, IMAGE_COUNTS_BY_CELL))
    )
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    image_counts = [
        sum("image/png" in output.get("data", ()) for output in cell.outputs)
        for cell in notebook.cells
    ]
    assert image_counts == list(IMAGE_COUNTS_BY_CELL.values())


def test_new_figure_becomes_current_in_pyplot(exact_fit):
    figure = plots.density(exact_fit)
    figure.render_png()
    pyplot.title("Mine")
    assert pyplot.gcf() is figure
    assert figure.axes[0].get_title() == "Mine"
    assert figure.canvas.manager.canvas is figure.canvas


def test_existing_axes_become_current(exact_fit):
    _, (left, _) = pyplot.subplots(1, 2)
    pyplot.figure()
    plots.density(exact_fit, ax=left)
    assert pyplot.gca() is left


def test_failed_plot_closes_its_figure(exact_fit):
    with pytest.raises(gs.InputError, match="size"):
        plots.histogram(exact_fit, size=0)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("name", ["overview", "intervals", "convergence", "rank"])
@pytest.mark.slow
def test_text_and_lines_are_visible_on_a_dark_background(name, draws):
    with pyplot.style.context("dark_background"):
        figure = getattr(plots, name)(draws)
        colors = [
            artist.get_color() for artist in [*get_rendered_texts(figure), *figure.axes[0].lines]
        ]
    assert to_rgb(figure.get_facecolor()) == (0, 0, 0)
    assert min(max(to_rgb(color)) for color in colors) > 0.5


@pytest.mark.parametrize("name", ["overview", "intervals", "convergence"])
@pytest.mark.slow
def test_all_text_scales_with_the_font_size(name, draws):
    with matplotlib.rc_context({"font.size": 20}):
        assert (
            min(text.get_fontsize() for text in get_rendered_texts(getattr(plots, name)(draws)))
            > 16
        )


@pytest.mark.parametrize("is_existing_axes", [False, True])
@pytest.mark.parametrize("name", ["trace", "rank", "histogram"])
@pytest.mark.slow
def test_legend_does_not_overlap_the_data(name, is_existing_axes, draws):
    ax = pyplot.subplots(1, 2, figsize=(8, 3))[1][0] if is_existing_axes else None
    figure = getattr(plots, name)(draws, ax=ax)
    figure.draw_without_rendering()
    legend_extent = (ax.get_legend() if is_existing_axes else figure.legends[0]).get_window_extent()
    data_extent = figure.axes[0].dataLim.transformed(figure.axes[0].transData)
    assert not legend_extent.overlaps(data_extent)


def test_second_density_on_the_same_axes_extends_the_y_limit(exact_fit):
    ax = pyplot.axes()
    plots.density(exact_fit, ax=ax)
    plots.density(gs.fit_exact(gs.beta_binomial(900, 1000)), ax=ax)
    assert ax.get_ylim()[1] > ax.lines[-1].get_ydata().max()


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda fit: plots.density(fit, ax="left"), "ax"),
        (lambda fit: plots.histogram(fit, ax=pyplot.subplot()), "ax"),
        (lambda fit: plots.density(fit, []), "parameters"),
        (lambda fit: plots.density(fit["theta[A]"], "theta"), "parameters"),
        (lambda fit: plots.density(fit, shade=("a", "b")), "shade"),
        (lambda fit: plots.compare(fit["theta[A]"], parameters="theta"), "parameters"),
        (lambda fit: plots.compare({1: fit, "1": fit}), "fits"),
        (lambda fit: plots.compare({}), "fits"),
        (plots.grid, "fit"),
        (plots.trace, "x"),
    ],
)
def test_invalid_argument_is_named_in_the_error(call, parameter):
    fit = gs.fit_exact(gs.beta_binomial([3, 9], 20, groups=["A", "B"]))
    with pytest.raises(gs.InputError) as raised:
        call(fit)
    assert raised.value.parameter == parameter
