from functools import partial

import numpy as np
import pytest
from helpers import assert_fit_warns, call_without_warnings
from scipy import special

import gridstan as gs
from gridstan.diagnosis import ProblemCode

PERIOD_LABELS = ["before"] * 40 + ["after"] * 20

create_poisson_model = partial(gs.gamma_poisson, shape=1, rate=1e-6)
create_normal_model = partial(gs.normal_normal, prior_mean=0, prior_sd=100)


def draw_rate_multipliers(rng, rate_cv, row_count):
    """Draw factors with mean 1 and the coefficient of variation `rate_cv`."""
    if rate_cv == 0:
        return 1
    return rng.gamma(rate_cv**-2, rate_cv**2, row_count)


def simulate_overdispersed_counts():
    rng = np.random.default_rng(0)
    return rng.poisson(20 * draw_rate_multipliers(rng, 0.45, len(PERIOD_LABELS)))


def get_overdispersion_message(fit):
    return dict(fit.diagnosis.failures)[ProblemCode.OVERDISPERSION]


def test_rat_and_pump_data_are_overdispersed(rat_tumor_data, pump_failure_data):
    for model in (
        gs.beta_binomial(rat_tumor_data.tumours, rat_tumor_data.rats),
        create_poisson_model(pump_failure_data.failures, exposure=pump_failure_data.thousand_hours),
    ):
        fit = assert_fit_warns(gs.fit_exact, model)
        assert "overdispersed=True" in get_overdispersion_message(fit)


def test_ungrouped_overdispersion_suggests_pooling(rat_tumor_data):
    fit = assert_fit_warns(
        gs.fit_exact, gs.beta_binomial(rat_tumor_data.tumours, rat_tumor_data.rats)
    )
    assert "pooled_beta_binomial" in repr(fit)


@pytest.mark.parametrize(
    ("create_model", "fit_model"),
    [
        (create_poisson_model, gs.fit_exact),
        (create_poisson_model, gs.fit_grid),
        (gs.pooled_gamma_poisson, gs.fit_grid),
        (partial(gs.beta_binomial, trials=500), gs.fit_exact),
        (partial(gs.pooled_beta_binomial, trials=500), gs.fit_grid),
        pytest.param(create_poisson_model, gs.fit_mcmc, marks=pytest.mark.stan),
    ],
)
def test_within_group_overdispersion_fails_unless_corrected(create_model, fit_model):
    counts = simulate_overdispersed_counts()
    fit = assert_fit_warns(fit_model, create_model(counts, groups=PERIOD_LABELS))
    assert "times as much as one rate in each group" in get_overdispersion_message(fit)
    corrected_model = create_model(counts, groups=PERIOD_LABELS, overdispersed=True)
    assert fit_model(corrected_model).diagnosis.ok


def test_between_group_variation_passes():
    counts = np.random.default_rng(0).poisson(np.repeat([5, 500], [40, 20]))
    assert gs.fit_exact(create_poisson_model(counts, groups=PERIOD_LABELS)).diagnosis.ok


