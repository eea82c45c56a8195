data { int M; array[M] real t; vector[M] v; }
parameters { real<lower=0> rho; real<lower=0> al; real<lower=0> s; }
model { matrix[M,M] L = cholesky_decompose(add_diag(gp_exp_quad_cov(t, al, rho), square(s)));
rho ~ inv_gamma(5,5); al ~ std_normal(); s ~ std_normal(); v ~ multi_normal_cholesky(rep_vector(0,M), L); }
