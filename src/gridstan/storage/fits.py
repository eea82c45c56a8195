"""Convert a fit to and from its record.

A record holds results and not a recipe, since a later release may compute them another way. Its
keys are the file format: see `migrations.py` before changing one.
"""

from dataclasses import replace

import pandas as pd

from gridstan.analysis.derive import DerivedFit, DerivedMcmcFit
from gridstan.diagnosis import Diagnosis, Problem, ProblemCode
from gridstan.distributions.piecewise_polynomial import PiecewisePolynomialMarginal
from gridstan.distributions.transforms import Support
from gridstan.engines.sampler_output import SamplerOutput, StanMessage
from gridstan.exact import ExactFit
from gridstan.fit import Fit, FitState
from gridstan.grid.adaptive import AdaptiveGridResult
from gridstan.grid.fit import GridFit
from gridstan.grid.fixed import DiscreteGrid, FixedGrid
from gridstan.grid.quadrature import PanelGrid
from gridstan.mcmc.fit import DrawsFit, McmcFit
from gridstan.models.conjugate import ConjugateModel
from gridstan.models.custom_model import CustomModel
from gridstan.models.groups import PooledGroups
from gridstan.models.hierarchical import HierarchicalModel
from gridstan.models.log_density import LogDensitySpec, UnconstrainedLogDensity
from gridstan.models.model import Model
from gridstan.models.normal_mean import NormalMeanModel
from gridstan.models.prior_records import parametric_from_record, parametric_to_record
from gridstan.models.stan_model import StanModel
from gridstan.typing import Record

# Every other function creates a ConjugateModel.
_MODEL_CLASS_BY_FUNCTION: dict[str, type[Model]] = {
    "custom_model": CustomModel,
    "normal_mean": NormalMeanModel,
    "pooled_beta_binomial": HierarchicalModel,
    "pooled_gamma_poisson": HierarchicalModel,
    "stan_model": StanModel,
}


def model_from_record(record: Record) -> Model:
    """Invert `Model.to_record`."""
    function = record["function"]
    try:
        return _MODEL_CLASS_BY_FUNCTION.get(function, ConjugateModel).from_record(record)
    except ModuleNotFoundError as error:  # A conjugate model's module is named after its function.
        raise LookupError(f"unknown model function {function!r}") from error


def _diagnosis_to_record(diagnosis: Diagnosis) -> Record:
    return {
        "problems": diagnosis.problems,
        "codes": [failure.code.value for failure in diagnosis.failures],
        "notes": diagnosis.notes,
        "passed": diagnosis.pass_message,
        "draft": diagnosis.is_draft,
        "index": diagnosis.table.index.tolist(),
        "index_name": diagnosis.table.index.name,
        "columns": {name: column.to_numpy() for name, column in diagnosis.table.items()},
    }


def _diagnosis_from_record(record: Record) -> Diagnosis:
    index = pd.Index(record["index"], name=record["index_name"]) if record["index"] else None
    codes = map(ProblemCode, record["codes"])
    return Diagnosis(
        failures=list(map(Problem, codes, record["problems"], strict=True)),
        notes=record["notes"],
        pass_message=record["passed"],
        is_draft=record["draft"],
        table=pd.DataFrame(record["columns"], index),
    )


def _adaptive_grid_to_record(result: AdaptiveGridResult) -> Record:
    marginals = {
        name: (
            (marginal.support.lower, marginal.support.upper),
            marginal.edges,
            marginal.unnormalized_density,
            marginal.finite_moment_count,
        )
        for name, marginal in result.marginals.items()
    }
    return {
        "origin": result.joint.origin,
        "shear": result.joint.shear,
        "edges": result.joint.edges,
        "log_density": result.joint.log_density,
        "curves": marginals,
        "errors": result.errors,
        "log_total": result.log_total,
        "problems": result.problems,
        "notes": result.notes,
    }


def _adaptive_grid_from_record(record: Record, density: LogDensitySpec) -> AdaptiveGridResult:
    joint = PanelGrid(
        UnconstrainedLogDensity(density),
        record["origin"],
        record["shear"],
        record["edges"],
        record["log_density"],
    )
    marginals = {
        name: PiecewisePolynomialMarginal(Support(*bounds), *arguments)
        for name, (bounds, *arguments) in record["curves"].items()
    }
    return AdaptiveGridResult(
        joint, marginals, record["errors"], record["log_total"], record["problems"], record["notes"]
    )


