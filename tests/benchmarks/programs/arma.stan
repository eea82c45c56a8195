data { int T; vector[T] series; }
parameters { real mu; real<lower=-1, upper=1> phi; real<lower=-1, upper=1> theta; real<lower=0> sigma; }
model {
  vector[T] error;
  error[1] = series[1] - mu;
  for (i in 2:T) error[i] = series[i] - mu - phi * (series[i - 1] - mu) - theta * error[i - 1];
  mu ~ normal(0, 5); sigma ~ lognormal(0, 1); error ~ normal(0, sigma);
}
