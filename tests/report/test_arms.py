import numpy as np
import pytest
from scipy import stats

import gridstan as gs


def create_arms(*successes):
    return gs.beta_binomial(successes, 1000, groups=list("ABC")[: len(successes)])


@pytest.mark.parametrize(
    ("successes_b", "opening"),
    [
        (170, "The data clearly favour B over A"),
        (145, "The data lean towards B over A, but do not settle it"),
        (125, "The data do not decide between B and A"),
        (80, "The data clearly favour A over B"),
    ],
)
def test_opening_matches_strength_of_evidence(render_text, successes_b, opening):
    assert render_text(create_arms(120, successes_b), title="T").startswith(f"T {opening}")


def test_tables_have_counts_rate_lift_and_probabilities(render_text):
    text = render_text(create_arms(120, 145))
    assert "a lift of +20.7% (95% interval: -3.5% to +51.3%)" in text
    assert "B 14.6% 12.5% to 16.8% 145 1,000 14.5%" in text
    assert "B +20.7% -3.5% to +51.3% 95.0%" in text
    assert "A 5.0% 2.5 B 95.0% 0.03" in text


def test_baseline_can_be_any_arm(render_text):
    assert "for B, the baseline: a lift of -17.2%" in render_text(
        create_arms(120, 145), baseline="B"
    )


def test_lower_is_better_reverses_decision(render_text):
    text = render_text(create_arms(120, 145, 170), lower_is_better=True)
    assert "the chance that A has the lowest rate is 95.0%" in text
    assert "B +20.7% -3.5% to +51.3% 5.0%" in text
    assert "highest" not in text


def test_per_scales_rates(render_text):
    model = gs.gamma_poisson([48, 21], exposure=[9e4, 8.8e4], groups=["a", "b"], shape=1, rate=1)
    assert "about 0.25 per 1,000 units of exposure for b, against 0.54" in render_text(
        model, per=1000
    )


def test_arm_without_data_is_not_default_baseline(render_text):
    text = render_text(gs.beta_binomial([0, 3, 9], [0, 20, 20], groups=["none", "b", "c"]))
    assert "for b, the baseline" in text
    assert "no data for none" in text


def test_lift_over_baseline_without_events_is_capped(render_text):
    model = gs.gamma_poisson([0, 5], groups=["a", "b"], shape=0.001, rate=0.001)
    assert "a lift of over +100,000%" in render_text(model)


def test_stratum_with_constant_values_has_no_lift(render_text):
    values = [5] * 8 + [9, 11, 10, 12, 10, 12, 11, 13] * 2
    model = gs.normal_mean(values, groups=[*"AB"] * 12, strata=np.repeat([*"xyz"], 8))
    text = render_text(model)
    assert "too few rows or clusters for an interval are left out: 1." in text
    assert "y +20.0%" in text


def test_loaded_stratified_fit_without_its_prior_has_a_report(tmp_path):
    prior = stats.truncate(stats.Normal(), 0, 1)
    model = gs.beta_binomial(
        [20, 30, 40, 60], 200, groups=[*"ABAB"], strata=[1, 1, 2, 2], prior=prior
    )
    fit = gs.load(gs.fit_grid(model).save(tmp_path / "fit.nc"))
    assert "clearly favour B" in gs.write_report(tmp_path / "a.html", fit).read_text("utf-8")
