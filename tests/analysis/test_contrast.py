import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, call_without_warnings, log_uniform_floats, make_datatree
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gridstan as gs
from gridstan.analysis.diagnose import as_fit
from gridstan.analysis.independent import integrate_prob_best
from gridstan.distributions.marginal import MarginalArray
from gridstan.distributions.parametric import Beta, Gamma

LABELS = ["A", "B"]


def contrast_parameters(fit):
    """Contrast the two parameters of `fit`."""
    return gs.contrast(*(fit[name] for name in fit.parameters))


def negate_estimate(estimate):
    return [-estimate.median, -estimate.upper, -estimate.lower]


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_contrast_matches_simulation(fit_model):
    tolerance = 0.008 if fit_model is gs.fit_mcmc else 1e-6
    a = fit_model(gs.beta_binomial(120, 1000))
    b = fit_model(gs.beta_binomial(145, 1000))
    grouped_fit = fit_model(gs.beta_binomial([120, 145], 1000, groups=LABELS))
    a_draws, b_draws = np.random.default_rng(0).beta([[121], [146]], [[881], [856]], (2, 10**6))
    differences = b_draws - a_draws
    levels = [0.5, 0.025, 0.975]
    expected_loss = {
        "a": np.maximum(differences, 0).mean(),
        "b": np.maximum(-differences, 0).mean(),
    }
    for result in (gs.contrast(a, b), contrast_parameters(grouped_fit)):
        assert result.prob_greater == pytest.approx(0.950197, abs=tolerance)
        assert result.difference == pytest.approx(np.quantile(differences, levels), abs=0.001)
        assert result.ratio == pytest.approx(np.quantile(b_draws / a_draws, levels), rel=0.01)
        assert result.expected_loss == pytest.approx(expected_loss, abs=max(tolerance / 20, 4e-5))


@pytest.mark.stan
def test_fits_with_same_seed_are_independent(coin_model, coin_mcmc_fit):
    result = gs.contrast(coin_mcmc_fit, gs.fit_mcmc(coin_model))
    assert result.prob_greater == pytest.approx(0.5, abs=0.001)
    assert result.difference.upper > 0.25


def test_very_unequal_widths():
    wide = gs.fit_exact(gs.beta_binomial(0, 0))
    narrow = gs.fit_exact(gs.beta_binomial(3e8, 1e9))
    assert gs.contrast(wide, narrow).prob_greater == pytest.approx(0.3)
    assert gs.contrast(narrow, wide).difference == pytest.approx([0.2, -0.275, 0.675], abs=3e-4)


def test_ratio_and_loss_are_accurate_for_rare_events():
    result = contrast_parameters(gs.fit_exact(gs.beta_binomial([999, 1050], 3e8, groups=LABELS)))
    assert result.ratio == pytest.approx([1.051, 0.964, 1.146], abs=1e-3)
    assert result.expected_loss == pytest.approx({"a": 1.80e-7, "b": 9.8e-9}, rel=0.01)


def test_prob_greater_is_accurate_in_far_tail():
    a = gs.fit_exact(gs.normal_normal([], sigma=1, prior_mean=7, prior_sd=1))
    b = gs.fit_exact(gs.normal_normal([], sigma=1, prior_mean=0, prior_sd=1))
    assert gs.contrast(a, b).prob_greater == pytest.approx(stats.norm.sf(7 / 2**0.5), rel=1e-3)


@pytest.mark.parametrize("fit_model", [gs.fit_exact, gs.fit_grid])
def test_mass_below_smallest_float(fit_model):
    model = gs.beta_binomial([0, 0], [1000, 100], alpha=0.001, beta=0.001, groups=LABELS)
    result = contrast_parameters(call_without_warnings(fit_model, model))
    assert result.prob_greater == pytest.approx(0.50115, abs=1e-4)

    model = gs.gamma_poisson([0, 0], exposure=[1000, 10], shape=1e-3, rate=1e-3, groups=LABELS)
    result = contrast_parameters(call_without_warnings(fit_model, model))
    assert result.ratio == pytest.approx([99.99, 0, np.inf], rel=0.1)


def test_pooled_groups_use_joint_draws():
    fit = gs.fit_grid(gs.pooled_beta_binomial([5] * 6, 50))
    result = gs.contrast(fit["theta[1]"], fit["theta[2]"])
    assert result.difference.upper < 0.9 * 1.96 * 2**0.5 * fit["theta[1]"].std()


@pytest.mark.parametrize(
    ("model", "point_count"),
    [
        (gs.beta_binomial([50, 50], 100, groups=LABELS), 101),
        (gs.beta_binomial([10, 10], 10, alpha=0.01, beta=0.01, groups=LABELS), None),
        (gs.custom_model(dict.fromkeys("ab", stats.uniform()), lambda _: 0), 9),
    ],
)
def test_ties_are_split(model, point_count):
    fit = call_without_warnings(gs.fit_grid, model, point_count)
    assert contrast_parameters(fit).prob_greater == pytest.approx(0.5, abs=0.003)
    assert list(gs.prob_highest(fit, fit.parameters)) == pytest.approx([0.5, 0.5], abs=0.003)


