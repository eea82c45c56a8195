"""The reference analysis of `gridstan demo`, in sixteen sections.

It follows the outline of chapter 6 of Bayes Rules! (Johnson, Ott and Dogucu).
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

import gridstan as gs
from gridstan.analysis.compare import describe_disagreements
from gridstan.diagnosis import FAILURE_HEADLINE
from gridstan.fit import Fit
from gridstan.grid.fit import GridFit
from gridstan.mcmc.fit import McmcFit
from gridstan.plots.chains import plot_chain_comparison
from gridstan.plots.layout import create_figure, use_report_style
from gridstan.report.page import Page, Section
from gridstan.stan.program import PROGRAM_DIRECTORY, resolve_engine

_COMPARISON_COLUMNS = ["mean", "sd", "lower", "upper", "mean_in_mcses"]


def _iter_grid_sections(exact: Fit, grid: GridFit) -> Iterator[Section]:
    theta = grid["theta"]
    yield Section(
        "01_grid_table",
        "1. The grid as a table",
        "We saw 9 successes in 10 trials, and the prior for the success rate θ is Beta(2, 2). At "
        "each of 101 candidate values, multiply the prior by the likelihood; dividing by the sum "
        "of those products turns them into probabilities.",
        table=grid.table().set_index("theta"),
        max_rows=101,
        part_heading="Grid approximation",
    )

    text = (
        f"Each stem is a probability, and the stems sum to 1. The tallest is at "
        f"{theta.mode():.2f}, and the grid's mean is {theta.mean():.6f}."
    )
    yield Section("02_grid_mass", "2. The grid's posterior", text, gs.plots.grid(grid))

    text = (
        f"{exact['theta']} has the same shape, and mean {exact['theta'].mean():.6f}. Its y axis is "
        "a density: the area is 1, so the heights are 100 times those of stems 0.01 apart."
    )
    yield Section("03_exact_density", "3. The exact posterior", text, gs.plots.density(exact))

    text = (
        "Picking grid points in proportion to their probability gives a sample that traces the "
        "exact curve. Each bar is centred on one grid point."
    )
    yield Section("04_grid_draws", "4. Draws from the grid", text, gs.plots.histogram(grid))


def _build_textbook_section(program: str, comparison: pd.DataFrame) -> Section:
    return Section(
        "05_textbook_program",
        "The model as a Stan program",
        "The data block declares what was observed: y, a count of successes from 0 to 10.\n"
        "The parameters block declares what is unknown: θ, a real number from 0 to 1.\n"
        "The model block states the prior for θ, and then how y depends on θ. Read ~ as "
        "“is distributed as”. Stan is never told the posterior.\n"
        "gridstan's built-in program, at the foot of this page, is the same model for any prior "
        "and any data. Both agree with the exact posterior, within Monte Carlo error.",
        table=comparison[[*_COMPARISON_COLUMNS, "agrees"]],
        code=program,
        part_heading="MCMC with Stan",
    )


def _iter_mcmc_sections(coin: McmcFit, counts: McmcFit) -> Iterator[Section]:
    draws = coin.to_array()
    axis_labels = [range(1, length + 1) for length in draws.shape[:2]]
    index = pd.MultiIndex.from_product(axis_labels, names=["iteration", "chain"])
    text = (
        "Each of four chains runs for 10,000 iterations and discards the first half as warm-up. "
        f"That leaves an array of shape {draws.shape}: iteration, chain, and then θ with lp__, "
        "the log density up to a constant."
    )
    table = pd.DataFrame(draws.reshape(-1, 2), index, ["theta", "lp__"])
    yield Section("05_draws", "5. The draws", text, table=table, max_rows=8)

    text = "Each value depends on the one before it, so these are not independent draws."
    table = coin.head(5).map("{:.3f}".format).rename_axis(columns=None)
    yield Section("06_first_iterations", "6. The first five kept iterations", text, table=table)

    text = "The chains wander over the same range, with no trend and no long stay in one place."
    yield Section("07_trace", "7. The trace of θ", text, gs.plots.trace(coin))

    with create_figure(None, (9.5, 3.8)) as (figure, _):
        histogram_ax, density_ax = figure.subplots(1, 2, sharex=True, sharey=True)
        gs.plots.histogram(coin, ax=histogram_ax)
        gs.plots.density(coin, ax=density_ax)
    text = "Forget their order, and the draws are spread as the posterior is."
    yield Section("08_histogram_and_density", "8. The draws against the exact curve", text, figure)

    text = (
        "With counts of 2 and 8 and the prior λ ~ Gamma(shape 3, rate 1), the exact posterior is "
        "Gamma(13, 3). Stan finds it without being told."
    )
    yield Section("09_gamma_poisson", "9. A rate of events", text, gs.plots.overview(counts))


def _compute_ess_columns(fit: McmcFit) -> dict[str, float]:
    ratio = gs.neff_ratio(fit)["lambda"]
    draw_count = int(np.prod(fit.size))
    return {"draws": draw_count, "n_eff": ratio * draw_count, "neff_ratio": ratio}


def _compute_rhat_columns(fit: McmcFit) -> dict[str, float]:
    return {
        "rhat_classic": gs.rhat(fit, "classic")["lambda"],
        "rhat_split": gs.rhat(fit, "split")["lambda"],
        "rhat_rank": gs.rhat(fit, "rank")["lambda"],
    }


def _compute_check_columns(exact: Fit, fit: McmcFit) -> Mapping[str, object]:
    mean = fit["lambda"].mean()
    exact_mean = exact["lambda"].mean()
    mcse = fit.diagnosis.table.loc["lambda", "mcse_mean"]
    is_uncorrelated = gs.autocorrelation(fit).mean(axis=1) < 0.05
    return {
        "mean": mean,
        "exact_mean": exact_mean,
        "mcse": mcse,
        "error_in_mcses": (mean - exact_mean) / mcse,
        "mcse_over_sd": mcse / fit["lambda"].std(),
        "lag_below_0.05": is_uncorrelated.idxmax() if is_uncorrelated.any() else np.nan,
    }


def _iter_diagnostic_sections(exact: Fit, long: McmcFit, short: McmcFit) -> Iterator[Section]:
    def tabulate_runs(compute_columns: Callable[[McmcFit], Mapping[str, object]]) -> pd.DataFrame:
        index = pd.Index(["long", "short"], name="run")
        return pd.DataFrame([compute_columns(long), compute_columns(short)], index)

    yield Section(
        "10_overlay",
        "10. The four chains' densities",
        "Real problems have no exact curve, so we ask whether the chains agree with each other.",
        gs.plots.density_overlay(long),
        part_heading="Diagnostics, on the gamma-Poisson fit",
    )

    text = "With 50 kept draws each, the chains give four different answers."
    figure = plot_chain_comparison({"100 iterations": short, "10,000 iterations": long}, "lambda")
    yield Section("11_short_and_long", "11. A run that is too short", text, figure)

    table = tabulate_runs(_compute_ess_columns)
    text = (
        f"The long run's draws are worth {table.loc['long', 'neff_ratio']:.0%} as many independent "
        "ones. A ratio over 0.1 is efficient enough, but it says nothing of whether a run was long "
        "enough."
    )
    yield Section("12_neff_ratio", "12. The effective sample size ratio", text, table=table)

    text = "A draw resembles the one before it, and has forgotten it a few steps later."
    table = gs.autocorrelation(long)["lambda"].add_prefix("chain ").rename_axis(columns=None)
    figure = gs.plots.autocorrelation(long)
    yield Section("13_autocorrelation", "13. Autocorrelation", text, figure, table)

    text = (
        "The classic form is sqrt(variance of all draws / mean variance within a chain). It misses "
        "chains that drift together, which splitting them in half catches; ranks also catch "
        "unequal spreads. Judge by the last, which should be at most 1.01."
    )
    yield Section("14_rhat", "14. R-hat", text, table=tabulate_runs(_compute_rhat_columns))

    text = (
        "Is the mean within two or three Monte Carlo standard errors (MCSE) of the exact mean? Is "
        "that error small beside the posterior sd, say under 5%? Does the autocorrelation fall "
        "below 0.05 within a few lags? The short run can pass the first only because its error is "
        "so large."
    )
    table = tabulate_runs(partial(_compute_check_columns, exact))
    yield Section("15_checks", "15. Three checks", text, table=table)


@use_report_style()
def build_demo_page(engine: str | None = None) -> tuple[Page, list[str]]:
    """Run the analysis, and return its page and one line on the diagnosis of each MCMC run."""
    engine = resolve_engine(engine, is_built_in=True)  # Each fit is compared with its closed form.
    coin = gs.beta_binomial(9, 10, alpha=2, beta=2)
    counts = gs.gamma_poisson([2, 8], shape=3, rate=1)
    textbook = gs.stan_model(PROGRAM_DIRECTORY / "textbook" / "coin.stan", {"y": 9})
    coin_exact = gs.fit_exact(coin)
    counts_exact = gs.fit_exact(counts)
    coin_grid = gs.fit_grid(coin, np.linspace(0, 1, 101))
    with warnings.catch_warnings(action="ignore", category=gs.ApproximationWarning):
        coin_mcmc = gs.fit_mcmc(coin, engine=engine)
        long = gs.fit_mcmc(counts, engine=engine)
        short = gs.fit_mcmc(counts, iterations=100, engine=engine)
        textbook_mcmc = gs.fit_mcmc(textbook, engine=engine)

    program_comparison = gs.compare(coin_exact, textbook_mcmc, coin_mcmc).rename(
        {"mcmc": "the textbook program", "mcmc 2": "the built-in"}
    )
    method_comparison = pd.concat(
        [gs.compare(coin_exact, coin_grid, coin_mcmc), gs.compare(counts_exact, long)]
    )
    runs = {"θ, long run": coin_mcmc, "λ, long run": long, "λ, short run": short}
    diagnosis_lines = [
        " ".join([f"{name}.", fit.diagnosis.headline, *fit.diagnosis.problems])
        for name, fit in runs.items()
    ]
    problems = [
        *describe_disagreements(method_comparison),
        *coin_mcmc.diagnosis.problems,
        *long.diagnosis.problems,
        *describe_disagreements(program_comparison),
        *textbook_mcmc.diagnosis.problems,
    ]
    headline = FAILURE_HEADLINE if problems else "The methods agree, and the long runs pass."
    headline += f" The short run {'passes too' if short.diagnosis.ok else 'does not pass'}."

    table = method_comparison[[*_COMPARISON_COLUMNS, "cdf_gap", "agrees"]]
    sections = [
        *_iter_grid_sections(coin_exact, coin_grid),
        _build_textbook_section(textbook.program.text, program_comparison.droplevel("parameter")),
        *_iter_mcmc_sections(coin_mcmc, long),
        *_iter_diagnostic_sections(counts_exact, long, short),
        Section("16_verdict", "16. The verdict", "\n".join(diagnosis_lines), table=table),
    ]
    answer = [
        "Most posteriors have no formula, so we approximate them: on a grid, or by Markov chain "
        "Monte Carlo (MCMC). Here both are tried on two models that do have one, to see how well "
        "they work and how to tell when they do not."
    ]
    fits = [coin_exact, coin_grid, coin_mcmc, counts_exact, long, short]
    page = Page("Approximating the posterior", answer, sections, fits, headline, problems)
    return page, diagnosis_lines
