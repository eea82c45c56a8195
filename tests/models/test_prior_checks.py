from functools import partial

import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, assert_fit_warns, call_without_warnings
from scipy import stats

import gridstan as gs
from gridstan.diagnosis import ProblemCode


def create_binomial_model(events, size, **options):
    return gs.beta_binomial(events, size, groups=list("ABC")[: len(events)], **options)


def create_poisson_model(events, size):
    return gs.gamma_poisson(events, exposure=size, groups=list("ABC")[: len(events)])


@pytest.mark.parametrize("create_model", [create_binomial_model, create_poisson_model])
@pytest.mark.parametrize(
    ("events", "size"),
    [
        ([20, 0], [20_000, 15]),
        ([20, 1], [20_000, 100]),
        ([200, 260, 0], [10_000, 10_000, 5]),
        ([0, 0], [50_000, 1000]),
    ],
)
def test_prior_driven_ranking_fails(create_model, events, size):
    fit = assert_fit_warns(gs.fit_exact, create_model(events, size))
    message = dict(fit.diagnosis.failures)[ProblemCode.PRIOR_DRIVEN_RANKING]
    assert f"pooled_{fit.model.function}" in message


def test_prior_driven_ranking_fails_for_rates_near_one():
    fit = assert_fit_warns(gs.fit_exact, create_binomial_model([19_980, 15], [20_000, 15]))
    assert ProblemCode.PRIOR_DRIVEN_RANKING in dict(fit.diagnosis.failures)


def test_prior_driven_ranking_fails_for_scipy_prior():
    model = create_binomial_model([20, 0], [20_000, 15], prior=stats.uniform(0, 0.5))
    fit = assert_fit_warns(gs.fit_grid, model)
    assert ProblemCode.PRIOR_DRIVEN_RANKING in dict(fit.diagnosis.failures)


@pytest.mark.parametrize(
    ("events", "size"), [([10, 5], [100_000, 100]), ([0, 1], 15), ([120, 9], [1000, 50])]
)
def test_data_driven_ranking_passes(events, size):
    assert gs.fit_exact(create_binomial_model(events, size)).diagnosis.ok


@pytest.mark.parametrize("create_model", [create_binomial_model, create_poisson_model])
def test_ranking_confirmed_by_exact_test_passes(create_model):
    assert gs.fit_exact(create_model([3, 10], [100, 10_000])).diagnosis.ok


def test_ranking_opposite_to_exact_test_fails():
    model = create_binomial_model([1000, 0], [10_000, 40], alpha=20, beta=20)
    assert ProblemCode.PRIOR_DRIVEN_RANKING in dict(model.check_failures)


@pytest.mark.parametrize("prior", [gs.beta_prior(0.047, 0.053), stats.lognorm(0.0306, scale=0.05)])
def test_shrunken_lift_is_noted(prior):
    fit = gs.fit_grid(create_binomial_model([500, 570], 10_000, prior=prior))
    lower_mean, upper_mean = fit["theta"].mean()
    (note,) = fit.diagnosis.notes
    assert f"B over A is {upper_mean / lower_mean - 1:.1%}, where the data alone give 14.0%" in note


def test_update_notes_shrunken_lift_of_all_rows():
    prior = gs.beta_prior(0.047, 0.053)
    earlier = gs.fit_exact(create_binomial_model([245, 290], 5000, prior=prior))
    (note,) = create_binomial_model([255, 280], 5000, prior=earlier).notes
    assert "4.6%, where the data alone give 14.0%" in note


@pytest.mark.parametrize(("events", "size"), [([500, 540], 10_000), ([1, 4], 5), ([1, 3], 1000)])
@pytest.mark.parametrize(
    "create_model",
    [
        create_binomial_model,
        create_poisson_model,
        partial(create_binomial_model, alpha=0.5, beta=0.5),
        partial(create_binomial_model, prior=stats.uniform(0, 0.99)),
        partial(create_binomial_model, prior=dict.fromkeys(np.linspace(0, 1, 101), 1)),
    ],
)
def test_flat_prior_has_no_lift_note(create_model, events, size):
    assert not create_model(events, size).notes


def test_update_of_flat_prior_has_no_lift_note():
    earlier = gs.fit_exact(create_binomial_model([5000, 5000], 100_000))
    assert not create_binomial_model([500, 570], 10_000, prior=earlier).notes


def test_lift_that_prior_barely_changes_has_no_note():
    assert not create_binomial_model([500, 570], 10_000, prior=gs.beta_prior(0.02, 0.1)).notes
    assert not create_binomial_model([500, 505], 10_000, prior=gs.beta_prior(0.047, 0.053)).notes


