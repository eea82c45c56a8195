data { int<lower=0> J; array[J] real effect; array[J] real<lower=0> error; }
parameters { real mu; real<lower=0> tau; vector[J] eta; }
transformed parameters { vector[J] theta = mu + tau * eta; }
model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); eta ~ std_normal(); effect ~ normal(theta, error); }