@pytest.mark.slow
@pytest.mark.parametrize("is_binomial", [True, False])
def test_false_positive_rate_is_below_one_percent(is_binomial):
    rng = np.random.default_rng(is_binomial)
    simulation_count = 1000
    failure_count = 0
    for _ in range(simulation_count):
        row_count = int(10 ** rng.uniform(0.4, 2.5))
        groups = rng.integers(rng.choice([1, 2, row_count // 2 + 1]), size=row_count)
        median_size = 10 ** rng.uniform(0, 3)
        size = np.ceil(median_size * rng.lognormal(0, rng.choice([0, 1, 3]), row_count))
        rate = (10 ** rng.uniform(-4, 0) * rng.uniform(0.5, 1, row_count))[groups]
        if is_binomial:
            model = gs.beta_binomial(rng.binomial(size.astype(int), rate), size, groups=groups)
        else:
            model = create_poisson_model(rng.poisson(size * rate), exposure=size, groups=groups)
        failure_count += ProblemCode.OVERDISPERSION in dict(model.check_failures)
    assert failure_count < 0.01 * simulation_count


def test_bernoulli_rows_are_never_overdispersed():
    assert not gs.beta_binomial(np.arange(2000) < 100, 1).problems


@pytest.mark.parametrize("rate", [0.001, 0.5, 50])
def test_many_poisson_rows_give_no_problem_or_note(rate):
    model = create_poisson_model(np.random.default_rng(0).poisson(rate, 2000))
    assert not model.problems
    assert not model.notes


def test_totals_are_divided_by_design_effect():
    counts = np.array([3, 40, 11, 90])
    exposure = np.array([1, 2, 3, 4])
    residuals = counts - counts.sum() / 10 * exposure
    design_effect = (residuals**2 / (1 - exposure / 10)).sum() / counts.sum()
    fit = gs.fit_exact(create_poisson_model(counts, exposure=exposure, overdispersed=True))
    expected = {"shape": 1 + 144 / design_effect, "rate": 1e-6 + 10 / design_effect}
    assert fit["lambda"].params == pytest.approx(expected)


def test_underdispersed_totals_are_unchanged():
    fit = gs.fit_exact(gs.beta_binomial([5, 5, 5], 10, overdispersed=True))
    assert repr(fit["theta"]) == "Beta(16, 16)"


def test_single_row_group_borrows_dispersion_from_other_groups():
    counts = np.append(simulate_overdispersed_counts(), 20)
    model = create_poisson_model(counts, groups=[*PERIOD_LABELS, "today"], overdispersed=True)
    assert gs.fit_exact(model)["lambda[today]"].std() == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize(("sd", "consequence"), [(3, "too narrow"), (0.1, "too wide")])
def test_sigma_mismatch_fails(sd, consequence):
    values = np.random.default_rng(0).normal(5, sd, 30)
    fit = assert_fit_warns(gs.fit_exact, create_normal_model(values, sigma=1))
    assert consequence in dict(fit.diagnosis.failures)[ProblemCode.SIGMA_MISMATCH]
    assert gs.fit_exact(create_normal_model(values, sigma=values.std(ddof=1))).diagnosis.ok


def test_sigma_mismatch_false_positive_rate_is_below_one_percent():
    rng = np.random.default_rng(0)
    failure_count = 0
    for _ in range(2000):
        values = rng.normal(5, 2, rng.integers(2, 50)).round()
        fit = call_without_warnings(gs.fit_exact, create_normal_model(values, sigma=2))
        failure_count += not fit.diagnosis.ok
    assert failure_count < 20


@pytest.mark.slow
@pytest.mark.parametrize("rate_cv", [0, 0.22, 0.7])
@pytest.mark.parametrize(
    ("is_binomial", "row_counts", "log_size_sd"),
    [(False, (40, 20), 0), (False, (45, 5), 1), (True, (25, 25), 1)],
)
def test_equal_groups_rarely_differ_significantly(is_binomial, row_counts, log_size_sd, rate_cv):
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1], row_counts)
    simulation_count = 400
    significant_count = 0
    for _ in range(simulation_count):
        size = np.ceil(400 * rng.lognormal(0, log_size_sd, len(groups)))
        rate = 0.05 * draw_rate_multipliers(rng, rate_cv, len(groups))
        if is_binomial:
            create_model = partial(gs.beta_binomial, rng.binomial(size.astype(int), rate), size)
        else:
            create_model = partial(create_poisson_model, rng.poisson(size * rate), exposure=size)
        model = create_model(groups=groups)
        if model.problems:  # The command line also corrects only after a failed check.
            model = create_model(groups=groups, overdispersed=True)
        (rates,) = model.closed_form.values()
        significant_count += np.ptp(rates.mean()) > 1.96 * np.hypot(*rates.std())
    assert significant_count / simulation_count <= 0.1


def simulate_regions(large_row_count):
    """Region 0 has a few large, steady rows. All other rows are small, and vary widely."""
    rng = np.random.default_rng(3)
    trials = np.ceil(rng.lognormal(2, 1, 2700)).astype(int)
    trials[:large_row_count] = 3000
    log_odds = 2.7 + rng.normal(size=2700) * np.where(trials > 1000, 0.15, 1.2)
    return rng.binomial(trials, special.expit(log_odds)), trials, np.repeat(range(9), 300)


@pytest.mark.parametrize("large_row_count", range(10, 18))
def test_group_with_few_effective_rows_stays_near_its_cluster_robust_interval(large_row_count):
    successes, trials, groups = simulate_regions(large_row_count)
    model = gs.beta_binomial(successes, trials, groups=groups, overdispersed=True)
    robust = gs.beta_binomial(successes[:300], trials[:300], clusters=range(300))
    sd_ratio = gs.fit_exact(model)["theta[0]"].std() / gs.fit_exact(robust)["theta"].std()
    assert 0.99 < sd_ratio < 2
