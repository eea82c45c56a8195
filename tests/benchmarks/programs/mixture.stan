data { int N; vector[N] w; }
parameters { ordered[2] mu; vector<lower=0>[2] s; real<lower=0,upper=1> p; }
model { mu ~ normal(0,3); s ~ normal(0,2); for (n in 1:N) target += log_mix(p, normal_lpdf(w[n]|mu[1],s[1]), normal_lpdf(w[n]|mu[2],s[2])); }
