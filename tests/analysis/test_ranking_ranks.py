import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, call_without_warnings
from scipy import stats

import gridstan as gs

SUCCESSES = np.array([1, 30, 22, 400, 0])
TRIALS = np.array([4, 100, 100, 2000, 9])


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.slow
def test_ranks_match_simulation(fit_model, lower_is_better):
    model = gs.beta_binomial(SUCCESSES, TRIALS, groups=list("abcde"))
    table = gs.ranks(fit_model(model), top=2, lower_is_better=lower_is_better)
    draws = np.random.default_rng(0).beta(SUCCESSES + 1, TRIALS - SUCCESSES + 1, (100_000, 5))
    rank_draws = stats.rankdata(draws if lower_is_better else -draws, axis=1)
    assert table["rank"].is_monotonic_increasing
    table = table.sort_index()
    assert list(table["rank"]) == pytest.approx(rank_draws.mean(axis=0), abs=0.04)
    assert list(table["prob_top"]) == pytest.approx((rank_draws <= 2).mean(axis=0), abs=0.015)
    is_covered = (table["lower"].to_numpy() <= rank_draws) & (
        rank_draws <= table["upper"].to_numpy()
    )
    assert is_covered.mean(axis=0).min() > 0.94
    assert (table["upper"] - table["lower"]).min() < 4


@pytest.mark.slow
def test_pooled_groups_are_ranked_jointly():
    fit = gs.fit_grid(gs.pooled_beta_binomial([4, 5, 5, 6, 5, 9], 50))
    prob_top = gs.ranks(fit).sort_index()["prob_top"]
    assert list(prob_top) == pytest.approx(list(gs.prob_highest(fit)), abs=0.005)


def test_ties_are_split():
    fit = call_without_warnings(gs.fit_grid, gs.beta_binomial([5] * 3, 10, groups=list("abc")), 4)
    assert list(gs.ranks(fit)["rank"]) == pytest.approx([2] * 3, abs=0.01)


@pytest.mark.slow
def test_intervals_of_many_groups_cover_true_ranks():
    rng = np.random.default_rng(0)
    true_rates = rng.beta(3, 17, 1500)
    trials = rng.integers(1, 3000, 1500)
    fit = gs.fit_grid(gs.pooled_beta_binomial(rng.binomial(trials, true_rates), trials))
    table = gs.ranks(fit, top=100)
    true_ranks = stats.rankdata(-true_rates)[table.index.astype(int) - 1]
    is_covered = (table["lower"] <= true_ranks) & (true_ranks <= table["upper"])
    assert is_covered.mean() == pytest.approx(0.95, abs=0.02)
    assert table["prob_top"].sum() == pytest.approx(100)


def test_group_without_data_is_omitted():
    fit = gs.fit_exact(gs.beta_binomial([1, 0, 8], [9, 0, 9], groups=list("abc")))
    assert list(gs.ranks(fit).index) == ["c", "a"]


@pytest.mark.parametrize(
    ("groups", "top", "message"),
    [
        (None, 1, "no groups"),
        (range(3), 4, r"top must be an integer in \[1, 3\], got 4"),
        (range(100_000), 1, "at most 20,000"),
    ],
)
def test_invalid_arguments_raise(groups, top, message):
    fit = gs.fit_exact(gs.beta_binomial([1] * len(groups or [0]), 9, groups=groups))
    with pytest.raises(gs.InputError, match=message):
        gs.ranks(fit, top=top)


@pytest.mark.slow
def test_thousands_of_groups_stay_accurate_with_fewer_draws():
    """Two groups compete for rank 1, and all the others have the same, much lower, rate."""
    model = gs.beta_binomial([90, 88, *[10] * 5998], 100, groups=range(6000))
    fit = gs.fit_exact(model)
    table = gs.ranks(fit)
    prob_first = gs.contrast(fit["theta[1]"], fit["theta[0]"]).prob_greater
    assert list(table["prob_top"][:2]) == pytest.approx([prob_first, 1 - prob_first], abs=0.02)
    assert table.iloc[:2][["lower", "upper"]].to_numpy().tolist() == [[1, 2], [1, 2]]
    tied_rows = table.iloc[2:]
    assert tied_rows["rank"].mean() == pytest.approx(3001.5)
    assert list(tied_rows[["lower", "upper"]].mean()) == pytest.approx([153, 5850], abs=3)


@pytest.mark.parametrize("create_model", [gs.beta_binomial, gs.pooled_beta_binomial])
@pytest.mark.slow
def test_groups_with_same_data_tie_in_stable_order(create_model):
    table = gs.ranks(gs.fit_grid(create_model([5, 9, 5, 5, 1], 50, groups=list("abcde"))))
    assert list(table.index) == list("bacde")
    assert len(table.drop_duplicates()) == 3


def test_same_data_with_different_priors_do_not_tie():
    prior = gs.fit_exact(gs.beta_binomial([1, 14], 50, groups=["a", "b"]))["theta"]
    table = gs.ranks(gs.fit_exact(gs.beta_binomial([5, 5], 50, groups=["a", "b"], prior=prior)))
    assert table.loc["b", "prob_top"] > 0.99
