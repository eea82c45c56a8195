data { int G; array[G] int n; array[G] int y; vector[2] prior; }
parameters { real<lower=0, upper=1> mean; real<lower=0> spread; vector<lower=0, upper=1>[G] theta; }
model {
  mean ~ beta(prior[1], prior[2]);
  spread ~ normal(0, 1);
  theta ~ beta(1 / (square(spread) * (1 - mean)), 1 / (square(spread) * mean));
  y ~ binomial(n, theta);
}
