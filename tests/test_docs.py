"""The docs and notebooks match the code."""

import inspect
import math
import re
import shlex
import shutil
from functools import partial

import nbformat
import pytest
from helpers import PROJECT_ROOT
from nbclient import NotebookClient

import gridstan as gs
from gridstan.fit import Fit
from gridstan.grid.fit import GridFit
from gridstan.mcmc.fit import McmcFit

PAGES = [PROJECT_ROOT / "README.md", *sorted(PROJECT_ROOT.glob("docs/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if "```python" in page.read_text()]
API_TEXT = (PROJECT_ROOT / "docs/api.md").read_text()
PLOTS_SECTION = API_TEXT.split("## Plots")[1]
FUNCTION_NAMES = [name for name in gs.__all__ if inspect.isfunction(getattr(gs, name))]
FIT_CLASS_BY_PREFIX = {"": Fit, "Grid": GridFit, "MCMC": McmcFit}
# (prefix, name, arguments) of each signature at the start of a listing's line or a table's row.
SIGNATURES = re.findall(
    r"^(?:\| (?:(Grid|MCMC): )?`)?([\w.]+)\((.*?)\)(?:`|$)",
    re.sub(r"(?s)```python.*?```", "", API_TEXT),
    re.MULTILINE,
)


def is_documented(name, text):
    """Return whether `text` contains `name` as a complete identifier, formatted as code."""
    return bool(re.search(rf"(`|^)(gridstan\.)?{name}[`(]", text, re.MULTILINE))


@pytest.mark.parametrize(
    ("module", "text"), [(gs, API_TEXT), (gs.plots, PLOTS_SECTION)], ids=["gridstan", "plots"]
)
def test_every_public_name_is_documented(module, text):
    assert [name for name in module.__all__ if not is_documented(name, text)] == []
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


def test_substring_of_another_name_does_not_count_as_documented():
    assert not is_documented("grid", "`gridstan` has `fit_grid(model)`, for a grid.")


def test_every_function_has_documented_signature():
    assert set(FUNCTION_NAMES) <= {name for _, name, _ in SIGNATURES}


def resolve_function(prefix, name, arguments):
    """Return the function of a documented signature. One in the Plots section is in `plots`."""
    if name.startswith("fit."):
        method = getattr(FIT_CLASS_BY_PREFIX[prefix], name.removeprefix("fit."))
        return partial(method, None)  # Binds self.
    if f"`{name}({arguments})`" in PLOTS_SECTION:
        return getattr(gs.plots, name)
    return getattr(gs, name)


def list_parameters(function, excluded_names=()):
    return [
        (parameter.name, parameter.kind, parameter.default)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in excluded_names
    ]


@pytest.mark.parametrize(
    ("prefix", "name", "arguments"), SIGNATURES, ids=[name for _, name, _ in SIGNATURES]
)
def test_documented_signature_matches_function(prefix, name, arguments):
    documented_function = eval(f"lambda {arguments}: None", {"inf": math.inf})
    function = resolve_function(prefix, name, arguments)
    excluded_names = ()
    if function is getattr(gs.plots, name, None):
        excluded_names = ("parameters", "ax")  # The page documents these once, for all plots.
    assert list_parameters(documented_function) == list_parameters(function, excluded_names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.stan
@pytest.mark.filterwarnings("ignore::gridstan.errors.ApproximationWarning")
@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_print_documented_output(page, run_cli, capsys, restore_environment):
    namespace = {}
    stdout = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(block, namespace)
            stdout = capsys.readouterr().out
        elif block.startswith("gridstan "):
            exit_code, stdout, _ = run_cli(block.removeprefix("gridstan "))
            assert exit_code == 0
        elif language != "sh":
            expected_words = block.split()
            if language != "text":  # A `sample` block depends on the draws.
                expected_words = expected_words[:1]
            assert " ".join(expected_words) in " ".join(stdout.split())


@pytest.mark.stan
def test_documented_commands_succeed(run_cli, tmp_path):
    shutil.copytree(PROJECT_ROOT / "notebooks/data", tmp_path, dirs_exist_ok=True)
    text = (PROJECT_ROOT / "docs/commands.md").read_text()
    command_lines = re.findall(r"^gridstan (.*)", text, re.MULTILINE)
    assert len(command_lines) > 5
    for command_line in command_lines:
        exit_code, _, stderr = run_cli("", *shlex.split(command_line))
        assert not exit_code, (command_line, stderr)


def select_cells(notebook, cell_type):
    return [cell for cell in notebook.cells if cell.cell_type == cell_type]


def count_figures_by_cell(notebook):
    return [
        sum("image/png" in output.get("data", ()) for output in cell.outputs)
        for cell in select_cells(notebook, "code")
    ]


@pytest.mark.stan
@pytest.mark.parametrize(
    "path", sorted(PROJECT_ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_notebook_and_solutions_run_and_display_each_figure_once(path):
    notebook = nbformat.read(path, 4)
    committed_outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert not re.search(r"/(root|home|tmp|work)/", committed_outputs)
    expected_counts = [
        int("gs.plots." in cell.source or "pyplot.subplots" in cell.source)
        for cell in select_cells(notebook, "code")
    ]
    assert count_figures_by_cell(notebook) == expected_counts

    markdown = "\n".join(cell.source for cell in select_cells(notebook, "markdown"))
    solutions = re.findall(r"</summary>\s+```python\n(.*?)```", markdown, re.DOTALL)
    assert 3 <= len(solutions) <= 5
    assert all("assert" in solution for solution in solutions)

    notebook.cells += map(nbformat.v4.new_code_cell, solutions)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    assert count_figures_by_cell(notebook)[: len(expected_counts)] == expected_counts
