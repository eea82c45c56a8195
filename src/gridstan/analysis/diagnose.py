"""Diagnostics of a fit, a DataTree or a CmdStanMCMC."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
import pandas as pd

from gridstan.diagnosis import Diagnosis
from gridstan.distributions.empirical import EmpiricalMarginal, load_array_stats
from gridstan.errors import ParameterError
from gridstan.fit import Fit, tabulate_marginals
from gridstan.mcmc.fit import McmcFit
from gridstan.parameter_index import ParameterSelection
from gridstan.validation import validate_choice, validate_integer

if TYPE_CHECKING:  # Imported on use, since they are slow to import.
    from cmdstanpy import CmdStanMCMC
    from xarray import DataTree

type FitLike = Fit | DataTree | CmdStanMCMC


def as_fit(fit_like: FitLike, parameter: str = "x") -> Fit:
    """Return `fit_like` as a fit. An error names the argument `parameter`."""
    if isinstance(fit_like, Fit):
        return fit_like
    from xarray import DataTree

    from gridstan.mcmc.converters import from_csv, from_datatree

    if isinstance(fit_like, DataTree):
        return from_datatree(fit_like)
    from gridstan.stan.compilation import CmdStanMCMC

    if isinstance(fit_like, CmdStanMCMC):
        return from_csv([Path(file) for file in fit_like.csv_files])
    detail = f"must be a fit, a DataTree or a CmdStanMCMC, got a {type(fit_like).__name__}."
    raise ParameterError(parameter, detail)


def as_mcmc_fit(fit_like: FitLike) -> McmcFit:
    """Return `fit_like` as a fit that has chains."""
    fit = as_fit(fit_like)
    if not isinstance(fit, McmcFit):
        raise ParameterError(
            "x",
            "must be a fit from fit_mcmc, a DataTree or a CmdStanMCMC, got a fit with no chains "
            f"({fit.method_description}).",
        )
    return fit


def _tabulate_statistic(fit: McmcFit, statistic: str) -> pd.Series:
    table = tabulate_marginals(
        fit,
        list(fit.draws),
        lambda _, marginal: {
            statistic: cast(EmpiricalMarginal, marginal).compute_statistic(statistic)
        },
    )
    return table.get(statistic, pd.Series(dtype=float))


def diagnose(x: FitLike) -> Diagnosis:
    """Report whether a fit passed its checks.

    Parameters
    ----------
    x : Fit, DataTree or CmdStanMCMC
        A fit by any method, or the chains of another sampler.

    Returns
    -------
    Diagnosis
        The result, with `ok`, `problems`, `notes` and `table`.

    Examples
    --------
    >>> import gridstan as gs
    >>> diagnosis = gs.diagnose(gs.fit_grid(gs.beta_binomial(9, 10)))
    >>> diagnosis.ok, diagnosis.problems
    (True, [])
    """
    return as_fit(x).diagnosis


def rhat(x: FitLike, method: Literal["rank", "split", "classic"] = "rank") -> pd.Series:
    """Compute the potential scale reduction factor, R-hat, of each parameter.

    Parameters
    ----------
    x : Fit, DataTree or CmdStanMCMC
        A fit that has chains.
    method : {"rank", "split", "classic"}, default "rank"
        "rank" is rank-normalized and folded, and is what `diagnose` checks. "split" matches
        bayesplot. "classic" is sqrt(variance of all draws / mean variance within a chain).

    Returns
    -------
    pandas.Series
        R-hat by parameter. NaN if the draws are constant, non-finite or too few.

    Raises
    ------
    InputError
        If `x` has no chains.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> print(gs.rhat(fit)["theta"] < 1.01)
    True
    """
    validate_choice("method", method, ("rank", "split", "classic"))
    return _tabulate_statistic(as_mcmc_fit(x), f"rhat_{method}")


def neff_ratio(
    x: FitLike, method: Literal["mean", "bulk", "tail", "identity"] = "mean"
) -> pd.Series:
    """Compute each parameter's effective sample size, divided by the number of kept draws.

    Parameters
    ----------
    x : Fit, DataTree or CmdStanMCMC
        A fit that has chains.
    method : {"mean", "bulk", "tail", "identity"}, default "mean"
        ArviZ's method for the effective sample size. "identity" is the closest to rstan's.

    Returns
    -------
    pandas.Series
        The ratio by parameter. It can exceed 1, if the draws are negatively autocorrelated.

    Raises
    ------
    InputError
        If `x` has no chains.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> print(gs.neff_ratio(fit)["theta"] > 0.1)
    True
    """
    fit = as_mcmc_fit(x)
    validate_choice("method", method, ("mean", "bulk", "tail", "identity"))
    ess = _tabulate_statistic(fit, f"ess_{method}")
    return (ess / np.prod(fit.size)).rename("neff_ratio")


def autocorrelation(
    x: FitLike, lags: int = 20, *, parameters: ParameterSelection = None
) -> pd.DataFrame:
    """Compute the autocorrelation of each chain.

    Parameters
    ----------
    x : Fit, DataTree or CmdStanMCMC
        A fit that has chains.
    lags : int, default 20
        The largest lag, which must be less than the number of kept draws in a chain.
    parameters : str or sequence of str, optional
        Variables or elements. The default is all that were sampled.

    Returns
    -------
    pandas.DataFrame
        A row for each lag from 0, and a column for each (parameter, chain). Chains count from 1.

    Raises
    ------
    InputError
        If `x` has no chains, or `lags` is out of range.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10))
    >>> gs.autocorrelation(fit, lags=5).shape
    (6, 4)
    """
    fit = as_mcmc_fit(x)
    chain_count, draw_count = fit.size
    lag_count = validate_integer("lags", lags, 0, draw_count - 1) + 1
    names = fit.names.expand(list(fit.draws) if parameters is None else parameters)
    # The copy releases the memory of the other lags.
    correlations = [
        load_array_stats().autocorr(fit.get_draws(name).values)[:, :lag_count].copy()
        for name in names
    ]
    columns = pd.MultiIndex.from_product([names, range(1, chain_count + 1)])
    table = pd.DataFrame(np.reshape(correlations, (-1, lag_count)).T, columns=columns)
    return table.rename_axis(index="lag", columns=["parameter", "chain"])
