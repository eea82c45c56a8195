import numpy as np
import pandas as pd
import pytest
from helpers import call_without_warnings
from scipy import integrate, stats

import gridstan as gs
from gridstan.analysis import decision


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0.799, (None, False)), (0.8, ("b", False)), (0.974, ("b", False)), (0.975, ("b", True))],
)
def test_decision_thresholds(probability, expected):
    assert decision.make_decision(pd.Series({"a": 1 - probability, "b": probability})) == expected


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_expected_loss_is_relative_to_best_of_all_arms(lower_is_better):
    posteriors = stats.beta([121, 146, 132], [881, 856, 870])
    if lower_is_better:
        expected_best = integrate.quad(lambda x: posteriors.sf(x).prod(), 0, 0.3)[0]
    else:
        expected_best = integrate.quad(lambda x: 1 - posteriors.cdf(x).prod(), 0, 0.3)[0]
    fit = gs.fit_exact(gs.beta_binomial([120, 145, 131], 1000, groups=list("ABC")))
    comparison = decision.compare_arms(fit, "A", lower_is_better)
    expected = np.abs(expected_best - posteriors.mean())
    assert comparison.arms["expected_loss"].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert comparison.challenger == ("C" if lower_is_better else "B")


@pytest.mark.slow
def test_pooled_lifts_match_contrast(pooled_fit):
    actual = decision.compute_lifts(pooled_fit, list("CDE"), "D", lower_is_better=True).loc["E"]
    expected = gs.contrast(pooled_fit["lambda[D]"], pooled_fit["lambda[E]"])
    assert list(actual[:3] + 1) == pytest.approx(expected.ratio, rel=0.02)
    assert actual["prob_beats_baseline"] == pytest.approx(1 - expected.prob_greater, abs=0.005)


def find_outlier_in_counts(count_a, count_b, outlying_count):
    counts = np.repeat([count_a, count_b], 4)
    counts[5] = outlying_count
    model = gs.gamma_poisson(counts, groups=list("aaaabbbb"), shape=1, rate=0.01)
    fit = call_without_warnings(gs.fit_exact, model)
    prob_best = decision.compare_arms(fit, "a", lower_is_better=False).arms["prob_best"]
    return decision.find_influential_outlier(fit, prob_best, lower_is_better=False)


def test_outlier_that_changes_decision_is_returned():
    outlier = find_outlier_in_counts(50, 50, 200)
    assert (outlier.row_index, outlier.row_label, outlier.leader) == (5, "b", "b")
    assert outlier.row_description == "200 events in an exposure of 1"
    assert outlier.prob_best_without_row == pytest.approx(0.5, abs=0.01)


def test_outlier_that_does_not_change_decision_is_ignored():
    assert find_outlier_in_counts(50, 100, 300) is None
