"""Reproducible random number generators for a fit's joint draws."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridstan.parallel import parallel_map, split_into_slices
from gridstan.typing import Array

DEFAULT_SEED = 89756  # The seed of the reference analysis.
_VALUES_PER_BATCH = 100_000  # Creating a generator costs as much as 500 draws.


def _update_digest(digest: hashlib.blake2b, value: object) -> None:
    if isinstance(value, np.ndarray | np.generic):
        digest.update(f"{value.shape}{value.dtype.kind}".encode())
        digest.update(np.ascontiguousarray(value).tobytes())
    elif hasattr(value, "params"):  # A parametric or discrete marginal.
        _update_digest(digest, value.params)
    elif isinstance(value, Mapping):
        _update_digest(digest, list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            _update_digest(digest, item)
    else:
        digest.update(f"{value!r};".encode())


def compute_fingerprint(*values: object) -> int:
    """Hash nested arrays, numbers and text.

    Fingerprints seed generators, so renaming a mapping key that is hashed changes seeded draws.
    """
    digest = hashlib.blake2b(digest_size=16)
    _update_digest(digest, values)
    return int.from_bytes(digest.digest())


@dataclass(frozen=True)
class RngFactory:
    """Create one generator for each group, so that requesting fewer groups changes no draw.

    The fingerprint is part of each seed. Without it, samples of two fits would be correlated.
    """

    fingerprint: int
    seed: int = DEFAULT_SEED
    block_index: int = 0  # For requests that are split to fit in memory.
    share_across_groups: bool = False  # Faster, for draws that are only averaged over.

    def create_shared_rng(self) -> np.random.Generator:
        """Create the generator for parameters that depend on each other."""
        return np.random.default_rng([self.seed, self.block_index, 0, self.fingerprint])

    def create_group_rng(self, group_index: int) -> np.random.Generator:
        """Create the generator for one independent group."""
        stream = int(group_index) + 1
        return np.random.default_rng([self.seed, self.block_index, stream, self.fingerprint])

    def draw_by_group(
        self,
        draw: Callable[[np.random.Generator, Array], Array],
        group_indices: Sequence[int],
        size: int,
    ) -> Array:
        """Return `size` draws for each group. `draw` maps a column of group indices to its rows."""
        index_column = np.reshape(group_indices, (-1, 1))
        result = np.empty((len(group_indices), size))

        def fill_batch(batch: slice) -> None:
            indices = index_column[batch]
            groups_per_rng = len(indices) if self.share_across_groups else 1
            for rows in split_into_slices(len(indices), groups_per_rng):
                rng = self.create_group_rng(indices[rows.start, 0])
                result[batch][rows] = draw(rng, indices[rows])

        parallel_map(fill_batch, split_into_slices(len(result), _VALUES_PER_BATCH // max(size, 1)))
        return result
