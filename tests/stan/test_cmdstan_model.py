import os

import cmdstanpy
import pytest

import gridstan as gs
from gridstan.stan import install
from gridstan.stan.program import PROGRAM_DIRECTORY

pytestmark = pytest.mark.stan


@pytest.mark.filterwarnings("ignore:The 'float_precision'")  # From CmdStanPy's summary().
def test_model_supports_cmdstanpy_methods(monkeypatch, restore_environment):
    toolchain = install.require_toolchain()
    model = gs.cmdstan_model(PROGRAM_DIRECTORY / "textbook/coin.stan")
    assert isinstance(model, cmdstanpy.CmdStanModel)
    assert model.optimize({"y": 9}).stan_variable("theta") == pytest.approx(10 / 12, abs=1e-3)
    assert 0.7 < model.pathfinder({"y": 9}, seed=1).stan_variable("theta").mean() < 0.85
    row = model.sample({"y": 9}, seed=1, show_progress=False).summary().loc["theta"]
    assert abs(row["Mean"] - 11 / 14) < 4 * row["MCSE"]
    # A child process that inherits CMDSTAN still recognizes the managed toolchain.
    monkeypatch.setattr(install, "_CMDSTAN_AT_IMPORT", os.environ["CMDSTAN"])
    assert install.require_toolchain() == toolchain


def test_cmdstanpy_fit_is_accepted_like_datatree(coin_model, tmp_path, restore_environment):
    model = gs.cmdstan_model(PROGRAM_DIRECTORY / "textbook/coin.stan")
    fit = model.sample({"y": 9}, seed=1, show_progress=False, save_warmup=True)
    assert gs.diagnose(fit).ok
    assert gs.rhat(fit)["theta"] < 1.01
    assert gs.compare(gs.fit_exact(coin_model), fit)["agrees"].all()
    first_chain = gs.plots.trace(fit, "theta").axes[0].lines[0].get_ydata()
    assert first_chain.max() == pytest.approx(fit.stan_variable("theta")[:1000].max())
    assert "Passed" in gs.write_report(tmp_path / "report.html", fit).read_text()
