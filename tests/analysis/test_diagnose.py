import operator

import pytest
from helpers import make_datatree
from model_cases import R_POSTERIOR_DIAGNOSTICS, REFERENCE_CHAINS

import gridstan as gs


@pytest.mark.parametrize("series", R_POSTERIOR_DIAGNOSTICS.index)
def test_diagnostics_match_r(series):
    tree = make_datatree(x=REFERENCE_CHAINS[series].to_numpy().reshape(4, 500))
    diagnosis = gs.diagnose(tree)
    actual = {
        f"rhat_{method}": gs.rhat(tree, method)["x"] for method in ("rank", "split", "classic")
    }
    actual |= diagnosis.table.loc["x", ["ess_bulk", "ess_tail", "mcse_mean"]].to_dict()
    actual["ess_split"] = gs.neff_ratio(tree)["x"] * 2000
    actual["ess_unsplit"] = gs.neff_ratio(tree, "identity")["x"] * 2000
    assert actual == pytest.approx(R_POSTERIOR_DIAGNOSTICS.loc[series].to_dict(), rel=1e-8)
    assert diagnosis.ok == (series in ("healthy", "antithetic"))


def test_autocorrelation_matches_definition():
    draws = REFERENCE_CHAINS["sticky"].to_numpy().reshape(4, 500)
    table = gs.autocorrelation(make_datatree(x=draws))
    centered = draws[1] - draws[1].mean()
    assert table.shape == (21, 4)
    expected = centered[20:] @ centered[:-20] / (centered @ centered)
    assert table["x", 2][20] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["rhat", "neff_ratio", "autocorrelation", "plots.trace"])
def test_chain_statistics_reject_independent_draws(name, coin_model):
    derived = gs.derive(gs.fit_exact(coin_model), failure=lambda draws: 1 - draws["theta"])
    with pytest.raises(gs.InputError, match="no chains"):
        operator.attrgetter(name)(gs)(derived)
