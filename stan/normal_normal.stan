// mu ~ Normal(prior_mean, prior_sd);  each observation ~ Normal(mu, sigma), with sigma known.
data {
  real<lower=0> n;
  real average;
  real<lower=0> sigma;
  real prior_mean;
  real<lower=0> prior_sd;
}
transformed data {
  // Stan assumes a location near 0 and a scale near 1. Standardize by the likelihood or
  // the prior, whichever has the smaller sd. This does not change the posterior.
  real scale = fmin(sigma / sqrt(n), prior_sd);
  real start = scale < prior_sd ? average : prior_mean;
}
parameters {
  real<offset=start, multiplier=scale> mu;
}
model {
  mu ~ normal(prior_mean, prior_sd);
  // The sample mean is a sufficient statistic.
  if (n > 0) {
    average ~ normal(mu, sigma / sqrt(n));
  }
}
