"""The interface of a posterior, whichever method computed it."""

import os
import uuid
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gridstan.diagnosis import Diagnosis
from gridstan.distributions.marginal import Marginal, Provenance
from gridstan.errors import ApproximationWarning, ParameterError
from gridstan.formatting import format_count, format_list, format_table_html, format_table_text
from gridstan.memory import check_available_memory
from gridstan.models.groups import POPULATION_VARIABLES, Groups, PooledGroups
from gridstan.models.model import Model
from gridstan.parameter_index import AxisLabels, ParameterIndex, ParameterSelection
from gridstan.rng import DEFAULT_SEED, RngFactory, compute_fingerprint
from gridstan.typing import Array, Floats
from gridstan.validation import (
    validate_choice,
    validate_integer,
    validate_probability,
    validate_seed,
)

type IndicesByVariable = Mapping[str, Sequence[int]]  # Flat indices of some variables' elements.

_MAX_DISPLAYED_ROWS = 12
_SUMMARY_COLUMNS = ["mean", "sd", "median", "mode", "lower", "upper"]


@dataclass(frozen=True, kw_only=True)
class FitState:
    """What a fit takes from a file or from its source fit, instead of computing it."""

    # Fits whose draws are aligned share this. It is not a hash: two arms may have the same data.
    lineage: str = field(default_factory=lambda: uuid.uuid4().hex)
    diagnosis: Diagnosis | None = None
    fingerprint: int | None = None
    groups: Groups | None = None  # The model's may differ, if its design effects are recomputed.


