import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, log_uniform_floats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import gridstan as gs
from gridstan.plots import plot_data


def compute_tolerance(prediction):
    """Return the allowed error, in sds."""
    parameter = getattr(prediction, "parameter", prediction)
    return 1e-5 + 4 / np.sqrt(parameter.compute_monte_carlo_error().ess)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
@pytest.mark.parametrize(
    ("model", "size", "count", "mass", "mean", "sd", "interval"),
    [
        (
            gs.beta_binomial(14, 100, alpha=4, beta=6),
            {"trials": 20},
            3,
            0.221747,
            3.272727,
            1.790452,
            (0, 7),
        ),
        (
            gs.gamma_poisson([2, 8], shape=3, rate=1),
            {"exposure": 2.5},
            10,
            0.092109,
            10.833333,
            4.456581,
            (3, 21),
        ),
    ],
)
def test_counts_match_known_values(fit_model, model, size, count, mass, mean, sd, interval):
    prediction = gs.predict(fit_model(model), **size)
    tolerance = compute_tolerance(prediction)
    assert [prediction.mean(), prediction.std()] == pytest.approx([mean, sd], abs=tolerance * sd)
    assert prediction.pmf(count) == pytest.approx(mass, rel=tolerance)
    assert prediction.interval() == pytest.approx(interval, abs=fit_model is gs.fit_mcmc)
    total_mass = prediction.pmf(np.arange(100)).sum()
    assert total_mass == pytest.approx(1, abs=1e-4 if fit_model is gs.fit_mcmc else 1e-7)
    assert list(prediction.pmf([-1, 2.5, np.inf])) == [0, 0, 0]


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_normal_observation_matches_closed_form(fit_model):
    model = gs.normal_normal([7.1, 8.9, 8.4, 8.6], sigma=1.3, prior_mean=10, prior_sd=1.2)
    prediction = gs.predict(fit_model(model))
    expected = stats.norm(8.64698, 1.42009)
    tolerance = 2 * compute_tolerance(prediction)
    assert prediction.mean() == pytest.approx(expected.mean(), abs=tolerance)
    assert prediction.std() == pytest.approx(expected.std(), abs=tolerance)
    assert prediction.mode() == pytest.approx(expected.mean(), abs=tolerance)
    assert prediction.interval() == pytest.approx(expected.interval(0.95), abs=tolerance)
    assert prediction.cdf(9) == pytest.approx(expected.cdf(9), abs=tolerance)
    assert prediction.pdf(9) == pytest.approx(expected.pdf(9), abs=tolerance)


@settings(max_examples=25)
@given(
    log_uniform_floats(0.2, 1e4),
    log_uniform_floats(0.2, 1e4),
    log_uniform_floats(1, 1e5).map(int),
    st.sampled_from(FIT_FUNCTIONS[:2]),
)
def test_successes_match_scipy(alpha, beta, trials, fit_model):
    prediction = gs.predict(
        fit_model(gs.beta_binomial(0, 0, alpha=alpha, beta=beta)), trials=trials
    )
    mass = stats.betabinom.pmf(np.arange(trials + 1), trials, alpha, beta)
    counts = prediction.ppf([0.001, 0.025, 0.4, 0.975]).astype(int)
    assert prediction.cdf(counts) == pytest.approx(mass.cumsum()[counts], abs=2e-6)
    assert prediction.pmf(counts) == pytest.approx(mass[counts], rel=1e-4)
    assert (prediction.cdf(counts - 1) < [0.001, 0.025, 0.4, 0.975]).all()
    assert prediction.pmf(prediction.mode()) == pytest.approx(mass.max(), rel=1e-4)


@settings(max_examples=25)
@given(
    log_uniform_floats(0.05, 1e6), log_uniform_floats(1e-3, 1e6), st.sampled_from(FIT_FUNCTIONS[:2])
)
def test_events_match_scipy(shape, exposure, fit_model):
    prediction = gs.predict(fit_model(gs.gamma_poisson([], shape=shape, rate=2)), exposure=exposure)
    expected = stats.nbinom(shape, 2 / (2 + exposure))
    counts = expected.ppf([0.025, 0.5, 0.975])
    assert prediction.cdf(counts) == pytest.approx(expected.cdf(counts), abs=1e-5)
    assert prediction.pmf(counts) == pytest.approx(expected.pmf(counts), rel=1e-3)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS[:2])
