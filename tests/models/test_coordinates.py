import numpy as np
import pandas as pd
import pytest
from helpers import call_without_warnings
from programs import CITIES_DATA, get_initial_values, make_cities_model

import gridstan as gs
from gridstan.models.stan_model import StanModel

pytestmark = pytest.mark.stan

CITY_NAMES = ["Leeds", "York", "Hull"]
COORDINATES = {
    "coords": {"city": CITY_NAMES, "year": np.array([2020, 2021])},
    "dims": {"alpha": "city", "m": ["city", "year"]},
}
ALPHA_DIMS = {"alpha": ["city"]}


@pytest.fixture(scope="module")
def fit():
    return gs.fit_mcmc(make_cities_model(**COORDINATES), iterations=2000)


def test_label_selects_element_at_its_index(fit):
    np.testing.assert_array_equal(fit.get_draws("m[Hull,2020]").values, fit.draws["m"][:, :, 2, 0])


def test_labels_appear_in_tables_and_repr(fit):
    assert "alpha[York]" in fit.summary().index
    assert "alpha[York]" in fit.diagnosis.table.index
    assert "alpha[York]" in fit.sample(2).columns
    assert "alpha[York]" in repr(fit)


def test_labels_appear_in_failed_diagnosis():
    fit = call_without_warnings(gs.fit_mcmc, make_cities_model(**COORDINATES), iterations=40)
    text = fit.diagnosis.to_text()
    assert any(f"[{name}" in text for name in CITY_NAMES)


def test_labels_appear_in_plots_and_reports(fit, tmp_path):
    assert gs.plots.trace(fit, "alpha[York]").axes[0].get_ylabel() == "α[York]"
    assert "alpha[York]" in gs.write_report(tmp_path / "a.html", fit).read_text()


def test_datatree_has_dimensions_and_numeric_labels(fit):
    selected = fit.datatree["posterior"]["m"].sel(city="York", year=2021)
    np.testing.assert_array_equal(selected, fit.draws["m"][:, :, 1, 1])
    assert gs.diagnose(fit.datatree).table.equals(fit.diagnosis.table)


@pytest.mark.parametrize("variable", ["y", "y_rep", "log_lik"])
def test_data_and_replications_share_labels(variable):
    days = pd.date_range("2024-01-01", periods=30)
    model = make_cities_model(coords={"day": days}, dims={variable: ["day"]})
    fit = call_without_warnings(gs.fit_mcmc, model, iterations=100)
    assert "y_rep[2024-01-02]" in fit
    assert "log_lik[2024-01-02]" in fit
    assert fit.datatree["observed_data"]["y"].sel(day="2024-01-02") == CITIES_DATA["y"][1]
    assert fit.datatree["log_likelihood"]["y"].dims == ("chain", "draw", "day")


def test_unnamed_and_unlabeled_axes_are_numbered_from_one():
    model = make_cities_model(coords={"city": CITY_NAMES}, dims={"m": ["city"], "y": ["row"]})
    fit = call_without_warnings(gs.fit_mcmc, model, iterations=100)
    assert "m[York,2]" in fit
    assert "y_rep[30]" in fit
    assert fit.datatree["posterior"]["m"].dims[2:] == ("city", "m_dim_1")


def test_inits_keep_stan_index_order():
    model = make_cities_model(**COORDINATES)
    initial_values = get_initial_values(model, "alpha", inits={"alpha": [1, 2, 3]})
    assert initial_values[0] == [1, 2, 3]


def test_record_round_trip_preserves_coords_and_fingerprint():
    model = make_cities_model(**COORDINATES)
    restored = StanModel.from_record(model.to_record())
    assert restored.coordinates.coords == {"city": CITY_NAMES, "year": [2020, 2021]}
    assert restored.fingerprint == model.fingerprint


@pytest.mark.parametrize(
    ("coords", "dims", "message"),
    [
        (CITY_NAMES, ALPHA_DIMS, "must be mappings"),
        ({"city": CITY_NAMES}, None, "coords has city, which dims does not name"),
        ({"city": CITY_NAMES}, {"alpha": ["cty"]}, "coords has city, which dims does not name"),
        ({"city": CITY_NAMES}, {"alpah": ["city"]}, "dims has alpah, .*Choose from alpha"),
        ({"city": "Leeds"}, ALPHA_DIMS, "must be a list with a label"),
        ({"city": set(CITY_NAMES)}, ALPHA_DIMS, "must be a list with a label"),
        ({"city": ["a", "b", "a"]}, ALPHA_DIMS, "more than once"),
        ({"city": [1, "1", 2]}, ALPHA_DIMS, "more than once"),
        ({"city": ["a", None, "c"]}, ALPHA_DIMS, "is missing"),
        ({"city": CITY_NAMES}, {"y": ["city"]}, "has 3 labels, but y has 30"),
        (None, {"m": ["k", "k"]}, "must have distinct names"),
        (None, {"m": ["alpha"]}, "must have distinct names"),
        (None, {"m": ["draw"]}, "must have distinct names"),
        (None, {"m": ["y"]}, "must have distinct names"),
    ],
)
def test_invalid_coordinates_raise_before_compilation(coords, dims, message):
    with pytest.raises(gs.InputError, match=message):
        make_cities_model(coords=coords, dims=dims)


@pytest.mark.parametrize(
    ("coords", "dims", "message"),
    [
        ({"city": CITY_NAMES[:2]}, ALPHA_DIMS, "has 2 labels, but alpha has 3 along 'city'"),
        (None, {"alpha": ["k"], "y": ["k"]}, "y has 30 along 'k', but alpha has 3"),
        (None, {"lprior": ["k"]}, "at most one name for each of 0 axes"),
        ({"i": ["a", "a,b", "z"], "j": ["b,c", "c"]}, {"m": ["i", "j"]}, "one name. Remove commas"),
    ],
)
def test_shape_mismatch_raises_before_sampling(coords, dims, message):
    model = make_cities_model(coords=coords, dims=dims)
    with pytest.raises(gs.InputError, match=message):
        gs.fit_mcmc(model, iterations=10**8, warmup=10**8 - 10, timeout=60)


def test_save_and_load_preserve_labels(fit, tmp_path):
    loaded = gs.load(fit.save(tmp_path / "a.nc"))
    assert loaded.parameters == fit.parameters
    assert loaded.datatree.equals(fit.datatree)
