"""Fits that are made of draws: independent ones, or Markov chains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, override

import numpy as np
import pandas as pd

from gridstan.diagnosis import Diagnosis, Problem, ProblemCode
from gridstan.distributions.empirical import EmpiricalMarginal
from gridstan.distributions.marginal import Marginal
from gridstan.engines.sampler_output import SamplerOutput
from gridstan.fit import Fit, FitState, IndicesByVariable
from gridstan.formatting import format_count
from gridstan.mcmc.convergence import check_convergence
from gridstan.mcmc.diagnostics import check_finite, check_tails, check_transitions
from gridstan.models.built_in import BuiltInModel
from gridstan.models.coordinates import Coordinates
from gridstan.models.groups import PooledGroups
from gridstan.models.model import Model
from gridstan.models.stan_model import StanModel
from gridstan.parameter_index import AxisLabels
from gridstan.rng import DEFAULT_SEED, RngFactory
from gridstan.stan.program import ENGINE_TITLES
from gridstan.typing import Array, Record
from gridstan.validation import validate_integer

if TYPE_CHECKING:  # Imported on use, with ArviZ, since they take a second.
    from xarray import DataTree

_MAX_SAVED_RATE_DRAWS = 5_000_000  # 40 MB of pooled rates, which can be drawn again on loading.
_FINGERPRINT_DRAW_COUNT = 4  # A chain's first draws distinguish one run from any other.


def create_numbered_labels(draws: Mapping[str, Array]) -> AxisLabels:
    """Label the axes of each variable with Stan's indices, which start at 1."""
    coordinates = Coordinates()
    return {name: coordinates.get_labels(name, values.shape[2:]) for name, values in draws.items()}


