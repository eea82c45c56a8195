data { int N; int K; matrix[N, K] x; vector[N] w; }
parameters { real alpha; vector[K] beta; real<lower=0> sigma; }
model { beta ~ student_t(3, 0, 2); sigma ~ lognormal(0, 1); w ~ normal(alpha + x * beta, sigma); }
