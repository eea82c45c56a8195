"""Joint draws for comparing parameters, with one treatment of ties and NaN for all comparisons."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from gridstan.errors import InputError
from gridstan.fit import Fit
from gridstan.mcmc.fit import DrawsFit
from gridstan.parallel import parallel_map, split_into_slices
from gridstan.typing import Array

DEFAULT_DRAW_COUNT = 400_000  # A probability then has a standard error of at most 0.0008.
_MAX_BLOCK_VALUES = 8_000_000  # Values in memory at once.
_MAX_ALIGNED_VALUES = 20_000_000  # Over all parameters of a fit.
_MIN_ALIGNED_DRAWS = 1000
_SORT_CHUNK_VALUES = 250_000  # Values that one core sorts at once, so that they fit in its cache.


def raise_on_nan(names: Sequence[str], has_nan: Array) -> None:
    """Raise for the first of `names` at which `has_nan` is True."""
    if has_nan.any():
        raise InputError(
            f"{names[int(has_nan.argmax())]} is NaN in some or all of the posterior, so it "
            "cannot be compared. Define it for every draw."
        )


def validate_block(block: Array, names: Sequence[str]) -> Array:
    """Return `block`, which has a row of draws for each of `names`, if it contains no NaN."""
    raise_on_nan(names, np.isnan(block).any(axis=1))
    return block


def are_independent(fit: Fit, names: Sequence[str]) -> bool:
    """Return True if `names` are distinct groups of one variable, and the groups are not pooled."""
    if not fit.groups or fit.pooled_groups:
        return False
    variables = {fit.names.locate(name)[0] for name in names}
    return len(variables) == 1 and len(set(names)) == len(names)


def iter_draw_blocks(
    fit: Fit, names: Sequence[str], draw_count: int = DEFAULT_DRAW_COUNT
) -> Iterator[Array]:
    """Yield blocks with a row for each element: all stored draws, or else `draw_count` new ones."""
    block_size = max(_MAX_BLOCK_VALUES // len(names), 1)
    if all(fit.variables[fit.names.locate(name)[0]].draws is not None for name in names):
        # Resampling the stored draws would add noise.
        rows = [cast(Array, fit[name].draws).ravel() for name in names]
        for start in range(0, len(rows[0]), block_size):
            yield validate_block(np.array([row[start : start + block_size] for row in rows]), names)
        return
    for block_index, start in enumerate(range(0, draw_count, block_size)):
        rng_factory = replace(fit.rng_factory, block_index=block_index, share_across_groups=True)
        block = fit.draw_joint(names, min(block_size, draw_count - start), rng_factory)
        yield validate_block(block, names)


def count_wins(block: Array) -> Array:
    """Count the draws in which each row is the maximum. Tied rows share a draw equally."""
    is_max = block == block.max(axis=0)
    return np.asarray(np.einsum("ij,j->i", is_max, 1 / is_max.sum(axis=0)))


def rank_rows(block: Array, rng: np.random.Generator) -> Array:
    """Rank the rows within each draw, from 0 for the lowest. Ties are broken at random."""
    row_count, draw_count = block.shape
    chunks = split_into_slices(draw_count, _SORT_CHUNK_VALUES // row_count)
    rngs = rng.spawn(len(chunks))
    ascending_ranks = np.arange(row_count, dtype=np.min_scalar_type(row_count))

    def rank_chunk(chunk_index: int) -> Array:
        draws = block[:, chunks[chunk_index]].T.copy()
        order = np.argsort(draws, axis=1)
        sorted_draws = np.sort(draws, axis=1)
        has_tie = (sorted_draws[:, 1:] == sorted_draws[:, :-1]).any(axis=1)
        if has_tie.any():
            tied_draws = draws[has_tie]
            order[has_tie] = np.lexsort((rngs[chunk_index].random(tied_draws.shape), tied_draws))
        ranks = np.empty(order.shape, ascending_ranks.dtype)
        np.put_along_axis(ranks, order, ascending_ranks, axis=1)
        return ranks.T.copy()

    return np.hstack(parallel_map(rank_chunk, range(len(chunks))))


def get_aligned_size(fit: Fit) -> tuple[int, int]:
    """Return the number of chains, and of draws in each, that `get_aligned_draws` flattens."""
    if isinstance(fit, DrawsFit):
        return fit.size
    draw_count = max(_MAX_ALIGNED_VALUES // max(len(fit.parameters), 1), _MIN_ALIGNED_DRAWS)
    return 1, min(DEFAULT_DRAW_COUNT, draw_count)


def get_aligned_draws(fit: Fit, names: Sequence[str]) -> Array:
    """Return a row for each element. A column is the same draw in all fits of one lineage."""
    if isinstance(fit, DrawsFit):
        return np.array([fit.get_draws(name).values.ravel() for name in names])
    return fit.draw_joint(names, get_aligned_size(fit)[1], fit.rng_factory)
