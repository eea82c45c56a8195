// theta[g] ~ Beta(alpha, beta);  successes[g] ~ Binomial(trials[g], theta[g]).
// Each theta[g] is integrated out, which leaves the population mean and spread.
#include log_rising.stan
data {
  // Frequency tables: [1] has the counts, and [2] the number of groups with each count.
  array[3] int<lower=0> rows;
  array[2] vector[rows[1]] successes;
  array[2] vector[rows[2]] failures;
  array[2] vector[rows[3]] trials;
  vector<lower=0>[2] prior;
  // The log odds under complete pooling, and its variance.
  real overall;
  real<lower=0> variance;
  real<lower=0> groups;
}
parameters {
  real raw_spread;
  // The posterior sd of the mean grows with the spread. This multiplier removes the funnel.
  real<offset=overall,
       multiplier=sqrt(variance + square(log1p_exp(raw_spread)) / groups)> log_odds;
}
transformed parameters {
  // Softplus grows linearly; exp would give the log density extreme curvature in the right tail.
  real spread = log1p_exp(raw_spread);  // approximately the sd of the groups' log odds
  real mean = inv_logit(log_odds);
}
model {
  real alpha = (1 + exp(log_odds)) / square(spread);
  real beta = (1 + exp(-log_odds)) / square(spread);
  // mean ~ beta(prior[1], prior[2]), with the Jacobian of inv_logit.
  target += prior[1] * log_inv_logit(log_odds) + prior[2] * log1m_inv_logit(log_odds);
  // spread ~ normal(0, 1), with the Jacobian of log1p_exp.
  target += -square(spread) / 2 + log_inv_logit(raw_spread);
  target += log_rising(alpha, successes[1], successes[2])
            + log_rising(beta, failures[1], failures[2])
            - log_rising(alpha + beta, trials[1], trials[2]);
}
