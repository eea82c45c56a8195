"""The difference and the ratio of two parameters, and the probability that one is greater."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gridstan.analysis import joint
from gridstan.analysis.independent import integrate_prob_best
from gridstan.distributions.empirical import EmpiricalMarginal
from gridstan.distributions.marginal import Marginal, MarginalArray, Provenance
from gridstan.distributions.piecewise_polynomial import compute_panel_nodes
from gridstan.distributions.point_mass import PointMassMarginal
from gridstan.errors import InputError, ParameterError
from gridstan.fit import Fit
from gridstan.formatting import format_table_html, format_table_text
from gridstan.rng import DEFAULT_SEED
from gridstan.typing import Array
from gridstan.validation import validate_probability

_LOG_ZERO = -2000.0  # Replaces log(0), so that 0 / 0 is 1, and any other ratio with 0 is 0 or inf.
# Consecutive Fibonacci numbers, which define a lattice on the unit square.
_LATTICE_SIZE = 196_418
_LATTICE_STRIDE = 121_393
_INTERPOLATION_SCORES = np.linspace(-4.5, 4.5, 181)  # The normal scores of the exact quantiles.
_PANEL_EDGES_SDS = np.array([-9, -5, -2.5, 0, 2.5, 5, 9, 18])  # Relative to each mean.
_MASS_TOLERANCE = 1e-6  # The largest error in a density's integral for which the panels are used.


class Estimate(NamedTuple):
    """A median and an equal-tailed interval."""

    median: float
    lower: float
    upper: float


class _Sample(NamedTuple):
    """Equally weighted values and their logs. A log is accurate even if its value underflows."""

    values: Array
    logs: Array


def _create_sample(values: Array) -> _Sample:
    """Pair `values` with their logs, which are NaN for negative values."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return _Sample(values, np.maximum(np.log(values), _LOG_ZERO))


def _compute_lattice_sample(marginal: Marginal, stride: int) -> _Sample:
    """Return the quantiles at one coordinate of the lattice."""
    levels = (np.arange(_LATTICE_SIZE) * stride % _LATTICE_SIZE + 0.5) / _LATTICE_SIZE
    if marginal.has_step_cdf:
        return _create_sample(np.asarray(marginal.ppf(levels)))
    # The unconstrained scale also represents mass below the smallest float.
    knots = marginal.unconstrained_ppf(special.ndtr(_INTERPOLATION_SCORES))
    unconstrained = np.interp(special.ndtri(levels), _INTERPOLATION_SCORES, knots)
    quantiles = marginal.transform.constrain(unconstrained)
    if marginal.transform.lower == 0:
        return _Sample(quantiles.value, quantiles.log_from_lower)
    return _create_sample(quantiles.value)


class _Comparison(NamedTuple):
    """The values of b - a and log(b / a) for equally weighted pairs."""

    differences: Array
    log_ratios: Array


