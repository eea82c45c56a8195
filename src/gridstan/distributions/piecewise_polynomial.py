"""A continuous posterior, stored as one polynomial for each panel of the unconstrained scale."""

from functools import cache, cached_property
from typing import NamedTuple, override

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike
from scipy import special

from gridstan.distributions.marginal import Marginal
from gridstan.distributions.numerics import WeightedPoints, find_root, refine_maximum
from gridstan.distributions.transforms import Support
from gridstan.typing import Array, Floats, as_floats

# Thresholds for the mode.
_MIN_RELATIVE_DENSITY = 1e-12  # Below this fraction of the maximum, interpolation error dominates.
_LOG_DENSITY_ATOL = 1e-6  # Log densities this close are tied.
_LOG_JACOBIAN_RTOL = 1e-14  # The rounding error of the log Jacobian, relative to |u|.
_MAX_SDS_FROM_BOUND = 1e-3  # A node this close to a bound counts as the bound.
_MIN_LOG_DENSITY_INCREASE = 1e-3  # A smaller increase toward a bound can be rounding error.


class LobattoRule(NamedTuple):
    """A Gauss-Lobatto quadrature rule on [0, 1]."""

    nodes: Array
    weights: Array
    to_series: Array  # The matrix that maps values at the nodes to Legendre coefficients.


@cache
def compute_lobatto_rule(order: int) -> LobattoRule:
    """Return the Gauss-Lobatto rule with `order` nodes (Abramowitz and Stegun, 25.4.32).

    The nodes are the roots of P'[order - 1] and both endpoints, so a discontinuity cannot lie
    undetected between panels.
    """
    nodes = np.r_[-1, legendre.Legendre.basis(order - 1).deriv().roots().real, 1]
    to_series = np.linalg.inv(legendre.legvander(nodes, order - 1))
    return LobattoRule((nodes + 1) / 2, to_series[0], to_series)


def compute_panel_nodes(edges: Array, order: int) -> WeightedPoints:
    """Return the nodes and the weights of the composite rule, with one row for each panel."""
    rule = compute_lobatto_rule(order)
    widths = np.diff(edges)[:, None]
    return WeightedPoints(edges[:-1, None] + widths * rule.nodes, widths * rule.weights)


