"""Check that chains have converged. What cannot be computed never passes.

The thresholds follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from gridstan.diagnosis import Diagnosis, Problem, ProblemCode
from gridstan.distributions.empirical import MIN_DRAWS_PER_CHAIN, EmpiricalMarginal, is_constant
from gridstan.engines.sampler_output import SamplerOutput
from gridstan.formatting import format_list
from gridstan.parameter_index import ParameterIndex
from gridstan.typing import Array

type DrawsByVariable = Mapping[str, EmpiricalMarginal]
type _Columns = dict[str, Array]  # A DataFrame would take a third of a small fit's diagnosis.

MAX_RHAT = 1.01
MIN_ESS_PER_CHAIN = 100
MIN_NEFF_RATIO = 0.1  # bayesplot's threshold for a low ratio.
_TABLE_COLUMNS = ["rhat", "ess_bulk", "ess_tail", "neff_ratio", "mcse_mean"]
_COPY_TEST_DRAW_COUNT = 100  # Chains that end in this many equal draws are copies.


def _compute_statistics(
    names: list[str], draws: EmpiricalMarginal, pool: ThreadPoolExecutor
) -> _Columns:
    # ArviZ's ESS swaps the warning filters, which is not thread-safe, so it stays in this thread.
    rhat = pool.submit(draws.compute_statistic, "rhat_rank")
    ess = draws.compute_statistic("ess_mean")
    columns = {
        "parameter": np.array(names, dtype=object),
        "ess_bulk": draws.compute_statistic("ess_bulk"),
        "ess_tail": draws.compute_statistic("ess_tail"),
        "neff_ratio": ess / np.prod(draws.values.shape[:2]),
        "mcse_mean": draws.std() / np.sqrt(ess),
        "is_finite": np.isfinite(draws.values).all(axis=(0, 1)),
        "is_constant": is_constant(draws.values, (0, 1)),
        "is_stuck": is_constant(draws.values, 1).all(axis=0),
        "is_array_element": np.full(len(names), bool(draws.shape)),
        "rhat": rhat.result(),
    }
    return {key: np.ravel(values) for key, values in columns.items()}


def _tabulate_statistics(
    output: SamplerOutput, parameters: DrawsByVariable, names: ParameterIndex
) -> _Columns:
    """Return the statistics of each element of `parameters`, and of `lp__`."""
    variables = [(names.list_elements(name), draws) for name, draws in parameters.items()]
    if "lp" in output.statistics:
        variables.append((["lp__"], EmpiricalMarginal(output.statistics["lp"])))
    with ThreadPoolExecutor(1) as pool:
        parts = [_compute_statistics(elements, draws, pool) for elements, draws in variables]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _describe_worst(table: _Columns, is_failing: Array, column: str, number_format: str) -> str:
    """Name the worst failing parameter with its value, and count the others."""
    values = pd.Series(table[column][is_failing], table["parameter"][is_failing])
    values = values.sort_values(ascending=column != "rhat", na_position="first")
    text = f"{values.index[0]} is {values.iloc[0]:{number_format}}"
    if len(values) > 1:
        text += f" (worst of {len(values):,}; also {format_list(values.index[1:], 3)})"
    return text


def _check_statistics(table: _Columns, chain_count: int) -> Iterator[str]:
    if names := format_list(table["parameter"][~table["is_finite"]], 4):
        yield (
            f"Some draws of {names} are NaN or infinite, so their diagnostics are undefined. "
            "Look for overflow or a division by zero in the model."
        )
    if names := format_list(table["parameter"][table["is_stuck"]], 4):
        yield (
            f"The chains are stuck: {names} never moved, so the diagnostics are undefined. Check "
            "the initial values, and rescale or reparameterize the model."
        )
    is_defined = table["is_finite"] & ~table["is_stuck"]
    is_high = is_defined & ~(table["rhat"] <= MAX_RHAT)
    if chain_count > 1 and is_high.any():
        yield (
            f"R-hat of {_describe_worst(table, is_high, 'rhat', '.3f')}, above {MAX_RHAT}, so the "
            "chains disagree. Run more iterations; if that fails, look for several modes or "
            "reparameterize."
        )
    min_ess = MIN_ESS_PER_CHAIN * chain_count
    for region, estimates in (("bulk", "means and medians"), ("tail", "intervals")):
        is_low = is_defined & ~(table[f"ess_{region}"] >= min_ess)
        if is_low.any():
            worst = _describe_worst(table, is_low, f"ess_{region}", ".0f")
            yield (
                f"The {region} effective sample size of {worst}, below {min_ess} "
                f"({MIN_ESS_PER_CHAIN} per chain), so {estimates} are unreliable. Run more "
                "iterations."
            )


def _has_duplicate_chains(parameters: DrawsByVariable, chain_count: int) -> bool:
    last_draws = [
        draws.values[:, -_COPY_TEST_DRAW_COUNT:].reshape(chain_count, -1)
        for draws in parameters.values()
    ]
    return len({chain.tobytes() for chain in np.hstack(last_draws)}) < chain_count


def _describe_pass(table: _Columns, output: SamplerOutput) -> str:
    rhat = np.fmax.reduce(table["rhat"], initial=np.nan)  # fmax and fmin skip NaN.
    ess = np.fmin.reduce(np.append(table["ess_bulk"], table["ess_tail"]), initial=np.nan)
    text = f"R-hat is at most {rhat:.3f}, the effective sample size is at least {ess:,.0f}"
    if "diverging" not in output.transitions:
        return f"{text}."
    if output.recorded_transition_fraction < 1:
        percent = f"{100 * output.recorded_transition_fraction:.3g}%"
        return f"{text}, and none of the {percent} of transitions on record diverged."
    return f"{text}, and nothing diverged."


def check_convergence(
    output: SamplerOutput, parameters: DrawsByVariable, names: ParameterIndex, is_declared: bool
) -> Diagnosis:
    """Check `parameters` and `lp__`. Unless `is_declared`, any of them may be a constant."""
    chain_count, draw_count = output.size
    table = _tabulate_statistics(output, parameters, names)
    is_lp = table["parameter"] == "lp__"
    has_variation = not table["is_constant"][~is_lp].all()
    # A declared scalar must vary. An array may hold constants, as a correlation matrix does.
    may_be_constant = has_variation & (table["is_array_element"] | (not is_declared))
    is_exempt = table["is_constant"] & (may_be_constant | is_lp)
    checked = {key: column[~is_exempt] for key, column in table.items()}

    messages = []
    if chain_count < 2:
        messages.append("There is 1 chain, and R-hat needs at least 2. Run chains=4.")
    elif has_variation and _has_duplicate_chains(parameters, chain_count):
        messages.append(
            "Some chains are copies of each other, so their agreement shows nothing. Give each "
            "chain its own id, and pass each file once."
        )
    if draw_count < MIN_DRAWS_PER_CHAIN or is_exempt.all():
        messages.append(
            f"There are {draw_count} draws per chain, too few to check. Run more iterations."
        )
    else:
        messages += _check_statistics(checked, chain_count)

    notes = []
    if not is_declared and is_exempt.any():
        constants = format_list(table["parameter"][is_exempt], 4)
        notes.append(f"Constant in every chain, and so not checked: {constants}.")
    is_slow = checked["neff_ratio"] < MIN_NEFF_RATIO
    if is_slow.any():
        notes.append(
            f"The n_eff ratio of {_describe_worst(checked, is_slow, 'neff_ratio', '.2g')}, below "
            f"{MIN_NEFF_RATIO}, so the chains mix slowly. Reparameterizing may save time."
        )
    values = np.column_stack([table[column] for column in _TABLE_COLUMNS])
    return Diagnosis(
        pass_message=_describe_pass(checked, output),
        failures=[Problem(ProblemCode.CONVERGENCE, message) for message in messages],
        notes=notes,
        table=pd.DataFrame(values, pd.Index(table["parameter"], name="parameter"), _TABLE_COLUMNS),
    )
