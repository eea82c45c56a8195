import dataclasses

import numpy as np
import pytest
from scipy import stats

import gridstan as gs
from gridstan.models.conjugate import ConjugateModel


def test_model_copies_its_data():
    counts = np.array([2.0, 8.0])
    model = gs.gamma_poisson(counts, shape=1, rate=1, groups=["a", "b"])
    counts[:] = 0
    assert list(gs.fit_exact(model)["lambda"].mean()) == [1.5, 4.5]
    assert list(model.observations.values) == [2, 8]


def test_model_is_immutable(coin_model):
    with pytest.raises(dataclasses.FrozenInstanceError):
        coin_model.title = "another"


@pytest.mark.parametrize(
    ("property_name", "expected"),
    [
        ("closed_form", ("grid", "mcmc")),
        ("densities", ("exact", "mcmc")),
        ("stan", ("exact", "grid")),
    ],
)
def test_method_is_unsupported_if_its_property_is_none(property_name, expected):
    model_class = type("RestrictedModel", (ConjugateModel,), {property_name: None})
    model = model_class.from_record(gs.beta_binomial(9, 10).to_record())
    assert model.methods == expected


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (gs.beta_binomial(9, 10), ("exact", "grid", "mcmc")),
        (gs.normal_mean([1, 2, 3, 5]), ("exact", "grid", "mcmc")),
        (gs.pooled_gamma_poisson([2, 8]), ("grid", "mcmc")),
        (gs.beta_binomial(9, 10, prior=stats.triang(0.5)), ("grid",)),
        (gs.custom_model({"x": stats.norm()}, lambda parameters: 0), ("grid",)),
    ],
)
def test_methods_of_each_model_class(model, expected):
    assert model.methods == expected
