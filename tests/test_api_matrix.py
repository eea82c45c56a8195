"""Every function on every type of fit: fresh, pickled, and loaded from a file.

In each cell of the matrix, the function either matches the reference draws of fit_cases.py, or
raises the `InputError` that REJECTIONS lists.
"""

import pickle
import re
import tempfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from fit_cases import FIT_CASES
from helpers import call_without_warnings
from scipy import special, stats

import gridstan as gs
from gridstan.analysis import joint

STATES = ("fresh", "pickled", "loaded")
RENDERING_SAMPLE_PERIOD = 39  # Plots and reports are slow, so about 1 cell in this many runs.
JOINT_DRAW_COUNT = 40_000  # A tenth of the default is enough for these tolerances.

REQUIRES_CHAINS = dict.fromkeys(["exact", "grid", "unchained"], "fit_mcmc")
REQUIRES_PRIOR = {
    "no_model": "no model",
    "stan_program": "custom_model",
    "data_dependent_prior": "a prior|custom_model",
    "improper_prior": "custom_model",
}
# For each function, a pattern of the error message by trait. The first matching trait applies,
# and "not x" matches a case without the trait x.
REJECTIONS = {
    "predict": {
        "not_built_in": "generated quantities.*derive",
        "overdispersed": "new_group",
        "designed": "strata or clusters",
    },
    "bayes_factor": REQUIRES_PRIOR,
    "log_evidence": REQUIRES_PRIOR | dict.fromkeys(["overdispersed", "designed"], "overdispersed"),
    "ranks": {"not grouped": "groups.*prob_highest"},
    "prob_highest": {"not grouped": "parameters.*no groups"},
    "use_as_prior": dict.fromkeys(
        ["not exact", "improper_prior", "designed"], "fit the old and the new rows"
    ),
    "plots.update": dict.fromkeys(
        ["not_built_in", "hierarchical", "improper_prior"], r"plots\.density"
    ),
    "plots.grid": {"not grid": "fit_grid"},
    "plots.predictive": {
        "not_built_in": "y_rep",
        "empty": "prior predictive",
        "designed": "strata or clusters",
    },
    "plots.pairs": REQUIRES_CHAINS,
    "plots.trace": REQUIRES_CHAINS,
    "plots.overview": REQUIRES_CHAINS,
    "plots.density_overlay": REQUIRES_CHAINS,
    "plots.rank": REQUIRES_CHAINS,
    "plots.autocorrelation": REQUIRES_CHAINS,
    "plots.convergence": REQUIRES_CHAINS,
}


def get_rejection_pattern(function_name, traits):
    """Return the pattern of the expected error, or None if the function accepts the fit."""
    if function_name == "use_as_prior" and "discrete" in traits:  # A discrete grid is exact.
        return None
    for condition, pattern in REJECTIONS.get(function_name, {}).items():
        is_negated = condition.startswith("not ")
        has_trait = condition.removeprefix("not ") in traits
        if has_trait != is_negated:
            return pattern
    return None


def convert_to_state(fit, state):
    if state == "pickled":
        return pickle.loads(pickle.dumps(fit))
    if state == "loaded":
        with tempfile.TemporaryDirectory() as directory:
            return call_without_warnings(gs.load, fit.save(Path(directory, "fit.nc")))
    return fit


def assert_quantiles_close(actual, draws, case, levels=0.5):
    tolerance = 3 * case.tolerance * draws.std()
    assert actual == pytest.approx(np.quantile(draws, levels), abs=tolerance)


def assert_probability_close(actual, expected, case):
    assert actual == pytest.approx(np.asarray(expected), abs=case.tolerance / 2)


def select_ranked_columns(case, reference):
    """Return the rate or mean of each group that has data."""
    names = [
        name for name in reference if name[-2:-1] in case.ranked_labels and "sigma" not in name
    ]
    return reference[names]


def compute_prob_highest(draws):
    return np.bincount(draws.to_numpy().argmax(axis=1)) / len(draws)


def check_summary(fit, case, reference):
    table = fit.summary()
    assert list(table.index) == list(reference)
    assert fit.diagnosis.ok == ("failed" not in case.traits)
    assert (abs(table["mean"] - reference.mean()) < case.tolerance * reference.std()).all()
    for column, level in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
        reference_cdf = (reference <= table[column]).mean().to_numpy()
        assert_probability_close(reference_cdf, [level] * len(table), case)


def check_sample(fit, case, reference):
    draws = fit.sample(4000)
    assert (abs(draws.mean() - reference.mean()) < 0.1 * reference.std()).all()
    assert np.allclose(draws.corr("spearman"), reference[:20_000].corr("spearman"), atol=0.08)


