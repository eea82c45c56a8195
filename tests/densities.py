"""Log densities that test the grid independently of the built-in models."""

import numpy as np

import gridstan as gs
from gridstan.distributions.transforms import Support
from gridstan.models.log_density import LogDensitySpec

REAL_LINE = Support()
LOG_SQRT_2PI = np.log(2 * np.pi) / 2


def create_density(logpdf, support=REAL_LINE, **hints):
    """Create the spec of a single parameter named x."""
    return LogDensitySpec({"x": support}, lambda point: logpdf(point["x"].value), **hints)


def compute_normal_logpdf(x, mean=0.0, sd=1.0):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd) - LOG_SQRT_2PI


def create_one_parameter_model(prior, log_likelihood):
    """Create a custom model of a single parameter named x."""
    return gs.custom_model({"x": prior}, lambda parameters: log_likelihood(parameters["x"]))
