"""The reference analysis without gridstan. The working directory must contain the programs."""

import arviz_base as azb
import arviz_plots as azp
import arviz_stats as azs
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel
from scipy import stats

theta = np.linspace(0, 1, 101)
grid = pd.DataFrame(
    {
        "theta": theta,
        "prior": stats.beta.pdf(theta, 2, 2),
        "likelihood": stats.binom.pmf(9, 10, theta),
    }
)
grid["posterior"] = grid.prior * grid.likelihood / (grid.prior * grid.likelihood).sum()
grid.to_csv("grid.csv")
draws = np.random.default_rng(89756).choice(theta, 10_000, p=grid.posterior)
plt.subplots()[1].stem(theta, grid.posterior)
plt.savefig("mass.png")
plt.subplots()[1].plot(theta, stats.beta.pdf(theta, 11, 3))
plt.savefig("exact.png")
plt.subplots()[1].hist(draws, np.arange(-0.005, 1.01, 0.01), density=True)
plt.plot(theta, stats.gaussian_kde(draws)(theta), theta, stats.beta.pdf(theta, 11, 3))
plt.savefig("draws.png")


def sample_posterior(name, data, draw_count):
    model = CmdStanModel(stan_file=f"{name}.stan")
    fit = model.sample(
        data, iter_warmup=draw_count, iter_sampling=draw_count, seed=89756, show_progress=False
    )
    print(fit.draws()[:5, :, -1].round(3))
    return azb.from_cmdstanpy(fit)


coin = sample_posterior("binomial", {"N": 10, "y": 9}, 5000)
long = sample_posterior("poisson", {"N": 2, "y": [2, 8]}, 5000)
short = sample_posterior("poisson", {"N": 2, "y": [2, 8]}, 50)
for name, tree in {"coin": coin, "long": long, "short": short}.items():
    azp.plot_trace(tree).savefig(f"{name}_trace.png")
    print(azs.summary(tree), azs.rhat(tree, method="split"), azs.ess(tree, relative=True))
for name, tree in {"coin": coin, "long": long}.items():
    azp.plot_dist(tree, kind="hist").savefig(f"{name}_histogram.png")
    azp.plot_dist(tree, kind="kde").savefig(f"{name}_density.png")
for name, tree in {"long": long, "short": short}.items():
    azp.plot_dist(tree, kind="kde", sample_dims=["draw"]).savefig(f"{name}_overlay.png")
azp.plot_autocorr(long, max_lag=21).savefig("autocorrelation.png")
print("lambda mcmc", float(long.posterior["lambda"].mean()))
