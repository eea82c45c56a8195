"""The decisions of commands and reports when the prior or a single row could determine them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import call_without_warnings
from scipy import special

import gridstan as gs

# With these sizes, the default prior ranks the group that has no events first.
UNEQUAL_SIZES = "20000, 15"
BINOMIAL_PREFIX = "beta-binomial --successes 20,0 --trials"
POISSON_PREFIX = "gamma-poisson --counts 20,0 --exposure"


@pytest.mark.parametrize("prefix", [BINOMIAL_PREFIX, POISSON_PREFIX])
def test_plain_fails_on_prior_driven_ranking(prefix, run_cli):
    status, stdout, _ = run_cli(prefix, UNEQUAL_SIZES, "--groups", "old,new", "--plain")
    assert status == 3
    assert "ranks the groups" in stdout
    assert "No group is named" in stdout
    html = Path("results/report.html").read_text()
    assert "favour" not in html
    assert "choose" not in html


@pytest.mark.slow
def test_prior_driven_ranking_triggers_pooling(run_cli):
    status, stdout, _ = run_cli(BINOMIAL_PREFIX, UNEQUAL_SIZES, "--groups", "a,b")
    assert status == 0
    assert "do not decide" in stdout
    assert "the groups were pooled" in stdout
    assert pd.read_csv("results/rates.csv")["estimate"].max() < 0.01


@pytest.mark.slow
def test_groups_without_events_are_inconclusive(run_cli):
    prefix = "beta-binomial --successes 0,0 --groups a,b --lower-is-better --trials"
    _, stdout, _ = run_cli(prefix, "50000, 1000")
    assert "do not decide" in stdout


def test_small_group_with_many_events_ranks_first(run_cli):
    _, stdout, _ = run_cli("beta-binomial --successes 10,5 --groups a,b --trials", "100000, 100")
    assert "clearly favour b" in stdout
    assert "about 5.88" in stdout


@pytest.mark.parametrize("option", ["--alpha=1", "--method=exact"])
def test_explicit_prior_or_exact_method_disables_pooling(run_cli, option):
    status, _, _ = run_cli(BINOMIAL_PREFIX, UNEQUAL_SIZES, "--groups", "a,b", option)
    assert status == 3


def test_failed_ranking_names_no_best_group(tmp_path):
    model = gs.beta_binomial([0] * 9 + [30], [*range(5, 14), 30_000], groups=range(10))
    fit = call_without_warnings(gs.fit_exact, model)
    html = gs.write_report(tmp_path / "a.html", fit).read_text()
    assert "No group is named" in html
    assert "appear to be" not in html
    assert "Chance of" not in html


@pytest.mark.parametrize(
    ("groups", "expected"), [("new,CONTROL", "CONTROL"), ("b,Baseline", "Baseline"), ("b,a", "b")]
)
def test_default_baseline(groups, expected, run_cli):
    _, stdout, _ = run_cli(f"beta-binomial --successes 145,120 --trials 1000 --groups {groups}")
    assert f"for {expected}, the baseline" in stdout


@pytest.mark.parametrize(("count", "is_influential"), [(49_854, True), (54, False)])
@pytest.mark.slow
def test_influential_row_is_reported(count, is_influential, run_cli):
    counts = np.tile([48, 55, 43, 52, 50, 57, 46], 4)
    counts[17] = count
    pd.DataFrame({"n": counts, "g": np.repeat(["a", "b"], 14)}).to_csv("days.csv", index=False)
    _, stdout, _ = run_cli("gamma-poisson --data days.csv --counts n --groups g")
    assert ("without row 19 (49,854 events" in stdout) == is_influential
    assert ("rests on" in stdout) == is_influential


def test_false_positive_rate_of_daily_optional_stopping():
    """Reproduce the figure in docs/reports.md. At these counts, the posteriors are normal."""
    daily_successes = np.random.default_rng(1).binomial(1000, 0.1, (2, 20_000, 30))
    alpha = 1 + daily_successes.cumsum(axis=2)
    concentration = 2 + 1000 * np.arange(1, 31)
    mean = alpha / concentration
    difference_sd = np.sqrt((mean * (1 - mean) / concentration).sum(axis=0))
    probabilities = special.ndtr((mean[1] - mean[0]) / difference_sd)

    first_day = gs.fit_exact(gs.beta_binomial(daily_successes[:, 0, 0], 1000, groups=["a", "b"]))
    assert gs.prob_highest(first_day)["theta[b]"] == pytest.approx(probabilities[0, 0], abs=0.002)
    is_conclusive = abs(probabilities - 0.5) >= 0.475
    assert is_conclusive.any(axis=1).mean() == pytest.approx(0.28, abs=0.005)
    assert is_conclusive[:, -1].mean() == pytest.approx(0.05, abs=0.005)
