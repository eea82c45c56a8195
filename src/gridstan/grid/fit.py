"""Fit a model by grid approximation, with one grid per independent group."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import override

import numpy as np
import pandas as pd

from gridstan.diagnosis import Diagnosis, Problem, ProblemCode
from gridstan.distributions.empirical import compute_trimmed_range
from gridstan.distributions.marginal import Marginal, MarginalArray
from gridstan.errors import InputError, ParameterError
from gridstan.fit import Fit, FitState, IndicesByVariable, warn_on_failed_diagnostics
from gridstan.formatting import format_count
from gridstan.grid.adaptive import AdaptiveGridResult, compute_adaptive_grid
from gridstan.grid.discretization import check_discretization
from gridstan.grid.fixed import (
    MAX_POINT_COUNT,
    DiscreteGrid,
    FixedGrid,
    GridPoints,
    validate_points,
)
from gridstan.grid.quadrature import PanelGrid
from gridstan.models.log_density import LogDensitySpec, evaluate_at_values
from gridstan.models.model import Model, require_model
from gridstan.parallel import parallel_map
from gridstan.rng import RngFactory
from gridstan.typing import Array
from gridstan.validation import create_parameter_error

_MAX_GROUP_COUNT = 5000  # Each group takes a few milliseconds.
_MAX_LISTED_PROBLEMS = 4  # Many groups tend to have the same problem.
_MIN_RELATIVE_CELL_MASS = 1e-14  # Cells with less are dropped from the mixture of a pooled rate.
_SURFACE_TAIL_MASS = 1e-4  # Trimmed from each marginal. It is well outside the 99% contour.
_SURFACE_AXIS_SIZE = 200


class GridFit(Fit):
    """A posterior computed on a grid. `fit_grid` returns one.

    Each sequence has one element per independent group, or a single element.

    Parameters
    ----------
    model : Model
        The model that was fitted.
    densities : sequence of LogDensitySpec
        The log densities of `model`.
    adaptive_results : sequence of AdaptiveGridResult
        The continuous posteriors; empty for a discrete prior.
    fixed_grids : sequence of FixedGrid, default ()
        The grids of `points` or of a discrete prior. If present they define the posterior, and
        `adaptive_results` is only the reference that they are checked against.
    state : FitState, optional
        What a loaded fit takes from its file.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.fit_grid(gs.beta_binomial(9, 10), points=101).method_description
    'grid of 101 given points'
    """

    method = "grid"
    model: Model

    def __init__(
        self,
        model: Model,
        densities: Sequence[LogDensitySpec],
        adaptive_results: Sequence[AdaptiveGridResult],
        fixed_grids: Sequence[FixedGrid] = (),
        state: FitState | None = None,
    ) -> None:
        super().__init__(model, state)
        self.densities = densities
        self.adaptive_results = adaptive_results
        self.fixed_grids = fixed_grids
        self._grids: Sequence[FixedGrid | PanelGrid] = fixed_grids or [
            result.joint for result in adaptive_results
        ]
        self._fixed_marginals = [grid.compute_marginals() for grid in fixed_grids]
        marginals_by_grid: Sequence[Mapping[str, Marginal]] = self._fixed_marginals or [
            result.marginals for result in adaptive_results
        ]
        self._grid_labels: Sequence[str] = ()  # Non-empty if each group has a separate grid.
        if self.groups and not self.pooled_groups:
            self._grid_labels = self.groups.labels

        self._set_variables(self._combine_marginals(marginals_by_grid), {})
        self.has_surface = (
            len(marginals_by_grid[0]) == 2 and bool(adaptive_results) and not self._grid_labels
        )
        self.method_description = self._describe_method()

    @override
    def _get_fingerprint_content(self) -> object:
        # A custom model's function cannot be fingerprinted, so its moments are. Rounding excludes
        # the last digits, which differ between machines.
        return [
            f"{marginal.mean():.11g} {marginal.std():.11g}"
            for marginal in self.variables.values()
            if not marginal.shape
        ]

    def _combine_marginals(
        self, marginals_by_grid: Sequence[Mapping[str, Marginal]]
    ) -> dict[str, Marginal]:
        """Stack the marginals of independent groups, or add the rates of a pooled model."""
        variables = dict(marginals_by_grid[0])
        if not self.groups:
            return variables
        groups = self.pooled_groups
        if groups is None:
            return {
                name: MarginalArray([marginals[name] for marginals in marginals_by_grid])
                for name in variables
            }
        cells = self._grids[0].compute_cells()
        has_mass = cells.mass > _MIN_RELATIVE_CELL_MASS * cells.mass.max()
        values = {name: column[has_mass] for name, column in cells.values.items()}
        variables[groups.variable] = groups.create_rate_marginal(
            values, cells.mass[has_mass], np.inf
        )
        return variables

    def _describe_method(self) -> str:
        if not self.adaptive_results:
            return f"exact, at the prior's {format_count(self._grids[0].size, 'value')}"
        point_count = sum(grid.size for grid in self._grids)
        return f"grid of {point_count:,} {'given' if self.fixed_grids else 'automatic'} points"

    @cached_property
    @override
    def continuous(self) -> GridFit:
        if self.fixed_grids and self.adaptive_results:
            state = FitState(groups=self.groups)
            return GridFit(self.model, self.densities, self.adaptive_results, state=state)
        return self

    def compute_surface(self) -> tuple[Array, Array, Array, Array]:
        """Return the axes of two parameters, and their unnormalized joint density and mass."""
        if self.fixed_grids:
            grid = self.fixed_grids[0]
            x, y = grid.axes.values()
            return x, y, grid.compute_density(), grid.mass
        result = self.adaptive_results[0]
        axes = []
        for marginal in result.marginals.values():
            lower, upper = compute_trimmed_range(marginal.ppf, _SURFACE_TAIL_MASS)
            # Exclude the endpoints, since the density may be infinite on a bound.
            axes.append(np.linspace(lower, upper, _SURFACE_AXIS_SIZE + 2)[1:-1])
        x, y = axes
        mesh = [axis.ravel() for axis in np.meshgrid(x, y, indexing="ij")]
        density = result.joint.pdf(mesh).reshape(len(x), len(y))
        return x, y, density, density

    @override
    def _compute_diagnostics(self) -> Diagnosis:
        if not self.adaptive_results:
            problems = [*self.densities[0].run_checks(), *self.fixed_grids[0].check_poles()]
            return Diagnosis(
                failures=_to_failures(problems), pass_message="a discrete prior's grid is exact."
            )
        rows = {}
        problems = []
        notes = []
        for index, result in enumerate(self.adaptive_results):
            problems += result.problems
            notes += result.notes
            if self.fixed_grids:
                problems += self.fixed_grids[index].check_poles()
            for name, reference in result.marginals.items():
                label = f"{name}[{self._grid_labels[index]}]" if self._grid_labels else name
                error = result.errors[name]
                if self.fixed_grids and not result.problems:
                    marginal = self._fixed_marginals[index][name]
                    error, problem = check_discretization(label, marginal, reference)
                    if problem:
                        problems.append(problem)
                rows[label] = self._grids[index].size, error
        omitted_count = len(problems) - _MAX_LISTED_PROBLEMS
        if omitted_count > 1:
            problems[_MAX_LISTED_PROBLEMS:] = [
                f"There are {omitted_count:,} more problems. See the diagnosis table."
            ]
        labels = pd.Index(list(rows), name="parameter")
        max_error = max(error for _, error in rows.values())
        digits = 2 if self.fixed_grids else 1  # A fixed grid's error is measured, not estimated.
        return Diagnosis(
            table=pd.DataFrame(list(rows.values()), labels, ["points", "error_in_sds"]),
            failures=_to_failures(problems),
            notes=notes,
            pass_message=(
                "the grid covers the posterior, with an estimated error of "
                f"{max_error:.{digits}g} sd."
            ),
        )

    def table(self) -> pd.DataFrame:
        """Tabulate the prior, the likelihood and the posterior at each point of the grid.

        Returns
        -------
        pandas.DataFrame
            One row per point, with these columns:

            - ``group``: the group's label, if each group has a separate grid.
            - One column per parameter. A parameter named like one of the next five columns gets
              a trailing underscore, as in ``density_``.
            - ``prior`` and ``likelihood``: NaN if the model does not separate them, as in a Stan
              program.
            - ``unnormalized``: the prior times the likelihood.
            - ``posterior``: the probability mass, which sums to 1 over each grid.
            - ``density``: the posterior density; absent for a discrete prior.

        Examples
        --------
        >>> import gridstan as gs
        >>> table = gs.fit_grid(gs.beta_binomial(9, 10), points=101).table()
        >>> list(table.columns)
        ['theta', 'prior', 'likelihood', 'unnormalized', 'posterior', 'density']
        >>> round(float(table["posterior"].sum()), 6)
        1.0
        """
        tables = list(map(_tabulate_grid, self.densities, self._grids, strict=True))
        if not self._grid_labels:
            return tables[0]
        table = pd.concat(tables, keys=self._grid_labels, names=["group", None])
        return table.reset_index("group").reset_index(drop=True)

    @override
    def _draw(
        self, indices_by_variable: IndicesByVariable, size: int, rng_factory: RngFactory
    ) -> dict[str, list[Array]]:
        if not self._grid_labels:
            draws = self._grids[0].sample(rng_factory.create_shared_rng(), size)
            return {name: [draws[name]] for name in indices_by_variable}
        group_indices = list(set().union(*indices_by_variable.values()))
        group_draws = parallel_map(
            lambda index: self._grids[index].sample(rng_factory.create_group_rng(index), size),
            group_indices,
        )
        draws_by_group = dict(zip(group_indices, group_draws, strict=True))
        return {
            name: [draws_by_group[index][name] for index in indices]
            for name, indices in indices_by_variable.items()
        }


def _to_failures(messages: Sequence[str]) -> list[Problem]:
    return [Problem(ProblemCode.GRID, message) for message in messages]


def _tabulate_grid(density: LogDensitySpec, grid: FixedGrid | PanelGrid) -> pd.DataFrame:
    cells = grid.compute_cells()
    log_prior = np.full(len(cells.mass), np.nan)
    log_product = cells.log_density
    with np.errstate(all="ignore"):
        if density.log_prior is not None:
            log_prior = evaluate_at_values(density.log_prior, density, cells.values)
        log_likelihood = log_product - log_prior
        if density.log_likelihood is not None and density.log_prior is not None:
            log_likelihood = evaluate_at_values(density.log_likelihood, density, cells.values)
            log_likelihood += density.log_constant()
            log_product = log_prior + log_likelihood
        columns = {
            "prior": np.exp(log_prior),
            "likelihood": np.exp(log_likelihood),
            "unnormalized": np.exp(log_product),
            "posterior": cells.mass,
        }
    if not density.discrete_values:
        columns["density"] = cells.density
    parameter_columns = {}
    for name, values in cells.values.items():
        column_name = name
        while column_name in columns or (column_name != name and column_name in cells.values):
            column_name += "_"
        parameter_columns[column_name] = values
    return pd.DataFrame(parameter_columns | columns)


def fit_grid(model: Model, points: GridPoints | None = None) -> GridFit:
    """Compute the posterior of one to three parameters on a grid.

    By default, the grid locates the posterior and is refined until its error is below 1e-4
    posterior sds. For a discrete prior, the grid is the prior's support and the result is exact.

    Parameters
    ----------
    model : Model
        A model with at most three parameters per group, and at most 5,000 independent groups.
    points : int, array_like or mapping, optional
        Fixed points, each of which gets a mass proportional to its posterior density. The fit
        fails its diagnostics if they are too coarse or truncate the posterior. The default, None,
        selects the automatic grid, and is required for a discrete prior.

        - An int is the number of evenly spaced points per parameter. They span the support if it
          is finite, and otherwise the posterior.
        - An array has the points of a model's only parameter.
        - A mapping has an int or an array for each parameter's name.

    Returns
    -------
    GridFit
        The posterior. Its `table` method lists the points.

    Raises
    ------
    InputError
        If the model does not support a grid, `points` is invalid or defines more than 10,000,000
        points, or the posterior density is zero everywhere or NaN near its mass.

    Warns
    -----
    ApproximationWarning
        If the fit fails its diagnostics. `diagnose(fit)` lists the problems.

    Examples
    --------
    >>> import gridstan as gs
    >>> model = gs.beta_binomial(9, 10, alpha=2, beta=2)
    >>> round(float(gs.fit_grid(model)["theta"].mean()), 4)
    0.7857
    >>> round(float(gs.fit_grid(model, points=101)["theta"].median()), 2)
    0.8
    """
    model = require_model(model)
    if model.densities is None:
        raise model.create_unsupported_method_error("grid")
    grid_count = len(model.densities)
    if grid_count > _MAX_GROUP_COUNT:
        raise ParameterError(
            "groups",
            f"must have at most {_MAX_GROUP_COUNT:,} labels for a grid, got {grid_count:,}. "
            "Use fit_exact if the prior is conjugate, or fit fewer groups at a time.",
        )
    densities = list(model.densities)
    adaptive_results = []
    fixed_grids: list[FixedGrid] = []
    if discrete_values := densities[0].discrete_values:
        if points is not None:
            hint = "The grid is the prior's support, so leave points out."
            raise create_parameter_error("points", "be None for a discrete prior", points, hint)
        point_count = grid_count * math.prod(map(len, discrete_values.values()))
        if point_count > MAX_POINT_COUNT:
            raise InputError(
                f"A discrete prior must define at most {MAX_POINT_COUNT:,} grid points in total, "
                f"got {point_count:,}. Use a prior with fewer values."
            )
        fixed_grids = [DiscreteGrid(density, discrete_values) for density in densities]
    else:
        axes = None
        if points is not None:
            axes = validate_points(list(densities[0].supports), points, grid_count)
        adaptive_results = [compute_adaptive_grid(density) for density in densities]
        if axes:
            fixed_grids = [
                FixedGrid.from_counts_or_points(density, axes, result.marginals)
                for density, result in zip(densities, adaptive_results, strict=True)
            ]
    return warn_on_failed_diagnostics(GridFit(model, densities, adaptive_results, fixed_grids))
