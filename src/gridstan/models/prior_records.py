"""Priors as stored in a file, which holds no code."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn, cast

import numpy as np
import scipy  # Its subpackages load on first use.

from gridstan.distributions.discrete import DiscreteMarginal
from gridstan.distributions.marginal import Marginal, MarginalArray
from gridstan.distributions.parametric import Beta, Gamma, Normal, ParametricMarginal
from gridstan.distributions.scipy_prior import ScipyPrior
from gridstan.distributions.student_t import InverseChi, StudentT
from gridstan.distributions.transforms import Support
from gridstan.errors import InputError
from gridstan.typing import Record

# A MarginalArray holds the discrete posteriors of an earlier fit's groups.
type Prior = ParametricMarginal | ScipyPrior | DiscreteMarginal | MarginalArray

_FAMILY_BY_NAME: dict[str, type[ParametricMarginal]] = {
    "beta": Beta,
    "gamma": Gamma,
    "normal": Normal,
    "t": StudentT,
    "inverse_chi": InverseChi,
}
_NAME_BY_FAMILY = {family: name for name, family in _FAMILY_BY_NAME.items()}
_LOG_DENSITY_ATOL = 1e-6  # Allows for another release of SciPy, or another machine.


@dataclass(frozen=True)
class UnserializedCallable:
    """A placeholder, in a loaded model, for a function or a distribution that was Python code."""

    description: str

    def __call__(self, *_: object) -> NoReturn:
        """Raise, since the code is not available."""
        raise InputError(
            f"This needs {self.description}, which is code, and a saved fit holds none. Create the "
            "model again in Python, and fit that."
        )

    logpdf = cdf = sf = ppf = mean = std = __call__


def is_unserialized(prior: Marginal) -> bool:
    """Return whether `prior` was loaded without its distribution."""
    return isinstance(prior, ScipyPrior) and isinstance(prior.distribution, UnserializedCallable)


def parametric_to_record(marginal: ParametricMarginal) -> Record:
    """Return the family and the parameters of `marginal`."""
    return {"family": _NAME_BY_FAMILY[type(marginal)], "arguments": marginal.arguments}


def parametric_from_record(record: Record) -> ParametricMarginal:
    """Invert `parametric_to_record`."""
    return _FAMILY_BY_NAME[record["family"]](*record["arguments"])


def _scipy_prior_to_record(prior: ScipyPrior) -> Record:
    record = {
        "text": repr(prior),
        "support": (prior.support.lower, prior.support.upper),
        "quantiles": prior.reference_quantiles,
    }
    frozen = prior.distribution
    if not hasattr(frozen, "dist"):
        return record
    with np.errstate(all="ignore"):
        log_density = prior.logpdf(prior.reference_quantiles)
    return record | {
        "scipy": frozen.dist.name,
        "args": frozen.args,
        "kwds": frozen.kwds,
        "log_density": log_density,
    }


def _restore_scipy_distribution(record: Record) -> object:
    """Freeze SciPy's distribution of the stored name, if it has the stored density.

    The density is compared because a user's subclass may have any name.
    """
    family = vars(scipy.stats).get(record.get("scipy", ""))
    if isinstance(family, scipy.stats.rv_continuous):
        with suppress(TypeError), np.errstate(all="ignore"):
            frozen = family(*record["args"], **record["kwds"])
            log_density = frozen.logpdf(record["quantiles"])
            if np.allclose(log_density, record["log_density"], atol=_LOG_DENSITY_ATOL):
                return frozen
    return UnserializedCallable(f"the prior {record['text']}")


def prior_to_record(prior: Prior) -> Record:
    """Return `prior` as numbers and text."""
    match prior:
        case ParametricMarginal():
            return parametric_to_record(prior)
        case DiscreteMarginal():
            return {"points": prior.points, "log_weights": prior.log_mass}
        case MarginalArray():
            return {"parts": [prior_to_record(cast(Prior, part)) for part in prior.parts]}
        case ScipyPrior():
            return _scipy_prior_to_record(prior)


def prior_from_record(record: Record) -> Prior:
    """Invert `prior_to_record`."""
    if "family" in record:
        return parametric_from_record(record)
    if "points" in record:
        return DiscreteMarginal(record["points"], record["log_weights"])
    if "parts" in record:
        return MarginalArray([prior_from_record(part) for part in record["parts"]])
    distribution = _restore_scipy_distribution(record)
    support = Support(*record["support"])
    return ScipyPrior(distribution, support, record["quantiles"], record["text"])