def create_advice_cases():
    """Yield (function, rows, options, code, advice, fixed function, fixed options)."""
    for function, pooled_function, size_name in [
        (gs.beta_binomial, gs.pooled_beta_binomial, "trials"),
        (gs.gamma_poisson, gs.pooled_gamma_poisson, "exposure"),
    ]:
        values_name = "successes" if function is gs.beta_binomial else "counts"
        create_prior = gs.beta_prior if function is gs.beta_binomial else gs.gamma_prior
        pooling_advice = pooled_function.__name__
        rows = {values_name: [20, 90, 30, 140], size_name: [1000] * 4}
        code = ProblemCode.OVERDISPERSION
        yield function, rows, {}, code, pooling_advice, pooled_function, {}
        for data in (rows, rows | {"groups": list("ABAB")}):
            yield function, data, {}, code, "overdispersed=True", function, {"overdispersed": True}
        rows = {values_name: [10, 0, 10, 0], size_name: [10_000, 7, 10_000, 8]}
        rows["groups"] = list("ABAB")
        code = ProblemCode.PRIOR_DRIVEN_RANKING
        yield function, rows, {}, code, pooling_advice, pooled_function, {}
        rows = {values_name: [50, 45, 52, 48], size_name: [100] * 4}
        narrow, wide = ({"prior": create_prior(0.01, upper)} for upper in (0.012, 0.8))
        yield function, rows, narrow, ProblemCode.PRIOR_DATA_CONFLICT, "wider prior", function, wide

    function = gs.normal_normal
    rows = {"observations": [29, 31, 28, 32]}
    wide = {"sigma": 1.83, "prior_mean": 0, "prior_sd": 100}
    narrow = wide | {"prior_sd": 1}
    yield function, rows, narrow, ProblemCode.PRIOR_DATA_CONFLICT, "wider prior", function, wide
    code = ProblemCode.SIGMA_MISMATCH
    for sigma in (0.1, 100):
        options = wide | {"sigma": sigma}
        yield function, rows, options, code, "sigma=1.83", function, wide
        yield function, rows, options, code, "normal_mean", gs.normal_mean, {}


@pytest.mark.parametrize("is_update", [False, True])
@pytest.mark.parametrize(
    "case", list(create_advice_cases()), ids=lambda case: f"{case[0].__name__}, {case[4]}"
)
def test_advice_of_problem_gives_passing_fit(case, is_update):
    function, rows, options, code, advice, fixed_function, fixed_options = case
    if is_update:
        old_rows = {name: column[:2] for name, column in rows.items()}
        new_rows = {name: column[2:] for name, column in rows.items()}
        earlier = call_without_warnings(gs.fit_exact, function(**old_rows, **options))
        constants = {"sigma": options["sigma"]} if "sigma" in options else {}
        model = function(**new_rows, **constants, prior=earlier)
    else:
        model = function(**rows, **options)
    message = dict(model.check_failures)[code]
    assert advice in message
    assert message.endswith("fit the old and the new rows together.") == is_update
    if is_update and "overdispersed" in fixed_options:
        fixed_model = function(**new_rows, prior=earlier, **fixed_options)
    elif fixed_function is gs.normal_mean:
        fixed_model = gs.normal_mean(rows["observations"])
    else:
        fixed_model = fixed_function(**rows, **fixed_options)
    fit_model = gs.fit_exact if fixed_model.closed_form else gs.fit_grid
    assert fit_model(fixed_model).diagnosis.ok


def test_advice_to_pool_applies_to_strata():
    rows = {"successes": [10, 0, 10, 0], "trials": [10_000, 7, 10_000, 8]}
    rows |= {"groups": list("ABAB"), "strata": [1, 1, 2, 2]}
    message = dict(gs.beta_binomial(**rows).check_failures)[ProblemCode.PRIOR_DRIVEN_RANKING]
    assert "any strata or clusters" in message
    assert gs.fit_grid(gs.pooled_beta_binomial(**rows)).diagnosis.ok


CONFLICTING_MODEL_BY_MESSAGE = {
    "data say 1,833": partial(
        gs.gamma_poisson, [5, 1, 5], exposure=[0.002, 0.001, 0.003], shape=1, rate=1
    ),
    "0.4193 and 0.4809, and the data say 0.14": partial(
        gs.beta_binomial, 14, 100, alpha=450, beta=550
    ),
    "0.01 and 0.05, and the data say 0.9": partial(
        gs.beta_binomial, 90, 100, prior=gs.beta_prior(0.01, 0.05)
    ),
    "conflict for B": partial(create_binomial_model, [45, 14], 100, alpha=450, beta=550),
    "data say 30": partial(gs.normal_normal, [29, 31], sigma=1, prior_mean=0, prior_sd=1),
}


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
@pytest.mark.parametrize("message", CONFLICTING_MODEL_BY_MESSAGE)
def test_prior_data_conflict_fails(message, fit_model):
    fit = assert_fit_warns(fit_model, CONFLICTING_MODEL_BY_MESSAGE[message]())
    assert message in dict(fit.diagnosis.failures)[ProblemCode.PRIOR_DATA_CONFLICT]


def test_prior_data_conflict_fails_for_scipy_prior():
    fit = assert_fit_warns(gs.fit_grid, gs.beta_binomial(50, 100, prior=stats.uniform(0, 0.1)))
    assert ProblemCode.PRIOR_DATA_CONFLICT in dict(fit.diagnosis.failures)


@pytest.mark.parametrize(
    "model",
    [
        gs.beta_binomial(9, 20, alpha=14, beta=1),
        gs.beta_binomial(3, 100_000, alpha=2, beta=2),
        gs.gamma_poisson([0, 1, 0], shape=20, rate=5),
        gs.beta_binomial(0, 10**9),
        gs.beta_binomial(10**9, 10**9),
    ],
)
def test_mild_prior_data_disagreement_passes(model):
    assert not model.problems


@pytest.mark.parametrize("group_count", [1, 300])
@pytest.mark.slow
def test_conflict_false_positive_rate_is_below_one_in_a_thousand(group_count):
    rng = np.random.default_rng(1)
    failure_count = 0
    for _ in range(1500):
        shape, rate, exposure = np.exp(rng.uniform([-1, -1, 0], [7, 7, 8]))
        counts = rng.poisson(exposure * rng.gamma(shape, 1 / rate, group_count))
        model = gs.gamma_poisson(
            counts, exposure=exposure, shape=shape, rate=rate, groups=range(group_count)
        )
        failure_count += ProblemCode.PRIOR_DATA_CONFLICT in dict(model.check_failures)
    assert failure_count <= 1
