// theta ~ Beta(alpha, beta);  successes ~ Binomial(trials, theta), in each group.
data {
  int<lower=1> groups;
  // Totals are real because Stan's int ends at 2^31 - 1.
  array[groups] real<lower=0> successes;
  array[groups] real<lower=0> failures;
  array[groups] real<lower=0> alpha;
  array[groups] real<lower=0> beta;
}
parameters {
  array[groups] real<lower=0, upper=1> theta;
}
model {
  for (g in 1:groups) {
    theta[g] ~ beta(alpha[g], beta[g]);
    // successes ~ binomial(trials, theta), less a constant.
    target += successes[g] * log(theta[g]) + failures[g] * log1m(theta[g]);
  }
}
