"""Imports follow the layer order, are acyclic, are lazy if heavy, and use only public names."""

import ast
import graphlib
import re
from importlib.util import resolve_name

import pytest
from helpers import PROJECT_ROOT, start_python, wait_for_success

import gridstan as gs

PACKAGE_DIRECTORY = PROJECT_ROOT / "src/gridstan"
SOURCE_PATHS = sorted(PACKAGE_DIRECTORY.rglob("*.py"))
# The top-level modules and subpackages, lowest layer first. Each may import only lower layers.
LAYERS = [
    # The root utilities.
    ["errors", "formatting", "lazy_sequence", "parallel", "typing"],
    ["diagnosis", "memory", "parameter_index", "rng", "validation"],
    ["atomic", "columns"],
    # The rest of the package.
    ["distributions", "readers"],
    ["stan"],
    ["models"],
    ["engines"],
    ["fit"],
    ["exact", "grid", "mcmc"],
    ["analysis"],
    ["storage", "plots"],
    ["report"],
    ["cli"],
    ["__main__"],
]
LAYER_INDEX = {component: index for index, layer in enumerate(LAYERS) for component in layer}
# `Fit.save` is a method for the user's convenience, so it imports from a higher layer.
ALLOWED_VIOLATIONS = {"fit": ["gridstan.storage.netcdf.save_fit"]}


def find_imports(code, package):
    """Return the absolute name of everything that `code` imports from gridstan, in any scope."""
    names = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.split(".")[0] == "gridstan"]


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)


def find_file_imports(path):
    return find_imports(path.read_text(), get_module_name(path.parent))


def get_component(name):
    """Return the top-level module or subpackage that defines the absolute `name`."""
    _, *parts = name.split(".")
    if not parts:
        return "report"  # The highest layer that `import gridstan` exposes.
    if parts[0] in LAYER_INDEX:
        return parts[0]
    if parts[0] in ("__version__", "_CMDSTAN_AT_IMPORT"):
        return "errors"  # Constants of __init__.py count as the lowest layer.
    return getattr(gs, parts[0]).__module__.split(".")[1]


def find_layer_violations(component, imported_names):
    return [
        name
        for name in imported_names
        if get_component(name) != component
        and LAYER_INDEX[get_component(name)] >= LAYER_INDEX[component]
    ]


def test_layers_list_every_component():
    components = {path.relative_to(PACKAGE_DIRECTORY).parts[0] for path in SOURCE_PATHS}
    assert {name.removesuffix(".py") for name in components} == {"__init__", *LAYER_INDEX}


def test_modules_import_only_lower_layers():
    import_count = 0
    for path in set(SOURCE_PATHS) - {PACKAGE_DIRECTORY / "__init__.py"}:
        component = get_component(get_module_name(path))
        names = find_file_imports(path)
        violations = find_layer_violations(component, names)
        assert violations == ALLOWED_VIOLATIONS.get(component, []), path
        import_count += len(names)
    assert import_count > 100


@pytest.mark.parametrize(
    "code",
    [
        "import gridstan.plots.chains",
        "import gridstan as gs",
        "from gridstan import plots",
        "from gridstan import compare",
        "from gridstan.mcmc.fit import McmcFit",
        "from ..mcmc import fit",
        "def import_lazily():\n    from gridstan import exact",
    ],
)
def test_layer_violation_is_detected_in_every_import_syntax(code):
    assert find_layer_violations("grid", find_imports(code, "gridstan.grid"))


def test_heavy_libraries_are_imported_lazily(tmp_path):
    code = """
import sys, gridstan as gs, gridstan.cli.commands
assert not {"numpy", "pandas"} & set(sys.modules)
model = gs.beta_binomial(9, 10)
gs.compare(gs.fit_exact(model), gs.fit_grid(model))
print(*{"arviz_stats", "cmdstanpy", "matplotlib", "scipy.stats", "xarray"} & set(sys.modules))
"""
    stdout, _ = wait_for_success(start_python(code, GRIDSTAN_CACHE=tmp_path))
    assert stdout == "\n"
    assert not list(tmp_path.iterdir())


def test_only_import_cycle_is_through_fit_save():
    path_by_module = {get_module_name(path): path for path in SOURCE_PATHS}
    dependencies = {}
    for module, path in path_by_module.items():
        names = find_file_imports(path)
        parents = [name.rpartition(".")[0] for name in names]
        dependencies[module] = {*names, *parents} & path_by_module.keys()
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(dependencies).prepare()
    dependencies["gridstan.fit"].remove("gridstan.storage.netcdf")
    sorted_modules = list(graphlib.TopologicalSorter(dependencies).static_order())
    assert len(sorted_modules) == len(path_by_module)


@pytest.mark.slow
def test_no_private_name_of_a_dependency_is_used():
    package_source = "".join(path.read_text() for path in SOURCE_PATHS)
    documented_names = ("_exit", "_replace", "_asdict")  # Public, despite the underscore.
    for path in SOURCE_PATHS:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                words = re.split(r"\W+", ast.unparse(node))
                is_private = any(word.startswith(("_", "ctypes")) for word in words)
                assert "gridstan" in words or not is_private, path
            elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                definition = rf"def {node.attr}\(|\.{node.attr}\b.* = |^ +{node.attr}:"
                is_defined = re.search(definition, package_source, re.MULTILINE)
                assert is_defined or node.attr in documented_names, (path, node.attr)
