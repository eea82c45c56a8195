"""The declared sampler options match the validated ones."""

import inspect

from cmdstanpy import CmdStanModel

import gridstan as gs
from gridstan.engines.options import validate_options
from gridstan.mcmc.options import SamplerOptions


def has_validator(name, problem):
    """Pass False, which is dropped for an unknown option, and kept or rejected for a known one."""
    try:
        return name in validate_options({name: False}, 4, problem)
    except gs.InputError:
        return True


def test_sampler_options_are_exactly_the_validated_options(coin_model):
    declared_names = SamplerOptions.__optional_keys__
    # Validated options are passed to CmdStanPy, so its signature has every possible name.
    cmdstanpy_names = set(inspect.signature(CmdStanModel.sample).parameters)
    assert declared_names <= cmdstanpy_names
    assert {
        name for name in cmdstanpy_names if has_validator(name, coin_model.stan)
    } == declared_names
