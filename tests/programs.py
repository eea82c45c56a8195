"""Stan programs that several tests share, so that each compiles once."""

import math

import numpy as np
import pandas as pd
from helpers import call_without_warnings

import gridstan as gs

NORMAL_PROGRAM = """
data { int N; vector[N] y; real center; }
parameters { real mu; real<lower=0> sigma; }
model { mu ~ normal(center, 10); sigma ~ exponential(1); y ~ normal(mu, sigma); }
"""
NORMAL_DATA = {"N": 5, "y": [1.2, 0.4, 2.2, 1.9, 0.8], "center": 0}

BIMODAL_PROGRAM = """
parameters { real mu; }
model { target += log_mix(0.3, normal_lpdf(mu | -10, 0.5), normal_lpdf(mu | 10, 0.5)); }
"""

FUNNEL_PROGRAM = """
parameters { real y; vector[8] x; }
model { y ~ normal(0, 3); x ~ normal(0, exp(y / 2)); }
"""

MIXED_TYPES_PROGRAM = """
data { int N; int M; matrix[N, 2] x; vector[N] y; }
parameters { vector[2] beta; matrix[2, 3] m; simplex[3] w; corr_matrix[2] omega; }
transformed parameters { real total = sum(beta); }
model {
  beta ~ normal(0, 5); y ~ normal(x * beta, 1); omega ~ lkj_corr(4); w ~ dirichlet([2, 4, 6]);
  for (i in 1:2) for (j in 1:3) m[i, j] ~ normal(10 * i + j, 0.1);
}
generated quantities {
  real constant = 3; real undefined = not_a_number(); complex z = to_complex(1, total);
  tuple(real, array[2] int) pair = (total, {4, 5});
  vector[N] log_lik; array[M] real y_rep = normal_rng(rep_vector(total, M), 1);
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | x[n] * beta, 1);
}
"""

# One program for many scenarios, selected by an index into _SCENARIO_NAMES.
_SCENARIO_PROGRAM = """
data { int scenario; real nu; int K; }
parameters { real x; vector[K] b; }
transformed parameters { vector[K] scaled = exp(1.5 * x) * b; }
model {
  if (scenario == 1) x ~ student_t(nu, 0, 1); else x ~ std_normal();
  if (scenario == 2) b ~ normal(0, exp(x / 2)); else b ~ std_normal();
}
generated quantities {
  real y = x;
  if (scenario == 3) y = 1 / (x + 1);
  if (scenario == 4) y = sqrt(x);
  if (scenario == 5) y = poisson_rng(exp(18 + x));
  if (scenario == 6) y = exp(nu * x);
}
"""
_SCENARIO_NAMES = ["normal", "student", "funnel", "reciprocal", "root", "overflow", "lognormal"]


def make_scenario_model(scenario, nu=1, size=0):
    """Create the model of `scenario`, in which the vector b has `size` elements."""
    return gs.stan_model(
        _SCENARIO_PROGRAM, {"scenario": _SCENARIO_NAMES.index(scenario), "nu": nu, "K": size}
    )


POSITIVE_SUPPORT = (0, math.inf)


def make_mixed_types_data(replicate_count):
    """Create the data of MIXED_TYPES_PROGRAM, whose y_rep has `replicate_count` elements."""
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)))
    return {"N": 30.0, "M": replicate_count, "x": x, "y": x[0] - 2 * x[1]}


REJECTING_PROGRAM = """data { real limit; real fatal; }
parameters { real x; }
model {
  if (x > limit) reject("x is too big: ", x);
  if (x > fatal) fatal_error("the end");
  x ~ std_normal();
}"""

REAL_SUPPORT = (-math.inf, math.inf)

SLOW_PROGRAM = """parameters { real x; }
model { real s = 0; for (i in 1:200000) s += sin(x + i) * 1e-12; x ~ normal(s, 1); }"""

FIT_PROGRAM_SCRIPT = (
    "import sys, gridstan as gs; gs.fit_mcmc(gs.stan_model(sys.argv[1]), parallel_chains=2)"
)


def fit_short_run(model, **options):
    return call_without_warnings(gs.fit_mcmc, model, **{"iterations": 400, **options})


def get_initial_values(model, name, **options):
    """Return the initial value of the variable `name` in each chain."""
    fit = fit_short_run(model, fixed_param=True, iterations=2, **options)
    return fit.draws[name][:, 0].tolist()


CITIES_PROGRAM = """
data { int N; int J; array[N] int city; array[N] int y; }
parameters { vector[J] alpha; matrix[J, 2] m; }
transformed parameters { real lprior = normal_lpdf(alpha | 1, 2); }
model { target += lprior; to_vector(m) ~ std_normal(); y ~ poisson_log(alpha[city]); }
generated quantities {
  array[N] int y_rep = poisson_log_rng(alpha[city]);
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = poisson_log_lpmf(y[n] | alpha[city[n]]);
}
"""
_CITY_INDICES = np.repeat([1, 2, 3], 10)
_CITY_COUNTS = np.random.default_rng(0).poisson(3 * _CITY_INDICES)
CITIES_DATA = {"N": 30, "J": 3, "city": _CITY_INDICES, "y": _CITY_COUNTS}


def make_cities_model(**options):
    return gs.stan_model(CITIES_PROGRAM, CITIES_DATA, **options)
