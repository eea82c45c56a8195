"""Measure the distance between fits of one model, and test whether they agree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from gridstan.analysis.diagnose import FitLike, as_fit
from gridstan.distributions.marginal import Marginal
from gridstan.errors import InputError
from gridstan.fit import Fit, tabulate_marginals
from gridstan.formatting import format_list
from gridstan.grid.fixed import MAX_MOMENT_ERROR
from gridstan.parameter_index import ParameterSelection
from gridstan.typing import Array

_CONSTANT_RTOL = 1e-14  # A quantity whose sd is at most this fraction of its mean is a constant.
_NUMERICAL_TOLERANCE = 1e-3  # The allowed difference between deterministic methods, in sds.
_FALSE_POSITIVE_RATE = 1e-4  # Of each of the three tests: the mean, the sd and the CDF.
_CDF_LEVELS = np.linspace(0.001, 0.999, 500)  # Scalar CDFs are compared at these quantiles.
_CDF_RANGE_SDS = 2.5  # The CDFs of arrays are compared within this distance of the mean.
_SUMMARY_LEVELS = {"lower": 0.025, "median": 0.5, "upper": 0.975}
_REFERENCE_DISTANCES = {  # The distance of the reference from itself.
    "mean_in_sds": 0.0,
    "mean_in_mcses": np.nan,
    "sd_in_sds": 0.0,
    "sd_in_mcses": np.nan,
    "cdf_gap": 0.0,
    "agrees": True,
}


def get_method_labels(fits: Sequence[Fit]) -> list[str]:
    """Return each fit's method, with repeats numbered: `mcmc`, `mcmc 2`, and so on."""
    methods = [fit.method for fit in fits]
    return [
        f"{method} {methods[: index + 1].count(method)}" if method in methods[:index] else method
        for index, method in enumerate(methods)
    ]


def _compute_cdf_gap(reference: Marginal, other: Marginal) -> Array:
    """Return the largest absolute difference between the CDFs, for each element."""
    if reference.shape:  # Quantiles of many groups are slow, so the points use the mean and sd.
        point_count = 41 if np.prod(reference.shape) <= 1000 else 7  # 41 points are 1/8 sd apart.
        z = np.linspace(-_CDF_RANGE_SDS, _CDF_RANGE_SDS, point_count)
        points = reference.mean() + z.reshape(-1, *[1] * len(reference.shape)) * reference.std()
        return np.asarray(abs(reference.cdf(points) - other.cdf(points)).max(axis=0))
    points = np.r_[reference.ppf(_CDF_LEVELS), other.ppf(_CDF_LEVELS)]
    gap_before_step = reference.strict_cdf(points) - other.strict_cdf(points)
    gap_at_step = reference.cdf(points) - other.cdf(points)
    return np.asarray(np.abs([gap_before_step, gap_at_step]).max())


def _compute_quantile_gap(fit: Fit, name: str, marginal: Marginal) -> Array:
    """Return the largest error in level of the summary quantiles of `fit`, under `marginal`."""
    table = fit.summary(parameters=name)[list(_SUMMARY_LEVELS)]
    quantiles = table.to_numpy().T.reshape(len(_SUMMARY_LEVELS), *marginal.shape)
    levels = np.reshape(list(_SUMMARY_LEVELS.values()), (-1, *[1] * len(marginal.shape)))
    # A level may lie anywhere in a step of the CDF.
    step_bottom = marginal.strict_cdf(quantiles)
    step_top = marginal.cdf(np.nextafter(quantiles, np.inf))
    return np.asarray(np.maximum(step_bottom - levels, levels - step_top).max(axis=0))


def _compute_distances(
    reference_fit: Fit, other_fit: Fit, name: str, test_count: int
) -> dict[str, Array]:
    """Return the distance columns for `name`, with a Bonferroni correction for `test_count`."""
    reference = reference_fit[name]
    other = other_fit[name]
    reference_error = reference.compute_monte_carlo_error()
    other_error = other.compute_monte_carlo_error()
    sd = reference.std()
    magnitude = np.abs(np.asarray(reference.mean()))
    mean_gap = other.mean() - reference.mean()
    critical_z = -special.ndtri(_FALSE_POSITIVE_RATE / 2 / test_count)

    columns: dict[str, Array] = {}
    agrees = np.array(True)
    for moment, gap, mcse in (
        ("mean", mean_gap, np.hypot(reference_error.mean, other_error.mean)),
        ("sd", other.std() - sd, np.hypot(reference_error.sd, other_error.sd)),
    ):
        columns[f"{moment}_in_sds"] = np.where(gap == 0, 0, gap / sd)
        columns[f"{moment}_in_mcses"] = np.where(mcse > 0, gap / mcse, np.nan)
        tolerance = np.maximum(critical_z * mcse, _NUMERICAL_TOLERANCE * sd)
        agrees = agrees & (abs(gap) <= tolerance + 4 * np.spacing(magnitude))

    cdf_gaps = [
        _compute_cdf_gap(reference, other),
        _compute_quantile_gap(reference_fit, name, other),
        _compute_quantile_gap(other_fit, name, reference),
    ]
    columns["cdf_gap"] = np.max(cdf_gaps, axis=0)
    # Kolmogorov's bound, at the effective sample size.
    inverse_ess = 1 / reference_error.ess + 1 / other_error.ess
    cdf_tolerance = np.sqrt(np.log(2 * test_count / _FALSE_POSITIVE_RATE) / 2 * inverse_ess)
    agrees = agrees & (columns["cdf_gap"] <= cdf_tolerance + 2 * _NUMERICAL_TOLERANCE)

    is_constant = np.max([sd, other.std(), abs(mean_gap)], axis=0) <= _CONSTANT_RTOL * magnitude
    columns["agrees"] = is_constant | agrees
    return columns


