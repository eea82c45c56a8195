from functools import partial

import numpy as np
import pytest
from helpers import FIT_FUNCTIONS, assert_fit_warns, call_without_warnings
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gridstan as gs
from gridstan.diagnosis import ProblemCode

# Each row is a label, a count of events and a count of non-events.
ROWS = st.lists(
    st.tuples(st.sampled_from("ABC"), st.integers(0, 30), st.integers(0, 300)),
    min_size=1,
    max_size=5,
)


def create_grouped_model(successes, trials, **options):
    return gs.beta_binomial(successes, trials, groups=list("ABC")[: len(successes)], **options)


def save_and_load(fit, directory):
    return call_without_warnings(gs.load, fit.save(directory / "fit.nc"))


def get_codes(fit):
    return [failure.code for failure in fit.diagnosis.failures]


def fit_model_quietly(model):
    return call_without_warnings(gs.fit_exact if model.closed_form else gs.fit_grid, model)


def fit_rows(is_binomial, is_grouped, rows, **options):
    labels, events, non_events = map(np.array, zip(*rows, strict=True))
    options["groups"] = labels if is_grouped else None
    if is_binomial:
        return fit_model_quietly(gs.beta_binomial(events, events + non_events, **options))
    return fit_model_quietly(gs.gamma_poisson(events, exposure=events + non_events, **options))


def test_fit_or_marginal_as_prior_gives_batch_posterior():
    earlier = gs.fit_exact(gs.beta_binomial(30, 50, alpha=3, beta=8))
    for prior in (earlier["theta"], earlier):
        updated = gs.fit_exact(gs.beta_binomial(17, 20, prior=prior))
        assert updated["theta"].params == {"alpha": 50, "beta": 31}


def test_normal_update_gives_batch_posterior():
    earlier = gs.fit_exact(gs.normal_normal([7.1, 8.9], sigma=1.3, prior_mean=10, prior_sd=1.2))
    updated = gs.fit_exact(gs.normal_normal([8.4, 8.6], sigma=1.3, prior=earlier["mu"]))
    assert updated["mu"].params == pytest.approx({"mean": 8.64698, "sd": 0.57154}, abs=1e-5)


@pytest.mark.parametrize("fit_model", FIT_FUNCTIONS)
def test_groups_match_earlier_posteriors_by_label(fit_model):
    earlier = gs.fit_exact(gs.gamma_poisson([2, 5, 6], shape=3, rate=2, groups=list("abc")))
    model = gs.gamma_poisson([11, 1], prior=earlier["lambda"], groups=list("ca"))
    rates = fit_model(model)["lambda"]
    tolerance = 4 * rates.compute_monte_carlo_error().mean + 1e-9
    assert (abs(rates.mean() - [20 / 4, 6 / 4, 8 / 3]) < tolerance).all()
    with pytest.raises(gs.InputError, match="groups has d, which prior lacks"):
        gs.gamma_poisson([1], prior=earlier["lambda"], groups=["d"])


@pytest.mark.parametrize("groups", [None, ["A", "B", "C"]])
def test_unlabeled_array_prior_of_wrong_shape_raises(groups):
    prior = create_grouped_model([1, 2], 10).closed_form["theta"]
    with pytest.raises(gs.InputError, match=r"one for each group, got shape \(2,\)"):
        gs.beta_binomial([1, 2, 3], 10, groups=groups, prior=prior)


def assert_updates_equal_batch_fit(
    is_binomial, is_grouped, prior_weight, overdispersed_step, steps, reload
):
    """Update by `steps`, each after `reload(fit)`. A `prior_weight` of None is a discrete prior."""
    fit_step = partial(fit_rows, is_binomial, is_grouped)
    if prior_weight is None:
        first_prior = {"prior": {0.003: 1, 0.03: 2, 0.11: 2, 0.47: 1}}
    elif is_binomial:
        first_prior = {"alpha": 2 * prior_weight, "beta": 5 * prior_weight}
    else:
        first_prior = {"shape": 2 * prior_weight, "rate": 5 * prior_weight}
    all_rows = [(label, 0, 0) for label in "ABC"] + steps[0]
    overdispersed = overdispersed_step == 0
    fit = fit_step(all_rows, **first_prior, overdispersed=overdispersed)
    for index, step in enumerate(steps[1:], 1):
        fit = fit_step(step, prior=reload(fit), overdispersed=index == overdispersed_step)
        all_rows += step
        overdispersed |= index == overdispersed_step
        batch_fit = fit_step(all_rows, **first_prior, overdispersed=overdispersed)
        assert get_codes(fit) == get_codes(batch_fit)
        assert fit.diagnosis.ok == batch_fit.diagnosis.ok
    fit = reload(fit)
    assert get_codes(fit) == get_codes(fit_model_quietly(fit.model)) == get_codes(batch_fit)
    columns = ["mean", "sd"] if prior_weight is None else slice(None)
    summary = fit.summary().sort_index().loc[:, columns]
    assert np.allclose(summary, batch_fit.summary().loc[:, columns], equal_nan=True)
    if is_grouped and batch_fit.groups.has_data.sum() > 1:
        probabilities = gs.prob_highest(fit).sort_index()
        assert np.allclose(probabilities, gs.prob_highest(batch_fit), atol=1e-6)


