// Each observation ~ Normal(mu, sigma) of its group, with priors flat in mu and in log sigma.
data {
  int<lower=1> groups;
  vector<lower=1>[groups] n;
  vector[groups] average;
  vector<lower=0>[groups] spread; // The sd of the group's observations.
}
parameters {
  // Both are standardized by the sample mean and sd, so the scale of the data has no effect.
  // The multipliers set the unconstrained scale, and do not change the posterior.
  vector<multiplier=inv_sqrt(2 * n)>[groups] log_ratio; // log(sigma / spread)
  vector<multiplier=exp(log_ratio) ./ sqrt(n)>[groups] shift; // (mu - average) / spread
}
model {
  // The sample mean and sd are sufficient statistics.
  shift ~ normal(0, exp(log_ratio) ./ sqrt(n));
  target += -dot_product(n - 1, log_ratio + expm1(-2 * log_ratio) / 2);
}
generated quantities {
  vector[groups] mu = average + spread .* shift;
  vector[groups] sigma = spread .* exp(log_ratio);
}
