import re

import numpy as np
import pandas as pd
import pytest
from helpers import assert_fit_warns
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gridstan as gs
from gridstan.diagnosis import ProblemCode
from gridstan.distributions.student_t import InverseChi, StudentT

# Student's (1908) hours of extra sleep under two drugs.
SLEEP_A = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0, 2]
SLEEP_B = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
DRUG_LABELS = ["a"] * 10 + ["b"] * 10
QUANTILE_LEVELS = st.sampled_from([0, 1e-6, 0.03, 0.5, 0.9, 1])


def simulate_revenue(rng, row_count, conversion_rate=0.2, log_sd=0.5):
    return (rng.random(row_count) < conversion_rate) * rng.lognormal(3, log_sd, row_count)


def test_sleep_data_match_reference_values():
    fit = gs.fit_exact(gs.normal_mean(SLEEP_A + SLEEP_B, groups=DRUG_LABELS))
    assert fit["mu[a]"].interval() == pytest.approx((-0.529780, 2.029780), abs=1e-6)
    assert fit["mu[b]"].interval() == pytest.approx((0.897678, 3.762322), abs=1e-6)
    assert (fit["mu[a]"].std(), fit["sigma[a]"].median()) == pytest.approx((0.641483, 1.858135))
    assert gs.contrast(fit["mu[a]"], fit["mu[b]"]).prob_greater == pytest.approx(0.951043, abs=2e-5)
    expected = stats.f.cdf(np.var(SLEEP_B) / np.var(SLEEP_A), 9, 9)
    assert gs.prob_highest(fit, "sigma")["sigma[b]"] == pytest.approx(expected, abs=1e-4)


@given(st.integers(3, 10**6), QUANTILE_LEVELS)
def test_student_t_matches_scipy(df, level):
    actual = StudentT(df, 2, 3)
    expected = stats.t(df, 2, 3)
    quantile = expected.ppf(level)
    assert actual.ppf(level) == pytest.approx(quantile)
    assert actual.cdf(quantile) == pytest.approx(level)
    assert actual.pdf(quantile) == pytest.approx(expected.pdf(quantile))
    assert actual.std() == pytest.approx(expected.std())


@given(st.integers(3, 10**6), QUANTILE_LEVELS)
def test_inverse_chi_matches_scipy(df, level):
    sigma = InverseChi(df, 3)
    variance = stats.invgamma(df / 2, scale=df * 9 / 2)
    quantile = np.sqrt(variance.ppf(level))
    assert sigma.ppf(level) == pytest.approx(quantile)
    assert sigma.cdf(quantile) == pytest.approx(level)
    if 0 < level < 1:
        assert sigma.pdf(quantile) == pytest.approx(2 * quantile * variance.pdf(quantile**2))


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
def test_mu_and_sigma_draws_are_joint_within_group(fit_model):
    draws = fit_model(gs.normal_mean(SLEEP_A + SLEEP_B, groups=DRUG_LABELS)).sample(5000)
    scaled_errors = (draws["mu[b]"] - 2.33) * np.sqrt(10)
    assert stats.kstest(scaled_errors / draws["sigma[b]"], "norm").pvalue > 0.001
    assert stats.kstest(scaled_errors / draws["sigma[a]"], "norm").pvalue < 0.001


@pytest.mark.stan
@pytest.mark.parametrize(("row_count", "offset"), [(5, 0), (1000, 1e9), (10**6, 1e9)])
def test_three_methods_agree(row_count, offset, engine):
    values = offset + np.random.default_rng(row_count).normal(size=row_count)
    model = gs.normal_mean(values)
    exact_fit = gs.fit_exact(model)
    comparison = gs.compare(exact_fit, gs.fit_grid(model), gs.fit_mcmc(model, inits={"sigma": 1}))
    assert comparison[["agrees", "trusted"]].all(axis=None)
    assert exact_fit["mu"].mean() - offset == pytest.approx((values - offset).mean(), abs=2e-7)
    assert max(map(np.size, model.stan.data.values())) == 1


