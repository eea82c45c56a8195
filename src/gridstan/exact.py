"""The closed-form method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast, override

import numpy as np
import pandas as pd

from gridstan.diagnosis import Diagnosis
from gridstan.distributions.parametric import ParametricMarginal
from gridstan.fit import (
    Fit,
    FitState,
    IndicesByVariable,
    summarize_marginal,
    warn_on_failed_diagnostics,
)
from gridstan.models.model import Model, require_model
from gridstan.rng import RngFactory
from gridstan.typing import Array


class ExactFit(Fit):
    """A posterior whose marginals are parametric distributions."""

    method = "exact"
    model: Model

    def __init__(
        self,
        model: Model,
        closed_form: Mapping[str, ParametricMarginal],
        state: FitState | None = None,
    ) -> None:
        super().__init__(model, state)
        self._set_variables(closed_form, {})
        self.closed_form = closed_form
        first = next(iter(closed_form.values()))
        self.method_description = "exact" if first.shape else f"exact, {first}"

    @override
    def _compute_diagnostics(self) -> Diagnosis:
        return Diagnosis(pass_message="this is the closed form.")

    @override
    def _draw(
        self, indices: IndicesByVariable, size: int, rng_factory: RngFactory
    ) -> dict[str, Array]:
        def draw_groups(variable: str, rng: np.random.Generator, group_indices: Array) -> Array:
            marginal = self.closed_form[variable]
            arguments = (np.ravel(argument)[group_indices] for argument in marginal.arguments)
            return type(marginal)(*arguments).draw(rng, (len(group_indices), size))

        if len(indices) > 1:  # A group's variables are joint only if it has its own generator.
            rng_factory = replace(rng_factory, share_across_groups=False)
        return {
            name: rng_factory.draw_by_group(partial(draw_groups, name), group_indices, size)
            for name, group_indices in indices.items()
        }

    @override
    def _create_display_table(self, names: Sequence[str]) -> pd.DataFrame:
        # Shows the prior above the posterior, each with its parameters.
        if not self.model.priors:
            return super()._create_display_table(names)
        ((variable, posterior),) = self.closed_form.items()
        prior = cast(ParametricMarginal, self.model.priors[variable])
        marginals = {}
        if not prior.shape:
            marginals["prior" if self.groups else f"{variable}, prior"] = prior
        for index, name in enumerate(names):
            if prior.shape:
                marginals[f"{name}, prior"] = prior.get_element(index)
            marginals[f"{name}, posterior"] = posterior.get_element(index)
        rows = [
            marginal.format_params() | summarize_marginal(marginal)
            for marginal in marginals.values()
        ]
        return pd.DataFrame(rows, index=list(marginals))


def fit_exact(model: Model) -> ExactFit:
    """Compute the posterior in closed form.

    Parameters
    ----------
    model : Model
        A `beta_binomial`, `gamma_poisson` or `normal_normal` with a conjugate prior, or a
        `normal_mean`.

    Returns
    -------
    Fit
        The posterior. Each marginal has `params`, and the fit can be the `prior` of a later model.

    Raises
    ------
    InputError
        If the model has no closed form.

    Warns
    -----
    ApproximationWarning
        If the data contradict the model or the prior.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial(9, 10, alpha=2, beta=2))
    >>> print(round(fit["theta"].mean(), 3))
    0.786
    """
    model = require_model(model)
    if model.closed_form is None:
        raise model.create_unsupported_method_error("exact")
    return warn_on_failed_diagnostics(ExactFit(model, model.closed_form))