def test_ties_of_integer_draws_are_split():
    a, b = np.random.default_rng(0).poisson(0.5, (2, 4, 5000))
    fit = as_fit(make_datatree(a=a, b=b))
    other_fit = as_fit(make_datatree(b=b))
    for result in (gs.contrast(fit["a"], fit["b"]), gs.contrast(fit["a"], other_fit["b"])):
        assert result.prob_greater == pytest.approx(0.5, abs=0.01)
        assert result.ratio == pytest.approx([1, 0, np.inf])


def test_parameter_equals_itself(coin_model):
    fit = gs.fit_exact(coin_model)
    result = gs.contrast(fit["theta"], fit["theta"])
    assert result.prob_greater == 0.5
    assert result.difference == (0, 0, 0)
    assert result.ratio == (1, 1, 1)


def test_marginal_without_fit_is_independent():
    fit = gs.fit_exact(gs.beta_binomial([120, 145], 1000, groups=LABELS))
    difference = contrast_parameters(fit).create_difference_marginal()
    assert gs.contrast(difference, difference).prob_greater == pytest.approx(0.5)


def test_array_argument_raises():
    fit = gs.fit_exact(gs.beta_binomial([120, 145], 1000, groups=LABELS))
    with pytest.raises(gs.InputError, match="b must be one parameter"):
        gs.contrast(fit["theta[A]"], fit["theta"])


def test_nan_draws_raise():
    x = np.random.default_rng(0).normal(size=(4, 100))
    root = np.where(x > 0, x, np.nan)
    fit = as_fit(make_datatree(x=x, root=root))
    other_fit = as_fit(make_datatree(x=x, root=root))
    for baseline_fit in (fit, other_fit):
        with pytest.raises(gs.InputError, match="is NaN in some"):
            gs.contrast(baseline_fit["x"], fit["root"])
    with pytest.raises(gs.InputError, match="root is NaN"):
        gs.prob_highest(fit, ["x", "root"])


@pytest.mark.slow
@given(
    log_uniform_floats(0.05, 1e6),
    log_uniform_floats(1e-3, 1e3),
    log_uniform_floats(0.05, 1e6),
    log_uniform_floats(0.1, 10),
)
def test_gamma_contrast_is_antisymmetric_and_matches_beta_prime(a_shape, a_rate, b_shape, factor):
    b_rate = a_rate * b_shape / a_shape * factor
    a = gs.fit_exact(gs.gamma_poisson([], shape=a_shape, rate=a_rate))
    b = gs.fit_exact(gs.gamma_poisson([], shape=b_shape, rate=b_rate))
    result = gs.contrast(a, b)
    expected_ratio = stats.betaprime(b_shape, a_shape, scale=a_rate / b_rate)
    assert result.prob_greater == pytest.approx(expected_ratio.sf(1), abs=1e-5)
    assert expected_ratio.cdf(result.ratio) == pytest.approx([0.5, 0.025, 0.975], abs=5e-4)

    swapped = gs.contrast(b, a)
    sd = max(a["lambda"].std(), b["lambda"].std())
    assert result.prob_greater + swapped.prob_greater == pytest.approx(1)
    assert result.difference == pytest.approx(negate_estimate(swapped.difference), abs=3e-3 * sd)
    assert result.expected_loss["a"] == pytest.approx(swapped.expected_loss["b"], abs=1e-3 * sd)


@given(st.integers(0, 2**32), st.sampled_from([0.3, 3, 300]))
def test_contrast_of_joint_draws_is_antisymmetric(seed, rate):
    a, b = np.random.default_rng(seed).poisson(rate, (2, 4, 100))
    fit = as_fit(make_datatree(a=a, b=b))
    result = gs.contrast(fit["a"], fit["b"])
    swapped = gs.contrast(fit["b"], fit["a"])
    assert result.prob_greater + swapped.prob_greater == pytest.approx(1)
    assert result.difference == pytest.approx(negate_estimate(swapped.difference))


@given(st.lists(log_uniform_floats(0.3, 1e6), min_size=4, max_size=4), st.booleans())
def test_fixed_panels_match_adaptive_quadrature(arguments, is_beta):
    a_alpha, a_beta, b_alpha, factor = arguments
    family = Beta if is_beta else Gamma
    a = family(a_alpha, a_beta)
    b = family(b_alpha, b_alpha * a_beta / a_alpha * factor**0.01)
    expected = integrate_prob_best(MarginalArray([a, b]), ["a", "b"])[1]
    result = gs.contrast(a, b)
    assert result.prob_greater == pytest.approx(expected, abs=2e-5)
    loss_difference = result.expected_loss["a"] - result.expected_loss["b"]
    tolerance = 2e-3 * np.hypot(a.std(), b.std())
    assert loss_difference == pytest.approx(b.mean() - a.mean(), abs=tolerance)
