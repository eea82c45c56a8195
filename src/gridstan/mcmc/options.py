"""The types of the sampler options that `fit_mcmc` accepts."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

from numpy.typing import ArrayLike

type _Values = Mapping[str, ArrayLike] | str | os.PathLike[str]  # Or a JSON file of them.


class SamplerOptions(TypedDict, total=False):
    """The options of CmdStanPy's `sample` that have an effect in gridstan."""

    adapt_delta: float
    adapt_engaged: bool
    adapt_init_phase: int
    adapt_metric_window: int
    adapt_step_size: int
    chain_ids: int | Sequence[int]
    fixed_param: bool
    force_one_process_per_chain: bool
    inits: float | _Values | Sequence[_Values] | Callable[[], _Values]
    inv_metric: ArrayLike | _Values | Sequence[_Values]
    max_treedepth: int
    metric: str
    parallel_chains: int
    refresh: int
    save_warmup: bool
    show_console: bool
    show_progress: bool
    sig_figs: int
    step_size: float | Sequence[float]
    threads_per_chain: int
    timeout: float