def test_billion_trials_match_scaled_rate(fit_model):
    prediction = gs.predict(fit_model(gs.beta_binomial(9, 10, alpha=2, beta=2)), trials=10**9)
    assert prediction.interval() == pytest.approx((0.545529e9, 0.949619e9), rel=1e-6)
    assert prediction.hdi() == pytest.approx((0.578966e9, 0.967729e9), rel=0.01)
    assert prediction.pmf(8e8) == pytest.approx(stats.beta.pdf(0.8, 11, 3) / 1e9, rel=1e-5)
    assert len(plot_data.compute_point_masses(prediction).x) <= 400


def test_no_data_gives_prior_predictive():
    prediction = gs.predict(
        gs.fit_grid(gs.beta_binomial([], [], prior=stats.triang(0.5))), trials=2
    )
    assert prediction.pmf([0, 1, 2]) == pytest.approx([7 / 24, 10 / 24, 7 / 24], abs=1e-5)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_all_groups_match_single_group(fit_model):
    fit = fit_model(gs.beta_binomial([120, 145], 1000, groups=[1, 2]))
    prediction = gs.predict(fit, trials=100)
    assert prediction.mean() == pytest.approx([12.076, 14.571], abs=0.05)
    assert prediction.pmf(12)[1] == gs.predict(fit, trials=100, group=2).pmf(12)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS[1:])
@pytest.mark.parametrize("exposure", [2, 20_000])
@pytest.mark.slow
def test_observed_and_new_pooled_groups_match_simulation(fit_model, exposure, pump_failure_data):
    fit = fit_model(
        gs.pooled_gamma_poisson(
            pump_failure_data.failures, exposure=pump_failure_data.thousand_hours
        )
    )
    draws = fit.sample(200_000)
    rng = np.random.default_rng(0)
    new_group_rates = rng.gamma(draws["spread"] ** -2, draws["spread"] ** 2 * draws["mean"])
    for rates, options in (
        (draws["lambda[7]"], {"group": 7}),
        (new_group_rates, {"new_group": True}),
    ):
        counts = rng.poisson(rates * exposure)
        prediction = gs.predict(fit, exposure=exposure, **options)
        for count in np.quantile(counts, [0.1, 0.5, 0.95]):
            assert prediction.cdf(count) == pytest.approx((counts <= count).mean(), abs=0.005)