def _tabulate_distances(reference: Fit, other: Fit, names: Sequence[str]) -> pd.DataFrame:
    test_count = len(reference.names.expand(names))
    with np.errstate(all="ignore"):
        return tabulate_marginals(
            other, names, lambda name, _: _compute_distances(reference, other, name, test_count)
        )


def _compare_pair(reference: Fit, other: Fit, names: Sequence[str]) -> pd.DataFrame:
    table = _tabulate_distances(reference, other, names)
    fixed_grids = [fit for fit in (reference, other) if fit is not fit.continuous]
    # A fixed grid is coarse by design. It agrees if its continuous posterior does, and it is close
    # to that posterior. A wider tolerance alone would hide a different model.
    if fixed_grids:
        continuous_table = _tabulate_distances(reference.continuous, other.continuous, names)
        table["agrees"] = continuous_table["agrees"]
    for fit in fixed_grids:
        errors = _tabulate_distances(fit.continuous, fit, names)[["mean_in_sds", "sd_in_sds"]]
        table["agrees"] &= errors.abs().max(axis=1) <= MAX_MOMENT_ERROR
    return table


def _resolve_shared_names(fits: Sequence[Fit], parameters: ParameterSelection) -> list[str]:
    """Return names that expand to the same elements, in the same order, in all `fits`."""
    reference = fits[0]
    if parameters is None:
        parameters = [name for name in reference.variables if all(name in fit for fit in fits)]
    names = reference.names.resolve(parameters)
    elements, *others = [fit.names.expand(names) for fit in fits]
    if not names or any(set(other) != set(elements) for other in others):
        listing = "; ".join(format_list(fit, 4) for fit in fits)
        raise InputError(f"The fits' parameters differ ({listing}). Pass fits of the same model.")
    if any(other != elements for other in others):  # The same groups, in a different order.
        return elements
    return names


def compare(
    reference: FitLike, *others: FitLike, parameters: ParameterSelection = None
) -> pd.DataFrame:
    """Summarize fits of one model, and measure the distance of each from a reference.

    Parameters
    ----------
    reference : Fit, DataTree or CmdStanMCMC
        The fit from which distances are measured, such as the closed form.
    *others : Fit, DataTree or CmdStanMCMC
        One or more fits of the same model.
    parameters : str or sequence of str, optional
        Variables or elements. The default is every variable that all the fits have.

    Returns
    -------
    pandas.DataFrame
        A row for each (parameter, method), with `mean`, `sd`, `median`, `lower`, `upper` and:

        - `mean_in_sds`, `sd_in_sds`: the difference from the reference, divided by its sd.
        - `mean_in_mcses`, `sd_in_mcses`: the same, divided by the Monte Carlo standard error.
        - `cdf_gap`: the largest difference between the CDFs.
        - `agrees`: whether Monte Carlo error and numerical error explain all three.
        - `trusted`: whether the fit passed its diagnostics. A short run agrees with almost any fit.

    Raises
    ------
    InputError
        If `others` is empty, or the fits have different parameters.

    Examples
    --------
    >>> import gridstan as gs
    >>> model = gs.beta_binomial(9, 10)
    >>> table = gs.compare(gs.fit_exact(model), gs.fit_grid(model))
    >>> table.loc["theta", "agrees"].to_dict()
    {'exact': True, 'grid': True}
    """
    if not others:
        raise InputError("compare needs a reference and at least one other fit, got one fit.")
    fits = [as_fit(reference, "reference"), *(as_fit(other, "others") for other in others)]
    names = _resolve_shared_names(fits, parameters)
    tables = []
    for fit_index, fit in enumerate(fits):
        table = fit.summary(parameters=names).drop(columns="mode")
        if fit_index == 0:
            table = table.assign(**_REFERENCE_DISTANCES)
        else:
            table = table.join(_compare_pair(fits[0], fit, names))
        tables.append(table.assign(trusted=fit.diagnosis.ok))
    result = pd.concat(tables, keys=get_method_labels(fits), names=["method"]).swaplevel()
    order_by_parameter = np.arange(len(result)).reshape(len(fits), -1).T.ravel()
    return result.iloc[order_by_parameter]


def describe_disagreements(comparison: pd.DataFrame) -> list[str]:
    """Return a message for each method in `comparison` that disagrees with the reference."""
    messages = []
    for method, rows in comparison[~comparison["agrees"]].groupby(level="method", sort=False):
        worst = rows.sort_values("cdf_gap", ascending=False).iloc[0]
        remainder = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        messages.append(
            f"{method} and {comparison.index[0][1]} disagree on {worst.name[0]}{remainder}: the "
            f"means are {abs(worst['mean_in_sds']):.2g} sd apart, and the CDFs differ by "
            f"{worst['cdf_gap']:.2g}. Check that the model is the same, and that the chains reach "
            "every mode."
        )
    return messages
