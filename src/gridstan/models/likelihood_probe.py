"""Detect a custom `log_likelihood` that returns the likelihood instead of its log.

A log likelihood can be positive, but where the fit is poor it crosses 0. A likelihood is never
negative, and decays to 0.
"""

from collections.abc import Callable, Mapping

import numpy as np

from gridstan.distributions.discrete import DiscreteMarginal
from gridstan.distributions.scipy_prior import ScipyPrior
from gridstan.distributions.transforms import Support
from gridstan.typing import Array

type CustomPriors = Mapping[str, ScipyPrior | DiscreteMarginal]
type _ArrayFunction = Callable[[Mapping[str, Array]], Array]

# By the number of parameters. The probes span 1e-13 to 1e13, as the grid's mode search does.
_PROBE_COUNTS = {1: 240, 2: 24, 3: 8}
_QUANTILE_STRIDES = {1: 1, 2: 2, 3: 4}  # Through the prior's quantiles, which are probes too.
_DECAY_RATIO = 1e-6  # Of the maximum.
_ZERO_ATOL = 1e-20  # Below any probe of a log likelihood that only crosses 0 at a bound.


def _evaluate_probes(function: _ArrayFunction, priors: CustomPriors, ignore_bounds: bool) -> Array:
    """Evaluate `function` on a lattice over the priors' bulk and tails, and drop NaN."""
    log_distances = np.linspace(-30, 30, _PROBE_COUNTS[len(priors)])
    axes = []
    for prior in priors.values():
        support = Support() if ignore_bounds else prior.support
        if isinstance(prior, DiscreteMarginal):
            tails = np.empty(0)
        elif support.bound_count:
            limits = support.get_unconstrained_limits()
            tails = support.constrain(np.clip(log_distances, *limits)).value
        else:
            tails = np.r_[-np.exp(log_distances), np.exp(log_distances)]
        bulk = prior.reference_quantiles[:: _QUANTILE_STRIDES[len(priors)]]
        axes.append(np.r_[tails, bulk[(support.lower < bulk) & (bulk < support.upper)]])
    mesh = np.meshgrid(*axes, indexing="ij")
    with np.errstate(all="ignore"):
        values = function({name: axis.ravel() for name, axis in zip(priors, mesh, strict=True)})
    return np.asarray(values[~np.isnan(values)])


def _has_decay(values: Array) -> bool:
    """Return whether `values` decay like a probability, or like a density, which can exceed 1."""
    if values.max() <= 1:
        return bool(values.min() <= _DECAY_RATIO * values.max())
    # In the tails a density vanishes. A function that only touches 0, such as a square, is huge.
    return bool(np.sum(values <= _ZERO_ATOL) > np.sum(values > 1 / _DECAY_RATIO))


def is_unlogged(function: _ArrayFunction, priors: CustomPriors) -> bool:
    """Return whether `function` looks like a likelihood, and not like its log."""
    values = _evaluate_probes(function, priors, ignore_bounds=False)
    if not len(values) or values.min() < 0 or values.min() == values.max():
        return False
    if _has_decay(values):
        return True
    if any(isinstance(prior, DiscreteMarginal) for prior in priors.values()):
        return bool(values.max() <= 1)  # A few values need not decay, and no others are valid.
    # Narrow priors may end before the function decays or turns negative.
    try:
        values = _evaluate_probes(function, priors, ignore_bounds=True)
    except Exception:  # It need not be defined there.
        return False
    return bool(values.min() >= 0 and _has_decay(values))
