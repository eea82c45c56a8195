"""The model of a conjugate likelihood, under a conjugate prior or any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, cast, override

import numpy as np

from gridstan.diagnosis import Problem, ProblemCode
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.parametric import ConjugateRateMarginal, ParametricMarginal
from gridstan.distributions.prediction import create_predictive
from gridstan.lazy_sequence import LazySequence
from gridstan.models.built_in import BuiltInModel
from gridstan.models.conjugate_density import create_group_density
from gridstan.models.design import Design
from gridstan.models.groups import Groups
from gridstan.models.likelihood import ConjugateLikelihood, find_likelihood_class
from gridstan.models.log_density import LogDensitySpec
from gridstan.models.model import ParameterMapping, StanProblem
from gridstan.models.observations import Observations, SufficientStatistics
from gridstan.models.prior_checks import check_prior, describe_lift_shrinkage
from gridstan.models.prior_records import Prior, prior_from_record, prior_to_record
from gridstan.stan.program import load_built_in_program
from gridstan.typing import Array, Record

# A posterior shape < 2 is strongly skewed on the unconstrained scale, and NUTS diverges at
# adapt_delta=0.8.
_MIN_REGULAR_SHAPE = 2
_SKEWED_ADAPT_DELTA = 0.99


def _broadcast_inits(shape: tuple[int, ...], values: Mapping[str, Array]) -> dict[str, Array]:
    return {name: np.broadcast_to(value, shape) for name, value in values.items()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConjugateModel(BuiltInModel):
    """One parameter, or one for each independent group. A non-conjugate prior has only a grid."""

    prior: Prior  # An array if it is an earlier fit of several groups.
    is_prior_scaled: bool = False  # Whether the prior takes its scale from the data.
    is_update: bool = False  # Whether the user passed an earlier fit as the prior.
    # For an update: the rows of all its steps, under the first prior. It is what gets checked.
    cumulative_model: ConjugateModel | None = None
    inherited_message: str | None = None  # Set if that fit failed and there is no such model.

    @property
    def likelihood(self) -> ConjugateLikelihood:
        """The likelihood of `observations`."""
        return cast(ConjugateLikelihood, self.observations.likelihood)

    @property
    def has_all_rows(self) -> bool:
        """Whether this or the cumulative model has every row that the posterior rests on."""
        if self.cumulative_model:
            return self.cumulative_model.has_all_rows
        return self.overdispersed or not self.is_update  # An overdispersed update is cumulative.

    @property
    @override
    def priors(self) -> Mapping[str, Marginal]:
        return {self.likelihood.variable: self.prior}

    @override
    def describe_prior(self) -> str:
        if self.prior.shape:
            text = "each group's own earlier posterior"
        elif isinstance(self.prior, ParametricMarginal):
            arguments = (f"{argument:.15g}" for argument in self.prior.arguments)
            text = self.likelihood.prior_template.format(*arguments)
        else:
            text = repr(self.prior)
        return f"{self.likelihood.variable} ~ {text}"

    @property
    @override
    def prior_unavailable_reason(self) -> str | None:
        if self.is_prior_scaled:
            return (
                "its default prior takes its scale from the data, so it was not fixed before them. "
                "Give a prior."
            )
        # A group with no data in any step still has the first prior.
        if self.cumulative_model and self.groups and not self.groups.has_data.all():
            return self.cumulative_model.prior_unavailable_reason
        return None

    @property
    @override
    def notes(self) -> list[str]:
        if self.cumulative_model:
            return self.cumulative_model.notes
        notes = describe_lift_shrinkage(self.observations, self.prior, self.totals, self.posterior)
        return super().notes + notes

    @cached_property
    def posterior(self) -> ParametricMarginal | None:
        """The closed form, if the prior is conjugate."""
        if not isinstance(self.prior, ParametricMarginal):
            return None
        events, size = (total.reshape(self.observations.shape) for total in self.totals)
        return self.likelihood.compute_posterior(self.prior, SufficientStatistics(events, size))

    @property
    @override
    def closed_form(self) -> Mapping[str, ParametricMarginal] | None:
        return {self.likelihood.variable: self.posterior} if self.posterior else None

    @property
    @override
    def densities(self) -> Sequence[LogDensitySpec]:
        create = partial(create_group_density, self.observations, self.prior, self.totals)
        return LazySequence(create, self.observations.group_count)

    @cached_property
    @override
    def stan(self) -> StanProblem | None:
        if self.posterior is None or not isinstance(self.prior, ParametricMarginal):
            return None
        variable = self.likelihood.variable
        support = self.posterior.support
        array_shape = (self.observations.group_count,)
        prior_arguments = [np.broadcast_to(value, array_shape) for value in self.prior.arguments]
        data = self.likelihood.create_stan_data(prior_arguments, self.totals)
        # A program that takes groups declares an array even for one.
        convert_inits = partial(_broadcast_inits, array_shape if "groups" in data else ())
        is_skewed = isinstance(self.posterior, ConjugateRateMarginal) and (
            np.min(self.posterior.arguments[: support.bound_count]) < _MIN_REGULAR_SHAPE
        )
        return StanProblem(
            load_built_in_program(f"{self.function}.stan", (variable,)),
            data,
            ParameterMapping({variable: support}, self.observations.shape, convert_inits),
            _SKEWED_ADAPT_DELTA if is_skewed else None,
        )

    @cached_property
    @override
    def groups(self) -> Groups | None:
        if self.cumulative_model:
            return self.cumulative_model.groups
        if self.observations.labels is None:
            return None
        if self.posterior:
            increments = self.posterior.arguments
        elif self.prior.shape:
            increments = (*self.totals, np.asarray(self.prior.mean()))
        else:
            increments = self.totals
        totals = self.observations.totals
        has_data = (totals.size > 0) | bool(self.prior.shape)  # An array prior is an earlier fit.
        labels = self.observations.labels
        return Groups(self.likelihood.variable, labels, totals, has_data, np.array(increments))

    def _check_prior(self, posterior: Marginal) -> list[Problem]:
        return check_prior(self.observations, self.prior, self.totals, np.ravel(posterior.mean()))

    def _add_update_advice(self, failure: Problem) -> Problem:
        """Say how to apply the fix in the message of `failure`, if this model is an update."""
        if not (self.is_update or self.cumulative_model):
            return failure
        code, message = failure
        if self.cumulative_model or self.overdispersed:
            message = f"With the earlier rows: {message}"
        condition = "To apply a fix"
        if code == ProblemCode.OVERDISPERSION and self.has_all_rows:
            condition = "An update accepts overdispersed=True. For any other fix"
        return Problem(code, f"{message} {condition}, fit the old and the new rows together.")

    @cached_property
    @override
    def check_failures(self) -> list[Problem]:
        model = self.cumulative_model or self
        if inherited_message := self.inherited_message or model.inherited_message:
            return [Problem(ProblemCode.INHERITED, inherited_message)]
        failures: list[Problem] = []
        if len(model.observations) > np.count_nonzero(model.observations.totals.size):
            failures += model._check_observations()  # It compares the rows within a group.
        if model.posterior:  # Without a closed form, the prior is checked after the fit.
            failures += model._check_prior(model.posterior)
        return list(map(self._add_update_advice, failures))

    @override
    def run_checks(self, posterior: Mapping[str, Marginal]) -> list[Problem]:
        if self.posterior:
            return self.check_failures
        model = self.cumulative_model or self  # Both have the same posterior.
        failures = model._check_prior(posterior[self.likelihood.variable])
        return self.check_failures + list(map(self._add_update_advice, failures))

    @override
    def compute_log_prior(self, draws: Mapping[str, Array]) -> Array:
        values = draws[self.likelihood.variable]
        prior = cast(ParametricMarginal, self.prior)  # No other prior has MCMC draws.
        return np.asarray(np.sum(prior.logpdf(values.reshape(*values.shape[:2], -1)), axis=-1))

    @override
    def create_predictive(self, parameter: Marginal, group_index: int, size: Array) -> Marginal:
        return create_predictive(parameter, self.likelihood, size)

    @property
    @override
    def fingerprint_content(self) -> object:
        options = {"overdispersed": self.overdispersed, "scaled": self.is_prior_scaled}
        return options, vars(self.likelihood), self.priors, self.observations.fingerprint_content

    @override
    def to_record(self) -> Record:
        return {
            "function": self.function,
            "rows": self.observations.to_record(),
            "constants": vars(self.likelihood),
            "overdispersed": self.overdispersed,
            "design": self.design and self.design.to_record(),
            "prior": prior_to_record(self.prior),
            "scaled": self.is_prior_scaled,
            "update": self.is_update,
            "cumulative": self.cumulative_model and self.cumulative_model.to_record(),
            "inherited": self.inherited_message,
        }

    @classmethod
    @override
    def from_record(cls, record: Record) -> Self:
        likelihood = find_likelihood_class(record["function"])(**record["constants"])
        return cls(
            Observations.from_record(record["rows"], likelihood),
            record["overdispersed"],
            design=Design.from_record(record.get("design")),
            prior=prior_from_record(record["prior"]),
            is_prior_scaled=record["scaled"],
            is_update=record.get("update", False),
            cumulative_model=record["cumulative"] and cls.from_record(record["cumulative"]),
            inherited_message=record["inherited"],
        )

    @override
    def with_observations(self, observations: Observations) -> Self:
        return replace(
            self, observations=observations, cumulative_model=None, inherited_message=None
        )
