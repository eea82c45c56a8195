"""The public API has valid numpydoc docstrings, working examples and specific annotations."""

import annotationlib
import ast
import doctest
import inspect

import pytest
from helpers import PROJECT_ROOT
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate

import gridstan as gs
from gridstan.analysis.contrast import Contrast
from gridstan.analysis.hypothesis import Hypothesis
from gridstan.diagnosis import Diagnosis
from gridstan.distributions.marginal import Marginal, MarginalArray
from gridstan.distributions.point_mass import PointMassMarginal
from gridstan.distributions.prediction import CountPredictive
from gridstan.fit import Fit
from gridstan.grid.fit import GridFit
from gridstan.mcmc.fit import DrawsFit

IGNORED_CHECKS = {
    "GL01",  # The position of the summary.
    "ES01",  # No extended summary.
    "SA01",  # No See Also section.
    "RT02",  # A named return value.
}
# The classes and methods that docs/api.md documents.
RESULT_CLASSES = [Fit, Diagnosis, Contrast, Hypothesis]
METHOD_NAMES_BY_CLASS = {
    Fit: "summary sample save",
    GridFit: "table",
    DrawsFit: "head to_array",
    Marginal: "mean std var median mode pdf cdf sf ppf interval hdi",
    MarginalArray: "pmf",
    PointMassMarginal: "pmf",
    CountPredictive: "pmf",
}


def collect_public_objects():
    """Return each public function, class and method, by qualified name."""
    objects = {cls.__name__: cls for cls in RESULT_CLASSES}
    for module in (gs, gs.plots):
        objects |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for cls, names in METHOD_NAMES_BY_CLASS.items():
        objects |= {f"{cls.__name__}.{name}": getattr(cls, name) for name in names.split()}
    del objects["gridstan.plots"]  # numpydoc fails on a module that has no def or class.
    return objects


def collect_doctests():
    """Return a doctest for each docstring with an example, without importing its module."""
    parser = doctest.DocTestParser()
    doctests = []
    for path in sorted(PROJECT_ROOT.glob("src/gridstan/**/*.py")):
        source = path.read_text(encoding="utf-8")
        if ">>>" not in source:
            continue
        module_name = ".".join(path.relative_to(PROJECT_ROOT / "src").with_suffix("").parts)
        for node in ast.walk(ast.parse(source)):
            if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                continue
            docstring = ast.get_docstring(node) or ""
            if ">>>" in docstring:
                name = f"{module_name}.{getattr(node, 'name', '__doc__')}"
                line_index = node.body[0].lineno - 1
                # The globals are empty, so an example must import everything that it uses.
                doctests.append(parser.get_doctest(docstring, {}, name, str(path), line_index))
    return doctests


PUBLIC_OBJECTS = collect_public_objects()
PUBLIC_FUNCTION_NAMES = [name for name, value in PUBLIC_OBJECTS.items() if inspect.isroutine(value)]
DOCTESTS = collect_doctests()


def get_ignored_checks(public_object):
    if public_object in RESULT_CLASSES:
        return IGNORED_CHECKS | {"PR01"}  # Undocumented parameters: users never construct one.
    if inspect.isclass(public_object) and issubclass(public_object, Exception):
        return IGNORED_CHECKS | {"PR01", "EX01"}  # EX01 is a missing Examples section.
    return IGNORED_CHECKS


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_passes_numpydoc_validation(name):
    public_object = PUBLIC_OBJECTS[name]
    # Given the name, numpydoc would load the module plots.predictive instead of the function.
    errors = validate(get_doc_object(public_object))["errors"]
    ignored_checks = get_ignored_checks(public_object)
    assert [f"{code}: {message}" for code, message in errors if code not in ignored_checks] == []


def test_doctests_are_collected():
    assert len(DOCTESTS) > 30


@pytest.mark.stan
@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring_examples_pass(test, tmp_path, monkeypatch, restore_environment):
    monkeypatch.chdir(tmp_path)
    report = []
    results = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not results.failed, "".join(report)


@pytest.mark.parametrize("name", PUBLIC_FUNCTION_NAMES)
def test_no_parameter_is_annotated_object_or_any(name):
    # Strings, since some annotations name types that are imported only under TYPE_CHECKING.
    annotations = annotationlib.get_annotations(
        PUBLIC_OBJECTS[name], format=annotationlib.Format.STRING
    )
    untyped_parameters = [
        parameter
        for parameter, annotation in annotations.items()
        if parameter != "return" and {"object", "Any", "typing.Any"} & set(annotation.split(" | "))
    ]
    assert untyped_parameters == []