UPDATE_CASES = st.tuples(
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, 1, 50]),
    st.sampled_from([None, None, None, 0, 1]),
    st.lists(ROWS, min_size=2, max_size=4),
)


@given(UPDATE_CASES)
def test_sequential_updates_equal_batch_fit(case):
    assert_updates_equal_batch_fit(*case, reload=lambda fit: fit)


@pytest.mark.slow
@settings(max_examples=8)
@given(case=UPDATE_CASES)
@example(case=(True, True, None, None, [[("A", 30, 0), ("B", 1, 9)], [("B", 0, 300)]]))
@example(case=(False, True, 1, 1, [[("A", 30, 0)], [("A", 0, 300)], [("B", 3, 30)]]))
def test_saved_updates_equal_batch_fit(case, tmp_path_factory):
    def reload(fit):
        return save_and_load(fit, tmp_path_factory.mktemp("update"))

    assert_updates_equal_batch_fit(*case, reload=reload)


@pytest.mark.parametrize(("successes", "trials"), [([10, 20, 0], [100, 100, 0]), ([10, 20], 100)])
def test_group_without_new_data_keeps_its_rank(successes, trials):
    earlier = gs.fit_exact(create_grouped_model([100, 110, 300], 1000))
    updated = gs.fit_exact(create_grouped_model(successes, trials, prior=earlier))
    assert gs.prob_highest(updated)["theta[C]"] == pytest.approx(1)
    assert not updated.diagnosis.notes


def test_update_notes_only_groups_without_data_in_any_step():
    earlier = gs.fit_exact(create_grouped_model([10, 0, 0], [100, 0, 0]))
    updated = gs.fit_exact(gs.beta_binomial([12], 100, groups=["B"], prior=earlier))
    (note,) = updated.diagnosis.notes
    assert "no data for C." in note
    assert updated.groups.labels == ("B", "A", "C")
    assert updated.groups.totals.events.tolist() == [12, 10, 0]


@pytest.mark.parametrize("prior", [None, dict.fromkeys(np.linspace(0, 1, 2001), 1)])
def test_update_clears_prior_driven_ranking_failure(prior):
    earlier = fit_model_quietly(create_grouped_model([20, 0], [20_000, 15], prior=prior))
    assert get_codes(earlier) == [ProblemCode.PRIOR_DRIVEN_RANKING]
    updated = fit_model_quietly(create_grouped_model([1, 22], [1000, 20_000], prior=earlier))
    assert updated.diagnosis.ok


def test_update_clears_chance_overdispersion_failure():
    earlier = assert_fit_warns(gs.fit_exact, gs.beta_binomial([80, 122], 1000))
    assert gs.fit_exact(gs.beta_binomial([95, 104, 100] * 4, 1000, prior=earlier)).diagnosis.ok


def test_update_of_array_prior_matches_first_prior_by_label():
    prior = create_grouped_model([100, 900], 1000).closed_form["theta"]
    earlier = gs.fit_exact(create_grouped_model([10, 90], 100, prior=prior))
    updated = gs.fit_exact(gs.beta_binomial([91], 100, groups=["B"], prior=earlier))
    assert updated.diagnosis.ok
    assert updated.model.cumulative_model.posterior.mean() == pytest.approx(updated["theta"].mean())


def test_update_from_one_group_inherits_failure_in_every_later_step(tmp_path):
    earlier = assert_fit_warns(gs.fit_exact, gs.beta_binomial([0, 50], 50, groups=["A", "A"]))
    earlier_message = dict(earlier.diagnosis.failures)[ProblemCode.OVERDISPERSION]
    prior = earlier["theta[A]"]
    for _ in range(3):
        with pytest.warns(gs.ApproximationWarning, match="earlier fit that failed"):
            updated = gs.fit_exact(gs.beta_binomial(3, 10, prior=prior))
        assert earlier_message in dict(updated.diagnosis.failures)[ProblemCode.INHERITED]
        prior = save_and_load(updated, tmp_path)


