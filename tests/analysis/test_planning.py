"""At the planned size, the report's decision names the true winner with the requested power."""

import numpy as np
import pytest
from helpers import start_python, wait_for_success
from scipy import special, stats

import gridstan as gs
from gridstan.analysis.decision import MIN_CLEAR_PROBABILITY, make_decision

RUN_COUNT = 20_000  # The standard error of a power is at most 0.0035.
POWER_TOLERANCE = 0.02
SIMULATION_TOLERANCE = 0.008  # About three standard errors at a power of 0.8.
SPOT_CHECK_COUNT = 3
LABELS = ["loser", "winner"]
QUADRATURE_NODES, QUADRATURE_WEIGHTS = special.roots_hermitenorm(48)


def compute_win_rate(prob_winner, create_model):
    """Return the rate of clear wins, and check the runs nearest the threshold with gridstan."""
    is_clear = prob_winner >= MIN_CLEAR_PROBABILITY
    _, distinct_indices = np.unique(prob_winner, return_index=True)
    distances = abs(prob_winner[distinct_indices] - MIN_CLEAR_PROBABILITY)
    for index in distinct_indices[distances.argsort()[:SPOT_CHECK_COUNT]]:
        prob_best = gs.prob_highest(gs.fit_exact(create_model(index))).set_axis(LABELS)
        assert prob_best["winner"] == pytest.approx(prob_winner[index], abs=2e-4)
        if abs(prob_winner[index] - MIN_CLEAR_PROBABILITY) > 2e-4:
            assert (make_decision(prob_best) == ("winner", True)) == is_clear[index]
    return is_clear.mean()


def simulate_proportion_power(baseline, lift, size):
    rates = np.sort([baseline, baseline * (1 + lift)])
    counts = np.random.default_rng(1).binomial(size, rates, (RUN_COUNT, 2))
    distinct_counts, inverse = np.unique(counts, axis=0, return_inverse=True)
    loser, winner = distinct_counts.T
    # Liebermeister's identity: Fisher's exact test, after adding 1 to the table's diagonal.
    prob_winner = stats.hypergeom.cdf(winner, 2 * size + 2, loser + winner + 1, size + 1)
    return compute_win_rate(
        prob_winner[inverse], lambda index: gs.beta_binomial(counts[index], size, groups=LABELS)
    )


def simulate_mean_power(effect_size, size):
    rng = np.random.default_rng(1)
    means = rng.normal([0, effect_size], size**-0.5, (RUN_COUNT, 2))
    sds = np.sqrt(rng.chisquare(size - 1, (RUN_COUNT, 2)) / (size - 1))
    # Integrate the wider posterior's CDF over the narrower posterior.
    narrow_scale, wide_scale = np.sort(sds).T[..., None] / np.sqrt(size)
    quantiles = stats.t.isf(stats.norm.sf(abs(QUADRATURE_NODES)), size - 1)
    offsets = narrow_scale * np.copysign(quantiles, QUADRATURE_NODES)
    cdfs = special.stdtr(size - 1, (np.diff(means) + offsets) / wide_scale)
    prob_winner = np.average(cdfs, axis=1, weights=QUADRATURE_WEIGHTS)
    z_scores = stats.zscore(np.arange(size), ddof=1)

    def create_model(index):
        values = means[index, :, None] + sds[index, :, None] * z_scores
        return gs.normal_mean(values.ravel(), groups=np.repeat(LABELS, size))

    return compute_win_rate(prob_winner, create_model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "lift", "power"),
    [
        (0.05, 0.3, 0.8),
        (0.5, -0.1, 0.9),
        (0.47, 0.13, 0.5),
        (0.2, 0.5, 0.999),
        (1e-4, 3, 0.8),
        (1e-4, 100, 0.5),
        (1e-3, -0.99, 0.95),
        (0.999, 0.0009, 0.8),
        (0.99, -0.05, 0.6),
    ],
)
def test_proportion_has_requested_power(baseline, lift, power):
    size = gs.plan_sample_size(baseline, lift, power=power)
    actual_power = simulate_proportion_power(baseline, lift, size)
    assert actual_power == pytest.approx(power, abs=POWER_TOLERANCE)