def fit_two_groups():
    return gs.fit_exact(gs.beta_binomial([1, 2], 9, groups=["a", "b"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: gs.predict(fit_two_groups(), exposure=2),
            "exposure must be None.*got 2.*Pass trials",
        ),
        (lambda: gs.predict(fit_two_groups(), trials=2.5), "trials must be an integer.*got 2.5"),
        (lambda: gs.predict(fit_two_groups(), group="c"), "must be one of a, b"),
        (lambda: gs.predict(fit_two_groups(), new_group=True), "Use a pooled model"),
        (lambda: gs.predict(gs.fit_exact(gs.beta_binomial(1, 2)), group="a"), "no groups"),
        (
            lambda: gs.predict(gs.fit_exact(gs.beta_binomial([1, 90], 99, overdispersed=True))),
            "too narrow. Pool the rows",
        ),
        (
            lambda: gs.predict(gs.fit_grid(gs.custom_model({"x": stats.norm()}, lambda _: 0))),
            "must be of a built-in",
        ),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(gs.InputError, match=message):
        call()


def find_shortest_interval(mass, prob):
    cumulative = np.r_[0, np.cumsum(mass)]
    ends = np.searchsorted(cumulative, cumulative + prob)
    starts = np.flatnonzero(ends < len(cumulative))
    ends = ends[starts]
    best_index = np.lexsort((cumulative[starts] - cumulative[ends], ends - starts))[0]
    return starts[best_index], ends[best_index] - 1


@pytest.mark.parametrize("prob", [0.5, 0.95])
@pytest.mark.parametrize(("shape", "rate"), [(0.001, 0.001), (0.2, 0.01), (3, 0.05), (40, 0.1)])
def test_hdi_of_long_tailed_count(shape, rate, prob):
    prediction = gs.predict(gs.fit_exact(gs.gamma_poisson([], shape=shape, rate=rate)))
    mass = stats.nbinom.pmf(np.arange(5000), shape, rate / (1 + rate))
    assert prediction.hdi(prob) == find_shortest_interval(mass, prob)


def test_hdi_of_new_group():
    model = gs.pooled_gamma_poisson([5, 1, 5, 14, 3], exposure=[94.3, 15.7, 62.9, 126, 5.24])
    prediction = gs.predict(gs.fit_grid(model), exposure=100, new_group=True)
    assert prediction.hdi(0.95) == find_shortest_interval(prediction.pmf(np.arange(200)), 0.95)


def test_hdi_of_billion_trials_matches_rate():
    fit = gs.fit_exact(gs.beta_binomial(14, 100, alpha=4, beta=6))
    scaled_hdi = np.array(gs.predict(fit, trials=10**9).hdi()) / 1e9
    assert scaled_hdi == pytest.approx(fit["theta"].hdi(), abs=5e-4)


def test_contrast_of_long_tailed_counts():
    a = gs.predict(gs.fit_exact(gs.gamma_poisson([], shape=0.1, rate=0.01)))
    b = gs.predict(gs.fit_exact(gs.gamma_poisson([], shape=0.3, rate=0.01)))
    rng = np.random.default_rng(0)
    a_draws = rng.negative_binomial(0.1, 0.01 / 1.01, 10**6)
    b_draws = rng.negative_binomial(0.3, 0.01 / 1.01, 10**6)
    assert gs.contrast(a, b).difference.median == np.median(b_draws - a_draws)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_predictions_from_one_fit_share_rate(fit_model):
    fit = fit_model(gs.gamma_poisson([2, 8], shape=3, rate=1))
    count_contrast = gs.contrast(*(gs.predict(fit, exposure=1e4) for _ in range(2)))
    assert count_contrast.difference.upper == pytest.approx(1.96 * np.sqrt(2e4 * 13 / 3), rel=0.05)


@pytest.mark.slow
def test_predictions_of_pooled_groups_stay_dependent():
    fit = gs.fit_grid(gs.pooled_beta_binomial([10, 11, 9, 10, 12, 8], 100))
    count_contrast = gs.contrast(*(gs.predict(fit, trials=10**8, group=group) for group in (3, 5)))
    rate_contrast = gs.contrast(fit["theta[3]"], fit["theta[5]"])
    assert np.divide(count_contrast.difference, 1e8) == pytest.approx(
        rate_contrast.difference, abs=1e-3
    )


@pytest.mark.slow
def test_new_group_contrast_matches_group_without_data():
    fit = gs.fit_grid(gs.pooled_beta_binomial([10, 11, 19, 0], [100, 100, 100, 0]))
    observed = gs.predict(fit, trials=10**4, group=3)
    empty = gs.predict(fit, trials=10**4, group=4)
    prediction = gs.predict(fit, trials=10**4, new_group=True)
    expected = gs.contrast(observed, empty).difference
    assert gs.contrast(observed, prediction).difference == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("size", [1, 100, 10**6])
def test_array_of_predictions_matches_scipy(size):
    events = np.array([0, 3, 40, 49])
    levels = [[0], [0.025], [0.5], [0.975]]
    fit = gs.fit_exact(gs.gamma_poisson(events, shape=2, rate=1e-3, groups=[*"abcd"]))
    prediction = gs.predict(fit, exposure=size)
    expected = stats.nbinom(2 + events, 1.001 / (1.001 + size))
    assert prediction.mean() == pytest.approx(expected.mean())
    assert prediction.std() == pytest.approx(expected.std())
    assert prediction.ppf(levels[1:]) == pytest.approx(expected.ppf(levels[1:]), rel=1e-4)
    assert prediction.ppf(levels)[0].tolist() == [0] * 4
