"""The closed-form posteriors of a normal mean and of its unknown sd.

Both `draw` methods start with the same chi-square variate, so two generators in the same state
give joint draws.
"""

from typing import override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.distributions.parametric import Gamma, ParametricMarginal
from gridstan.distributions.transforms import Support
from gridstan.typing import Array, Floats, as_floats


class StudentT(ParametricMarginal):
    """Student's t distribution with a location and a scale."""

    support = Support()
    param_names = "df", "loc", "scale"

    def __init__(self, df: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(df, loc, scale)
        self.df, self.loc, self.scale = self.arguments

    @override
    def mean(self) -> Floats:
        return self.loc[()]

    @override
    def std(self) -> Floats:
        return as_floats(self.scale * np.sqrt(self.df / (self.df - 2)))

    @override
    def mode(self) -> Floats:
        return self.mean()

    @override
    def logpdf(self, x: ArrayLike) -> Floats:
        max_density = special.poch(self.df / 2, 0.5) / np.sqrt(np.pi * self.df) / self.scale
        z = (as_floats(x) - self.loc) / self.scale
        return as_floats(np.log(max_density) - (self.df + 1) / 2 * np.log1p(z**2 / self.df))

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return as_floats(special.stdtr(self.df, (as_floats(x) - self.loc) / self.scale))

    @override
    def sf(self, x: ArrayLike) -> Floats:
        return as_floats(special.stdtr(self.df, (self.loc - as_floats(x)) / self.scale))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        # `stdtrit` returns +inf at q = 0.
        z = np.copysign(special.stdtrit(self.df, q), as_floats(q) - 0.5)
        return as_floats(self.loc + self.scale * z)

    @override
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        standard_error = InverseChi(self.df, self.scale).draw(rng, size)
        return rng.normal(self.loc, standard_error)


class InverseChi(ParametricMarginal):
    """The distribution of x, where df (scale / x)^2 is chi-square with df degrees of freedom."""

    support = Support(0)
    param_names = "df", "scale"

    def __init__(self, df: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(df, scale)
        self.df, self.scale = self.arguments
        self._precision = Gamma(self.df / 2, self.df / 2)  # The distribution of (scale / x)^2.

    @override
    def mean(self) -> Floats:
        return as_floats(self.scale * np.sqrt(self.df / 2) * special.poch(self.df / 2, -0.5))

    @override
    def std(self) -> Floats:
        return as_floats(np.sqrt(self.scale**2 * self.df / (self.df - 2) - self.mean() ** 2))

    @override
    def mode(self) -> Floats:
        return as_floats(self.scale * np.sqrt(self.df / (self.df + 1)))

    def _to_precision(self, x: ArrayLike) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray((self.scale / np.maximum(x, 0)) ** 2)

    @override
    def logpdf(self, x: ArrayLike) -> Floats:
        precision = self._to_precision(x)
        with np.errstate(all="ignore"):
            log_jacobian = np.log(2 * precision**1.5 / self.scale)
            log_density = self._precision.logpdf(precision) + log_jacobian
        return as_floats(np.where(np.isinf(precision), -np.inf, log_density))

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return self._precision.sf(self._to_precision(x))

    @override
    def sf(self, x: ArrayLike) -> Floats:
        return self._precision.cdf(self._to_precision(x))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        with np.errstate(divide="ignore"):
            return as_floats(self.scale / np.sqrt(self._precision.ppf(1 - as_floats(q))))

    @override
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.asarray(self.scale / np.sqrt(self._precision.draw(rng, size)))
