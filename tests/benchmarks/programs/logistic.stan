data { int N; int J; int K; matrix[N,K] x; array[N] int g; array[N] int y; }
parameters { vector[K] b; vector[J] z; real<lower=0> s; }
model { b ~ normal(0,2); z ~ std_normal(); s ~ exponential(1); y ~ bernoulli_logit(x*b + s*z[g]); }
