"""Models and chains that several tests share."""

import numpy as np
import pandas as pd
from helpers import PROJECT_ROOT
from scipy import special, stats

import gridstan as gs

# (model factory, exact posterior) by case name. Add a case for each new built-in model.
# The priors are asymmetric, to detect swapped arguments.
CONJUGATE_CASES = {
    "beta": (lambda: gs.beta_binomial(2, 10, alpha=3, beta=8), stats.beta(5, 16)),
    "gamma": (lambda: gs.gamma_poisson([0, 1, 0], shape=20, rate=5), stats.gamma(21, scale=1 / 8)),
    "exposure": (
        lambda: gs.gamma_poisson([3, 9], shape=2, rate=0.5, exposure=[1.5, 10]),
        stats.gamma(14, scale=1 / 12),
    ),
    "horse kicks": (
        lambda: gs.gamma_poisson(np.repeat(range(5), [109, 65, 22, 3, 1]), shape=1, rate=1),
        stats.gamma(123, scale=1 / 201),
    ),
    "normal": (
        lambda: gs.normal_normal([7.1, 8.9, 8.4, 8.6], sigma=1.3, prior_mean=10, prior_sd=1.2),
        stats.norm(8.64698, 0.57154),
    ),
    "past Stan's int": (lambda: gs.beta_binomial(3e7, 3e9), stats.beta(3e7 + 1, 2.97e9 + 1)),
    "no data": (lambda: gs.beta_binomial([], [], alpha=3, beta=8), stats.beta(3, 8)),
    "no observations": (
        lambda: gs.normal_normal([], sigma=1, prior_mean=3, prior_sd=2),
        stats.norm(3, 2),
    ),
    "far from zero": (
        lambda: gs.normal_normal(1e9, sigma=1, prior_mean=0, prior_sd=1e12),
        stats.norm(1e9, 1),
    ),
}


def create_random_hierarchical_model(seed, max_group_count=50):
    """Create a hierarchical model with a random base rate, and random spreads of size and rate."""
    rng = np.random.default_rng(seed)
    group_count = round(np.exp(rng.uniform(np.log(2), np.log(max_group_count))))
    median_size = 10 ** rng.uniform(0.5, 5)
    sizes = np.ceil(median_size * rng.lognormal(0, rng.choice([0, 0.5, 2]), group_count))
    log_rates = rng.normal(rng.uniform(-7, 1), rng.choice([0, 0.1, 0.5, 1.5]), group_count)
    if seed % 2:
        successes = rng.binomial(sizes.astype(int), special.expit(log_rates))
        return gs.pooled_beta_binomial(successes, sizes)
    return gs.pooled_gamma_poisson(rng.poisson(sizes * np.exp(log_rates)), exposure=sizes)


# Efron and Morris's baseball data.
BASEBALL_HITS = [18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7]

REFERENCE_CHAINS = pd.read_csv(PROJECT_ROOT / "tests/data/chains.csv")

# The diagnostics of REFERENCE_CHAINS, computed by the R package posterior 1.4.
R_POSTERIOR_DIAGNOSTICS = pd.read_csv(
    PROJECT_ROOT / "tests/data/chains_expected.csv", index_col="series"
)

HIERARCHICAL_MODEL = gs.pooled_gamma_poisson([2, 8, 5], groups=list("xyz"))

GROUPED_MODEL = gs.beta_binomial([1, 5], 10, groups=["A", "B"])
