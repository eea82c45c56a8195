"""Validation of arguments, through the public functions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gridstan as gs


@pytest.mark.parametrize(
    "counts",
    [
        (2, 8),
        range(2, 9, 6),
        np.array([2, 8], dtype=np.uint8),
        [2.0, 8.0],
        pd.Series([2, 8], index=["x", 7]),
        pd.Series([2, 8], dtype="Int64"),
        pd.Series([2, 8], dtype=object),
    ],
)
def test_counts_accept_any_container_and_dtype(counts):
    assert repr(gs.fit_exact(gs.gamma_poisson(counts, shape=3, rate=1))["lambda"]) == "Gamma(13, 3)"


@pytest.mark.parametrize("outcomes", [[True, False, True], pd.Series([1, 0, 1], dtype="boolean")])
def test_booleans_are_successes(outcomes):
    assert repr(gs.fit_exact(gs.beta_binomial(outcomes, 1))["theta"]) == "Beta(3, 2)"


def create_poisson_model(counts, **options):
    return gs.gamma_poisson(counts, **{"shape": 1, "rate": 1, **options})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: create_poisson_model([1, -2]), r"counts\[1\] must be an integer.*got -2"),
        (lambda: create_poisson_model([1, 2.5]), r"counts\[1\] must be an integer.*got 2.5"),
        (lambda: create_poisson_model([1, None]), r"counts\[1\] must be a number, got None"),
        (lambda: create_poisson_model([1, "2"]), r"counts\[1\] must be a number, got '2'"),
        (lambda: create_poisson_model("12"), "counts must be a number.*got '12'"),
        (
            lambda: create_poisson_model(pd.Series([1, None], dtype="Int64")),
            r"counts\[1\] must be finite",
        ),
        (
            lambda: create_poisson_model(np.ma.array([1, 2], mask=[0, 1])),
            r"counts\[1\] must be finite, got nan",
        ),
        (
            lambda: create_poisson_model([[1, 2], [3, 4]]),
            r"counts must be one column.*shape \(2, 2\)",
        ),
        (
            lambda: create_poisson_model(pd.Series([1, 2]), groups=pd.Series(["a", "b"])[::-1]),
            "another order",
        ),
        (lambda: create_poisson_model({1: 2}), "counts must be a number.*got {1: 2}"),
        (lambda: create_poisson_model([2**53 + 1]), r"counts\[0\] must be.*got 9007199254740993"),
        (
            lambda: create_poisson_model([0, 2], exposure=[0, 0]),
            r"exposure\[1\] must be positive.*got 0",
        ),
        (
            lambda: create_poisson_model([1, 2], exposure=[1]),
            "exposure must have the length of counts, 2, got 1",
        ),
        (lambda: create_poisson_model(1, rate=0), "rate must be positive, got 0"),
        (lambda: create_poisson_model(1, shape=np.inf), "shape must be a finite number, got inf"),
        (lambda: create_poisson_model([1, 2], groups=["a", None]), r"groups\[1\] is missing"),
        (lambda: create_poisson_model([1, 2], groups=[1, "1"]), "groups has 1 both"),
        (lambda: create_poisson_model([1, 2], groups=["a"]), "groups must have the length.*got 1"),
        (lambda: gs.beta_binomial([1, 11], 10), r"successes\[1\] must not exceed.*10.*got 11"),
        (lambda: gs.beta_binomial(1, 2, alpha="2"), "alpha must be.*got '2'"),
        (lambda: gs.normal_normal([np.nan], sigma=1, prior_mean=0, prior_sd=1), "observations"),
        (lambda: gs.pooled_beta_binomial(1, 2), "at least 2"),
        (lambda: gs.fit_exact(gs.pooled_gamma_poisson([1, 2])), "Use fit_grid or fit_mcmc"),
        (lambda: gs.fit_mcmc(create_poisson_model(1), seed=2**32), "seed must be.*got 4294967296"),
        (lambda: gs.fit_mcmc(create_poisson_model(1), seed=-1), "seed must be.*got -1"),
        (
            lambda: gs.fit_mcmc(create_poisson_model(1), iterations=10, warmup=10),
            "warmup must be.*got 10",
        ),
        (lambda: gs.fit_mcmc(create_poisson_model(1), iter_warmup=5), "iterations and warmup"),
        (lambda: gs.fit_mcmc(create_poisson_model(1), adapt=5), "adapt is not an option.*got 5"),
        (
            lambda: gs.fit_mcmc(create_poisson_model(1), chains=999, iterations=2 * 10**9),
            "GB of memory",
        ),
        (lambda: gs.fit_exact(create_poisson_model(1))["theta"], "must be one of lambda"),
        (lambda: gs.fit_exact(create_poisson_model(1)).summary(95), "prob must be.*got 95"),
        (lambda: gs.fit_grid("model"), "model must be.*got 'model'"),
    ],
)
def test_invalid_argument_is_rejected_without_stan(call, message):
    with pytest.raises(gs.InputError, match=message):
        call()


def test_groups_accept_polars_series():
    model = create_poisson_model(pl.Series([1, 2, 3]), groups=pl.Series(["b", "a", "b"]))
    fit = gs.fit_exact(model)
    assert fit.summary()["mean"].to_dict() == pytest.approx({"lambda[b]": 5 / 3, "lambda[a]": 1.5})


def test_zero_dimensional_array_is_accepted_as_scalar():
    model = gs.beta_binomial(9, 10, alpha=np.array(2.0))
    assert repr(gs.fit_exact(model)["theta"]) == "Beta(11, 2)"


def test_trials_default_to_one():
    assert repr(gs.fit_exact(gs.beta_binomial([1, 0, 1]))["theta"]) == "Beta(3, 2)"


def test_hierarchical_trials_default_to_one():
    model = gs.pooled_beta_binomial(["yes", "no", "yes"], groups=["a", "a", "b"])
    assert "2 successes in 3 trials" in model.description["Data"]


@pytest.mark.parametrize("words", [["N", "n"], ["no", "False"], np.array(["no", "no"])])
def test_column_of_only_false_words_has_no_successes(words):
    assert repr(gs.fit_exact(gs.beta_binomial(words))["theta"]) == "Beta(1, 3)"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0, "N", 1], r"counts\[1\] must be a number, got 'N'"),
        (["yes", "maybe", "no"], r"counts\[1\] must be yes or no.*got 'maybe'"),
        (["no", None], r"counts\[1\] must be yes or no.*got ''"),
        ("n", "must be a number or the column itself, got 'n'"),
    ],
)
def test_boolean_words_are_rejected_outside_boolean_column(values, message):
    with pytest.raises(gs.InputError, match=message):
        create_poisson_model(values)
