"""The posterior of functions of the parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from gridstan.analysis import joint
from gridstan.analysis.diagnose import FitLike, as_fit
from gridstan.columns import fill_masked
from gridstan.diagnosis import Diagnosis
from gridstan.engines.sampler_output import SamplerOutput
from gridstan.errors import InputError, ParameterError
from gridstan.fit import Fit, FitState, warn_on_failed_diagnostics
from gridstan.formatting import format_list
from gridstan.mcmc.fit import DrawsFit, McmcFit, create_numbered_labels
from gridstan.typing import Array, Record
from gridstan.validation import create_parameter_error

type DerivedFunction = Callable[[Mapping[str, Array]], ArrayLike]

_RESERVED_NAMES = ("chain", "draw", "lp__")  # In a DataTree and in `to_array`.


def _can_show_mixing(values: Array) -> bool:
    """Return False if most draws have one value: an indicator looks stuck in the best chains."""
    with np.errstate(invalid="ignore"):
        median = np.median(values, axis=(0, 1))
    return bool(((values == median).mean(axis=(0, 1)) < 0.5).all())


class DerivedFit(DrawsFit):
    """Functions of independent draws from another fit, laid out as one chain."""

    method = "derived"

    def __init__(
        self,
        output: SamplerOutput,
        description: str,
        source_diagnosis: Diagnosis,
        state: FitState,
        declared: Sequence[str] = (),
        settings: Record | None = None,
    ) -> None:
        """Store `declared`, the quantities whose convergence is checked."""
        labels = create_numbered_labels(output.draws)
        super().__init__(output, labels, declared=declared, settings=settings, state=state)
        self.method_description = description
        self._source_diagnosis = source_diagnosis

    def _describe_pass(self, diagnosis: Diagnosis) -> str:
        error = f" Its draws add an error of about {self.size[1] ** -0.5:.1g} sd."
        return self._source_diagnosis.pass_message.removesuffix(error) + error

    @override
    def _compute_diagnostics(self) -> Diagnosis:
        diagnosis = super()._compute_diagnostics()
        merged = self._source_diagnosis.merge(diagnosis)
        return replace(
            diagnosis,
            pass_message=self._describe_pass(diagnosis),
            failures=list(dict.fromkeys(merged.failures)),
            notes=list(dict.fromkeys(merged.notes)),
        )


class DerivedMcmcFit(DerivedFit, McmcFit):
    """Functions of another fit's chains."""

    @override
    def _describe_pass(self, diagnosis: Diagnosis) -> str:
        return diagnosis.pass_message if self.declared else self._source_diagnosis.pass_message

    @override
    def _get_tail_critical_variables(self) -> Sequence[str]:
        return self.names.displayed_variables


class _LazyDraws(Mapping[str, Array]):
    """The argument of a derived function. A variable is drawn only if the function reads it."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.size = joint.get_aligned_size(fit)
        self.draw_count = self.size[0] * self.size[1]

    def __getitem__(self, name: str) -> Array:
        rows = joint.get_aligned_draws(self.fit, self.fit.names.expand(name))
        return rows.T.reshape(self.draw_count, *self.fit[name].shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self.fit.variables)

    def __len__(self) -> int:
        return len(self.fit.variables)


def _evaluate_function(name: str, function: DerivedFunction, draws: _LazyDraws) -> Array:
    """Return the values of `function`, with shape (chain, draw, *shape)."""
    if name in _RESERVED_NAMES or not name or set(name) & set("/[]"):
        raise InputError(
            "A quantity's name must have no slash or square bracket, and differ from "
            f"{format_list(_RESERVED_NAMES)}, got {name!r}."
        )
    if not callable(function):
        rule = 'be a function, such as lambda p: 1 / p["theta"]'
        raise create_parameter_error(name, rule, function)
    with np.errstate(all="ignore"):  # The diagnosis reports any NaN.
        values = fill_masked(function(draws))
    if values.dtype.kind not in "biuf" or values.shape[:1] != (draws.draw_count,):
        raise ParameterError(
            name,
            f"must return a number for each of the {draws.draw_count:,} draws along the first "
            f"axis, got {values.dtype} of shape {values.shape}.",
        )
    return values.astype(float).reshape(*draws.size, *values.shape[1:])


def derive(fit: FitLike, /, **functions: DerivedFunction) -> DerivedFit:
    """Compute the posterior of functions of the parameters.

    Parameters
    ----------
    fit : Fit, DataTree or CmdStanMCMC
        The source. Its chains are kept; a fit without chains gives up to 400,000 independent draws.
    **functions : callable
        Each maps names, such as `theta` or `theta[B]`, of arrays with the draws along the first
        axis, to such an array. Its keyword names the result.

    Returns
    -------
    Fit
        A fit of the results, which has the source's problems and its own checks for NaN and heavy
        tails. `contrast` knows that it depends on the source.

    Raises
    ------
    InputError
        If a function does not return a number for each draw.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial(30, 100))
    >>> odds = gs.derive(fit, odds=lambda p: p["theta"] / (1 - p["theta"]))
    >>> print(round(odds["odds"].mean(), 2))
    0.44
    """
    source = as_fit(fit, "fit")
    if not functions:
        raise InputError('derive needs a function, as in inverse=lambda p: 1 / p["theta"].')
    draws = _LazyDraws(source)
    values = {name: _evaluate_function(name, functions[name], draws) for name in functions}
    state = FitState(lineage=source.lineage)
    derived: DerivedFit
    if isinstance(source, McmcFit):
        derived = DerivedMcmcFit(
            replace(source.output, draws=values, warmup_draws={}, warmup_statistics={}),
            f"derived from {source.method_description}",
            source.diagnosis,
            state,
            declared=[name for name in values if _can_show_mixing(values[name])],
            settings=source.settings,
        )
    else:
        derived = DerivedFit(
            SamplerOutput(draws=values, statistics={}, transitions={}),
            f"derived from {draws.draw_count:,} independent draws ({source.method_description})",
            source.diagnosis,
            state,
        )
    return warn_on_failed_diagnostics(derived)
