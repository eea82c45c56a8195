"""Stored files of every format load with their results and diagnosis.

Users have files like these, so never regenerate one. Add files for each new format.
"""

import json
from typing import NamedTuple

import numpy as np
import pytest
import xarray as xr
from helpers import PROJECT_ROOT

import gridstan as gs
from gridstan.diagnosis import DRAFT_NOTICE, FAILURE_HEADLINE, ProblemCode
from gridstan.mcmc.fit import McmcFit
from gridstan.storage.migrations import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("error", "ignore::gridstan.errors.ApproximationWarning")

DATA_DIRECTORY = PROJECT_ROOT / "tests/data"
FORMAT_2_DRAFT_PATH = DATA_DIRECTORY / "format_2/stanli_draft.nc"
FORMAT_2_RANKING_PATH = DATA_DIRECTORY / "format_2/prior_driven_ranking.nc"


class ExpectedFit(NamedTuple):
    means: list[float]
    sds: list[float]
    sample: list[float]  # Of size 1, with seed 3.
    codes: list[ProblemCode]
    headline_prefix: str
    description: dict[str, str] | None


FORMAT_1_FITS = json.loads((DATA_DIRECTORY / "format_1/expected.json").read_text(encoding="utf-8"))
FORMAT_3_FITS = {
    "design": ExpectedFit(  # It has strata and clusters.
        means=[0.19218586, 0.35184397],
        sds=[0.08087113, 0.03732509],
        sample=[0.26328365, 0.27603692],
        codes=[],
        headline_prefix="Passed: this is the closed form",
        description={
            "Prior": "theta ~ Beta(1, 1)",
            "Data": "82 successes in 320 trials, in 2 groups",
        },
    ),
    "inherited_failure": ExpectedFit(
        means=[28.450704],
        sds=[2.0017846],
        sample=[31.037392],
        codes=[ProblemCode.INHERITED],
        headline_prefix=FAILURE_HEADLINE,
        description={
            "Prior": "lambda ~ Gamma(shape 172, rate 6.1)",
            "Data": "30 events in an exposure of 1",
        },
    ),
    "prior_driven_ranking": ExpectedFit(
        means=[0.0010090726, 0.083333333],
        sds=[9.5728159e-05, 0.076655518],
        sample=[0.0010660076, 0.081615095],
        codes=[ProblemCode.PRIOR_DRIVEN_RANKING],
        headline_prefix=FAILURE_HEADLINE,
        description={
            "Prior": "theta ~ each group's own earlier posterior",
            "Data": "10 successes in 10,000 trials, in 2 groups",
        },
    ),
    "pooled_overdispersed": ExpectedFit(
        means=[19.177616, 0.86507038, 13.788763, 13.6167, 5.1666623],
        sds=[17.148681, 0.40792795, 9.625011, 4.7651508, 1.4288027],
        sample=[9.5753912, 1.5086672, 10.14203, 6.4447291, 6.0038662],
        codes=[ProblemCode.CONVERGENCE] * 3,
        headline_prefix=FAILURE_HEADLINE,
        description={
            "Prior": "mean ~ Gamma(1, 0.018), spread ~ half-Normal(0, 1)",
            "Data": "100 events in an exposure of 9, in 3 groups",
        },
    ),
    "custom": ExpectedFit(
        means=[0.8],
        sds=[0.89442719],
        sample=[1.910899],
        codes=[],
        headline_prefix="Passed: the grid covers the posterior",
        description={"Prior": "mu ~ norm(0, 2)", "Likelihood": "normal_log_likelihood"},
    ),
    "stanli_draft": ExpectedFit(
        means=[0.77894983],
        sds=[0.11048015],
        sample=[0.88868849],
        codes=[],
        headline_prefix=f"{DRAFT_NOTICE} Diagnostics: R-hat is at most 1.005",
        description={"Program": "program", "Parameters": "theta", "Data": "y = 9"},
    ),
    "derived": ExpectedFit(  # The log odds of stanli_draft.
        means=[1.3879267],
        sds=[0.70057214],
        sample=[2.5485235],
        codes=[],
        headline_prefix=f"{DRAFT_NOTICE} Diagnostics: R-hat is at most 1.005",
        description=None,
    ),
}


