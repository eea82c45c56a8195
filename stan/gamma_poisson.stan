// lambda ~ Gamma(shape, rate);  each count ~ Poisson(lambda * its exposure), in each group.
data {
  int<lower=1> groups;
  // The data matter only through their totals, so a million counts cost no more than two.
  array[groups] real<lower=0> events;
  array[groups] real<lower=0> exposure;
  array[groups] real<lower=0> shape;
  array[groups] real<lower=0> rate;
}
parameters {
  array[groups] real<lower=0> lambda;
}
model {
  for (g in 1:groups) {
    lambda[g] ~ gamma(shape[g], rate[g]);
    // counts ~ poisson(lambda * exposure), less a constant.
    target += events[g] * log(lambda[g]) - exposure[g] * lambda[g];
  }
}