def _grid_fit_from_record(record: Record, model: Model, state: FitState) -> GridFit:
    densities = list(model.densities or ())
    adaptive_results = list(
        map(_adaptive_grid_from_record, record["automatic"], densities, strict=False)
    )
    grid_class = FixedGrid if adaptive_results else DiscreteGrid
    fixed_grids = [
        grid_class(density, grid["axes"], grid["log_density"])
        for density, grid in zip(densities, record["given"], strict=False)
    ]
    return GridFit(model, densities, adaptive_results, fixed_grids, state)


def _draws_fit_to_record(fit: DrawsFit) -> Record:
    return {
        "draws": fit.output.draws,
        "statistics": fit.output.statistics,
        "warmup_draws": fit.output.warmup_draws,
        "warmup_statistics": fit.output.warmup_statistics,
        "transitions": fit.output.transitions,
        "share_seen": fit.output.recorded_transition_fraction,
        "rejections": fit.output.rejections,
        "failures": fit.output.failures,
        "stan_version": fit.output.stan_version,
        "labels": fit.names.labels,
        "declared": fit.declared,
        "settings": fit.settings,
        "has_chains": isinstance(fit, McmcFit),
        "how": fit.method_description,
    }


def _output_from_record(record: Record) -> SamplerOutput:
    return SamplerOutput(
        draws=record["draws"],
        statistics=record["statistics"],
        warmup_draws=record["warmup_draws"],
        warmup_statistics=record["warmup_statistics"],
        transitions=record["transitions"],
        recorded_transition_fraction=record["share_seen"],
        rejections=tuple(StanMessage(*message) for message in record["rejections"]),
        failures=tuple(StanMessage(*message) for message in record["failures"]),
        stan_version=record["stan_version"],
    )


def _results_to_record(fit: Fit) -> Record:
    if isinstance(fit, ExactFit):
        return {name: parametric_to_record(marginal) for name, marginal in fit.closed_form.items()}
    if isinstance(fit, GridFit):
        return {
            "automatic": list(map(_adaptive_grid_to_record, fit.adaptive_results)),
            "given": [
                {"axes": grid.axes, "log_density": grid.log_density} for grid in fit.fixed_grids
            ],
        }
    assert isinstance(fit, DrawsFit)
    return _draws_fit_to_record(fit)


def fit_to_record(fit: Fit) -> Record:
    """Return everything that `fit_from_record` needs."""
    return {
        "method": fit.method,
        "model": fit.model and fit.model.to_record(),
        "results": _results_to_record(fit),
        "increments": fit.pooled_groups and fit.pooled_groups.increments,
        "lineage": fit.lineage,
        "verdict": _diagnosis_to_record(fit.diagnosis),
        "fingerprint": fit.rng_factory.fingerprint,
    }


def fit_from_record(record: Record) -> Fit:
    """Create the fit that `record`, which has the current format, describes."""
    model = record["model"] and model_from_record(record["model"])
    groups = None
    if model and isinstance(model.groups, PooledGroups):
        groups = replace(model.groups, increments=record["increments"])
    diagnosis = _diagnosis_from_record(record["verdict"])
    state = FitState(
        lineage=record["lineage"],
        diagnosis=diagnosis,
        fingerprint=record["fingerprint"],
        groups=groups,
    )
    results = record["results"]
    if record["method"] == "exact":
        closed_form = {name: parametric_from_record(value) for name, value in results.items()}
        return ExactFit(model, closed_form, state)
    if record["method"] == "grid":
        return _grid_fit_from_record(results, model, state)
    output = _output_from_record(results)
    declared = results["declared"]
    settings = results["settings"]
    if record["method"] == "derived":
        fit_class = DerivedMcmcFit if results["has_chains"] else DerivedFit
        return fit_class(output, results["how"], diagnosis, state, declared, settings)
    return McmcFit(
        output, results["labels"], model=model, declared=declared, settings=settings, state=state
    )