def check_predict(fit, case, reference):
    name = reference.columns[-1]
    variable, _, label = name.removesuffix("]").partition("[")
    options = {"theta": {"trials": 30}, "lambda": {"exposure": 30}}.get(variable, {})
    prediction = gs.predict(fit, **options, group=label or None)
    draws = reference[name][:5000].to_numpy()
    quantile = prediction.median()
    match variable:
        case "theta":
            likelihood = stats.binom(30, draws)
        case "lambda":
            likelihood = stats.poisson(30 * draws)
        case "sigma":
            likelihood = stats.norm(reference[name.replace("sigma", "mu")][:5000], draws)
            quantile = prediction.ppf(0.9)  # The median does not depend on sigma.
        case _:
            likelihood = stats.norm(draws, 1.3)
    expected = likelihood.cdf(quantile).mean()
    assert prediction.cdf(quantile) == pytest.approx(expected, abs=case.tolerance)
    if label:
        assert gs.predict(fit, **options).mean()[-1] == pytest.approx(prediction.mean())


def check_hypothesis(fit, case, reference):
    for name in {reference.columns[0], reference.columns[-1]}:
        result = gs.hypothesis(fit, name, lower=reference[name].quantile(0.3))
        assert_probability_close(result.prob, 0.7, case)


def check_bayes_factor(fit, case, reference):
    name = reference.columns[-1]
    threshold = reference[name].quantile(0.3) + 1e-9  # Between the points of a discrete prior.
    actual = gs.hypothesis(fit, name, lower=threshold).log_bayes_factor
    posterior_log_odds = special.logit((reference[name] > threshold).mean())
    prior_log_odds = special.logit(case.prior.sf(threshold))
    assert actual == pytest.approx(posterior_log_odds - prior_log_odds, abs=0.03)


def check_log_evidence(fit, case, reference):
    assert gs.log_evidence(fit) == pytest.approx(case.log_evidence, abs=1e-5)


def check_contrast(fit, case, reference):
    """Contrast two parameters of the fit, or its only parameter with an independent prior."""
    name_a = reference.columns[-1]
    name_b = reference.columns[-3 if case.ranked_labels else 0]
    if name_a == name_b:
        marginal_b = gs.beta_prior(mean=0.5, sd=0.1)
        draws_b = stats.beta(12, 12).rvs(len(reference), random_state=1)
    else:
        marginal_b = fit[name_b]
        draws_b = reference[name_b]
    result = gs.contrast(fit[name_a], marginal_b)
    differences = draws_b - reference[name_a]
    assert_probability_close(result.prob_greater, (differences > 0).mean(), case)
    assert_quantiles_close(result.difference, differences, case, [0.5, 0.025, 0.975])
    expected_loss = np.maximum(differences, 0).mean()
    tolerance = case.tolerance * differences.std()
    assert result.expected_loss["a"] == pytest.approx(expected_loss, abs=tolerance)


def check_derive(fit, case, reference):
    """Check the derived values, and that their draws stay aligned with those of the fresh fit."""
    first, last = reference.columns[[0, -1]]
    derived = call_without_warnings(
        gs.derive,
        fit,
        total=lambda draws: draws[first] + draws[last],
        shifted=lambda draws: draws[last] + 1e-6,
    )
    assert_quantiles_close(derived["total"].median(), reference[first] + reference[last], case)
    assert derived.diagnosis.ok == fit.diagnosis.ok
    if "grouped" not in case.traits:
        assert gs.contrast(case.fit[last], derived["shifted"]).prob_greater == 1


def check_ranks(fit, case, reference):
    ranks = gs.ranks(fit)["rank"]
    expected = stats.rankdata(-select_ranked_columns(case, reference), axis=1).mean(axis=0)
    assert ranks.is_monotonic_increasing
    assert sorted(ranks.index) == case.ranked_labels
    assert ranks[case.ranked_labels].to_numpy() == pytest.approx(expected, abs=case.tolerance)


def check_prob_highest(fit, case, reference):
    probabilities = gs.prob_highest(fit)
    draws = select_ranked_columns(case, reference)
    assert list(probabilities.index) == list(draws)
    assert_probability_close(probabilities.to_numpy(), compute_prob_highest(draws), case)


def check_compare(fit, case, reference):
    table = gs.compare(case.fit, fit, parameters=reference.columns[-1])
    assert table["agrees"].all()
    assert (table["trusted"] == fit.diagnosis.ok).all()