class PiecewisePolynomialMarginal(Marginal):
    """One parameter whose unconstrained density is interpolated within each panel.

    `edges`, `nodes` and every `u` are on the unconstrained scale. `density` is evaluated at
    `compute_panel_nodes(edges, order)`, and need not be normalized. `finite_moment_count` is 1 if
    the tails are too heavy for an sd, and 0 if they are also too heavy for a mean.
    """

    support: Support

    def __init__(
        self, support: Support, edges: Array, density: Array, finite_moment_count: int = 2
    ) -> None:
        order = density.shape[1]
        self.support = self.transform = support
        self.edges = edges
        self.finite_moment_count = finite_moment_count
        self.nodes, weights = compute_panel_nodes(edges, order)
        self.unnormalized_density = density  # Saved, to rebuild this marginal bit for bit.
        self.density = density / (density * weights).sum()
        self.mass = self.density * weights
        self._density_series = compute_lobatto_rule(order).to_series @ self.density.T
        self._cdf_at_edges = np.cumsum(np.append(0, self.mass.sum(axis=1)))
        modal_node = float(self.nodes.flat[self.density.argmax()])
        origin, offsets = support.compute_offsets(self.nodes, modal_node)
        mean_offset = (self.mass * offsets).sum()
        self._mean = np.float64(origin + mean_offset)
        self._std = np.float64(np.sqrt((self.mass * (offsets - mean_offset) ** 2).sum()))

    @override
    def mean(self) -> Floats:
        return self._mean if self.finite_moment_count >= 1 else as_floats(np.nan)

    @override
    def std(self) -> Floats:
        return self._std if self.finite_moment_count >= 2 else as_floats(np.nan)

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, float)
        u = self.support.unconstrain(x)
        # A bound is at infinite u, so substitute the outermost edge.
        is_bound = np.isin(x, (self.support.lower, self.support.upper)) & np.isfinite(x)
        return self._compute_constrained_pdf(np.where(is_bound, self._clip_to_edges(u), u))[()]

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return self.unconstrained_cdf(self.support.unconstrain(x))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        q = np.asarray(q, float)
        interior = self.support.constrain(self.unconstrained_ppf(q)).value
        values: list[ArrayLike] = [self.support.lower, self.support.upper, interior]
        return as_floats(np.select([q == 0, q == 1, (q > 0) & (q < 1)], values, np.nan))

    @override
    def unconstrained_cdf(self, u: ArrayLike) -> Floats:
        panel_index, partial_mass = self._evaluate_series(self._mass_series, np.asarray(u, float))
        return as_floats(np.clip(self._cdf_at_edges[panel_index] + partial_mass, 0, 1))

    @override
    def unconstrained_ppf(self, q: ArrayLike) -> Floats:
        q = as_floats(q)
        nodes = self.nodes.ravel()
        cdf_at_nodes = np.maximum.accumulate(self.unconstrained_cdf(nodes))
        index = np.searchsorted(cdf_at_nodes[1:-1], q)
        return find_root(
            lambda u: self.unconstrained_cdf(u) - q, nodes[index], nodes[index + 1], 1e-13
        )

    @override
    def mode(self) -> Floats:
        # The density is exact at the nodes. Between them, it is accurate only where there is mass.
        has_mass = self.density > _MIN_RELATIVE_DENSITY * self.density.max()
        nodes, unique_indices = np.unique(self.nodes[has_mass], return_index=True)
        constrained = self.support.constrain(nodes)
        log_density = np.log(self.density[has_mass][unique_indices])
        log_density -= self.support.compute_log_jacobian(constrained)
        tolerance = _LOG_DENSITY_ATOL + _LOG_JACOBIAN_RTOL * abs(nodes)
        is_maximal = log_density >= log_density.max() - tolerance

        # The mass can end before a bound, at a discontinuity of the likelihood.
        bounds = np.array([self.support.lower, self.support.upper])
        reaches_bound = abs(constrained.value[[0, -1]] - bounds) <= _MAX_SDS_FROM_BOUND * self._std
        is_modal_bound = is_maximal[[0, -1]] & reaches_bound
        if is_modal_bound.any() and len(nodes) > 2:
            # A density that increases toward both bounds is infinite at both.
            is_increasing = log_density[[0, -1]] > log_density[[1, -2]] + _MIN_LOG_DENSITY_INCREASE
            is_modal_bound |= reaches_bound & is_increasing

        is_uniform = len(nodes) > 1 and is_maximal.all()
        if is_uniform or is_modal_bound.all():
            return as_floats(np.nan)
        if is_modal_bound.any():
            return as_floats(bounds[is_modal_bound][0])
        best_index = int(log_density.argmax())
        neighborhood = nodes[max(best_index - 1, 0) : best_index + 2]
        u = refine_maximum(self._compute_constrained_pdf, neighborhood, 4)
        return as_floats(self.support.constrain(u).value)

    def measure_distance(self, other: PiecewisePolynomialMarginal) -> float:
        """Return the largest difference in the CDF, or in the mean or the sd in units of the sd."""
        moment_error = max(abs(self._mean - other._mean), abs(self._std - other._std)) / self._std
        cdf_errors = abs(self.unconstrained_cdf(self.nodes) - other.unconstrained_cdf(self.nodes))
        return float(max(moment_error, cdf_errors.max()))

    @cached_property
    def _mass_series(self) -> Array:
        """The mass from the left edge of each panel, as a Legendre series."""
        return np.asarray(legendre.legint(self._density_series, lbnd=-1) * np.diff(self.edges) / 2)

    def _clip_to_edges(self, u: Array) -> Array:
        return np.asarray(np.clip(u, self.edges[0], self.edges[-1]))

    def _evaluate_series(self, series: Array, u: Array) -> tuple[Array, Array]:
        """Return the panel index of each `u`, and the value of that panel's series at `u`."""
        u = self._clip_to_edges(u)
        index = np.searchsorted(self.edges[1:-1], u)
        t = 2 * (u - self.edges[index]) / (self.edges[index + 1] - self.edges[index]) - 1
        terms = special.eval_legendre(np.arange(len(series)), t[..., None])
        return index, np.vecdot(terms, series.T[index])

    def _compute_constrained_pdf(self, u: Array) -> Array:
        """Return the density of the constrained parameter at the unconstrained points `u`."""
        clipped = self._clip_to_edges(u)
        _, density = self._evaluate_series(self._density_series, clipped)
        density = np.maximum(density, 0) * (clipped == u)
        log_jacobian = self.support.compute_log_jacobian(self.support.constrain(clipped))
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(np.exp(np.log(density) - log_jacobian))