class DrawsFit(Fit):
    """A posterior that is known through draws of shape (chain, draw, *shape).

    Attributes
    ----------
    settings : mapping
        The engine, the seed, the size of the run, and any option that is not a default.
    datatree : xarray.DataTree
        The draws in ArviZ's container.
    """

    def __init__(
        self,
        output: SamplerOutput,
        labels: AxisLabels,
        *,
        model: Model | None = None,
        declared: Sequence[str] | None = None,
        settings: Record | None = None,
        state: FitState | None = None,
    ) -> None:
        """Store `declared`, the variables that are parameters, or None if those are unknown."""
        super().__init__(model, state)
        self.output = output
        self.declared = declared
        self.settings = dict(settings or {})
        if isinstance(model, StanModel) and self.settings.get("engine") == "stanli":
            self.settings["draft"] = True  # Derived fits and the DataTree inherit the settings.
        self.draws = output.draws
        self.statistics = output.statistics  # The sampler's, under ArviZ's names.
        self.size = output.size  # The number of chains, and of kept draws in each.
        mapping = model.stan.parameter_mapping if model and model.stan else None
        supports = mapping.supports if mapping else {}
        self._marginals = {
            name: EmpiricalMarginal(values, supports.get(name))
            for name, values in self.draws.items()
        }
        variables: dict[str, Marginal] = dict(self._marginals)
        if groups := self.pooled_groups:
            variables[groups.variable] = self._create_rate_marginal(groups)
        self._set_variables(variables, labels)

    def _create_rate_marginal(self, groups: PooledGroups) -> Marginal:
        marginals = self._marginals.values()
        ess = np.min([marginal.compute_statistic("ess_bulk") for marginal in marginals])
        flat_draws = {name: values.ravel() for name, values in self.draws.items()}
        return groups.create_rate_marginal(flat_draws, np.ones(np.prod(self.size)), ess)

    @override
    def _get_fingerprint_content(self) -> object:
        return [values[:, :_FINGERPRINT_DRAW_COUNT] for values in self.draws.values()]

    @property
    def _aligned_rng_factory(self) -> RngFactory:
        """For random numbers that go with this fit's own draws."""
        return replace(self.rng_factory, seed=self.settings.get("seed", DEFAULT_SEED))

    @override
    def _compute_diagnostics(self) -> Diagnosis:
        finite = check_finite(self.output, self._marginals, self.names)
        return finite.merge(
            check_tails(self._marginals, self.names, self.names.displayed_variables)
        )

    @override
    def _draw(
        self, indices: IndicesByVariable, size: int, rng_factory: RngFactory
    ) -> dict[str, list[Array]]:
        rows = rng_factory.create_shared_rng().integers(np.prod(self.size), size=size)
        return {
            name: [self._marginals[name].get_element(i).values.ravel()[rows] for i in indices[name]]
            for name in indices
        }

    def _draw_rates(self, draws: Mapping[str, Array], group_indices: Sequence[int]) -> Array:
        """Draw pooled rates of shape (chain, draw, group), given the population's `draws`."""
        assert self.pooled_groups is not None
        flat_draws = {name: values.ravel() for name, values in draws.items()}
        rates = self.pooled_groups.draw_rates(flat_draws, group_indices, self._aligned_rng_factory)
        return rates.T.reshape(self.size[0], -1, len(group_indices))

    @cached_property
    def _draws_with_rates(self) -> Mapping[str, Array]:
        if self.pooled_groups is None:
            return self.draws
        rates = self._draw_rates(self.draws, range(len(self.pooled_groups.labels)))
        return {**self.draws, self.pooled_groups.variable: rates}

    def get_draws(self, name: str, warmup: bool = False) -> EmpiricalMarginal:
        """Return the kept draws, or the saved warm-up, of one element or of `lp__`."""
        draws = self.output.warmup_draws if warmup else self.draws
        if name == "lp__" and "lp" in self.statistics:
            statistics = self.output.warmup_statistics if warmup else self.statistics
            return EmpiricalMarginal(statistics["lp"])
        if name in self._marginals and not warmup:  # This one has cached statistics.
            return self._marginals[name]
        variable, index = self.names.locate(name)
        support = self.variables[variable].support
        if variable in draws:
            return EmpiricalMarginal(draws[variable], support).get_element(index)
        return EmpiricalMarginal(self._draw_rates(draws, [index])[:, :, 0], support)

    def to_array(self) -> Array:
        """Return all draws in one array, as rstan's `as.array` does.

        Returns
        -------
        numpy.ndarray
            The axes are iteration, chain and parameter. The last has `parameters`, then `lp__`.

        Examples
        --------
        >>> import gridstan as gs
        >>> gs.fit_mcmc(gs.beta_binomial(9, 10)).to_array().shape
        (5000, 4, 2)
        """
        arrays = list(self._draws_with_rates.values())
        if "lp" in self.statistics:
            arrays.append(self.statistics["lp"])
        return np.concatenate([EmpiricalMarginal(values).by_element for values in arrays]).T

    def head(self, n: int = 5, parameter: str | None = None) -> pd.DataFrame:
        """Return the first kept iterations of one parameter.

        Parameters
        ----------
        n : int, default 5
            The number of iterations.
        parameter : str, optional
            An element, or "lp__". The default is the first parameter.

        Returns
        -------
        pandas.DataFrame
            A row for each iteration, and a column for each chain.

        Examples
        --------
        >>> import gridstan as gs
        >>> list(gs.fit_mcmc(gs.beta_binomial(9, 10)).head().columns)
        ['chain 1', 'chain 2', 'chain 3', 'chain 4']
        """
        name = self.parameters[0] if parameter is None else parameter
        values = self.get_draws(name).values[:, : validate_integer("n", n, 1, 10**9)].T
        table = pd.DataFrame(values, range(1, len(values) + 1), range(1, self.size[0] + 1))
        return table.add_prefix("chain ").rename_axis(index="iteration", columns=name)

    def to_datatree(self, *, compact: bool = False) -> DataTree:
        """Return ArviZ's container.

        If `compact`, omit what a loaded built-in fit creates again: the groups for model checking,
        and the rates of many pooled groups.
        """
        from gridstan.mcmc import datatree, model_checking

        output = self.output
        group_count = len(self.groups.labels) if self.groups else 0
        if not compact or group_count * np.prod(self.size) <= _MAX_SAVED_RATE_DRAWS:
            output = replace(output, draws=self._draws_with_rates)
        coordinates = Coordinates()
        if self.groups:
            dims = {name: ["group"] for name, marginal in self.variables.items() if marginal.shape}
            coordinates = Coordinates({"group": self.groups.labels}, dims)
        if not isinstance(self.model, BuiltInModel):
            data: Record = {}
            if isinstance(self.model, StanModel):
                data = self.model.data
                coordinates = self.model.coordinates.link_observed_dims(data, output.draws)
            groups = model_checking.collect_program_groups(data, output.draws, coordinates)
        elif compact:
            groups = model_checking.CheckingGroups(
                omitted="What a loaded fit's datatree recreates."
            )
        else:
            rng = self._aligned_rng_factory.create_shared_rng()
            groups = model_checking.compute_built_in_groups(self.model, output.draws, rng)
        attributes = {**self.settings, datatree.LINEAGE_ATTRIBUTE: self.lineage}
        return datatree.create_datatree(
            output, self.names.labels, coordinates, groups, self.declared, attributes
        )

    @cached_property
    def datatree(self) -> DataTree:
        """ArviZ's container, with the groups that its predictive plots, `loo` and `psense` read.

        If a built-in model lacks any of them, the attribute `left_out` gives the reason.
        """
        return self.to_datatree()


