"""Closed-form families, built on `scipy.special`: `scipy.stats` is slow to import and to freeze."""

import math
from abc import abstractmethod
from typing import Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from gridstan.distributions.marginal import ElementIndex, Marginal
from gridstan.distributions.transforms import Support
from gridstan.typing import Array, Floats, as_floats

_ROUND_TRIP_RTOL = 1e-9  # For cdf(ppf(q)) - q, relative to the smaller tail probability.
_MIN_STIRLING_ARGUMENT = 50  # From here, three terms of Stirling's series are accurate to 1e-15.
_POWER_LAW_MAX_LOG_X = -500.0  # Below this log(x), a CDF is c x^a to machine precision.
_MAX_EQUAL_BETA_SHAPE = 1e9  # Up to here, SciPy's symmetric beta CDF is accurate to 1e-10.
# For larger shapes, SciPy's incomplete gamma function truncates its series beyond 4.5 sds.
_TEMME_MIN_SHAPE = 1e5
_TEMME_MIN_SDS = 4
_MIN_ACCURATE_MASS = 1e-250  # A smaller probability from a CDF has too few significant digits.
_TAIL_WIDTH_SDS = 100  # The maximum width of a tail integral.
_TAIL_LOG_FRACTIONS = np.linspace(-30, 0, 301)  # The nodes of a tail integral: log(offset / width).