class Fit(ABC):
    """A posterior: marginals, joint draws and a diagnosis.

    `fit["theta"]` is the marginal of a variable, and `fit["theta[B]"]` that of an element. Both
    have SciPy's methods, such as `mean`, `cdf` and `interval`.

    Attributes
    ----------
    model : Model or None
        What was fitted; None for derived quantities and for draws from elsewhere.
    parameters : list of str
        The name of every element.
    diagnosis : Diagnosis
        Whether to trust the fit.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([12, 19], 100, groups=["A", "B"]))
    >>> fit["theta[B]"]
    Beta(20, 82)
    """

    method: ClassVar[str]
    method_description: str  # The method and its settings, in one line.
    variables: Mapping[str, Marginal]
    names: ParameterIndex

    def __init__(self, model: Model | None, state: FitState | None) -> None:
        """Store the inputs. A subclass then calls `_set_variables`."""
        self.model = model
        self._state = state or FitState()
        self.lineage = self._state.lineage
        self.groups = self._state.groups or (model.groups if model else None)
        self._summary_cache: dict[tuple[str, float, str], pd.DataFrame] = {}

    def _set_variables(self, variables: Mapping[str, Marginal], labels: AxisLabels) -> None:
        """Store the marginals. The axes of a grouped model's arrays ignore `labels`."""
        if self.groups:
            axes = [self.groups.labels]
            labels = {name: axes for name, marginal in variables.items() if marginal.shape}
        self.variables = variables
        self.names = ParameterIndex({name: labels.get(name, ()) for name in variables})

    @abstractmethod
    def _compute_diagnostics(self) -> Diagnosis:
        """Check the method's computation, but not the model."""

    @abstractmethod
    def _draw(
        self, indices: IndicesByVariable, size: int, rng_factory: RngFactory
    ) -> Mapping[str, Iterable[Array]]:
        """Return `size` joint draws of each requested element of the fitted variables."""

    def _get_fingerprint_content(self) -> object:
        """Return what distinguishes this fit from others of the same model and method."""
        return None

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """The checks of the model's data and prior, and of the method's computation."""
        if self._state.diagnosis is not None:
            return self._state.diagnosis
        diagnosis = self._compute_diagnostics()
        if self.model is None:
            return diagnosis
        failures = self.model.run_checks(self.continuous.variables) + diagnosis.failures
        return replace(diagnosis, failures=failures, notes=self.model.notes + diagnosis.notes)

    @cached_property
    def rng_factory(self) -> RngFactory:
        """The source of this fit's random numbers."""
        if self._state.fingerprint is not None:
            return RngFactory(self._state.fingerprint)
        model_fingerprint = self.model and self.model.fingerprint
        content = self._get_fingerprint_content()
        return RngFactory(compute_fingerprint(self.method, model_fingerprint, content))

    @property
    def pooled_groups(self) -> PooledGroups | None:
        """The groups, if the model is hierarchical."""
        return self.groups if isinstance(self.groups, PooledGroups) else None

    @property
    def continuous(self) -> Fit:
        """The posterior that given grid points approximate; for any other fit, the fit itself."""
        return self

    @property
    def parameters(self) -> list[str]:
        """The name of every element, such as `theta[B]`."""
        return list(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Marginal:
        if name in self.variables:
            marginal = self.variables[name]
        else:
            variable, index = self.names.locate(name)
            marginal = self.variables[variable].get_element(index)
        return marginal.with_provenance(Provenance(self, name))

    def summary(
        self,
        prob: float = 0.95,
        interval: Literal["eti", "hdi"] = "eti",
        *,
        parameters: ParameterSelection = None,
    ) -> pd.DataFrame:
        """Summarize the posterior of each parameter.

        Parameters
        ----------
        prob : float, default 0.95
            The probability of the interval.
        interval : {"eti", "hdi"}, default "eti"
            The equal-tailed interval, or the shortest single interval.
        parameters : str or sequence of str, optional
            Variables or elements. The default is all.

        Returns
        -------
        pandas.DataFrame
            A row for each element, with `mean`, `sd`, `median`, `mode`, `lower` and `upper`.

        Examples
        --------
        >>> import gridstan as gs
        >>> fit = gs.fit_exact(gs.beta_binomial(9, 10, alpha=2, beta=2))
        >>> fit.summary().loc["theta", ["lower", "upper"]].round(3).tolist()
        [0.546, 0.95]
        """
        validate_probability("prob", prob)
        validate_choice("interval", interval, ("eti", "hdi"))
        tables = []
        for name in self.names.resolve(parameters):
            key = (name, prob, interval)
            if key not in self._summary_cache:
                self._summary_cache[key] = tabulate_marginals(
                    self, name, lambda _, marginal: summarize_marginal(marginal, prob, interval)
                )
            tables.append(self._summary_cache[key])
        if not tables:
            return pd.DataFrame(columns=_SUMMARY_COLUMNS)
        if len(tables) == 1:  # Faster than concat.
            return tables[0].copy()
        return pd.concat(tables)

    def _draw_with_pooled_rates(
        self, groups: PooledGroups, indices: IndicesByVariable, size: int, rng_factory: RngFactory
    ) -> Mapping[str, Iterable[Array]]:
        draws = self._draw({name: [0] for name in POPULATION_VARIABLES}, size, rng_factory)
        population_draws = {name: row for name, (row,) in draws.items()}
        rates = groups.draw_rates(population_draws, indices.get(groups.variable, []), rng_factory)
        return {**draws, groups.variable: rates}

    def draw_joint(self, names: Sequence[str], size: int, rng_factory: RngFactory) -> Array:
        """Return a row of draws for each element. No row depends on which others are requested."""
        check_available_memory(size, len(names))
        if not names:
            return np.empty((0, size))
        locations = [self.names.locate(name) for name in names]
        indices: dict[str, list[int]] = {}
        for variable, index in dict.fromkeys(locations):
            indices.setdefault(variable, []).append(index)
        if self.pooled_groups:
            draws = self._draw_with_pooled_rates(self.pooled_groups, indices, size, rng_factory)
        else:
            draws = self._draw(indices, size, rng_factory)
        rows = {name: dict(zip(indices[name], draws[name], strict=True)) for name in indices}
        return np.array([rows[variable][index] for variable, index in locations])

    def sample(
        self, size: int, seed: int = DEFAULT_SEED, *, parameters: ParameterSelection = None
    ) -> pd.DataFrame:
        """Draw from the joint posterior, with replacement.

        Parameters
        ----------
        size : int
            The number of draws.
        seed : int, default 89756
            The seed. Samples of different models are independent even with the same seed.
        parameters : str or sequence of str, optional
            Variables or elements. The default is all. Requesting fewer changes no column.

        Returns
        -------
        pandas.DataFrame
            A row for each draw, and a column for each element.

        Examples
        --------
        >>> import gridstan as gs
        >>> gs.fit_exact(gs.beta_binomial(9, 10)).sample(1000).shape
        (1000, 1)
        """
        names = self.names.expand(parameters)
        size = validate_integer("size", size, 1, 10**12)
        draws = self.draw_joint(names, size, replace(self.rng_factory, seed=validate_seed(seed)))
        return pd.DataFrame(draws.T, columns=names, copy=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Save the fit, with its model and data, as one netCDF file that `load` and ArviZ open.

        Parameters
        ----------
        path : str or path
            The file to write or replace. If the save fails, an existing file is left unchanged.

        Returns
        -------
        pathlib.Path
            The file that was written.

        Raises
        ------
        InputError
            If `path` is not writable, or ends in .csv.

        Examples
        --------
        >>> import gridstan as gs
        >>> gs.fit_exact(gs.beta_binomial(9, 10)).save("coin.nc").name
        'coin.nc'
        """
        from gridstan.storage.netcdf import save_fit  # The only import from a higher layer.

        return save_fit(self, path)

    def _create_display_table(self, names: Sequence[str]) -> pd.DataFrame:
        return self.summary(parameters=names)

    def _format_display(self, format_table: Callable[[pd.DataFrame], str]) -> tuple[str, str, str]:
        """Return the title, the table, and a footer that lists what the table omits."""
        title = self.method_description
        if self.model:
            title = f"{self.model.title} posterior: {title}"
        displayed = self.names.displayed_variables
        names = self.names.expand(displayed)
        omitted = [name for name in self.variables if name not in displayed]
        if len(names) > _MAX_DISPLAYED_ROWS:
            omitted.insert(0, format_count(len(names) - _MAX_DISPLAYED_ROWS, "more row"))
        table = ""
        if names:
            table = format_table(self._create_display_table(names[:_MAX_DISPLAYED_ROWS]))
        footer = f"... and {format_list(omitted)} in .summary()" if omitted else ""
        return title, table, footer

    def __repr__(self) -> str:
        parts = [*self._format_display(format_table_text), self.diagnosis.to_text()]
        return "\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        title, table, footer = self._format_display(format_table_html)
        diagnosis = self.diagnosis.to_html()
        return f"<p><b>{escape(title)}</b></p>{table}<p>{escape(footer)}</p>{diagnosis}"


def summarize_marginal(
    marginal: Marginal, prob: float = 0.95, interval: str = "eti"
) -> dict[str, Floats]:
    """Return the columns of `Fit.summary` for `marginal`."""
    if interval == "hdi":
        median = marginal.median()
        lower, upper = marginal.hdi(prob)
    else:
        tail = (1 - prob) / 2
        median, lower, upper = marginal.compute_quantiles(0.5, tail, 1 - tail)
    values = [marginal.mean(), marginal.std(), median, marginal.mode(), lower, upper]
    return dict(zip(_SUMMARY_COLUMNS, values, strict=True))


def tabulate_marginals(
    fit: Fit,
    selection: ParameterSelection,
    compute_columns: Callable[[str, Marginal], Mapping[str, ArrayLike]],
) -> pd.DataFrame:
    """Return a row for each selected element, from the columns of each name and its marginal."""
    parts: dict[str, list[Array]] = {}
    for name in fit.names.resolve(selection):
        # fit[name] is a copy, on which cached statistics would be lost.
        marginal = fit.variables[name] if name in fit.variables else fit[name]
        for column, values in compute_columns(name, marginal).items():
            parts.setdefault(column, []).append(np.broadcast_to(values, marginal.shape).ravel())
    columns = {column: np.concatenate(arrays) for column, arrays in parts.items()}
    index = pd.Index(fit.names.expand(selection), name="parameter")
    return pd.DataFrame(columns, index, copy=False)


def warn_on_failed_diagnostics[FitType: Fit](fit: FitType) -> FitType:
    """Return `fit`, after one warning at the user's call if it failed."""
    if not fit.diagnosis.ok:
        warnings.warn(fit.diagnosis.to_text(), ApproximationWarning, stacklevel=3)
    return fit


def require_fit(fit: object) -> Fit:
    """Return `fit` if it is one."""
    if not isinstance(fit, Fit):
        detail = f"must be a fit from fit_exact, fit_grid or fit_mcmc, got a {type(fit).__name__}."
        raise ParameterError("fit", detail)
    return fit