@pytest.mark.parametrize(("baseline", "lift"), [(0.1, 6), (0.01, 98), (0.9, -0.6), (0.3, 1.5)])
def test_power_of_small_proportion_sample_crosses_request(baseline, lift):
    size = gs.plan_sample_size(baseline, lift)
    assert simulate_proportion_power(baseline, lift, size - 1) < 0.8 + SIMULATION_TOLERANCE
    assert simulate_proportion_power(baseline, lift, size) > 0.8 - SIMULATION_TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "lift", "sd", "power"),
    [(40, -0.05, 12, 0.9), (10, 0.1, 1.5, 0.8), (-5, 0.2, 2, 0.5), (100, 0.01, 30, 0.8)],
)
def test_mean_has_requested_power(baseline, lift, sd, power):
    size = gs.plan_sample_size(baseline, lift, sd=sd, power=power)
    actual_power = simulate_mean_power(abs(baseline * lift) / sd, size)
    assert actual_power == pytest.approx(power, abs=POWER_TOLERANCE)


@pytest.mark.slow
@pytest.mark.parametrize("effect_size", [1.5, 2.5])
def test_power_of_small_mean_sample_crosses_request(effect_size):
    size = gs.plan_sample_size(1, effect_size, sd=1)
    assert simulate_mean_power(effect_size, size - 1) < 0.8 + SIMULATION_TOLERANCE
    assert simulate_mean_power(effect_size, size) > 0.8 - SIMULATION_TOLERANCE


@pytest.mark.parametrize("sd", [0.1, 1e-6, 1e-320])
def test_mean_has_at_least_four_rows(sd):
    assert gs.plan_sample_size(1, 1, sd=sd, power=0.999) == 4


def test_expected_event_count_converges_for_rare_events():
    expected = 1e-6 * gs.plan_sample_size(1e-6, 3)
    assert 1e-14 * gs.plan_sample_size(1e-14, 3) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("sd", [None, np.float64(1)])
@pytest.mark.parametrize("lift", [0.01, 2])
def test_size_is_python_int(lift, sd):
    assert type(gs.plan_sample_size(np.float64(0.2), lift, sd=sd)) is int


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline": 5}, r"baseline must be in \(0, 1\).*0.05 for 5%.*pass sd"),
        ({"baseline": 0}, r"baseline must be in \(0, 1\)"),
        ({"baseline": 1}, r"baseline must be in \(0, 1\)"),
        ({"baseline": "5%"}, "baseline must be a finite number"),
        ({"baseline": 0, "sd": 1}, "baseline must be nonzero"),
        ({"lift": 0}, "lift must be nonzero"),
        ({"lift": np.nan}, "lift must be a finite number"),
        ({"lift": -1}, r"lift must be in \(-1, 4\)"),
        ({"lift": 4}, r"lift must be in \(-1, 4\)"),
        ({"sd": 0}, "sd must be positive"),
        ({"sd": np.inf}, "sd must be a finite number"),
        ({"power": 80}, r"power must be in \[0.5, 0.999\]"),
        ({"power": 0.2}, r"power must be in \[0.5, 0.999\]"),
        ({"power": None}, "power must be a finite number"),
        ({"lift": 1e-9}, "lift must be detectable with at most 9,007,199,254,740,992 rows"),
        ({"baseline": 1e-300, "lift": 3}, "lift must be detectable"),
        ({"baseline": 1e-300, "lift": 1e-300}, "lift must be detectable"),
        ({"sd": 1e300}, "lift must be detectable"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(gs.InputError, match=message):
        gs.plan_sample_size(**{"baseline": 0.2, "lift": 0.1} | arguments)


@pytest.mark.slow
def test_planning_imports_no_heavy_library():
    code = """
import sys, gridstan as gs
gs.plan_sample_size(1e-4, 3)
gs.plan_sample_size(10, 0.1, sd=2)
print(*{"arviz", "arviz_base", "arviz_stats", "scipy.stats"} & set(sys.modules))
"""
    stdout, _ = wait_for_success(start_python(code))
    assert stdout == "\n"
