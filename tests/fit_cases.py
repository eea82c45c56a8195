"""A case for every type of fit, with reference posterior draws computed by SciPy alone.

The traits of a case determine which functions must reject its fit:

exact, grid, mcmc
    The method. `mcmc` includes any other fit that has chains.
unchained
    Derived draws that have no chains.
grouped, hierarchical, discrete, overdispersed
    The model has groups, a population distribution, a discrete prior, or overdispersed=True.
designed
    The model has strata or clusters.
empty
    The model has no rows.
data_dependent_prior, improper_prior
    The model has no proper prior that was fixed before the data.
not_built_in
    The fit is of a custom model or a Stan program, or has no model.
stan_program, no_model
    Special cases of `not_built_in`.
failed
    The fit fails its diagnostics.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
from helpers import call_without_warnings, make_datatree
from scipy import integrate, special, stats

import gridstan as gs
from gridstan.analysis.diagnose import as_fit

DRAW_COUNT = 100_000
QUANTILE_LEVELS = (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT
FIT_FUNCTIONS = {"exact": gs.fit_exact, "grid": gs.fit_grid, "mcmc": gs.fit_mcmc}
MCMC_TOLERANCE = 0.07


@dataclass
class FitCase:
    create_fit: Callable
    get_reference: Callable  # Returns a DataFrame of joint posterior draws.
    traits: set
    prior: object = None  # The prior of the last parameter.
    log_evidence: float | None = None
    ranked_labels: list = field(default_factory=list)  # The groups that have data.
    tolerance: float = 0.02  # In posterior sds. A probability has half of this tolerance.
    requires_stan: bool = False

    @cached_property
    def fit(self):
        return call_without_warnings(self.create_fit)


FIT_CASES = {}


def fit_new_model(method, create_model):
    return FIT_FUNCTIONS[method](create_model())


def add_cases(name, create_model, reference, traits="", methods="exact grid mcmc", **fields):
    """Add a case for each of `methods`.

    `reference` is a function that returns joint draws, or a dict of independent SciPy posteriors.
    """
    if isinstance(reference, dict):
        reference = partial(draw_independent, reference)
    get_reference = cache(reference)
    for method in methods.split():
        create_fit = partial(fit_new_model, method, create_model)
        case = FitCase(create_fit, get_reference, {method, *traits.split()}, **fields)
        case.requires_stan = method == "mcmc" or "stan_program" in case.traits
        if method == "mcmc":
            case.tolerance = MCMC_TOLERANCE
        FIT_CASES[f"{name}, {method}"] = case


def draw_independent(posteriors):
    """Return a column of shuffled quantiles for each posterior."""
    rng = np.random.default_rng(1)
    repeat_count = 5  # Repeating a quantile is faster than computing another.
    levels = QUANTILE_LEVELS[::repeat_count] + 2 / DRAW_COUNT
    columns = {
        name: rng.permutation(np.repeat(posterior.ppf(levels), repeat_count))
        for name, posterior in posteriors.items()
    }
    return pd.DataFrame(columns)


def draw_from_lattice(compute_log_density, **axes):
    """Return stratified draws of the cells of a regular lattice, uniform within each cell."""
    coordinates = [array.ravel() for array in np.meshgrid(*axes.values())]
    cdf = np.cumsum(special.softmax(compute_log_density(*coordinates)))
    rng = np.random.default_rng(2)
    cell_indices = rng.permutation(np.searchsorted(cdf, QUANTILE_LEVELS))
    columns = {}
    for (name, axis), values in zip(axes.items(), coordinates, strict=True):
        jitter = (axis[1] - axis[0]) * rng.uniform(-0.5, 0.5, DRAW_COUNT)
        columns[name] = values[cell_indices] + jitter
    return pd.DataFrame(columns)


def compute_midpoints(lower, upper, cell_count):
    return lower + (upper - lower) * (np.arange(cell_count) + 0.5) / cell_count


def integrate_log_evidence(prior, compute_likelihood):
    limits = prior.ppf([1e-12, 1 - 1e-12])
    evidence, _ = integrate.quad(lambda x: prior.pdf(x) * compute_likelihood(x), *limits, epsabs=0)
    return np.log(evidence)


def create_gamma(shape, rate):
    return stats.gamma(shape, scale=1 / rate)


# Conjugate models.

EVENTS = np.array([12, 19, 0, 24])
SIZES = np.array([100, 110, 0, 120])
LABELS = ["A", "B", "C", "D"]
NONEMPTY_LABELS = ["A", "B", "D"]
BETA_PRIOR = stats.beta(3, 8)
GAMMA_PRIOR = create_gamma(2, 9)
NORMAL_PRIOR = stats.norm(10, 1.2)
OBSERVATIONS = np.array([7.1, 8.9, 8.4, 8.6])
DAILY_COUNTS = np.array([12, 31, 9, 44, 17, 25])
DESIGN_EFFECT = ((DAILY_COUNTS - DAILY_COUNTS.mean()) ** 2).sum() * 6 / 5 / DAILY_COUNTS.sum()


def create_grouped_model():
    return gs.beta_binomial(EVENTS, SIZES, groups=LABELS, alpha=3, beta=8)


def create_group_posteriors(alphas, betas):
    return {
        f"theta[{label}]": stats.beta(alpha, beta)
        for label, alpha, beta in zip(LABELS, alphas, betas, strict=True)
    }


add_cases(
    "proportion",
    lambda: gs.beta_binomial([2, 1], [10, 5], alpha=3, beta=8),
    {"theta": stats.beta(6, 20)},
    prior=BETA_PRIOR,
    log_evidence=integrate_log_evidence(
        BETA_PRIOR, lambda theta: stats.binom.pmf([2, 1], [10, 5], theta).prod()
    ),
)
add_cases(
    "rate",
    lambda: gs.gamma_poisson([1, 3], shape=2, rate=9, exposure=[1.5, 10]),
    {"lambda": create_gamma(6, 20.5)},
    prior=GAMMA_PRIOR,
    log_evidence=integrate_log_evidence(
        GAMMA_PRIOR, lambda rate: stats.poisson.pmf([1, 3], [1.5 * rate, 10 * rate]).prod()
    ),
)
add_cases(
    "mean with known sd",
    lambda: gs.normal_normal(OBSERVATIONS, sigma=1.3, prior_mean=10, prior_sd=1.2),
    {"mu": stats.norm(8.64698, 0.57154)},
    prior=NORMAL_PRIOR,
    log_evidence=integrate_log_evidence(
        NORMAL_PRIOR, lambda mu: stats.norm.pdf(OBSERVATIONS, mu, 1.3).prod()
    ),
)
add_cases(
    "no rows",
    lambda: gs.beta_binomial([], [], alpha=3, beta=8),
    {"theta": BETA_PRIOR},
    traits="empty",
    methods="exact",
    prior=BETA_PRIOR,
    log_evidence=0,
)
add_cases(
    "grouped proportions",
    create_grouped_model,
    create_group_posteriors(3 + EVENTS, 8 + SIZES - EVENTS),
    traits="grouped",
    prior=BETA_PRIOR,
    log_evidence=stats.betabinom.logpmf(EVENTS, SIZES, 3, 8).sum(),
    ranked_labels=NONEMPTY_LABELS,
)
add_cases(
    "grouped rates with default prior",
    lambda: gs.gamma_poisson(EVENTS[SIZES > 0], exposure=SIZES[SIZES > 0], groups=NONEMPTY_LABELS),
    {
        "lambda[A]": create_gamma(13, 100),
        "lambda[B]": create_gamma(20, 110),
        "lambda[D]": create_gamma(25, 120),
    },
    traits="grouped data_dependent_prior",
    ranked_labels=NONEMPTY_LABELS,
)
add_cases(
    "updated",  # In the new data, C has no trials and D has no row.
    lambda: gs.beta_binomial(
        [2, 3, 0], [10, 20, 0], groups=["A", "B", "C"], prior=gs.fit_exact(create_grouped_model())
    ),
    create_group_posteriors([17, 25, 3, 27], [104, 116, 8, 104]),
    traits="grouped",
    prior=stats.beta(27, 104),
    log_evidence=stats.betabinom.logpmf([2, 3], [10, 20], [15, 22], [96, 99]).sum(),
    ranked_labels=NONEMPTY_LABELS,
)
add_cases(
    "overdispersed",
    lambda: gs.gamma_poisson(DAILY_COUNTS, shape=1, rate=0.01, overdispersed=True),
    {"lambda": create_gamma(1 + DAILY_COUNTS.sum() / DESIGN_EFFECT, 0.01 + 6 / DESIGN_EFFECT)},
    traits="overdispersed",
    prior=create_gamma(1, 0.01),
)
add_cases(
    "prior-data conflict",
    lambda: gs.beta_binomial(14, 100, alpha=450, beta=550),
    {"theta": stats.beta(464, 636)},
    traits="failed",
    prior=stats.beta(450, 550),
    log_evidence=stats.betabinom.logpmf(14, 100, 450, 550),
)
FIT_CASES["fixed grid"] = FitCase(
    lambda: gs.fit_grid(gs.beta_binomial(3, 15, alpha=3, beta=8), 2001),
    FIT_CASES["proportion, exact"].get_reference,
    traits={"grid"},
    prior=BETA_PRIOR,
    log_evidence=stats.betabinom.logpmf(3, 15, 3, 8),
)

# Every row appears twice in a cluster of its own, so the clusters have the information of one copy.
CLUSTER_OUTCOMES = np.arange(1000) < np.c_[[120, 140, 150]]
add_cases(
    "clustered proportions",
    lambda: gs.beta_binomial(
        np.repeat(CLUSTER_OUTCOMES, 2),
        groups=np.repeat(NONEMPTY_LABELS, 2000),
        clusters=np.repeat(range(3000), 2),
    ),
    {
        "theta[A]": stats.beta(121, 881),
        "theta[B]": stats.beta(141, 861),
        "theta[D]": stats.beta(151, 851),
    },
    traits="grouped designed",
    prior=stats.uniform(),
    ranked_labels=NONEMPTY_LABELS,
)

# Hierarchical models.


def draw_hierarchical_reference(is_binomial):
    def compute_population_parameters(mean, spread):
        """Return (alpha, beta) of a beta population, or (shape, rate) of a gamma population."""
        if is_binomial:
            return 1 / (spread**2 * (1 - mean)), 1 / (spread**2 * mean)
        return spread**-2, spread**-2 / mean

    def compute_log_density(mean, spread):
        a, b = compute_population_parameters(mean[:, None], spread[:, None])
        events = EVENTS[SIZES > 0]
        sizes = SIZES[SIZES > 0]
        typical_rate = max((events.sum() + 0.5) / sizes.sum(), (events / sizes).mean())
        if is_binomial:
            mean_prior = stats.beta(1, 1 / (5 * typical_rate))
            likelihood = stats.betabinom(sizes, a, b)
        else:
            mean_prior = stats.expon(scale=5 * typical_rate)
            likelihood = stats.nbinom(a, b / (b + sizes))
        return mean_prior.logpdf(mean) - spread**2 / 2 + likelihood.logpmf(events).sum(axis=1)

    max_mean = 1 if is_binomial else 6
    draws = draw_from_lattice(
        compute_log_density,
        mean=compute_midpoints(0, max_mean, 1500),
        spread=compute_midpoints(0, 4, 150),
    )
    a, b = compute_population_parameters(draws["mean"], draws["spread"])
    rng = np.random.default_rng(3)
    for label, event_count, size in zip(LABELS, EVENTS, SIZES, strict=True):
        if is_binomial:
            draws[f"theta[{label}]"] = rng.beta(a + event_count, b + size - event_count)
        else:
            draws[f"lambda[{label}]"] = rng.gamma(a + event_count, 1 / (b + size))
    return draws


add_cases(
    "hierarchical proportions",
    lambda: gs.pooled_beta_binomial(EVENTS, SIZES, groups=LABELS),
    partial(draw_hierarchical_reference, is_binomial=True),
    traits="grouped hierarchical data_dependent_prior",
    methods="grid mcmc",
    ranked_labels=NONEMPTY_LABELS,
    tolerance=0.04,
)
add_cases(
    "hierarchical rates",
    lambda: gs.pooled_gamma_poisson(EVENTS, exposure=SIZES, groups=LABELS),
    partial(draw_hierarchical_reference, is_binomial=False),
    traits="grouped hierarchical data_dependent_prior",
    methods="grid mcmc",
    ranked_labels=NONEMPTY_LABELS,
    tolerance=0.04,
)

# SciPy priors.

TRIANGULAR_PRIOR = stats.triang(0.5)
DISCRETE_PRIOR = stats.rv_discrete(
    values=(np.arange(1, 400) / 400, np.arange(1, 400) / (399 * 200))
)
# The unnormalized posterior, by (group, support point).
DISCRETE_WEIGHTS = DISCRETE_PRIOR.pk * stats.binom.pmf(
    [[3], [5], [0], [6]], [[20], [22], [0], [24]], DISCRETE_PRIOR.xk
)


def draw_discrete_reference(names):
    """Return draws of the first groups of DISCRETE_WEIGHTS, one for each of `names`."""
    rng = np.random.default_rng(4)
    columns = {}
    for name, weights in zip(names, DISCRETE_WEIGHTS, strict=False):
        indices = np.searchsorted(np.cumsum(weights / weights.sum()), QUANTILE_LEVELS)
        columns[name] = rng.permutation(DISCRETE_PRIOR.xk[indices])
    return pd.DataFrame(columns)


add_cases(
    "SciPy prior",
    lambda: gs.beta_binomial(9, 10, prior=TRIANGULAR_PRIOR),
    lambda: draw_from_lattice(
        lambda theta: TRIANGULAR_PRIOR.logpdf(theta) + stats.binom.logpmf(9, 10, theta),
        theta=compute_midpoints(0, 1, 5000),
    ),
    methods="grid",
    prior=TRIANGULAR_PRIOR,
    log_evidence=-2.806784,
)
add_cases(
    "discrete prior",
    lambda: gs.beta_binomial(3, 20, prior=DISCRETE_PRIOR),
    partial(draw_discrete_reference, ["theta"]),
    traits="discrete",
    methods="grid",
    prior=DISCRETE_PRIOR,
    log_evidence=np.log(DISCRETE_WEIGHTS[0].sum()),
    tolerance=0.04,
)
add_cases(
    "grouped discrete prior",
    lambda: gs.beta_binomial([3, 5, 0, 6], [20, 22, 0, 24], prior=DISCRETE_PRIOR, groups=LABELS),
    partial(draw_discrete_reference, [f"theta[{label}]" for label in LABELS]),
    traits="discrete grouped",
    methods="grid",
    prior=DISCRETE_PRIOR,
    log_evidence=np.log(DISCRETE_WEIGHTS.sum(axis=1)).sum(),
    ranked_labels=NONEMPTY_LABELS,
    tolerance=0.04,
)

# Normal means with an unknown sd.

NORMAL_SAMPLES = np.random.default_rng(5).normal([[9], [9.4], [9.6]], 2, (3, 12))


def draw_normal_mean_reference(suffixes):
    """Return draws of mu and sigma for the first rows of NORMAL_SAMPLES, one for each suffix."""
    rng = np.random.default_rng(6)
    samples = NORMAL_SAMPLES[: len(suffixes), :, None]
    chi_square = rng.chisquare(11, (len(samples), DRAW_COUNT))
    sigma = samples.std(axis=1, ddof=1) * np.sqrt(11 / chi_square)
    mu = rng.normal(samples.mean(axis=1), sigma / np.sqrt(12))
    names = [name + suffix for name in ("mu", "sigma") for suffix in suffixes]
    return pd.DataFrame(np.vstack([mu, sigma]).T, columns=names)


add_cases(
    "mean with unknown sd",
    lambda: gs.normal_mean(NORMAL_SAMPLES[0]),
    partial(draw_normal_mean_reference, [""]),
    traits="improper_prior",
    tolerance=0.03,
)
add_cases(
    "grouped means",
    lambda: gs.normal_mean(NORMAL_SAMPLES.ravel(), groups=np.repeat(NONEMPTY_LABELS, 12)),
    partial(draw_normal_mean_reference, ["[A]", "[B]", "[D]"]),
    traits="improper_prior grouped",
    ranked_labels=NONEMPTY_LABELS,
    tolerance=0.03,
)

# One linear regression: as a custom model, as a Stan program and as imported draws.

REGRESSION_PROGRAM = """
data { vector[2] y; }
parameters { real a; real b; }
model { a ~ std_normal(); b ~ std_normal(); y ~ normal(a + b * [1, 2]', 0.5); }
"""
REAL_LINE = (-np.inf, np.inf)


def compute_regression_log_likelihood(a, b):
    return stats.norm.logpdf([1, 2.5], a[..., None] + b[..., None] * [1, 2], 0.5).sum(axis=-1)


@cache
def draw_regression_reference():
    return draw_from_lattice(
        lambda a, b: compute_regression_log_likelihood(a, b) - (a**2 + b**2) / 2,
        a=compute_midpoints(-4, 4, 900),
        b=compute_midpoints(-2, 4, 900),
    )


def create_regression_datatree():
    reference = draw_regression_reference()[:40_000]
    chains = {name: column.to_numpy().reshape(4, -1) for name, column in reference.items()}
    return make_datatree(**chains)


add_cases(
    "custom model",
    lambda: gs.custom_model(
        {"a": stats.norm(), "b": stats.norm()},
        lambda point: compute_regression_log_likelihood(**point),
    ),
    draw_regression_reference,
    traits="not_built_in",
    methods="grid",
    prior=stats.norm(),
    log_evidence=stats.multivariate_normal(cov=[[2.25, 3], [3, 5.25]]).logpdf([1, 2.5]),
)
add_cases(
    "Stan program",
    lambda: gs.stan_model(
        REGRESSION_PROGRAM, {"y": [1, 2.5]}, support={"a": REAL_LINE, "b": REAL_LINE}
    ),
    draw_regression_reference,
    traits="not_built_in stan_program",
    methods="grid mcmc",
)
FIT_CASES["imported"] = FitCase(
    lambda: as_fit(create_regression_datatree()),
    draw_regression_reference,
    traits={"mcmc", "not_built_in", "no_model"},
    tolerance=0.04,
)

# Derived quantities.


def compute_odds(label, draws):
    theta = draws[f"theta[{label}]"]
    return theta / (1 - theta)


def compute_odds_reference():
    draws = FIT_CASES["grouped proportions, exact"].get_reference()
    return pd.DataFrame({label: compute_odds(label, draws) for label in "AD"})


FIT_CASES["derived from chains"] = FitCase(
    lambda: gs.derive(
        create_regression_datatree(), a=lambda draws: draws["a"], b=lambda draws: draws["b"]
    ),
    draw_regression_reference,
    traits={"mcmc", "not_built_in", "no_model"},
    tolerance=0.04,
)
FIT_CASES["derived"] = FitCase(
    lambda: gs.derive(
        gs.fit_exact(create_grouped_model()),
        A=lambda draws: compute_odds("A", draws),
        D=lambda draws: compute_odds("D", draws),
    ),
    compute_odds_reference,
    traits={"unchained", "not_built_in", "no_model"},
)
