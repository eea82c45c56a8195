"""Validation and effect of the `inits` option."""

import json

import numpy as np
import pytest
from helpers import assert_fit_warns
from model_cases import HIERARCHICAL_MODEL
from programs import get_initial_values, make_scenario_model

import gridstan as gs


@pytest.mark.stan
@pytest.mark.parametrize(
    ("model", "inits"),
    [
        (gs.beta_binomial(9, 10), {"theta": 0.25}),
        (gs.pooled_beta_binomial([1, 5], 10), {"mean": 0.25, "spread": 2}),
        (gs.pooled_gamma_poisson([1, 5]), {"mean": 0.25, "spread": 2}),
    ],
)
def test_built_in_inits_use_model_variable_names(model, inits):
    fit = assert_fit_warns(gs.fit_mcmc, model, inits=inits, fixed_param=True, iterations=10)
    means = {name: fit[name].mean() for name in inits}
    assert means == pytest.approx(inits)


@pytest.mark.stan
def test_tuple_initializes_vector():
    model = make_scenario_model("normal", size=2)
    assert get_initial_values(model, "b", inits={"b": (5, 6)}) == [[5, 6]] * 4


@pytest.mark.stan
def test_json_file_initializes_pooled_model(tmp_path):
    path = tmp_path / "inits.json"
    path.write_text(json.dumps({"mean": 0.25}))
    assert get_initial_values(HIERARCHICAL_MODEL, "mean", inits=path) == pytest.approx([0.25] * 4)


@pytest.mark.stan
def test_scalar_initializes_built_in_model():
    model = gs.normal_normal([1], sigma=1, prior_mean=0, prior_sd=1)
    assert get_initial_values(model, "mu", inits={"mu": 3}) == pytest.approx([3] * 4)


@pytest.mark.stan
@pytest.mark.parametrize(
    ("inits", "message"),
    [
        ({"scaled": [1, 2]}, "scaled, which Stan would ignore"),
        ({"b": np.ones((2, 2))}, "inits: b has shape"),
        ({"b": [1, 2, 3]}, "variable name=b|inits: b has shape"),
        ({"x": np.nan}, "inits: x is nan"),
    ],
)
def test_invalid_inits_are_rejected(engine, inits, message):
    with pytest.raises(gs.InputError, match=message):
        gs.fit_mcmc(make_scenario_model("normal", size=2), inits=inits)


@pytest.mark.stan
def test_complete_draw_is_accepted_as_inits():
    model = make_scenario_model("normal", size=1)
    draw = {"x": 2, "b": [0], "y": 9}
    assert get_initial_values(model, "x", inits=draw) == [2] * 4


@pytest.mark.stan
@pytest.mark.parametrize(
    ("inits", "message"),
    [({"drew": 0}, "inits must contain only parameters.*got drew"), (({}, {}), "2 entries for 4")],
)
def test_inits_with_unknown_name_or_wrong_chain_count_are_rejected(engine, inits, message):
    with pytest.raises(gs.InputError, match=message):
        gs.fit_mcmc(make_scenario_model("normal"), inits=inits)
