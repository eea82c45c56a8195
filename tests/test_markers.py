"""A test without the `stan` marker fails if it uses Stan, so `make quick` never requires it."""

import pytest
from helpers import start_python

import gridstan as gs


def test_unmarked_test_cannot_use_stan(coin_model):
    with pytest.raises(pytest.fail.Exception, match=r"pytest\.mark\.stan"):
        gs.fit_mcmc(coin_model)


def test_subprocess_of_unmarked_test_cannot_use_stan():
    process = start_python("from gridstan.stan import install; install.require_toolchain()")
    _, stderr = process.communicate()
    assert "StanError" in stderr
    assert "pytest.mark.stan" in stderr
