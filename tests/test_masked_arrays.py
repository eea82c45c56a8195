"""A masked element is a missing value, whatever the underlying array contains."""

import numpy as np
import pytest
from helpers import assert_fit_warns
from scipy import stats

import gridstan as gs

MASK = [False, True, False]


@pytest.mark.parametrize("convert", [np.ma.asarray, list])
@pytest.mark.parametrize("labels", [[1, -999, 2], ["a", "none", "b"], [0.5, -999.0, 1.5]])
def test_masked_group_label_is_rejected(labels, convert):
    groups = convert(np.ma.masked_array(labels, MASK))
    with pytest.raises(gs.InputError, match=r"groups\[1\].*missing"):
        gs.beta_binomial([1, 2, 3], 10, groups=groups)


def test_masked_array_without_masked_elements_keeps_its_labels():
    model = gs.beta_binomial([1, 2], 10, groups=np.ma.masked_array([7, 8]))
    assert gs.fit_exact(model).parameters == ["theta[7]", "theta[8]"]


@pytest.mark.parametrize("values", [[1, 0, 1], ["yes", "no", "yes"]])
def test_masked_outcome_is_rejected(values):
    with pytest.raises(gs.InputError, match=r"successes\[1\]"):
        gs.beta_binomial(np.ma.masked_array(values, MASK))


def test_masked_stan_data_and_coords_are_rejected():
    program = "data { vector[3] y; } parameters { vector[3] x; }"
    masked = np.ma.masked_array([1, -999, 2], MASK)
    with pytest.raises(gs.InputError, match=r"y\[2\]"):
        gs.stan_model(program, {"y": masked})
    with pytest.raises(gs.InputError, match="missing"):
        gs.stan_model(program, {"y": [1, 2, 3]}, dims={"x": ["site"]}, coords={"site": masked})


def test_masked_derived_values_are_nan(coin_model):
    fit = assert_fit_warns(
        gs.derive, gs.fit_exact(coin_model), x=lambda draws: np.ma.log(draws["theta"] - 0.7)
    )
    assert np.isnan(fit["x"].mean())


def test_masked_log_likelihood_is_nan():
    model = gs.custom_model({"x": stats.norm()}, lambda point: np.ma.log(point["x"]))
    with pytest.raises(gs.InputError, match="NaN"):
        gs.fit_grid(model)
