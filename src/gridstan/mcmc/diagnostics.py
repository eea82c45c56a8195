"""Checks of draws other than convergence: the sampler's transitions, NaN, and heavy tails."""

from collections.abc import Collection, Mapping

import numpy as np

from gridstan.diagnosis import Diagnosis, Problem, ProblemCode
from gridstan.distributions.empirical import MIN_DRAWS_PER_CHAIN, is_constant, load_array_stats
from gridstan.engines.sampler_config import DEFAULT_TREEDEPTH
from gridstan.engines.sampler_output import SamplerOutput
from gridstan.formatting import format_list
from gridstan.mcmc.convergence import DrawsByVariable
from gridstan.parameter_index import ParameterIndex
from gridstan.typing import Array

_MIN_BFMI = 0.3  # Betancourt (2017).
# From a Pareto k of 0.5 the sd is infinite, and from 0.7 the mean is too noisy to estimate
# (Vehtari et al. 2024).
_INFINITE_SD_PARETO_K = 0.5
_MAX_PARETO_K = 0.7
_MIN_DISTINCT_DRAWS = 400
# A heavy tail extends to at least this multiple of its quantile at this level.
_MIN_TAIL_EXTENT = 1.5
_TAIL_LEVEL = 0.9975


def _check_divergences(output: SamplerOutput) -> Diagnosis:
    is_divergent = output.transitions.get("diverging")
    if is_divergent is None:
        return Diagnosis(notes=["The draws have no record of divergences, so none were checked."])
    diagnosis = Diagnosis()
    if is_divergent.any():
        message = (
            f"{np.count_nonzero(is_divergent):,} of {is_divergent.size:,} transitions diverged "
            "(limit 0), so part of the posterior may be missed. Raise adapt_delta towards 0.99 or "
            "reparameterize; plots.pairs shows where the divergences are."
        )
        diagnosis.failures.append(Problem(ProblemCode.TRANSITIONS, message))
    if output.recorded_transition_fraction < 1:
        diagnosis.notes.append(
            f"Only {100 * output.recorded_transition_fraction:.3g}% of the transitions are on "
            "record, as after thinning. Divergences among the others cannot be seen, and E-BFMI is "
            "overestimated."
        )
    return diagnosis


def _check_bfmi(energy: Array | None) -> Diagnosis:
    if energy is None or energy.shape[1] < MIN_DRAWS_PER_CHAIN or is_constant(energy):
        return Diagnosis()
    with np.errstate(all="ignore"):
        bfmi = load_array_stats().bfmi(energy)
    if bfmi.min() >= _MIN_BFMI:
        return Diagnosis()
    message = (
        f"E-BFMI of chain {bfmi.argmin() + 1} is {bfmi.min():.2f}, below {_MIN_BFMI}, so the "
        "sampler explores the tails poorly. Reparameterize, as for a funnel."
    )
    return Diagnosis(failures=[Problem(ProblemCode.TRANSITIONS, message)])


def check_transitions(output: SamplerOutput, max_treedepth: int | None) -> Diagnosis:
    """Check the sampler's own statistics: divergences, E-BFMI and tree depth."""
    diagnosis = _check_divergences(output).merge(_check_bfmi(output.transitions.get("energy")))
    depths = output.transitions.get("tree_depth", np.zeros(1))
    max_depth = max_treedepth or max(DEFAULT_TREEDEPTH, depths.max())
    is_saturated = output.transitions.get("reached_max_treedepth", depths >= max_depth)
    if is_saturated.any():
        diagnosis.notes.append(
            f"{np.count_nonzero(is_saturated):,} transitions reached the maximum tree depth, which "
            "costs time but not correctness. Rescale the parameters, or raise max_treedepth above "
            f"{max_depth:g}."
        )
    return diagnosis


