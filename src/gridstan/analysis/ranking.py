"""The probability that each parameter is the highest, and the ranks of groups."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from gridstan.analysis import joint
from gridstan.analysis.diagnose import FitLike, as_fit
from gridstan.analysis.independent import integrate_expected_ranks, integrate_prob_best
from gridstan.errors import InputError, ParameterError
from gridstan.fit import Fit, require_fit
from gridstan.formatting import format_list
from gridstan.parameter_index import ParameterSelection
from gridstan.typing import Array
from gridstan.validation import validate_bool, validate_integer

# Limits of `prob_highest` for dependent parameters.
_MAX_DEPENDENT_PARAMETERS = 20_000  # Their draws take several seconds.
_MAX_PROB_BEST_VALUES = 20_000_000  # Over all parameters. Above 50 of them, each has fewer draws.
_MIN_PROB_BEST_DRAWS = 10_000

# Limits of `ranks`.
_MAX_RANKED_GROUPS = 20_000  # Their draws take a few seconds.
_MAX_INTEGRATED_GROUPS = 500  # Up to this, the expected ranks of independent groups use quadrature.
_DEFAULT_RANK_DRAWS = 10_000  # A probability then has a standard error of at most 0.005.
_MIN_RANK_DRAWS = 2500  # A probability then has a standard error of at most 0.01.
_RANK_VALUE_RANGE = (2_000_000, 40_000_000)  # The number of draws, summed over the groups.


def compute_prob_best(fit: Fit, names: Sequence[str], lower_is_better: bool = False) -> Array:
    """Return the probability that each of the elements `names` is the best."""
    if joint.are_independent(fit, names):
        variables, indices = zip(*map(fit.names.locate, names), strict=True)
        marginals = fit.variables[variables[0]].select((np.array(indices),))
        return integrate_prob_best(marginals, names, lower_is_better)
    if len(names) > _MAX_DEPENDENT_PARAMETERS:
        raise ParameterError(
            "parameters",
            f"must have at most {_MAX_DEPENDENT_PARAMETERS:,} elements that depend on each other, "
            f"got {len(names):,}. Name only the likely candidates.",
        )
    draw_count = max(_MAX_PROB_BEST_VALUES // len(names), _MIN_PROB_BEST_DRAWS)
    blocks = joint.iter_draw_blocks(fit, names, min(draw_count, joint.DEFAULT_DRAW_COUNT))
    wins = sum(joint.count_wins(-block if lower_is_better else block) for block in blocks)
    return np.asarray(wins / np.sum(wins))


def _select_candidates(fit: Fit, parameters: ParameterSelection) -> list[str]:
    """Return the elements of `parameters`, or by default the groups that have data."""
    if parameters is not None:
        names = fit.names.expand(parameters)
    elif fit.groups:
        names = list(compress(fit.names.list_elements(fit.groups.variable), fit.groups.has_data))
    else:
        raise ParameterError(
            "parameters",
            "is required, since this fit has no groups. It must name the ones to rank, from "
            f"{format_list(fit.variables)}.",
        )
    if len(names) < 2:
        raise InputError(f"Ranking needs two or more elements, got {format_list(names) or 'none'}.")
    return names


def prob_highest(fit: FitLike, parameters: ParameterSelection = None) -> pd.Series:
    """Compute the probability that each group, or each of `parameters`, is the highest.

    Independent groups use quadrature, and other parameters use joint draws. Ties are split equally.

    Parameters
    ----------
    fit : Fit, DataTree or CmdStanMCMC
        A fit by any method.
    parameters : str or sequence of str, optional
        The variables or elements to compare. The default is every group that has data.

    Returns
    -------
    pandas.Series
        The probabilities by element, which sum to 1.

    Raises
    ------
    InputError
        If `parameters` is omitted and the fit has no groups, if there are fewer than two elements
        or more than 20,000 dependent ones, or if an element has NaN draws.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([120, 145], 1000, groups=["A", "B"]))
    >>> gs.prob_highest(fit).round(2).to_dict()
    {'theta[A]': 0.05, 'theta[B]': 0.95}
    """
    fit = as_fit(fit, "fit")
    names = _select_candidates(fit, parameters)
    index = pd.Index(names, name="parameter")
    return pd.Series(compute_prob_best(fit, names), index=index, name="prob_highest")


def _simulate_ranks(fit: Fit, names: Sequence[str], top: int, sign: int) -> dict[str, Array]:
    """Summarize each element's ascending rank in joint draws that are multiplied by `sign`."""
    value_count = np.clip(_DEFAULT_RANK_DRAWS * len(names), *_RANK_VALUE_RANGE)
    draw_count = max(int(value_count) // len(names), _MIN_RANK_DRAWS)
    rng = fit.rng_factory.create_shared_rng()
    blocks = joint.iter_draw_blocks(fit, names, draw_count)
    rank_draws = 1 + np.hstack([joint.rank_rows(sign * block, rng) for block in blocks])
    rank_draws.sort(axis=1, kind="stable")  # For small integers, this is a radix sort.
    tail_count = int(0.025 * rank_draws.shape[1])
    return {
        "rank": rank_draws.mean(axis=1),
        "lower": rank_draws[:, tail_count],
        "upper": rank_draws[:, -1 - tail_count],
        "prob_top": (rank_draws <= top).mean(axis=1),
        "prob_best": (rank_draws == 1).mean(axis=1),
    }


def compute_rank_table(fit: Fit, top: int, lower_is_better: bool) -> pd.DataFrame:
    """Return the table of `ranks`, with a `prob_best` column from the same draws."""
    groups = require_fit(fit).groups
    if groups is None:
        detail = "has no groups to rank. Pass groups to its model, or use prob_highest."
        raise ParameterError("fit", detail)
    names = _select_candidates(fit, None)
    if len(names) > _MAX_RANKED_GROUPS:
        raise ParameterError(
            "fit",
            f"must have at most {_MAX_RANKED_GROUPS:,} groups to rank, got {len(names):,}. Sort "
            "fit.summary() by its mean, or fit fewer groups.",
        )
    top = validate_integer("top", top, 1, len(names))
    sign = 1 if validate_bool("lower_is_better", lower_is_better) else -1
    index = pd.Index(np.array(groups.labels, dtype=object)[groups.has_data], name="group")
    table = pd.DataFrame(_simulate_ranks(fit, names, top, sign), index)

    increments = groups.increments[:, groups.has_data]
    size_key = -sign * increments[1]
    if fit.pooled_groups is None and len(names) <= _MAX_INTEGRATED_GROUPS:
        marginals = fit.variables[groups.variable].select((np.flatnonzero(groups.has_data),))
        ascending_ranks = integrate_expected_ranks(marginals)
        table["rank"] = ascending_ranks if lower_is_better else len(names) + 1 - ascending_ranks
    elif len(increments) == 2:
        # Among groups with equal event counts, a larger one has a stochastically lower rate.
        # Reassign their simulated ranks in that order.
        order_by_rate = np.lexsort((size_key, increments[0]))
        order_by_rank = np.lexsort((table["rank"], increments[0]))
        table.iloc[order_by_rate, 0] = table["rank"].to_numpy()[order_by_rank]

    # Groups with the same posterior differ only by Monte Carlo error, so they share their mean.
    table = table.astype(float).groupby(list(increments)).transform("mean")
    table["lower"] = np.floor(table["lower"]).astype(int)
    table["upper"] = np.ceil(table["upper"]).astype(int)
    return table.iloc[np.lexsort((size_key, table["rank"]))]


def ranks(fit: Fit, *, top: int = 1, lower_is_better: bool = False) -> pd.DataFrame:
    """Compute the posterior rank of each group, where rank 1 is the best.

    Groups with the same data and prior tie, and keep their order. Groups with no data are omitted.

    Parameters
    ----------
    fit : Fit
        A fit of a model with groups, by any method.
    top : int, default 1
        The number of best ranks that `prob_top` counts.
    lower_is_better : bool, default False
        Whether rank 1 is the lowest value instead of the highest.

    Returns
    -------
    pandas.DataFrame
        A row for each group label, best first. `rank` is the expected rank. The interval from
        `lower` to `upper` has a probability of at least 95%. `prob_top` is P(rank <= `top`).

    Raises
    ------
    InputError
        If fewer than 2 or more than 20,000 groups have data, or `top` exceeds their number.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([120, 145], 1000, groups=["A", "B"]))
    >>> gs.ranks(fit)["rank"].round(2).to_dict()
    {'B': 1.05, 'A': 1.95}
    """
    return compute_rank_table(fit, top, lower_is_better).drop(columns="prob_best")