def check_use_as_prior(fit, case, reference):
    """Check that an update with no data keeps the posterior and the result of its diagnosis."""
    name = reference.columns[-1]
    create_model = {"theta": gs.beta_binomial, "lambda": gs.gamma_poisson}.get(
        name.partition("[")[0], partial(gs.normal_normal, sigma=1.3)
    )
    method = gs.fit_grid if "discrete" in case.traits else gs.fit_exact
    updated = call_without_warnings(method, create_model([], prior=fit[name]))
    assert_quantiles_close(updated.summary()["median"].item(), reference[name], case)
    assert updated.diagnosis.ok == fit.diagnosis.ok


def check_report(fit, case, reference):
    with tempfile.TemporaryDirectory() as directory:
        html = gs.write_report(Path(directory, "report.html"), fit).read_text(encoding="utf-8")
    assert ("Do not trust" in html) == ("failed" in case.traits)
    if case.ranked_labels:
        expected = compute_prob_highest(select_ranked_columns(case, reference)).max()
        percentage = float(re.search(r"([\d.]+)% for [ABD]", html)[1])
        assert_probability_close(percentage / 100, expected, case)


def check_plot(plot_name, fit, case, reference):
    """Check that the plot has data, and that an axis of the parameter includes its median."""
    plot = getattr(gs.plots, plot_name)
    if plot_name in ("predictive", "pairs", "compare", "convergence"):
        assert plot(fit).axes[-1].has_data()
        return
    name = reference.columns[-1]
    ax = plot(fit, name).axes[-1]
    assert ax.has_data()
    if plot_name not in ("rank", "autocorrelation"):
        lower, upper = ax.get_ylim() if plot_name == "trace" else ax.get_xlim()
        assert lower < reference[name].median() < upper


NUMERIC_CHECKS = {
    "summary": check_summary,
    "sample": check_sample,
    "predict": check_predict,
    "hypothesis": check_hypothesis,
    "bayes_factor": check_bayes_factor,
    "log_evidence": check_log_evidence,
    "contrast": check_contrast,
    "derive": check_derive,
    "ranks": check_ranks,
    "prob_highest": check_prob_highest,
    "compare": check_compare,
    "use_as_prior": check_use_as_prior,
}
PLOT_CHECKS = {f"plots.{name}": partial(check_plot, name) for name in gs.plots.__all__}
CHECKS = NUMERIC_CHECKS | PLOT_CHECKS | {"write_report": check_report}


def is_cell_selected(case_name, state, function_name):
    """Select all numeric cells and rejections, and a fixed sample of the plots and reports."""
    if function_name in NUMERIC_CHECKS:
        return True
    if get_rejection_pattern(function_name, FIT_CASES[case_name].traits):
        return True
    checksum = zlib.crc32(f"{case_name} {state} {function_name}".encode())
    return checksum % RENDERING_SAMPLE_PERIOD == 0


def iter_matrix_rows():
    for case_name, case in FIT_CASES.items():
        marker = pytest.mark.stan if case.requires_stan else pytest.mark.slow
        # The cases of one model run on one worker, which caches their fits and reference draws.
        group = pytest.mark.xdist_group(case_name.partition(",")[0])
        for state in STATES:
            yield pytest.param(case_name, state, id=f"{case_name}-{state}", marks=[marker, group])


@pytest.fixture
def reduced_draw_count(monkeypatch):
    iter_draw_blocks = joint.iter_draw_blocks

    def iter_reduced_blocks(fit, names, *_, **__):
        return iter_draw_blocks(fit, names, JOINT_DRAW_COUNT)

    monkeypatch.setattr(joint, "iter_draw_blocks", iter_reduced_blocks)
    monkeypatch.setattr(joint, "DEFAULT_DRAW_COUNT", JOINT_DRAW_COUNT)


@pytest.mark.filterwarnings("ignore:More than 20 figures")
@pytest.mark.parametrize(("case_name", "state"), list(iter_matrix_rows()))
def test_every_function_matches_reference_or_rejects_fit(case_name, state, reduced_draw_count):
    case = FIT_CASES[case_name]
    fit = convert_to_state(case.fit, state)
    reference = case.get_reference()
    for function_name, check in CHECKS.items():
        if not is_cell_selected(case_name, state, function_name):
            continue
        print(function_name)  # Identifies the cell in the output of a failed test.
        if pattern := get_rejection_pattern(function_name, case.traits):
            with pytest.raises(gs.InputError, match=pattern):
                check(fit, case, reference)
        else:
            check(fit, case, reference)