def check_finite(
    output: SamplerOutput, derived: DrawsByVariable, names: ParameterIndex
) -> Diagnosis:
    """Check for `derived` quantities that are NaN or infinite, or whose computation failed."""
    never_finite = []  # Such as the unused cells of an array, which mislead nobody.
    partly_finite = []
    is_affected = np.zeros(output.size, dtype=bool)
    for variable, draws in derived.items():
        elements = names.list_elements(variable)
        for name, is_invalid in zip(elements, ~np.isfinite(draws.by_element), strict=True):
            if is_invalid.all() and not output.failures:
                never_finite.append(name)
            elif is_invalid.any():
                partly_finite.append(name)
                is_affected |= is_invalid

    diagnosis = Diagnosis()
    if never_finite:
        diagnosis.notes.append(f"NaN or infinite in every draw: {format_list(never_finite, 4)}.")
    reasons = " ".join(failure.text for failure in output.failures)
    if partly_finite:
        examples = (
            f"draw {draw + 1} of chain {chain + 1}" for chain, draw in np.argwhere(is_affected)
        )
        hint = "Look for overflow, or a function evaluated outside its domain."
        if reasons:
            hint = f"The generated quantities failed, so fix the cause: {reasons}"
        message = (
            f"Some draws of {format_list(partly_finite, 4)} are NaN or infinite, so their "
            f"summaries are undefined: {is_affected.sum():,} of {is_affected.size:,} draws "
            f"({format_list(examples, 4)}). {hint}"
        )
        diagnosis.failures.append(Problem(ProblemCode.NON_FINITE, message))
    elif reasons:
        diagnosis.notes.append(f"The generated quantities failed, but in no kept draw: {reasons}")
    return diagnosis


def _estimate_pareto_k(draws: Array, relative_efficiency: float) -> float:
    """Return the tail's shape, or 0 for draws that are too discrete or have no extended tail."""
    values = np.unique(draws)  # Ties break ArviZ's fit.
    if len(values) < _MIN_DISTINCT_DRAWS or not np.isfinite(values).all():
        return 0.0
    distances = abs(values - values[len(values) // 2])
    scale = np.quantile(distances, _TAIL_LEVEL)
    if distances.max() < _MIN_TAIL_EXTENT * scale:  # As for a small, distant mode.
        return 0.0
    with np.errstate(all="ignore"):
        # ArviZ returns NaN for a tail whose range is under 2e-16, whatever the unit.
        pareto_k = load_array_stats().pareto_khat(values[None] / scale, r_eff=relative_efficiency)
    return float(np.nan_to_num(pareto_k, nan=np.inf, posinf=np.inf))


def _describe_tails(pareto_ks: Mapping[str, float], finding: str) -> str:
    worst, *others = sorted(pareto_ks, key=lambda name: -pareto_ks[name])
    also = f"; also {format_list(others, 3)}" if others else ""
    return (
        f"The tail of {worst} {finding} (Pareto k is {pareto_ks[worst]:.2f}{also}). Report the "
        "median and the interval, or use a prior with lighter tails."
    )


def check_tails(
    variables: DrawsByVariable, names: ParameterIndex, critical: Collection[str]
) -> Diagnosis:
    """Check for heavy tails. Only `critical` variables fail: a sound model may generate them."""
    failing = {}
    noted = {}
    for variable, draws in variables.items():
        efficiencies = np.ones(len(draws.by_element))
        if variable in critical:  # Autocorrelated chains need a longer tail.
            ess = np.ravel(draws.compute_statistic("ess_tail"))
            efficiencies = np.nan_to_num(ess / draws.by_element[0].size, nan=1)
        pareto_ks = map(_estimate_pareto_k, draws.by_element, efficiencies, strict=True)
        for name, pareto_k in zip(names.list_elements(variable), pareto_ks, strict=True):
            if pareto_k > _MAX_PARETO_K and variable in critical:
                failing[name] = pareto_k
            elif pareto_k > _INFINITE_SD_PARETO_K:
                noted[name] = pareto_k
    diagnosis = Diagnosis()
    if failing:
        message = _describe_tails(failing, "is too heavy to estimate a mean or an sd from draws")
        diagnosis.failures.append(Problem(ProblemCode.HEAVY_TAIL, message))
    if noted:
        diagnosis.notes.append(_describe_tails(noted, "may be too heavy to estimate an sd"))
    return diagnosis
