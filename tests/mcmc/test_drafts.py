"""stanli miscompiles some valid programs, so its fit of a user's program is only a draft."""

import numpy as np
import pytest
from helpers import assert_fit_warns

import gridstan as gs
from gridstan.stan import program as program_module

# stanli 0.24 adds lp once, and so gives an sd of 0.141 instead of 0.100.
MISCOMPILED_PROGRAM = """
data { vector[50] y; }
parameters { real mu; }
model { for (n in 1:50) { real lp = normal_lpdf(y[n] | mu, 1); target += lp; target += lp; } }
"""


@pytest.fixture(scope="module")
def model():
    return gs.stan_model(MISCOMPILED_PROGRAM, {"y": np.zeros(50)})


@pytest.fixture(scope="module")
def draft(model):
    return gs.fit_mcmc(model, engine="stanli")


def assert_has_draft_notice(text):
    assert "draft that CmdStan has not confirmed" in text
    assert "--engine cmdstan" in text
    assert "Passed" not in text


def test_every_display_has_draft_notice(draft):
    assert draft.diagnosis.ok
    for text in (draft.diagnosis.headline, repr(draft), draft._repr_html_()):
        assert_has_draft_notice(text)


def test_draft_flag_survives_derive_save_and_conversion(draft, tmp_path):
    derived = gs.derive(draft, double=lambda draws: 2 * draws["mu"])
    loaded_fits = [gs.load(fit.save(tmp_path / "fit.nc")) for fit in (draft, derived)]
    draft.datatree.to_netcdf(tmp_path / "tree.nc", engine="h5netcdf")
    for fit in (derived, *loaded_fits, draft.datatree, gs.load(tmp_path / "tree.nc")):
        assert_has_draft_notice(gs.diagnose(fit).headline)


@pytest.mark.slow
def test_every_report_has_draft_notice(draft, tmp_path):
    for fits in ([draft], [draft, draft], [{"first": draft, "second": draft}]):
        assert_has_draft_notice(gs.write_report(tmp_path / "report.html", *fits).read_text())


def test_failed_draft_has_failure_headline_and_draft_notice(model):
    fit = assert_fit_warns(gs.fit_mcmc, model, engine="stanli", iterations=50)
    assert fit.diagnosis.headline.startswith("Do not trust")
    assert_has_draft_notice(fit.diagnosis.headline)


def test_built_in_model_is_not_a_draft(coin_model):
    assert gs.fit_mcmc(coin_model, engine="stanli").diagnosis.headline.startswith("Passed")


@pytest.mark.stan
def test_cmdstan_fit_is_correct_and_not_a_draft(model):
    fit = gs.fit_mcmc(model)
    assert fit.diagnosis.headline.startswith("Passed")
    assert abs(fit["mu"].std() - 0.1) < 4 * fit["mu"].compute_monte_carlo_error().sd


@pytest.mark.parametrize(
    "block",
    [
        "generated quantities { complex z = a; }",
        "generated quantities { complex_vector[2] z = [a, a]'; }",
        "generated quantities { array[2] tuple(real, real) z = {(a, a), (a, a)}; }",
        "transformed parameters { complex z = a; }",
    ],
)
def test_complex_and_tuple_outputs_are_rejected(block):
    model = gs.stan_model(f"parameters {{ real<lower=0, upper=1> a; }} {block}")
    with pytest.raises(gs.InputError, match=r"z is complex or a tuple.*engine='cmdstan'"):
        gs.fit_mcmc(model, engine="stanli")


def test_unsupported_stanli_version_is_rejected(coin_model, monkeypatch):
    monkeypatch.setattr(program_module, "STANLI_VERSION", "0.2")
    uncached_check = program_module.has_supported_stanli.__wrapped__
    monkeypatch.setattr(program_module, "has_supported_stanli", uncached_check)
    with pytest.raises(gs.StanError, match=r"pip install 'stanli==0\.2\.\*'"):
        gs.fit_mcmc(coin_model, engine="stanli")