def load_stored(name):
    return gs.load(DATA_DIRECTORY / f"{name}.nc")


def get_codes(fit):
    return [failure.code for failure in fit.diagnosis.failures]


@pytest.mark.parametrize(
    ("name", "parameter", "summary", "phrases"),
    [
        (
            "format_1_exact",
            "theta",
            [0.73333333, 0.11055416, 0.74391582, 0.76923077, 0.49202432, 0.91611068],
            ["exact, Beta(11, 4)", "Passed"],
        ),
        (
            "format_1_grid",
            "lambda",
            [2.8816492, 0.8656245, 2.83476909, 2.61844254, 1.53680981, 4.781708],
            ["grid of 41 given points", "an estimated error of 0.096 sd"],
        ),
        (
            "format_1_mcmc",
            "theta[東京]",
            [0.29338503, 0.07375578, 0.29721158, 0.29665707, 0.13140248, 0.43134095],
            ["2 chains × 240 iterations (20 kept), seed 5", "R-hat of theta[東京] is 1.059"],
        ),
        (
            "format_1_stan",
            "theta",
            [0.8128605, 0.10010133, 0.84161283, 0.87116952, 0.64369527, 0.93724988],
            ["Stan posterior", "R-hat of lp__ is 1.185"],
        ),
    ],
)
def test_format_1_file_has_stored_summary_and_display(name, parameter, summary, phrases):
    fit = load_stored(name)
    assert fit.summary().loc[parameter].tolist() == pytest.approx(summary, abs=1e-8)
    for phrase in phrases:
        assert phrase in repr(fit)


@pytest.mark.parametrize(
    ("name", "fit_model", "mean"),
    [
        ("format_1_exact", gs.fit_grid, 11 / 15),
        ("format_1_grid", gs.fit_grid, 2.88165),
        ("format_1_mcmc", gs.fit_exact, [4 / 22, 10 / 32]),
        pytest.param("format_1_stan", gs.fit_grid, 11 / 14, marks=pytest.mark.stan),
    ],
)
def test_format_1_model_can_be_refitted(name, fit_model, mean):
    (marginal,) = fit_model(load_stored(name).model).variables.values()
    assert marginal.mean() == pytest.approx(mean, abs=1e-4)


@pytest.mark.parametrize("name", FORMAT_1_FITS)
@pytest.mark.slow
def test_format_1_fit_loads_and_round_trips(name, tmp_path):
    expected = FORMAT_1_FITS[name]
    loaded = load_stored(f"format_1/{name}")
    for fit in (loaded, gs.load(loaded.save(tmp_path / "fit.nc"))):
        table = fit.summary()
        assert fit.method_description == expected["how"]
        assert list(table.index) == list(expected["summary"])
        np.testing.assert_allclose(table, list(expected["summary"].values()), rtol=1e-4, atol=1e-9)
        np.testing.assert_allclose(fit.sample(1, seed=3).iloc[0], expected["sample"])
        if name == "ordered_by_prior":  # Format 1 had no prior checks, so the migration runs them.
            assert get_codes(fit) == [ProblemCode.PRIOR_DRIVEN_RANKING]
        else:
            assert fit.diagnosis.problems == expected["problems"]


def test_format_1_derived_fit_shares_lineage_with_source():
    source = load_stored("format_1/stan_labelled")
    derived = load_stored("format_1/derived_from_chains")
    probability = gs.contrast(derived["gap"], source["a[York]"]).prob_greater
    assert probability == pytest.approx(source["a[Leeds]"].sf(0))


def test_format_1_update_can_be_ranked():
    assert gs.prob_highest(load_stored("format_1/updated"))["theta[B]"] > 0.999


@pytest.mark.parametrize("name", ["format_1/updated_from_failed", "format_3/inherited_failure"])
def test_refit_keeps_inherited_failure(name):
    fit = load_stored(name)
    assert get_codes(fit) == [ProblemCode.INHERITED]
    assert gs.fit_exact(fit.model).diagnosis.failures == fit.diagnosis.failures


