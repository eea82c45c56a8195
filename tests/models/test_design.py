"""Strata and clusters: their estimates, their error rates and the designs that are rejected."""

import numpy as np
import pandas as pd
import pytest
from helpers import FIT_FUNCTIONS
from scipy import stats

import gridstan as gs

RAMP_UP = {
    "successes": [20_000, 230, 5000, 6000],
    "trials": [990_000, 10_000, 500_000, 500_000],
    "groups": ["control", "new"] * 2,
    "strata": ["Friday", "Friday", "Saturday", "Saturday"],
}
ARMS = np.repeat(["a", "b"], 6)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_ramp_up_is_standardized_to_one_mix(fit_model):
    fit = fit_model(gs.beta_binomial(**RAMP_UP))
    assert fit["theta"].mean() == pytest.approx([0.01510, 0.01750], abs=6e-5)
    assert gs.prob_highest(fit)["theta[new]"] == pytest.approx(0.999, abs=0.001)
    assert "within 2 strata" in fit.diagnosis.notes[0]


def test_one_stratum_leaves_the_totals_unchanged():
    model = gs.gamma_poisson([30, 0], exposure=[2, 7], groups=["a", "b"], strata=["x", "x"])
    np.testing.assert_allclose(model.totals, [[30, 0], [2, 7]], rtol=1e-6)


def test_rows_of_single_trials_match_their_sums():
    successes = [20, 31, 5, 9, 40, 38]
    cells = {"groups": ["a", "b"] * 3, "strata": np.repeat([1, 2, 3], 2)}
    outcomes = np.arange(200) < np.c_[successes]
    rows = {name: np.repeat(labels, 200) for name, labels in cells.items()}
    expected = gs.beta_binomial(successes, 200, **cells).totals
    np.testing.assert_allclose(gs.beta_binomial(outcomes.ravel(), **rows).totals, expected, 0.02)


@pytest.mark.parametrize("successes", [[0, 0, 0, 0], [9, 9, 9, 9], [0, 9, 0, 9], [0, 0, 3, 4]])
def test_rates_on_a_bound_have_finite_totals(successes):
    events, size = gs.beta_binomial(successes, 9, groups=[*"abab"], strata=[*"xxyy"]).totals
    assert events / size == pytest.approx(np.reshape(successes, (2, 2)).mean(axis=0) / 9)
    assert ((size > 17) & (size < 30)).all()


def test_paired_means_have_the_standard_error_of_a_paired_t_test():
    rng = np.random.default_rng(0)
    values = 1e9 + rng.normal(0, 50, 6) + rng.normal(size=(2, 6))
    model = gs.normal_mean(values.ravel(), groups=ARMS, strata=np.tile(range(6), 2))
    mu = model.closed_form["mu"]
    assert mu.loc - 1e9 == pytest.approx((values - 1e9).mean(axis=1), abs=1e-6)
    assert np.hypot(*mu.scale) == pytest.approx(stats.sem(values[1] - values[0]), rel=1e-5)
    assert mu.df.tolist() == [5, 5]


def test_equal_clusters_match_the_model_of_their_means():
    values = np.random.default_rng(0).normal(size=(12, 5))
    clustered = gs.normal_mean(
        values.ravel(), groups=np.repeat(ARMS, 5), clusters=np.repeat(range(12), 5)
    )
    expected = gs.fit_exact(gs.normal_mean(values.mean(axis=1), groups=ARMS)).summary()
    pd.testing.assert_frame_equal(gs.fit_exact(clustered).summary(), expected)


def test_duplicated_rows_in_one_cluster_add_no_information():
    outcomes = np.arange(2000) < 300
    model = gs.beta_binomial(np.repeat(outcomes, 7), clusters=np.repeat(range(2000), 7))
    np.testing.assert_allclose(model.totals, [[300], [2000]], rtol=0.002)


def test_strata_that_lack_a_group_are_dropped_and_counted():
    model = gs.beta_binomial(
        [90, 5, 7, 0, 8, 6, 50],
        [100, 100, 100, 0, 100, 100, 100],
        groups=[*"aabcabb"],
        strata=[0, 1, 1, 1, 2, 2, 3],
    )
    assert "Left out, for lacking a group: 2 strata." in model.notes
    assert model.observations.totals.events.tolist() == [13, 13, 0]
    assert model.totals.rates == pytest.approx([0.065, 0.065, 0])


CLUSTERED = {"groups": np.repeat(ARMS, 2), "clusters": np.repeat(range(12), 2)}
COUNTS = np.repeat([1, 9, 4, 0, 7, 3, 8, 2, 9, 9, 5, 6], 2) + np.tile([0, 1], 12)


@pytest.mark.parametrize(
    ("fit_model", "model"),
    [
        (gs.fit_exact, gs.beta_binomial(**RAMP_UP)),
        (gs.fit_grid, gs.gamma_poisson(COUNTS, **CLUSTERED, strata=np.tile([1, 2], 12))),
        (gs.fit_grid, gs.pooled_beta_binomial(COUNTS, 20, **CLUSTERED)),
        (gs.fit_exact, gs.normal_mean(COUNTS, **CLUSTERED)),
    ],
)
def test_saved_model_keeps_its_design(fit_model, model, tmp_path):
    fit = fit_model(model)
    loaded = gs.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.model.notes == model.notes
    pd.testing.assert_frame_equal(fit_model(loaded.model).summary(), fit.summary())


def test_cluster_labels_are_not_saved(tmp_path):
    model = gs.gamma_poisson(COUNTS, clusters=[f"secret{index // 2}" for index in range(24)])
    assert "secret" not in str(model.to_record())


@pytest.mark.parametrize(
    ("create_model", "message"),
    [
        (lambda: gs.beta_binomial([1, 2], 9, strata=[1, 2]), "strata requires at least 2 groups"),
        (lambda: gs.beta_binomial([1, 2], 9, groups=[1, 2], strata=[1, 2]), "use clusters"),
        (lambda: gs.beta_binomial([1, 2], 9, groups=[1, 2], strata=[1]), "strata must have the"),
        (lambda: gs.beta_binomial([1, 2], 9, clusters=[1, None]), r"clusters\[1\] is missing"),
        (lambda: gs.beta_binomial([1, 2], 9, groups=[1, 2], clusters=[7, 7]), "'7'.*use strata"),
        (lambda: gs.gamma_poisson([1, 2, 3], clusters=[1, 2, 3]), "at least 4 clusters.*got 3"),
        (lambda: gs.beta_binomial([0], 0, clusters=[1]), "every row has a size of 0"),
        (lambda: gs.normal_mean(range(4), groups=[*"abab"], strata=[*"xxyy"]), "at least 4 rows"),
        (
            lambda: gs.normal_mean(COUNTS, **CLUSTERED, strata=np.tile(range(12), 2)),
            "strata has 12 labels, which requires at least 16 clusters, got 12",
        ),
        (
            lambda: gs.gamma_poisson(pd.Series([1, 2]), clusters=pd.Series([1, 2])[::-1]),
            "another order",
        ),
    ],
)
def test_unsound_design_is_rejected(create_model, message):
    with pytest.raises(gs.InputError, match=message):
        create_model()


@pytest.mark.parametrize(
    "call",
    [
        gs.predict,
        gs.log_evidence,
        gs.plots.predictive,
        lambda fit: gs.beta_binomial(1, 2, prior=fit["theta[new]"]),
    ],
)
def test_functions_of_single_rows_reject_a_design(call):
    with pytest.raises(gs.InputError, match=r"strata (or|and) clusters"):
        call(gs.fit_exact(gs.beta_binomial(**RAMP_UP)))
