"""What differs between one conjugate model and another."""

from abc import abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import ClassVar, override

import numpy as np

from gridstan.distributions.parametric import ParametricMarginal
from gridstan.distributions.prediction import SamplingDistribution
from gridstan.distributions.transforms import ConstrainedValue
from gridstan.models.observations import Likelihood, Observations, SufficientStatistics
from gridstan.typing import Array


class ConjugateLikelihood(Likelihood, SamplingDistribution):
    """A one-parameter likelihood with a two-parameter conjugate prior.

    A subclass is a frozen dataclass whose fields are its known constants, such as `sigma`.

    The closed form, the NumPy log density and the Stan program are written independently, because
    their agreement is the test.

    The log densities omit constants, and are sums of terms such as count * log(theta). With
    billions of trials those lose precision, so the grid passes an `anchor` at the mode, and each
    term is then computed relative to its value there.
    """

    family: ClassVar[type[ParametricMarginal]]
    prior_template: ClassVar[str]  # A format string with a field for each of the two parameters.

    @abstractmethod
    def compute_posterior(
        self, prior: ParametricMarginal, totals: SufficientStatistics
    ) -> ParametricMarginal:
        """Return the closed form."""

    @abstractmethod
    def compute_log_prior(
        self, prior: ParametricMarginal, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        """Return the log density of `prior` at `point`, up to a constant."""

    @abstractmethod
    def compute_log_likelihood(
        self, totals: SufficientStatistics, point: ConstrainedValue, anchor: ConstrainedValue | None
    ) -> Array:
        """Return the log likelihood of `totals` at `point`, up to a constant."""

    @abstractmethod
    def compute_log_constant(
        self, observations: Observations, totals: SufficientStatistics
    ) -> float:
        """Return the constant that `compute_log_likelihood` omits, for a grid's table."""

    @abstractmethod
    def create_stan_data(
        self, prior_arguments: Sequence[Array], totals: SufficientStatistics
    ) -> dict[str, object]:
        """Return the Stan program's data. Every array has one element for each group."""

    @override
    def simulate(self, rng: np.random.Generator, parameters: Sequence[Array], size: Array) -> Array:
        return self.draw(rng, parameters[0], size)

    @override
    def compute_row_log_likelihood(
        self, values: Array, parameters: Sequence[Array], size: Array
    ) -> Array:
        return self.compute_log_density(values, parameters[0], size)


def find_likelihood_class(function: str) -> type[ConjugateLikelihood]:
    """Return `LIKELIHOOD_CLASS` of the module that is named after the public `function`."""
    likelihood_class: type[ConjugateLikelihood] = import_module(
        f"gridstan.models.{function}"
    ).LIKELIHOOD_CLASS
    return likelihood_class


def multiply_log(count: Array, log_value: Array) -> Array:
    """Return count * log_value, where 0 * -inf is 0."""
    if np.all(count):
        return np.asarray(count * log_value)
    return np.asarray(count * np.where(count == 0, 0, log_value))
