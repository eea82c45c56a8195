# The benchmark tasks in rstan, with the protocol of worker.py. Debian's rstan has the old array syntax.
suppressPackageStartupMessages({ library(rstan); library(bayesplot) })
rstan_options(boost_lib = "/usr/include")
programs <- list(
  poisson = "data { int N; int y[N]; } parameters { real<lower=0> lambda; }
             model { lambda ~ gamma(3, 1); y ~ poisson(lambda); }",
  binomial = "data { int N; int y; } parameters { real<lower=0, upper=1> theta; }
              model { theta ~ beta(2, 2); y ~ binomial(N, theta); }")
if (packageVersion("rstan") >= "2.26") programs$poisson <- sub("int y\\[N\\]", "array[N] int y", programs$poisson)
# rstan ignores comments when it looks up a cached model, so the edit adds a constant.
compile_uncached <- function(name) stan_model(model_code = sub(
  "model \\{", sprintf("model { target += %.6f;", as.numeric(Sys.time()) %% 1000), programs[[name]]))
poisson_model <- NULL
# The chains run sequentially: for a run this short, that is faster than forking.
run_sampler <- function(model, data) sampling(model, data, chains = 4, iter = 10000, seed = 89756, refresh = 0)
fit_poisson <- function() {
  if (is.null(poisson_model)) poisson_model <<- compile_uncached("poisson")
  result <- run_sampler(poisson_model, list(N = 2, y = c(2, 8)))
  rhat(result)
  neff_ratio(result)
  mean(as.array(result, pars = "lambda"))
}
compile_edited <- function(name) { compile_uncached(name); 1 }
fit_with_cold_cache <- function() {
  run_sampler(compile_uncached("binomial"), list(N = 10, y = 9))
  poisson_model <<- NULL
  fit_poisson()
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  tokens <- strsplit(line, " ")[[1]]
  start <- Sys.time()
  capture.output(result <- do.call(tokens[1], as.list(tokens[-1])))
  cat(sprintf("[%f, %f]\n", as.numeric(Sys.time() - start, units = "secs"), result))
  flush(stdout())
}