@pytest.mark.parametrize(
    ("name", "means"),
    [
        ("updated", [9 / 22, 4 / 12]),
        ("discrete_updated", [0.411376, 0.319677]),
        ("mean", [0.75, 1.957609]),
        ("mean_mcmc", [0.75, 1.957609]),
    ],
)
def test_format_2_fit_loads_and_can_be_refitted(name, means):
    fit = load_stored(f"format_2/{name}")
    tolerance = 0.05 if isinstance(fit, McmcFit) else 1e-6
    assert fit.summary()["mean"].tolist() == pytest.approx(means, rel=tolerance)
    assert gs.fit_grid(fit.model).summary()["mean"].tolist() == pytest.approx(means)


def test_format_2_stanli_fit_of_user_program_loads_as_draft(tmp_path):
    tree = xr.load_datatree(FORMAT_2_DRAFT_PATH)
    assert tree["gridstan"].attrs["format"] == 2
    assert "draft" not in tree["posterior"].attrs  # Its release had no drafts.
    loaded = gs.load(FORMAT_2_DRAFT_PATH)
    derived = gs.derive(loaded, square=lambda draws: draws["theta"] ** 2)
    for fit in (loaded, derived, gs.load(loaded.save(tmp_path / "fit.nc"))):
        assert fit.diagnosis.ok
        assert fit.diagnosis.headline.startswith(DRAFT_NOTICE)


@pytest.mark.parametrize(
    "path",
    [FORMAT_2_RANKING_PATH, DATA_DIRECTORY / "format_3/prior_driven_ranking.nc"],
    ids=["format 2", "format 3"],
)
def test_update_rechecks_stored_prior_driven_ranking(path):
    fit = gs.load(path)
    assert get_codes(fit) == [ProblemCode.PRIOR_DRIVEN_RANKING]
    small_update = gs.fit_exact(gs.beta_binomial([0], [1], groups=["new"], prior=fit))
    assert get_codes(small_update) == [ProblemCode.PRIOR_DRIVEN_RANKING]
    large_update = gs.fit_exact(gs.beta_binomial([100], [100_000], groups=["new"], prior=fit))
    assert large_update.diagnosis.ok


@pytest.mark.parametrize(("name", "expected"), FORMAT_3_FITS.items(), ids=FORMAT_3_FITS)
def test_format_3_fit_loads_and_round_trips(name, expected, tmp_path):
    loaded = load_stored(f"format_3/{name}")
    for fit in (loaded, gs.load(loaded.save(tmp_path / "fit.nc"))):
        np.testing.assert_allclose(fit.summary()["mean"], expected.means, rtol=1e-6)
        np.testing.assert_allclose(fit.summary()["sd"], expected.sds, rtol=1e-6)
        np.testing.assert_allclose(fit.sample(1, seed=3).iloc[0], expected.sample, rtol=1e-6)
        assert get_codes(fit) == expected.codes
        assert fit.diagnosis.headline.startswith(expected.headline_prefix)
        assert (fit.model and fit.model.description) == expected.description


def test_format_3_pooled_model_keeps_overdispersion():
    fit = load_stored("format_3/pooled_overdispersed")
    assert fit.model.is_discounted
    assert fit.diagnosis.notes[0].startswith("To allow for overdispersion")


def test_format_3_model_keeps_design():
    fit = load_stored("format_3/design")
    assert fit.model.notes == fit.diagnosis.notes
    assert gs.fit_exact(fit.model)["theta"].std() == pytest.approx(fit["theta"].std())


def test_format_3_derived_fit_shares_lineage_with_source():
    derived = load_stored("format_3/derived")
    assert isinstance(derived, McmcFit)
    assert derived.lineage == load_stored("format_3/stanli_draft").lineage


def test_current_format_has_stored_files():
    paths = (DATA_DIRECTORY / f"format_{FORMAT_VERSION}").glob("*.nc")
    versions = {xr.load_datatree(path)["gridstan"].attrs["format"] for path in paths}
    assert versions == {FORMAT_VERSION}
