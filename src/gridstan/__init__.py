"""Bayesian posteriors by closed form, grid and Stan, checked against each other."""

import os

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so no heavy library loads here.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
# Read now, since Prophet and CmdStanPy set this variable for their own use when they run.
_CMDSTAN_AT_IMPORT = os.environ.get("CMDSTAN", "")
