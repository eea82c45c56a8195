import re

import pytest
from helpers import (
    call_without_warnings,
    make_datatree,
    make_normal_draws,
    start_python,
    wait_for_success,
)
from matplotlib import pyplot

import gridstan as gs
from gridstan import plots
from gridstan.analysis.diagnose import as_fit


def test_missing_path_is_rejected(coin_model):
    with pytest.raises(gs.InputError, match="path must be a file path, got type ExactFit"):
        gs.write_report(gs.fit_exact(coin_model))


@pytest.mark.slow
def test_intervals_show_shrinkage(pooled_fit):
    medians, raw_rates = (
        line.get_xdata() for line in plots.intervals(pooled_fit).axes[0].lines[:2]
    )
    assert list(raw_rates) == [60, 20, 8, 5, 3, 2, 1, 1, 0]
    assert medians[0] < 60
    assert medians[-1] > 0


@pytest.mark.slow
def test_labels_are_escaped_and_grid_is_in_technical_details(tmp_path, pooled_fit):
    page = gs.write_report(tmp_path / "report.html", pooled_fit).read_text()
    body = re.sub(r"<img[^>]*>", "", page[page.index("<body>") :])
    results, details = body.split("Technical details")
    assert "grid" not in results.lower()
    assert "estimated error" in details
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:)', page)


@pytest.mark.stan
def test_report_opens_with_answer_and_diagnosis(tmp_path, coin_model, coin_mcmc_fit):
    fits = gs.fit_exact(coin_model), gs.fit_grid(coin_model), coin_mcmc_fit
    page = gs.write_report(tmp_path / "a" / "coin.html", *fits).read_text()
    fragments = [
        "between 55% and 95%",
        "Passed: the closed form, the grid and MCMC agree",
        "<img",
        "Beta(2, 2)",
        "seed 89756",
        "cmdstanpy 2",
        "parameters {",
    ]
    offsets = [page.index(fragment, page.index("<body>")) for fragment in fragments]
    assert offsets[:4] == sorted(offsets[:4])
    assert offsets[-1] == max(offsets)
    for failing_fit in (
        call_without_warnings(gs.fit_mcmc, coin_model, iterations=100),
        gs.fit_exact(gs.beta_binomial(8, 10)),
    ):
        page = gs.write_report(tmp_path / "b.html", fits[0], failing_fit).read_text()
        assert "Do not trust" in page


@pytest.mark.slow
def test_report_preserves_pyplot_state(tmp_path, coin_model):
    current_figure = pyplot.figure()
    pyplot.figure()
    pyplot.figure(current_figure)
    expected_state = pyplot.get_fignums(), dict(pyplot.rcParams)
    gs.write_report(tmp_path / "a.html", gs.fit_exact(coin_model))
    assert pyplot.gcf() is current_figure
    assert (pyplot.get_fignums(), dict(pyplot.rcParams)) == expected_state


@pytest.mark.slow
def test_report_is_independent_of_matplotlib_style(tmp_path, coin_model):
    fits = gs.fit_exact(coin_model), gs.fit_grid(coin_model, 101)
    expected = gs.write_report(tmp_path / "a.html", *fits).read_text()
    with pyplot.style.context(["dark_background", {"font.size": 30, "figure.dpi": 20}]):
        assert gs.write_report(tmp_path / "b.html", *fits).read_text() == expected


@pytest.mark.slow
def test_report_needs_no_display(tmp_path):
    code = """
import sys, gridstan as gs
gs.write_report(sys.argv[1], gs.fit_exact(gs.beta_binomial(9, 10)))
"""
    wait_for_success(start_python(code, tmp_path / "a.html", MPLBACKEND="module://no_such_backend"))
    assert "<img" in (tmp_path / "a.html").read_text()


@pytest.mark.slow
def test_scalars_are_listed_first_and_vectors_are_plotted(tmp_path):
    fit = as_fit(make_datatree(long=make_normal_draws(30), scalar=make_normal_draws()))
    header, first_row = repr(fit).splitlines()[1:3]
    assert header.split()[-2:] == ["rhat", "ess_bulk"]
    assert first_row.startswith("scalar")
    assert "long, by element" in gs.write_report(tmp_path / "a.html", fit).read_text("utf-8")
