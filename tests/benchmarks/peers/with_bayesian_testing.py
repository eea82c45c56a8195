"""The benchmark tasks in bayesian-testing."""

from bayesian_testing.experiments import BinaryDataTest
from worker import ARMS, run_worker


def compare_arms():
    for successes, trials in ARMS:
        test = BinaryDataTest()
        for name, success_count, trial_count in zip("AB", successes, trials, strict=True):
            test.add_variant_data_agg(name, trial_count, success_count, a_prior=1, b_prior=1)
        result = test.evaluate()  # The means, intervals, probabilities and expected losses.
    return result[1]["prob_being_best"]


run_worker(globals())