class ParametricMarginal(Marginal):
    """A closed-form distribution. Arrays of parameters describe an array of groups."""

    support: Support
    param_names: tuple[str, ...]  # The keys of `params`, which are fingerprinted and saved.
    is_closed_form = True

    def __init__(self, *arguments: ArrayLike) -> None:
        arrays = [np.asarray(argument, float) for argument in arguments]
        self.arguments: tuple[Array, ...] = np.broadcast_arrays(*arrays)
        self.shape = self.arguments[0].shape

    @property
    def params(self) -> dict[str, Floats]:
        """The parameters of the closed form, by name.

        Returns
        -------
        dict of str to float or numpy.ndarray
            The keys are ``alpha`` and ``beta`` for Beta, ``shape`` and ``rate`` for Gamma,
            ``mean`` and ``sd`` for Normal, ``df``, ``loc`` and ``scale`` for StudentT, and
            ``df`` and ``scale`` for InverseChi. With groups, each value is an array.

        Examples
        --------
        >>> import gridstan as gs
        >>> theta = gs.fit_exact(gs.beta_binomial(3, 10))["theta"]
        >>> {name: float(value) for name, value in theta.params.items()}
        {'alpha': 4.0, 'beta': 8.0}
        """
        pairs = zip(self.param_names, self.arguments, strict=True)
        return {name: argument[()] for name, argument in pairs}

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """Return random variates with the shape `size`."""

    @abstractmethod
    def logpdf(self, x: ArrayLike) -> Floats:
        """Return the log density at `x`."""

    @override
    def pdf(self, x: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    @override
    def select(self, index: ElementIndex | Array | np.intp | slice | None) -> Self:
        return type(self)(*(argument[index] for argument in self.arguments))

    @override
    def _compute_log_mass(self, mass: float, lower: float, upper: float) -> float:
        if mass < _MIN_ACCURATE_MASS:
            return self._integrate_log_tail(lower, upper)
        return super()._compute_log_mass(mass, lower, upper)

    def _integrate_log_tail(self, lower: float, upper: float) -> float:
        """Return the log probability of an interval in a far tail.

        This is the trapezoid rule in the log distance from the limit nearer to the mean.
        """
        lower = max(lower, self.support.lower)
        upper = min(upper, self.support.upper)
        if not lower < upper:
            return -math.inf
        width = min(upper - lower, _TAIL_WIDTH_SDS * float(self.std()))
        offsets = width * np.exp(_TAIL_LOG_FRACTIONS)
        nodes = upper - offsets if upper < self.mean() else lower + offsets
        weights = offsets * (_TAIL_LOG_FRACTIONS[1] - _TAIL_LOG_FRACTIONS[0])
        weights[-1] /= 2
        return float(special.logsumexp(self.logpdf(nodes), b=weights))

    def get_interior_point(self) -> Floats:
        """Return the mean, moved off the bounds so that its density is positive and finite."""
        limits = np.nextafter([self.support.lower, self.support.upper], [np.inf, -np.inf])
        return as_floats(np.clip(self.mean(), *limits))

    def format_params(self) -> dict[str, str]:
        """Format `params` with 6 significant digits, or enough to distinguish integer counts."""
        formatted = {}
        for name, value in self.params.items():
            digit_count = np.clip(np.log10(np.abs(value) + 1) + 3, 6, 15)
            formatted[name] = f"{value:.{int(digit_count)}g}"
        return formatted

    @override
    def format_formula(self) -> str:
        # For figures, so a non-integer never has more than 6 digits, unlike in `repr`.
        numbers = (f"{x:.10g}" if x % 1 == 0 else f"{x:.6g}" for x in self.arguments)
        return f"{type(self).__name__}({', '.join(numbers)})"

    def __repr__(self) -> str:
        if self.shape:
            return super().__repr__()
        return f"{type(self).__name__}({', '.join(self.format_params().values())})"


class ConjugateRateMarginal(ParametricMarginal):
    """A conjugate family for a rate. Data add increments to its two parameters."""

    def add_increments(self, increments: Array) -> Self:
        """Return the posterior. `increments` has one row for each parameter."""
        first, second = self.arguments
        return type(self)(first + increments[0], second + increments[1])

    def get_components(self) -> tuple[ConjugateRateMarginal, Array]:
        """Return the components and the weights of this distribution as a mixture of one."""
        return self.select(np.newaxis), np.ones(1)

    @abstractmethod
    def compute_sufficient_statistics(self, u: Array) -> Array:
        """Return the two rows T(u) in: unconstrained log density = arguments . T(u) + constant."""

    @abstractmethod
    def _compute_scipy_ppf(self, q: Array) -> Array: ...

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        # SciPy's quantile can be far off, as for Beta(1000, 1e9) in SciPy 1.18. Verify it with
        # the CDF, and bisect where it fails.
        q = np.asarray(q, float)
        x = np.array(self._compute_scipy_ppf(q))
        q = np.broadcast_to(q, x.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            mass_per_ulp = np.nan_to_num(self.pdf(x) * np.spacing(x), posinf=0)
        tolerance = _ROUND_TRIP_RTOL * np.minimum(q, 1 - q) + np.spacing(q) + 2 * mass_per_ulp
        is_inaccurate = (q > 0) & (q < 1) & ~(abs(self.cdf(x) - q) <= tolerance)
        if is_inaccurate.any():
            arguments = [np.broadcast_to(array, x.shape)[is_inaccurate] for array in self.arguments]
            x[is_inaccurate] = type(self)(*arguments)._bisect_cdf(q[is_inaccurate])
        return x[()]

    @override
    def unconstrained_cdf(self, u: ArrayLike) -> Floats:
        # Half of the mass can lie below the smallest float, where the CDF is c x^arguments[0].
        u = np.asarray(u, float)
        clipped_cdf = self.cdf(self.support.constrain(np.maximum(u, _POWER_LAW_MAX_LOG_X)).value)
        log_factor = self.arguments[0] * np.minimum(u - _POWER_LAW_MAX_LOG_X, 0)
        return as_floats(clipped_cdf * np.exp(log_factor))

    @override
    def unconstrained_ppf(self, q: ArrayLike) -> Floats:
        q = np.asarray(q, float)
        power_law_mass = self.cdf(np.exp(_POWER_LAW_MAX_LOG_X))
        with np.errstate(all="ignore"):
            power_law_u = _POWER_LAW_MAX_LOG_X + np.log(q / power_law_mass) / self.arguments[0]
        u = self.support.unconstrain(self.ppf(q))
        return as_floats(np.where(q < power_law_mass, power_law_u, u))

    def _bisect_cdf(self, q: Array) -> Array:
        """Return the smallest float at which the CDF is at least `q`.

        This bisects the bit patterns, which sort like the positive floats that they represent.
        """
        low = np.zeros(q.shape, np.int64)
        high = np.full(q.shape, self.support.upper, float).view(np.int64)
        is_upper = q > 0.5
        lower_elements = self.select(~is_upper)
        upper_elements = self.select(is_upper)
        is_reached = np.empty(q.shape, bool)
        while (high - low > 1).any():
            middle = low + (high - low) // 2
            x = middle.view(float)
            is_reached[~is_upper] = lower_elements.cdf(x[~is_upper]) >= q[~is_upper]
            is_reached[is_upper] = upper_elements.sf(x[is_upper]) <= 1 - q[is_upper]
            low = np.where(is_reached, low, middle)
            high = np.where(is_reached, middle, high)
        x = high.view(float)
        return np.where(x < np.finfo(float).tiny, 0.0, x)


def _compute_stirling_error(a: Array) -> Array:
    """Return log Gamma(a) - (a - 1/2) log a + a - log(2 pi) / 2."""
    small = np.minimum(a, _MIN_STIRLING_ARGUMENT)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    inverse = 1 / np.maximum(a, _MIN_STIRLING_ARGUMENT)
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    return np.asarray(np.where(a < _MIN_STIRLING_ARGUMENT, direct, series))


def _compute_log_power(ratio: Array, ratio_minus_one: Array, exponent: Array) -> Array:
    """Return log(ratio ^ exponent), from the more precise form of the ratio."""
    log_ratio = np.where(ratio < 0.5, np.log(ratio), np.log1p(ratio_minus_one))
    return np.asarray(np.where(exponent == 0, 0, exponent * log_ratio))


class Beta(ConjugateRateMarginal):
    """The beta distribution."""

    support = transform = Support(0, 1)
    param_names = "alpha", "beta"

    def __init__(self, alpha: ArrayLike, beta: ArrayLike) -> None:
        super().__init__(alpha, beta)
        self.alpha, self.beta = self.arguments

    @override
    def mean(self) -> Floats:
        return as_floats(self.alpha / (self.alpha + self.beta))

    @override
    def std(self) -> Floats:
        total = self.alpha + self.beta
        return as_floats(np.sqrt(self.alpha / total * self.beta / total / (total + 1)))

    @override
    def mode(self) -> Floats:
        alpha, beta = self.arguments
        with np.errstate(divide="ignore", invalid="ignore"):
            interior_mode = (alpha - 1) / ((alpha - 1) + (beta - 1))
        unbounded_cases = [(alpha < 1) & (beta < 1), alpha < 1, beta < 1]
        return as_floats(np.select(unbounded_cases, [np.nan, 0, 1], interior_mode))

    @override
    def logpdf(self, x: ArrayLike) -> Floats:
        # Computed relative to the density at the mean, to avoid cancellation (Loader, 2000).
        x = np.asarray(x, float)
        alpha, beta = self.arguments
        total = alpha + beta
        mean = alpha / total
        complement = beta / total
        errors = _compute_stirling_error(np.array([total, alpha, beta]))
        normal_term = np.log(total / (2 * np.pi * mean * complement)) / 2
        log_density_at_mean = normal_term + errors[0] - errors[1:].sum(axis=0)
        with np.errstate(all="ignore"):
            deviation = x * complement - (1 - x) * mean  # x - mean, precise at both bounds.
            alpha_term = _compute_log_power(x / mean, deviation / mean, alpha - 1)
            beta_term = _compute_log_power((1 - x) / complement, -deviation / complement, beta - 1)
            log_density = log_density_at_mean + alpha_term + beta_term
        outside_value = np.where(np.isnan(x), x, -np.inf)
        return as_floats(np.where((x >= 0) & (x <= 1), log_density, outside_value))

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        # SciPy's branch for exactly equal shapes has an error of 2e-5 at 1e11, and 0.1 at 1e15.
        is_affected = (self.alpha == self.beta) & (self.beta > _MAX_EQUAL_BETA_SHAPE)
        beta = np.where(is_affected, np.nextafter(self.beta, np.inf), self.beta)
        tail = special.betainc(self.alpha, beta, np.clip(x, 0, 1))
        return self._replace_nan_with_normal(tail, x, sign=1)

    @override
    def sf(self, x: ArrayLike) -> Floats:
        tail = special.betaincc(self.alpha, self.beta, np.clip(x, 0, 1))
        return self._replace_nan_with_normal(tail, x, sign=-1)

    def _replace_nan_with_normal(self, tail: Array, x: ArrayLike, sign: int) -> Floats:
        """Use the normal limit where SciPy returns NaN: near the mean, for very large shapes."""
        if np.isnan(tail).any():
            normal_tail = special.ndtr(sign * (as_floats(x) - self.mean()) / self.std())
            tail = np.where(np.isnan(tail), normal_tail, tail)
        return as_floats(tail)

    @override
    def _compute_scipy_ppf(self, q: Array) -> Array:
        return np.asarray(special.betaincinv(self.alpha, self.beta, q))

    def _swap_shapes(self, mask: Array) -> Beta:
        """Return the distribution of 1 - x where `mask` is set, as floats are denser near 0."""
        return Beta(np.where(mask, self.beta, self.alpha), np.where(mask, self.alpha, self.beta))

    @override
    def unconstrained_cdf(self, u: ArrayLike) -> Floats:
        u = np.asarray(u, float)
        is_upper = u > 0
        tail = ConjugateRateMarginal.unconstrained_cdf(self._swap_shapes(is_upper), -np.abs(u))
        return as_floats(np.where(is_upper, 1 - tail, tail))

    @override
    def unconstrained_ppf(self, q: ArrayLike) -> Floats:
        q = np.asarray(q, float)
        is_upper = q > self.cdf(0.5)
        tail = np.where(is_upper, 1 - q, q)
        u = ConjugateRateMarginal.unconstrained_ppf(self._swap_shapes(is_upper), tail)
        return as_floats(np.where(is_upper, -u, u))

    @override
    def compute_sufficient_statistics(self, u: Array) -> Array:
        return np.array([special.log_expit(u), special.log_expit(-u)])

    @override
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.beta(self.alpha, self.beta, size)


class Gamma(ConjugateRateMarginal):
    """The gamma distribution. Its shape parameter is `concentration`; `shape` is the array's."""

    support = transform = Support(0)
    param_names = "shape", "rate"

    def __init__(self, concentration: ArrayLike, rate: ArrayLike) -> None:
        super().__init__(concentration, rate)
        self.concentration, self.rate = self.arguments

    @override
    def mean(self) -> Floats:
        return self.concentration / self.rate

    @override
    def std(self) -> Floats:
        return np.sqrt(self.concentration) / self.rate

    @override
    def mode(self) -> Floats:
        return np.maximum(self.concentration - 1, 0) / self.rate

    @override
    def logpdf(self, x: ArrayLike) -> Floats:
        # Computed relative to the density at the mean, to avoid cancellation (Loader, 2000).
        x = np.asarray(x, float)
        shape, rate = self.arguments
        normal_term = np.log(rate) - np.log(2 * np.pi * shape) / 2
        log_density_at_mean = normal_term - _compute_stirling_error(shape)
        with np.errstate(all="ignore"):
            ratio = x * (rate / shape)
            log_power = _compute_log_power(ratio, ratio - 1, shape - 1)
            log_density = log_density_at_mean + log_power - shape * (ratio - 1)
        return as_floats(np.where((x < 0) | np.isinf(ratio), -np.inf, log_density))

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return self._compute_tail(special.gammainc, x, sign=1)

    @override
    def sf(self, x: ArrayLike) -> Floats:
        return self._compute_tail(special.gammaincc, x, sign=-1)

    def _compute_tail(self, incomplete_gamma: np.ufunc, x: ArrayLike, sign: int) -> Floats:
        """Evaluate `incomplete_gamma`: the lower tail if `sign` is 1, the upper if it is -1.

        Far tails of large shapes use Temme's expansion (DLMF 8.12.3 to 8.12.8).
        """
        with np.errstate(over="ignore"):
            shape, scaled = np.broadcast_arrays(self.concentration, np.maximum(x, 0) * self.rate)
        tail = np.array(incomplete_gamma(shape, scaled))
        distance = abs(scaled - shape)
        needs_expansion = (shape > _TEMME_MIN_SHAPE) & (distance > _TEMME_MIN_SDS * np.sqrt(shape))
        needs_expansion &= distance < shape / 2  # Beyond that, the tail underflows.
        if needs_expansion.any():
            shape = shape[needs_expansion]
            excess = (scaled[needs_expansion] - shape) / shape
            z = np.sign(excess) * np.sqrt(2 * shape * (excess - np.log1p(excess)))
            normal_density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            correction = normal_density * (1 / (excess * np.sqrt(shape)) - 1 / z)
            tail[needs_expansion] = special.ndtr(sign * z) - sign * correction
        return tail[()]

    @override
    def _compute_scipy_ppf(self, q: Array) -> Array:
        return np.asarray(special.gammaincinv(self.concentration, q) / self.rate)

    @override
    def compute_sufficient_statistics(self, u: Array) -> Array:
        return np.array([u, -np.exp(u)])

    @override
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.gamma(self.concentration, 1 / self.rate, size)


class Normal(ParametricMarginal):
    """The normal distribution."""

    support = Support()
    param_names = "mean", "sd"

    def __init__(self, loc: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(loc, scale)
        self.loc, self.scale = self.arguments

    @override
    def mean(self) -> Floats:
        return self.loc[()]

    @override
    def std(self) -> Floats:
        return self.scale[()]

    @override
    def mode(self) -> Floats:
        return self.mean()

    @override
    def logpdf(self, x: ArrayLike) -> Floats:
        z = (as_floats(x) - self.loc) / self.scale
        return as_floats(-(z**2) / 2 - np.log(self.scale * np.sqrt(2 * np.pi)))

    @override
    def cdf(self, x: ArrayLike) -> Floats:
        return as_floats(special.ndtr((as_floats(x) - self.loc) / self.scale))

    @override
    def sf(self, x: ArrayLike) -> Floats:
        return as_floats(special.ndtr((self.loc - as_floats(x)) / self.scale))

    @override
    def ppf(self, q: ArrayLike) -> Floats:
        return as_floats(self.loc + self.scale * special.ndtri(q))

    @override
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.normal(self.loc, self.scale, size)
