"""Compute the adaptive grid of one density, and check its accuracy.

1. `mode_search` scans the unconstrained scale, and runs `optimization` from each local maximum.
2. `layout` covers the modes with the polynomial panels of `quadrature`, and shears the axes to
   follow correlations.
3. `refinement` bisects inaccurate panels and extends the tails until the error is within tolerance.
4. Steps 2 and 3 run once per parameter, and `tails` estimates the integral beyond each grid.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gridstan.distributions.piecewise_polynomial import PiecewisePolynomialMarginal
from gridstan.errors import InputError
from gridstan.grid.mode_search import find_modes
from gridstan.grid.optimization import Mode, find_local_mode
from gridstan.grid.quadrature import PanelGrid
from gridstan.grid.refinement import RefinedGrid, build_refined_grid
from gridstan.grid.tails import find_heavy_tail
from gridstan.models.log_density import (
    MAX_GRID_ERROR,
    LogDensitySpec,
    UnconstrainedLogDensity,
    format_point,
)

# Outside a declared support. Stricter than the limit for a tail, as it may be many sds away.
_MAX_OUTSIDE_MASS = 1e-6
_NEGLIGIBLE_LOG_MASS_DEFICIT = 30  # A region with under 1e-13 of the total is not integrated.
_LOG_DENSITY_ATOL = 1e-9  # A smaller rounding error cannot displace a mode.


class AdaptiveGridResult(NamedTuple):
    """The posterior of one density, and its diagnostic messages."""

    joint: PanelGrid  # The first parameter's grid.
    marginals: dict[str, PiecewisePolynomialMarginal]
    errors: dict[str, float]  # In sds.
    log_total: float  # The log of the integral of the density, after any recentering.
    problems: list[str]
    notes: list[str]


def compute_adaptive_grid(density: LogDensitySpec) -> AdaptiveGridResult:
    """Find the modes of `density`, refine a grid for each parameter, and check the result."""
    target = UnconstrainedLogDensity(density)
    model_problems = density.run_checks()
    modes, is_search_complete = find_modes(target)
    if not modes:
        raise _create_no_mode_error(target)
    target, modes = _recenter_target(target, modes)
    grids = {
        name: _build_parameter_grid(target, modes, index) for index, name in enumerate(target.names)
    }

    marginals = {}
    problems = []
    for name, refined in grids.items():
        marginals[name] = refined.grid.compute_marginal()
        if refined.layout.rounding_error > MAX_GRID_ERROR:  # The tails are only rounding noise.
            continue
        if tail := find_heavy_tail(marginals[name], refined.layout.limits[0]):
            marginals[name] = refined.grid.compute_marginal(tail.finite_moment_count)
            problems.append(tail.describe_problem(name))

    # Every grid integrates the same density, so the range of the totals is also an error estimate.
    log_totals = [refined.grid.compute_log_total() for refined in grids.values()]
    errors = {}
    for name, refined in grids.items():
        errors[name] = max(refined.error, float(np.ptp(log_totals)))
        # Report one parameter at most, and none if a heavy tail already explains the error.
        if not problems and not errors[name] <= density.tolerance:
            problems.append(_describe_inaccuracy(name, refined, errors[name]))
    if not is_search_complete or any(refined.layout.is_thinned for refined in grids.values()):
        problems.append(
            f"The posterior has at least {len(modes)} separate modes, so the grid may have missed "
            "some. Narrow the priors to the region of interest."
        )

    support_problems, notes = _check_outside_mass(density, marginals, log_totals[0])
    problems = [*model_problems, *problems, *support_problems]
    joint = grids[target.names[0]].grid
    return AdaptiveGridResult(joint, marginals, errors, log_totals[0], problems, notes)


def _create_no_mode_error(target: UnconstrainedLogDensity) -> InputError:
    origin = np.zeros((target.ndim, 1))
    values = target.to_values(origin)
    if np.isnan(target(origin)).all():
        return target.density.create_nan_error(values)
    return InputError(
        "The posterior density is zero or infinite at every point evaluated, such as "
        f"{format_point(values)}. Check that the data are possible under the prior, or narrow the "
        "prior to the region where the likelihood is positive."
    )


def _recenter_target(
    target: UnconstrainedLogDensity, modes: list[Mode]
) -> tuple[UnconstrainedLogDensity, list[Mode]]:
    """Shift `target` by a constant, if it supports that, to minimize rounding at its only mode."""
    if target.density.recenter is None:
        return target, modes
    (mode,) = modes
    target = UnconstrainedLogDensity(target.density.recenter(target.constrain(mode.location)))
    if np.spacing(abs(mode.log_density)) < _LOG_DENSITY_ATOL:
        log_density = float(target(mode.location[:, None])[0])
        return target, [mode._replace(log_density=log_density)]
    # Rounding may have displaced the mode, so optimize again.
    return target, [find_local_mode(target, mode.location, mode.widths) or mode]


def _build_parameter_grid(
    target: UnconstrainedLogDensity, modes: Sequence[Mode], parameter_index: int
) -> RefinedGrid:
    """Refine a grid for one parameter, and retry without a shear if it is inaccurate."""
    refined = build_refined_grid(target, modes, parameter_index)
    # A shear makes a prior's discontinuities oblique to the axes, where bisection is inefficient.
    if refined.layout.is_sheared and not refined.error <= MAX_GRID_ERROR:
        unsheared = build_refined_grid(target, modes, parameter_index, allow_shear=False)
        if unsheared.error < refined.error:
            refined = unsheared
    refined.grid.raise_on_nan_near_mass()
    return refined


def _describe_inaccuracy(name: str, refined: RefinedGrid, error: float) -> str:
    location = float(refined.grid.support.constrain(refined.max_error_location).value)
    if refined.layout.rounding_error > MAX_GRID_ERROR:
        return (
            f"Floating-point precision cannot resolve the posterior of {name} near {location:.6g} "
            f"(error {refined.layout.rounding_error:.2g} sd, limit {MAX_GRID_ERROR:g}). Either it "
            "is improper, or the prior and the data are very many sds from each other or from "
            "zero. Check both, and center the data."
        )
    return (
        f"The grid for {name} has an estimated error of {error:.2g} sd (limit "
        f"{MAX_GRID_ERROR:g}), largest near {location:.6g}. The posterior is improper, or too "
        "narrow, irregular or curved for a grid. Check the priors, reparameterize, or use MCMC."
    )


def _compute_outside_fraction(region: LogDensitySpec, log_inside_mass: float) -> float:
    """Return the mass of `region`, as a fraction of its sum with the mass inside the supports."""
    target = UnconstrainedLogDensity(region)
    modes = find_modes(target).modes
    if not modes or modes[0].log_mass <= log_inside_mass - _NEGLIGIBLE_LOG_MASS_DEFICIT:
        return 0.0
    log_outside_mass = build_refined_grid(target, modes, 0).grid.compute_log_total()
    return float(np.exp(log_outside_mass - np.logaddexp(log_inside_mass, log_outside_mass)))


def _check_outside_mass(
    density: LogDensitySpec, marginals: Mapping[str, PiecewisePolynomialMarginal], log_total: float
) -> tuple[list[str], list[str]]:
    """Return the problems and the notes about regions outside the declared supports."""
    if density.find_outside_regions is None:
        return [], []
    problems = []
    notes = []
    medians = {name: float(marginal.median()) for name, marginal in marginals.items()}
    for name, region in density.find_outside_regions(medians):
        fraction = _compute_outside_fraction(region, log_total)
        declared = density.supports[name]
        outside = region.supports[name]
        prefix = (
            f"support restricts {name} to ({declared.lower:g}, {declared.upper:g}), but the "
            f"program also allows ({outside.lower:.3g}, {outside.upper:.3g}), which contains"
        )
        if fraction <= _MAX_OUTSIDE_MASS:
            notes.append(f"{prefix} negligible mass.")
        else:
            problems.append(
                f"{prefix} {fraction:.2g} of the mass (limit {_MAX_OUTSIDE_MASS:g}). "
                "Set support to the bounds in the program."
            )
    return problems, notes
