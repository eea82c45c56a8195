"""The interface between a model and the three methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gridstan.diagnosis import Problem
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.parametric import ParametricMarginal
from gridstan.distributions.transforms import Support
from gridstan.errors import InputError
from gridstan.models.coordinates import Coordinates, Shapes, get_data_shapes
from gridstan.models.groups import Groups
from gridstan.models.log_density import LogDensitySpec
from gridstan.rng import compute_fingerprint
from gridstan.stan.program import Program
from gridstan.typing import Array, Record
from gridstan.validation import create_parameter_error


class ParameterMapping(NamedTuple):
    """How a built-in model's variables relate to those of its Stan program, which has more."""

    supports: Mapping[str, Support]  # Of the model's variables, which are the draws to keep.
    shape: tuple[int, ...] = ()  # Of each of those variables.
    # Converts initial values from the model's variables to the program's parameters.
    inits: Callable[[Mapping[str, Array]], Mapping[str, Array]] = dict


@dataclass(frozen=True, eq=False)
class StanProblem:
    """What an engine samples."""

    program: Program
    data: Record
    parameter_mapping: ParameterMapping | None = None  # None for a user's program.
    adapt_delta: float | None = None  # The default, if it is not Stan's.
    coordinates: Coordinates = field(default_factory=Coordinates)

    def validate_shapes(self, shapes: Shapes) -> None:
        """Check `coordinates` against `shapes`, which only an engine can compute from the data."""
        self.coordinates.validate_shapes({**get_data_shapes(self.data), **shapes})


class Model(ABC):
    """An immutable prior with its data. Each subclass is a frozen dataclass.

    A model supports a method by overriding the property that the method reads: `closed_form`,
    `densities` or `stan`.
    """

    @property
    @abstractmethod
    def function(self) -> str:
        """The name of the public function that creates the model, which identifies it in a file."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The name of the model in displays."""

    @property
    @abstractmethod
    def description(self) -> Mapping[str, str]:
        """The prior and the data, in one line each."""

    @property
    @abstractmethod
    def fingerprint_content(self) -> object:
        """What defines the model. Its keys and order seed `Fit.sample`, so they must not change."""

    @abstractmethod
    def to_record(self) -> Record:
        """Return the model as stored in a file."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record) -> Model:
        """Invert `to_record`, without Stan and without running any code from the record."""

    @property
    def closed_form(self) -> Mapping[str, ParametricMarginal] | None:
        """For `fit_exact`: the posterior of each variable."""
        return None

    @property
    def densities(self) -> Sequence[LogDensitySpec] | None:
        """For `fit_grid`: one density, or one for each independent group."""
        return None

    @property
    def stan(self) -> StanProblem | None:
        """For `fit_mcmc`."""
        return None

    @property
    def groups(self) -> Groups | None:
        """The groups, if the model has labels."""
        return None

    @property
    def priors(self) -> Mapping[str, Marginal]:
        """The prior of each variable, if those are proper and independent."""
        return {}

    @property
    def prior_unavailable_reason(self) -> str | None:
        """Why there is no proper prior that was fixed before the data, with the fix."""
        return None

    @property
    def notes(self) -> list[str]:
        """The remarks that go into every diagnosis."""
        return []

    @property
    def check_failures(self) -> list[Problem]:
        """The failed data and prior checks that are known before any fit."""
        return []

    def run_checks(self, posterior: Mapping[str, Marginal]) -> list[Problem]:
        """Return `check_failures`, and the failures of checks that need the fitted `posterior`."""
        return self.check_failures

    @property
    def problems(self) -> list[str]:
        """The messages of `check_failures`."""
        return [failure.message for failure in self.check_failures]

    @property
    def methods(self) -> tuple[str, ...]:
        """The supported methods, fastest first."""
        inputs = {"exact": self.closed_form, "grid": self.densities, "mcmc": self.stan}
        return tuple(method for method, value in inputs.items() if value is not None)

    @property
    def program(self) -> Program:
        """The Stan program, whose source is its `text`."""
        if self.stan is None:
            raise self.create_unsupported_method_error("mcmc")
        return self.stan.program

    @cached_property
    def fingerprint(self) -> int:
        """A hash that differs between models."""
        return compute_fingerprint(self.fingerprint_content)

    def create_unsupported_method_error(self, method: str) -> InputError:
        """Return the error for a `method` that is not in `methods`."""
        hint = " or ".join(f"fit_{name}" for name in self.methods)
        if method == "grid":
            hint += ", or pass stan_model(..., support=...) for a grid"
        return InputError(f"This {self.title} model has no {method} method. Use {hint}.")

    def __repr__(self) -> str:
        lines = [f"{key}: {text}" for key, text in self.description.items()]
        return "\n  ".join([f"{self.title} model", *lines, *self.problems, *self.notes])


def require_model(model: object) -> Model:
    """Return `model` if it is one."""
    if not isinstance(model, Model):
        raise create_parameter_error("model", "be a model, such as beta_binomial(9, 10)", model)
    return model