@dataclass(frozen=True, eq=False, repr=False)
class Contrast:
    """The comparison of two parameters, a and b. `contrast(a, b)` returns one.

    Attributes
    ----------
    prob_greater : float
        P(b > a), plus half the probability of a tie.
    mean_difference : float
        The mean of b - a.
    difference : Estimate
        The `median` of b - a, and the `lower` and `upper` limits of its equal-tailed interval.
    ratio : Estimate
        The same for b / a; NaN if either can be negative.
    expected_loss : dict of str to float
        The expected loss from choosing "a" or "b", if higher is better. That of "b" is
        E[max(a - b, 0)].
    prob : float
        The probability of each interval.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([120, 145], 1000, groups=["A", "B"]))
    >>> result = gs.contrast(fit["theta[A]"], fit["theta[B]"])
    >>> round(result.ratio.median, 2), round(result.expected_loss["b"], 4)
    (1.21, 0.0003)
    """

    prob_greater: float
    mean_difference: float
    prob: float
    pair: tuple[Marginal, Marginal]
    joint_draws: Array | None = None  # None if a and b are independent.
    integrated_loss: dict[str, float] | None = None  # Set for two closed forms.

    @cached_property
    def _comparison(self) -> _Comparison:
        if self.joint_draws is None:  # A lattice has far less error than random pairs.
            a = _compute_lattice_sample(self.pair[0], 1)
            b = _compute_lattice_sample(self.pair[1], _LATTICE_STRIDE)
        else:
            a, b = map(_create_sample, self.joint_draws)
        differences = np.zeros(len(a.values))  # Equal infinities differ by 0.
        np.subtract(b.values, a.values, differences, where=a.values != b.values)
        return _Comparison(differences, b.logs - a.logs)

    def _compute_quantiles(self, values: Array) -> Array:
        return np.quantile(values, 0.5 + np.array([0, -0.5, 0.5]) * self.prob)

    @cached_property
    def difference(self) -> Estimate:
        """The median and the interval of b - a."""
        return Estimate(*self._compute_quantiles(self._comparison.differences).tolist())

    @cached_property
    def ratio(self) -> Estimate:
        """The median and the interval of b / a; NaN if either can be negative."""
        with np.errstate(over="ignore"):
            return Estimate(*np.exp(self._compute_quantiles(self._comparison.log_ratios)).tolist())

    @cached_property
    def expected_loss(self) -> dict[str, float]:
        """The expected loss from choosing "a" or "b", if higher is better."""
        return self.integrated_loss or {
            "a": float(np.maximum(self._comparison.differences, 0).mean()),
            "b": float(np.maximum(-self._comparison.differences, 0).mean()),
        }

    def create_difference_marginal(self) -> Marginal:
        """Return the distribution of b - a, accurately enough to plot."""
        a, b = (marginal.provenance and marginal.provenance.name for marginal in self.pair)
        name = f"{b} − {a}" if a and b and a != b else "b − a"
        marginal = EmpiricalMarginal(self._comparison.differences[None])
        return marginal.with_provenance(Provenance(None, name))

    def table(self) -> pd.DataFrame:
        """Return `difference` and `ratio` as the rows of a table."""
        return pd.DataFrame([self.difference, self.ratio], index=["b - a", "b / a"])

    def _format_headline(self) -> str:
        return (
            f"P(b > a) = {self.prob_greater:.4f}. Expected loss: {self.expected_loss['a']:.3g} "
            f"by choosing a, {self.expected_loss['b']:.3g} by choosing b. "
            f"Intervals hold {100 * self.prob:g}%."
        )

    def __repr__(self) -> str:
        return f"{self._format_headline()}\n{format_table_text(self.table())}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._format_headline())}</p>{format_table_html(self.table())}"


def _as_scalar_marginal(name: str, value: Marginal | Fit) -> Marginal:
    if isinstance(value, Fit) and len(value.parameters) == 1:
        return value[value.parameters[0]]
    if not isinstance(value, Marginal) or value.shape:
        detail = 'must be one parameter, such as fit["theta[A]"], or a fit that has only one.'
        raise ParameterError(name, detail)
    return value


def _get_joint_draws(a: Provenance | None, b: Provenance | None) -> Array | None:
    """Return a row of draws for a and one for b, or None if they are independent."""
    if not (a and b and isinstance(a.fit, Fit) and isinstance(b.fit, Fit)):
        return None
    if a.fit.lineage != b.fit.lineage:
        return None
    a_names = a.parents or (a.name,)
    b_names = b.parents or (b.name,)
    if a.fit.model and b.fit.model:  # The same fit, perhaps loaded twice.
        if joint.are_independent(a.fit, a_names + b_names):
            return None
        block = np.hstack(list(joint.iter_draw_blocks(a.fit, a_names + b_names)))
        a_rows, b_rows = np.split(block, [len(a_names)])
    else:
        a_rows = joint.validate_block(joint.get_aligned_draws(a.fit, a_names), a_names)
        b_rows = joint.validate_block(joint.get_aligned_draws(b.fit, b_names), b_names)
    if a_rows.shape[1] != b_rows.shape[1]:
        raise InputError(
            "a and b are different selections of one fit's draws. Select the same draws for both."
        )
    rng = np.random.default_rng(DEFAULT_SEED)
    a_draws = a.draw(rng, a_rows) if a.draw else a_rows[0]
    b_draws = b.draw(rng, b_rows) if b.draw else b_rows[0]
    return np.array([a_draws, b_draws], float)


