import os

import numpy as np
import pandas as pd
import pytest

import gridstan as gs
from gridstan.parallel import parallel_map


def test_threads_inherit_numpy_errstate():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        parallel_map(np.log, [1.0, 0.0])


def test_results_are_independent_of_cpu_count(monkeypatch):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(1, 9, 250_000)
    groups = rng.integers(3, size=250_000)
    counts = rng.poisson(exposure)

    def compute_results(cpu_count):
        monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
        model = gs.gamma_poisson(counts, exposure=exposure, groups=groups, shape=1, rate=1)
        fit = gs.fit_exact(model)
        return pd.concat([fit.summary(), gs.ranks(fit)])

    pd.testing.assert_frame_equal(compute_results(1), compute_results(5), check_exact=True)
