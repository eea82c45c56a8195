"""A tensor-product grid of Gauss-Lobatto panels, with a polynomial density on each panel.

The first axis is the parameter whose marginal the grid computes. The other axes may be sheared, to
follow their correlation with the preceding axes:

    unconstrained parameters = origin + shear @ coordinates

The determinant of the shear is 1 or -1, so it needs no Jacobian.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.polynomial import legendre

from gridstan.distributions.piecewise_polynomial import (
    PiecewisePolynomialMarginal,
    compute_lobatto_rule,
    compute_panel_nodes,
)
from gridstan.models.log_density import GridCells, UnconstrainedLogDensity
from gridstan.typing import Array

# Nodes per panel, by number of parameters. The cost of a product grid limits the order.
PANEL_ORDER = {1: 15, 2: 9, 3: 9}

_ENVELOPE_FACTOR = 1.3  # Over a box's highest node, since a polynomial can be higher between nodes.
_PROPOSAL_BATCH_SIZE = 8192  # Constant, so that a smaller sample is a prefix of a larger one.
_NEGLIGIBLE_RELATIVE_DENSITY = 1e-9  # A NaN whose neighbors are all below this is ignored.


class PanelGrid:
    """The log density of `target` at the nodes of the panels between `edges` on each axis.

    Pass `log_density` to restore a grid without evaluating `target`.
    """

    def __init__(
        self,
        target: UnconstrainedLogDensity,
        origin: Array,
        shear: Array,
        edges: list[Array],
        log_density: Array | None = None,
    ) -> None:
        self.target = target
        self.origin = origin
        self.shear = shear
        self.edges = edges
        first_parameter = int(np.flatnonzero(~shear[:, 1:].any(axis=1))[0])
        self.support = target.supports[first_parameter]
        if log_density is None:
            self.order = PANEL_ORDER[target.ndim]
            log_density = target(self._to_unconstrained(self.compute_nodes()))
        else:
            self.order = len(log_density) // (len(edges[0]) - 1)
        self.log_density = log_density

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self.log_density.size

    def compute_nodes(self) -> list[Array]:
        """Return the node coordinates of each axis."""
        return [compute_panel_nodes(edges, self.order)[0].ravel() for edges in self.edges]

    def compute_weights(self, axis: int) -> Array:
        """Return the quadrature weights of `axis`."""
        return compute_panel_nodes(self.edges[axis], self.order)[1].ravel()

    def _to_unconstrained(self, nodes: Sequence[Array]) -> Array:
        """Map the Cartesian product of `nodes` to one array per unconstrained parameter."""
        mesh = np.meshgrid(*nodes, indexing="ij", sparse=True)
        rows = zip(self.origin, self.shear, strict=True)
        return np.array(
            [offset + sum(map(np.multiply, row, mesh, strict=True)) for offset, row in rows]
        )

    def compute_relative_density(self) -> Array:
        """Return the density at the nodes divided by its maximum, with 0 for NaN."""
        maximum = np.fmax.reduce(self.log_density, axis=None, initial=np.finfo(float).min)
        return np.asarray(np.exp(np.fmax(self.log_density - maximum, -np.inf)))

    def integrate_other_axes(self, axis: int, values: Array) -> Array:
        """Integrate `values` over every axis except `axis`."""
        for other_axis in reversed(range(self.target.ndim)):
            if other_axis != axis:
                values = np.moveaxis(values, other_axis, -1) @ self.compute_weights(other_axis)
        return values

    def set_edges(self, axis: int, edges: Array) -> None:
        """Replace the edges of `axis` with a superset, and evaluate only the new panels."""
        old_edges = self.edges[axis]
        if len(edges) == len(old_edges):
            return
        last_old_panel = len(old_edges) - 2
        old_panels = np.minimum(np.searchsorted(old_edges, edges[:-1]), last_old_panel)
        is_new = (old_edges[old_panels] != edges[:-1]) | (old_edges[old_panels + 1] != edges[1:])
        self.edges[axis] = edges
        nodes = self.compute_nodes()
        nodes[axis] = nodes[axis][np.repeat(is_new, self.order)]
        new_log_density = self.target(self._to_unconstrained(nodes))
        combined = np.concatenate([self.log_density, new_log_density], axis)
        panels = np.where(is_new, last_old_panel + np.cumsum(is_new), old_panels)
        node_indices = (panels[:, None] * self.order + np.arange(self.order)).ravel()
        self.log_density = combined.take(node_indices, axis)

    def compute_marginal(self, finite_moment_count: int = 2) -> PiecewisePolynomialMarginal:
        """Return the marginal of the parameter on the first axis."""
        density = self.integrate_other_axes(0, self.compute_relative_density())
        return PiecewisePolynomialMarginal(
            self.support, self.edges[0], density.reshape(-1, self.order), finite_moment_count
        )

    def compute_log_total(self) -> float:
        """Return the log of the integral of the unnormalized density."""
        density = self.integrate_other_axes(0, self.compute_relative_density())
        return float(np.nanmax(self.log_density) + np.log(density @ self.compute_weights(0)))

    def raise_on_nan_near_mass(self) -> None:
        """Raise the model's error if the density is NaN at a node adjacent to posterior mass."""
        is_nan = np.isnan(self.log_density)
        if not is_nan.any():
            return
        density = self.compute_relative_density()
        max_neighbor_density = np.zeros(is_nan.sum())
        for axis, length in enumerate(density.shape):
            for shift in (-1, 1):
                neighbors = density.take(np.arange(length) + shift, axis, mode="clip")
                max_neighbor_density = np.maximum(max_neighbor_density, neighbors[is_nan])
        if max_neighbor_density.max() < _NEGLIGIBLE_RELATIVE_DENSITY:
            return
        points = self._to_unconstrained(self.compute_nodes())[:, is_nan]
        points = points[:, np.argsort(-max_neighbor_density, kind="stable")]
        raise self.target.density.create_nan_error(self.target.to_values(points))

    def compute_cells(self) -> GridCells:
        """Return the grid's points, merging the two nodes on each edge that panels share."""
        log_density = self.log_density
        nodes = self.compute_nodes()
        weights = map(self.compute_weights, range(log_density.ndim))
        mass = self.compute_relative_density() * reduce(np.multiply.outer, weights)
        for axis in range(log_density.ndim):
            indices = np.arange(log_density.shape[axis])
            distinct = indices[(indices % self.order > 0) | (indices == 0)]
            nodes[axis] = nodes[axis][distinct]
            log_density = log_density.take(distinct, axis)
            mass = np.add.reduceat(mass, distinct, axis)
        point = self.target.constrain(self._to_unconstrained(nodes).reshape(len(nodes), -1))
        log_density = log_density.ravel() - self.target.compute_log_jacobian(point)
        values = {name: constrained.value for name, constrained in point.items()}
        with np.errstate(over="ignore"):
            density = np.exp(log_density - self.compute_log_total())
            return GridCells(values, log_density, mass.ravel() / mass.sum(), density)

    def _split_into_boxes(self) -> Array:
        """Return the density, indexed by (panel on each axis..., node on each axis...)."""
        shape = [size for edges in self.edges for size in (len(edges) - 1, self.order)]
        axis_order = [*range(0, len(shape), 2), *range(1, len(shape), 2)]
        return self.compute_relative_density().reshape(shape).transpose(axis_order)

    def _interpolate(self, boxes: Array, panels: Sequence[Array], fractions: Array) -> Array:
        """Return the density at points that are a panel index and a fraction of it on each axis."""
        values = boxes[tuple(panels)]
        to_series = compute_lobatto_rule(self.order).to_series
        for fraction in fractions:
            basis = legendre.legvander(2 * fraction - 1, self.order - 1) @ to_series
            values = np.einsum("ij...,ij->i...", values, basis)
        return np.asarray(np.maximum(values, 0))

    def pdf(self, values: Sequence[Array]) -> Array:
        """Return the unnormalized joint density at `values`, a constrained array per parameter."""
        pairs = zip(self.target.supports, values, strict=True)
        u = self.target.clip(np.array([support.unconstrain(x) for support, x in pairs]))
        coordinates = np.linalg.solve(self.shear, u - self.origin[:, None])
        # Fractional panel indices; -1 outside the grid.
        axes = zip(coordinates, self.edges, strict=True)
        index = np.array([np.interp(x, edges, np.arange(len(edges)), -1, -1) for x, edges in axes])
        panels = np.maximum(np.ceil(index) - 1, 0).astype(int)
        density = self._interpolate(self._split_into_boxes(), list(panels), index - panels)
        jacobian = np.exp(self.target.compute_log_jacobian(self.target.constrain(u)))
        return np.asarray(np.where((index >= 0).all(axis=0), density, 0) / jacobian)

    def sample(self, rng: np.random.Generator, size: int) -> dict[str, Array]:
        """Draw from the polynomials by rejection sampling, with a constant envelope per box."""
        boxes = self._split_into_boxes()
        ndim = self.target.ndim
        envelope = _ENVELOPE_FACTOR * boxes.max(axis=tuple(range(ndim, 2 * ndim)))
        volumes = envelope * reduce(np.multiply.outer, map(np.diff, self.edges))
        probabilities = (volumes / volumes.sum()).ravel()
        batches = []
        accepted_count = 0
        while accepted_count < size:
            box_indices = rng.choice(probabilities.size, _PROPOSAL_BATCH_SIZE, p=probabilities)
            panels = np.unravel_index(box_indices, envelope.shape)
            fractions = rng.random((ndim, _PROPOSAL_BATCH_SIZE))
            density = self._interpolate(boxes, panels, fractions)
            is_accepted = rng.random(_PROPOSAL_BATCH_SIZE) * envelope[panels] < density
            coordinates = [
                edges[panel] + np.diff(edges)[panel] * fraction
                for edges, panel, fraction in zip(self.edges, panels, fractions, strict=True)
            ]
            batches.append(np.array(coordinates)[:, is_accepted])
            accepted_count += is_accepted.sum()
        draws = np.concatenate(batches, axis=1)[:, :size]
        return self.target.to_values(self.origin[:, None] + self.shear @ draws)
