"""The interface that all fits share."""

import pickle

import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, make_datatree, start_python, wait_for_success
from scipy import stats

import gridstan as gs
from gridstan.analysis.diagnose import as_fit


def compute_statistics(marginal):
    moments = [marginal.mean(), marginal.std()]
    return [*moments, marginal.cdf(0.2), marginal.ppf(0.3), *marginal.interval(0.9)]


@pytest.mark.parametrize("method", FIT_FUNCTIONS)
def test_grouped_fit_has_same_interface_for_every_method(method):
    model = gs.beta_binomial([1, 5, 2], [10, 20, 10], groups=["B", "<i>", "B"])
    fit = pickle.loads(pickle.dumps(method(model)))
    assert fit.parameters == ["theta[B]", "theta[<i>]"]

    expected = compute_statistics(stats.beta(4, 18))  # The two rows of B are summed.
    tolerance = 0.02 if method is gs.fit_mcmc else 1e-7
    assert compute_statistics(fit["theta[B]"]) == pytest.approx(expected, abs=tolerance)

    sample = fit.sample(20_000, seed=0)
    assert list(sample.mean()) == pytest.approx([4 / 22, 6 / 22], abs=0.005)
    assert abs(sample.corr().iloc[0, 1]) < 0.05
    assert sample.equals(fit.sample(20_000, seed=0))
    assert not sample.equals(fit.sample(20_000))

    assert "theta[B]" in repr(fit)
    assert "Passed" in repr(fit)
    assert "<i>" not in fit._repr_html_()
    assert "<i>" not in gs.diagnose(fit)._repr_html_()


def create_correlated_model():
    priors = {"a": stats.norm(), "b": stats.norm(0, 100)}
    return gs.custom_model(priors, lambda point: stats.norm.logpdf(point["b"], point["a"], 0.1))


@pytest.mark.parametrize(
    "create_fit",
    [
        lambda: gs.fit_exact(gs.beta_binomial([1, 2, 3], 9, groups=list("abc"))),
        lambda: gs.fit_grid(gs.beta_binomial([1, 2, 3], 9, groups=list("abc"))),
        lambda: gs.fit_grid(gs.pooled_gamma_poisson([1, 2, 3])),
        lambda: gs.fit_grid(create_correlated_model()),
        lambda: as_fit(make_datatree(x=np.random.default_rng(0).normal(size=(4, 50, 3)))),
        pytest.param(lambda: gs.fit_mcmc(gs.pooled_gamma_poisson([1, 2])), marks=pytest.mark.stan),
    ],
)
def test_sampled_column_is_independent_of_parameter_selection(create_fit):
    fit = create_fit()
    full_sample = fit.sample(300, 1)
    for name in fit.parameters:
        assert fit.sample(300, 1, parameters=name)[name].equals(full_sample[name])
    assert fit.sample(300, 1, parameters=fit.parameters[::-1]).equals(full_sample.iloc[:, ::-1])


def test_separately_sampled_columns_keep_their_correlation():
    fit = gs.fit_grid(create_correlated_model())
    a, b = (fit.sample(4000, 1, parameters=name)[name] for name in "ab")
    assert a.corr(b) == pytest.approx(0.995, abs=0.001)


def create_shifted_model(center):
    return gs.custom_model({"x": stats.norm()}, lambda point: -((point["x"] - center) ** 2))


@pytest.mark.parametrize(
    "create_fit",
    [
        lambda i: gs.fit_exact(gs.beta_binomial([120, 145][i], 1000)),
        lambda i: gs.fit_exact(gs.beta_binomial(np.roll([120, 145], i), 1000, groups=list("AB"))),
        lambda i: gs.fit_exact(gs.beta_binomial([120, 145], 1000, groups=list(["AB", "CD"][i]))),
        lambda i: gs.fit_grid(gs.pooled_beta_binomial(np.roll([120, 145], i), 1000)),
        lambda i: gs.fit_grid(create_shifted_model(i)),
    ],
)
def test_samples_of_different_models_are_independent(create_fit):
    first = create_fit(0).sample(5000)
    second = create_fit(1).sample(5000)
    column_count = first.shape[1]
    cross_correlations = np.corrcoef(first.T, second.T)[:column_count, column_count:]
    assert abs(cross_correlations).max() < 0.06


def test_sample_is_reproducible_in_new_process():
    code = "gs.fit_exact(gs.beta_binomial([1, 2], 9, groups=['a', 'b'])).sample(2).values.tolist()"
    stdout, _ = wait_for_success(start_python(f"import gridstan as gs; print({code})"))
    assert stdout.strip() == str(eval(code))
