import pickle
from functools import partial

import numpy as np
import pytest

import gridstan as gs

RNG = np.random.default_rng(0)
ROW_COUNT = 1000
COUNTS = RNG.poisson(3, ROW_COUNT)
TRIALS = RNG.integers(50, 70_000, ROW_COUNT)
FLOAT_VALUES = RNG.uniform(0.5, 2, ROW_COUNT)
GROUP_CODES = RNG.integers(20, size=ROW_COUNT, dtype=np.uint8)

create_poisson_model = partial(gs.gamma_poisson, shape=1, rate=1)
create_normal_model = partial(gs.normal_normal, sigma=0.43, prior_mean=0, prior_sd=1)

CASES = {
    "uint8": (create_poisson_model, {"counts": COUNTS.astype(np.uint8)}),
    "bool": (partial(gs.beta_binomial, trials=1), {"successes": COUNTS > 2}),
    "int64": (create_poisson_model, {"counts": COUNTS + 2**40}),
    "float64": (create_normal_model, {"observations": FLOAT_VALUES}),
    "float32": (create_normal_model, {"observations": FLOAT_VALUES.astype(np.float32)}),
    "negative int8": (create_normal_model, {"observations": (COUNTS - 3).astype(np.int8)}),
    "trials": (gs.beta_binomial, {"successes": COUNTS, "trials": TRIALS}),
    "exposure": (
        create_poisson_model,
        {"counts": COUNTS.astype(np.uint8), "exposure": FLOAT_VALUES},
    ),
    "groups": (create_poisson_model, {"counts": COUNTS.astype(np.uint8), "groups": GROUP_CODES}),
    "pooled": (gs.pooled_gamma_poisson, {"counts": COUNTS.astype(np.uint8), "groups": GROUP_CODES}),
}


@pytest.mark.parametrize(("create_model", "columns"), CASES.values(), ids=CASES)
def test_pickled_model_preserves_columns(create_model, columns):
    observations = pickle.loads(pickle.dumps(create_model(**columns))).observations
    for name, column in columns.items():
        if name == "groups":
            row_labels = np.take(observations.labels, observations.group)
            np.testing.assert_array_equal(row_labels, column.astype(str))
        elif name == observations.likelihood.values_name:
            np.testing.assert_array_equal(observations.values, column)
        else:
            np.testing.assert_array_equal(observations.size, column)


def test_observations_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        create_poisson_model([2, 8]).observations.values[0] = 3
