"""A mean, when the sd of an observation is unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Self, override

import numpy as np
from numpy.typing import ArrayLike

from gridstan.columns import LabelColumn, reject_misaligned_indexes, validate_float_array
from gridstan.diagnosis import Problem, ProblemCode
from gridstan.distributions.marginal import Marginal
from gridstan.distributions.parametric import Normal, ParametricMarginal
from gridstan.distributions.student_t import InverseChi, StudentT
from gridstan.distributions.transforms import Support
from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_count, format_list, format_number
from gridstan.lazy_sequence import LazySequence
from gridstan.models.built_in import BuiltInModel
from gridstan.models.design import Design, apply_design
from gridstan.models.groups import Groups
from gridstan.models.log_density import LogDensitySpec, Point
from gridstan.models.model import ParameterMapping, StanProblem
from gridstan.models.normality import NormalityChecks, SampleMoments, compute_sample_moments
from gridstan.models.observations import (
    Likelihood,
    Observations,
    SufficientStatistics,
    create_observations,
)
from gridstan.models.standardization import compute_pseudo_observations
from gridstan.stan.program import load_built_in_program
from gridstan.typing import Array, Record
from gridstan.validation import create_parameter_error

_MIN_ROW_COUNT = 4  # With fewer, neither mu nor sigma has a finite sd.
_MAX_PREDICTIVE_SKEWNESS = 0.5  # Up to this, a normal observation's interval is about right.
_MAX_PREDICTIVE_ZERO_FRACTION = 1 / 3  # Of nonnegative data, whose tail may be unobserved.
# For ten million rows with an sd of 1, floats near 1e9 are 4e-4 posterior sds apart.
_GRID_TOLERANCE = 1e-3
_SUPPORTS = {"mu": Support(), "sigma": Support(0)}


def _compute_log_density(row_count: float, mean: float, sd: float, point: Point) -> Array:
    log_ratio = point["sigma"].log_from_lower - np.log(sd)
    z_score = (point["mu"].value - mean) / point["sigma"].value
    squares = (row_count - 1) * np.expm1(-2 * log_ratio) + row_count * z_score**2
    return np.asarray(-(row_count + 1) * log_ratio - squares / 2)


@dataclass(frozen=True)
class NormalLikelihood(Likelihood):
    """The normal likelihood of one observation, with an unknown mean and sd."""

    function = "normal_mean"
    title = "normal mean"
    variable = "mu"
    nuisance_variables = ("sigma",)
    values_name = "observations"
    outcome_name = "observation"
    is_count = False

    @override
    def describe_totals(self, total: float, size: float) -> str:
        return format_count(size, "observation")

    @override
    def simulate(self, rng: np.random.Generator, parameters: Sequence[Array], size: Array) -> Array:
        mu, sigma = parameters
        return np.asarray(rng.normal(size * mu, np.sqrt(size) * sigma))  # The sum of `size` rows.

    @override
    def compute_row_log_likelihood(
        self, values: Array, parameters: Sequence[Array], size: Array
    ) -> Array:
        mu, sigma = parameters
        return np.asarray(Normal(values, sigma).logpdf(mu))


@dataclass(frozen=True, eq=False, repr=False)
class NormalMeanModel(BuiltInModel):
    """A mean and an sd for each group, every one of which has enough rows to estimate its sd."""

    dropped_groups_message: str | None = None  # Names the groups with rows that lack an sd.

    @cached_property
    def units(self) -> Observations:
        """The independent values: the rows, or with a design one for each of its units."""
        if self.design:
            return compute_pseudo_observations(self.observations, self.design)
        return self.observations

    @cached_property
    def moments(self) -> SampleMoments:
        """The sufficient statistics, with the skewness and the kurtosis."""
        return compute_sample_moments(self.units)

    @property
    @override
    def effective_sizes(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(self.moments.row_count / self.moments.sd**2)

    @override
    def describe_prior(self) -> str:
        return "flat in mu and in log sigma"

    @property
    @override
    def prior_unavailable_reason(self) -> str:
        return "its flat priors are improper. Give proper ones with custom_model."

    @cached_property
    @override
    def closed_form(self) -> Mapping[str, ParametricMarginal]:
        shape = self.observations.shape
        row_count, mean, sd, *_ = (value.reshape(shape) for value in self.moments)
        return {
            "mu": StudentT(row_count - 1, mean, sd / np.sqrt(row_count)),
            "sigma": InverseChi(row_count - 1, sd),
        }

    def _create_density(self, group_index: int) -> LogDensitySpec:
        row_count, mean, sd, *_ = (value[group_index] for value in self.moments)
        return LogDensitySpec(
            _SUPPORTS,
            partial(_compute_log_density, row_count, mean, sd),
            search_points={"mu": mean + np.array([-1, 1]) * sd, "sigma": np.array([0.5, 2]) * sd},
            tolerance=_GRID_TOLERANCE,
        )

    @property
    @override
    def densities(self) -> Sequence[LogDensitySpec]:
        return LazySequence(self._create_density, self.observations.group_count)

    def _convert_inits(self, values: Mapping[str, Array]) -> dict[str, Array]:
        _, mean, sd, *_ = self.moments
        return {
            "shift": (values.get("mu", mean) - mean) / sd,
            "log_ratio": np.log(values.get("sigma", sd) / sd),
        }

    @property
    @override
    def stan(self) -> StanProblem:
        row_count, mean, sd, *_ = self.moments
        return StanProblem(
            load_built_in_program("normal_mean.stan", tuple(_SUPPORTS)),
            {"groups": len(row_count), "n": row_count, "average": mean, "spread": sd},
            ParameterMapping(_SUPPORTS, self.observations.shape, self._convert_inits),
        )

    @cached_property
    @override
    def groups(self) -> Groups | None:
        if self.observations.labels is None:
            return None
        row_count, mean, *_ = self.moments
        if self.design:
            row_count, mean, *_ = compute_sample_moments(self.observations)
        totals = SufficientStatistics(mean * row_count, row_count)
        increments = np.array(self.closed_form["mu"].arguments)
        return Groups("mu", self.observations.labels, totals, row_count > 0, increments)

    @cached_property
    def _normality(self) -> NormalityChecks:
        unit_name = "clusters" if self.design and self.design.clusters else "rows"
        return NormalityChecks(self.moments, self.observations.labels, unit_name)

    @cached_property
    @override
    def check_failures(self) -> list[Problem]:
        if self.dropped_groups_message is None:
            return self._normality.failures
        dropped = Problem(ProblemCode.DROPPED_GROUP, self.dropped_groups_message)
        return [dropped, *self._normality.failures]

    @property
    @override
    def notes(self) -> list[str]:
        notes = super().notes + self._normality.mu_notes
        if self.design is None:
            return notes + self._normality.sigma_notes
        unit = "a cluster's mean" if self.design.clusters else "a row within its stratum"
        return [*notes, f"sigma is the effective sd of {unit}, and only scales mu's error."]

    @override
    def compute_log_prior(self, draws: Mapping[str, Array]) -> Array:
        sigma = draws["sigma"]
        return np.asarray(-np.log(sigma.reshape(*sigma.shape[:2], -1)).sum(axis=-1))

    @override
    def validate_predictable(self) -> None:
        super().validate_predictable()
        values = self.observations.values
        is_zero_inflated = (
            values.min() == 0 and np.mean(values == 0) > _MAX_PREDICTIVE_ZERO_FRACTION
        )
        if is_zero_inflated or self._normality.skewness.max() > _MAX_PREDICTIVE_SKEWNESS:
            raise InputError(
                "fit has skewed data, whose mean may be normal though one observation is not. Use "
                "the data's own quantiles, or model their shape in a Stan program."
            )

    @override
    def create_predictive(self, parameter: Marginal, group_index: int, size: Array) -> Marginal:
        # It depends on mu and sigma jointly, so every method uses the closed form.
        df, loc, scale = self.closed_form["mu"].get_element(group_index).arguments
        return StudentT(df, loc, scale * np.sqrt(df + 2))

    @property
    @override
    def fingerprint_content(self) -> object:
        messages = self.extra_notes
        if self.dropped_groups_message:
            messages = (*messages, self.dropped_groups_message)
        return {"notes": messages}, self.observations.fingerprint_content

    @override
    def to_record(self) -> Record:
        return {
            "function": self.function,
            "rows": self.observations.to_record(),
            "notes": self.extra_notes,
            "design": self.design and self.design.to_record(),
            "dropped": self.dropped_groups_message,
        }

    @classmethod
    @override
    def from_record(cls, record: Record) -> Self:
        observations = Observations.from_record(record["rows"], NormalLikelihood())
        return cls(
            observations,
            extra_notes=record["notes"],
            design=Design.from_record(record.get("design")),
            dropped_groups_message=record.get("dropped"),
        )


def _describe_dropped_groups(
    labels: Sequence[str], moments: SampleMoments, is_dropped: Array
) -> str:
    groups = (
        f"{labels[index]} ({format_count(moments.row_count[index], 'row')}, "
        f"mean {format_number(moments.mean[index])})"
        for index in np.flatnonzero(is_dropped).tolist()
    )
    return (
        f"The comparison omits {format_list(groups, 20)}, so it cannot name a winner: a group's sd "
        f"needs at least {_MIN_ROW_COUNT} rows that are not all equal. Collect more rows, remove "
        "such groups to compare only the others, or compare the share of rows above a threshold "
        "with beta_binomial."
    )


def normal_mean(
    observations: ArrayLike,
    *,
    groups: LabelColumn | None = None,
    strata: LabelColumn | None = None,
    clusters: LabelColumn | None = None,
) -> NormalMeanModel:
    """Define the model of a mean, such as of revenue or of time, whose sd is estimated too.

    The priors are flat in mu and in log sigma, and the model is::

        observations[i] ~ Normal(mu, sigma)
        mu | data ~ StudentT(n - 1, average, sd / sqrt(n))

    Parameters
    ----------
    observations : array_like
        One value for each row. They need not be normal, but a fit fails its diagnostics if they
        are too skewed for a difference between groups, or without `groups` for the mean.
    groups : array_like, optional
        A label for each row. Each label gets an independent `mu[label]` and `sigma[label]`. A
        group with under four rows or no variation is dropped, and the fit fails its diagnostics.
    strata : array_like, optional
        A label for each row, crossed with `groups`, such as a day or a segment. Groups are
        compared within strata, and each estimate is standardized to the same mix of them. Strata
        that lack a group are dropped, and counted in a note.
    clusters : array_like, optional
        A label for each row, for the unit that was sampled or assigned, such as a user. Each lies
        within one group, which needs at least four. The intervals allow for their correlation.

    Returns
    -------
    Model
        The model, to pass to `fit_exact`, `fit_grid` or `fit_mcmc`.

    Raises
    ------
    InputError
        If a value is not a finite number, or no group has four values that vary.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.normal_mean([7.1, 8.9, 8.4, 8.6]))
    >>> print(round(fit["mu"].mean(), 2))
    8.25
    """
    reject_misaligned_indexes(
        observations=observations, groups=groups, strata=strata, clusters=clusters
    )
    values = validate_float_array("observations", observations)
    columns = (observations, None)
    rows = create_observations(NormalLikelihood(), values, np.ones(()), groups, columns)
    rows, design = apply_design(rows, strata, clusters)
    model = NormalMeanModel(rows, design=design)
    row_count, mean, sd, *_ = model.moments
    is_usable = (row_count >= _MIN_ROW_COUNT) & (sd > np.spacing(abs(mean)))
    if not is_usable.any():
        rule = f"have at least {_MIN_ROW_COUNT} values that are not all equal"
        if rows.labels:
            rule += " in some group"
        raise create_parameter_error("observations", rule, values[:9].tolist())
    if is_usable.all() or rows.labels is None:
        return model
    if design:
        constant_labels = format_list(compress(rows.labels, ~is_usable), 4)
        detail = (
            f"must vary within each group to have strata or clusters, but not in {constant_labels}."
        )
        raise ParameterError("observations", detail)
    kept = rows.select_rows(is_usable[rows.group])
    new_indices = np.cumsum(is_usable) - 1
    labels = tuple(compress(rows.labels, is_usable))
    kept = replace(kept, group=new_indices[kept.group], labels=labels)
    message = _describe_dropped_groups(rows.labels, model.moments, ~is_usable)
    return NormalMeanModel(kept, dropped_groups_message=message)
