import numpy as np
import pandas as pd
import pytest

import gridstan as gs
from gridstan.report.fits import build_fits_page
from gridstan.report.options import ReportOptions

SUCCESSES = np.random.default_rng(1).permutation(np.arange(100, 4100, 100))
LABELS = [f"s{successes}" for successes in SUCCESSES]
SELLERS = gs.beta_binomial(SUCCESSES, 10_000, groups=LABELS)


def test_only_best_and_worst_groups_are_displayed(render_text):
    text = render_text(SELLERS)
    assert "appear to be s4000 (40.00%), s3900" in text
    assert "the worst s100 (1.01%), s200" in text
    assert "s3100" in text
    assert "s1000" in text
    assert "s2000" not in text


def test_lower_is_better_reverses_ranking(render_text):
    assert "lowest rates, appear to be s100 " in render_text(SELLERS, lower_is_better=True)


def test_full_ranking_is_written_as_csv(render_text, tmp_path):
    model = gs.beta_binomial([*SUCCESSES, 0, 0], [10_000] * 41 + [0], groups=[*LABELS, "=1", "no"])
    assert "a_ranking.csv" in render_text(model)
    table = pd.read_csv(tmp_path / "a_ranking.csv", index_col="group")
    assert list(table.index) == [*(f"s{count}" for count in range(4000, 0, -100)), "'=1"]
    assert list(table["place"]) == list(range(1, 42))


@pytest.mark.slow
def test_ranking_with_baseline_has_lifts(render_text):
    text = render_text(SELLERS, baseline="s2000")
    assert "The baseline is in place 21 of 40" in text
    assert "s4000 +100" in text


@pytest.mark.slow
def test_population_mean_line_matches_opening(pooled_fit):
    page = build_fits_page([pooled_fit], ReportOptions())
    lines = page.sections[0].figure.axes[0].lines
    (line,) = (line for line in lines if "Population" in line.get_label())
    assert line.get_xdata()[0] == pytest.approx(pooled_fit["mean"].mean())
    assert f"mean rate is about {line.get_label().split()[-1]} " in page.answer[2]


@pytest.mark.slow
def test_report_on_30000_groups_is_small(tmp_path):
    successes = np.arange(30_000) % 900
    successes[12_345] = 990
    fit = gs.fit_exact(gs.beta_binomial(successes, 1000, groups=np.arange(30_000)))
    text = gs.write_report(tmp_path / "a.html", fit).read_text()
    assert "appear to be group 12345 " in text
    assert "in order of estimated rate" in text
    assert (tmp_path / "a.html").stat().st_size < 300_000


def test_identical_groups_have_no_winner(render_text):
    text = render_text(gs.beta_binomial([5] * 10, 50, groups=list("abcdefghij")))
    assert "do not decide which is truly the best" in text
    assert "is 10.0%, and that group's true rank could be anywhere from 1 to 10." in text


@pytest.mark.slow
def test_pooled_prob_best_matches_prob_highest():
    fit = gs.fit_grid(gs.pooled_gamma_poisson([0, 1, 1, 2, 3, 5, 50, 55, 60], groups=range(9)))
    prob_best = build_fits_page([fit], ReportOptions()).sections[0].table["prob_best"]
    expected = gs.prob_highest(fit)[[f"lambda[{label}]" for label in prob_best.index]]
    assert list(prob_best) == pytest.approx(list(expected), abs=0.005)


@pytest.mark.slow
def test_groups_with_equal_data_tie(render_text, tmp_path):
    text = render_text(gs.beta_binomial([9, 8, *[7] * 5, *[1] * 23], 100, groups=range(30)))
    assert "group 1 (8.8%), group 2 (7.8%) and 4 more in the same place" in text
    table = pd.read_csv(tmp_path / "a_ranking.csv")
    assert list(table["place"]) == [1, 2, *[3] * 5, *[8] * 23]
    all_tied = gs.beta_binomial([5] * 30, 100, groups=range(30))
    assert "cannot tell the 30 groups apart" in render_text(all_tied)


def test_most_probable_best_is_named_if_not_ranked_first(render_text):
    model = gs.beta_binomial([1, 400, 398, *[100] * 9], [3, *[1000] * 11], groups=range(12))
    text = render_text(model)
    assert "the chance that it is group 1 is" in text
    assert "The likeliest is group 0, at 4" in text
    assert "The likeliest" not in render_text(SELLERS)


@pytest.mark.parametrize(("max_count", "expected_scale"), [(300, "linear"), (90_000, "log")])
def test_wide_range_of_rates_uses_log_scale(max_count, expected_scale):
    counts = np.geomspace(50, max_count, 40).round()
    fit = gs.fit_exact(gs.gamma_poisson(counts, groups=range(40), shape=1, rate=0.001))
    figure = build_fits_page([fit], ReportOptions()).sections[0].figure
    assert figure.axes[0].get_xscale() == expected_scale