def test_update_with_other_likelihood_inherits_failure():
    model = gs.normal_normal([0, 9, 20], sigma=1, prior_mean=0, prior_sd=100)
    earlier = assert_fit_warns(gs.fit_exact, model)
    updated = fit_model_quietly(gs.normal_normal(10, sigma=2, prior=earlier))
    assert get_codes(updated) == [ProblemCode.INHERITED]


def test_discrete_update_reports_new_conflict_with_inherited_failure():
    model = gs.beta_binomial([0, 50], 100, groups=["A", "A"], prior={0.1: 1, 0.2: 1, 0.5: 1})
    earlier = assert_fit_warns(gs.fit_grid, model)
    updated = assert_fit_warns(gs.fit_grid, gs.beta_binomial(95, 100, prior=earlier["theta[A]"]))
    assert get_codes(updated) == [ProblemCode.INHERITED, ProblemCode.PRIOR_DATA_CONFLICT]


def test_textbook_update_accepts_advised_overdispersed_option():
    fit = gs.fit_exact(gs.beta_binomial(1, 10, alpha=1, beta=10))
    fit = fit_model_quietly(gs.beta_binomial(17, 20, prior=fit))
    failed_fit = fit_model_quietly(gs.beta_binomial(8, 10, prior=fit))
    assert failed_fit["theta"].params == {"alpha": 27, "beta": 24}
    (message,) = failed_fit.diagnosis.problems
    assert "An update accepts overdispersed=True" in message
    fixed_fit = gs.fit_exact(gs.beta_binomial(8, 10, prior=fit, overdispersed=True))
    batch_model = gs.beta_binomial([1, 17, 8], [10, 20, 10], alpha=1, beta=10, overdispersed=True)
    assert fixed_fit.diagnosis.ok
    assert fixed_fit["theta"].params == pytest.approx(batch_model.posterior.params)


def test_overdispersed_update_from_one_group_raises_and_is_not_advised(tmp_path):
    prior = gs.fit_exact(create_grouped_model([50, 40], 100))["theta[A]"]
    for _ in range(2):
        fit = assert_fit_warns(gs.fit_exact, gs.beta_binomial([20, 80], 100, prior=prior))
        (message,) = fit.diagnosis.problems
        assert message.endswith("To apply a fix, fit the old and the new rows together.")
        with pytest.raises(gs.InputError, match="fit the old and the new rows together"):
            gs.beta_binomial([20, 80], 100, prior=prior, overdispersed=True)
        prior = save_and_load(fit, tmp_path)


def test_overdispersed_update_advises_pooling_all_rows():
    earlier = gs.fit_exact(create_grouped_model([20, 0], [20_000, 0], overdispersed=True))
    fit = assert_fit_warns(gs.fit_exact, gs.beta_binomial([0], 15, groups=["B"], prior=earlier))
    message = dict(fit.diagnosis.failures)[ProblemCode.PRIOR_DRIVEN_RANKING]
    assert message.endswith("fit the old and the new rows together.")


def test_overdispersion_across_saved_steps_fails(tmp_path):
    fit = gs.fit_exact(gs.gamma_poisson(20))
    for count in [29, 12, 31, 11, 30]:
        model = gs.gamma_poisson(count, prior=save_and_load(fit, tmp_path))
        fit = call_without_warnings(gs.fit_exact, model)
    assert get_codes(fit) == [ProblemCode.OVERDISPERSION]
    assert "With the earlier rows: Overdispersion" in fit.diagnosis.problems[0]
    refit = call_without_warnings(gs.fit_exact, save_and_load(fit, tmp_path).model)
    assert refit.diagnosis.failures == fit.diagnosis.failures


def test_update_with_other_observations_drops_cumulative_totals():
    earlier_fit = gs.fit_exact(create_grouped_model([3, 5], [10, 10]))
    update = create_grouped_model([4, 2], [10, 10], prior=earlier_fit)
    model = update.with_observations(create_grouped_model([1, 1], [2, 2]).observations)
    assert update.groups.totals.events.tolist() == [7, 7]
    assert model.groups.totals.events.tolist() == [1, 1]
