"""A conjugate model is one module, one Stan file and one export. Nothing registers it."""

import importlib
import sys
from pathlib import Path

import pytest

import gridstan as gs
import gridstan.models
from gridstan.models import normal_normal
from gridstan.models.likelihood import find_likelihood_class
from gridstan.stan import program


@pytest.fixture
def new_model_module(tmp_path, monkeypatch):
    """Add a copy of `normal_normal`, under a name that no source file mentions."""
    source = Path(normal_normal.__file__).read_text()
    (tmp_path / "new_model.py").write_text(source.replace("normal_normal", "new_model"))
    stan_source = (program.PROGRAM_DIRECTORY / "normal_normal.stan").read_text()
    (tmp_path / "new_model.stan").write_text(stan_source)
    monkeypatch.setattr(gridstan.models, "__path__", [*gridstan.models.__path__, str(tmp_path)])
    monkeypatch.setattr(program, "PROGRAM_DIRECTORY", tmp_path)
    yield importlib.import_module("gridstan.models.new_model")
    del sys.modules["gridstan.models.new_model"]
    del gridstan.models.new_model


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
def test_new_model_fits_saves_and_loads_without_registration(new_model_module, fit_model, tmp_path):
    model = new_model_module.new_model([7.1, 8.9, 8.4, 8.6], sigma=1.3, prior_mean=10, prior_sd=1.2)
    assert model.methods == ("exact", "grid", "mcmc")
    assert model.program.name == "new_model.stan"
    loaded = gs.load(fit_model(model).save(tmp_path / "fit.nc"))
    assert loaded.model.likelihood == new_model_module.LIKELIHOOD_CLASS(sigma=1.3)
    assert loaded.model.fingerprint == model.fingerprint
    assert loaded["mu"].mean() == pytest.approx(8.64698, abs=1e-5)


def test_every_conjugate_module_has_matching_export_and_stan_file():
    paths = Path(normal_normal.__file__).parent.glob("*.py")
    functions = [path.stem for path in paths if "\nLIKELIHOOD_CLASS = " in path.read_text()]
    assert "normal_normal" in functions
    for function in functions:
        likelihood_class = find_likelihood_class(function)
        assert likelihood_class.function == function
        assert getattr(gs, function).__module__ == likelihood_class.__module__
        assert (program.PROGRAM_DIRECTORY / f"{function}.stan").is_file()