class McmcFit(DrawsFit):
    """A posterior that is known through Markov chains, from gridstan or from elsewhere."""

    method = "mcmc"

    @cached_property
    def method_description(self) -> str:  # type: ignore[override]
        """The size of the run, with its seed and engine if those are known."""
        chain_count, draw_count = self.size
        text = f"MCMC, {format_count(chain_count, 'chain')} × "
        if "iterations" in self.settings and "seed" in self.settings:
            text += f"{self.settings['iterations']:,} iterations ({draw_count:,} kept), "
            text += f"seed {self.settings['seed']}"
        else:
            text += f"{draw_count:,} draws"
        if engine := ENGINE_TITLES.get(str(self.settings.get("engine"))):
            text += f", by {engine}"
        return text

    def _get_tail_critical_variables(self) -> Sequence[str]:
        """Return the variables whose heavy tail fails the fit; others only get a note."""
        return self.names.displayed_variables if self.declared is None else self.declared

    @override
    def _compute_diagnostics(self) -> Diagnosis:
        # Convergence is checked on the parameters, or on all variables if those are unknown.
        is_declared = self.declared is not None
        declared = self._marginals if self.declared is None else self.declared
        parameters = {name: draws for name, draws in self._marginals.items() if name in declared}
        derived = {name: draws for name, draws in self._marginals.items() if name not in declared}
        rejections = [
            f"Stan rejected {count:,} proposals, warm-up included: {text}"
            for text, count in self.output.rejections
        ]
        diagnosis = Diagnosis(notes=rejections, is_draft="draft" in self.settings)
        if parameters:
            convergence = check_convergence(self.output, parameters, self.names, is_declared)
        elif is_declared:
            message = "the program has no parameters, so its draws are independent."
            convergence = Diagnosis(pass_message=message)
        else:
            problem = Problem(ProblemCode.CONVERGENCE, "There are no parameters to check.")
            convergence = Diagnosis(failures=[problem])
        pass_message = convergence.pass_message
        if parameters and derived:
            pass_message += " Convergence was checked on the parameters, not on derived quantities."
        diagnosis = diagnosis.merge(convergence, check_finite(self.output, derived, self.names))
        if parameters:
            max_treedepth = self.settings.get("max_treedepth")
            diagnosis = diagnosis.merge(check_transitions(self.output, max_treedepth))
        if not isinstance(self.model, BuiltInModel):  # A built-in's moments are all finite.
            critical = self._get_tail_critical_variables()
            diagnosis = diagnosis.merge(check_tails(self._marginals, self.names, critical))
        return replace(diagnosis, table=convergence.table, pass_message=pass_message)

    @override
    def _create_display_table(self, names: Sequence[str]) -> pd.DataFrame:
        table = super()._create_display_table(names)
        table[["rhat", "ess_bulk"]] = [
            [draws.compute_statistic("rhat_rank"), draws.compute_statistic("ess_bulk")]
            for draws in map(self.get_draws, names)
        ]
        return table
