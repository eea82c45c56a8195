import pytest
from helpers import call_without_warnings

import gridstan as gs


def create_coin(alpha, beta):
    return gs.beta_binomial(9, 10, alpha=alpha, beta=beta)


@pytest.mark.slow
def test_disagreement_between_models_is_not_a_failure(tmp_path):
    fits = {"flat": gs.fit_exact(create_coin(1, 1)), "<b>sceptic": gs.fit_grid(create_coin(5, 5))}
    page = gs.write_report(tmp_path / "a.html", fits).read_text()
    assert "Passed: each fit passes its own checks." in page
    assert "Do not trust" not in page
    assert "flat: The rate is about 83%" in page
    assert "sceptic: The rate is about 70%" in page
    assert "<b>sceptic" not in page
    assert page.count("<img") == 1


@pytest.mark.slow
def test_failed_fit_is_named(tmp_path):
    fits = {
        "fine": gs.fit_exact(create_coin(1, 1)),
        "coarse": call_without_warnings(gs.fit_grid, create_coin(9, 1), 4),
    }
    page = gs.write_report(tmp_path / "a.html", fits).read_text()
    assert "Do not trust the result for coarse." in page
    assert "fine. Passed" in page


@pytest.mark.stan
def test_chain_section_titles_have_model_name(tmp_path, coin_mcmc_fit):
    fits = {"flat": gs.fit_exact(create_coin(1, 1)), "sampled": coin_mcmc_fit}
    assert "Traces (sampled)" in gs.write_report(tmp_path / "a.html", fits).read_text()


def test_empty_mapping_is_rejected(tmp_path):
    with pytest.raises(gs.InputError, match="a path and then fits"):
        gs.write_report(tmp_path / "a.html", {})
