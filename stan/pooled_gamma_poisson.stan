// lambda[g] ~ Gamma(shape, shape / mean);  events[g] ~ Poisson(lambda[g] * exposure[g]).
// Each lambda[g] is integrated out, which leaves the population mean and spread.
#include log_rising.stan
data {
  // Frequency tables: [1] has the values, and [2] their weights.
  array[3] int<lower=0> rows;
  array[2] vector[rows[1]] groups_by_count;
  array[2] vector[rows[2]] groups_by_exposure;
  array[2] vector[rows[3]] events_by_exposure;
  real<lower=0> prior_mean;
  // The log rate under complete pooling, and its variance.
  real overall;
  real<lower=0> variance;
  real<lower=0> groups;
}
parameters {
  real raw_spread;
  // The posterior sd of the mean grows with the spread. This multiplier removes the funnel.
  real<offset=overall,
       multiplier=sqrt(variance + square(log1p_exp(raw_spread)) / groups)> log_mean;
}
transformed parameters {
  // Softplus grows linearly; exp would give the log density extreme curvature in the right tail.
  real spread = log1p_exp(raw_spread);  // the coefficient of variation of the groups' rates
  real mean = exp(log_mean);
}
model {
  real shape = 1 / square(spread);
  real rate = shape / mean;
  // mean ~ exponential(1 / prior_mean), with the Jacobian of exp.
  target += log_mean - mean / prior_mean;
  // spread ~ normal(0, 1), with the Jacobian of log1p_exp.
  target += -square(spread) / 2 + log_inv_logit(raw_spread);
  // The negative binomial log likelihood, up to a constant.
  target += log_rising(shape, groups_by_count[1], groups_by_count[2]);
  target += -shape * dot_product(groups_by_exposure[2], log1p(groups_by_exposure[1] / rate));
  target += -dot_product(events_by_exposure[2], log1p(rate ./ events_by_exposure[1]));
}
