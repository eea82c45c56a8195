"""The MCMC method: Stan's NUTS sampler."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module, metadata
from typing import Unpack

from gridstan.distributions.empirical import load_array_stats
from gridstan.engines.sampler_config import SamplerConfig, create_sampler_config
from gridstan.engines.sampler_output import SamplerOutput
from gridstan.fit import warn_on_failed_diagnostics
from gridstan.mcmc.fit import McmcFit
from gridstan.mcmc.options import SamplerOptions
from gridstan.models.model import Model, ParameterMapping, StanProblem, require_model
from gridstan.rng import DEFAULT_SEED
from gridstan.stan.program import require_stanli, resolve_engine
from gridstan.typing import Array

# ArviZ disables all warnings while it computes an ESS, which would hide another thread's warning.
_DIAGNOSTICS_LOCK = threading.Lock()


def _select_model_variables(output: SamplerOutput, mapping: ParameterMapping) -> SamplerOutput:
    """Drop a built-in program's auxiliary variables, and the array axis of a single group."""
    shape = (output.size[0], -1, *mapping.shape)

    def select_draws(draws: Mapping[str, Array]) -> dict[str, Array]:
        return {name: draws[name].reshape(shape) for name in mapping.supports if name in draws}

    return replace(
        output,
        draws=select_draws(output.draws),
        warmup_draws=select_draws(output.warmup_draws),
        rejections=(),  # They occur early in warm-up, and the user cannot fix them.
    )


def _import_arviz() -> None:
    # On import, arviz_base scans every module once for each enclosing import, so it goes first.
    import_module("arviz_base")
    load_array_stats()


def _run_engine(problem: StanProblem, config: SamplerConfig) -> SamplerOutput:
    if config.engine == "stanli":
        require_stanli()
        from gridstan.engines.stanli import sample
    else:
        from gridstan.engines.cmdstan import sample
    # ArviZ loads while Stan runs. In the main thread, an interrupt would leave it half imported.
    importer = threading.Thread(target=_import_arviz)
    importer.start()
    output = sample(problem, config)
    importer.join()
    if problem.parameter_mapping is None:
        return output
    return _select_model_variables(output, problem.parameter_mapping)


def fit_mcmc(
    model: Model,
    *,
    chains: int = 4,
    iterations: int = 10_000,
    warmup: int | None = None,
    thin: int = 1,
    seed: int = DEFAULT_SEED,
    engine: str | None = None,
    **options: Unpack[SamplerOptions],
) -> McmcFit:
    """Sample the posterior with Stan's NUTS, running the chains in parallel.

    Parameters
    ----------
    model : Model
        A built-in model with a conjugate prior, a pooled model, or a `stan_model`.
    chains : int, default 4
        The number of chains.
    iterations : int, default 10000
        The iterations of each chain, including warm-up, as in rstan.
    warmup : int, optional
        How many of those are warm-up. The default is half.
    thin : int, default 1
        Keep one draw in this many. Divergences are still checked on every transition.
    seed : int, default 89756
        One seed gives the same draws on one machine and toolchain.
    engine : {"cmdstan", "stanli"}, optional
        CmdStan is installed on first use, and compiles each program once. stanli needs neither,
        but its fit of your own program is a draft until CmdStan confirms it. The default is the
        variable GRIDSTAN_ENGINE, or else CmdStan (stanli for a built-in on Windows).
    **options
        Options of CmdStanPy's `sample`, under its names. One that would have no effect is
        rejected.

        - `adapt_delta`: the target acceptance rate. Raise it towards 1 against divergences.
        - `max_treedepth`: the limit on the log2 of the steps in an iteration; 10 by default.
        - `inits`: a radius, a mapping of parameters to values, a JSON file, a list with one of
          those for each chain, or a function that returns a mapping.
        - `save_warmup`: keep the warm-up draws, for ``plots.trace(fit, warmup=True)``.
        - `timeout`: the seconds after which sampling fails.
        - `show_progress`, `show_console`, `refresh`: the progress bar, and Stan's own output.
        - `metric`, `inv_metric`, `step_size`, `adapt_engaged`, `adapt_init_phase`,
          `adapt_metric_window`, `adapt_step_size`: the sampler's tuning.
        - `parallel_chains`, `threads_per_chain`, `force_one_process_per_chain`, `chain_ids`,
          `fixed_param`, `sig_figs`: as in CmdStanPy.

    Returns
    -------
    McmcFit
        The posterior, which also has `datatree`, `settings`, `head` and `to_array`.

    Raises
    ------
    InputError
        If an argument is invalid, or Stan rejects the data or the initial values.
    StanError
        If Stan cannot be installed, or the compile or a chain fails.

    Warns
    -----
    ApproximationWarning
        If the fit fails its diagnostics, such as R-hat or divergences.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_mcmc(gs.beta_binomial(9, 10, alpha=2, beta=2))
    >>> print(round(fit["theta"].mean(), 1), fit.diagnosis.ok)
    0.8 True
    """
    problem = require_model(model).stan
    if problem is None:
        raise model.create_unsupported_method_error("mcmc")
    config = create_sampler_config(
        problem,
        resolve_engine(engine, is_built_in=problem.program.is_built_in),
        dict(options),
        chains=chains,
        iterations=iterations,
        warmup=warmup,
        thin=thin,
        seed=seed,
    )
    output = _run_engine(problem, config)
    settings = config.to_settings()
    if config.engine == "stanli":  # It does not report Stan's version.
        settings["stanli_version"] = metadata.version("stanli")
    else:
        settings["stan_version"] = output.stan_version
    # The parts of a tuple are named pair.1 and pair.2.
    declared = [name for name in output.draws if name.split(".")[0] in problem.program.parameters]
    coordinates = problem.coordinates.link_observed_dims(problem.data, output.draws)
    labels = {
        name: coordinates.get_labels(name, values.shape[2:])
        for name, values in output.draws.items()
    }
    with _DIAGNOSTICS_LOCK:
        fit = McmcFit(output, labels, model=model, declared=declared, settings=settings)
        return warn_on_failed_diagnostics(fit)
