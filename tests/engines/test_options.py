"""Each sampler option either takes effect or is rejected."""

import inspect

import numpy as np
import pytest
from cmdstanpy import CmdStanModel
from model_cases import GROUPED_MODEL
from programs import fit_short_run

import gridstan as gs

CMDSTAN_ONLY = "must be omitted with engine='stanli'"
INVALID_METRIC = "inv_metric must be positive definite"


def sample_draws(model, **options):
    return fit_short_run(model, **options).to_array()


def test_every_cmdstanpy_option_is_validated():
    excluded = {"self", "chains", "thin", "seed", "data", "iter_warmup", "iter_sampling"}
    excluded |= {"output_dir", "save_diagnostics", "save_profile", "time_fmt"}
    for name in inspect.signature(CmdStanModel.sample).parameters.keys() - excluded:
        with pytest.raises(gs.InputError, match=f"^{name} ") as exc_info:
            gs.fit_mcmc(GROUPED_MODEL, **{name: "nonsense"})
        assert "not an option" not in str(exc_info.value)


@pytest.mark.stan
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads_per_chain": 2}, "neither reduce_sum nor map_rect"),
        ({"save_profile": True}, "not an option.*leaves no output files"),
        ({"save_diagnostics": True}, "not an option.*leaves no output files"),
        ({"save_warmup": "no"}, "True or False"),
        ({"timeout": 0}, "timeout must be positive, got 0"),
        ({"chain_ids": [1, 2, 2, 3]}, "chain_ids must be unique"),
        (
            {"chain_ids": [1, 3, 2, 4], "force_one_process_per_chain": False},
            f"be consecutive|{CMDSTAN_ONLY}",
        ),
        ({"chain_ids": [1, 3, 2, 4], "inits": {"theta": 0.5}}, f"be consecutive|{CMDSTAN_ONLY}"),
        (
            {"step_size": [1, 2, 3, 4], "force_one_process_per_chain": False},
            "same for chains that share a process",
        ),
        ({"warmup": 0, "adapt_delta": 0.9}, "warmup is 0"),
        ({"warmup": 0, "adapt_engaged": True}, "warmup is 0"),
        ({"fixed_param": True, "max_treedepth": 5}, f"NUTS does not run|{CMDSTAN_ONLY}"),
        ({"warmup": 100, "adapt_init_phase": 90}, f"at least 165|{CMDSTAN_ONLY}"),
        ({"metric": "unit", "inv_metric": np.ones(2)}, "unit metric"),
        ({"metric": "dense", "inv_metric": np.ones(2)}, INVALID_METRIC),
        ({"inv_metric": np.ones(3)}, INVALID_METRIC),
        ({"inv_metric": [1.0] * 3}, INVALID_METRIC),  # One vector, not one entry per chain.
        ({"inv_metric": -np.ones(2)}, INVALID_METRIC),
        ({"inits": -1}, "radius"),
        ({"inits": [1, 2, 3, 4]}, "inits must be a mapping"),
        ({"inits": {"theta": [0.1, 0.2, 0.3]}}, "3 values"),
        ({"inits": {"theta": 1.5}}, r"must be in \(0, 1\), got 1.5"),
    ],
)
def test_invalid_or_ineffective_option_is_rejected(engine, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.fit_mcmc(GROUPED_MODEL, **options)


@pytest.mark.stan
@pytest.mark.parametrize(
    "options",
    [
        {"warmup": 0},
        {"adapt_engaged": False},
        {"inits": np.int64(1)},
        {"max_treedepth": 1},
        {"metric": "unit"},
        {"inv_metric": np.eye(1) * 3},
        {"step_size": 0.1},
        {"adapt_delta": 0.7},
    ],
)
def test_option_changes_draws(engine, options):
    model = gs.beta_binomial(0, 10)
    assert not np.array_equal(sample_draws(model, **options), sample_draws(model))


@pytest.mark.stan
@pytest.mark.parametrize(
    "options",
    [
        {"step_size": np.array([0.1, 0.2, 0.3, 0.4])},
        {"adapt_init_phase": 10},
        {"adapt_metric_window": 10},
        {"adapt_step_size": 10},
        {"sig_figs": 3},
        {"chain_ids": 7},
    ],
)
def test_cmdstan_only_option_changes_draws(options):
    model = gs.beta_binomial(0, 10)
    assert not np.array_equal(sample_draws(model, **options), sample_draws(model))


@pytest.mark.stan
@pytest.mark.parametrize(
    "options",
    [
        {"max_treedepth": None, "adapt_delta": None, "inits": None, "output_dir": None},
        {"force_one_process_per_chain": False},
        {"force_one_process_per_chain": False, "inits": {}},
    ],
)
def test_option_does_not_change_draws(options):
    np.testing.assert_array_equal(
        sample_draws(GROUPED_MODEL, **options), sample_draws(GROUPED_MODEL)
    )