def test_dropped_groups_fail_with_their_sizes_and_means(tmp_path):
    values = [9, *SLEEP_A, *SLEEP_B, *[0.1] * 7]
    groups = ["small", *DRUG_LABELS, *["constant"] * 7]
    original = assert_fit_warns(gs.fit_exact, gs.normal_mean(values, groups=groups))
    loaded = assert_fit_warns(gs.load, original.save(tmp_path / "fit.nc"))
    for fit in (original, loaded, assert_fit_warns(gs.fit_exact, loaded.model)):
        assert fit["mu"].mean() == pytest.approx([0.75, 2.33])
        message = dict(fit.diagnosis.failures)[ProblemCode.DROPPED_GROUP]
        assert "small (1 row, mean 9.000), constant (7 rows, mean 0.1000)" in message


def test_each_fix_for_dropped_group_passes():
    days_late = np.random.default_rng(1).poisson(np.repeat([0, 1, 2], 300))
    carriers = np.repeat([*"abc"], 300)
    assert gs.normal_mean(days_late, groups=carriers).problems
    assert not gs.normal_mean([*days_late, 1, 1, 2], groups=[*carriers, *"aaa"]).problems
    assert not gs.normal_mean(days_late[300:], groups=carriers[300:]).problems
    share_fit = gs.fit_exact(gs.beta_binomial((days_late > 0).astype(int), 1, groups=carriers))
    assert share_fit.diagnosis.ok
    assert share_fit["theta"].mean().argmin() == 0


def test_unused_category_is_not_a_dropped_group():
    groups = pd.Categorical(DRUG_LABELS, categories=["a", "unused", "b"])
    assert not gs.normal_mean(SLEEP_A + SLEEP_B, groups=groups).problems


@pytest.mark.parametrize("values", [[], [1, 2, 3], [0.1] * 7])
def test_too_few_or_constant_values_raise(values):
    with pytest.raises(gs.InputError, match="at least 4 values that are not all equal"):
        gs.normal_mean(values)


def get_skewness_message(model):
    return dict(model.check_failures)[ProblemCode.SKEWNESS]


def parse_required_count(message):
    return int(re.search(r"at least ([\d,]+) rows", message)[1].replace(",", ""))


def test_unequal_split_fails_with_fixes_that_pass():
    values = simulate_revenue(np.random.default_rng(1), 20_100)
    row_indices = np.arange(len(values))
    fit = assert_fit_warns(gs.fit_exact, gs.normal_mean(values, groups=row_indices < 100))
    message = get_skewness_message(fit.model)
    assert "True with False" in message
    assert f"skewness is {stats.skew(values[100:]):.3g}, with 100 and 20,000 rows" in message
    required_count = parse_required_count(message)
    assert required_count == pytest.approx(25 * stats.skew(values) ** 2, rel=0.05)
    passing_fit = gs.fit_exact(gs.normal_mean(values, groups=row_indices < required_count))
    with pytest.raises(gs.InputError, match="skewed"):
        gs.predict(passing_fit)
    assert "equal size" in message
    assert not gs.normal_mean(values[:200], groups=row_indices[:200] < 100).problems