class _Integrals(NamedTuple):
    prob_greater: float
    expected_loss: dict[str, float]


def _integrate_closed_forms(a: Marginal, b: Marginal) -> _Integrals | None:
    """Integrate on fixed panels. Return None unless both are closed forms that the panels resolve.

    P(b > a) = integral of F_a f_b,    E[max(b - a, 0)] = integral of F_a (1 - F_b)
    """
    edges = []
    for marginal in (a, b):
        if not (marginal.is_closed_form and marginal.support):
            return None
        unclipped_edges = marginal.mean() + marginal.std() * _PANEL_EDGES_SDS
        edges.append(np.clip(unclipped_edges, marginal.support.lower, marginal.support.upper))
    x, weights = map(np.ravel, compute_panel_nodes(np.unique(edges), 8))
    a_mass = weights * a.pdf(x)
    b_mass = weights * b.pdf(x)
    if not all(abs(mass.sum() - 1) < _MASS_TOLERANCE for mass in (a_mass, b_mass)):
        return None
    a_cdf = a.cdf(x)
    b_cdf = b.cdf(x)
    loss = {
        "a": float(weights @ (a_cdf * (1 - b_cdf))),
        "b": float(weights @ (b_cdf * (1 - a_cdf))),
    }
    return _Integrals(min(float(b_mass @ a_cdf), 1), loss)


def _convert_count_to_points(marginal: Marginal) -> Marginal:
    """Return a predicted count as point masses, and any other `marginal` unchanged."""
    if marginal.is_discrete and not marginal.point_masses:
        points = PointMassMarginal(*marginal.compute_quadrature_rule())
        return points.with_provenance(marginal.provenance)
    return marginal


def contrast(a: Marginal | Fit, b: Marginal | Fit, prob: float = 0.95) -> Contrast:
    """Compare two parameters, from one fit or from two, by any method.

    Independent parameters are compared through their marginals. Draws are never subtracted across
    fits, since fits with the same seed share random numbers. Joint draws are used for two
    parameters of one pooled or Stan fit, and for quantities derived or predicted from one fit.

    Parameters
    ----------
    a : Marginal or Fit
        The baseline: one parameter, such as ``fit["theta[A]"]``, a prediction, or a fit that has
        only one parameter.
    b : Marginal or Fit
        The alternative, in any of the same forms.
    prob : float, default 0.95
        The probability of the intervals of b - a and b / a.

    Returns
    -------
    Contrast
        The result, with `prob_greater`, `difference`, `ratio`, `mean_difference` and
        `expected_loss`.

    Raises
    ------
    InputError
        If `a` or `b` is not one parameter, or has NaN draws.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([120, 145], 1000, groups=["A", "B"]))
    >>> round(gs.contrast(fit["theta[A]"], fit["theta[B]"]).prob_greater, 4)
    0.9502
    """
    a = _as_scalar_marginal("a", a)
    b = _as_scalar_marginal("b", b)
    prob = validate_probability("prob", prob)
    mean_difference = float(b.mean() - a.mean())
    draws = _get_joint_draws(a.provenance, b.provenance)
    if draws is not None:
        prob_greater = float(joint.count_wins(draws)[1] / draws.shape[1])
        return Contrast(prob_greater, mean_difference, prob, (a, b), draws)
    if integrals := _integrate_closed_forms(a, b):
        prob_greater, loss = integrals
        return Contrast(prob_greater, mean_difference, prob, (a, b), integrated_loss=loss)
    a = _convert_count_to_points(a)
    b = _convert_count_to_points(b)
    if isinstance(a, PointMassMarginal) and isinstance(b, PointMassMarginal):
        # Points that differ only by rounding, such as 0.3 and 0.1 + 0.2, must tie.
        b = PointMassMarginal(a.match_points(b.points), b.mass).with_provenance(b.provenance)
    prob_greater = float(integrate_prob_best(MarginalArray([a, b]), ["a", "b"])[1])
    return Contrast(prob_greater, mean_difference, prob, (a, b))
