"""The marginal likelihood of a model's data."""

import numpy as np
from scipy import special

from gridstan.distributions.parametric import ParametricMarginal
from gridstan.errors import ParameterError
from gridstan.fit import Fit, require_fit
from gridstan.grid.fit import GridFit
from gridstan.models.conjugate import ConjugateModel


def _integrate_grid(fit: Fit, problems: list[str]) -> float:
    """Return the log integral of the grid's unnormalized density, unless there are `problems`."""
    assert isinstance(fit, GridFit)
    if problems:
        detail = f"failed its diagnostics, so its evidence may be wrong: {problems[0]}"
        raise ParameterError("fit", detail)
    if not fit.adaptive_results:  # The prior is discrete.
        return sum(float(special.logsumexp(grid.log_density)) for grid in fit.fixed_grids)
    return sum(result.log_total for result in fit.adaptive_results)


def _compute_conjugate_evidence(fit: Fit, model: ConjugateModel) -> float:
    if model.is_discounted:
        raise ParameterError(
            "fit",
            "has no valid evidence: effective totals are not a likelihood of the rows. Omit "
            "overdispersed, strata and clusters.",
        )
    if model.posterior and isinstance(model.prior, ParametricMarginal):
        # By Bayes' rule, p(rows) = p(rows | x) p(x) / p(x | rows) at any x.
        point = model.posterior.get_interior_point()
        log_ratio = model.prior.logpdf(point) - model.posterior.logpdf(point)
        log_likelihood = model.observations.compute_total_log_likelihood(np.reshape(point, -1))
        return log_likelihood + float(np.sum(log_ratio))
    assert isinstance(fit, GridFit)
    # A prior-data conflict does not make the integral wrong, so only the grid's problems count.
    problems = [problem for result in fit.adaptive_results for problem in result.problems]
    # The grid's likelihood omits constants, which its difference from the rows' restores.
    medians = np.reshape(fit.continuous[model.likelihood.variable].median(), -1)
    value = model.likelihood.family.support.wrap_value(medians)
    log_kernel = model.likelihood.compute_log_likelihood(model.totals, value, None)
    log_likelihood = model.observations.compute_total_log_likelihood(medians)
    return _integrate_grid(fit, problems) + log_likelihood - float(log_kernel.sum())


def log_evidence(fit: Fit) -> float:
    """Compute the log marginal likelihood of the rows, with every constant.

    This is the log of the integral of p(rows | parameter) p(parameter). The difference between
    two models of the same rows is their log Bayes factor.

    Parameters
    ----------
    fit : Fit
        A fit of a built-in or custom model whose prior is proper and was fixed before the data.

    Returns
    -------
    float
        The closed form for any fit of a conjugate model, and otherwise the grid's integral.

    Raises
    ------
    InputError
        If the model is pooled, overdispersed, a Stan program or a `normal_mean`, if it has strata,
        clusters or the default prior of `gamma_poisson`, or if its grid failed.

    Examples
    --------
    >>> import gridstan as gs
    >>> round(gs.log_evidence(gs.fit_exact(gs.beta_binomial(9, 10, alpha=2, beta=2))), 4)
    -2.6603
    """
    model = require_fit(fit).model
    if model is None:
        raise ParameterError("fit", "has no model, and so no evidence. Pass a fit of a model.")
    if model.prior_unavailable_reason:
        raise ParameterError("fit", f"has no valid evidence: {model.prior_unavailable_reason}")
    if isinstance(model, ConjugateModel):
        return _compute_conjugate_evidence(fit, model)
    return _integrate_grid(fit, fit.continuous.diagnosis.problems)