@pytest.mark.parametrize("scale", [1, -1, 1e120, 1e-120])
def test_single_skewed_mean_fails_until_required_count(scale):
    values = scale * simulate_revenue(np.random.default_rng(1), 60)
    required_count = parse_required_count(get_skewness_message(gs.normal_mean(values)))
    assert required_count == np.ceil(25 * stats.skew(values / scale) ** 2)
    assert not gs.normal_mean(np.tile(values, required_count // 60 + 1)).problems


def test_equal_revenue_arms_pass_with_note_on_own_intervals():
    values = simulate_revenue(np.random.default_rng(1), 4000, 0.03, 1)
    diagnosis = gs.fit_exact(gs.normal_mean(values, groups=["a", "b"] * 2000)).diagnosis
    assert diagnosis.ok
    assert "interval for mu of a, b alone may mislead" in diagnosis.notes[0]


@pytest.mark.parametrize("groups", [["a", "b"], ["b", "a"]])
def test_skewness_does_not_cancel_between_unequal_sds(groups):
    rng = np.random.default_rng(1)
    values = np.concatenate([simulate_revenue(rng, 100, 0.1), rng.normal(2, 0.1, 100)])
    message = get_skewness_message(gs.normal_mean(values, groups=np.repeat(groups, 100)))
    assert "equal size" not in message


@pytest.mark.parametrize("counts", [[2, 2, 4, 10, 22], [4, 8, 16, 8, 4]])
def test_ratings_and_symmetric_scores_pass(counts):
    values = np.tile(np.repeat(range(-2, 3), counts), 2)
    assert not gs.normal_mean(values, groups=np.repeat(["a", "b"], 40)).problems


def test_clusters_are_checked_in_place_of_rows():
    values = np.repeat(simulate_revenue(np.random.default_rng(1), 25, 0.1), 100)
    assert not gs.normal_mean(values).problems
    model = gs.normal_mean(values, clusters=np.repeat(range(25), 100))
    assert "with 25 clusters" in get_skewness_message(model)
    assert any("under 30 clusters" in note for note in model.notes)
    assert not any("kurtosis" in note for note in model.notes)


def test_heavy_tails_give_note_with_factor_for_sigma():
    values = simulate_revenue(np.random.default_rng(1), 20_000)
    (note,) = gs.fit_exact(gs.normal_mean(values)).diagnosis.notes
    assert "interval for sigma" in note
    assert f"a factor of {np.sqrt(1 + stats.kurtosis(values) / 2):.1f}" in note
    assert "does not affect mu" in note


def test_only_groups_under_30_rows_give_normality_note():
    values = np.random.default_rng(1).normal(size=59)
    (note,) = gs.normal_mean(values, groups=["a"] * 29 + ["b"] * 30).notes
    assert "under 30 rows in a, the result assumes roughly normal data" in note
    assert "assumes roughly normal data" in gs.normal_mean(values[:10]).notes[0]
    assert not gs.normal_mean(values[:30]).notes


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        ([0, 0, 0, 0, 0, 0, 10, 20, 20, 30], None),
        (np.random.default_rng(1).lognormal(size=800), np.arange(800) % 100),
    ],
)
def test_small_skewed_groups_are_not_predictable(values, groups):
    with pytest.raises(gs.InputError, match="skewed"):
        gs.normal_mean(values, groups=groups).validate_predictable()


@pytest.mark.slow
def test_skewness_check_controls_false_positive_rate_of_equal_groups():
    rng = np.random.default_rng(2)
    records = []
    for _ in range(3000):
        conversion_rate = rng.uniform(0.03, 0.5)
        log_sd = rng.uniform(0.3, 1)
        small_group_size = int(10 ** rng.uniform(1.3, 3.2))
        row_count = small_group_size * rng.choice([2, 6]) + 200
        values = simulate_revenue(rng, row_count, conversion_rate, log_sd)
        model = gs.normal_mean(values, groups=np.arange(row_count) < small_group_size)
        mu = model.closed_form["mu"]
        if len(mu.loc) == 2:
            is_significant = np.ptp(mu.loc) > 1.96 * np.hypot(*mu.std())
            records.append({"passed": not model.problems, "significant": is_significant})
    summary = pd.DataFrame(records).groupby("passed")["significant"].agg(["mean", "size"])
    assert summary.loc[True, "size"] > 700
    assert summary.loc[True, "mean"] < 0.07 < summary.loc[False, "mean"]


def test_normal_data_with_unequal_sds_rarely_fail_skewness_check():
    rng = np.random.default_rng(3)
    groups = np.arange(310) < 10
    sds = np.where(groups, 100, 1)
    models = (gs.normal_mean(rng.normal(0, sds), groups=groups) for _ in range(300))
    assert sum(bool(model.problems) for model in models) <= 3
